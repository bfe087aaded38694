//! `dyno merge`.

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::ending::Ending;
use super::output::Output;
use crate::jobs;
use crate::run::merge::merge;

#[derive(clap::Args)]
pub struct Args {
    /// The shards' run folders, or the folder that holds them
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    /// The run folder [default: runs/<timestamp>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let (setup, journal) = merge(&self.shards, self.out.as_deref(), &jobs::formats())?;
        Ok(Ending::of(self.output).conclude(setup, &journal, Ok(())))
    }
}
