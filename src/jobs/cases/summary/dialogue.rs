//! How dialogues went, and what reference material did to the score.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::comparisons::Difference;
use super::reply_set::{ReplySet, Scored};
use crate::pack::Case;
use crate::record::{Cause, Condition, Course, Help, Trace, TurnKind};
use crate::stats::{self, Estimate, Paired};

const HARDEST: usize = 5;
const COMMONEST: usize = 8;

#[derive(Serialize)]
pub struct DialogueSummary<'a> {
    pub first_attempt: Option<Estimate>,
    /// These are means over the dialogues.
    pub turns: f64,
    pub exploring_turns: f64,
    pub turns_lost_to_errors: f64,
    pub tool_calls: f64,
    pub courses: BTreeMap<Course, usize>,
    pub hardest: Vec<HardCase<'a>>,
    /// Each class of error, with how often it came.
    pub commonest_errors: Vec<(&'a str, usize)>,
}

#[derive(Serialize)]
pub struct HardCase<'a> {
    pub id: &'a str,
    pub passed: usize,
    pub trials: usize,
}

fn is_dialogue(case: &Case) -> bool {
    case.checks.task().is_some()
}

/// The cases that failed most often, and of those the ones that took the most turns.
fn hardest<'a>(set: &ReplySet<'a>) -> Vec<HardCase<'a>> {
    let mut turns: HashMap<&str, u32> = HashMap::new();
    for scored in &set.replies {
        *turns.entry(&scored.case.id).or_default() += scored.trace().map_or(0, |trace| trace.turns);
    }

    let tallies = set
        .tallies(is_dialogue, |scored| scored.passed())
        .into_iter();
    let mut cases: Vec<_> = tallies
        .map(|(id, tally)| HardCase {
            id,
            passed: tally.met,
            trials: tally.trials,
        })
        .collect();
    cases.retain(|case| case.passed < case.trials);
    cases.sort_by_key(|case| (1000 * case.passed / case.trials, Reverse(turns[case.id])));
    cases.truncate(HARDEST);
    cases
}

fn counted<T: Ord>(values: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts
}

impl<'a> DialogueSummary<'a> {
    /// None if no reply was a dialogue.
    pub fn of(set: &ReplySet<'a>) -> Option<DialogueSummary<'a>> {
        let traces: Vec<&Trace> = set.replies.iter().filter_map(Scored::trace).collect();
        let mean = |count: fn(&Trace) -> f64| {
            stats::mean(&Vec::from_iter(traces.iter().map(|trace| count(trace))))
        };
        let turns = mean(|trace| trace.turns.into())?;

        let mut commonest_errors = Vec::from_iter(counted(
            traces
                .iter()
                .flat_map(|trace| &trace.errors)
                .map(String::as_str),
        ));
        commonest_errors.sort_by_key(|&(_, times)| Reverse(times));
        commonest_errors.truncate(COMMONEST);

        let is_right_at_once = |scored: &Scored| {
            scored.passed()
                && scored
                    .trace()
                    .is_some_and(|trace| trace.course == Course::FirstAttempt)
        };
        Some(DialogueSummary {
            first_attempt: set.rate(is_dialogue, is_right_at_once),
            turns,
            exploring_turns: mean(|trace| trace.exploring_turns.into())?,
            turns_lost_to_errors: mean(|trace| trace.errors.len() as f64)?,
            tool_calls: mean(|trace| trace.tool_calls.into())?,
            courses: counted(traces.iter().map(|trace| trace.course)),
            hardest: hardest(set),
            commonest_errors,
        })
    }
}

#[derive(Serialize)]
pub struct ReferenceSummary {
    /// Against the same settings with no help.
    pub against_none: Option<Paired>,
    /// The replies that were given.
    pub replies: usize,
    /// None where no tools were offered.
    pub tools: Option<ToolUse>,
    /// The replies whose answer could not be taken out.
    pub broke_format: usize,
}

#[derive(Serialize)]
pub struct ToolUse {
    /// The replies that looked something up.
    pub used: usize,
    pub calls: u32,
    /// The replies with a call that could not be read.
    pub broke_a_call: usize,
}

fn broke_format(scored: &Scored) -> bool {
    let has_no_program =
        |class: &String| class.ends_with("_program") || class.ends_with("_programs");
    scored.cause().is_some_and(Cause::is_broken_format)
        || scored
            .trace()
            .is_some_and(|trace| trace.errors.iter().any(has_no_program))
}

impl ReferenceSummary {
    pub fn of(set: &ReplySet, all: &[&ReplySet]) -> ReferenceSummary {
        let without_help = Condition {
            reference: None,
            ..set.condition.clone()
        };
        let unaided = all
            .iter()
            .find(|other| other.title == set.title && *other.condition == without_help);
        let against_none = unaided
            .filter(|_| set.condition.reference.is_some())
            .and_then(|own| Difference::between(own, set));

        let with_turn = |kind| {
            set.completions()
                .filter(|done| done.turns.iter().any(|turn| turn.kind == kind))
                .count()
        };
        let has_tools = matches!(set.condition.reference, Some(Help::Tools | Help::Forced));

        ReferenceSummary {
            against_none: against_none.map(|difference| difference.paired),
            replies: set.completions().count(),
            tools: has_tools.then(|| ToolUse {
                used: with_turn(TurnKind::LookUp),
                calls: set.completions().map(|done| done.tool_calls).sum(),
                broke_a_call: with_turn(TurnKind::BrokenCall),
            }),
            broke_format: set.count(broke_format),
        }
    }
}
