//! `dyno resume`.

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::ending::Ending;
use super::flags::Permissions;
use super::output::Output;
use crate::choose::referee_for;
use crate::folder::{LAST, Setup, run_named};
use crate::jobs;
use crate::run::{self, Journal, resume};

#[derive(clap::Args)]
pub struct Args {
    /// A run folder, or `last` for the newest under ./runs
    #[arg(default_value = LAST)]
    run: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    permissions: Permissions,
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let folder = run_named(&self.run)?;
        let setup = Setup::read(&folder, &jobs::formats())?;
        let journal = Journal::reopen(&folder, &jobs::formats())?;
        let prepared = resume::prepare(
            &jobs::works(),
            setup,
            &journal,
            &self.permissions.access(offline),
        )?;

        let worked = run::execute(&prepared, &journal, referee_for(&prepared.setup).as_mut());
        Ok(Ending::of(self.output).conclude(prepared.setup, &journal, worked))
    }
}
