//! What went wrong in a run, and what its figures were made with.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::folder::{ModelCard, Run};
use crate::jobs::{self, Item};
use crate::options::{CacheLayout, CacheType, Sampling};
use crate::privacy;
use crate::record::{EngineUse, Identity, JobName, Manifest, ModelRecord, Source};

/// A fault of the harness, with the number of rows that it cost one model.
#[derive(Serialize)]
pub struct HarnessError {
    pub label: Arc<str>,
    pub model: String,
    pub reason: String,
    pub rows: usize,
}

/// By model, and then by reason.
pub fn errors(run: &Run, items: &[Box<dyn Item + '_>]) -> Vec<HarnessError> {
    let mut rows: BTreeMap<(u32, &str, &Arc<str>), usize> = BTreeMap::new();
    for item in items {
        if let Some(reason) = item.fault() {
            *rows
                .entry((item.head().order.subject.model, reason, &item.head().model))
                .or_default() += 1;
        }
    }

    let error = |((_, reason, label), rows): ((u32, &str, &Arc<str>), usize)| HarnessError {
        label: label.clone(),
        model: run.name(label),
        reason: reason.to_owned(),
        rows,
    };
    rows.into_iter().map(error).collect()
}

/// Each sampling in words, with the work that had it.
pub type Samplings = BTreeMap<String, BTreeSet<String>>;

/// The samplings that replies really had, by their model's label.
fn samplings(items: &[Box<dyn Item + '_>]) -> HashMap<Arc<str>, Samplings> {
    let mut all: HashMap<Arc<str>, Samplings> = HashMap::new();
    let mut last: Option<(&Arc<str>, (&Sampling, &str))> = None;

    for item in items {
        let Some(used @ (sampling, work)) = item.sampling() else {
            continue;
        };
        let model = &item.head().model;

        // Neighbours are nearly always alike, and words are slow to make.
        if last.replace((model, used)) != Some((model, used)) {
            all.entry(model.clone())
                .or_default()
                .entry(sampling.described())
                .or_default()
                .insert(work.to_owned());
        }
    }
    all
}

#[derive(Serialize)]
pub struct ModelUse<'a> {
    pub card: Arc<ModelCard>,
    pub record: &'a ModelRecord,
    pub identity: Option<&'a Identity>,
    pub samplings: Samplings,
}

/// Names that one server answered with one model, as a server does that has only one loaded.
#[derive(Serialize)]
pub struct Aliases {
    pub asked_for: Vec<String>,
    pub served: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SharingMode {
    Usual,
    NoReuse,
    Exact,
    Reference,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
pub struct EngineSetup<'a> {
    pub title: String,
    pub job: &'a JobName,
    pub device: &'a str,
    pub threads: u32,
    pub batch: u32,
    pub micro_batch: u32,
    pub flash_attention: bool,
    pub layout: CacheLayout,
    pub type_k: CacheType,
    pub type_v: CacheType,
    pub mode: SharingMode,
}

/// The sequences that really ran together under one setup.
#[derive(Default, Serialize)]
pub struct Streams {
    pub most: u32,
    pub output_batches: u64,
    pub output_rows: u64,
    pub set_aside: u32,
}

impl Streams {
    /// None where there was only ever one.
    pub fn mean(&self) -> Option<f64> {
        (self.most > 1 && self.output_batches > 0)
            .then(|| self.output_rows as f64 / self.output_batches as f64)
    }
}

#[derive(Serialize)]
pub struct Remark {
    pub model: String,
    pub text: String,
}

#[derive(Serialize)]
pub struct Method<'a> {
    pub manifest: &'a Manifest,
    pub errors: Vec<HarnessError>,
    pub remarks: Vec<Remark>,
    pub models: Vec<ModelUse<'a>>,
    pub aliases: Vec<Aliases>,
    pub engines: Vec<(EngineSetup<'a>, Streams)>,
}

fn aliases(run: &Run) -> Vec<Aliases> {
    let mut by_server: BTreeMap<(&str, String), IndexSet<String>> = BTreeMap::new();
    for model in &run.setup.manifest.models {
        if let (Source::Endpoint(endpoint), Some(served)) =
            (&model.entry.source, &run.card(&model.label).served)
        {
            by_server
                .entry((&endpoint.url, served.clone()))
                .or_default()
                .insert(privacy::model_name(&endpoint.model));
        }
    }

    by_server.retain(|_, names| names.len() > 1);
    by_server
        .into_iter()
        .map(|((_, served), names)| Aliases {
            asked_for: Vec::from_iter(names),
            served,
        })
        .collect()
}

fn engine_setup<'a>(run: &Run, used: &'a EngineUse) -> EngineSetup<'a> {
    let settings = &used.settings;
    let mode = match (settings.exact, settings.reuse) {
        (true, false) if settings.parallel == 1 => SharingMode::Reference,
        (true, _) => SharingMode::Exact,
        (false, false) => SharingMode::NoReuse,
        (false, true) => SharingMode::Usual,
    };

    EngineSetup {
        title: format!("{}{}", run.name(&used.model), used.axes),
        job: &used.job,
        device: &settings.placement.device,
        threads: settings.n_threads,
        batch: settings.n_batch,
        micro_batch: settings.n_ubatch,
        flash_attention: settings.flash_attn,
        layout: settings.cache_layout,
        type_k: settings.type_k,
        type_v: settings.type_v,
        mode,
    }
}

fn engines(run: &Run) -> Vec<(EngineSetup<'_>, Streams)> {
    let mut all: IndexMap<EngineSetup, Streams> = IndexMap::new();
    for used in &run.state.engine_uses {
        let streams = all.entry(engine_setup(run, used)).or_default();
        streams.most = streams.most.max(used.settings.parallel);
        streams.output_batches += used.traffic.output_batches;
        streams.output_rows += used.traffic.output_rows;
        streams.set_aside += used.traffic.set_aside;
    }

    all.into_iter().collect()
}

impl Method<'_> {
    pub fn of(run: &Run) -> Method<'_> {
        let manifest = &run.setup.manifest;
        let items = jobs::items(run);
        let mut samplings = samplings(&items);

        let is_apart = |base: &&ModelRecord| run.setup.model(&base.label).is_none();
        let base = manifest.base.iter().filter(is_apart);
        let models = manifest.models.iter().chain(base).map(|record| ModelUse {
            card: run.card(&record.label),
            record,
            identity: run
                .setup
                .identity(&run.state, &record.label)
                .or(record.identity.as_ref()),
            samplings: samplings.remove(record.label.as_str()).unwrap_or_default(),
        });
        let notes = run.state.notes.iter();

        Method {
            manifest,
            models: models.collect(),
            errors: errors(run, &items),
            remarks: notes
                .map(|note| Remark {
                    model: run.name(&note.model),
                    text: note.text.clone(),
                })
                .collect(),
            aliases: aliases(run),
            engines: engines(run),
        }
    }
}
