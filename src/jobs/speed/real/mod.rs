//! `--prompts`: the speed of real replies, with or without drafts.

mod compare;
mod rows;
mod runner;
mod section;
mod summary;
mod tune;
mod workload;

pub use compare::add_changes;
pub use rows::items;
pub use runner::{Timer, load};
pub use section::page;
pub use summary::speedup_of;
pub use tune::tune;
pub use workload::Workload;
