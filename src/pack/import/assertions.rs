//! promptfoo's `__expected` columns, whose cells say how they are to be checked.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::draft::Draft;
use super::template::Template;
use crate::input::grid::{Grid, Row};
use crate::text::{excerpt, join, pattern};

const KNOWN: &str = "equals, contains, icontains, their -all, -any and not- forms, starts-with, regex, is-json, \
                     llm-rubric or grade";

/// The check, and a reply that passes it, where one can be told.
fn check_of(assertion: &str) -> Result<(Value, Option<String>)> {
    let with_prefix =
        pattern!(r"(?s)^([a-z][a-z0-9-]*)(?:\([0-9.]+\))?(?::\s*(.*))?$").captures(assertion);
    let (kind, value) = match &with_prefix {
        Some(found) if found.get(2).is_some() && !found[1].starts_with("http") => {
            (&found[1], &found[2])
        }
        Some(found)
            if pattern!(r"^(?:not-)?(?:is|contains)-|^(?:moderation|perplexity|latency|cost)")
                .is_match(&found[1]) =>
        {
            (&found[1], "")
        }
        _ => ("equals", assertion),
    };
    ensure!(
        !value.is_empty() || kind.contains("is-") || kind.contains("s-"),
        "`{assertion}` has no value"
    );

    let items = Vec::from_iter(
        value
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty()),
    );
    let ignore_case = kind.contains("icontains");
    let flag = if ignore_case { "(?i)" } else { "" };
    let any = format!(
        "{flag}{}",
        join(items.iter().map(|item| regex::escape(item)), "|")
    );

    let (check, reference) = match kind.replace("icontains", "contains").as_str() {
        "equals" => (json!({"kind": "exact", "value": value}), Some(value)),
        "contains" => (
            json!({"kind": "contains", "values": [value], "ignore_case": ignore_case}),
            Some(value),
        ),
        "contains-all" => (
            json!({"kind": "contains", "values": items, "ignore_case": ignore_case}),
            Some(value),
        ),
        "contains-any" => (
            json!({"kind": "regex", "pattern": any}),
            items.first().copied(),
        ),
        "not-contains" => (
            json!({"kind": "forbids", "values": [value], "ignore_case": ignore_case}),
            None,
        ),
        "not-contains-any" => (
            json!({"kind": "forbids", "values": items, "ignore_case": ignore_case}),
            None,
        ),
        "starts-with" => (
            json!({"kind": "regex", "pattern": format!("\\A{}", regex::escape(value))}),
            Some(value),
        ),
        "regex" => (
            json!({"kind": "regex", "pattern": crate::check::keys::pattern(value.to_owned())?}),
            None,
        ),
        "is-json" if value.is_empty() => (json!({"kind": "json"}), None),
        "llm-rubric" | "grade" => {
            let ask = format!(
                "Does the reply meet this requirement? Give 5 if it does, and 1 if it does not.\n\n{value}"
            );
            (json!({"kind": "judge", "ask": ask}), None)
        }
        _ => bail!(
            "dyno has no check for `{}`; change it to {KNOWN}, or delete the row",
            excerpt(assertion, 40)
        ),
    };
    Ok((check, reference.map(str::to_owned)))
}

/// An assertion may name the row's other cells, as in `contains: {{city}}`.
fn filled_in(assertion: &str, grid: &Grid, row: &Row) -> Result<String> {
    let template = Template::new(assertion)?;
    template.columns_of(grid)?;
    template.render(grid, row)
}

/// Moves the checks that every case has into `pack.toml`.
fn share_common_checks(draft: &mut Draft) {
    let [first, _, ..] = draft.cases.as_slice() else {
        return;
    };
    let is_common = |check: &&Value| draft.cases.iter().all(|case| case.checks.contains(check));
    draft.shared_checks = first.checks.iter().filter(is_common).cloned().collect();

    for case in &mut draft.cases {
        case.checks
            .retain(|check| !draft.shared_checks.contains(check));
    }
}

pub fn add_checks(grid: &Grid, columns: &[usize], draft: &mut Draft) -> Result<()> {
    for (row, case) in grid.rows.iter().zip(&mut draft.cases) {
        let filled = Vec::from_iter(
            columns
                .iter()
                .copied()
                .filter(|&column| !row.text(column).is_empty()),
        );
        grid.need(row, *filled.first().unwrap_or(&columns[0]))?;

        for &column in &filled {
            let place = || format!("{}: {}", row.place, grid.title(column));
            let assertion = match row.text(column) {
                text if text.contains("{{") => filled_in(text, grid, row).with_context(place)?,
                text => text.to_owned(),
            };
            let (check, reference) = check_of(&assertion).with_context(place)?;
            case.checks.push(check);
            case.reference = reference.filter(|_| filled.len() == 1);
        }

        let judges = case
            .checks
            .iter()
            .filter(|check| check["kind"] == "judge")
            .count();
        ensure!(
            judges <= 1,
            "{}: a case has one question for a judge; join them into one",
            row.place
        );
    }

    share_common_checks(draft);
    draft.meaning = "the reply meets every assertion of its row".to_owned();
    Ok(())
}
