//! Joins the shards of one plan into a whole run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::journal::Journal;
use crate::folder::{MANIFEST, Run, Setup, copy_job_files, read_manifest};
use crate::plan::Formats;
use crate::record::{Entry, Identity, ModelEntry, Note, Source, State};
use crate::{digest, text};

/// The folder itself, or the shards that it holds.
fn shard_folders(folder: &Path) -> Vec<PathBuf> {
    let is_shard =
        |path: &PathBuf| read_manifest(path).is_ok_and(|manifest| manifest.shard.is_some());
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let inner: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_shard).collect();

    if inner.is_empty() || folder.join(MANIFEST).exists() {
        vec![folder.to_owned()]
    } else {
        inner
    }
}

/// Something that two shards must have in common.
#[derive(PartialEq)]
struct Term {
    name: &'static str,
    hash: String,
}

fn term(name: &'static str, value: impl serde::Serialize) -> Term {
    Term {
        name,
        hash: digest::id(&value),
    }
}

fn terms(setup: &Setup) -> Result<Vec<Term>> {
    let manifest = &setup.manifest;

    // Templates and haystacks lie at other paths on other machines, and are compared by their contents.
    let mut plan = setup.plan.clone();
    plan.jobs
        .iter_mut()
        .flat_map(|job| job.options.paths())
        .for_each(|(_, path)| path.clear());

    // So do weights, and each shard may have a server of its own.
    let entries = manifest.models.iter().map(|model| ModelEntry {
        source: Source::Saved,
        ..model.entry.clone()
    });

    let served = manifest
        .models
        .iter()
        .map(|model| match &model.entry.source {
            Source::Endpoint(endpoint) => Some((&endpoint.model, &endpoint.fields)),
            _ => None,
        });

    let base = manifest
        .base
        .as_ref()
        .and_then(|base| base.identity.as_ref());
    let base_weights = base.map(|identity| &identity.weights_hash);

    Ok(vec![
        term("number of shards", manifest.shard.map(|shard| shard.count)),
        term(
            "models, which must have the same names or paths",
            &plan.models,
        ),
        term("plan", plan.to_toml()?),
        term(
            "packs",
            Vec::from_iter(manifest.packs.iter().map(|pack| &pack.hash)),
        ),
        term("models.toml", Vec::from_iter(entries)),
        term("endpoints' models", Vec::from_iter(served)),
        term(
            "haystack, documentation or prices",
            (
                &manifest.haystack_hash,
                &manifest.reference_hash,
                &manifest.prices,
            ),
        ),
        term("base or text", (base_weights, &manifest.text_hash)),
        term(
            "build",
            (&manifest.build, manifest.scorer_version, manifest.defaults),
        ),
        term(
            "devices",
            Vec::from_iter(manifest.devices.iter().map(|device| &device.name)),
        ),
        term(
            "CPU, which speed results depend on",
            plan.is_timed().then_some(&manifest.machine.cpu),
        ),
    ])
}

fn differ(one: &Run, other: &Run, what: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "{} and {} differ in {what}; run one of them again",
        one.path.display(),
        other.path.display()
    )
}

/// A shard may lack a model, but those that have it must have the same one.
fn insist_on_same_model(shards: &[Run], label: &str) -> Result<()> {
    let mut known = shards
        .iter()
        .filter_map(|run| Some((run, run.setup.identity(&run.state, label)?)));
    let Some((first, identity)): Option<(&Run, &Identity)> = known.next() else {
        return Ok(());
    };

    for (run, other) in known {
        if other.weights_hash != identity.weights_hash {
            return Err(differ(first, run, &format!("the weights of {label}")));
        }
        if other.template_hash != identity.template_hash {
            return Err(differ(first, run, &format!("the template of {label}")));
        }
    }
    Ok(())
}

fn check(shards: &[Run]) -> Result<()> {
    let first = shards.first().context("name the shards' folders")?;
    let usual_terms = terms(&first.setup)?;

    let mut seen: HashMap<u32, &Path> = HashMap::new();
    for run in shards {
        let name = run.path.display();
        let Some(shard) = run.setup.manifest.shard else {
            bail!("{name} is a whole run, not a shard; `dyno report` joins whole runs")
        };

        if let Some(own) = terms(&run.setup)?
            .into_iter()
            .find(|own| !usual_terms.contains(own))
        {
            return Err(differ(run, first, &format!("their {}", own.name)));
        }

        if let Some(twin) = seen.insert(shard.index, &run.path) {
            bail!(
                "{} and {name} are both shard {}/{}; leave one out",
                twin.display(),
                shard.index,
                shard.count
            );
        }

        ensure!(
            run.state.finished,
            "{name} is unfinished; go on with: dyno resume {name}"
        );
    }

    first
        .setup
        .manifest
        .models
        .iter()
        .try_for_each(|model| insist_on_same_model(shards, &model.label))?;

    let count = first.setup.manifest.shard.map_or(0, |shard| shard.count);
    let missing: Vec<String> = (1..=count)
        .filter(|index| !seen.contains_key(index))
        .map(|index| format!("{index}/{count}"))
        .collect();

    ensure!(
        missing.is_empty(),
        "missing: {} {}; run each with --shard, and merge again",
        if missing.len() == 1 {
            "shard"
        } else {
            "shards"
        },
        text::excerpt(&missing.join(", "), 300)
    );

    Ok(())
}

/// Each shard that has a part of a broken model reports it, so `failed` has the ids that are already in.
fn copy(state: State, journal: &Journal, failed: &mut HashSet<String>) -> Result<()> {
    for used in &state.engine_uses {
        journal.append(Entry::Engine(Box::new(used.clone())))?;
    }
    for failure in state
        .failures
        .iter()
        .filter(|failure| failed.insert(failure.head.id.clone()))
    {
        journal.append(Entry::Failure(failure.clone()))?;
    }
    for note in &state.notes {
        journal.append(Entry::Note(note.clone()))?;
    }

    let mut lines = state
        .into_ledgers()
        .into_iter()
        .flat_map(|ledger| ledger.into_lines());
    lines.try_for_each(|line| journal.append_line(&line?))
}

pub fn merge(named: &[PathBuf], out: Option<&Path>, formats: Formats) -> Result<(Setup, Journal)> {
    out.map(Journal::check_vacant).transpose()?;

    let folders = named.iter().flat_map(|folder| shard_folders(folder));
    let mut shards = folders
        .map(|folder| Run::read(&folder, formats))
        .collect::<Result<Vec<_>>>()?;
    shards.sort_by_key(|run| run.setup.manifest.shard.map(|shard| shard.index));
    check(&shards)?;

    let mut setup = Setup::read(&shards[0].path, formats)?;
    setup.manifest.shard = None;
    for model in &mut setup.manifest.models {
        model.identity = shards
            .iter()
            .find_map(|run| run.setup.identity(&run.state, &model.label))
            .cloned();
    }

    let journal = Journal::create(out, &setup, formats)?;
    let cpus: BTreeSet<String> = shards
        .iter()
        .map(|run| run.setup.manifest.machine.cpu.clone())
        .collect();
    let mut failed = HashSet::new();
    for run in shards {
        for job in &setup.plan.jobs {
            copy_job_files(&run.path, &journal.folder, job.format)?;
        }
        copy(run.state, &journal, &mut failed)?;
    }

    if cpus.len() > 1 {
        let text = format!(
            "the shards ran on different CPUs ({})",
            text::join(cpus, "; ")
        );
        journal.append(Entry::Note(Note {
            model: setup.plan.models.join(", "),
            job: None,
            text,
        }))?;
    }
    journal.finish()?;
    Ok((setup, journal))
}
