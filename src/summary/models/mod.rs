//! The table of models: one line for each model and set of settings, over all the runs.

mod gather;
mod line;
mod ranking;
mod scores;
mod setup;
mod table;
#[cfg(test)]
pub mod tests;
mod way;

pub use line::{Line, Reach};
pub use ranking::{Fastest, Overall, Ranking};
pub use scores::{Flaw, Score};
pub use table::{Models, SpeedAndQuality};
