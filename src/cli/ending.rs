//! The end of every command that writes a run: its report, its errors and its status.

use std::io;

use anyhow::{Context, Result};

use super::Status;
use super::output::{Format, Output, layout, print};
use super::published::ReportFiles;
use crate::folder::{Run, Setup};
use crate::jobs::{self, Item};
use crate::options::need::Need;
use crate::render::markdown;
use crate::render::pages::{choice, report};
use crate::render::terminal::Screen;
use crate::run::Journal;
use crate::summary::choice::Choice;
use crate::summary::{Input, Report, method};
use crate::text::{count, tell, warn};

const MOST_ERRORS: usize = 20;

/// Tells a run's errors, and gives its status: bad input when nothing at all could run.
pub fn tell_errors(run: &Run, items: &[Box<dyn Item + '_>], has_results: bool) -> Status {
    let errors = method::errors(run, items);
    for error in errors.iter().take(MOST_ERRORS) {
        let subject = if error.reason.contains(&*error.label) {
            String::new()
        } else {
            format!("{}: ", error.label)
        };

        let rows = if error.rows > 3 {
            format!(" ({})", count(error.rows, "row"))
        } else {
            String::new()
        };

        tell(format_args!("error: {subject}{}{rows}", error.reason));
    }

    match (errors.is_empty(), has_results) {
        (true, _) => Status::Done,
        (false, true) => Status::Errors,
        (false, false) => Status::BadInput,
    }
}

pub fn tell_unmet_gates(reasons: &[String]) -> Status {
    for reason in reasons {
        tell(format_args!("gate not met: {reason}"));
    }

    if reasons.is_empty() {
        Status::Done
    } else {
        Status::GateNotMet
    }
}

/// Markdown has the answer in it. Beside any other format, it goes to standard error.
pub fn unmet_need(answer: &Choice, is_on_the_page: bool) -> Option<String> {
    if !answer.qualified.is_empty() {
        if !is_on_the_page {
            tell(format_args!(
                "meeting --need: {}",
                choice::qualified(answer)
            ));
        }
        return None;
    }

    let mut lines = vec!["no model meets --need".to_owned()];
    if !is_on_the_page {
        lines.extend(choice::remedies(answer));
    }
    Some(lines.join("\n  "))
}

pub struct Ending {
    pub format: Format,
    pub also_on_stderr: Option<Format>,
    pub advice: Option<String>,
    pub needs: Vec<Need>,
}

impl Ending {
    pub fn of(output: Output) -> Ending {
        Ending {
            format: output.format,
            also_on_stderr: None,
            advice: None,
            needs: Vec::new(),
        }
    }

    /// Reports a run whose work ended with `worked`.
    pub fn conclude(self, setup: Setup, journal: &Journal, worked: Result<()>) -> Status {
        let inputs = [Input::from(Run::new(
            journal.folder.clone(),
            setup,
            journal.take_state(),
        ))];

        worked
            .and_then(|()| self.report(&inputs))
            .unwrap_or_else(|error| {
                tell(format_args!("error: {error:#}"));
                Status::Errors
            })
    }

    fn report(self, inputs: &[Input; 1]) -> Result<Status> {
        let run = inputs[0].run().context("the input is a run")?;
        let findings = Report::of(inputs);
        let overview = findings.overview(&self.needs)?;
        let page = report::results(&findings, &overview);
        ReportFiles::of(&page, None)
            .write_into_run(&run.path)
            .with_context(|| {
                format!(
                    "the results are safe; make room, then run: dyno resume {}",
                    run.path.display()
                )
            })?;

        let items = jobs::items(run);
        if let [decision] = &overview.decisions[..] {
            let status = super::choose::tell_decision(decision, self.format, inputs)?;
            let status = status.max(tell_errors(run, &items, true));
            tell(format_args!("\nResults: {}", run.path.display()));
            return Ok(status);
        }

        let is_shard = run.setup.manifest.shard.is_some();
        if !items.iter().any(|item| item.was_tried()) {
            if is_shard && items.is_empty() {
                tell("this shard has no work; `dyno merge` needs its folder all the same");
            }
            return Ok(tell_errors(run, &items, false));
        }

        // The end of the output is what stays in sight, so the answer comes last.
        let is_on_a_screen = Screen::of_stdout().is_some();
        let mut printed = if is_on_a_screen {
            report::brief_details(run)
        } else {
            report::details(&findings)
        };
        printed.append(report::answer(&overview, layout()));

        print(|out| self.format.write_inputs(&printed, inputs, out))?;
        match self.also_on_stderr {
            Some(Format::Md) => tell(markdown::text(&page).trim_end()),
            Some(format) => format.write_inputs(&page, inputs, &mut io::stderr())?,
            None => {}
        }
        if self.format != Format::Md {
            jobs::ALL
                .iter()
                .flat_map(|job| job.warnings(run))
                .for_each(warn);
        }

        // A shard cannot clear a gate or miss it; the merged run does.
        let unmet = if is_shard {
            Vec::new()
        } else {
            let choice = overview.choice.as_ref();
            let unmet_need =
                choice.and_then(|choice| unmet_need(choice, self.format == Format::Md));
            jobs::unmet_gates(run)
                .into_iter()
                .chain(unmet_need)
                .collect()
        };
        let status = tell_unmet_gates(&unmet).max(tell_errors(run, &items, true));
        if let Some(advice) = self.advice {
            tell(advice);
        }
        tell(format_args!("\nResults: {}", run.path.display()));
        Ok(status)
    }
}
