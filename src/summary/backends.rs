//! Models by back ends, across runs.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;

use crate::digest;
use crate::jobs::speed::{Doubt, Origin, Timing};
use crate::options::SettingValues;
use crate::record::Test;

#[derive(Serialize)]
pub struct Backends<'a> {
    pub lines: Vec<Line<'a>>,
    /// Some test was made more than once.
    pub has_repeats: bool,
    /// Where either has several, the rates are not like for like.
    pub llama_cpp_versions: BTreeSet<&'a str>,
    pub cpu_features: BTreeSet<&'a str>,
}

#[derive(Serialize)]
pub struct Line<'a> {
    /// With the settings in which its lines differ.
    pub model: String,
    pub test: Test,
    /// By the back end's title.
    pub timings: IndexMap<String, &'a Timing>,
}

/// A back end, its device and its driver. Two drivers on one card are two back ends.
fn backend(timing: &Timing) -> String {
    let placement = &timing.placement;
    let name = if timing.has_twin_device {
        &placement.device
    } else {
        &placement.backend
    };

    match placement.driver_in_words().as_str() {
        "" => format!("{name}: {}", placement.device_description),
        driver => format!("{name}: {} ({driver})", placement.device_description),
    }
}

/// Each timing's back end: with the CPU where one card is in several machines, and the build where it ran under several.
fn backend_titles(timings: &[&Timing]) -> Vec<String> {
    let facts: [fn(&Origin) -> String; 3] = [
        |origin| format!("with {}", origin.cpu),
        |origin| format!("llama.cpp {}", origin.llama_cpp),
        |origin| origin.cpu_features.clone(),
    ];

    let mut titles: Vec<String> = timings.iter().map(|timing| backend(timing)).collect();
    for fact in facts {
        let mut values: HashMap<String, HashSet<String>> = HashMap::new();
        for (title, timing) in titles.iter().zip(timings) {
            values
                .entry(title.clone())
                .or_default()
                .insert(fact(&timing.origin));
        }

        for (title, timing) in titles.iter_mut().zip(timings) {
            let own = fact(&timing.origin);
            if !own.is_empty() && values[title].len() > 1 {
                *title += &format!(", {own}");
            }
        }
    }

    titles
}

/// Without those that a back end of its own gives it.
fn general_settings(timing: &Timing) -> SettingValues {
    let mut settings = timing.settings.clone();
    settings.retain(|name, _| !timing.overridden.has(name));
    settings
}

/// What names the lines of one set of weights.
struct Weights {
    name: String,
    varied: HashSet<String>,
}

/// Each timing's model, and the settings in which the timings of those weights differ.
fn model_titles(timings: &[&Timing]) -> Vec<String> {
    let mut by_weights: HashMap<&str, Vec<&Timing>> = HashMap::new();
    let mut weights_by_name: HashMap<&str, HashSet<&str>> = HashMap::new();
    for timing in timings {
        by_weights
            .entry(&timing.model.source_key)
            .or_default()
            .push(timing);
        weights_by_name
            .entry(&timing.model.name)
            .or_default()
            .insert(&timing.model.source_key);
    }

    let mut all_weights = HashMap::new();
    for (hash, own) in by_weights {
        let mut name = own[0].model.name.clone();
        if weights_by_name[name.as_str()].len() > 1 {
            name += &format!(" {}", digest::short(hash));
        }

        let settings: Vec<SettingValues> = own.into_iter().map(general_settings).collect();
        all_weights.insert(
            hash,
            Weights {
                name,
                varied: SettingValues::varying(&settings),
            },
        );
    }

    // The lines of two models are read against each other too, so their threads count across all.
    let general_threads = timings
        .iter()
        .filter(|timing| !timing.overridden.has("threads"));
    let threads: HashSet<_> = general_threads
        .map(|timing| timing.settings.get("threads"))
        .collect();

    let title = |timing: &&Timing| {
        let Weights { name, varied } = &all_weights[timing.model.source_key.as_str()];
        let mut named = timing.settings.clone();
        named.retain(|name, _| varied.contains(name) && name != "device" && name != "threads");
        if threads.len() > 1 {
            named.set("threads", timing.settings.get("threads"));
        }
        format!("{name}{named}")
    };

    timings.iter().map(title).collect()
}

impl<'a> Backends<'a> {
    /// None where it would only repeat the table of one run.
    pub fn of(timings: &'a [Timing], is_one_run: bool) -> Option<Backends<'a>> {
        let first = timings.first()?;
        if is_one_run
            && timings
                .iter()
                .all(|timing| backend(timing) == backend(first))
        {
            return None;
        }

        let mut oldest_first: Vec<&Timing> = timings.iter().collect();
        oldest_first.sort_by_key(|timing| timing.time);
        let titles = model_titles(&oldest_first)
            .into_iter()
            .zip(backend_titles(&oldest_first));

        let mut lines: IndexMap<(String, Test), IndexMap<String, &Timing>> = IndexMap::new();
        let mut has_repeats = false;
        for (timing, (model, backend)) in oldest_first.into_iter().zip(titles) {
            let line = lines.entry((model, timing.test)).or_default();
            let older = line.get(&backend);
            has_repeats |= older.is_some();

            // The newest counts, never the best; but a contended one replaces no clean one.
            if !timing.has(Doubt::Contended)
                || older.is_none_or(|older| older.has(Doubt::Contended))
            {
                line.insert(backend, timing);
            }
        }

        let known = |fact: fn(&'a Origin) -> &'a str| {
            timings
                .iter()
                .map(|timing| fact(&timing.origin))
                .filter(|fact| !fact.is_empty())
                .collect()
        };

        Some(Backends {
            lines: lines
                .into_iter()
                .map(|((model, test), timings)| Line {
                    model,
                    test,
                    timings,
                })
                .collect(),
            has_repeats,
            llama_cpp_versions: known(|origin| &origin.llama_cpp),
            cpu_features: known(|origin| &origin.cpu_features),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::models::tests::timing;

    fn shown(timings: &[Timing]) -> Vec<String> {
        let lines = Backends::of(timings, false).unwrap().lines;
        let rates = |line: &Line| {
            Vec::from_iter(line.timings.values().filter_map(|timing| timing.rate.mean))
        };
        lines
            .iter()
            .map(|line| format!("{} {:?}", line.model, rates(line)))
            .collect()
    }

    #[test]
    fn the_newest_repeat_counts_unless_only_it_was_contended() {
        let contended = |rate| Timing {
            doubts: vec![Doubt::Contended],
            ..timing("m", "", rate)
        };

        assert_eq!(
            shown(&[timing("m", "", 9.0), timing("m", "", 5.0)]),
            ["m [5.0]"]
        );
        assert_eq!(shown(&[timing("m", "", 9.0), contended(2.0)]), ["m [9.0]"]);
        assert_eq!(shown(&[contended(3.0), contended(2.0)]), ["m [2.0]"]);
    }

    #[test]
    fn lines_name_their_own_models_differences_and_any_in_threads() {
        let timings = [
            timing("a", "batch_size = 64", 1.0),
            timing("a", "", 2.0),
            timing("b", "threads = 4", 3.0),
        ];
        assert_eq!(
            shown(&timings),
            [
                "a batch_size=64 threads=1 [1.0]",
                "a batch_size=2048 threads=1 [2.0]",
                "b threads=4 [3.0]"
            ]
        );
    }
}
