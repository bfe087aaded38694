//! A run folder: its files, and reading them back.

mod cards;
mod job_files;
mod last;
mod run;
mod setup;

pub use cards::ModelCard;
pub use job_files::{copy_job_files, job_folder, share_file};
pub use last::{LAST, last_run, run_named};
pub use run::Run;
pub use setup::{JOURNAL, MANIFEST, PACKS, PLAN, RESULTS, Setup, read_manifest};
