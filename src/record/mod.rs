//! The stored types: everything that a run writes and a report reads.

mod case;
mod cause;
mod defaults;
mod dialogue;
mod entry;
mod head;
mod ledger;
mod manifest;
mod memory;
mod needle;
mod placement;
mod reading;
mod rubric;
mod shard;
mod speed;
mod speed_figures;
mod state;
mod stopwatch;

pub use case::*;
pub use cause::*;
pub use defaults::*;
pub use dialogue::*;
pub use entry::*;
pub use head::*;
pub use ledger::*;
pub use manifest::*;
pub use memory::*;
pub use needle::*;
pub use placement::*;
pub use reading::*;
pub use rubric::*;
pub use shard::*;
pub use speed::*;
pub use speed_figures::*;
pub use state::*;
pub use stopwatch::{Stopwatch, TimedReply};

/// For what is JSON by nature: template variables, an endpoint's fields, and rows on their way out.
pub type JsonObject = serde_json::Map<String, serde_json::Value>;
pub type Token = i32;
