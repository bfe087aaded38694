//! A run folder: its files, and reading them back.

mod cards;
mod run;
mod setup;

pub use cards::ModelCard;
pub use run::Run;
pub use setup::{JOURNAL, MANIFEST, PACKS, PLAN, RESULTS, Setup, read_manifest};
