//! `sweep`, and each job's own command. They build a plan, and all carry it out alike.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};

use super::choose::tell_outlook;
use super::ending::{Ending, tell_errors};
use super::flags::{Given, Models, Permissions, Takes, read_options};
use super::output::{self, Format, Output, SQL_IS_FOR_SPEED};
use super::{Status, doctor};
use crate::choose::{self, Outlook, referee_for};
use crate::folder::{Run, Setup, run_named};
use crate::jobs::cases::GateOptions;
use crate::jobs::{self, speed};
use crate::options::need::Need;
use crate::options::{Options, ReuseOptions};
use crate::plan::{JobFormat, PackUse, Plan};
use crate::record::Shard;
use crate::render::markdown;
use crate::render::pages::forecast;
use crate::run::prepare::{NewRun, Prepared, chosen_models};
use crate::run::{self, Journal};
use crate::score::Access;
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
pub struct Common {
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

#[derive(Args)]
struct Needs {
    /// Name the models that meet all of these, as `dyno report` does
    #[arg(long, value_name = "CONDITIONS", value_delimiter = ',', value_parser = Need::parse, hide_short_help = true)]
    need: Vec<Need>,
}

/// A plan, with all that the command line adds to it.
pub struct Order<'a> {
    pub plan: Plan,
    /// Paths in the plan are relative to this. Those in flags are relative to the working folder.
    pub base: &'a Path,
    pub flags: &'a Options,
    pub access: Access,
    pub advice: Option<&'static str>,
    pub needs: Vec<Need>,
}

impl Order<'_> {
    fn whole_plan(&self) -> Result<Plan> {
        let mut plan = self.plan.clone();
        let Some(choose) = &mut plan.choose else {
            plan.override_with(self.flags)?;
            return with_last_run_named(plan);
        };

        choose.need.extend(self.needs.iter().cloned());
        let added = choose::add_helping_jobs(&mut plan)?;
        plan.override_with(self.flags)?;
        choose::tailor_helping_jobs(&mut plan, &added);
        with_last_run_named(plan)
    }
}

/// `last` will be another run by the time that this one is resumed.
fn with_last_run_named(mut plan: Plan) -> Result<Plan> {
    if let Some(name) = plan.earlier_run() {
        let folder = std::path::absolute(run_named(&name).context("--from")?)?;
        plan.edit(|own: &mut ReuseOptions| {
            own.from
                .iter_mut()
                .filter(|from| from.0 == name)
                .for_each(|from| from.0.clone_from(&folder));
        });
    }
    Ok(plan)
}

impl Common {
    /// Checks all that can be checked before any weights are fetched.
    fn survey(&self, new_run: &NewRun, plan: Plan, needs: &[Need]) -> Result<Setup> {
        let has_speed_results = plan.job(&speed::FORMAT.name).is_some() && !self.dry_run;
        ensure!(
            self.output.format != Format::Sql || has_speed_results,
            SQL_IS_FOR_SPEED
        );
        if let Some(out) = self.out.as_ref().filter(|_| !self.dry_run) {
            Journal::check_vacant(out)?;
        }

        let mut setup = new_run.survey(plan)?;
        ensure!(
            self.shard.is_none() || !GateOptions::is_raced(&setup),
            "a race decides as it goes, so it cannot be cut into shards; leave --shard out"
        );
        setup.manifest.shard = self.shard;

        choose::check(&setup)?;
        for need in needs {
            need.check(setup.packs.iter().map(|pack| pack.name.as_str()))?;
        }
        Ok(setup)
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

    pub fn carry_out(self, order: Order) -> Result<Status> {
        if self.list_devices {
            return doctor::Args {
                output: self.output,
            }
            .run();
        }

        let format = self.output.format;
        let advice = order.advice.filter(|_| format == Format::Md);
        let plan = order.whole_plan()?;
        let new_run = NewRun {
            works: &jobs::works(),
            models: chosen_models(&jobs::works(), self.models.named(), &plan, order.base),
            base: order.base,
            registry: &self.models.file.load(order.base)?,
            access: &order.access,
            is_dry: self.dry_run,
        };

        let mut setup = self.survey(&new_run, plan, &order.needs)?;
        let prepared = match (setup.plan.choose.is_some(), self.dry_run) {
            (false, true) => return self.forecast(new_run.complete(setup)?),
            (false, false) => new_run.complete(setup)?,
            (true, true) => {
                return tell_outlook(&Outlook::of(setup, order.access.offline)?, format);
            }
            (true, false) => {
                choose::screen_remote(&mut setup, order.access.offline)?;
                let mut prepared = new_run.complete(setup)?;
                choose::screen_fetched(&mut prepared.setup)?;
                prepared
            }
        };

        let journal = Journal::create(self.out.as_deref(), &prepared.setup, &jobs::formats())?;
        let worked = run::execute(&prepared, &journal, referee_for(&prepared.setup).as_mut());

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
            needs: order.needs,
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
    needs: Needs,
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
            needs: self.needs.need,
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
    needs: Needs,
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
            needs: self.needs.need,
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
            let mut own = (format.options)().declare(Needs::augment_args(Common::augment_args(
                Command::new(format.command),
            )));
            if format.takes_packs_as_arguments() {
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
            needs: Needs::from_arg_matches(matches)?,
            flags: read_options((format.options)(), matches)?,
            packs: format
                .takes_packs_as_arguments()
                .then(|| Packs::from_arg_matches(matches))
                .transpose()?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|command| *self = command)
    }
}
