//! `dyno resume`.

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::output::{Ending, Output};
use crate::folder::Setup;
use crate::run::{self, Journal, prepare};

#[derive(clap::Args)]
pub struct Args {
    run: PathBuf,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    permissions: super::flags::Permissions,
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let (setup, journal) = (Setup::read(&self.run)?, Journal::reopen(&self.run)?);
        let prepared = prepare::resumed(setup, &journal, &self.permissions.access(offline))?;
        let worked = run::execute(&prepared, &journal, offline);
        Ok(Ending::of(self.output).conclude(prepared.setup, &journal, worked))
    }
}
