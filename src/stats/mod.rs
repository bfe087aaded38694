//! Intervals and tests. The unit is always the case: its trials are averaged first.

pub mod sequential;
#[cfg(test)]
mod tests;

use serde::Serialize;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal, StudentsT};

/// The normal quantile for a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;
/// The normal quantile for a power of 80%.
const Z_POWER: f64 = 0.841_621_233_572_914;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// Whether its value is at least `bar`, rounding aside.
    pub fn reaches(self, bar: f64) -> bool {
        self.value >= bar - 1e-9
    }
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The sample standard deviation; one value has none.
pub fn deviation(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    Some(
        (values
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f64>()
            / (values.len() - 1) as f64)
            .sqrt(),
    )
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// Wilson's interval for a share among `n` independent units.
pub fn wilson(share: f64, n: usize) -> Estimate {
    let n = n as f64;
    let centre = share + Z * Z / (2.0 * n);
    let spread = Z * (share * (1.0 - share) / n + Z * Z / (4.0 * n * n)).sqrt();
    let scale = 1.0 + Z * Z / n;
    Estimate {
        value: share,
        low: ((centre - spread) / scale).clamp(0.0, share),
        high: ((centre + spread) / scale).clamp(share, 1.0),
    }
}

/// The mean of per-case shares. More trials never narrow the interval, since they add no cases.
pub fn rate(per_case: &[f64]) -> Option<Estimate> {
    mean(per_case).map(|share| wilson(share, per_case.len()))
}

/// The upper limit of `a - factor * b` for independent shares, by Newcombe's method.
pub fn upper_difference(a: Estimate, b: Estimate, factor: f64) -> f64 {
    a.value - factor * b.value + (a.high - a.value).hypot(factor * (b.value - b.low))
}

/// The chance that at least one of `k` trials passes, without bias, from `passes` among `trials`.
pub fn pass_at_k(trials: usize, passes: usize, k: usize) -> f64 {
    1.0 - (0..k)
        .map(|drawn| (trials - passes).saturating_sub(drawn) as f64 / (trials - drawn) as f64)
        .product::<f64>()
}

/// The chance of a sum at least this far from zero, if each case could as well have moved the other way.
/// With one trial a case, this is McNemar's exact test.
fn sign_flip_test(differences: &[f64]) -> f64 {
    // Shares of up to eight trials, or ten, are whole numbers of these steps.
    let steps: Vec<i64> = differences
        .iter()
        .map(|d| (d * 840.0).round() as i64)
        .filter(|&step| step != 0)
        .collect();

    let [up, down] = [1, -1].map(|sign| {
        steps
            .iter()
            .map(|step| (sign * step).max(0) as usize)
            .sum::<usize>()
    });

    let tail = if steps.iter().all(|step| step.abs() == steps[0].abs()) {
        let fewer = up.min(down) / steps.first().map_or(1, |step| step.unsigned_abs() as usize);
        Binomial::new(0.5, steps.len() as u64).map_or(1.0, |coin| coin.cdf(fewer as u64))
    } else if steps.len() <= 200 {
        // The chance of each total of the steps that go one way, as far as the smaller observed total.
        let mut chances = vec![0.0; up.min(down) + 1];
        chances[0] = 1.0;
        for size in steps.iter().map(|step| step.unsigned_abs() as usize) {
            for total in (0..chances.len()).rev() {
                chances[total] = (chances[total]
                    + total.checked_sub(size).map_or(0.0, |rest| chances[rest]))
                    / 2.0;
            }
        }

        chances.iter().sum()
    } else {
        Normal::standard().sf(up.abs_diff(down) as f64
            / steps
                .iter()
                .map(|&step| (step * step) as f64)
                .sum::<f64>()
                .sqrt())
    };

    (2.0 * tail).min(1.0)
}

/// How the number of cases was settled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stopping {
    Beforehand,
    /// By a race, which looked at the scores.
    Early,
}

impl Stopping {
    pub fn rate(self, per_case: &[f64]) -> Option<Estimate> {
        match self {
            Stopping::Beforehand => rate(per_case),
            Stopping::Early => {
                sequential::rate(&Vec::from_iter(per_case.iter().map(|&share| (share, 1.0))))
            }
        }
    }

    /// For a share among so many independent units, which must be one or more.
    pub fn share(self, share: f64, units: usize) -> Estimate {
        let whole = (share * units as f64).round() as usize;
        let outcomes = Vec::from_iter((0..units).map(|unit| f64::from(unit < whole)));
        match self.rate(&outcomes).filter(|_| self == Stopping::Early) {
            Some(own) => Estimate {
                value: share,
                low: own.low.min(share),
                high: own.high.max(share),
            },
            None => wilson(share, units),
        }
    }

    pub fn paired(self, differences: &[f64]) -> Option<Paired> {
        match self {
            Stopping::Beforehand => Paired::of(differences),
            Stopping::Early => sequential::paired(differences),
        }
    }
}

/// A comparison of two sets of replies to the same cases.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Paired {
    pub cases: usize,
    pub gain: Estimate,
    pub p: f64,
    /// The gain that this many cases would show four times in five.
    pub detectable: f64,
}

