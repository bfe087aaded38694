//! Progress on standard error: one bar on a terminal, and plain lines elsewhere.

mod display;
mod schedule;

pub use display::{Progress, WholePlan};
pub use schedule::{Load, Part};
