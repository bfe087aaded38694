//! What tells two results apart, so that only a true repeat replaces an older one.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::folder::Run;
use crate::plan::options::{self, Group};
use crate::record::{
    Cell, Finish, Head, Job, Measurement, ModelEntry, Outcome, Sampling, Settings, Source, SpeedRecord,
};
use crate::report::cells::{self, Summary};
use crate::report::method::without_folder;
use crate::report::speed;
use crate::{digest, text};

/// Settings by name, in words.
pub type Said = BTreeMap<String, String>;

/// The engine settings that change what a model can recall.
pub const CACHE_TYPES: [&str; 2] = ["cache_type_k", "cache_type_v"];
/// A rig's key for where the model ran, which has a column of its own.
pub const PLACE: &str = "place";
pub const HOST_CPU: &str = "cpu";

pub fn said(values: impl IntoIterator<Item = (String, Value)>) -> Said {
    values.into_iter().map(|(key, value)| (key, text::plain(&value))).collect()
}

fn entry<'a>(run: &'a Run, label: &str) -> Option<&'a ModelEntry> {
    run.setup.manifest.models.iter().find(|model| model.label == label).map(|model| &model.entry)
}

/// What answered, and what its entry in `models.toml` does to its replies.
pub fn model(run: &Run, label: &str) -> (String, String) {
    let entry = entry(run, label);
    let source = match (run.setup.identity(&run.state, label), entry.map(|entry| &entry.source)) {
        (Some(identity), _) => identity.weights_hash.clone(),
        (_, Some(Source::Endpoint(endpoint))) => digest::id(&(&endpoint.url, &endpoint.model, &endpoint.fields)),
        // Saved replies have no weights to tell them by, so each file with no name is a model.
        _ if label == Source::UNNAMED => run.setup.manifest.created.clone(),
        _ => label.to_owned(),
    };
    let own = entry
        .map(|own| (&own.template, &own.vars, &own.sampling, &own.effort, CACHE_TYPES.map(|key| own.engine.get(key))));
    (source, digest::id(&own))
}

/// The machine, build and settings of a speed test.
pub fn rig(run: &Run, record: &SpeedRecord, found: &Measurement) -> Said {
    let (manifest, placement) = (&run.setup.manifest, &found.placement);
    let mut rig = said(json!(record.settings).as_object().cloned().unwrap_or_default());
    let place = format!("{} {} {}", placement.backend, placement.device_description, speed::driver(found));
    rig.extend([(PLACE.to_owned(), place), ("llama.cpp".to_owned(), manifest.build.llama_cpp.clone())]);
    rig.insert(HOST_CPU.to_owned(), manifest.machine.cpu.clone());
    rig
}

/// The engine settings that a job varied, and the cache types, where they are not the defaults.
pub fn engine(run: &Run, head: &Head, job: Job) -> Said {
    let given = |key: &str| {
        let planned = run.setup.plan.job(job).and_then(|values| values.get(key)?.get(0));
        Some((key.to_owned(), planned.or_else(|| entry(run, &head.model)?.engine.get(key))?.clone()))
    };
    let usual = json!(Settings::default());
    let mut all: serde_json::Map<_, _> =
        CACHE_TYPES.into_iter().filter_map(given).chain((*head.axes).clone()).collect();
    all.retain(|key, value| key == "threads" || usual[key] != *value);
    said(all)
}

/// The job's sampling and prompt options, and those of `more`, where they are not `usual`.
fn changed(run: &Run, job: Job, more: &[&'static str], usual: impl Fn(&str) -> Value) -> Vec<String> {
    let sampling = options::of_groups(&[Group::Sampling]).map(|opt| opt.key);
    let described = |key: &str| {
        let value = run.setup.plan.job(job)?.get(key).filter(|value| **value != usual(key))?;
        let words =
            value.as_array().map_or_else(|| text::plain(value), |all| text::join(all.iter().map(text::plain), " "));
        let is_path = ["template", "haystack"].contains(&key);
        Some(format!(
            "{key} {}",
            if is_path { without_folder(&words) } else { crate::report::method::anonymous(&words) }
        ))
    };
    sampling.chain(["var", "max_thinking", "template"]).chain(more.iter().copied()).filter_map(described).collect()
}

/// How a cell's prompts and decoding differ from what its pack asks for.
pub fn asking(summary: &Summary) -> String {
    let (pack, usual) = (summary.run.setup.pack(&summary.cell.pack), json!(Sampling::default()));
    let first = pack.and_then(|pack| pack.variants.first()).map(|(name, _)| name);
    let cell = Cell { variant: summary.cell.variant.clone().filter(|own| Some(own) != first), ..summary.cell.clone() };
    // A context size matters only where something ran into it.
    let cramped = summary.items.iter().any(|item| {
        let finish = item.reply.answer.completion().and_then(|done| done.finish);
        item.outcome == Outcome::TooLong || finish == Some(Finish::Context)
    });
    let more: &[_] = if cramped { &["max_turns", "ctx_size"] } else { &["max_turns"] };
    let changed = changed(summary.run, Job::Case, more, |key| {
        pack.and_then(|pack| pack.decoding.get(key)).unwrap_or(&usual[key]).clone()
    });
    text::join(Some(cells::setting(&cell)).filter(|setting| !setting.is_empty()).into_iter().chain(changed), ", ")
}

/// How a needle sweep differs from the usual one.
pub fn sweeping(run: &Run) -> String {
    let mut usual = json!(Sampling::default());
    (usual["haystack"], usual["effort"]) = (json!("prose"), json!(["off"]));
    changed(run, Job::Needle, &["haystack", "effort"], |key| usual[key].clone()).join(", ")
}
