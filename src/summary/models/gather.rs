//! Sorts the results of many runs by model and setup, and joins them into lines.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;

use super::line::{Line, Reach, Speeds};
use super::scores::Score;
use super::setup::{ReplySetup, TimedSetup, USUAL, Whereabouts, Words};
use super::way;
use crate::folder::{ModelCard, Run};
use crate::jobs::cases::summary::ReplySet;
use crate::jobs::kld::{CandidateSummary, Divergence};
use crate::jobs::needle::SweepSummary;
use crate::jobs::speed::Timing;
use crate::jobs::{cases, needle};
use crate::options::REPLY_SETTINGS;
use crate::{digest, text};

#[derive(PartialEq, Eq, Hash)]
struct Asking {
    setup: ReplySetup,
    way: String,
}

/// All that is known of one model.
#[derive(Default)]
struct Model<'a> {
    name: String,
    size: Option<u64>,
    argument: Option<String>,
    timings: IndexMap<TimedSetup, BTreeMap<u32, Speeds<'a>>>,
    reaches: IndexMap<ReplySetup, Reach>,
    divergences: IndexMap<ReplySetup, BTreeMap<String, Divergence>>,
    scores: IndexMap<Asking, BTreeMap<&'a str, Score>>,
}

/// Results must be added oldest first.
#[derive(Default)]
pub struct Gathered<'a> {
    /// By the keys of their cards.
    models: IndexMap<(String, String), Model<'a>>,
    /// For each name, the source of the first model that had it.
    namesakes: HashMap<String, String>,
}

impl<'a> Gathered<'a> {
    fn model(&mut self, card: &ModelCard) -> &mut Model<'a> {
        let key = (card.source_key.clone(), card.entry_key.clone());
        self.models.entry(key).or_insert_with(|| {
            let mut name = card.name.clone();
            if let Some(first_source) = self.namesakes.get(&name) {
                let other_weights = card
                    .weights_hash
                    .as_ref()
                    .filter(|_| *first_source != card.source_key);
                name += &format!(
                    " {}",
                    other_weights.map_or(card.found_in.as_str(), |hash| digest::short(hash))
                );
            }
            self.namesakes
                .entry(card.name.clone())
                .or_insert_with(|| card.source_key.clone());

            Model {
                name,
                size: card.size_bytes,
                argument: card.argument.clone(),
                ..Model::default()
            }
        })
    }

    /// Only a test of one stream that is all prompt or all generation has a column.
    pub fn add_timing(&mut self, timing: &'a Timing) {
        let test = timing.test;
        if test.n_streams == 1 && (test.n_prompt == 0 || test.n_gen == 0) {
            let depths = self
                .model(&timing.model)
                .timings
                .entry(TimedSetup::of(timing))
                .or_default();
            depths.entry(test.n_depth).or_default().offer(timing);
        }
    }

    pub fn add_sweep(&mut self, run: &Run, sweep: SweepSummary) {
        let Some(finding) = sweep.finding else { return };
        let reach = Reach {
            finding,
            way: way::of_sweeping(run),
            cut_off: sweep.cut_off,
            longest: sweep.longest,
        };
        let setup = ReplySetup::of(run, sweep.head, &needle::FORMAT);

        let reaches = &mut self.model(&run.card(&sweep.head.model)).reaches;
        if reaches
            .get(&setup)
            .is_none_or(|older| older.yields_to(&reach))
        {
            reaches.insert(setup, reach);
        }
    }

    pub fn add_divergence(
        &mut self,
        source: &str,
        candidate: &CandidateSummary,
        divergence: Divergence,
    ) {
        let whereabouts = candidate
            .pace
            .map(|pace| Whereabouts::of(&pace.placement, &pace.llama_cpp));
        let setup = ReplySetup::new(candidate.settings, candidate.head, whereabouts);

        let divergences = &mut self.model(&candidate.card).divergences;
        divergences
            .entry(setup)
            .or_default()
            .insert(source.to_owned(), divergence);
    }

    /// A score with a flaw replaces no comparable one.
    pub fn add_score(&mut self, set: &ReplySet<'a>, score: Score) {
        let asking = Asking {
            setup: ReplySetup::of(set.run, set.head, &cases::FORMAT),
            way: way::of_asking(set),
        };
        let pack = set.pack.name.as_str();

        let scores = self
            .model(&set.run.card(&set.head.model))
            .scores
            .entry(asking)
            .or_default();
        if score.flaw.is_none() || scores.get(pack).is_none_or(|older| older.flaw.is_some()) {
            scores.insert(pack, score);
        }
    }

    pub fn into_lines(self) -> Vec<Line<'a>> {
        self.models
            .into_values()
            .flat_map(Model::into_lines)
            .collect()
    }
}

/// What one model's results differ in, which its lines must therefore name.
struct Differences {
    /// Among its speed tests.
    settings: HashSet<String>,
    place: bool,
    llama_cpp: bool,
    /// The devices that were timed beside more than one CPU.
    places_in_several_machines: HashSet<String>,
}

