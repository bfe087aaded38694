//! Makes a new run of an earlier one's replies, to be scored under an edited pack.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::folder::{Run, Setup};
use crate::pack::{Case, Pack};
use crate::plan::Plan;
use crate::record::{Cell, Entry, Job, Manifest, Note, RUN_FORMAT, Reply};
use crate::score::SCORER_VERSION;
use crate::text;

/// The run's pack of the same name, or else its only one.
fn counterpart<'a>(run: &'a Run, pack: &Pack) -> Result<&'a Pack> {
    let packs = &run.setup.packs;
    let only = packs.first().filter(|_| packs.len() == 1);
    run.setup.pack(&pack.name).or(only).with_context(|| {
        let names = text::suggestion(&pack.name, packs.iter().map(|pack| pack.name.as_str()));
        format!("{} ran no pack named {}; {names}", run.path.display(), pack.name)
    })
}

/// The new run's setup, and the entries that it starts with. A reply counts only if its prompt is unchanged.
pub fn under(pack: Pack, name: &str, run: &Run) -> Result<(Setup, Vec<Entry>)> {
    ensure!(run.state.finished, "{0} is unfinished; go on with: dyno resume {0}", run.path.display());
    let old_pack = counterpart(run, &pack)?;
    let old_cases = run.setup.cases();
    let cases: HashMap<&str, &Case> = pack.cases.iter().map(|case| (&*case.id, case)).collect();

    let mut replies: Vec<&Reply> = run.state.replies.values().map(Box::as_ref).collect();
    replies.retain(|reply| reply.cell.pack == old_pack.name);
    replies.sort_by_key(|reply| &reply.head.order);

    let mut entries = Vec::new();
    let mut reworded = BTreeSet::new();
    for reply in replies {
        let old_case = old_cases.get(&(old_pack.name.as_str(), &*reply.case));
        let Some((case, old_case)) = cases.get(&*reply.case).zip(old_case) else { continue };
        let variant = reply.cell.variant.as_deref();
        if pack.messages(case, variant) != old_pack.messages(old_case, variant) {
            reworded.insert(&*reply.case);
            continue;
        }

        let cell = Arc::new(Cell { pack: pack.name.clone(), ..(*reply.cell).clone() });
        entries.push(Entry::Reply(Reply { cell, ..reply.clone() }));
        let gradings = run.state.gradings.get(&reply.head.id).into_iter().flatten();
        entries.extend(gradings.filter(|grading| grading.check_hash == *case.checks.hash).cloned().map(Entry::Grading));
    }
    ensure!(
        !entries.is_empty(),
        "{} has no reply to a prompt of {name} as it now stands; run the pack again",
        run.path.display()
    );

    if !reworded.is_empty() {
        let which = text::excerpt(&text::join(&reworded, ", "), 200);
        let note = format!(
            "the prompt has changed in {}, whose replies are left out: {which}",
            text::count(reworded.len(), "case")
        );
        text::warn(&note);
        entries.push(Entry::Note(Note { model: pack.name.clone(), job: Job::Case, text: note }));
    }
    let failures = run.state.failures.iter().filter(|failure| failure.job == Job::Case);
    let failures = failures.filter(|failure| failure.pack.as_ref().is_none_or(|own| *own == old_pack.name));
    entries.extend(failures.cloned().map(Entry::Failure));
    let engine_uses = run.state.engine_uses.iter().filter(|used| used.job == Job::Case);
    entries.extend(engine_uses.map(|used| Entry::Engine(Box::new(used.clone()))));

    Ok((setup_of(run, pack, name), entries))
}

/// The machine, the build and the settings remain those that made the replies.
fn setup_of(run: &Run, pack: Pack, name: &str) -> Setup {
    let old = &run.setup;
    let mut manifest = Manifest {
        format: RUN_FORMAT,
        created: jiff::Timestamp::now().to_string(),
        scorer_version: SCORER_VERSION,
        packs: vec![pack.record()],
        haystack_hash: None,
        replies_from: Some(run.path.file_name().unwrap_or_default().to_string_lossy().into_owned()),
        ..old.manifest.clone()
    };
    for model in &mut manifest.models {
        model.identity = old.identity(&run.state, &model.label).cloned();
    }

    let jobs = old.plan.jobs.iter().filter(|(job, _)| *job == Job::Case).cloned().collect();
    let plan = Plan { models: old.plan.models.clone(), packs: vec![name.to_owned()], jobs };
    Setup { plan, manifest, packs: vec![pack] }
}
