//! The checks that need nothing but the reply, a file each: its keys, and its meaning.
//!
//! Those that run code or queries, or need a grader, are read in `pack` and run in `score`.

mod cron;
mod diagnosis;
mod exact;
mod fault;
mod finished;
pub mod forms;
pub mod json;
mod json_fields;
pub mod keys;
mod keywords;
mod kinds;
pub mod length;
mod number;
mod pattern;
mod sed;
mod substrings;

pub use fault::{Fault, Judged, Reading, ReplyCheck, quoted, require};
pub use keys::Keys;
pub use kinds::KINDS;
