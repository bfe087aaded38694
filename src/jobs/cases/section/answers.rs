//! A pack's tables of fields and labels, and what they say in words.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::fields::rate;
use crate::jobs::cases::summary::{
    AnswerSummary, ConditionSummary, Confusion, LabelRow, PackSummary,
};
use crate::page::{Field, Page, Row};
use crate::text::{excerpt, percent};

/// With more labels than this, a column for each would not fit a page.
const MOST_COLUMNS: usize = 12;
/// A model that gives one label this often has stopped reading the cases.
const HABIT: f64 = 0.8;

fn shown(label: &str) -> String {
    if label.is_empty() {
        "(empty)".to_owned()
    } else {
        excerpt(label, 40)
    }
}

fn with_labels<'a>(
    pack: &'a PackSummary,
) -> impl Iterator<Item = (String, &'a AnswerSummary, &'a Confusion)> {
    let of_model = |model: &'a ConditionSummary| {
        model.answers.iter().filter_map(move |own| {
            let name = match model.cut_off.words() {
                Some(words) => format!("{} ({words})", model.name),
                None => model.name.clone(),
            };
            Some((name, own, own.labels.as_ref()?))
        })
    };
    pack.conditions.iter().flat_map(of_model)
}

/// None for a model that clearly beats the commonest answer.
fn finding(model: &str, own: &AnswerSummary, confusion: &Confusion) -> Option<String> {
    let Confusion {
        baseline, replies, ..
    } = confusion;
    if baseline.lead.is_gain() {
        return None;
    }

    let place = own
        .field
        .as_ref()
        .map_or(String::new(), |field| format!(" on {field}"));
    let standing = if baseline.lead.gain.value > 1e-12 {
        "is not clearly better"
    } else {
        "does no better"
    };
    let habit = confusion
        .favourite
        .as_ref()
        .filter(|(_, times)| *times as f64 >= HABIT * *replies as f64);
    let habit = habit.map(|(label, times)| {
        format!(
            " It answered \"{}\" {times} times in {replies}.",
            shown(label)
        )
    });

    Some(format!(
        "{model} {standing}{place} than always answering \"{}\": {} against {}.{}",
        shown(&baseline.label),
        percent(own.accuracy?.value),
        percent(baseline.accuracy),
        habit.unwrap_or_default()
    ))
}

pub fn add_findings(page: &mut Page, pack: &PackSummary) {
    page.list(
        with_labels(pack).filter_map(|(model, own, confusion)| finding(&model, own, confusion)),
    );
}

fn add_fields(page: &mut Page, pack: &PackSummary) {
    let mut rows: IndexMap<&str, Row> = IndexMap::new();
    for model in &pack.conditions {
        for (field, own) in model
            .answers
            .iter()
            .filter_map(|own| Some((own.field.as_deref()?, own)))
        {
            let row = rows
                .entry(field)
                .or_insert_with(|| Row::new().left("field", field));
            *row = std::mem::take(row).right(
                &model.name,
                rate(own.accuracy).remarked(model.cut_off.words()),
            );
        }
    }
    page.table(rows.into_values());
}

fn label_row(own: &LabelRow, columns: &BTreeSet<&String>) -> Row {
    let if_any = |count: usize| (count > 0).then(|| Field::count(count));
    let mut row = Row::new()
        .left("expected", shown(&own.label))
        .right("cases", Field::count(own.cases))
        .right("accuracy", rate(own.accuracy));

    if columns.len() <= MOST_COLUMNS {
        for &label in columns {
            let count = own.given.get(label).copied().unwrap_or(0);
            row = row.right(format!("gave {}", shown(label)), Field::count(count));
        }
    } else {
        let mistakes = own.given.iter().filter(|(label, _)| **label != own.label);
        let commonest = mistakes.max_by_key(|(_, count)| **count);
        row = row.left(
            "commonest mistake",
            commonest.map(|(label, count)| format!("{} ({count})", shown(label))),
        );
    }

    row.right("something else", if_any(own.other))
        .right("unreadable", if_any(own.unreadable))
        .right("cut off", if_any(own.cut_off))
}

pub fn add_tables(page: &mut Page, pack: &PackSummary) {
    add_fields(page, pack);

    for (model, own, Confusion { rows, baseline, .. }) in with_labels(pack) {
        page.paragraph(format!(
            "What {model} gave for {}. Always answering \"{}\" would score {}.",
            own.field.as_deref().unwrap_or("each label"),
            shown(&baseline.label),
            percent(baseline.accuracy)
        ));

        let columns = rows
            .iter()
            .flat_map(|row| row.given.keys().chain([&row.label]))
            .collect();
        page.table(rows.iter().map(|row| label_row(row, &columns)));
    }
}
