//! Gives verdicts to journalled replies, which needs no model.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::results::{CaseEntry, CaseResults, FORMAT, ScoredWith};
use crate::digest;
use crate::folder::Setup;
use crate::generate::saved::SavedReply;
use crate::pack::{Case, Pack};
use crate::progress::Progress;
use crate::record::{Completion, Condition, Graded, Head, Order, PlanPosition, Reply};
use crate::run::Journal;
use crate::score::{Access, Bench, Rig, SCORER_VERSION, score};

pub fn grade(bench: Bench, id: &str, case: &Case, completion: &Completion) -> Graded {
    let verdict = score(bench, case, completion);
    Graded {
        id: id.to_owned(),
        check_hash: case.checks.hash.to_string(),
        scorer_version: SCORER_VERSION,
        verdict,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    /// The replies that have no verdict from these scorers, or one that the harness spoilt.
    Unscored,
    All,
}

struct ToScore<'a> {
    id: String,
    pack: &'a Pack,
    case: &'a Case,
}

fn to_score<'a>(setup: &'a Setup, results: &CaseResults, which: Which) -> Vec<ToScore<'a>> {
    let stands = |old: &Graded| {
        old.scorer_version == SCORER_VERSION
            && (!old.verdict.is_error() || old.verdict.rubric.is_some())
    };
    let is_settled = |id: &str| {
        which == Which::Unscored && results.verdicts.get(id).is_some_and(|old| stands(old))
    };

    let cases = setup.cases();
    let open = results
        .replies
        .iter()
        .filter(|(id, reply)| reply.answer.completion().is_some() && !is_settled(id));
    open.filter_map(|(id, reply)| {
        let pack = setup.pack(&reply.condition.pack)?;
        Some(ToScore {
            id: id.clone(),
            pack,
            case: cases.get(&(pack.name.as_str(), &*reply.case))?,
        })
    })
    .collect()
}

/// A rig for just what [`score_journal`] would score, so that a judge's machine needs no toolchain.
pub fn rig_for(setup: &Setup, journal: &Journal, which: Which, access: &Access) -> Result<Rig> {
    let open = journal.results(|results| to_score(setup, results, which));
    let cases_of = |pack: &Pack| {
        open.iter()
            .filter(|own| own.pack.name == pack.name)
            .map(|own| own.case)
            .collect()
    };

    let work: Vec<_> = setup
        .packs
        .iter()
        .map(|pack| (pack, cases_of(pack)))
        .collect();
    Rig::rehearsed(&work, &setup.plan.options(&FORMAT), access)
}

/// A verdict that is the same as before is not written again.
fn score_one(rig: &Rig, journal: &Journal, ToScore { id, pack, case }: &ToScore) -> Result<()> {
    let completion = journal
        .results(|results: &CaseResults| results.replies.get(id)?.answer.completion().cloned());
    let Some(completion) = completion else {
        return Ok(());
    };

    let mut new = grade(rig.bench(pack), id, case, &completion);
    let is_unchanged = journal.results(|results: &CaseResults| {
        new.verdict.settle(results.gradings_of(id));
        results
            .verdicts
            .get(id)
            .is_some_and(|old| old.scorer_version == SCORER_VERSION && old.verdict == new.verdict)
    });
    if is_unchanged {
        Ok(())
    } else {
        journal.add::<CaseResults>(CaseEntry::Verdict(new))
    }
}

pub fn score_journal(setup: &Setup, rig: &Rig, journal: &Journal, which: Which) -> Result<()> {
    for (pack, tools) in &rig.versions {
        journal.add::<CaseResults>(CaseEntry::ScoredWith(ScoredWith {
            pack: pack.clone(),
            tools: tools.clone(),
        }))?;
    }
    let open = journal.results(|results| to_score(setup, results, which));

    // Only checks that run something take long enough to watch.
    let is_slow = !rig.versions.is_empty() && !open.is_empty();
    let replies = if open.len() == 1 { "reply" } else { "replies" };
    let progress = is_slow.then(|| {
        Mutex::new((
            Progress::start(format!("scoring {} {replies}", open.len())),
            0.0,
        ))
    });

    open.par_iter().try_for_each(|own| {
        score_one(rig, journal, own)?;
        if let Some(progress) = &progress {
            let (bar, done) = &mut *progress.lock().unwrap_or_else(PoisonError::into_inner);
            *done += 1.0;
            bar.set(*done / open.len() as f64);
        }
        Ok(())
    })
}

/// Saved replies as the journal holds them. Several for one case are its trials.
pub fn adopt(pack: &Pack, label: &str, saved: Vec<SavedReply>) -> Result<Vec<Reply>> {
    let cases = pack.cases_by_name();
    let condition = Arc::new(Condition {
        pack: pack.name.clone(),
        ..Condition::default()
    });
    let model = Arc::<str>::from(label);
    let no_axes = Arc::default();

    let mut trials: HashMap<&str, u32> = HashMap::new();
    let mut replies = Vec::with_capacity(saved.len());
    for (
        SavedReply {
            place,
            case,
            answer,
        },
        line,
    ) in saved.into_iter().zip(0..)
    {
        let case = match cases.get(case.as_str()) {
            Some(case) => *case,
            None => pack.case(&case).context(place.clone())?,
        };
        let turns = answer
            .completion()
            .map_or(1, |completion| completion.turns.len() + 1);
        ensure!(
            turns == 1 || case.checks.task().is_some(),
            "{place}: `replies` has {turns} turns, but this case takes one; give each trial a line of its own"
        );

        let trial = trials.entry(&case.id).or_default();
        let head = Head {
            reused: false,
            id: digest::id(&(&condition, &case.id, *trial, answer.completion())),
            model: model.clone(),
            axes: Arc::clone(&no_axes),
            order: Order {
                subject: PlanPosition::default(),
                within: vec![line],
            },
        };

        replies.push(Reply {
            head,
            condition: condition.clone(),
            case: case.id.clone(),
            trial: *trial,
            seed: None,
            sampling: None,
            answer,
        });

        *trial += 1;
    }

    Ok(replies)
}
