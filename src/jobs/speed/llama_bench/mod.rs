//! Reads llama-bench's own JSON, JSON Lines and CSV, so that its results can stand beside dyno's.

mod fields;
mod results;

pub use results::{BenchResults, read};
