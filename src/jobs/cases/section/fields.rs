//! The fields and words that several tables of a pack have.

use crate::jobs::cases::summary::ConditionSummary;
use crate::page::{Field, Row};
use crate::stats::{Estimate, Paired};
use crate::text;

/// The columns that say whose row it is, and whether limits cut many of its replies off.
pub fn named_row(summary: &ConditionSummary) -> Row {
    let condition = summary.condition;
    Row::new()
        .left("model", &summary.title)
        .left(
            "effort",
            text::join(condition.effort.iter().chain(&condition.same_as), " = "),
        )
        .left("variant", condition.variant.as_ref())
        .left("reference", summary.help.map(|help| help.to_string()))
        .left("grammar", condition.constrained.then_some("constrained"))
        .left(
            "likelihood of",
            condition.likelihood.map(|way| way.to_string()),
        )
        .left("replies", summary.cut_off.words())
}

pub fn rate(rate: Option<Estimate>) -> Field {
    Field::measured(rate.map(Field::rate))
}

/// Their number, and the first few by name.
pub fn moved_cases(ids: &[&str], most: usize) -> String {
    match ids.len() {
        0 => "0".to_owned(),
        all if all <= most => format!("{all}: {}", ids.join(", ")),
        all => format!("{all}: {}, …", ids[..most].join(", ")),
    }
}

pub fn verdict(paired: &Paired) -> String {
    let words = if paired.is_gain() {
        "clearly better"
    } else if paired.is_loss() {
        "clearly worse"
    } else {
        "no clear difference"
    };

    if paired.p < 0.001 {
        format!("{words} (p below 0.001)")
    } else {
        format!("{words} (p = {:.3})", paired.p)
    }
}
