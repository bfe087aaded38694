//! One reply in one slot, with its stopwatch.

use std::time::{Duration, Instant};

use super::team::Checkpoint;
use crate::engine::contention;
use crate::engine::protocol::Request;
use crate::engine::vocab::Vocab;
use crate::engine::writer::Writer;
use crate::record::{Completion, Stopwatch, Token};

/// A reply is contended when the threads together had no core for more than this share of its time, and this long.
const CONTENDED: f64 = 0.1;
const LEAST_CONTENTION: Duration = Duration::from_millis(10);

pub struct Stream {
    pub slot: u32,
    /// With its one budget, whose index among the whole request's is `budget`.
    pub request: Request,
    pub budget: usize,
    pub writer: Writer,
    /// The tokens that its slot holds.
    pub history: Vec<Token>,
    /// Those that come next for certain. With none, the reply has ended.
    pub pending: Vec<Token>,
    /// Those that may follow them.
    pub draft: Vec<Token>,
    pub checkpoint: Checkpoint,
    pub stopwatch: Stopwatch,
    pub most_streams: u32,
    begun: Instant,
    waited_before: Option<Duration>,
}

impl Stream {
    pub fn start(slot: u32, index: usize, whole: &Request, budget: usize) -> Stream {
        let request = Request {
            budgets: vec![whole.budgets[budget]],
            ..whole.clone()
        };
        Stream {
            slot,
            budget,
            writer: Writer::new(index, &request),
            history: request.tokens.clone(),
            pending: Vec::new(),
            draft: Vec::new(),
            checkpoint: Checkpoint::default(),
            stopwatch: Stopwatch::default(),
            most_streams: 1,
            request,
            waited_before: contention::time_waited(),
            begun: Instant::now(),
        }
    }

    pub fn note_first_token(&mut self) {
        self.stopwatch.first_token_ns = self.begun.elapsed().as_nanos() as u64;
    }

    /// The most tokens that a draft could still add to it.
    pub fn room_for_a_draft(&self) -> usize {
        let request = &self.request;
        let in_context = (request.context as usize).saturating_sub(self.history.len() + 2);
        let allowed = (request.sampling.max_tokens + request.max_thinking) as usize;
        in_context.min(allowed.saturating_sub(self.writer.written.len() + 1))
    }

    /// None if it ended in an error.
    pub fn completion(&self, vocab: &Vocab, memory_bytes: u64) -> Option<Completion> {
        let took = self.begun.elapsed();
        let waited = contention::time_waited()
            .zip(self.waited_before)
            .map(|(now, before)| now.saturating_sub(before));
        let stopwatch = Stopwatch {
            writing_ns: took.as_nanos() as u64 - self.stopwatch.first_token_ns,
            is_contended: waited
                .map(|waited| waited > took.mul_f64(CONTENDED).max(LEAST_CONTENTION)),
            memory_bytes: Some(memory_bytes),
            ..self.stopwatch.clone()
        };

        self.writer.reply.finish?;
        let (_, completion) = self.writer.completions(&self.request, vocab).next()?;
        Some(Completion {
            latency_ns: Some(took.as_nanos() as u64),
            prompt_ns: Some(stopwatch.first_token_ns),
            generate_ns: Some(stopwatch.writing_ns / u64::from(self.most_streams)),
            streams: Some(self.most_streams),
            stopwatch: Some(Box::new(stopwatch)),
            ..completion
        })
    }
}
