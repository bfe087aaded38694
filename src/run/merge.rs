//! Joins the shards of one plan into a whole run.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Journal;
use crate::folder::{MANIFEST, Run, Setup};
use crate::plan::Kind;
use crate::plan::options::OPTIONS;
use crate::record::{Entry, Job, Manifest, ModelRecord, Source, State, Values};
use crate::{digest, text};

/// Each folder is a shard, or holds shards.
fn folders(named: &[PathBuf]) -> Vec<PathBuf> {
    let is_shard = |path: &PathBuf| crate::folder::read_manifest(path).is_ok_and(|manifest| manifest.shard.is_some());
    let expand = |folder: &PathBuf| {
        let inner = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        Some(inner.filter(is_shard).collect::<Vec<_>>())
            .filter(|inner| !inner.is_empty() && !folder.join(MANIFEST).exists())
            .unwrap_or(vec![folder.clone()])
    };
    named.iter().flat_map(expand).collect()
}

/// What an endpoint is asked for. Each shard may have a server of its own.
fn served(model: &ModelRecord) -> Option<(&String, &Values)> {
    if let Source::Endpoint(endpoint) = &model.entry.source { Some((&endpoint.model, &endpoint.fields)) } else { None }
}

/// What two shards must have in common, each part with its name.
fn terms(run: &Run) -> Result<Vec<(&'static str, String)>> {
    let (setup, manifest) = (&run.setup, &run.setup.manifest);
    let timed = setup.plan.job(Job::Speed).is_some();
    // Templates and haystacks lie at other paths on other machines, and are compared by their contents.
    let mut plan = setup.plan.clone();
    for (_, values) in &mut plan.jobs {
        values.retain(|key, _| OPTIONS.iter().all(|opt| opt.key != key || !matches!(opt.kind, Kind::Path)));
    }
    Ok(vec![
        ("number of shards", digest::id(&manifest.shard.map(|shard| shard.count))),
        ("models, which must have the same names or paths", digest::id(&plan.models)),
        ("plan", plan.to_toml()?),
        ("packs", digest::id(&manifest.packs.iter().map(|pack| &pack.hash).collect::<Vec<_>>())),
        (
            "models.toml",
            digest::id(
                &manifest
                    .models
                    .iter()
                    .map(|model| &model.entry)
                    .map(|own| {
                        (&own.template, &own.vars, &own.sampling, &own.engine, &own.backends, &own.effort, &own.marks)
                    })
                    .collect::<Vec<_>>(),
            ),
        ),
        ("endpoints' models", digest::id(&manifest.models.iter().map(served).collect::<Vec<_>>())),
        (
            "haystack, documentation or prices",
            digest::id(&(&manifest.haystack_hash, &manifest.reference_hash, &manifest.prices)),
        ),
        ("build", digest::id(&(&manifest.build, manifest.scorer_version, manifest.defaults))),
        ("devices", digest::id(&manifest.devices.iter().map(|device| &device.name).collect::<Vec<_>>())),
        ("CPU, which speed results depend on", if timed { manifest.machine.cpu.clone() } else { String::new() }),
    ])
}

