//! Carries a plan out. Each job does only what the journal lacks, so a new run and a resumed one are the same.
//!
//! Nothing here knows any one job. It sees them through [`Work`] and [`Runner`].

mod drafts;
mod earlier;
mod execute;
mod forecast;
mod journal;
pub mod merge;
mod pace;
pub mod prepare;
pub mod resources;
pub mod resume;
mod rounds;
mod subject;
mod subjects;
mod work;

pub use earlier::Earlier;
pub use execute::{execute, forecast};
pub use forecast::{Forecast, USUAL_REPLY_TOKENS, USUAL_THINKING_TOKENS};
pub use journal::{Journal, fresh_name, stop_on_signals};
pub use pace::Pace;
pub use rounds::{CasePlace, OneRound, Referee, Round, Turn};
pub use subject::{ProgressSpan, RunContext, Subject};
pub use work::{Opening, Runner, Start, Work};
