//! The files of a run that never change: its plan, its manifest and its packs.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::machine;
use crate::pack::{Case, Files, Pack, check_name};
use crate::plan::combinations::{self, Combination, ModelSettings};
use crate::plan::{Formats, JobFormat, Plan};
use crate::record::{
    Identity, Manifest, ModelEntry, ModelRecord, PackRecord, RUN_FORMAT, Source, State,
};

pub const PLAN: &str = "plan.toml";
/// Written last, so a folder that has it is whole.
pub const MANIFEST: &str = "manifest.json";
pub const JOURNAL: &str = "journal.jsonl";
pub const PACKS: &str = "packs";
pub const RESULTS: &str = "RESULTS.md";

pub struct Setup {
    pub plan: Plan,
    pub manifest: Manifest,
    pub packs: Vec<Pack>,
}

pub fn read_manifest(folder: &Path) -> Result<Manifest> {
    let path = folder.join(MANIFEST);
    ensure!(
        path.is_file(),
        "{} is not a run folder: it has no {MANIFEST}",
        folder.display()
    );

    // A later format may not fit the type, so its number is looked at first.
    let damaged = || format!("{} is damaged; restore it from a copy", path.display());
    let manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&path)?).with_context(damaged)?;
    ensure!(
        manifest["format"].as_u64() <= Some(RUN_FORMAT.into()),
        "{} is of format {}, from a later dyno; upgrade dyno",
        path.display(),
        manifest["format"]
    );
    serde_json::from_value(manifest).with_context(damaged)
}

impl Setup {
    pub fn read(folder: &Path, formats: Formats) -> Result<Setup> {
        let manifest = read_manifest(folder)?;

        let mut packs = Vec::new();
        for record in &manifest.packs {
            let copy = folder.join(PACKS).join(check_name(record.name.clone())?);
            let pack = Pack::read(Files::in_folder(&copy)?)?;
            ensure!(
                pack.hash == record.hash,
                "the run's copy of the pack {} has changed; restore {}",
                record.name,
                copy.display()
            );
            packs.push(pack);
        }
        Ok(Setup {
            plan: Plan::load(&folder.join(PLAN), formats)?,
            manifest,
            packs,
        })
    }

    pub fn pack(&self, name: &str) -> Option<&Pack> {
        self.packs.iter().find(|pack| pack.name == name)
    }

    /// Those that one job runs.
    pub fn packs_of(&self, format: &JobFormat) -> Vec<&Pack> {
        let all = self.plan.packs();
        let names = self
            .plan
            .job(&format.name)
            .into_iter()
            .flat_map(|job| &job.packs);
        names
            .filter_map(|name| self.packs.get(all.get_index_of(name)?))
            .collect()
    }

    pub fn pack_record(&self, name: &str) -> Option<&PackRecord> {
        self.manifest
            .packs
            .iter()
            .find(|record| record.name == name)
    }

    /// Every case, by its pack's name and its id.
    pub fn cases(&self) -> HashMap<(&str, &str), &Case> {
        let mut cases = HashMap::new();
        for pack in &self.packs {
            cases.extend(
                pack.cases
                    .iter()
                    .map(|case| ((pack.name.as_str(), &*case.id), case)),
            );
        }

        cases
    }

    pub fn model(&self, label: &str) -> Option<&ModelRecord> {
        self.manifest
            .models
            .iter()
            .find(|model| model.label == label)
    }

    /// The model from which the others' divergence is measured.
    pub fn base(&self, state: &State) -> Option<&ModelRecord> {
        let chosen = || self.model(state.base.as_ref()?);
        self.manifest.base.as_ref().or_else(chosen)
    }

    /// The combinations of engine settings under which a job runs a model.
    pub fn combinations(
        &self,
        format: &JobFormat,
        model: &ModelRecord,
    ) -> Result<Vec<Combination>> {
        let engine = match model.entry.source {
            Source::Endpoint(_) => Default::default(),
            _ => self.plan.options(format),
        };
        combinations::combinations(&engine, &self.manifest.devices)
    }

    pub fn identity<'a>(&'a self, state: &'a State, label: &str) -> Option<&'a Identity> {
        self.model(label)?
            .identity
            .as_ref()
            .or(state.identities.get(label))
    }

    /// A model's settings on this run's devices, under the defaults that the run began with.
    pub fn settings(&self, entry: &ModelEntry, combination: &Combination) -> Result<ModelSettings> {
        let uses_all_cores = self.manifest.defaults.uses_efficiency_cores;
        let threads = if uses_all_cores {
            machine::usable_cores()
        } else {
            machine::default_threads()
        };
        combinations::settings(entry, combination, &self.manifest.devices, threads)
    }
}
