//! Whether an effective length changed between two runs.

use serde::Serialize;

use super::finding::Finding;
use super::summary::SweepSummary;
use crate::jobs::{Comparison, PairingKey, Standing, both, paired};
use crate::page::Row;

#[derive(Serialize)]
struct Findings<'a> {
    before: &'a Finding,
    after: &'a Finding,
}

/// Only brackets that do not overlap show a change.
fn is_shorter(this: &Finding, other: &Finding) -> bool {
    let fails_at = this.failed.or(this.held.is_none().then_some(this.shortest));
    fails_at
        .zip(other.held)
        .is_some_and(|(failed, held)| failed <= held)
}

pub fn compare(before: &[SweepSummary], after: &[SweepSummary]) -> Comparison {
    let mut comparison = Comparison::new("needle");
    let partners = paired(before, after, |own| PairingKey {
        group: own.task.to_string(),
        name: own.head.axes.to_string(),
    });

    let mut rows = Vec::new();
    for (old, new) in before.iter().zip(partners) {
        let Some(before) = &old.finding else { continue };
        let Some((new, after)) = new.and_then(|new| Some((new, new.finding.as_ref()?))) else {
            comparison.add_missing(format!("the {} finding of {}", old.task, old.title));
            continue;
        };

        let (verdict, standing) = match (is_shorter(after, before), is_shorter(before, after)) {
            (true, _) => ("shorter", Standing::Regressed),
            (_, true) => ("longer", Standing::Held),
            _ => ("no clear difference", Standing::Held),
        };
        let name = format!("{}, {}", both(&old.title, &new.title), old.task);
        rows.push(
            Row::new()
                .left("effective length", &name)
                .left("before", before.brief())
                .left("after", after.brief())
                .left("verdict", verdict),
        );
        comparison.add(name, &Findings { before, after }, verdict, standing);
    }

    comparison.page.table(rows);
    comparison
}
