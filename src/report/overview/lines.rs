//! Sorts the results of many runs into the lines of the table of models.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use indexmap::IndexMap;

use super::keys::{self, BUILD, HOST_CPU, LAYERS, PLACE, REPLY_SETTINGS, Said};
use super::scores::{Score, Yardstick};
use super::speeds::{Speeds, Timing};
use crate::folder::Run;
use crate::needle::finding::Finding;
use crate::plan::options::{self, Group};
use crate::record::{Job, Source, Task};
use crate::report::cells::Summary;
use crate::report::{method, needles, speed};
use crate::{digest, text};

/// By the tokens that were in the cache.
type Depths<'a> = BTreeMap<u32, Speeds<'a>>;

/// A needle sweep's finding.
#[derive(Clone)]
pub struct Reach<'a> {
    pub finding: &'a Finding,
    /// How the sweep differs from the usual one.
    pub way: String,
    pub cut_off: Option<String>,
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
    /// The model and its engine settings as a command takes them; None for one that dyno did not run.
    pub arguments: Option<String>,
    pub timed_on: String,
    depths: Depths<'a>,
    pub reach: Option<Reach<'a>>,
    pub scores: BTreeMap<&'a str, Score>,
}

impl<'a> Line<'a> {
    pub fn at(&self, depth: u32) -> Speeds<'a> {
        self.depths.get(&depth).copied().unwrap_or_default()
    }

    pub fn sound(&self, pack: &str) -> Option<&Score> {
        self.scores.get(pack).filter(|score| score.flaw.is_none())
    }

    /// None unless it has a sound score on every one of `packs`.
    pub fn combined(&self, packs: &[&str]) -> Option<(f64, f64)> {
        let add = |sum: (f64, f64), pack: &&str| {
            self.sound(pack).map(|score| (sum.0 + score.points.0, sum.1 + score.points.1))
        };
        packs.iter().try_fold((0.0, 0.0), add).filter(|_| !packs.is_empty())
    }
}

/// All that is known of one model.
#[derive(Default)]
struct Model<'a> {
    name: String,
    size: Option<u64>,
    /// As `-m` takes it.
    word: Option<String>,
    timings: IndexMap<Said, Depths<'a>>,
    /// By engine settings.
    findings: IndexMap<Said, Reach<'a>>,
    /// By engine settings, and the way of asking.
    scores: IndexMap<(Said, String), BTreeMap<&'a str, Score>>,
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
        let word = (!matches!(run.source(label), Some(Source::Saved))).then(|| method::model_word(run, label));
        self.0.entry(key).or_insert_with(|| Model { name, size, word, ..Model::default() })
    }

    fn add_speed(&mut self, run: &'a Run) {
        for (record, found) in speed::measured(run) {
            let test = record.test;
            if test.n_streams > 1 || (test.n_prompt > 0 && test.n_gen > 0) {
                continue;
            }
            let rig = keys::rig(run, record, found);
            let depths = self.of(run, &record.head.model).timings.entry(rig).or_default();
            depths.entry(test.n_depth).or_default().offer(Timing { record, found });
        }
    }
}

/// Whether a speed test ran as these replies did, in all that could change a reply.
fn is_same_engine(engine: &Said, rig: &Said) -> bool {
    let usual = keys::usual_settings();
    let settings_agree = REPLY_SETTINGS.into_iter().all(|key| rig.get(key) == engine.get(key).or(usual.get(key)));
    let layers_agree = !engine.contains_key(PLACE) || engine.get(LAYERS) == rig.get(LAYERS);
    settings_agree && layers_agree && engine.iter().all(|(key, value)| rig.get(key).is_none_or(|own| own == value))
}

impl<'a> Model<'a> {
    /// Whether its results differ in this.
    fn varies_in(&self, key: &str) -> bool {
        let all = self.timings.keys().chain(self.scores.keys().map(|(engine, _)| engine));
        let values: BTreeSet<&String> = all.filter_map(|said| said.get(key)).collect();
        values.len() > 1
    }

