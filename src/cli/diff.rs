//! `dyno diff`.

use std::path::PathBuf;

use anyhow::Result;

use super::Status;
use super::output::Output;
use crate::folder::Run;
use crate::report::diff::Diff;
use crate::text::tell;

#[derive(clap::Args)]
pub struct Args {
    before: PathBuf,
    after: PathBuf,
    /// Exit with status 1 if anything is worse by more than noise, or is missing
    #[arg(long)]
    fail_on_regression: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let diff = Diff::of(&Run::read(&self.before)?, &Run::read(&self.after)?)?;
        self.output.format.print(&diff.page, &diff.rows)?;
        if !self.fail_on_regression || diff.regressions.is_empty() {
            return Ok(Status::Done);
        }
        diff.regressions.iter().for_each(|what| tell(format_args!("regression: {what}")));
        Ok(Status::GateNotMet)
    }
}
