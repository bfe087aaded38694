//! `dyno show`: single results, for reading.

use crate::jobs::{Brief, Item, Transcript};
use crate::page::{Field, Page, Row};
use crate::privacy::anonymous;
use crate::record::{Assessed, Turn};
use crate::text::{excerpt, join};

fn listed(item: &dyn Item) -> Row {
    let brief = item.brief();
    let reason = brief
        .reason
        .filter(|reason| !reason.is_empty())
        .map(anonymous);
    let reason_or_reply = reason.as_deref().or(brief.reply).unwrap_or_default();

    Row::new()
        .left("model", &brief.model)
        .left("pack", brief.pack)
        .left("item", &brief.name)
        .left("id", brief.needs_id.then_some(&item.head().id))
        .right("trial", brief.trial.map(Field::count))
        .left("outcome", brief.outcome.to_string())
        .left("cause", brief.cause.map(|cause| cause.to_string()))
        .left("reason or reply", excerpt(reason_or_reply, 90))
}

/// One line for each result.
pub fn listing(items: &[Box<dyn Item + '_>]) -> Page {
    let mut page = Page::default();
    page.table(items.iter().map(|item| listed(item.as_ref())));
    page
}

fn heading(brief: &Brief) -> String {
    let trial = brief
        .trial
        .map(|trial| format!(", trial {trial}"))
        .unwrap_or_default();
    let cause = brief
        .cause
        .map(|cause| format!(", {cause}"))
        .unwrap_or_default();

    format!(
        "{}, {}{trial}: {}{cause}",
        brief.name, brief.model, brief.outcome
    )
}

fn add_text(page: &mut Page, title: &str, text: &str) {
    page.paragraph(format!("{title}:"));
    page.code("", text);
}

fn add_turn(page: &mut Page, turn: &Turn, number: usize) {
    let calls = join(turn.calls.iter(), "\n");
    let parts = [
        ("thinking", turn.thinking.as_deref().unwrap_or_default()),
        ("reply", &turn.reply),
        ("calls", &calls),
        ("feedback", turn.feedback.as_deref().unwrap_or_default()),
    ];

    for (title, text) in parts.into_iter().filter(|(_, text)| !text.is_empty()) {
        add_text(page, &format!("Turn {number}, {title}"), text);
    }
}

fn criterion_row(criterion: &Assessed) -> Row {
    let graded = criterion.graded.as_ref();
    Row::new()
        .left("criterion", &criterion.name)
        .right("mark", criterion.mark().map(Field::count))
        .left("grader", graded.map(|(_, grader)| grader))
        .left("reason", graded.map(|(mark, _)| &mark.reason))
        .left("measured", criterion.facts.join("; "))
}

fn add_answer(page: &mut Page, transcript: &Transcript) {
    for (turn, number) in transcript.earlier_turns.iter().zip(1..) {
        add_turn(page, turn, number);
    }
    let calls = Some(join(transcript.calls, "\n")).filter(|calls| !calls.is_empty());
    for (title, text) in [
        ("Thinking", transcript.thinking),
        (
            "Reply",
            transcript
                .reply
                .filter(|reply| !reply.is_empty() || calls.is_none()),
        ),
        ("Calls", calls.as_deref()),
        ("Extracted", transcript.extracted),
    ] {
        if let Some(text) = text {
            add_text(page, title, text);
        }
    }

    page.table(transcript.criteria.iter().map(criterion_row));
    if !transcript.failed_tests.is_empty() {
        page.paragraph(format!(
            "Tests that failed: {}.",
            transcript.failed_tests.join(", ")
        ));
    }
}

/// Each result in full. A prompt is printed again only when it changes.
pub fn details(items: &[Box<dyn Item + '_>]) -> Page {
    let mut page = Page::default();
    let mut last_prompt = Vec::new();

    for item in items {
        let brief = item.brief();
        let transcript = item.transcript().unwrap_or_default();
        page.heading(2, heading(&brief));

        if transcript.prompt != last_prompt {
            for passage in &transcript.prompt {
                add_text(&mut page, &passage.title, &passage.text);
            }
        }
        add_answer(&mut page, &transcript);
        if let Some(reason) = brief.reason {
            page.paragraph(format!("Why: {}", anonymous(reason)));
        }
        last_prompt = transcript.prompt;
    }
    page
}
