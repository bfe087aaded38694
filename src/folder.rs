//! A run folder: its files, and reading them back.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::pack::{Case, Files, Pack};
use crate::plan::{Plan, options};
use crate::record::{Identity, Job, Manifest, RUN_FORMAT, State, Values};

pub const PLAN: &str = "plan.toml";
/// Written last, so a folder that has it is whole.
pub const MANIFEST: &str = "manifest.json";
pub const JOURNAL: &str = "journal.jsonl";
pub const PACKS: &str = "packs";
pub const RESULTS: &str = "RESULTS.md";

/// Everything about a run that never changes.
pub struct Setup {
    pub plan: Plan,
    pub manifest: Manifest,
    pub packs: Vec<Pack>,
}

pub struct Run {
    pub path: PathBuf,
    pub setup: Setup,
    pub state: State,
}

pub fn read_manifest(folder: &Path) -> Result<Manifest> {
    let path = folder.join(MANIFEST);
    ensure!(path.is_file(), "{} is not a run folder: it has no {MANIFEST}", folder.display());
    let damaged = || format!("{} is damaged; restore it from a copy", path.display());
    let manifest: serde_json::Value = serde_json::from_slice(&std::fs::read(&path)?).with_context(damaged)?;
    ensure!(
        manifest["format"].as_u64() <= Some(RUN_FORMAT.into()),
        "{} is of format {}, from a later dyno; upgrade dyno",
        path.display(),
        manifest["format"]
    );
    serde_json::from_value(manifest).with_context(damaged)
}

impl Setup {
    pub fn read(folder: &Path) -> Result<Setup> {
        let (manifest, mut packs) = (read_manifest(folder)?, Vec::new());
        for record in &manifest.packs {
            let copy = folder.join(PACKS).join(crate::pack::check_name(record.name.clone())?);
            let pack = Pack::read(Files::in_folder(&copy)?)?;
            ensure!(
                pack.hash == record.hash,
                "the run's copy of the pack {} has changed; restore {}",
                record.name,
                copy.display()
            );
            packs.push(pack);
        }
        Ok(Setup { plan: Plan::load(&folder.join(PLAN))?, manifest, packs })
    }

    /// A job's options as a typed value; the defaults, for a job that the plan lacks.
    pub fn options<T: serde::de::DeserializeOwned>(&self, job: Job) -> Result<T> {
        options::typed(self.plan.job(job).unwrap_or(&Values::new()))
    }

    /// Lets a later report use other prices, bars and margins than the plan's. Nothing is saved.
    pub fn apply_gates(&mut self, flags: &Values) -> Result<()> {
        if let Some(path) = flags.get("prices").and_then(serde_json::Value::as_str) {
            self.manifest.prices = Some(crate::plan::prices::load(Path::new(path))?);
        }
        self.plan
            .jobs
            .iter_mut()
            .filter(|(job, _)| *job == Job::Case)
            .for_each(|(_, values)| values.extend(flags.clone()));
        Ok(())
    }

    pub fn pack(&self, name: &str) -> Option<&Pack> {
        self.packs.iter().find(|pack| pack.name == name)
    }

    /// Every case, by its pack's name and its id.
    pub fn cases(&self) -> HashMap<(&str, &str), &Case> {
        self.packs
            .iter()
            .flat_map(|pack| pack.cases.iter().map(|case| ((pack.name.as_str(), &*case.id), case)))
            .collect()
    }

    pub fn identity<'a>(&'a self, state: &'a State, label: &str) -> Option<&'a Identity> {
        let recorded = self.manifest.models.iter().find(|model| model.label == label)?;
        recorded.identity.as_ref().or(state.identities.get(label))
    }
}

impl Run {
    /// Reads a run as it stands, even while it is being written.
    pub fn read(folder: &Path) -> Result<Run> {
        let (setup, path) = (Setup::read(folder)?, folder.join(JOURNAL));
        let journal = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Run {
            path: folder.to_owned(),
            setup,
            state: State::read(BufReader::new(journal), &path.display().to_string())?.0,
        })
    }
}
