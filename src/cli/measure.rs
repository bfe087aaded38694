//! `sweep`, and each job's own command. They build a plan, and all carry it out alike.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};

use super::ending::{Ending, tell_errors};
use super::flags::{Given, Models, Permissions, Takes, read_options};
use super::output::{self, Format, Output, SQL_IS_FOR_SPEED};
use super::{Status, doctor};
use crate::folder::Run;
use crate::jobs::{self, speed};
use crate::options::Options;
use crate::plan::{JobFormat, PackUse, Plan};
use crate::record::Shard;
use crate::render::markdown;
use crate::render::pages::forecast;
use crate::run::prepare::{NewRun, Prepared, chosen_models};
use crate::run::{self, Journal, OneRound};
use crate::score::Access;
use crate::summary::need::Need;
use crate::text::tell;

/// The plan of a bare `dyno sweep`.
const FIRST_RUN: &str = r#"
[speed]

[needle]
lengths = [1024, 2048]
depths = [0, 50, 100]
layout = "isolated"
no_confirm = true

[run]
packs = ["starter"]
"#;

const NEXT: &str = "
Try next:
  dyno sweep -m smollm2-135m:q8_0 -m smollm2-135m:q4_0   what a smaller quantization costs
  dyno model list                                        models that are already on this machine
  dyno needle -m MODEL                                   how deep its context can be trusted
  dyno pack new my-pack                                  cases from your own work";

#[derive(Args)]
struct Common {
    #[command(flatten)]
    models: Models,
    /// The run folder [default: runs/<timestamp>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    /// A second format, on standard error
    #[arg(long, alias = "oe", value_name = "FORMAT", hide = true)]
    output_err: Option<Format>,
    /// Name the models that meet all of these, as `dyno report` does
    #[arg(long, value_name = "CONDITIONS", value_delimiter = ',', value_parser = Need::parse, hide_short_help = true)]
    need: Vec<Need>,
    /// Print the work and the memory that it needs; load no weights
    #[arg(long)]
    dry_run: bool,
    /// Do only share I of N, from 1; `dyno merge` joins them
    #[arg(long, value_name = "I/N", value_parser = Shard::parse, hide_short_help = true)]
    shard: Option<Shard>,
    /// List the devices and exit, as llama-bench does
    #[arg(long, hide_short_help = true)]
    list_devices: bool,
    /// Accepted for llama-bench's sake: progress is always shown
    #[arg(long, hide = true)]
    progress: bool,
}

/// A plan, with all that the command line adds to it.
struct Order<'a> {
    plan: Plan,
    /// Paths in the plan are relative to this. Those in flags are relative to the working folder.
    base: &'a Path,
    flags: &'a Options,
    access: Access,
    advice: Option<&'static str>,
}

impl Common {
    fn prepare(
        &self,
        Order {
            mut plan,
            base,
            flags,
            access,
            ..
        }: Order,
    ) -> Result<Prepared> {
        plan.override_with(flags)?;
        let has_speed_results = plan.job(&speed::FORMAT.name).is_some() && !self.dry_run;
        ensure!(
            self.output.format != Format::Sql || has_speed_results,
            SQL_IS_FOR_SPEED
        );
        if let Some(out) = self.out.as_ref().filter(|_| !self.dry_run) {
            Journal::check_vacant(out)?;
        }

        let new_run = NewRun {
            works: &jobs::works(),
            models: chosen_models(&jobs::works(), self.models.named(), &plan, base),
            base,
            registry: &self.models.file.load(base)?,
            access: &access,
            is_dry: self.dry_run,
        };
        let mut prepared = new_run.prepare(plan)?;
        prepared.setup.manifest.shard = self.shard;

        for need in &self.need {
            need.check(prepared.setup.packs.iter().map(|pack| pack.name.as_str()))?;
        }
        Ok(prepared)
    }

    fn forecast(&self, prepared: Prepared) -> Result<Status> {
        let journal = Journal::in_memory(&jobs::formats());
        let forecasts = run::forecast(&prepared, &journal)?;
        let run = Run::new(PathBuf::new(), prepared.setup, journal.take_state());
        let items = jobs::items(&run);

        if !forecasts.is_empty() {
            let page = forecast::page(&run, &forecasts);
            let rows = || forecast::rows(&forecasts).chain(items.iter().map(|item| item.row()));
            output::print(|out| self.output.format.write(&page, rows, out))?;
            if self.output.format != Format::Md {
                tell(markdown::text(&page).trim_end());
            }
        }
        Ok(tell_errors(&run, &items, !forecasts.is_empty()))
    }

