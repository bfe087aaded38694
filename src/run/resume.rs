//! Prepares a run to go on, and refuses to mix results from before and after a change.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::Earlier;
use super::journal::Journal;
use super::prepare::{Prepared, Works, formats, open_jobs};
use super::work::{CHANGE_REMEDY, Opening, Start};
use crate::engine::{Worker, Workers};
use crate::folder::Setup;
use crate::input::NotText;
use crate::pack::{Files, Pack};
use crate::record::{Build, Entry, Identity, ModelRecord, Note};
use crate::score::Access;
use crate::{digest, machine, model};

fn insist_on_same_packs(setup: &Setup) -> Result<()> {
    for (record, copy) in setup.manifest.packs.iter().zip(&setup.packs) {
        let Some(origin) = record.origin.as_ref().filter(|origin| origin.exists()) else {
            continue;
        };
        let changed = format!("the pack {} has changed since the run began", record.name);

        let pack = match Pack::read(Files::in_folder(origin)?) {
            // A run of format 1 could begin from a pack in Windows-1252, and has its own copy as UTF-8.
            Err(error)
                if setup.manifest.format == 1
                    && error.chain().any(|cause| cause.is::<NotText>()) =>
            {
                continue;
            }
            read => read.context(changed.clone())?,
        };
        ensure!(
            pack.hash == record.hash,
            "{changed}: {}; {CHANGE_REMEDY}",
            pack.changes_from(&copy.file_hashes())
        );
    }

    Ok(())
}

fn insist_on_same_weights(model: &ModelRecord, before: &Identity) -> Result<()> {
    let changed = format!(
        "the weights of {} have changed since the run began",
        model.label
    );
    let now = model::identify(&before.path, &model.entry).context(changed.clone())?;

    ensure!(
        now.weights_hash == before.weights_hash,
        "{changed}: {} had the hash {} and has {}; {CHANGE_REMEDY}",
        before.path.display(),
        digest::short(&before.weights_hash),
        digest::short(&now.weights_hash)
    );

    Ok(())
}

/// On another machine or build, the manifest is false for the rest of the rows. Times cannot be mixed at all.
fn note_of_a_move(setup: &Setup) -> Result<Option<Note>> {
    let manifest = &setup.manifest;
    let build = Worker::describe()?.build;
    let cpu = machine::describe().cpu;
    if build == manifest.build && cpu == manifest.machine.cpu {
        return Ok(None);
    }

    let is_same_engine = Build {
        dyno: manifest.build.dyno.clone(),
        ..build.clone()
    } == manifest.build;
    ensure!(
        !setup.plan.is_timed() || (is_same_engine && cpu == manifest.machine.cpu),
        "this run measures speed, and began on another build or CPU ({}); resume it there, or start a new run",
        manifest.machine.cpu
    );

    let text = format!(
        "the run was resumed with dyno {} and llama.cpp {} on {cpu}",
        build.dyno, build.llama_cpp
    );
    Ok(Some(Note {
        model: setup.plan.models.join(", "),
        job: None,
        text,
    }))
}

pub fn prepare(
    works: Works,
    mut setup: Setup,
    journal: &Journal,
    access: &Access,
) -> Result<Prepared> {
    insist_on_same_packs(&setup)?;

    let mut problems = HashMap::new();
    let mut entries = vec![Entry::Resumed];
    for model in setup
        .manifest
        .models
        .iter()
        .filter(|model| !model.is_left_out)
    {
        let label = model.label.clone();
        for draft in model.drafts.values().flatten() {
            insist_on_same_weights(model, draft)?;
        }

        match journal.read(|state| setup.identity(state, &label).cloned()) {
            Some(before) => insist_on_same_weights(model, &before)?,
            None => match model::obtain(&model.entry, access.offline) {
                Ok(identity) => {
                    entries.extend(identity.map(|identity| Entry::Model { label, identity }))
                }
                Err(error) => {
                    problems.insert(label, format!("{error:#}"));
                }
            },
        }
    }

    if !journal.read(|state| state.finished) {
        entries.extend(note_of_a_move(&setup)?.map(Entry::Note));
    }

    let jobs = open_jobs(
        works,
        &mut setup,
        &Opening {
            access,
            start: Start::Resumed,
        },
    )?;

    entries
        .into_iter()
        .try_for_each(|entry| journal.append(entry))?;
    // What was taken over is in the journal, so a run can do without the earlier one.
    let folder = setup.plan.earlier_run().filter(|folder| folder.exists());
    let earlier = folder.map(|folder| Earlier::named(&folder, &formats(works)));
    Ok(Prepared {
        earlier: earlier.transpose()?,
        setup,
        problems,
        jobs,
        workers: Workers::default(),
        offline: access.offline,
    })
}
