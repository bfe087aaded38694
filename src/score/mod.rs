//! Judges a reply by its case's checks, and runs those that need a sandbox, a server or a grader.

mod apply;
mod audit;
mod code;
mod fences;
pub mod judge;
mod lisp;
mod options;
mod query;
mod rehearsal;
pub mod rig;
mod rubric;
mod verdict;

pub use audit::audit;
pub use options::ScoringOptions;
pub use rig::{Access, Bench, Rig};
pub use verdict::{SCORER_VERSION, score};
