//! Gives verdicts to journalled replies, which needs no model.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::Journal;
use crate::digest;
use crate::folder::Setup;
use crate::generate::saved::SavedReply;
use crate::pack::{Case, Pack};
use crate::record::{Answer, Cell, Completion, Entry, Graded, Head, Job, Reply};
use crate::score::{SCORER_VERSION, score};

pub fn grade(id: &str, case: &Case, completion: &Completion) -> Graded {
    Graded {
        id: id.to_owned(),
        check_hash: case.checks.hash.to_string(),
        scorer_version: SCORER_VERSION,
        verdict: score(&case.checks, completion),
    }
}

/// Scores the replies that have no verdict from these scorers; with `again`, all of them.
pub fn score_journal(setup: &Setup, journal: &Journal, again: bool) -> Result<()> {
    let cases = setup.cases();
    let verdicts: Vec<Graded> = journal.read(|state| {
        let judge = |(id, reply): (&String, &Reply)| {
            let old = state.verdicts.get(id).filter(|old| old.scorer_version == SCORER_VERSION);
            let case = cases.get(&(reply.cell.pack.as_str(), &*reply.case)).filter(|_| again || old.is_none())?;
            Some(grade(id, case, reply.answer.completion()?))
                .filter(|new| old.is_none_or(|old| old.verdict != new.verdict))
        };
        state.replies.par_iter().filter_map(|(id, reply)| judge((id, reply))).collect()
    });
    verdicts.into_iter().try_for_each(|verdict| journal.append(Entry::Verdict(verdict)))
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
    });
    let (model, axes, mut replies) = (Arc::<str>::from(label), Arc::default(), Vec::with_capacity(saved.len()));
    for (SavedReply { place, case, completion }, line) in saved.into_iter().zip(0..) {
        let Some((case, trials)) = cases.get_mut(case.as_str()) else {
            return pack.case(&case).map(|_| Vec::new()).context(place);
        };
        let head = Head {
            id: digest::id(&(&cell, &case.id, *trials, &completion)),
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
            answer: Answer::Given(Box::new(completion)),
        });
        *trials += 1;
    }
    Ok(replies)
}
