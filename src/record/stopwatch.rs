//! A real reply as its reader would time it.

use serde::{Deserialize, Serialize};

use super::{Completion, Head};
use crate::options::Speculation;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stopwatch {
    pub first_token_ns: u64,
    /// From the first token to the last.
    pub writing_ns: u64,
    /// None where that cannot be told.
    pub is_contended: Option<bool>,
    pub draft_tokens: u32,
    pub accepted_tokens: u32,
    /// All of llama.cpp's buffers, a draft's included.
    pub memory_bytes: Option<u64>,
    /// Tokens a second, as an endpoint's server timed them itself.
    pub server_prompt_rate: Option<f64>,
    pub server_rate: Option<f64>,
}

impl Completion {
    /// Tokens a second after the first. A reply of one token has none.
    pub fn writing_rate(&self) -> Option<f64> {
        let nanoseconds = self.stopwatch.as_ref()?.writing_ns;
        let tokens = self.output_tokens?.saturating_sub(1);
        (tokens > 0 && nanoseconds > 0).then(|| f64::from(tokens) * 1e9 / nanoseconds as f64)
    }
}

/// One prompt of `dyno speed --prompts`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedReply {
    #[serde(flatten)]
    pub head: Head,
    /// The kind of work, or the pack.
    pub kind: String,
    pub prompt: String,
    pub streams: u32,
    pub effort: Option<String>,
    pub speculation: Speculation,
    pub is_greedy: bool,
    pub result: Result<Completion, String>,
}
