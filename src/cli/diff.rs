//! `dyno diff`.

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::output::Output;
use crate::render::pages;
use crate::summary::diff::Diff;
use crate::summary::{Input, bench_diff};
use crate::text::tell;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run's folder, or a file with llama-bench's results
    before: PathBuf,
    /// The later one [default: the same, to compare two of its models]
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
        let before = Input::read(&self.before)?;
        let after = self.after.as_deref().map(Input::read).transpose()?;
        let diff = match (&before[..], after.as_deref().unwrap_or(&before)) {
            ([Input::Run(before)], [Input::Run(after)]) => Diff::of(before, after, &self.model)?,
            (before, after) => bench_diff::of(before, after, &self.model)?,
        };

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
