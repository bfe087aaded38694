//! Sorts the results of many runs into lines: only a true repeat replaces an older result.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::scores::{Score, Yardstick};
use crate::folder::Run;
use crate::needle::finding::Finding;
use crate::plan::options::{self, Group};
use crate::record::{Cell, Head, Job, Measurement, Sampling, Settings, SpeedRecord, Task};
use crate::report::cells::{self, Summary};
use crate::report::{needles, speed};
use crate::{digest, text};

/// Settings by name, in words.
type Said = BTreeMap<String, String>;

pub type Timed<'a> = (&'a SpeedRecord, &'a Measurement);

/// One model under one set of settings.
#[derive(Clone, Default)]
pub struct Line<'a> {
    pub name: String,
    pub size: Option<u64>,
    /// The prompt test and the generation test, from one machine and one set of settings.
    pub speeds: [Option<Timed<'a>>; 2],
    pub finding: Option<&'a Finding>,
    pub scores: BTreeMap<&'a str, Score>,
}

/// All that is known of one set of weights.
#[derive(Default)]
struct Model<'a> {
    name: String,
    size: Option<u64>,
    timings: IndexMap<Said, [Option<Timed<'a>>; 2]>,
    /// By engine settings, with the merit of each sweep.
    findings: IndexMap<Said, (&'a Finding, (bool, u32))>,
    /// By engine settings, and the way of asking.
    scores: IndexMap<(Said, String), BTreeMap<&'a str, Score>>,
}

pub fn is_usual(record: &SpeedRecord) -> bool {
    matches!((record.test.n_prompt, record.test.n_gen), (512, 0) | (0, 128))
}

fn said(values: impl IntoIterator<Item = (String, Value)>) -> Said {
    values.into_iter().map(|(key, value)| (key, text::plain(&value))).collect()
}

/// The engine settings that a job varied, and those that change replies, where they are not the defaults.
fn engine(run: &Run, head: &Head, job: Job) -> Said {
    let planned = |key: &str| Some((key.to_owned(), run.setup.plan.job(job)?.get(key)?.get(0)?.clone()));
    let (usual, fixed) = (json!(Settings::default()), ["cache_type_k", "cache_type_v"].into_iter().filter_map(planned));
    let mut all: serde_json::Map<_, _> = fixed.chain((*head.axes).clone()).collect();
    all.retain(|key, value| key == "threads" || usual[key] != *value);
    said(all)
}

/// How a cell's prompts and decoding differ from what its pack asks for.
fn asking(summary: &Summary) -> String {
    let (setup, usual) = (&summary.run.setup, json!(Sampling::default()));
    let (pack, values) = (setup.pack(&summary.cell.pack), setup.plan.job(Job::Case));
    let first = pack.and_then(|pack| pack.variants.first()).map(|(name, _)| name);
    let cell = Cell { variant: summary.cell.variant.clone().filter(|own| Some(own) != first), ..summary.cell.clone() };
    let keys = options::of_groups(&[Group::Sampling]).map(|opt| opt.key).chain([
        "var",
        "max_thinking",
        "max_turns",
        "template",
    ]);
    let changed = keys.filter_map(|key| {
        let own = pack.and_then(|pack| pack.decoding.get(key)).unwrap_or(&usual[key]);
        let value = text::plain(values?.get(key).filter(|value| *value != own)?);
        Some(format!(
            "{key} {}",
            if key == "template" {
                value.rsplit('/').next()?.to_owned()
            } else {
                crate::report::method::anonymous(&value)
            }
        ))
    });
    text::join(Some(cells::setting(&cell)).filter(|setting| !setting.is_empty()).into_iter().chain(changed), ", ")
}

#[derive(Default)]
struct Models<'a>(IndexMap<String, Model<'a>>);

impl<'a> Models<'a> {
    fn of(&mut self, run: &Run, label: &str) -> &mut Model<'a> {
        let identity = run.setup.identity(&run.state, label);
        // Saved replies have no weights to tell them by, so each file of them is a model.
        let unknown = || if label == "saved" { run.setup.manifest.created.clone() } else { label.to_owned() };
        let (key, mut name) =
            (identity.map_or_else(unknown, |identity| identity.weights_hash.clone()), run.name(label));
        if self.0.values().any(|other| other.name == name) {
            name += &format!(
                " {}",
                identity.map_or_else(|| run.title_of_folder(), |own| digest::short(&own.weights_hash).to_owned())
            );
        }
        let size = identity.map(|identity| identity.size_bytes).filter(|&size| size > 0);
        self.0.entry(key).or_insert_with(|| Model { name, size, ..Model::default() })
    }

    fn add_speed(&mut self, run: &'a Run) {
        for (record, found) in speed::measured(run) {
            let (test, placement) = (record.test, &found.placement);
            if test.n_depth > 0 || test.n_streams > 1 || (test.n_prompt > 0 && test.n_gen > 0) {
                continue;
            }
            let mut rig = said(json!(record.settings).as_object().cloned().unwrap_or_default());
            rig.insert(
                PLACE.to_owned(),
                format!(
                    "{} {} {} {}",
                    placement.backend,
                    placement.device_description,
                    speed::driver(found),
                    run.setup.manifest.machine.cpu
                ),
            );
            let slot =
                &mut self.of(run, &record.head.model).timings.entry(rig).or_default()[usize::from(test.n_prompt == 0)];
            if slot.is_none_or(|(old, _)| (is_usual(record), &record.test_time) >= (is_usual(old), &old.test_time)) {
                *slot = Some((record, found));
            }
        }
    }
}

