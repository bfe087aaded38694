//! Tests and intervals that stay valid however often they are looked at.
//!
//! Each bets against a claim, case by case. If the claim is true the bets are fair at best, and then the chance that
//! the capital ever grows to `1 / risk` is at most `risk`. That is Ville's inequality.

use super::{Estimate, Paired};

/// The capital is split evenly over bets of these shares of the most that could be lost.
const STAKES: [f64; 7] = [0.03, 0.08, 0.18, 0.3, 0.45, 0.65, 0.85];
const BISECTIONS: usize = 30;

#[derive(Clone, Copy)]
pub enum Population {
    /// The claim is about the whole of so many values, which are seen in a random order.
    Of(usize),
    /// It is about all the work that the cases stand for.
    Endless,
}

/// Whether the values so far show that their mean over the population is above 0. None can be below `floor`.
pub fn is_clearly_positive(
    values: impl IntoIterator<Item = f64>,
    floor: f64,
    population: Population,
    risk: f64,
) -> bool {
    let mut capitals = [1.0; STAKES.len()];
    let mut sum = 0.0;

    for (seen, value) in values.into_iter().enumerate() {
        // The highest mean that the unseen values can have, if the whole is not positive.
        let fair = match population {
            Population::Of(all) => -sum / (all - seen) as f64,
            Population::Endless => 0.0,
        };
        sum += value;

        let room = fair - floor;
        if room <= 0.0 {
            if value > fair + 1e-9 {
                return true;
            }
            continue;
        }

        for (capital, stake) in capitals.iter_mut().zip(STAKES) {
            *capital *= 1.0 + stake * (value - fair) / room;
        }
        if capitals.iter().sum::<f64>() * risk >= STAKES.len() as f64 {
            return true;
        }
    }
    false
}

/// The final capital of a bet that the mean is above `level`, from a start of 1. It is the same in any order.
fn winnings(cases: &[(f64, f64)], level: f64) -> f64 {
    let heaviest = cases.iter().map(|(_, weight)| *weight).fold(0.0, f64::max);
    let capital = |stake: f64| {
        let gain = |(score, weight): &(f64, f64)| {
            (stake * weight / heaviest * (score - level) / level).ln_1p()
        };
        cases.iter().map(gain).sum::<f64>().exp()
    };
    STAKES.map(capital).iter().sum::<f64>() / STAKES.len() as f64
}

fn lower_limit(cases: &[(f64, f64)], mean: f64) -> f64 {
    let mut refuted = 0.0;
    let mut possible = mean;
    for _ in 0..BISECTIONS {
        let middle = (refuted + possible) / 2.0;
        if middle > 0.0 && winnings(cases, middle) * 0.025 >= 1.0 {
            refuted = middle;
        } else {
            possible = middle;
        }
    }
    refuted
}

/// The mean of scores from 0 to 1, each with its weight, and a 95% interval that holds whenever the cases stopped.
pub fn rate(cases: &[(f64, f64)]) -> Option<Estimate> {
    let weights: f64 = cases.iter().map(|(_, weight)| weight).sum();
    let value = cases
        .iter()
        .map(|(score, weight)| score * weight)
        .sum::<f64>()
        / weights;
    let mirrored = Vec::from_iter(cases.iter().map(|&(score, weight)| (1.0 - score, weight)));

    (!cases.is_empty()).then(|| Estimate {
        value,
        low: lower_limit(cases, value),
        high: 1.0 - lower_limit(&mirrored, 1.0 - value),
    })
}

/// [`Paired::of`], with an interval and a p-value that hold whenever the cases stopped.
pub fn paired(differences: &[f64]) -> Option<Paired> {
    let as_scores = |sign: f64| {
        Vec::from_iter(
            differences
                .iter()
                .map(|own| ((1.0 + sign * own) / 2.0, 1.0)),
        )
    };
    let [gains, losses] = [1.0, -1.0].map(as_scores);
    let Estimate { low, high, .. } = rate(&gains)?;
    let usual = Paired::of(differences)?;

    Some(Paired {
        gain: Estimate {
            low: 2.0 * low - 1.0,
            high: 2.0 * high - 1.0,
            ..usual.gain
        },
        p: (2.0 / winnings(&gains, 0.5).max(winnings(&losses, 0.5))).min(1.0),
        ..usual
    })
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use rand::seq::SliceRandom;

    use super::*;

    #[test]
    fn a_gain_is_seldom_claimed_between_equals_however_often_one_looks() {
        let mut rng = digest::rng(&"a fair pack");
        let mut ever_differs = || {
            let differences = Vec::from_iter((0..200).map(|_| f64::from(rng.random_range(-1..=1))));
            (1..=20).any(|look| paired(&differences[..10 * look]).unwrap().p < 0.05)
        };
        assert!((0..100).filter(|_| ever_differs()).count() <= 5);

        let clear = paired(&[[1.0; 20], [0.0; 20]].concat()).unwrap();
        assert!(clear.is_gain() && 0.0 < clear.gain.low && clear.gain.value == 0.5);
    }
    use crate::digest;

    #[test]
    fn a_true_claim_is_seldom_refuted_though_it_is_looked_at_after_every_case() {
        let mut rng = digest::rng(&"a fair pack");
        let mut values = Vec::from_iter((0..400).map(|case| if case < 280 { 0.3 } else { -0.7 }));

        let mut is_refuted = || {
            values.shuffle(&mut rng);
            is_clearly_positive(
                values[..399].iter().copied(),
                -0.7,
                Population::Of(400),
                0.05,
            )
        };
        let refuted = (0..2000).filter(|_| is_refuted()).count();
        assert!((1..=100).contains(&refuted), "{refuted}");
    }

    #[test]
    fn an_interval_covers_the_truth_though_the_cases_stop_when_they_look_best() {
        let mut rng = digest::rng(&"stopping when ahead");
        let mut misses = 0;

        for _ in 0..400 {
            let cases = Vec::from_iter((0..200).map(|_| (f64::from(rng.random_bool(0.6)), 1.0)));
            let lead = |count: &usize| {
                let passes: f64 = cases[..*count].iter().map(|(score, _)| score).sum();
                (passes - 0.6 * *count as f64) / (*count as f64).sqrt()
            };
            let best = (10..=200)
                .step_by(10)
                .max_by(|a, b| lead(a).total_cmp(&lead(b)))
                .unwrap();

            let found = rate(&cases[..best]).unwrap();
            misses += usize::from(!(found.low..=found.high).contains(&0.6));
        }
        assert!(misses <= 20, "{misses}");
    }

    #[test]
    fn one_failure_shows_that_a_perfect_score_is_out_of_reach() {
        assert!(is_clearly_positive(
            [0.0, 1.0],
            0.0,
            Population::Of(100),
            0.01
        ));
        assert!(!is_clearly_positive(
            [0.0, 0.0],
            0.0,
            Population::Of(100),
            0.01
        ));
    }
}
