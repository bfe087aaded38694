//! Replies, and the verdicts on them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Assessment, Call, Head, Help, Outcome, Sampling, Trace, Turn, Values, words};

words!(Finish { Stop = "stop", Length = "length", Context = "context", Loop = "loop" });

/// What a generator gave for one request at one thinking budget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Completion {
    pub reply: String,
    pub thinking: Option<String>,
    /// The thinking never ended, so there is no answer.
    pub cut_off_thinking: bool,
    pub budget_hit: bool,
    pub finish: Option<Finish>,
    pub prompt_tokens: Option<u32>,
    /// Sampled tokens: thinking, answer and the end token.
    pub output_tokens: Option<u32>,
    pub thinking_tokens: Option<u32>,
    /// Tokens that the engine put in to close the thinking.
    pub forced_tokens: Option<u32>,
    pub evaluated_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    /// Wall time of every batch that held this reply or a prefix of its prompt.
    pub latency_ns: Option<u64>,
    /// The most sequences that were in one of those batches.
    pub streams: Option<u32>,
    /// This reply's share of those batches, by tokens, until its first token and after it.
    pub prompt_ns: Option<u64>,
    pub generate_ns: Option<u64>,
    pub tool_calls: u32,
    /// Money, from the provider's own usage report.
    pub reported_cost: Option<f64>,
    /// In a dialogue, the turns before this last one. The figures above are then sums over all of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    /// Calls that an endpoint gave apart from the text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// What `--reference` put before the prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preface: Option<String>,
    /// It answered without the look-up that was required.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skipped_look_up: bool,
    /// The sampling that was really used, where it is not what the request began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Arc<Sampling>>,
    /// The model that an endpoint says answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_model: Option<Arc<str>>,
    /// An endpoint's own message, if it has calls, which must go back to it in the next turn.
    #[serde(skip)]
    pub message: Option<Box<Values>>,
}

impl Completion {
    /// Whether a limit or a loop ended it, and not the model.
    pub fn is_cut_off(&self) -> bool {
        self.finish.map_or(self.cut_off_thinking, |finish| finish != Finish::Stop)
    }

    pub fn has_thought(&self) -> bool {
        self.thinking.as_ref().is_some_and(|thinking| !thinking.is_empty()) || self.thinking_tokens > Some(0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Given(Box<Completion>),
    TooLong {
        prompt_tokens: Option<u32>,
        reason: String,
    },
    Error(String),
    /// A server's content filter withheld it, which says nothing of the model.
    Filtered(String),
}

impl Answer {
    /// Why the harness or a server gave no reply.
    pub fn fault(&self) -> Option<&String> {
        match self {
            Answer::Error(reason) | Answer::Filtered(reason) => Some(reason),
            _ => None,
        }
    }

    pub fn completion(&self) -> Option<&Completion> {
        match self {
            Answer::Given(completion) => Some(completion),
            _ => None,
        }
    }
}

/// One column of the matrix: every case of a pack is answered under it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub pack: String,
    pub effort: Option<String>,
    /// Effort levels that would have had the same prompts and settings.
    pub same_as: Vec<String>,
    pub variant: Option<String>,
    pub constrained: bool,
    /// None is no reference material.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Help>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    #[serde(flatten)]
    pub head: Head,
    pub cell: Arc<Cell>,
    pub case: Arc<str>,
    pub trial: u32,
    pub seed: Option<u32>,
    pub sampling: Option<Arc<Sampling>>,
    pub answer: Answer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestResults {
    pub passed: usize,
    pub total: usize,
    pub failed: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub score: f64,
    pub cause: Option<String>,
    pub reason: Option<String>,
    /// What the checks took out of the reply.
    pub extracted: Option<String>,
    /// The reply was readable only through a declared recovery.
    pub recovered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<Box<TestResults>>,
    /// With a rubric, the score, cause and reason are worked out again from it and its gradings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rubric: Option<Box<Assessment>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Box<Trace>>,
}

impl Verdict {
    /// The causes of a verdict that has no score.
    pub const ERROR: &str = "error";
    pub const PENDING: &str = "pending";

    pub fn is_error(&self) -> bool {
        self.cause.as_deref() == Some(Verdict::ERROR)
    }

    pub fn outcome(&self) -> (Outcome, Option<f64>) {
        match self.cause.as_deref() {
            Some(Verdict::ERROR) => (Outcome::Error, None),
            Some(Verdict::PENDING) => (Outcome::Pending, None),
            _ => (Outcome::of_score(self.score), Some(self.score)),
        }
    }
}

/// A verdict on the reply `id`. The newest one counts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Graded {
    pub id: String,
    pub check_hash: String,
    pub scorer_version: u32,
    #[serde(flatten)]
    pub verdict: Verdict,
}