/// The key for where a model ran, which has a column of its own.
const PLACE: &str = "place";

impl<'a> Model<'a> {
    /// A line for each way in which it was asked, on each rig that has those engine settings.
    fn lines(mut self) -> Vec<Line<'a>> {
        for engine in self.findings.keys() {
            if self.scores.keys().all(|(own, _)| own != engine) {
                self.scores.insert((engine.clone(), String::new()), BTreeMap::new());
            }
        }
        let usual = said(json!(Settings::default()).as_object().cloned().unwrap_or_default());
        let fits = |engine: &Said, rig: &Said| {
            let cache = ["cache_type_k", "cache_type_v"].map(|key| rig.get(key) == engine.get(key).or(usual.get(key)));
            cache == [true; 2] && engine.iter().all(|(key, value)| rig.get(key).is_none_or(|own| own == value))
        };
        let varies = |key: &String, value: &String| {
            key != PLACE && self.timings.keys().any(|other| other.get(key) != Some(value))
        };
        let line = |engine: &Said, asking: &str, rig: Option<&Said>, scores: &BTreeMap<&'a str, Score>| {
            let mut named = engine.clone();
            named.extend(
                rig.into_iter()
                    .flatten()
                    .filter(|(key, value)| varies(key, value))
                    .map(|(key, value)| (key.clone(), value.clone())),
            );
            let settings: String = named.iter().map(|(key, value)| format!(" {key}={value}")).collect();
            Line {
                name: format!(
                    "{}{settings}{}",
                    self.name,
                    if asking.is_empty() { String::new() } else { format!(" ({asking})") }
                ),
                size: self.size,
                speeds: rig.map(|rig| self.timings[rig]).unwrap_or_default(),
                finding: self.findings.get(engine).map(|(finding, _)| *finding),
                scores: scores.clone(),
            }
        };
        let mut lines = Vec::new();
        for ((engine, asking), scores) in &self.scores {
            let rigs: Vec<Option<&Said>> = self.timings.keys().filter(|rig| fits(engine, rig)).map(Some).collect();
            lines.extend(
                if rigs.is_empty() { vec![None] } else { rigs }
                    .into_iter()
                    .map(|rig| line(engine, asking, rig, scores)),
            );
        }
        let alone = self.timings.keys().filter(|rig| !self.scores.keys().any(|(engine, _)| fits(engine, rig)));
        lines.extend(alone.map(|rig| Line { finding: None, ..line(&Said::new(), "", Some(rig), &BTreeMap::new()) }));
        lines
    }
}

/// Each sweep of the `key` task that has a finding, with its run.
pub fn sweeps<'a>(runs: &[&'a Run]) -> Result<Vec<(&'a Run, needles::Sweep<'a>)>> {
    let mut all = Vec::new();
    for &run in runs {
        all.extend(needles::sweeps(run)?.into_iter().filter(|sweep| sweep.task == Task::Key).map(|sweep| (run, sweep)));
    }
    Ok(all)
}

/// Everything comes oldest first.
pub fn gather<'a>(
    runs: &[&'a Run],
    sweeps: &'a [(&Run, needles::Sweep)],
    summaries: &'a [Summary],
    yardsticks: &IndexMap<&str, Yardstick>,
) -> Vec<Line<'a>> {
    let mut models = Models::default();
    runs.iter().for_each(|run| models.add_speed(run));
    for (run, sweep, finding) in sweeps.iter().filter_map(|(run, sweep)| Some((run, sweep, sweep.finding.as_ref()?))) {
        let head = &sweep.records[0].head;
        // A quick look does not replace a sweep that went further.
        let merit = (!finding.unconfirmed, sweep.records.iter().map(|record| record.spot.length).max().unwrap_or(0));
        let kept =
            models.of(run, &head.model).findings.entry(engine(run, head, Job::Needle)).or_insert((finding, merit));
        *kept = if merit >= kept.1 { (finding, merit) } else { *kept };
    }
    for summary in summaries {
        let (head, pack) = (&summary.items[0].reply.head, summary.cell.pack.as_str());
        let Some(score) = yardsticks.get(pack).and_then(|yardstick| yardstick.score(summary)) else { continue };
        let key = (engine(summary.run, head, Job::Case), asking(summary));
        let scores = models.of(summary.run, &head.model).scores.entry(key).or_default();
        if score.flaw.is_none() || scores.get(pack).is_none_or(|old| old.flaw.is_some()) {
            scores.insert(pack, score);
        }
    }
    models.0.into_values().flat_map(Model::lines).collect()
}
