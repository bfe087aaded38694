//! `dyno bundle`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::flags::Models;
use super::output::say;
use super::{Status, elsewhere};

use crate::text::{bytes, tell};

#[derive(clap::Args)]
pub struct Args {
    /// A plan's file
    plan: PathBuf,
    /// The bundle's folder
    #[arg(long, value_name = "DIR", default_value = "dyno-bundle")]
    out: PathBuf,
    #[command(flatten)]
    models: Models,
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let vacant = !self.out.exists()
            || self
                .out
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_none());
        ensure!(
            vacant,
            "{} already exists and is not empty; choose another --out",
            self.out.display()
        );

        let setup =
            elsewhere::prepare(&self.plan, self.models.named(), &self.models.file, offline)?.setup;
        let size = crate::bundle::gather(&setup, &self.out, offline)?;
        say(format_args!("{}: {}", self.out.display(), bytes(size)))?;
        tell(format_args!(
            "Carry it over with tar, which keeps its links. Then: {}/run",
            self.out.display()
        ));
        Ok(Status::Done)
    }
}
