//! Whether a pack's pass rate changed between two runs by more than noise.

use indexmap::IndexMap;
use serde::Serialize;

use super::section::{moved_cases, verdict};
use super::summary::{CostUnit, Difference, ReplySet};
use crate::jobs::{Comparison, PairingKey, Standing, both, paired};
use crate::page::{Field, Page, Row};
use crate::stats::Estimate;
use crate::text;

const CASES_NAMED: usize = 200;

#[derive(Clone, Copy, Serialize)]
struct BeforeAndAfter {
    before: f64,
    after: f64,
}

#[derive(Serialize)]
struct PackChange<'a> {
    /// The pass rates over the cases that both runs scored.
    before: Option<Estimate>,
    after: Option<Estimate>,
    #[serde(flatten)]
    difference: Difference<'a>,
    cut_off: BeforeAndAfter,
    /// The mean cost of a call, in each unit that both runs have.
    #[serde(flatten)]
    costs: IndexMap<CostUnit, BeforeAndAfter>,
}

impl<'a> PackChange<'a> {
    fn between(old: &ReplySet, new: &ReplySet<'a>) -> Option<PackChange<'a>> {
        let rate_in_common = |own: &ReplySet, other: &ReplySet| {
            let others = other.passes();
            own.pass_rate_of(|case| others.contains_key(&*case.id))
        };

        let cost = |unit: CostUnit| {
            Some((
                unit,
                BeforeAndAfter {
                    before: unit.mean(old)?,
                    after: unit.mean(new)?,
                },
            ))
        };

        Some(PackChange {
            difference: Difference::between(old, new)?,
            before: rate_in_common(old, new),
            after: rate_in_common(new, old),
            cut_off: BeforeAndAfter {
                before: old.cut_off().replies,
                after: new.cut_off().replies,
            },
            costs: CostUnit::ALL.into_iter().filter_map(cost).collect(),
        })
    }
}

fn add_table(page: &mut Page, change: &PackChange, old: &ReplySet, new: &ReplySet) {
    let rate = |rate: Option<Estimate>, set: &ReplySet| {
        Field::measured(rate.map(Field::rate)).remarked(set.cut_off().words())
    };
    let pass_rate = Row::new()
        .left("measure", "pass rate")
        .right("before", rate(change.before, old))
        .right("after", rate(change.after, new))
        .right("change", Field::gain(change.difference.paired.gain));

    let costs = change
        .costs
        .iter()
        .map(|(unit, &BeforeAndAfter { before, after })| {
            Row::new()
                .left("measure", format!("{unit} a call"))
                .right("before", Field::decimal(before, unit.decimals()))
                .right("after", Field::decimal(after, unit.decimals()))
                .right(
                    "change",
                    (before > 0.0).then(|| Field::change(after / before - 1.0)),
                )
        });

    page.table(std::iter::once(pass_rate).chain(costs));
}

fn add_change(comparison: &mut Comparison, change: &PackChange, old: &ReplySet, new: &ReplySet) {
    let Difference {
        paired,
        better,
        worse,
    } = &change.difference;
    let name = format!("{} on {}", both(&old.name(), &new.name()), old.pack.name);
    let verdict = match new.is_whole() {
        true => verdict(paired),
        false => format!(
            "some rows of the second run have no score; the rest are {}",
            verdict(paired)
        ),
    };

    comparison.page.heading(2, &name);
    add_table(&mut comparison.page, change, old, new);
    comparison.page.list([
        format!(
            "Over {} in common: {verdict}.",
            text::count(paired.cases, "case")
        ),
        format!(
            "Cases that got better: {}",
            moved_cases(better, CASES_NAMED)
        ),
        format!("Cases that got worse: {}", moved_cases(worse, CASES_NAMED)),
    ]);

    let standing = if !new.is_whole() || paired.is_loss() {
        Standing::Regressed
    } else {
        Standing::Held
    };
    comparison.add(name.clone(), change, verdict, standing);

    let lost = old.passes().len() - paired.cases;
    if lost > 0 {
        comparison.add_missing(format!("{name}: a score for {}", text::count(lost, "case")));
    }
}

pub fn compare(before: &[ReplySet], after: &[ReplySet]) -> Comparison {
    // One run may differ from the other in its model, or in its condition.
    let in_same_condition = paired(before, after, |set| PairingKey {
        group: format!("{} {}", set.pack.name, set.condition.described()),
        name: set.title.clone(),
    });
    let on_same_pack = paired(before, after, |set| PairingKey {
        group: set.pack.name.clone(),
        name: set.name(),
    });
    let partners = in_same_condition
        .into_iter()
        .zip(on_same_pack)
        .map(|(first, second)| first.or(second));

    let mut comparison = Comparison::new("pack");
    for (old, new) in before.iter().zip(partners) {
        match new.and_then(|new| Some((new, PackChange::between(old, new)?))) {
            Some((new, change)) => add_change(&mut comparison, &change, old, new),
            None => comparison.add_missing(format!("{} on {}", old.name(), old.pack.name)),
        }
    }
    comparison
}
