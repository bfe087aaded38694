//! `dyno choose`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Status;
use super::flags::{Given, Permissions, Takes};
use super::measure::{Common, Order};
use super::output::{Format, print, say};
use crate::choose::{Decision, Outlook, ServerCommand};
use crate::jobs::{self, object};
use crate::options::{ChooseOptions, Options};
use crate::plan::Plan;
use crate::render::pages::decision;
use crate::summary::Input;

#[derive(clap::Args)]
pub struct Args {
    /// Folders, or names from `dyno pack list`; or else one plan
    #[arg(required = true, value_name = "PACK")]
    packs: Vec<String>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    choosing: ChooseOptions,
    #[command(flatten)]
    flags: Given<Args>,
    #[command(flatten)]
    permissions: Permissions,
}

impl Takes for Args {
    fn sets() -> Options {
        jobs::all_options()
    }
}

pub fn tell_outlook(outlook: &Outlook, format: Format) -> Result<Status> {
    match format {
        Format::Json => say(serde_json::to_string_pretty(outlook)?)?,
        _ => format.print(
            &decision::outlook(outlook),
            &Vec::from_iter(outlook.candidates.iter().map(object)),
        )?,
    }
    Ok(Status::Done)
}

/// JSON is the decision as one object, and the other formats of data are the run's rows.
pub fn tell_decision(decision: &Decision, format: Format, inputs: &[Input]) -> Result<Status> {
    let mut page = decision::page(decision, ServerCommand::to_run);
    let mut object = decision::object(decision);

    let served = decision.command.as_ref().zip(decision.choice.as_ref());
    if let Some((command, choice)) = served.filter(|_| decision.wants_llama_swap) {
        let entry = command.for_llama_swap(&crate::pack::new::safe_name(
            choice.name.trim_end_matches(".gguf"),
        ));
        page.code("yaml", &entry);
        object["llama_swap"] = entry.into();
    }

    match format {
        Format::Json => say(format_args!("{object:#}"))?,
        _ => print(|out| format.write_inputs(&page, inputs, out))?,
    }
    Ok(if decision.choice.is_some() {
        Status::Done
    } else {
        Status::GateNotMet
    })
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let file = self.packs.iter().map(Path::new).find(|path| path.is_file());
        ensure!(
            file.is_none() || self.packs.len() == 1,
            "name either packs or one plan; a plan has its packs under [run]"
        );

        let mut plan = match file {
            Some(path) => Plan::load(path, &jobs::formats())?,
            None => Plan::of_one_job(&jobs::cases::FORMAT, self.packs.clone()),
        };
        plan.choose = Some(self.choosing.over(plan.choose.unwrap_or_default()));

        self.common.carry_out(Order {
            plan,
            base: file.and_then(Path::parent).unwrap_or(Path::new("")),
            flags: &self.flags.0,
            access: self.permissions.access(offline),
            advice: None,
            needs: Vec::new(),
        })
    }
}
