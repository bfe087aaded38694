//! The job that runs packs of cases, and scores the replies.

mod compare;
mod conditions;
mod dialogues;
mod earlier;
pub mod gates;
mod job;
pub mod judging;
mod likelihood;
mod load;
mod options;
mod pending;
mod references;
mod reply_key;
pub mod rescore;
mod results;
mod rows;
mod runner;
pub mod scoring;
mod section;
mod selection;
mod sitting;
pub mod summary;

pub use compare::counterpart;
pub use job::Cases;
pub use options::{CaseOptions, GateOptions};
pub use results::{CaseEntry, CaseResults, FORMAT};
pub use selection::{ChosenCase, Selection};
