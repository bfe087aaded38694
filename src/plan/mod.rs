//! A plan: the models, the jobs and their options. Every command that measures builds one.

pub mod combinations;
mod file;
mod format;
pub mod prices;

pub use file::{Plan, PlannedJob};
pub use format::{BUILT_IN, Formats, JobFormat, PackUse, empty_state, reply_options};