/// The keys that come with more than one value.
fn keys_that_vary<'a>(pairs: impl Iterator<Item = (&'a String, &'a String)>) -> HashSet<String> {
    let mut first_values = HashMap::new();
    let differing =
        pairs.filter(|&(key, value)| *first_values.entry(key).or_insert(value) != value);
    differing.map(|(key, _)| key.clone()).collect()
}

impl<'a> Model<'a> {
    fn differences(&self) -> Differences {
        let timed = || self.timings.keys();
        let asked = self
            .scores
            .keys()
            .filter_map(|asking| asking.setup.whereabouts.as_ref());
        let all: Vec<&Whereabouts> = timed()
            .map(|setup| &setup.whereabouts)
            .chain(asked)
            .collect();

        Differences {
            settings: keys_that_vary(timed().flat_map(|setup| &setup.settings)),
            place: all.iter().any(|own| own.place != all[0].place),
            llama_cpp: all.iter().any(|own| own.llama_cpp != all[0].llama_cpp),
            places_in_several_machines: keys_that_vary(
                timed().map(|setup| (&setup.whereabouts.place, &setup.cpu)),
            ),
        }
    }

    /// The engine's options that tell a line from the model's others.
    fn named_settings(
        &self,
        differences: &Differences,
        asked: &ReplySetup,
        timed: Option<&TimedSetup>,
    ) -> Words {
        let mut named = asked.settings.clone();
        for (name, value) in timed.into_iter().flat_map(|timed| &timed.settings) {
            let could_change_scores = !self.scores.is_empty()
                && REPLY_SETTINGS.contains(&name.as_str())
                && USUAL.get(name) != Some(value);
            if differences.settings.contains(name) || could_change_scores {
                named.insert(name.clone(), value.clone());
            }
        }

        named
    }

    fn arguments(&self, settings: &Words) -> Option<String> {
        let given = settings
            .iter()
            .filter(|(_, value)| !value.is_empty() && *value != "null");
        let flags = given.map(|(name, value)| format!("--{}={value}", name.replace('_', "-")));
        let words = ["-m".to_owned(), self.argument.clone()?]
            .into_iter()
            .chain(flags);

        Some(text::join(
            words.map(|word| text::quoted_for_shell(&word)),
            " ",
        ))
    }

    fn line(
        &self,
        differences: &Differences,
        asked: &ReplySetup,
        timed: Option<&TimedSetup>,
    ) -> Line<'a> {
        let mut named = self.named_settings(differences, asked, timed);
        let arguments = self.arguments(&named);

        let whereabouts = timed
            .map(|timed| &timed.whereabouts)
            .or(asked.whereabouts.as_ref());
        if let Some(layers) = whereabouts.and_then(|own| own.gpu_layers.clone()) {
            named.insert("gpu_layers".to_owned(), layers);
        }
        if let Some(own) = whereabouts.filter(|_| differences.llama_cpp) {
            named.insert("llama.cpp".to_owned(), own.llama_cpp.clone());
        }
        if let Some(timed) = timed.filter(|own| {
            differences
                .places_in_several_machines
                .contains(&own.whereabouts.place)
        }) {
            named.insert("cpu".to_owned(), timed.cpu.clone());
        }

        let mut name = self.name.clone();
        name.extend(named.iter().map(|(key, value)| format!(" {key}={value}")));
        // A line that was timed has a column for its device.
        if let Some(own) = whereabouts.filter(|_| timed.is_none() && differences.place) {
            name += &format!(" on {}", own.place);
        }

        Line {
            name,
            size: self.size,
            arguments,
            timed_on: timed.map(|timed| timed.whereabouts.place.clone()),
            speeds: timed
                .map(|timed| self.timings[timed].clone())
                .unwrap_or_default(),
            ..Line::default()
        }
    }

    /// A line for each way in which it was asked, beside each speed test that ran as those replies did.
    fn into_lines(mut self) -> Vec<Line<'a>> {
        for setup in self.reaches.keys().chain(self.divergences.keys()) {
            if self.scores.keys().all(|asking| asking.setup != *setup) {
                self.scores.insert(
                    Asking {
                        setup: setup.clone(),
                        way: String::new(),
                    },
                    BTreeMap::new(),
                );
            }
        }

        let differences = self.differences();

        let mut lines = Vec::new();
        for (Asking { setup, way }, scores) in &self.scores {
            let mut agreeing: Vec<_> = self
                .timings
                .keys()
                .filter(|timed| setup.agrees_with(timed))
                .map(Some)
                .collect();
            if agreeing.is_empty() {
                agreeing.push(None);
            }

            lines.extend(agreeing.into_iter().map(|timed| Line {
                way: (!way.is_empty()).then(|| way.clone()),
                reach: self.reaches.get(setup).cloned(),
                divergences: self.divergences.get(setup).cloned().unwrap_or_default(),
                scores: scores.clone(),
                ..self.line(&differences, setup, timed)
            }));
        }

        let is_alone = |timed: &&TimedSetup| {
            !self
                .scores
                .keys()
                .any(|asking| asking.setup.agrees_with(timed))
        };
        let alone = self.timings.keys().filter(is_alone);
        lines.extend(
            alone.map(|timed| self.line(&differences, &ReplySetup::default(), Some(timed))),
        );
        lines
    }
}
