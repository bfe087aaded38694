//! Lays out the summaries that span jobs. Each job lays out its own section.

mod backends;
pub mod choice;
pub mod decision;
pub mod diff;
mod finding;
pub mod forecast;
mod method;
mod models;
pub mod outline;
pub mod report;
pub mod show;
mod throughput;
