//! What sets a score beside a published one: `--expect`, and IFEval's measures.

use std::collections::BTreeSet;

use super::fields::named_row;
use crate::jobs::cases::summary::PackSummary;
use crate::page::{Field, Page, Prose, Row};

pub fn add_expectations(page: &mut Page, pack: &PackSummary) {
    for summary in &pack.conditions {
        let Some(expectation) = &summary.expectation else {
            continue;
        };

        let finding = Prose::strong(format!("{} {}.", summary.name, expectation.verdict()));
        page.paragraph(match expectation.causes.is_empty() {
            true => finding,
            false => finding.sentence("These could explain it, the likeliest first:"),
        });
        page.list(expectation.causes.clone());
    }
}

pub fn add_instructions(page: &mut Page, pack: &PackSummary) {
    let all = || {
        pack.conditions
            .iter()
            .filter_map(|own| Some((own, own.instructions.as_ref()?)))
    };
    page.table(all().map(|(summary, own)| {
        let measures = own.measures.iter();
        let row = measures.fold(named_row(summary), |row, (name, rate)| {
            row.right(*name, Field::rate(*rate))
        });
        row.right("their mean", Field::rate(own.mean))
    }));

    let kinds: BTreeSet<&str> = all()
        .flat_map(|(_, own)| own.by_kind.keys().copied())
        .collect();
    page.table(kinds.into_iter().map(|kind| {
        all().fold(
            Row::new().left("strictly followed", kind),
            |row, (summary, own)| {
                let counts = own.by_kind.get(kind);
                row.right(
                    &summary.name,
                    counts.map(|&(followed, asked)| Field::fraction(followed as f64, asked as f64)),
                )
            },
        )
    }));
}
