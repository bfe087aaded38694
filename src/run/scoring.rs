//! Gives verdicts to journalled replies, which needs no model.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::Journal;
use crate::digest;
use crate::folder::Setup;
use crate::generate::saved::SavedReply;
use crate::pack::{Case, Pack};
use crate::progress::Progress;
use crate::record::{Cell, Completion, Entry, Graded, Head, Job, Reply, State};
use crate::score::{Access, Bench, Rig, SCORER_VERSION, score};
use crate::text::count;

pub fn grade(bench: Bench, id: &str, case: &Case, completion: &Completion) -> Graded {
    let verdict = score(bench, &case.checks, completion);
    Graded { id: id.to_owned(), check_hash: case.checks.hash.to_string(), scorer_version: SCORER_VERSION, verdict }
}

/// The replies that have no verdict from these scorers, or one that the harness spoilt; with `again`, all of them.
fn unscored<'a>(setup: &'a Setup, state: &State, again: bool) -> Vec<(String, &'a Pack, &'a Case)> {
    let cases = setup.cases();
    let stands = |old: &Graded| {
        old.scorer_version == SCORER_VERSION && (!old.verdict.is_error() || old.verdict.rubric.is_some())
    };
    let open = state.replies.iter().filter(|(id, reply)| {
        reply.answer.completion().is_some() && (again || !state.verdicts.get(*id).is_some_and(|old| stands(old)))
    });
    open.filter_map(|(id, reply)| {
        Some((id.clone(), setup.pack(&reply.cell.pack)?, *cases.get(&(reply.cell.pack.as_str(), &*reply.case))?))
    })
    .collect()
}

/// A rig for just what [`score_journal`] would score, so that a judge's machine needs no toolchain.
pub fn rig_for(setup: &Setup, state: &State, again: bool, access: &Access) -> Result<Rig> {
    let open = unscored(setup, state, again);
    let cases = |pack: &Pack| open.iter().filter(|(_, own, _)| own.name == pack.name).map(|(.., case)| *case).collect();
    Rig::rehearsed(
        &setup.packs.iter().map(|pack| (pack, cases(pack))).collect::<Vec<_>>(),
        setup.options(Job::Case)?,
        access,
    )
}

pub fn score_journal(setup: &Setup, rig: &Rig, journal: &Journal, again: bool) -> Result<()> {
    for (pack, tools) in &rig.versions {
        journal.append(Entry::ScoredWith { pack: pack.clone(), tools: tools.clone() })?;
    }
    let open = journal.read(|state| unscored(setup, state, again));
    // Only checks that run something take long enough to watch.
    let progress = (!rig.versions.is_empty() && !open.is_empty())
        .then(|| Mutex::new((Progress::start(format!("scoring {}", count(open.len(), "case"))), 0.0)));
    open.par_iter().try_for_each(|(id, pack, case)| {
        let Some(completion) = journal.read(|state| state.replies.get(id)?.answer.completion().cloned()) else {
            return Ok(());
        };
        let mut new = grade(rig.bench(pack), id, case, &completion);
        if let Some(Ok((progress, done))) = progress.as_ref().map(Mutex::lock).as_mut().map(Result::as_deref_mut) {
            *done += 1.0;
            progress.set(*done / open.len() as f64);
        }
        let same = journal.read(|state| {
            new.verdict.settle(state.gradings.get(id).map_or(&[], Vec::as_slice));
            state.verdicts.get(id).is_some_and(|old| old.scorer_version == SCORER_VERSION && old.verdict == new.verdict)
        });
        if same { Ok(()) } else { journal.append(Entry::Verdict(new)) }
    })
}

/// Saved replies as the journal holds them. Several for one case are its trials.
pub fn adopt(pack: &Pack, label: &str, saved: Vec<SavedReply>) -> Result<Vec<Reply>> {
    let mut cases: HashMap<&str, (&Case, u32)> = pack.cases.iter().map(|case| (&*case.id, (case, 0))).collect();
    let cell = Arc::new(Cell {
        pack: pack.name.clone(),
        effort: None,
        same_as: Vec::new(),
        variant: None,
        constrained: false,
        reference: None,
    });
    let (model, axes, mut replies) = (Arc::<str>::from(label), Arc::default(), Vec::with_capacity(saved.len()));
    for (SavedReply { place, case, answer }, line) in saved.into_iter().zip(0..) {
        let Some((case, trials)) = cases.get_mut(case.as_str()) else {
            return pack.case(&case).map(|_| Vec::new()).context(place);
        };
        let earlier_turns = answer.completion().map_or(0, |completion| completion.turns.len());
        ensure!(
            earlier_turns == 0 || case.checks.task().is_some(),
            "{place}: `replies` has {} turns, but this case takes one; give each trial a line of its own",
            earlier_turns + 1
        );
        let head = Head {
            id: digest::id(&(&cell, &case.id, *trials, answer.completion())),
            model: model.clone(),
            axes: Arc::clone(&axes),
            order: vec![0, Job::Case as u32, line],
        };
        replies.push(Reply {
            head,
            cell: cell.clone(),
            case: case.id.clone(),
            trial: *trials,
            seed: None,
            sampling: None,
            answer,
        });
        *trials += 1;
    }
    Ok(replies)
}
