//! Whether a rate changed between two runs by more than noise.

use serde::Serialize;

use super::timing::{Doubt, Timing};
use crate::jobs::{Comparison, PairingKey, Standing, both, paired};
use crate::page::{Field, Row};
use crate::stats::Spread;
use crate::words::words;

/// Repetitions in one run vary less than runs do, so a change in speed must also be this large.
pub const LEAST_CHANGE: f64 = 0.05;

words!(Verdict {
    Contended = "cannot tell: contended",
    TooFewRepetitions = "too few repetitions to tell",
    Noise = "within the noise",
    Faster = "clearly faster",
    Slower = "clearly slower",
});

#[derive(Serialize)]
struct RateChange {
    before: Option<f64>,
    after: Option<f64>,
    p: Option<f64>,
}

impl RateChange {
    fn share(&self) -> f64 {
        self.after
            .zip(self.before)
            .map_or(0.0, |(after, before)| after / before - 1.0)
    }

    fn verdict(&self) -> Verdict {
        match self.p {
            None => Verdict::TooFewRepetitions,
            Some(p) if p >= 0.05 || self.share().abs() < LEAST_CHANGE => Verdict::Noise,
            Some(_) if self.share() > 0.0 => Verdict::Faster,
            Some(_) => Verdict::Slower,
        }
    }
}

/// llama-bench's tables and CSV do not count the repetitions, so its default is taken.
fn spread(timing: &Timing) -> Option<Spread> {
    const USUAL_REPETITIONS: usize = 5;
    if !timing.samples.is_empty() {
        return Spread::of(&timing.samples);
    }
    Some(Spread {
        mean: timing.rate.mean?,
        deviation: timing.rate.deviation?,
        count: USUAL_REPETITIONS,
    })
}

pub fn compare(before: &[Timing], after: &[Timing]) -> Comparison {
    let mut comparison = Comparison::new("speed");
    let partners = paired(before, after, |own| PairingKey {
        group: own.test.to_string(),
        name: own.title.trim_start_matches(&own.model.name).to_owned(),
    });

    let mut rows = Vec::new();
    for (old, new) in before.iter().zip(partners) {
        let Some(new) = new else {
            comparison.add_missing(format!("{} {}", old.title, old.test));
            continue;
        };

        let p = spread(old)
            .zip(spread(new))
            .and_then(|(old, new)| old.welch(new));
        let change = RateChange {
            before: old.rate.mean,
            after: new.rate.mean,
            p,
        };
        let is_contended = old.has(Doubt::Contended) || new.has(Doubt::Contended);
        let verdict = if is_contended {
            Verdict::Contended
        } else {
            change.verdict()
        };

        // Contention only slows a test, so it can hide a change in one direction and feign one in the other.
        let may_be_slower =
            old.has(Doubt::Contended) || (is_contended && change.share() <= -LEAST_CHANGE);
        let standing = if verdict == Verdict::Slower || may_be_slower {
            Standing::Regressed
        } else {
            Standing::Held
        };

        let name = format!("{} {}", both(&old.title, &new.title), old.test);
        let marked = |timing: &Timing| timing.rate_field().followed_by(timing.marks());
        rows.push(
            Row::new()
                .left("speed", &name)
                .right("t/s before", marked(old))
                .right("after", marked(new))
                .right("change", Field::change(change.share()))
                .left("verdict", verdict.to_string()),
        );
        comparison.add(name, &change, verdict, standing);
    }

    comparison.page.table(rows);
    comparison
}
