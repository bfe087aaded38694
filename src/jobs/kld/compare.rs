//! Whether a divergence or a perplexity changed between two runs.

use serde::Serialize;

use super::clusters::Mean;
use super::findings::NEAR_THE_FLOOR;
use super::summary::{CandidateSummary, SourceSummary, summaries};
use crate::jobs::{Comparison, PairingKey, Side, Standing, both, paired};
use crate::page::Row;

/// A smaller change is not worth a failed gate, however sure it is.
const LEAST_DIVERGENCE_CHANGE: f64 = 0.05;
const LEAST_PERPLEXITY_CHANGE: f64 = 0.005;

#[derive(Serialize)]
struct Figures {
    measure: &'static str,
    before: f64,
    after: f64,
    p: Option<f64>,
}

#[derive(Clone, Copy)]
struct Measured<'a> {
    summary: &'a SourceSummary<'a>,
    candidate: &'a CandidateSummary<'a>,
}

impl Measured<'_> {
    fn mean(&self) -> Mean {
        self.candidate
            .divergence
            .map_or(self.candidate.perplexity, |own| own.mean)
    }

    /// Why its figure cannot be set against the other's.
    fn mismatch(&self, other: &Measured) -> Option<&'static str> {
        let base = |own: &Measured| {
            own.summary
                .base
                .as_ref()
                .map(|card| card.source_key.clone())
        };
        let mismatches = [
            (base(self) != base(other), "another base"),
            (
                self.candidate.vocabulary != other.candidate.vocabulary,
                "another vocabulary",
            ),
            (
                !self.summary.source.has_passages_of(other.summary.source),
                "other prompts, replies or text",
            ),
            (
                !self.candidate.is_whole || !other.candidate.is_whole,
                "read only in part",
            ),
        ];
        mismatches
            .into_iter()
            .find_map(|(differs, why)| differs.then_some(why))
    }
}

fn of_model<'a>(summaries: &'a [SourceSummary<'a>], label: &str) -> Vec<Measured<'a>> {
    let mut all = Vec::new();
    for summary in summaries {
        let own = summary
            .candidates
            .iter()
            .filter(|own| *own.head.model == *label && !own.is_reused);
        all.extend(own.map(|candidate| Measured { summary, candidate }));
    }
    all
}

/// With the p-value, if the two could be compared.
fn verdict(old: &Measured, new: &Measured) -> (String, Standing, Option<f64>) {
    let ratio = new.candidate.losses.over(&old.candidate.losses);
    let (None, Some(ratio)) = (old.mismatch(new), ratio) else {
        let why = old.mismatch(new).unwrap_or("no passage in common");
        return (format!("not comparable: {why}"), Standing::Regressed, None);
    };

    let floor = old
        .summary
        .noise_floor
        .unwrap_or(0.0)
        .max(new.summary.noise_floor.unwrap_or(0.0));
    let is_material = match new.candidate.divergence {
        Some(_) => {
            (ratio.times.value - 1.0).abs() > LEAST_DIVERGENCE_CHANGE
                && old.mean().value.max(new.mean().value) > NEAR_THE_FLOOR * floor
        }
        None => (ratio.times.value - 1.0).abs() * old.mean().value.ln() > LEAST_PERPLEXITY_CHANGE,
    };

    let (words, standing) = match (is_material && ratio.p < 0.05, ratio.times.value > 1.0) {
        (true, true) => ("worse", Standing::Regressed),
        (true, false) => ("better", Standing::Held),
        (false, _) => ("no clear difference", Standing::Held),
    };
    (words.to_owned(), standing, Some(ratio.p))
}

pub fn compare(before: Side, after: Side) -> Comparison {
    let [earlier, later] = [before.run, after.run].map(summaries);
    let olds = of_model(&earlier, before.model);
    let news = of_model(&later, after.model);
    let partners = paired(&olds, &news, |own| PairingKey {
        group: own.summary.source.name.clone(),
        name: own.candidate.head.axes.to_string(),
    });

    let mut comparison = Comparison::new("kld");
    let mut rows = Vec::new();
    for (old, new) in olds.iter().zip(partners) {
        let measure = if old.candidate.divergence.is_some() {
            "KLD"
        } else {
            "perplexity"
        };
        let source = &old.summary.source.name;
        let Some(new) = new else {
            comparison.add_missing(format!(
                "the {measure} of {} on {source}",
                old.candidate.title
            ));
            continue;
        };

        let (verdict, standing, p) = verdict(old, new);
        let name = format!(
            "{} on {source}",
            both(&old.candidate.title, &new.candidate.title)
        );
        rows.push(
            Row::new()
                .left(measure, &name)
                .right("before", old.mean().field())
                .right("after", new.mean().field())
                .left("verdict", &verdict),
        );

        let figures = Figures {
            measure,
            before: old.mean().value,
            after: new.mean().value,
            p,
        };
        comparison.add(name, &figures, verdict, standing);
    }

    comparison.page.table(rows);
    comparison
}
