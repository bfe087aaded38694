//! Replies, and the verdicts on them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Assessment, Call, Cause, Grading, Head, Help, JsonObject, Likelihood, OptionLikelihood,
    Outcome, Token, Trace, Turn,
};
use crate::options::Sampling;
use crate::words::words;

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
    /// As llama.cpp's parser or an endpoint gave them, apart from the text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// It began a call that llama.cpp's parser could not read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_broken_call: bool,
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
    /// All that was written, with the thinking and the end token, where that was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<Token>,
    /// Under `--likelihood`, each option in turn. The reply is then the letter of the likeliest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<OptionLikelihood>,
    /// Where it was timed for itself, or drafted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopwatch: Option<Box<super::Stopwatch>>,
    /// An endpoint's own message, if it has calls, which must go back to it in the next turn.
    #[serde(skip)]
    pub message: Option<Box<JsonObject>>,
}

impl Completion {
    /// Whether a limit or a loop ended it, and not the model.
    pub fn is_cut_off(&self) -> bool {
        self.finish
            .map_or(self.cut_off_thinking, |finish| finish != Finish::Stop)
    }

    pub fn latency_seconds(&self) -> Option<f64> {
        self.latency_ns.map(|time| time as f64 / 1e9)
    }

    pub fn has_thought(&self) -> bool {
        self.thinking
            .as_ref()
            .is_some_and(|thinking| !thinking.is_empty())
            || self.thinking_tokens > Some(0)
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

    /// The outcome while there is no verdict.
    pub fn outcome(&self) -> Outcome {
        match self {
            Answer::Given(_) => Outcome::Pending,
            Answer::TooLong { .. } => Outcome::TooLong,
            Answer::Error(_) | Answer::Filtered(_) => Outcome::Error,
        }
    }

    /// Why there is no reply.
    pub fn cause(&self) -> Option<Cause> {
        match self {
            Answer::Given(_) => None,
            Answer::TooLong { .. } => Some(Cause::TooLong),
            Answer::Error(_) => Some(Cause::Error),
            Answer::Filtered(_) => Some(Cause::ContentFilter),
        }
    }

    /// The same in words.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Answer::Given(_) => None,
            Answer::TooLong { reason, .. } | Answer::Error(reason) | Answer::Filtered(reason) => {
                Some(reason)
            }
        }
    }

    pub fn completion(&self) -> Option<&Completion> {
        match self {
            Answer::Given(completion) => Some(completion),
            _ => None,
        }
    }
}

/// One way of asking every case of a pack. With a model, it makes what the reports call a cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub pack: String,
    pub effort: Option<String>,
    /// Effort levels that would have had the same prompts and settings.
    pub same_as: Vec<String>,
    pub variant: Option<String>,
    pub constrained: bool,
    /// None is no reference material.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<Help>,
    /// None where the model writes its reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub likelihood: Option<Likelihood>,
}

impl Condition {
    /// Whether the two differ in nothing but their effort.
    pub fn has_wording_of(&self, other: &Condition) -> bool {
        self.variant == other.variant
            && self.constrained == other.constrained
            && self.reference == other.reference
            && self.likelihood == other.likelihood
    }

    /// Its settings in words; empty if it has none.
    pub fn described(&self) -> String {
        let effort = self
            .effort
            .as_ref()
            .map(|effort| format!("effort {effort}"));
        let grammar = self.constrained.then(|| "constrained".to_owned());
        let reference = self.reference.map(|help| format!("reference {help}"));
        let likelihood = self.likelihood.map(|way| format!("likelihood of {way}"));

        crate::text::join(
            [effort, self.variant.clone(), grammar, reference, likelihood]
                .into_iter()
                .flatten(),
            ", ",
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    #[serde(flatten)]
    pub head: Head,
    #[serde(rename = "cell")]
    pub condition: Arc<Condition>,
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

/// What a reply gave for its label or for one of its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answered {
    /// The path of a JSON field; None for the whole reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// None for a field that the reply lacks.
    pub given: Option<String>,
    pub is_right: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Followed {
    pub strictly: bool,
    /// With emphasis, a first line or a last line left out, if that helps.
    pub loosely: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub score: f64,
    pub cause: Option<Cause>,
    pub reason: Option<String>,
    /// What the checks took out of the reply.
    pub extracted: Option<String>,
    /// The reply was readable only through a declared recovery.
    pub recovered: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answered>,
    /// One for each instruction of an `instructions` check that was applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub followed: Vec<Followed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<Box<TestResults>>,
    /// With a rubric, the score, cause and reason are worked out again from it and its gradings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rubric: Option<Box<Assessment>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Box<Trace>>,
}

impl Verdict {
    pub fn is_error(&self) -> bool {
        self.cause == Some(Cause::Error)
    }

    pub fn outcome(&self) -> Outcome {
        match self.cause {
            Some(Cause::Error) => Outcome::Error,
            Some(Cause::Pending) => Outcome::Pending,
            _ => Outcome::of_score(self.score),
        }
    }

    /// None after a fault of the harness, and while a grader is awaited.
    pub fn counted_score(&self) -> Option<f64> {
        (!matches!(self.cause, Some(Cause::Error | Cause::Pending))).then_some(self.score)
    }

    /// Works out the outcome of a rubric from its gradings, oldest first.
    pub fn settle(&mut self, gradings: &[Grading]) {
        let Some(rubric) = &mut self.rubric else {
            return;
        };
        let standing = rubric.settle(gradings);

        self.score = standing.score;
        self.cause = standing.cause;
        self.reason = standing.reason;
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
