//! The tables of how dialogues went, and of what reference material did.

use super::fields::{named_row, rate, verdict};
use crate::jobs::cases::summary::{
    ConditionSummary, DialogueSummary, PackSummary, ReferenceSummary,
};
use crate::page::{Field, Page, Row};
use crate::record::Course;
use crate::text::join;

const COURSES: [(Course, &str); 8] = [
    (Course::FirstAttempt, "right at once"),
    (Course::Explored, "explored"),
    (Course::Recovered, "recovered"),
    (Course::WrongAnswer, "wrong answer"),
    (Course::NeverMended, "error never mended"),
    (Course::OutOfTurns, "out of turns"),
    (Course::OutOfContext, "out of context"),
    (Course::GaveUp, "gave up"),
];

fn with_turns(row: Row, dialogue: &DialogueSummary) -> Row {
    row.right("first attempt", rate(dialogue.first_attempt))
        .right("mean turns", Field::decimal(dialogue.turns, 2))
        .right("exploring", Field::decimal(dialogue.exploring_turns, 2))
        .right(
            "lost to errors",
            Field::decimal(dialogue.turns_lost_to_errors, 2),
        )
        .right("mean tool calls", Field::decimal(dialogue.tool_calls, 2))
}

fn with_courses(mut row: Row, dialogue: &DialogueSummary) -> Row {
    for (course, title) in COURSES {
        row = row.right(
            title,
            Field::count(dialogue.courses.get(&course).copied().unwrap_or(0)),
        );
    }
    row
}

fn with_troubles(row: Row, dialogue: &DialogueSummary) -> Row {
    let hardest = dialogue
        .hardest
        .iter()
        .map(|case| format!("{} {}/{}", case.id, case.passed, case.trials));
    let errors = dialogue
        .commonest_errors
        .iter()
        .map(|(class, times)| format!("{} {times}", class.replace('_', " ")));

    row.left("hardest tests", join(hardest, ", "))
        .left("commonest errors", join(errors, ", "))
}

fn reference_row(summary: &ConditionSummary, reference: &ReferenceSummary) -> Row {
    let of_replies = |count: usize| Field::fraction(count as f64, reference.replies as f64);
    let gain = reference
        .against_none
        .map(|paired| Field::gain(paired.gain).remarked(Some(verdict(&paired))));
    let tools = reference.tools.as_ref();

    named_row(summary)
        .right("pass rate", rate(summary.score.pass_rate))
        .right("against none", gain)
        .right("used tools", tools.map(|tools| of_replies(tools.used)))
        .right("calls", tools.map(|tools| Field::count(tools.calls)))
        .right(
            "broke a call",
            tools.map(|tools| of_replies(tools.broke_a_call)),
        )
        .right(
            "broke the answer's format",
            of_replies(reference.broke_format),
        )
}

pub fn add(page: &mut Page, pack: &PackSummary) {
    let dialogues: Vec<_> = pack
        .conditions
        .iter()
        .filter_map(|own| Some((own, own.dialogue.as_ref()?)))
        .collect();

    if !dialogues.is_empty() {
        page.paragraph(
            "Dialogues. A turn that ran with no error and did not return is exploring; \
             a recovery is a pass after an error in the code.",
        );

        for fill in [with_turns, with_courses, with_troubles] {
            page.table(
                dialogues
                    .iter()
                    .map(|(summary, dialogue)| fill(named_row(summary), dialogue)),
            );
        }
    }

    let rows: Vec<Row> = pack
        .conditions
        .iter()
        .filter_map(|own| Some(reference_row(own, own.reference.as_ref()?)))
        .collect();
    if !rows.is_empty() {
        page.paragraph("Reference material, paired by case with the same settings and no help.");
        page.table(rows);
    }
}
