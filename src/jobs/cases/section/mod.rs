//! Lays out the summaries of a run's packs.

mod answers;
mod dialogue;
mod effort;
mod fields;
mod pack;
mod published;
mod ranking;
mod rubric;

pub use fields::{moved_cases, verdict};
pub use pack::page;
