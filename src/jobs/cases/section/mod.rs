//! Lays out the summaries of a run's packs.

mod dialogue;
mod effort;
mod fields;
mod pack;
mod rubric;

pub use fields::{moved_cases, verdict};
pub use pack::page;
