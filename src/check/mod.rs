//! The checks that need nothing but the reply, a file each: its keys, and its meaning.
//!
//! Those that run code or queries, or need a grader, are read in `pack` and run in `score`.

pub mod answer;
pub mod calls;
pub mod choice;
mod cron;
mod diagnosis;
pub mod exact;
mod facts;
mod fault;
mod finished;
pub mod forms;
mod grounded;
mod instructions;
pub mod json;
mod json_fields;
pub mod keys;
mod keywords;
mod kinds;
pub mod label;
pub mod length;
pub mod math;
mod number;
mod pattern;
mod sed;
mod substrings;

pub use fault::{Expected, Fault, Judged, Reading, ReplyCheck, Unfairness, quoted, require};
pub use keys::Keys;
pub use kinds::KINDS;
