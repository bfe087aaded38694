//! One table of models by back ends, across runs.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::markdown::{Page, Row, row};
use super::speed::{Doubt, doubts, driver, measured, rate};
use crate::folder::Run;
use crate::record::{Measurement, SpeedRecord};
use crate::{digest, text};

type Entry<'a> = (&'a Run, &'a SpeedRecord, &'a Measurement);

type Fact = fn(&Run) -> String;

pub(super) fn footnote(run: &Run, record: &SpeedRecord, found: &Measurement) -> Option<String> {
    let settings =
        text::join(record.overridden.iter().map(|(key, value)| format!("{key} = {}", text::plain(value))), ", ");
    (!settings.is_empty()).then(|| {
        format!("† {} on {}: {settings}, from models.toml", run.name(&record.head.model), found.placement.backend)
    })
}

/// A back end, its device and its driver; two drivers on one card are two columns.
fn column((run, _, found): &Entry) -> String {
    let placement = &found.placement;
    let twins =
        run.setup.manifest.devices.iter().filter(|device| {
            (&device.description, &device.driver) == (&placement.device_description, &placement.driver)
        });
    let name = if twins.count() > 1 { &placement.device } else { &placement.backend };
    let driver = Some(driver(found)).filter(|driver| !driver.is_empty()).map(|driver| format!(" ({driver})"));
    format!(">{name}: {}{}", placement.device_description, driver.unwrap_or_default())
}

/// With the CPU where one card is in several machines, and the build where it ran under several.
fn full_column(entry: &Entry, all: &[Entry]) -> String {
    let facts: [Fact; 3] = [
        |run| format!("with {}", run.setup.manifest.machine.cpu),
        |run| format!("llama.cpp {}", run.setup.manifest.build.llama_cpp),
        |run| run.setup.manifest.build.cpu_features.join(" "),
    ];
    let mut name = column(entry);
    let mut alike: Vec<&Entry> = all.iter().filter(|other| column(other) == name).collect();
    for fact in facts {
        let own = fact(entry.0);
        if !own.is_empty() && alike.iter().any(|other| fact(other.0) != own) {
            name += &format!(", {own}");
        }
        alike.retain(|other| fact(other.0) == own);
    }
    name
}

fn weights<'a>((run, record, _): &Entry<'a>) -> &'a str {
    run.setup.identity(&run.state, &record.head.model).map_or("", |identity| &identity.weights_hash)
}

/// The model's name, and the settings in which its rows differ, a back end's own aside.
fn label(entry: &Entry, all: &[Entry]) -> String {
    let name = |(run, record, _): &Entry| run.name(&record.head.model);
    let same: Vec<&Entry> = all.iter().filter(|other| weights(other) == weights(entry)).collect();
    let mut label = name(same[0]);
    if all.iter().any(|other| name(other) == label && weights(other) != weights(entry)) {
        label += &format!(" {}", digest::short(weights(entry)));
    }
    let settings: Vec<Value> = same.iter().map(|(_, record, _)| json!(record.settings)).collect();
    let general = |key: &'_ str| {
        same.iter()
            .zip(&settings)
            .filter(|((_, record, _), _)| !record.overridden.contains_key(key))
            .map(|(_, settings)| settings[key].clone())
            .collect::<Vec<_>>()
    };
    for (key, value) in json!(entry.1.settings).as_object().into_iter().flatten() {
        if key != "device" && key != "threads" && general(key).windows(2).any(|pair| pair[0] != pair[1]) {
            label += &format!(" {key}={}", text::plain(value));
        }
    }
    // The rows of two models are read against each other too.
    let general_threads = all.iter().filter(|(_, record, _)| !record.overridden.contains_key("threads"));
    let threads: BTreeSet<u32> = general_threads.map(|(_, record, _)| record.settings.threads).collect();
    if threads.len() > 1 {
        label += &format!(" threads={}", entry.1.settings.threads);
    }
    label
}

pub(super) fn section(page: &mut Page, runs: &[Run]) {
    let mut entries: Vec<Entry> = runs
        .iter()
        .flat_map(|run| measured(run).into_iter().map(move |(record, found)| (run, record, found)))
        .collect();
    if entries.is_empty()
        || (runs.len() == 1
            && !runs[0].is_imported()
            && entries.iter().all(|entry| column(entry) == column(&entries[0])))
    {
        return;
    }
    // Of repeated runs the newest counts, never the best; but a contended one replaces no clean one.
    let time = |(run, record, _): &Entry| {
        if run.is_imported() { &record.test_time } else { &run.setup.manifest.created }.parse::<jiff::Timestamp>().ok()
    };
    entries.sort_by_key(time);
    let mut clean = BTreeSet::new();
    let (mut rows, mut notes): (Vec<Row>, Vec<String>) = Default::default();
    for entry @ (run, record, found) in &entries {
        let start = row!["model" => label(entry, &entries), ">test" => record.test];
        let index = rows.iter().position(|row| row.starts_with(&start)).unwrap_or_else(|| {
            rows.push(start);
            rows.len() - 1
        });
        let (note, doubts) = (footnote(run, record, found), doubts(record, found));
        let cell = std::iter::once(rate(record, found))
            .chain(note.iter().map(|_| "†".to_owned()))
            .chain(doubts.iter().map(|doubt| doubt.word().to_owned()));
        let cell = (full_column(entry, &entries), text::join(cell, " "));
        let place = (index, cell.0.clone());
        let is_clean = found.is_contended() != Some(true);
        match rows[index].iter_mut().find(|(name, _)| *name == cell.0) {
            Some(older) => {
                if is_clean || !clean.contains(&place) {
                    *older = cell;
                }
                notes.push(
                    "Where a test was repeated, the newest result is shown, unless only it was contended.".to_owned(),
                );
            }
            None => rows[index].push(cell),
        }
        clean.extend(is_clean.then_some(place));
        notes.extend(note.into_iter().chain(doubts.into_iter().map(Doubt::explain)));
    }
    let facts: [(&str, Fact); 2] = [
        ("llama.cpp versions", |run| run.setup.manifest.build.llama_cpp.clone()),
        ("CPU features", |run| run.setup.manifest.build.cpu_features.join(" ")),
    ];
    for (what, fact) in facts {
        let mut distinct: Vec<String> = entries.iter().map(|(run, ..)| fact(run)).collect();
        distinct.retain(|fact| !fact.is_empty());
        distinct.sort();
        distinct.dedup();
        notes.extend(
            (distinct.len() > 1)
                .then(|| format!("Not like for like: the builds differ in their {what} ({}).", distinct.join("; "))),
        );
    }
    notes.sort();
    notes.dedup();
    page.heading(2, "Tokens a second, by back end");
    page.table(rows);
    page.list(notes);
}
