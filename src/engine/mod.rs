//! llama.cpp. It aborts on faults that Rust cannot catch, so it runs only in a worker process.

mod agreement;
mod backends;
mod bench;
mod buffers;
mod calls;
mod client;
mod contention;
mod context;
mod devices;
mod distribution;
mod driver;
mod fit;
mod generate;
mod grammar;
mod log;
mod looping;
mod memory;
mod model;
mod outline;
pub mod protocol;
mod quantize;
mod read;
mod repetition;
mod reply;
mod sampler;
mod schedule;
mod serve;
mod shape;
mod sizing;
mod speculate;
mod tally;
mod vocab;
mod weights;
mod writer;

pub use backends::{LIBRARIES, library_folder};
pub use client::{Crash, Worker, Workers};
pub use quantize::{quant_names, tensor_bytes};
pub use serve::serve;

/// The hidden subcommand that makes this program a worker.
pub const WORKER_COMMAND: &str = "__worker";
