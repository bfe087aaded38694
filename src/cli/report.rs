//! `dyno report`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Status;
use super::flags::{self, Flags};
use super::output::{self, Output};
use crate::folder::Run;
use crate::report::{self, cells};
use crate::text::tell;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// Also write RESULTS.md and its charts into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags<{ flags::GATES }>,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let mut runs = self.runs.iter().map(|folder| Run::read(folder)).collect::<Result<Vec<_>>>()?;
        runs.iter_mut().try_for_each(|run| run.setup.apply_gates(&self.flags.0))?;
        let page = report::results(&runs)?;
        if let Some(folder) = &self.out {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
            output::save(&page, folder)?;
        }
        output::print(|out| self.output.format.write_runs(&page, &runs, out))?;
        let bar = self.flags.0.get("min_pass").and_then(serde_json::Value::as_f64);
        let unmet: Vec<String> =
            bar.into_iter().flat_map(|bar| runs.iter().flat_map(move |run| cells::below(run, bar))).collect();
        unmet.iter().for_each(|why| tell(format_args!("gate not met: {why}")));
        Ok(if unmet.is_empty() { Status::Done } else { Status::GateNotMet })
    }
}
