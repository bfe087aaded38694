//! The stored types: everything that a run writes and a report reads.

mod case;
mod dialogue;
mod journal;
mod manifest;
mod memory;
mod needle;
mod rubric;
mod sampling;
mod settings;
mod shard;
mod speed;

use serde::{Deserialize, Serialize};

pub use case::*;
pub use dialogue::*;
pub use journal::*;
pub use manifest::*;
pub use memory::*;
pub use needle::*;
pub use rubric::*;
pub use sampling::*;
pub use settings::*;
pub use shard::*;
pub use speed::*;

/// Settings by the names of their long flags.
pub type Values = serde_json::Map<String, serde_json::Value>;
pub type Token = i32;

/// Defines an enum whose variants are stored, typed and shown as the given words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$about])* #[serde(rename = $word)] $variant),+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),+ })
            }
        }
    };
}
pub(crate) use words;

words!(Job { Speed = "speed", Needle = "needle", Case = "case" });

words!(Outcome {
    Pass = "pass",
    Partial = "partial",
    Fail = "fail",
    TooLong = "too_long",
    /// A fault of the harness, never of the model.
    Error = "error",
    /// A reply that has no verdict yet.
    Pending = "pending",
    /// There is nothing to score.
    Done = "done",
});

impl Outcome {
    pub fn of_score(score: f64) -> Outcome {
        match score {
            1.0.. => Outcome::Pass,
            ..=0.0 => Outcome::Fail,
            _ => Outcome::Partial,
        }
    }
}

/// What every result starts with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub id: String,
    pub model: std::sync::Arc<str>,
    /// The engine settings that the plan varies, with this result's values.
    pub axes: std::sync::Arc<Values>,
    /// Sorts results in the plan's order, whenever they finished.
    pub order: Vec<u32>,
}

/// A job that a model could not do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(flatten)]
    pub head: Head,
    pub job: Job,
    pub pack: Option<String>,
    pub reason: String,
}

/// Something that a reader of the results must know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub model: String,
    pub job: Job,
    pub text: String,
}

/// What a dry run expects of one piece of work.
pub struct Forecast {
    pub head: Head,
    pub job: Job,
    pub work: String,
    pub items: u64,
    /// With shared prefixes counted once.
    pub prompt_tokens: Option<u64>,
    /// For an endpoint, it leaves out thinking.
    pub most_output_tokens: u64,
    /// As the work starts.
    pub memory: Option<Memory>,
    /// The bytes that the cache may grow to with the replies.
    pub most_cache_bytes: Option<u64>,
    pub streams: Option<u32>,
    pub fits: Option<bool>,
}
