//! How dialogues went, and what reference material did to the score.

use std::collections::BTreeMap;

use super::cells::{Item, Summary};
use super::effort;
use super::markdown::{Page, Row, figure, interval, points, row};
use super::packs::names;
use crate::record::{Completion, Course, Help, Trace, TurnKind};
use crate::stats;
use crate::text::join;

const HARDEST: usize = 5;
const COMMONEST: usize = 8;
/// Causes that say that the answer could not be taken out of the reply.
const BROKEN_FORMAT: [&str; 5] = ["extraction", "parse", "format", "schema", "no_answer"];

fn trace<'a>(item: &Item<'a>) -> Option<&'a Trace> {
    item.verdict?.trace.as_deref()
}

fn traces<'a>(summary: &'a Summary) -> impl Iterator<Item = &'a Trace> {
    summary.items.iter().filter_map(trace)
}

fn effort_row(summary: &Summary) -> Row {
    let mean = |of: fn(&Trace) -> usize| {
        figure(stats::mean(&traces(summary).map(|trace| of(trace) as f64).collect::<Vec<_>>()), 2)
    };
    let clean = |item: &Item| item.passed() && trace(item).is_some_and(|trace| trace.course == Course::FirstAttempt);
    let mut row = names(summary);
    row.extend(row![
        ">first attempt" => interval(summary.rate(|case| case.checks.task().is_some(), clean)),
        ">mean turns" => mean(|trace| trace.turns as usize),
        ">exploring" => mean(|trace| trace.exploring_turns as usize),
        ">lost to errors" => mean(|trace| trace.errors.len()),
        ">mean tool calls" => mean(|trace| trace.tool_calls as usize),
    ]);
    row
}

fn course_row(summary: &Summary) -> Row {
    let courses = [
        (Course::FirstAttempt, "right at once"),
        (Course::Explored, "explored"),
        (Course::Recovered, "recovered"),
        (Course::WrongAnswer, "wrong answer"),
        (Course::NeverMended, "error never mended"),
        (Course::OutOfTurns, "out of turns"),
        (Course::OutOfContext, "out of context"),
        (Course::GaveUp, "gave up"),
    ];
    let count = |(course, name): (Course, &str)| {
        (format!(">{name}"), traces(summary).filter(|trace| trace.course == course).count().to_string())
    };
    names(summary).into_iter().chain(courses.map(count)).collect()
}

fn trouble_row(summary: &Summary) -> Row {
    let mut errors: BTreeMap<&str, usize> = BTreeMap::new();
    traces(summary).flat_map(|trace| &trace.errors).for_each(|class| *errors.entry(class).or_default() += 1);
    let mut errors: Vec<_> = errors.into_iter().collect();
    errors.sort_by_key(|(_, times)| std::cmp::Reverse(*times));
    let turns = |id: &str| {
        summary.items.iter().filter(|item| &*item.case.id == id).filter_map(trace).map(|trace| trace.turns).sum::<u32>()
    };
    let mut hard: Vec<_> = summary
        .tally(|case| case.checks.task().is_some(), |item| item.passed())
        .into_iter()
        .filter(|(_, (met, trials))| met < trials)
        .collect();
    hard.sort_by_cached_key(|&(id, (met, trials))| (1000 * met / trials, std::cmp::Reverse(turns(id))));
    let mut row = names(summary);
    row.extend(row![
        "hardest tests" => join(hard.iter().take(HARDEST).map(|(id, (met, trials))| format!("{id} {met}/{trials}")), ", "),
        "commonest errors" => join(errors.iter().take(COMMONEST).map(|(class, times)| format!("{} {times}", class.replace('_', " "))), ", "),
    ]);
    row
}

fn reference_row(summary: &Summary, all: &[&Summary]) -> Row {
    let done: Vec<&Completion> = summary.items.iter().filter_map(|item| item.reply.answer.completion()).collect();
    let of = |count: usize| format!("{count}/{}", done.len());
    let with = |kind| done.iter().filter(|done| done.turns.iter().any(|turn| turn.kind == kind)).count();
    let broke = |item: &&Item| {
        item.verdict.and_then(|verdict| verdict.cause.as_deref()).is_some_and(|cause| BROKEN_FORMAT.contains(&cause))
            || trace(item).is_some_and(|trace| {
                trace.errors.iter().any(|class| class.ends_with("_program") || class.ends_with("_programs"))
            })
    };
    let unaided = all.iter().find(|other| {
        let (a, b) = (other.cell, summary.cell);
        a.reference.is_none()
            && b.reference.is_some()
            && (&other.title, &a.effort, &a.variant, a.constrained)
                == (&summary.title, &b.effort, &b.variant, b.constrained)
    });
    let gain = unaided.and_then(|unaided| summary.paired_with(unaided));
    let tools = |text: String| {
        if matches!(summary.cell.reference, Some(Help::Tools | Help::Forced)) { text } else { String::new() }
    };
    let mut row = names(summary);
    row.extend(row![
        ">pass rate" => interval(summary.pass_rate()),
        ">against none" => gain.as_ref().map(|paired| format!("{}, {}", points(paired.gain), effort::verdict(paired))).unwrap_or_default(),
        ">used tools" => tools(of(with(TurnKind::LookUp))),
        ">calls" => tools(done.iter().map(|done| done.tool_calls).sum::<u32>().to_string()),
        ">broke a call" => tools(of(with(TurnKind::BrokenCall))),
        ">broke the answer's format" => of(summary.items.iter().filter(broke).count()),
    ]);
    row
}

pub(super) fn section(page: &mut Page, summaries: &[&Summary]) {
    let talked: Vec<&Summary> = summaries.iter().copied().filter(|summary| traces(summary).next().is_some()).collect();
    if !talked.is_empty() {
        page.paragraph("Dialogues. A turn that ran with no error and did not return is exploring; a recovery is a pass after an error in the code.");
        for row in [effort_row, course_row, trouble_row] {
            page.table(talked.iter().map(|summary| row(summary)));
        }
    }
    if summaries.iter().any(|summary| summary.cell.reference.is_some()) {
        page.paragraph("Reference material, paired by case with the same settings and no help.");
        page.table(summaries.iter().map(|summary| reference_row(summary, summaries)));
    }
}