    /// The settings that tell a line from the model's others.
    fn distinctions(&self, engine: &Said, rig: Option<&Said>) -> Said {
        let mut named = engine.clone();
        for (key, value) in rig.into_iter().flatten() {
            // The device has a column, so a CPU needs naming only where one card is in several machines.
            let place = rig.and_then(|rig| rig.get(PLACE));
            let mut others = self.timings.keys().filter(|other| key != HOST_CPU || other.get(PLACE) == place);
            let is_unlike_scores = !self.scores.is_empty()
                && REPLY_SETTINGS.contains(&key.as_str())
                && keys::usual_settings().get(key) != Some(value);
            if others.any(|other| other.get(key) != Some(value)) || is_unlike_scores || key == BUILD || key == LAYERS {
                named.insert(key.clone(), value.clone());
            }
        }
        named.retain(|key, _| key != PLACE && (key != BUILD || self.varies_in(BUILD)));
        named
    }

    fn line(&self, engine: &Said, asking: &str, rig: Option<&Said>) -> Line<'a> {
        let named = self.distinctions(engine, rig);
        let mut name = self.name.clone();
        name.extend(named.iter().map(|(key, value)| format!(" {key}={value}")));
        name.extend(
            engine.get(PLACE).filter(|_| rig.is_none() && self.varies_in(PLACE)).map(|place| format!(" on {place}")),
        );
        name.extend((!asking.is_empty()).then(|| format!(" ({asking})")));

        let is_option = |key: &str| options::of_groups(&[Group::Engine]).any(|opt| opt.key == key);
        let flags = named.iter().filter(|(key, value)| is_option(key) && !value.is_empty() && *value != "null");
        let flags = flags.map(|(key, value)| format!("--{}={value}", key.replace('_', "-")));
        let arguments = self.word.as_ref().map(|word| {
            let words = ["-m".to_owned(), word.clone()].into_iter().chain(flags);
            text::join(words.map(|word| text::quoted_for_shell(&word)), " ")
        });

        Line {
            name,
            size: self.size,
            arguments,
            timed_on: rig.and_then(|rig| rig.get(PLACE)).cloned().unwrap_or_default(),
            depths: rig.map(|rig| self.timings[rig].clone()).unwrap_or_default(),
            ..Line::default()
        }
    }

    /// A line for each way in which it was asked, on each rig that has those engine settings.
    fn lines(mut self) -> Vec<Line<'a>> {
        for engine in self.findings.keys() {
            if self.scores.keys().all(|(own, _)| own != engine) {
                self.scores.insert((engine.clone(), String::new()), BTreeMap::new());
            }
        }

        let mut lines = Vec::new();
        for ((engine, asking), scores) in &self.scores {
            let mut rigs: Vec<_> = self.timings.keys().filter(|rig| is_same_engine(engine, rig)).map(Some).collect();
            if rigs.is_empty() {
                rigs.push(None);
            }
            for rig in rigs {
                let reach = self.findings.get(engine).cloned();
                lines.push(Line { reach, scores: scores.clone(), ..self.line(engine, asking, rig) });
            }
        }

        let alone =
            self.timings.keys().filter(|rig| !self.scores.keys().any(|(engine, _)| is_same_engine(engine, rig)));
        lines.extend(alone.map(|rig| self.line(&Said::new(), "", Some(rig))));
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
        let reach =
            Reach { finding, way: keys::sweeping(run), cut_off: sweep.cut_off(), longest: lengths.max().unwrap_or(0) };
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
        let reach = |finding, way: &str, longest| Reach { finding, way: way.to_owned(), cut_off: None, longest };
        let older = reach(&thorough, "", 32);
        assert!(!older.yields_to(&reach(&quick, "", 2)));
        assert!(older.yields_to(&reach(&quick, "", 4)));
        assert!(!older.yields_to(&reach(&thorough, "haystack code", 64)));
        assert!(reach(&thorough, "haystack code", 32).yields_to(&reach(&quick, "", 2)));
    }
}