impl Paired {
    pub fn of(differences: &[f64]) -> Option<Paired> {
        let gain = mean(differences)?;
        let p = sign_flip_test(differences);

        // Bonett and Price add one case that gains and one that loses, so agreement never gives zero width.
        let n = differences.len() as f64 + 2.0;
        let centre = differences.iter().sum::<f64>() / n;
        let error =
            (((differences.iter().map(|d| d * d).sum::<f64>() + 2.0) / n - centre * centre) / n)
                .sqrt();
        let gain = Estimate {
            value: gain,
            low: (centre - Z * error).clamp(-1.0, gain),
            high: (centre + Z * error).clamp(gain, 1.0),
        };

        // The exact test needs six cases to move one way, and eight expected give that four times in five.
        let detectable = ((Z + Z_POWER) * error)
            .max(8.0 / differences.len() as f64)
            .min(1.0);
        Some(Paired {
            cases: differences.len(),
            gain,
            p,
            detectable,
        })
    }

    pub fn is_gain(&self) -> bool {
        self.p < 0.05 && self.gain.value > 0.0
    }

    pub fn is_loss(&self) -> bool {
        self.p < 0.05 && self.gain.value < 0.0
    }
}

/// Holm's correction: p-values that keep the chance of any false finding among them all at their level.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter(0..p_values.len());
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));

    let mut corrected = vec![0.0; p_values.len()];
    let mut highest: f64 = 0.0;
    for (rank, index) in order.into_iter().enumerate() {
        highest = highest.max((p_values.len() - rank) as f64 * p_values[index]);
        corrected[index] = highest.min(1.0);
    }
    corrected
}

/// The gap that is looked for between two that tie.
pub const GAP_OF_A_TIE: f64 = 0.05;

/// About how many more cases would make the gap of these paired `differences` clear four times in five, as one of
/// so many `comparisons`. It is rounded up to two digits.
pub fn further_cases(differences: &[f64], comparisons: usize) -> usize {
    let cases = differences.len() as f64;
    let observed = mean(differences).unwrap_or(0.0).abs();
    let gap = if observed < 1e-12 {
        GAP_OF_A_TIE
    } else {
        observed
    };
    let level = 0.05 / comparisons as f64;

    // Connor's formula for McNemar's test. The last term allows for the test's being exact.
    let discordance = (differences.iter().map(|d| d * d).sum::<f64>() / cases).max(gap);
    let z = Normal::standard().inverse_cdf(1.0 - level / 2.0);
    let spread = z * discordance.sqrt() + Z_POWER * (discordance - gap * gap).max(0.0).sqrt();
    let needed = (spread / gap).powi(2) + 1.0 / gap;

    let more = (needed - cases).max(1.0).ceil();
    let step = 10f64.powf((more.log10().floor() - 1.0).max(0.0));
    ((more / step).ceil() * step) as usize
}

/// The geometric mean of paired ratios, with Student's 95% interval. One ratio says nothing of its own error, so its
/// interval is as wide as can be.
pub fn mean_ratio(ratios: &[f64]) -> Option<Estimate> {
    let logarithms = Vec::from_iter(ratios.iter().map(|ratio| ratio.ln()));
    let centre = mean(&logarithms)?;
    let count = ratios.len() as f64;

    let spread = deviation(&logarithms).and_then(|deviation| {
        Some(
            StudentsT::new(0.0, 1.0, count - 1.0)
                .ok()?
                .inverse_cdf(0.975)
                * deviation
                / count.sqrt(),
        )
    });
    let spread = spread.unwrap_or(f64::INFINITY);
    Some(Estimate {
        value: centre.exp(),
        low: (centre - spread).exp(),
        high: (centre + spread).exp(),
    })
}

/// What Welch's test needs of a sample.
#[derive(Clone, Copy)]
pub struct Spread {
    pub mean: f64,
    pub deviation: f64,
    pub count: usize,
}

impl Spread {
    pub fn of(samples: &[f64]) -> Option<Spread> {
        Some(Spread {
            mean: mean(samples)?,
            deviation: deviation(samples)?,
            count: samples.len(),
        })
    }

    /// The two-sided p-value of Welch's t-test.
    pub fn welch(self, other: Spread) -> Option<f64> {
        let variance_of_mean = |own: Spread| own.deviation.powi(2) / own.count as f64;
        let variance = variance_of_mean(self) + variance_of_mean(other);

        let weight = |own: Spread| variance_of_mean(own).powi(2) / (own.count - 1) as f64;
        let freedom = variance.powi(2) / (weight(self) + weight(other));

        let t = (self.mean - other.mean).abs() / variance.sqrt();
        Some(2.0 * StudentsT::new(0.0, 1.0, freedom).ok()?.sf(t))
    }
}

/// For each pair of merits, whether no other is as good in both and better in one.
pub fn frontier(merits: &[(f64, f64)]) -> Vec<bool> {
    let beats =
        |other: &(f64, f64), own: &(f64, f64)| other.0 >= own.0 && other.1 >= own.1 && other != own;
    merits
        .iter()
        .map(|own| !merits.iter().any(|other| beats(other, own)))
        .collect()
}