fn check(shards: &[Run]) -> Result<()> {
    let (first, mut seen) = (shards.first().context("name the shards' folders")?, Vec::<(u32, &Path)>::new());
    for run in shards {
        let (name, other) = (run.path.display(), first.path.display());
        let shard = run
            .setup
            .manifest
            .shard
            .with_context(|| format!("{name} is a whole run, not a shard; `dyno report` joins whole runs"))?;
        if let Some(((what, _), _)) = terms(run)?.into_iter().zip(terms(first)?).find(|(a, b)| a != b) {
            anyhow::bail!("{name} and {other} differ in their {what}; run one of them again");
        }
        for model in &run.setup.manifest.models {
            let weights = |run: &Run| {
                run.setup
                    .identity(&run.state, &model.label)
                    .map(|own| (own.weights_hash.clone(), own.template_hash.clone()))
            };
            let rival = shards.iter().find(|rival| weights(rival).zip(weights(run)).is_some_and(|(a, b)| a != b));
            rival.map_or(Ok(()), |rival| {
                Err(anyhow::anyhow!(
                    "{name} and {} differ in the {} of {}; run one of them again",
                    rival.path.display(),
                    if weights(rival).map(|own| own.0) == weights(run).map(|own| own.0) {
                        "template"
                    } else {
                        "weights"
                    },
                    model.label
                ))
            })?;
        }
        if let Some((_, twin)) = seen.iter().find(|(index, _)| *index == shard.index) {
            anyhow::bail!(
                "{name} and {} are both shard {}/{}; leave one out",
                twin.display(),
                shard.index,
                shard.count
            );
        }
        ensure!(run.state.finished, "{name} is unfinished; go on with: dyno resume {name}");
        seen.push((shard.index, &run.path));
    }
    let count = first.setup.manifest.shard.map_or(0, |shard| shard.count);
    let missing: Vec<String> = (1..=count)
        .filter(|index| seen.iter().all(|(own, _)| own != index))
        .map(|index| format!("{index}/{count}"))
        .collect();
    ensure!(
        missing.is_empty(),
        "missing: {} {}; run each with --shard, and merge again",
        if missing.len() == 1 { "shard" } else { "shards" },
        text::excerpt(&missing.join(", "), 300)
    );
    Ok(())
}

/// Entries that add up to this state, in the plan's order.
fn entries(state: State) -> impl Iterator<Item = Entry> {
    let mut replies: Vec<_> = state.replies.into_values().collect();
    replies.sort_by(|a, b| a.head.order.cmp(&b.head.order));
    (state.identities.into_iter().map(|(label, identity)| Entry::Model { label, identity }))
        .chain(state.lengths.into_iter().map(|(subject, lengths)| Entry::Lengths { subject, lengths }))
        .chain(state.engine_uses.into_iter().map(|used| Entry::Engine(Box::new(used))))
        .chain(state.speed.into_values().map(Entry::Speed))
        .chain(state.tuned.into_iter().map(Entry::Tuned))
        .chain(state.needles.into_values().map(Entry::Needle))
        .chain(replies.into_iter().map(|reply| Entry::Reply(*reply)))
        .chain(state.verdicts.into_values().map(|graded| Entry::Verdict(*graded)))
        .chain(state.gradings.into_values().flatten().map(Entry::Grading))
        .chain(state.scored_with.into_iter().map(|(pack, tools)| Entry::ScoredWith { pack, tools }))
        .chain(state.failures.into_iter().map(Entry::Failure))
        .chain(state.notes.into_iter().map(Entry::Note))
}

pub fn merge(named: &[PathBuf], out: Option<&Path>) -> Result<(Setup, Journal)> {
    out.map(Journal::check_vacant).transpose()?;
    let mut shards = folders(named).iter().map(|folder| Run::read(folder)).collect::<Result<Vec<_>>>()?;
    shards.sort_by_key(|run| run.setup.manifest.shard.map(|shard| shard.index));
    check(&shards)?;
    let mut setup = Setup::read(&shards[0].path)?;
    setup.manifest = Manifest { shard: None, ..setup.manifest };
    for model in &mut setup.manifest.models {
        model.identity = shards.iter().find_map(|run| run.setup.identity(&run.state, &model.label)).cloned();
    }
    let (journal, mut failures) = (Journal::create(out, &setup)?, HashSet::new());
    let machines: std::collections::BTreeSet<String> =
        shards.iter().map(|run| run.setup.manifest.machine.cpu.clone()).collect();
    for entry in shards.into_iter().flat_map(|run| entries(run.state)) {
        // Each shard that has a part of a broken model reports it.
        if !matches!(&entry, Entry::Failure(failure) if !failures.insert(failure.head.id.clone())) {
            journal.append(entry)?;
        }
    }
    if machines.len() > 1 {
        let text = format!("the shards ran on different CPUs ({})", text::join(machines, "; "));
        journal.append(Entry::Note(crate::record::Note {
            model: setup.plan.models.join(", "),
            job: Job::Case,
            text,
        }))?;
    }
    journal.finish()?;
    Ok((setup, journal))
}
