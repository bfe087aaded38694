//! What a dry run expects of one piece of work.

use anyhow::Result;

use super::pace::Pace;
use super::subject::Subject;
use crate::digest;
use crate::engine::protocol::WorkSize;
use crate::generate::{Local, Request};
use crate::record::{Head, JobName, Memory};

/// An estimate of time supposes replies of this length, where their limit allows it.
pub const USUAL_REPLY_TOKENS: u64 = 300;

/// The same, for the thinking before a reply.
pub const USUAL_THINKING_TOKENS: u64 = 3000;

pub struct Forecast {
    pub head: Head,
    pub job: JobName,
    pub work: String,
    pub items: u64,
    /// With shared prefixes counted once.
    pub prompt_tokens: Option<u64>,
    /// For an endpoint, it leaves out thinking.
    pub most_output_tokens: u64,
    /// The part of those that is thinking.
    pub most_thinking_tokens: u64,
    /// As the work starts.
    pub memory: Option<Memory>,
    /// The bytes that the cache may grow to with the replies.
    pub most_cache_bytes: Option<u64>,
    pub streams: Option<u32>,
    pub fits: Option<bool>,
    /// The job has journalled rows that say more, so this gets none of its own.
    pub has_rows: bool,
    /// It writes exactly its most, as a speed test does.
    pub is_output_fixed: bool,
    /// None if the model has not been timed on this machine.
    pub pace: Option<Pace>,
}

impl Forecast {
    pub fn empty(subject: &Subject, work: String) -> Forecast {
        Forecast {
            head: subject.head(digest::id(&(subject.key(), &work)), &[]),
            job: subject.job.format.name.clone(),
            work,
            items: 0,
            prompt_tokens: None,
            most_output_tokens: 0,
            most_thinking_tokens: 0,
            memory: None,
            most_cache_bytes: None,
            streams: None,
            fits: None,
            has_rows: false,
            is_output_fixed: false,
            pace: None,
        }
    }

    fn seconds_with(&self, output_tokens: u64) -> Option<f64> {
        let pace = self.pace?;
        let streams = f64::from(self.streams.unwrap_or(1));
        let writing = (pace.writing * streams.sqrt()).min(pace.reading.max(pace.writing));
        Some(self.prompt_tokens? as f64 / pace.reading + output_tokens as f64 / writing)
    }

    pub fn likely_seconds(&self) -> Option<f64> {
        if self.is_output_fixed {
            return self.most_seconds();
        }

        let answers = (self.most_output_tokens - self.most_thinking_tokens)
            .min(self.items * USUAL_REPLY_TOKENS);
        self.seconds_with(
            answers
                + self
                    .most_thinking_tokens
                    .min(self.items * USUAL_THINKING_TOKENS),
        )
    }

    /// If every reply runs to its limit.
    pub fn most_seconds(&self) -> Option<f64> {
        self.seconds_with(self.most_output_tokens)
    }

    /// Keeps the largest need.
    pub fn add_memory(&mut self, memory: Memory) {
        self.fits = Some(self.fits.unwrap_or(true) && memory.fits());

        let total = |memory: &Memory| memory.resident() + memory.on_gpus();
        if self
            .memory
            .as_ref()
            .is_none_or(|most| total(most) < total(&memory))
        {
            self.memory = Some(memory);
        }
    }

    /// `local` is None where there are no weights to size.
    pub fn add_requests(
        &mut self,
        subject: &Subject,
        requests: Vec<Request>,
        local: Option<&mut Local>,
    ) -> Result<()> {
        for request in &requests {
            let answers = request.budgets.len() as u64;
            self.items += answers;
            self.most_output_tokens += answers * u64::from(request.decoding.sampling.max_tokens);
        }

        let Some(local) = local else { return Ok(()) };
        let Some(size) = local.size(requests)? else {
            self.fits = Some(false);
            return Ok(());
        };

        self.add_size(subject, size)
    }

    pub fn add_size(&mut self, subject: &Subject, size: WorkSize) -> Result<()> {
        *self.prompt_tokens.get_or_insert(0) += size.prompt_tokens;
        self.most_output_tokens += size.thinking_tokens;
        self.most_thinking_tokens += size.thinking_tokens;
        self.most_cache_bytes = self.most_cache_bytes.max(Some(size.most_cache_bytes));
        self.streams = self.streams.max(Some(size.streams));
        self.add_memory(size.memory);
        size.whereabouts
            .into_iter()
            .try_for_each(|note| subject.note(note))
    }
}
