//! Sorts the results of many runs into the lines of the table of models.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::json;

use super::keys::{self, CACHE_TYPES, HOST_CPU, PLACE, Said, said};
use super::scores::{Score, Yardstick};
use crate::digest;
use crate::folder::Run;
use crate::needle::finding::Finding;
use crate::record::{Job, Measurement, Settings, SpeedRecord, Task};
use crate::report::cells::Summary;
use crate::report::{needles, speed};

pub type Timed<'a> = (&'a SpeedRecord, &'a Measurement);

/// A needle sweep's finding.
#[derive(Clone)]
pub struct Reach<'a> {
    pub finding: &'a Finding,
    /// How the sweep differs from the usual one.
    pub way: String,
    longest: u32,
}

impl Reach<'_> {
    /// A later sweep replaces this one, unless it is unusual, or is a lighter look that found no drop.
    fn yields_to(&self, later: &Reach) -> bool {
        let merit = |own: &Reach| (!own.finding.unconfirmed, own.longest);
        match self.way == later.way {
            true => later.finding.held != Some(later.longest) || merit(later) >= merit(self),
            false => !self.way.is_empty(),
        }
    }
}

/// One model under one set of settings.
#[derive(Clone, Default)]
pub struct Line<'a> {
    pub name: String,
    pub size: Option<u64>,
    /// The prompt test and the generation test, from one machine and one set of settings.
    pub speeds: [Option<Timed<'a>>; 2],
    pub reach: Option<Reach<'a>>,
    pub scores: BTreeMap<&'a str, Score>,
}

/// All that is known of one model.
#[derive(Default)]
struct Model<'a> {
    name: String,
    size: Option<u64>,
    timings: IndexMap<Said, [Option<Timed<'a>>; 2]>,
    /// By engine settings.
    findings: IndexMap<Said, Reach<'a>>,
    /// By engine settings, and the way of asking.
    scores: IndexMap<(Said, String), BTreeMap<&'a str, Score>>,
}

pub fn is_usual(record: &SpeedRecord) -> bool {
    matches!((record.test.n_prompt, record.test.n_gen), (512, 0) | (0, 128))
}

#[derive(Default)]
struct Models<'a>(IndexMap<(String, String), Model<'a>>);

impl<'a> Models<'a> {
    fn of(&mut self, run: &Run, label: &str) -> &mut Model<'a> {
        let identity = run.setup.identity(&run.state, label);
        let (key, mut name) = (keys::model(run, label), run.name(label));
        if let Some(((twin, _), _)) = self.0.iter().find(|(_, other)| other.name == name) {
            let weights = identity.filter(|_| *twin != key.0).map(|own| digest::short(&own.weights_hash).to_owned());
            name += &format!(" {}", weights.unwrap_or_else(|| run.title_of_folder()));
        }
        let size = identity.map(|identity| identity.size_bytes).filter(|&size| size > 0);
        self.0.entry(key).or_insert_with(|| Model { name, size, ..Model::default() })
    }

    fn add_speed(&mut self, run: &'a Run) {
        for (record, found) in speed::measured(run) {
            let test = record.test;
            if test.n_depth > 0 || test.n_streams > 1 || (test.n_prompt > 0 && test.n_gen > 0) {
                continue;
            }
            let rig = keys::rig(run, record, found);
            let slot =
                &mut self.of(run, &record.head.model).timings.entry(rig).or_default()[usize::from(test.n_prompt == 0)];
            let merit =
                |(record, found): Timed<'a>| (is_usual(record), found.is_contended() != Some(true), &record.test_time);
            if slot.is_none_or(|old| merit((record, found)) >= merit(old)) {
                *slot = Some((record, found));
            }
        }
    }
}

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
            let cache = CACHE_TYPES.map(|key| rig.get(key) == engine.get(key).or(usual.get(key)));
            cache == [true; 2] && engine.iter().all(|(key, value)| rig.get(key).is_none_or(|own| own == value))
        };
        let varies = |rig: &Said, key: &String| {
            // The device has a column, so a CPU needs naming only where one card is in several machines.
            let mut others = self.timings.keys().filter(|other| key != HOST_CPU || other.get(PLACE) == rig.get(PLACE));
            key != PLACE && others.any(|other| other.get(key) != rig.get(key))
        };
        let line = |engine: &Said, asking: &str, rig: Option<&Said>, scores: &BTreeMap<&'a str, Score>| {
            let mut named = engine.clone();
            named.extend(
                rig.into_iter()
                    .flatten()
                    .filter(|(key, _)| rig.is_some_and(|rig| varies(rig, key)))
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
                reach: self.findings.get(engine).cloned(),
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
        lines.extend(alone.map(|rig| Line { reach: None, ..line(&Said::new(), "", Some(rig), &BTreeMap::new()) }));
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
        let lengths = sweep.records.iter().filter(|record| record.score.is_some()).map(|record| record.spot.length);
        let reach = Reach { finding, way: keys::sweeping(run), longest: lengths.max().unwrap_or(0) };
        let (findings, engine) = (&mut models.of(run, &head.model).findings, keys::engine(run, head, Job::Needle));
        if findings.get(&engine).is_none_or(|older| older.yields_to(&reach)) {
            findings.insert(engine, reach);
        }
    }
    for summary in summaries {
        let (head, pack) = (&summary.items[0].reply.head, summary.cell.pack.as_str());
        let Some(score) = yardsticks.get(pack).and_then(|yardstick| yardstick.score(summary)) else { continue };
        let key = (keys::engine(summary.run, head, Job::Case), keys::asking(summary));
        let scores = models.of(summary.run, &head.model).scores.entry(key).or_default();
        if score.flaw.is_none() || scores.get(pack).is_none_or(|old| old.flaw.is_some()) {
            scores.insert(pack, score);
        }
    }
    models.0.into_values().flat_map(Model::lines).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(held: u32, unconfirmed: bool) -> Finding {
        Finding {
            shortest: 1,
            survey_failed: false,
            held: Some(held),
            failed: None,
            unresolved: vec![],
            cliffs: vec![],
            unconfirmed,
        }
    }

    #[test]
    fn a_later_sweep_counts_unless_it_is_unusual_or_a_lighter_look_that_found_no_drop() {
        let (thorough, quick) = (finding(32, false), finding(2, true));
        let reach = |finding, way: &str, longest| Reach { finding, way: way.to_owned(), longest };
        let older = reach(&thorough, "", 32);
        assert!(!older.yields_to(&reach(&quick, "", 2)));
        assert!(older.yields_to(&reach(&quick, "", 4)));
        assert!(!older.yields_to(&reach(&thorough, "haystack code", 64)));
        assert!(reach(&thorough, "haystack code", 32).yields_to(&reach(&quick, "", 2)));
    }
}
