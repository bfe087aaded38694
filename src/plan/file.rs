//! A plan, and its file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::format::{Formats, JobFormat, PackUse, reply_options};
use crate::input::{self, Table};
use crate::options::{ChooseOptions, OptionSet, Options, ReuseOptions};
use crate::record::JobName;
use crate::text;

#[derive(Clone, Default)]
pub struct Plan {
    pub models: Vec<String>,
    pub jobs: Vec<PlannedJob>,
    /// With this, only as much of the work is done as it takes to choose a model.
    pub choose: Option<ChooseOptions>,
}

#[derive(Clone)]
pub struct PlannedJob {
    pub format: &'static JobFormat,
    /// All of its options, those from the top of the plan included.
    pub options: Options,
    /// As the user named them.
    pub packs: Vec<String>,
}

impl PlannedJob {
    pub fn with_defaults(format: &'static JobFormat) -> PlannedJob {
        PlannedJob {
            format,
            options: (format.options)(),
            packs: Vec::new(),
        }
    }
}

impl PlannedJob {
    /// Takes over the pack that one of its options names.
    pub fn note_pack_in_option(&mut self) {
        if let PackUse::InOption(key) = self.format.packs {
            let named = self.options.given().get(key).map(text::plain);
            self.packs = Vec::from_iter(named.filter(|name| name != super::BUILT_IN));
        }
    }
}

fn names(value: Value) -> Result<Vec<String>> {
    let list = if value.is_array() {
        value
    } else {
        json!([value])
    };
    serde_json::from_value(list).context("expected a list of names in quotes")
}

impl Plan {
    pub fn of_one_job(format: &'static JobFormat, packs: Vec<String>) -> Plan {
        Plan {
            jobs: vec![PlannedJob {
                packs,
                ..PlannedJob::with_defaults(format)
            }],
            ..Plan::default()
        }
    }

    /// Those of all the jobs, each once. A run's packs are in this order.
    pub fn packs(&self) -> IndexSet<&String> {
        self.jobs.iter().flat_map(|job| &job.packs).collect()
    }

    pub fn load(path: &Path, formats: Formats) -> Result<Plan> {
        let text = input::read_text(path, input::FILE_LIMIT)?;
        let mut plan = Plan::parse(&text, &path.display().to_string(), formats)?;
        plan.anchor_paths(path.parent().unwrap_or(Path::new("")))?;
        Ok(plan)
    }

    pub fn parse(text: &str, file: &str, formats: Formats) -> Result<Plan> {
        let mut table = Table::parse(text, file)?;
        table.take_format()?;
        let mut plan = Plan {
            models: table.take_with("models", names)?.unwrap_or_default(),
            choose: table
                .table("choose")?
                .map(ChooseOptions::read)
                .transpose()?,
            ..Plan::default()
        };

        let mut shared = reply_options();
        shared.take_from(&mut table)?;
        for &format in formats {
            if let Some(section) = table.table(format.command)? {
                plan.read_job(format, section, &shared)?;
            }
        }
        table.finish()?;

        if plan.jobs.is_empty() {
            let tables =
                text::alternatives(formats.iter().map(|format| format!("[{}]", format.command)));
            return Err(table.error(format_args!("the plan has no job; add a {tables} table")));
        }
        Ok(plan)
    }

    fn read_job(
        &mut self,
        format: &'static JobFormat,
        mut section: Table,
        shared: &Options,
    ) -> Result<()> {
        let mut job = PlannedJob::with_defaults(format);
        job.options.override_with(shared);
        job.options.take_from(&mut section)?;

        if format.packs == PackUse::Optional {
            job.packs = section.take_with("packs", names)?.unwrap_or_default();
        } else if format.packs == PackUse::Required {
            job.packs = section.need_with("packs", names)?;
            ensure!(
                !job.packs.is_empty(),
                section.error(format_args!(
                    "`packs` is empty; name a pack, or remove [{}]",
                    format.command
                ))
            );
        }
        job.note_pack_in_option();
        self.jobs.push(job);
        section.finish()
    }

    pub fn job(&self, name: &JobName) -> Option<&PlannedJob> {
        self.jobs.iter().find(|job| job.format.name == *name)
    }

    /// One of a job's sets of options, which is empty if the plan lacks the job.
    pub fn options<T: OptionSet>(&self, format: &JobFormat) -> T {
        self.job(&format.name)
            .map(|job| job.options.get())
            .unwrap_or_default()
    }

    /// Changes the set of a type in every job that has one.
    pub fn edit<T: OptionSet>(&mut self, change: impl Fn(&mut T)) {
        for job in &mut self.jobs {
            job.options.edit(&change);
        }
    }

    /// The run whose work it takes over.
    pub fn earlier_run(&self) -> Option<std::path::PathBuf> {
        let mut named = self
            .jobs
            .iter()
            .filter_map(|job| job.options.get::<ReuseOptions>().from);
        named.next().map(|folder| folder.0)
    }

    pub fn is_timed(&self) -> bool {
        self.jobs.iter().any(|job| job.format.is_timed)
    }

    /// Lays command-line options over those of every job to which they apply.
    pub fn override_with(&mut self, flags: &Options) -> Result<()> {
        for job in &mut self.jobs {
            job.options.override_with(flags);
            job.note_pack_in_option();
        }

        let taken: Vec<_> = self.jobs.iter().map(|job| job.options.given()).collect();
        if let Some((name, _)) = flags
            .given()
            .iter()
            .find(|(name, _)| !taken.iter().any(|own| own.has(name)))
        {
            let flag = name.replace('_', "-");
            bail!(
                "--{flag} belongs to a job that this plan does not run; add its table to the plan"
            );
        }
        self.anchor_paths(Path::new(""))
    }

    /// Makes the files that options name absolute, so that a run can be resumed from any folder.
    fn anchor_paths(&mut self, base: &Path) -> Result<()> {
        for (_, path) in self.jobs.iter_mut().flat_map(|job| job.options.paths()) {
            *path = std::path::absolute(base.join(&path))?;
            ensure!(
                path.to_str().is_some(),
                "the path {} is not UTF-8; rename that folder",
                path.display()
            );
        }

        Ok(())
    }

    pub fn to_toml(&self) -> Result<String> {
        let mut root = json!({"format": 1, "models": self.models});
        for job in &self.jobs {
            let mut table = job.options.given();
            match (job.format.packs, &job.packs[..]) {
                (_, []) => {}
                (PackUse::InOption(key), [pack, ..]) => table.set(key, pack),
                (_, packs) => table.set("packs", packs),
            }
            root[job.format.command] = json!(table);
        }

        if let Some(choose) = &self.choose {
            root["choose"] = json!(choose.given());
        }
        Ok(toml::to_string(&root)?)
    }
}
