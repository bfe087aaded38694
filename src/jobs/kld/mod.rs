//! The kld job: how far each candidate's predictions lie from a base model's, token by token.

mod base;
mod clusters;
mod compare;
mod earlier;
mod findings;
mod job;
mod options;
mod passages;
mod results;
mod rows;
mod runner;
mod section;
mod sources;
mod summary;

pub use clusters::figure;
pub use job::Kld;
pub use options::KldOptions;
pub use results::{FORMAT, KldResults};
pub use summary::{CandidateSummary, Divergence, SourceSummary, base_card, summaries};