    fn carry_out(self, order: Order) -> Result<Status> {
        if self.list_devices {
            return doctor::Args {
                output: self.output,
            }
            .run();
        }

        let format = self.output.format;
        let advice = order.advice.filter(|_| format == Format::Md);
        let prepared = self.prepare(order)?;
        if self.dry_run {
            return self.forecast(prepared);
        }

        let journal = Journal::create(self.out.as_deref(), &prepared.setup, &jobs::formats())?;
        let worked = run::execute(&prepared, &journal, &mut OneRound::default());

        let advice = advice.map(|advice| {
            format!(
                "{advice}\n  dyno show {} --failed",
                journal.folder.display()
            )
        });
        Ok(Ending {
            format,
            also_on_stderr: self.output_err,
            advice,
            needs: self.need,
        }
        .conclude(prepared.setup, &journal, worked))
    }
}

#[derive(Args)]
pub struct Sweep {
    /// A plan's file [default: ./sweep.toml if there is one, else a short first run]
    plan: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    flags: Given<Sweep>,
    #[command(flatten)]
    permissions: Permissions,
}

impl Takes for Sweep {
    fn sets() -> Options {
        jobs::all_options()
    }
}

impl Sweep {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let path = self
            .plan
            .or_else(|| Some(PathBuf::from("sweep.toml")).filter(|path| path.exists()));
        let plan = match &path {
            Some(path) => Plan::load(path, &jobs::formats())?,
            None => Plan::parse(FIRST_RUN, "the first run's plan", &jobs::formats())?,
        };

        self.common.carry_out(Order {
            plan,
            base: path
                .as_deref()
                .and_then(Path::parent)
                .unwrap_or(Path::new("")),
            flags: &self.flags.0,
            access: self.permissions.access(offline),
            advice: path.is_none().then_some(NEXT),
        })
    }
}

#[derive(Args)]
struct Packs {
    /// Folders, or names from `dyno pack list`
    #[arg(required = true, value_name = "PACK")]
    packs: Vec<String>,
    #[command(flatten)]
    permissions: Permissions,
}

/// The subcommand of any job.
pub struct JobCommand {
    format: &'static JobFormat,
    common: Common,
    flags: Options,
    packs: Option<Packs>,
}

impl JobCommand {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let access = match &self.packs {
            Some(packs) => packs.permissions.access(offline),
            None => Access {
                offline,
                ..Access::default()
            },
        };

        let plan = Plan::of_one_job(
            self.format,
            self.packs.map(|own| own.packs).unwrap_or_default(),
        );

        self.common.carry_out(Order {
            plan,
            base: Path::new(""),
            flags: &self.flags,
            access,
            advice: None,
        })
    }
}

fn format_of(command: &str) -> Option<&'static JobFormat> {
    jobs::formats()
        .into_iter()
        .find(|format| format.command == command)
}

impl Subcommand for JobCommand {
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(jobs::ALL.iter().map(|job| {
            let format = job.format();
            let mut own =
                (format.options)().declare(Common::augment_args(Command::new(format.command)));
            if format.packs != PackUse::None {
                own = Packs::augment_args(own).mut_arg("packs", |packs| {
                    packs.required(format.packs == PackUse::Required)
                });
            }
            own.about(job.usage().about).long_about(None)
        }))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        format_of(name).is_some()
    }
}

impl FromArgMatches for JobCommand {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let found = matches
            .subcommand()
            .and_then(|(name, own)| Some((format_of(name)?, own)));
        let (format, matches) =
            found.ok_or_else(|| clap::Error::new(ErrorKind::InvalidSubcommand))?;

        Ok(JobCommand {
            format,
            common: Common::from_arg_matches(matches)?,
            flags: read_options((format.options)(), matches)?,
            packs: (format.packs != PackUse::None)
                .then(|| Packs::from_arg_matches(matches))
                .transpose()?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|command| *self = command)
    }
}
