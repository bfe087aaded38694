//! `sweep`, `speed`, `needle` and `run`: each builds a plan, and they all carry it out alike.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::flags::{self, Flags, Models, Permissions};
use super::output::{self, Ending, Format, Output};
use super::{Status, doctor};
use crate::folder::Run;
use crate::plan::Plan;
use crate::record::{Job, Shard, Values};
use crate::report::{self, rows};
use crate::run::{self, Journal, prepare};
use crate::score::Access;
use crate::text::tell;

const NEXT: &str = "
Try next:
  dyno sweep -m smollm2-135m:q8_0 -m smollm2-135m:q4_0   what a smaller quantization costs
  dyno model list                                        models that are already on this machine
  dyno needle -m MODEL                                   how deep its context can be trusted
  dyno pack new my-pack                                  cases from your own work";

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    models: Models,
    /// The run folder [default: runs/<timestamp>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    /// A second format, on standard error
    #[arg(long, value_name = "FORMAT", hide = true)]
    output_err: Option<Format>,
    /// Print the work, the memory that it needs and whether it fits; load no weights
    #[arg(long)]
    dry_run: bool,
    /// Do only share I of N, from 1; `dyno merge` joins them
    #[arg(long, value_name = "I/N", value_parser = Shard::parse)]
    shard: Option<Shard>,
}

impl Common {
    /// Paths in the plan are relative to `base`; those in flags, to the working folder.
    fn carry_out(
        self,
        mut plan: Plan,
        base: &Path,
        flags: &Values,
        access: &Access,
        advice: Option<&str>,
    ) -> Result<Status> {
        let offline = access.offline;
        plan.override_with(flags)?;
        let format = self.output.format;
        ensure!(
            format != Format::Sql || (plan.job(Job::Speed).is_some() && !self.dry_run),
            "-o sql is for speed results; use md, json, jsonl or csv"
        );
        let models: Vec<prepare::Named> = match self.models.named().is_empty() && !plan.models.is_empty() {
            true => plan.models.iter().map(|label| (label.clone(), base)).collect(),
            false => self.models.named_or_starter().into_iter().map(|label| (label, Path::new(""))).collect(),
        };
        self.out.as_deref().filter(|_| !self.dry_run).map(Journal::check_vacant).transpose()?;
        let mut prepared = prepare::new_run(plan, &models, base, &self.models.file.load(base)?, access, self.dry_run)?;
        prepared.setup.manifest.shard = self.shard;
        if self.dry_run {
            let journal = Journal::default();
            let forecasts = run::dry::forecast(&prepared, &journal, offline)?;
            let run = Run { path: PathBuf::new(), setup: prepared.setup, state: journal.take_state() };
            let (page, own_rows) = report::forecast(&run, &forecasts);
            if !forecasts.is_empty() {
                output::print(|out| format.write(&page, || own_rows.iter().cloned().chain(rows::all(&run)), out))?;
                (format != Format::Md).then(|| tell(page.render(false).trim_end()));
            }
            return Ok(output::tell_errors(&run, !forecasts.is_empty()));
        }
        let journal = Journal::create(self.out.as_deref(), &prepared.setup)?;
        let worked = run::execute(&prepared, &journal, offline);
        let advice = advice
            .filter(|_| format == Format::Md)
            .map(|advice| format!("{advice}\n  dyno show {} --failed", journal.folder.display()));
        Ok(Ending { format, also_on_stderr: self.output_err, advice }.conclude(prepared.setup, &journal, worked))
    }

    fn one_job(self, job: Job, packs: Vec<String>, flags: &Values, access: &Access) -> Result<Status> {
        self.carry_out(
            Plan { models: Vec::new(), packs, jobs: vec![(job, Values::new())] },
            Path::new(""),
            flags,
            access,
            None,
        )
    }
}

#[derive(clap::Args)]
pub struct Sweep {
    /// [default: ./sweep.toml if there is one, else a short first run]
    plan: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    flags: Flags<{ flags::SWEEP }>,
    #[command(flatten)]
    permissions: Permissions,
}

impl Sweep {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        match self.plan.or_else(|| Some(PathBuf::from("sweep.toml")).filter(|path| path.exists())) {
            Some(path) => self.common.carry_out(
                Plan::load(&path)?,
                path.parent().unwrap_or(Path::new("")),
                &self.flags.0,
                &self.permissions.access(offline),
                None,
            ),
            None => self.common.carry_out(
                Plan::first_run(),
                Path::new(""),
                &self.flags.0,
                &self.permissions.access(offline),
                Some(NEXT),
            ),
        }
    }
}

#[derive(clap::Args)]
pub struct Speed {
    #[command(flatten)]
    common: Common,
    /// List the devices and exit
    #[arg(long)]
    list_devices: bool,
    /// Accepted for llama-bench's sake: progress is always shown
    #[arg(long, hide = true)]
    progress: bool,
    #[command(flatten)]
    flags: Flags<{ flags::SPEED }>,
}

impl Speed {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        if self.list_devices {
            doctor::Args { output: self.common.output }.run()
        } else {
            self.common.one_job(Job::Speed, Vec::new(), &self.flags.0, &Access { offline, ..Access::default() })
        }
    }
}

#[derive(clap::Args)]
pub struct Needle {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    flags: Flags<{ flags::NEEDLE }>,
}

impl Needle {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        self.common.one_job(Job::Needle, Vec::new(), &self.flags.0, &Access { offline, ..Access::default() })
    }
}

#[derive(clap::Args)]
pub struct Packs {
    /// Folders, or names from `dyno pack list`
    #[arg(required = true, value_name = "PACK")]
    packs: Vec<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    flags: Flags<{ flags::RUN }>,
    #[command(flatten)]
    permissions: Permissions,
}

impl Packs {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        self.common.one_job(Job::Case, self.packs, &self.flags.0, &self.permissions.access(offline))
    }
}
