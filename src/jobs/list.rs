//! Every job that there is.

use std::path::Path;

use anyhow::Result;

use super::{Item, Job};
use crate::folder::{Run, run_named};
use crate::options::Options;
use crate::plan::{JobFormat, reply_options};
use crate::run::Work;

/// Jobs run in this order, and stored results are sorted by it, so a new one goes last.
pub static ALL: &[&dyn Job] = &[
    &super::speed::Speed,
    &super::needle::Needle,
    &super::cases::Cases,
    &super::kld::Kld,
];

pub fn formats() -> Vec<&'static JobFormat> {
    ALL.iter().map(|job| job.format()).collect()
}

/// A job's place among them all.
pub fn number(format: &JobFormat) -> u32 {
    ALL.iter()
        .take_while(|job| job.format().name != format.name)
        .count() as u32
}

pub fn works() -> Vec<&'static dyn Work> {
    ALL.iter().map(|&job| job as &dyn Work).collect()
}

/// The sets of all the jobs. Those that they share come first, and so keep any name that two options have.
pub fn all_options() -> Options {
    ALL.iter().fold(reply_options(), |all, job| {
        all.with_all((job.format().options)())
    })
}

pub fn unmet_gates(run: &Run) -> Vec<String> {
    ALL.iter().flat_map(|job| job.unmet_gates(run)).collect()
}

/// The folder may be `last`.
pub fn read_run(folder: &Path) -> Result<Run> {
    Run::read(&run_named(folder)?, &formats())
}

/// A run's results and failures, in the plan's order.
pub fn items(run: &Run) -> Vec<Box<dyn Item + '_>> {
    let mut items = Vec::new();
    for job in ALL {
        items.extend(job.items(run));
        items.extend(super::failure::items(run, *job));
    }
    items.sort_by(|a, b| a.head().order.cmp(&b.head().order));
    items
}
