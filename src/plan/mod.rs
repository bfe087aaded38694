//! A plan: the models, the jobs and their options. Every command that measures builds one.

pub mod axes;
pub mod options;
pub mod prices;
mod value;

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::input::{self, Table};
use crate::record::{Job, Values};
use options::Group::{self, *};
pub use value::Kind;

pub const SPEED_GROUPS: &[Group] = &[Speed, Engine];
pub const NEEDLE_GROUPS: &[Group] = &[Needle, Trials, Prompt, Sampling, Sharing, Engine];
pub const RUN_GROUPS: &[Group] = &[Packs, Cases, Scoring, Gates, Trials, Prompt, Sampling, Sharing, Engine];
/// What a plan may set once for all its jobs.
const COMMON_GROUPS: &[Group] = &[Trials, Prompt, Sampling, Sharing, Engine];

const JOBS: [(Job, &str, &[Group]); 3] =
    [(Job::Speed, "speed", SPEED_GROUPS), (Job::Needle, "needle", NEEDLE_GROUPS), (Job::Case, "run", RUN_GROUPS)];

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub models: Vec<String>,
    pub packs: Vec<String>,
    /// Each job that runs, with all of its options.
    pub jobs: Vec<(Job, Values)>,
}

fn names(value: Value) -> Result<Vec<String>> {
    let list = if value.is_array() { value } else { json!([value]) };
    serde_json::from_value(list).context("expected a list of names in quotes")
}

impl Plan {
    pub fn job(&self, job: Job) -> Option<&Values> {
        self.jobs.iter().find(|(other, _)| *other == job).map(|(_, values)| values)
    }

    /// What a bare `dyno sweep` does.
    pub fn first_run() -> Plan {
        let values = |value: Value| value.as_object().cloned().unwrap_or_default();
        let needle =
            json!({"lengths": [1024, 2048], "depths": [0.0, 50.0, 100.0], "layout": "isolated", "no_confirm": true});
        Plan {
            models: Vec::new(),
            packs: vec!["starter".to_owned()],
            jobs: vec![(Job::Speed, Values::new()), (Job::Needle, values(needle)), (Job::Case, Values::new())],
        }
    }

    pub fn load(path: &Path) -> Result<Plan> {
        let mut table = Table::parse(&input::read_text(path, input::FILE_LIMIT)?, &path.display().to_string())?;
        take_format(&mut table)?;
        let mut plan = Plan { models: table.take_with("models", names)?.unwrap_or_default(), ..Plan::default() };
        let common = options::take(&mut table, COMMON_GROUPS)?;
        for (job, name, groups) in JOBS {
            let Some(mut section) = table.table(name)? else { continue };
            let own = options::take(&mut section, groups)?;
            if job == Job::Case {
                plan.packs = section.need_with("packs", names)?;
                anyhow::ensure!(
                    !plan.packs.is_empty(),
                    section.error("`packs` is empty; name a pack, or remove [run]")
                );
            }
            section.finish()?;
            plan.jobs.push((job, only(&options::merged([&common, &own]), groups)));
        }
        table.finish()?;
        anyhow::ensure!(
            !plan.jobs.is_empty(),
            table.error("the plan has no job; add a [speed], [needle] or [run] table")
        );
        plan.anchor_paths(path.parent().unwrap_or(Path::new("")))?;
        Ok(plan)
    }

    /// Lays command-line options over those of every job to which they apply.
    pub fn override_with(&mut self, flags: &Values) -> Result<()> {
        for (job, _, groups) in JOBS {
            if let Some((_, values)) = self.jobs.iter_mut().find(|(other, _)| *other == job) {
                values.extend(only(flags, groups));
            }
        }
        if let Some(key) = flags.keys().find(|key| !self.jobs.iter().any(|(_, values)| values.contains_key(*key))) {
            anyhow::bail!(
                "--{} belongs to a job that this plan does not run; add its table to the plan",
                key.replace('_', "-")
            );
        }
        self.anchor_paths(Path::new(""))
    }

    /// Makes the files that options name absolute, so that a run can be resumed from any folder.
    fn anchor_paths(&mut self, base: &Path) -> Result<()> {
        for (_, values) in &mut self.jobs {
            for opt in options::OPTIONS.iter().filter(|opt| matches!(opt.kind, Kind::Path)) {
                if let Some(Value::String(path)) = values.get_mut(opt.key)
                    && !(opt.key == "haystack" && ["prose", "code"].contains(&path.as_str()))
                {
                    *path = std::path::absolute(base.join(&path))?.display().to_string();
                }
            }
        }
        Ok(())
    }

    pub fn to_toml(&self) -> Result<String> {
        let mut root = json!({"format": 1, "models": self.models});
        for (job, name, _) in JOBS {
            if let Some(values) = self.job(job) {
                root[name] = values.clone().into();
                if job == Job::Case {
                    root[name]["packs"] = json!(self.packs);
                }
            }
        }
        Ok(toml::to_string(&root)?)
    }
}

/// The options of `groups` among `values`.
pub fn only(values: &Values, groups: &[Group]) -> Values {
    options::of_groups(groups).filter_map(|opt| Some((opt.key.to_owned(), values.get(opt.key)?.clone()))).collect()
}

/// Takes a file's `format` key, and refuses one from a later dyno.
pub fn take_format(table: &mut Table) -> Result<Option<()>> {
    table.take_with("format", |format: Value| {
        anyhow::ensure!(format == 1 || format == "1", "this dyno reads format 1, not {format}; upgrade dyno");
        Ok(())
    })
}
