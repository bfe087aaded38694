//! `dyno show`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Status;
use super::output::{self, Output};
use crate::folder::{LAST, last_run};
use crate::jobs::{self, Item};
use crate::record::Outcome;
use crate::render::pages::show;
use crate::text::{suggestion, tell};

#[derive(clap::Args)]
pub struct Args {
    /// A run folder, or `last` for the newest under ./runs
    #[arg(default_value = LAST)]
    run: PathBuf,
    /// A case, or any row's id, to print in full
    case: Option<String>,
    /// Only rows that did not pass
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    output: Output,
}

fn case_of(item: &dyn Item) -> Option<String> {
    let brief = item.brief();
    brief
        .pack
        .and(Some(brief.name))
        .filter(|name| !name.is_empty())
}

fn keep_named(items: &mut Vec<Box<dyn Item + '_>>, name: &str) -> Result<()> {
    let cases: BTreeSet<String> = items
        .iter()
        .filter_map(|item| case_of(item.as_ref()))
        .collect();
    items.retain(|item| {
        item.head().id == name || case_of(item.as_ref()).is_some_and(|case| case == name)
    });

    ensure!(
        !items.is_empty(),
        "this run has no case `{name}`; {}",
        suggestion(name, cases.iter().map(String::as_str))
    );
    Ok(())
}

impl Args {
    pub(super) fn run(mut self) -> Result<Status> {
        // A lone word that is no folder is a case of the last run.
        let is_word = self.run.components().count() == 1 && self.run != Path::new(LAST);
        if self.case.is_none() && is_word && !self.run.exists() && last_run().is_some() {
            self.case = Some(
                std::mem::replace(&mut self.run, LAST.into())
                    .display()
                    .to_string(),
            );
        }

        let run = jobs::read_run(&self.run)?;
        let mut items = jobs::items(&run);
        if let Some(name) = &self.case {
            let case = run.setup.packs.iter().find_map(|pack| pack.case(name).ok());
            keep_named(&mut items, case.map_or(name, |case| &case.id))?;
        }
        if self.failed {
            items.retain(|item| !matches!(item.brief().outcome, Outcome::Pass | Outcome::Done));
        }

        if items.is_empty() {
            tell(if self.failed {
                "nothing failed"
            } else {
                "the run has no results yet"
            });
        }

        let page = if self.case.is_some() {
            show::details(&items)
        } else {
            show::listing(&items)
        };

        output::print(|out| {
            self.output
                .format
                .write(&page, || items.iter().map(|item| item.row()), out)
        })?;
        Ok(Status::Done)
    }
}
