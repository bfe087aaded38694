//! Whether a pack's pass rate changed between two runs by more than noise.

mod matching;
mod texts;

use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::section::{moved_cases, verdict};
use super::summary::{CostUnit, Difference, ReplySet, reply_sets};
use crate::jobs::{Comparison, PairingKey, Side, Standing, both, paired};
use crate::page::{Field, Page, Row};
use crate::stats::Estimate;
use crate::text;
use matching::Matching;
pub use matching::counterpart;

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
    added: Vec<&'a str>,
    removed: Vec<&'a str>,
    changed_prompts: Vec<&'a str>,
    cut_off: BeforeAndAfter,
    /// The mean cost of a call, in each unit that both runs have.
    #[serde(flatten)]
    costs: IndexMap<CostUnit, BeforeAndAfter>,
}

impl<'a> PackChange<'a> {
    fn between(old: &ReplySet, new: &ReplySet, matching: &Matching<'a>) -> Option<PackChange<'a>> {
        let earlier = old.passes();
        let later = new.passes();
        let mut gains = Vec::new();
        let mut common = [HashSet::new(), HashSet::new()];
        for (was, is) in &matching.pairs {
            if let Some((before, after)) = earlier.get(&*was.id).zip(later.get(&*is.id)) {
                gains.push((&*is.id, after.share() - before.share()));
                common[0].insert(&*was.id);
                common[1].insert(&*is.id);
            }
        }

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
            difference: Difference::of(gains, old.stopping().max(new.stopping()))?,
            before: old.pass_rate_of(|case| common[0].contains(&*case.id)),
            after: new.pass_rate_of(|case| common[1].contains(&*case.id)),
            added: matching.added.clone(),
            removed: matching.removed.clone(),
            changed_prompts: Vec::new(),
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

/// None if no case has a score in both.
fn add_change(comparison: &mut Comparison, old: &ReplySet, new: &ReplySet) -> Option<()> {
    let matching = Matching::of(old.pack, new.pack);
    let prompts = texts::changed_prompts(old, new, &matching);
    let change = &PackChange {
        changed_prompts: prompts.values().flatten().copied().collect(),
        ..PackChange::between(old, new, &matching)?
    };

    let Difference {
        paired,
        better,
        worse,
    } = &change.difference;
    let name = format!(
        "{} on {}",
        both(&old.name(), &new.name()),
        both(&old.pack.name, &new.pack.name)
    );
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

    let edits = [("added", &change.added), ("removed", &change.removed)];
    let edits = edits.into_iter().filter(|(_, ids)| !ids.is_empty());
    comparison.page.list(
        edits.map(|(what, ids)| {
            format!("Cases that were {what}: {}", moved_cases(ids, CASES_NAMED))
        }),
    );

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

    texts::add_prompts(&mut comparison.page, &prompts);
    texts::add_flips(
        &mut comparison.page,
        old,
        new,
        &matching,
        &change.difference,
    );
    Some(())
}

pub fn compare(before: Side, after: Side) -> Comparison {
    let [old_sets, new_sets] = [before, after].map(|side| {
        let all = reply_sets(side.run).into_iter();
        Vec::from_iter(all.filter(|set| *set.head.model == *side.model))
    });

    let mut comparison = Comparison::new("pack");
    for pack in &before.run.setup.packs {
        let later = counterpart(pack, &before.run.setup.packs, &after.run.setup.packs);
        let old = Vec::from_iter(old_sets.iter().filter(|set| set.pack.name == pack.name));
        let new = Vec::from_iter(
            new_sets
                .iter()
                .filter(|set| later.is_some_and(|own| own.name == set.pack.name)),
        );

        // One run may differ from the other in its engine settings, or in its condition.
        let in_same_condition = paired(&old, &new, |set| PairingKey {
            group: set.condition.described(),
            name: set.head.axes.to_string(),
        });
        let with_same_settings = paired(&old, &new, |set| PairingKey {
            group: set.head.axes.to_string(),
            name: set.condition.described(),
        });
        let alone = new.first().filter(|_| old.len() == 1 && new.len() == 1);

        for ((old, first), second) in old.iter().zip(in_same_condition).zip(with_same_settings) {
            let partner = first.or(second).or(alone);
            if partner
                .and_then(|new| add_change(&mut comparison, old, new))
                .is_none()
            {
                comparison.add_missing(format!("{} on {}", old.name(), pack.name));
            }
        }
    }
    comparison
}
