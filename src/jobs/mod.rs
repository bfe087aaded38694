//! The jobs, a folder each: its options, its part of the journal, its work, its rows and its summary.

pub mod cases;
mod comparison;
mod cut_off;
mod failure;
mod item;
mod job;
pub mod kld;
mod list;
pub mod needle;
mod row;
pub mod speed;

pub use comparison::{Change, Comparison, PairingKey, Side, Standing, both, paired};
pub use cut_off::CutOff;
pub use item::{Brief, Item, Passage, Transcript};
pub use job::{Job, Omission, Usage};
pub use list::{ALL, all_options, formats, items, number, read_run, unmet_gates, works};
pub use row::{CompletionRow, RowStart, object};
