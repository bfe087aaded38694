//! `dyno show`: single results, for reading.

use serde_json::Value;

use super::markdown::{Page, escape, row};
use crate::dialogue::with_preface;
use crate::folder::Run;
use crate::privacy::anonymous;
use crate::record::Values;
use crate::text::{excerpt, join, plain};

pub(super) fn field(row: &Values, key: &str) -> String {
    row.get(key).filter(|value| !value.is_null()).map(plain).unwrap_or_default()
}

pub(super) fn item(row: &Values) -> String {
    match field(row, "job").as_str() {
        "speed" => field(row, "test"),
        "needle" if !field(row, "length").is_empty() => format!(
            "{} at {}",
            field(row, "length"),
            Some(field(row, "depth"))
                .filter(|depth| !depth.is_empty())
                .map_or("no depth".to_owned(), |depth| depth + "%")
        ),
        _ => field(row, "case"),
    }
}

pub(super) fn model(run: &Run, row: &Values) -> String {
    let mut axes = row.get("axes").and_then(Value::as_object).cloned().unwrap_or_default();
    axes.retain(|key, _| !["length", "depth"].contains(&key.as_str()));
    run.title(&field(row, "model"), &axes)
}

/// One line for each row.
pub fn listing(run: &Run, rows: &[Values]) -> Page {
    let mut page = Page::default();
    page.table(rows.iter().map(|row| {
        let why = Some(anonymous(&field(row, "reason"))).filter(|reason| !reason.is_empty()).unwrap_or_else(|| field(row, "reply"));
        let needle_id = if field(row, "job") == "needle" { field(row, "id") } else { String::new() };
        row!["model" => model(run, row), "pack" => field(row, "pack"), "item" => item(row), "id" => needle_id, ">trial" => field(row, "trial"), "outcome" => field(row, "outcome"), "cause" => field(row, "cause"), "reason or reply" => excerpt(&why, 90)]
    }));
    page
}

/// Each row in full. A prompt is printed again only when it changes.
pub fn details(run: &Run, rows: &[Values]) -> Page {
    let (mut page, cases, mut last) = (Page::default(), run.setup.cases(), Vec::new());
    for row in rows {
        let outcome =
            join(["outcome", "cause"].map(|key| field(row, key)).iter().filter(|word| !word.is_empty()), ", ");
        page.heading(2, &format!("{}, {}, trial {}: {outcome}", item(row), model(run, row), field(row, "trial")));
        let (name, id) = (field(row, "pack"), field(row, "case"));
        let done = run.state.replies.get(&field(row, "id")).and_then(|reply| reply.answer.completion());
        let messages = run
            .setup
            .pack(&name)
            .zip(cases.get(&(name.as_str(), id.as_str())))
            .map(|(pack, case)| {
                with_preface(
                    pack.messages(case, row["variant"].as_str()),
                    done.and_then(|done| done.preface.as_deref()),
                )
            })
            .unwrap_or_default();
        for message in messages.iter().filter(|_| messages != last) {
            page.paragraph(format!("Prompt ({}):", plain(&message["role"])));
            page.code("", &plain(&message["content"]));
        }
        last = messages;
        for (turn, number) in done.iter().flat_map(|done| &done.turns).zip(1..) {
            let calls = Some(join(turn.calls.iter().map(|call| format!("{} {}", call.name, call.arguments)), "\n"));
            for (title, text) in [
                ("thinking", &turn.thinking),
                ("reply", &Some(turn.reply.clone())),
                ("calls", &calls),
                ("feedback", &turn.feedback),
            ] {
                if let Some(text) = text.as_ref().filter(|text| !text.is_empty()) {
                    page.paragraph(format!("Turn {number}, {title}:"));
                    page.code("", text);
                }
            }
        }
        for (title, key) in [
            ("Needle", "needle"),
            ("Question", "question"),
            ("Thinking", "thinking"),
            ("Reply", "reply"),
            ("Extracted", "extracted"),
        ] {
            if let Some(text) = row.get(key).and_then(Value::as_str) {
                page.paragraph(format!("{title}:"));
                page.code("", text);
            }
        }
        let criteria = row.get("criteria").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_object);
        page.table(criteria.map(|own| {
let facts = join(own["facts"].as_array().into_iter().flatten().map(plain), "; ");
row!["criterion" => field(own, "name"), ">mark" => field(own, "mark"), "grader" => field(own, "grader"), "reason" => field(own, "reason"), "measured" => facts]
}));
        if let Some(failed @ [_, ..]) = row.get("tests_failed").and_then(Value::as_array).map(Vec::as_slice) {
            page.paragraph(format!("Tests that failed: {}.", escape(&join(failed.iter().map(plain), ", "))));
        }
        if let Some(reason) = row.get("reason").and_then(Value::as_str) {
            page.paragraph(format!("Why: {}", escape(&anonymous(reason))));
        }
    }
    page
}
