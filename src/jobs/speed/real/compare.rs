//! Whether real replies came faster or slower in a later run.

use super::section::{method, times};
use super::summary::{RealSummary, summaries};
use crate::jobs::speed::compare::{LEAST_CHANGE, Verdict};
use crate::jobs::{Comparison, PairingKey, Side, Standing, paired};
use crate::page::Row;

fn of_model<'a>(side: Side<'a>) -> Vec<RealSummary<'a>> {
    let mut all = summaries(side.run.state.results());
    all.retain(|own| *own.first().head.model == *side.model);
    all
}

pub fn add_changes(comparison: &mut Comparison, before: Side, after: Side) {
    let [old, new] = [before, after].map(of_model);
    let partners = paired(&old, &new, |own| PairingKey {
        group: format!(
            "{} {} {:?}",
            own.kind,
            own.first().streams,
            own.first().effort
        ),
        name: own.first().head.axes.to_string(),
    });

    let mut rows = Vec::new();
    for (old, new) in old.iter().zip(partners) {
        let name = format!(
            "{} on {}, drafting {}",
            before.run.title(&old.first().head),
            old.kind,
            method(old)
        );
        let Some((new, ratio)) = new.and_then(|new| Some((new, new.rate_over(old)?))) else {
            comparison.add_missing(name);
            continue;
        };

        let verdict = match ratio {
            _ if old.is_contended().max(new.is_contended()) == Some(true) => Verdict::Contended,
            _ if (ratio.value - 1.0).abs() < LEAST_CHANGE
                || (ratio.low..=ratio.high).contains(&1.0) =>
            {
                Verdict::Noise
            }
            _ if ratio.value > 1.0 => Verdict::Faster,
            _ => Verdict::Slower,
        };
        let may_be_slower = verdict == Verdict::Contended
            && (old.is_contended() == Some(true) || ratio.value <= 1.0 - LEAST_CHANGE);
        let standing = if verdict == Verdict::Slower || may_be_slower {
            Standing::Regressed
        } else {
            Standing::Held
        };

        rows.push(
            Row::new()
                .left("real prompts", &name)
                .right("times as fast", times(ratio))
                .left("verdict", verdict.to_string()),
        );
        comparison.add(name, &ratio, verdict, standing);
    }
    comparison.page.table(rows);
}
