//! `dyno show`: single results, for reading.

use serde_json::Value;

use super::markdown::{Page, escape, row};
use crate::folder::Run;
use crate::record::Values;
use crate::text::{excerpt, join, plain};

fn field(row: &Values, key: &str) -> String {
    row.get(key).filter(|value| !value.is_null()).map(plain).unwrap_or_default()
}

fn item(row: &Values) -> String {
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

fn model(run: &Run, row: &Values) -> String {
    let mut axes = row.get("axes").and_then(Value::as_object).cloned().unwrap_or_default();
    axes.retain(|key, _| !["length", "depth"].contains(&key.as_str()));
    run.title(&field(row, "model"), &axes)
}

/// One line for each row.
pub fn listing(run: &Run, rows: &[Values]) -> Page {
    let mut page = Page::default();
    page.table(rows.iter().map(|row| {
        let why = Some(field(row, "reason")).filter(|reason| !reason.is_empty()).unwrap_or_else(|| field(row, "reply"));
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
        let messages = run
            .setup
            .pack(&name)
            .zip(cases.get(&(name.as_str(), id.as_str())))
            .map(|(pack, case)| pack.messages(case, row["variant"].as_str()))
            .unwrap_or_default();
        for message in messages.iter().filter(|_| messages != last) {
            page.paragraph(format!("Prompt ({}):", plain(&message["role"])));
            page.code("", &plain(&message["content"]));
        }
        last = messages;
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
        if let Some(reason) = row.get("reason").and_then(Value::as_str) {
            page.paragraph(format!("Why: {}", escape(reason)));
        }
    }
    page
}
