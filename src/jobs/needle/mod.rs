//! The needle job: prompts of exact lengths, with a value planted at a known depth.

mod compare;
mod earlier;
mod finding;
mod haystack;
mod job;
mod load;
mod options;
mod probe;
mod respondent;
mod results;
mod rows;
mod runner;
mod section;
mod shared;
mod speller;
mod summary;
mod sweep;
mod tasks;
mod verdict;
mod weave;

pub use finding::Finding;
pub use job::Needle;
pub use options::{NeedleOptions, USUAL_EFFORT};
pub use results::{FORMAT, reach};
pub use summary::{SweepSummary, sweeps};
