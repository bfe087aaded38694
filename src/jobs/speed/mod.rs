//! The speed job: throughput trials, with llama-bench's tests and fields.

mod bench_row;
mod compare;
mod job;
pub mod llama_bench;
mod logits;
mod options;
mod real;
mod results;
mod rows;
mod runner;
mod section;
mod served;
mod summary;
mod timing;
mod trials;
mod tune;

pub use bench_row::BenchRow;
pub use compare::{LEAST_CHANGE, compare};
pub use job::Speed;
pub use options::SpeedOptions;
pub use real::{Workload, speedup_of};
pub use results::{FORMAT, SpeedResults};
pub use rows::bench_rows;
pub use summary::timings;
pub use timing::{Doubt, Origin, Timing};
