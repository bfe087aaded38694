//! What one needle prompt was, and what came of it.

use serde::{Deserialize, Serialize};

use super::{Answer, Cause, Head, Token};
use crate::options::Item;
use crate::words::words;

words!(Layout { Shared = "shared", Isolated = "isolated" });
words!(Task { Key = "key", Values = "values", Chain = "chain", Paraphrase = "paraphrase", Instruction = "instruction" });
words!(Role {
    /// A point of the grid of lengths and depths.
    Grid = "grid",
    /// Asks for a key that was never planted.
    Control = "control",
    /// A fresh isolated trial that settles what the grid suggested.
    Confirm = "confirm",
});
words!(Retrieval {
    Hit = "hit",
    Bleed = "bleed",
    /// Some of several values, and nothing wrong.
    Incomplete = "incomplete",
    Miss = "miss",
    Decoy = "decoy",
    Hallucination = "hallucination",
    Ambiguous = "ambiguous",
    Truncated = "truncated",
    NoAnswer = "no_answer",
});

impl Item for Task {}

impl Task {
    /// Whether each question needs one needle, so that many can share a haystack.
    pub fn is_single(self) -> bool {
        matches!(self, Task::Key | Task::Paraphrase)
    }
}

impl Retrieval {
    pub fn cause(self) -> Option<Cause> {
        match self {
            Retrieval::Hit => None,
            Retrieval::Bleed => Some(Cause::Bleed),
            Retrieval::Incomplete => Some(Cause::Incomplete),
            Retrieval::Miss => Some(Cause::Miss),
            Retrieval::Decoy => Some(Cause::Decoy),
            Retrieval::Hallucination => Some(Cause::Hallucination),
            Retrieval::Ambiguous => Some(Cause::Ambiguous),
            Retrieval::Truncated => Some(Cause::Truncated),
            Retrieval::NoAnswer => Some(Cause::NoAnswer),
        }
    }
}

/// The place of one prompt in a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GridPoint {
    pub task: Task,
    pub layout: Layout,
    pub role: Role,
    pub length: u32,
    pub depth: Option<f64>,
    pub trial: u32,
}

/// Token positions count from the start of the prompt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Planted {
    pub prompt_tokens: u32,
    pub needle: Option<String>,
    pub needle_offset: Option<u32>,
    pub needle_tokens: Option<u32>,
    pub haystack_offset: u32,
    pub haystack_tokens: u32,
    pub haystack_bytes: u64,
    pub question: String,
    /// The values, joined by `, `.
    pub expected: Option<String>,
    /// An endpoint's prompt has only about the length that was asked for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_approximate: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NeedleRecord {
    #[serde(flatten)]
    pub head: Head,
    #[serde(rename = "spot")]
    pub point: GridPoint,
    pub planted: Option<Planted>,
    /// None in a dry run, which has `token_ids` instead.
    pub answer: Option<Answer>,
    pub retrieval: Option<Retrieval>,
    pub score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_ids: Option<Vec<Token>>,
}
