//! What changed in speed, where one side or both are llama-bench's results.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use super::diff::{Diff, SettingChange};
use super::input::Input;
use crate::jobs::Comparison;
use crate::jobs::speed::llama_bench::MARK;
use crate::jobs::speed::{self, Timing};
use crate::text::{join, suggestion};

/// One side's tests, by model. A model that ran on several back ends is one for each.
type ByModel = IndexMap<String, Vec<Timing>>;

fn by_model(inputs: &[Input]) -> ByModel {
    let mut timings = Vec::from_iter(inputs.iter().flat_map(Input::timings));
    timings.sort_by_key(|timing| timing.time);
    let backends: BTreeSet<String> = timings
        .iter()
        .map(|own| own.placement.backend.clone())
        .collect();

    // Of a test that was repeated, the last counts.
    let mut tests = IndexMap::new();
    for mut timing in timings {
        let mut name = timing.model.name.trim_end_matches(MARK).to_owned();
        if backends.len() > 1 {
            let place = format!(" on {}", timing.placement.backend);
            name += &place;
            timing.title += &place;
        }
        tests.insert((name, timing.title.clone(), timing.test), timing);
    }

    let mut models = ByModel::new();
    for ((name, ..), timing) in tests {
        models.entry(name).or_default().push(timing);
    }
    models
}

fn find<'a>(models: &'a ByModel, name: &str) -> Result<&'a Vec<Timing>> {
    let remedy = || suggestion(name, models.keys().map(String::as_str));
    models
        .get(name.trim_end_matches(MARK))
        .with_context(|| format!("there is no model `{name}`; {}", remedy()))
}

fn changes(before: &ByModel, after: &ByModel) -> Vec<SettingChange> {
    type Fact = fn(&Timing) -> String;
    let facts: [(&str, Fact); 4] = [
        ("llama.cpp", |own| own.origin.llama_cpp.clone()),
        ("CPU", |own| own.origin.cpu.clone()),
        ("back end", |own| own.placement.backend.clone()),
        ("device", |own| own.placement.device_description.clone()),
    ];

    let change = |(name, fact): (&str, Fact)| {
        let [before, after] = [before, after].map(|side| {
            Some(join(
                BTreeSet::from_iter(side.values().flatten().map(fact)),
                ", ",
            ))
        });
        (before != after).then(|| SettingChange {
            name: name.to_owned(),
            before,
            after,
        })
    };

    let setting = |side: &ByModel, name: &str| {
        let values = side
            .values()
            .flatten()
            .filter_map(|own| own.settings.get(name));
        Some(join(
            BTreeSet::from_iter(values.map(crate::text::plain)),
            ", ",
        ))
    };
    let settings = before
        .values()
        .flatten()
        .take(1)
        .flat_map(|own| own.settings.iter());
    let settings = settings.map(|(name, _)| SettingChange {
        name: name.to_string(),
        before: setting(before, name),
        after: setting(after, name),
    });

    facts
        .into_iter()
        .filter_map(change)
        .chain(settings.filter(|own| own.before != own.after))
        .collect()
}

/// With no `names`, it compares the models that the sides share, or else the only one of each.
pub fn of(before: &[Input], after: &[Input], names: &[String]) -> Result<Diff> {
    let before = by_model(before);
    let after = by_model(after);
    let mut diff = Diff {
        comparisons: Vec::new(),
        new_models: Vec::new(),
        settings: changes(&before, &after),
    };

    match names {
        [] if before.len() == 1 && after.len() == 1 => {
            diff.comparisons.push(speed::compare(&before[0], &after[0]))
        }
        [] => {
            let mut missing = Comparison::new("model");
            for (name, old) in &before {
                match after.get(name) {
                    Some(new) => diff.comparisons.push(speed::compare(old, new)),
                    None => missing.add_missing(name.clone()),
                }
            }
            diff.comparisons.push(missing);
            diff.new_models.extend(
                after
                    .keys()
                    .filter(|name| !before.contains_key(*name))
                    .cloned(),
            );
        }
        [both] => diff
            .comparisons
            .push(speed::compare(find(&before, both)?, find(&after, both)?)),
        [old, new] => diff
            .comparisons
            .push(speed::compare(find(&before, old)?, find(&after, new)?)),
        _ => bail!("-m takes one model of both sides, or one of each"),
    }

    ensure!(
        diff.changes().any(|change| change.figures.is_some()),
        "the two have no speed test of one model in common; the first has {}, and the second {}; name one of each, as in: -m A -m B",
        join(before.keys(), ", "),
        join(after.keys(), ", ")
    );
    Ok(diff)
}
