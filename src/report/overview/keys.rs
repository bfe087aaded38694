//! What tells two results apart, so that only a true repeat replaces an older one.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::folder::Run;
use crate::plan::axes::{self, Combination};
use crate::plan::options::{self, Group};
use crate::privacy::{anonymous, without_folder};
use crate::record::{
    Cell, Completion, Defaults, Finish, Head, Job, Measurement, ModelEntry, Outcome, Placement, Sampling, Settings,
    Source, SpeedRecord,
};
use crate::report::cells::{self, Summary};
use crate::{digest, text};

/// Settings by name, in words.
pub type Said = BTreeMap<String, String>;

/// The engine settings that can change a reply, beside those that [`PLACE`] and [`LAYERS`] stand for.
pub const REPLY_SETTINGS: [&str; 14] = [
    "flash_attn",
    "cache_type_k",
    "cache_type_v",
    "cache_layout",
    "batch_size",
    "ubatch_size",
    "repack",
    "n_cpu_moe",
    "override_tensor",
    "split_mode",
    "tensor_split",
    "main_gpu",
    "no_kv_offload",
    "no_op_offload",
];
/// Where the model ran, which has a column of its own.
pub const PLACE: &str = "place";
/// The layers on a GPU, if only some were.
pub const LAYERS: &str = "gpu_layers";
pub const BUILD: &str = "llama.cpp";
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
        (_, Some(Source::Endpoint(endpoint))) => {
            let served = run.state.served.get(label).map_or(endpoint.model.clone(), |all| text::join(all, " "));
            digest::id(&(&endpoint.url, served, &endpoint.fields))
        }
        // Saved replies have no weights to tell them by, so each file with no name is a model.
        _ if label == Source::UNNAMED => run.setup.manifest.created.clone(),
        _ => label.to_owned(),
    };
    let own = entry.map(|own| (&own.template, &own.vars, &own.sampling, &own.effort, &own.marks));
    (source, digest::id(&own))
}

pub fn usual_settings() -> Said {
    said(json!(Settings::default()).as_object().cloned().unwrap_or_default())
}

fn whereabouts(run: &Run, placement: &Placement) -> Said {
    let driver = [&placement.driver, &placement.driver_version].into_iter().flatten();
    let device = text::join(std::iter::once(&placement.device_description).chain(driver), " ");
    let Placement { layers_offloaded, layers_total, .. } = *placement;

    let mut all = Said::new();
    all.insert(PLACE.to_owned(), format!("{}: {device}", placement.backend));
    all.insert(BUILD.to_owned(), run.setup.manifest.build.llama_cpp.clone());
    if (1..layers_total).contains(&layers_offloaded) {
        all.insert(LAYERS.to_owned(), format!("{layers_offloaded}/{layers_total}"));
    }
    all
}

/// The machine, build and settings of a speed test.
pub fn rig(run: &Run, record: &SpeedRecord, found: &Measurement) -> Said {
    let mut rig = said(json!(record.settings).as_object().cloned().unwrap_or_default());
    rig.extend(whereabouts(run, &found.placement));
    rig.insert(HOST_CPU.to_owned(), run.setup.manifest.machine.cpu.clone());
    rig
}

/// The settings that the plan and `models.toml` gave a local model in this job.
fn settings(run: &Run, head: &Head, job: Job) -> Option<Settings> {
    run.setup.identity(&run.state, &head.model)?;
    let devices = &run.setup.manifest.devices;
    let is_own = |combination: &Combination| combination.axes == *head.axes;
    let combination = axes::combinations(run.setup.plan.job(job)?, devices).ok()?.into_iter().find(is_own)?;
    Some(axes::settings(entry(run, &head.model)?, &combination, devices).ok()?.0)
}

/// Where replies were generated, and the settings that can change them or that the job varied, if those are not the
/// defaults.
pub fn engine(run: &Run, head: &Head, job: Job) -> Said {
    let mut given = json!(settings(run, head, job)).as_object().cloned().unwrap_or_default();
    given.retain(|key, _| REPLY_SETTINGS.contains(&key.as_str()));
    given.extend((*head.axes).clone());

    let usual = usual_settings();
    let mut all = said(given);
    all.retain(|key, value| key == "threads" || usual.get(key) != Some(value));

    let mut uses = run.state.engine_uses.iter();
    let used = uses.find(|used| *used.model == *head.model && used.axes == *head.axes && used.job == job);
    all.extend(used.into_iter().flat_map(|used| whereabouts(run, &used.settings.placement)));
    all
}

/// The job's sampling, sharing and prompt options, and those of `more`, where they are not `usual`.
fn changed(run: &Run, job: Job, more: &[&'static str], usual: impl Fn(&str) -> Value) -> Vec<String> {
    let sampling = options::of_groups(&[Group::Sampling, Group::Sharing]).map(|opt| opt.key);
    let described = |key: &str| {
        let value = run.setup.plan.job(job)?.get(key).filter(|value| **value != usual(key))?;
        let words =
            value.as_array().map_or_else(|| text::plain(value), |all| text::join(all.iter().map(text::plain), " "));
        let is_path = ["template", "haystack"].contains(&key);
        Some(format!("{key} {}", if is_path { without_folder(&words) } else { anonymous(&words) }))
    };
    sampling
        .chain(["var", "max_thinking", "template", "date"])
        .chain(more.iter().copied())
        .filter_map(described)
        .collect()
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
    let done = || {
        summary
            .items
            .iter()
            .filter(|item| item.reply.sampling.is_some())
            .filter_map(|item| item.reply.answer.completion())
    };
    let has_thought = done().any(Completion::has_thought);
    let mut changed = changed(summary.run, Job::Case, more, |key| match pack.and_then(|pack| pack.decoding.get(key)) {
        Some(own) => own.clone(),
        // The defaults for thinking are the model's own.
        None if has_thought && Sampling::SHAPING.contains(&key) => Value::Null,
        None => usual[key].clone(),
    });
    if summary.run.setup.manifest.defaults != Defaults::default() && (has_thought || done().any(Completion::is_cut_off))
    {
        changed.push("earlier defaults".to_owned());
    }
    text::join(Some(cells::setting(&cell)).filter(|setting| !setting.is_empty()).into_iter().chain(changed), ", ")
}

/// How a needle sweep differs from the usual one.
pub fn sweeping(run: &Run) -> String {
    let mut usual = json!(Sampling::default());
    (usual["haystack"], usual["effort"]) = (json!("prose"), json!(["off"]));
    changed(run, Job::Needle, &["haystack", "effort"], |key| usual[key].clone()).join(", ")
}
