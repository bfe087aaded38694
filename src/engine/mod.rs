//! llama.cpp. It aborts on faults that Rust cannot catch, so it runs only in a worker process.

mod agreement;
mod bench;
mod client;
mod context;
mod devices;
mod driver;
mod log;
mod model;
pub mod protocol;
mod quantize;
mod reply;
mod sampler;
mod schedule;
mod serve;
mod sizing;
mod vocab;

pub use client::{Crash, Worker};
pub use quantize::{quant_names, tensor_bytes};
pub use serve::serve;

/// The hidden subcommand that makes this program a worker.
pub const WORKER_COMMAND: &str = "__worker";
