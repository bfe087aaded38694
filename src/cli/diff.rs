//! `dyno diff`.

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::output::Output;
use crate::jobs::read_run;
use crate::render::pages;
use crate::summary::diff::Diff;
use crate::text::tell;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run's folder
    before: PathBuf,
    /// The later run's folder [default: the same, to compare two of its models]
    after: Option<PathBuf>,
    /// One model of both runs, or given twice, one of each [default: those that they share]
    #[arg(short, long, value_name = "NAME", required_unless_present = "after")]
    model: Vec<String>,
    /// Exit with status 1 if anything is worse by more than noise, or is missing
    #[arg(long)]
    fail_on_regression: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let before = read_run(&self.before)?;
        let after = self.after.as_deref().map(read_run).transpose()?;
        let diff = Diff::of(&before, after.as_ref().unwrap_or(&before), &self.model)?;

        let regressions = diff.changes().filter(|change| change.regression);
        let regressions: Vec<String> = regressions
            .map(|change| format!("{}: {}", change.name, change.verdict))
            .collect();

        let rows = diff.rows();
        self.output.format.print(&pages::diff::page(diff), &rows)?;
        if !self.fail_on_regression || regressions.is_empty() {
            return Ok(Status::Done);
        }

        for regression in regressions {
            tell(format_args!("regression: {regression}"));
        }
        Ok(Status::GateNotMet)
    }
}
