//! `dyno show`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Status;
use super::output::Output;
use crate::folder::Run;
use crate::record::Values;
use crate::report::{rows, show};
use crate::text::{suggestion, tell};

#[derive(clap::Args)]
pub struct Args {
    run: PathBuf,
    /// A case, or any row's id, to print in full
    case: Option<String>,
    /// Only rows that did not pass
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let run = Run::read(&self.run)?;
        let named = |row: &Values| {
            self.case
                .as_ref()
                .is_none_or(|name| ["case", "id"].iter().any(|key| row.get(*key).is_some_and(|value| value == name)))
        };
        let mut rows: Vec<Values> = rows::all(&run).filter(named).collect();
        if let Some(name) = &self.case {
            ensure!(
                !rows.is_empty(),
                "this run has no case `{name}`; {}",
                suggestion(
                    name,
                    run.state.replies.values().map(|reply| &*reply.case).collect::<std::collections::BTreeSet<_>>()
                )
            );
        }
        rows.retain(|row| !self.failed || (row["outcome"] != "pass" && row["outcome"] != "done"));
        if rows.is_empty() {
            tell(if self.failed { "nothing failed" } else { "the run has no results yet" });
        }
        self.output
            .format
            .print(&if self.case.is_some() { show::details(&run, &rows) } else { show::listing(&run, &rows) }, &rows)?;
        Ok(Status::Done)
    }
}
