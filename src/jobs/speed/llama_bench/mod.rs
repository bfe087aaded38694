//! Reads llama-bench's own results, as people keep them, so that they can stand beside dyno's.

mod fields;
mod markdown;
mod records;
mod results;

pub use results::{BenchResults, MARK, read};
