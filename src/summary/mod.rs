//! Findings across jobs and runs, as typed data. They are pure functions of what runs have stored.

pub mod backends;
pub mod bench_diff;
pub mod choice;
pub mod command;
pub mod diff;
mod input;
pub mod method;
pub mod models;
mod pairing;
mod report;
mod settings;
pub mod suites;

pub use input::Input;
pub use report::{Overview, Report};
