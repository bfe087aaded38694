//! How far one call to generate has come, over all its contexts.

use std::time::{Duration, Instant};

use super::schedule::Sequence;

const BETWEEN_REPORTS: Duration = Duration::from_millis(200);

pub struct Tally {
    total: usize,
    done: usize,
    /// Prompts that are evaluated again are no progress.
    prompt_left: usize,
    /// For each request, the tokens that it is still expected to write.
    output_left: Vec<usize>,
    started: Vec<bool>,
    reported: Instant,
}

impl Tally {
    pub fn new(sequences: &[Sequence], prompt_tokens: usize) -> Tally {
        let output_left: Vec<usize> = sequences.iter().map(Sequence::planned_room).collect();
        Tally {
            total: (prompt_tokens + output_left.iter().sum::<usize>()).max(1),
            done: 0,
            prompt_left: prompt_tokens,
            output_left,
            started: vec![false; sequences.len()],
            reported: Instant::now(),
        }
    }

    /// Whether this is the first that is heard of the request.
    pub fn start(&mut self, request: usize) -> bool {
        !std::mem::replace(&mut self.started[request], true)
    }

    pub fn prompt(&mut self, tokens: usize) {
        let counted = tokens.min(self.prompt_left);
        self.prompt_left -= counted;
        self.done += counted;
    }

    pub fn output(&mut self, request: usize, is_last: bool) {
        let left = &mut self.output_left[request];
        let counted = if is_last {
            *left
        } else {
            usize::from(*left > 1)
        };

        *left -= counted;
        self.done += counted;
    }

    /// The share that is done, a few times a second.
    pub fn news(&mut self) -> Option<f64> {
        if self.reported.elapsed() < BETWEEN_REPORTS {
            return None;
        }
        self.reported = Instant::now();
        Some(self.done as f64 / self.total as f64)
    }
}
