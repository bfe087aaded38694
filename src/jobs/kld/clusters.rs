//! Means over tokens, with intervals that take a case or a chunk as the unit. Its tokens are far from independent.

use std::collections::BTreeMap;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::page::Field;
use crate::stats::Estimate;

/// Added for each token, so that a model which is the base's equal still has a logarithm.
const TINY: f64 = 1e-12;

#[derive(Clone, Copy, Default)]
struct Cluster {
    sum: f64,
    tokens: f64,
}

/// Sums of a figure that is never negative, by the name of their case or chunk.
#[derive(Clone, Default)]
pub struct Clusters<'a>(BTreeMap<&'a str, Cluster>);

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mean {
    pub value: f64,
    /// At 95%. One cluster gives none.
    pub interval: Option<(f64, f64)>,
}

/// How many times one mean is another, over the clusters that both have.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ratio {
    pub times: Mean,
    pub p: f64,
}

/// Three digits that count, down to a millionth.
pub fn figure(value: f64) -> String {
    let decimals = 2.0 - value.max(TINY).log10().floor();
    format!("{value:.*}", decimals.clamp(0.0, 6.0) as usize)
}

impl Mean {
    /// An increasing function of it.
    pub fn map(self, change: impl Fn(f64) -> f64) -> Mean {
        Mean {
            value: change(self.value),
            interval: self.interval.map(|(low, high)| (change(low), change(high))),
        }
    }

    pub fn shown(self, show: impl Fn(f64) -> String) -> Field {
        let interval = self
            .interval
            .map(|(low, high)| format!(" ({}–{})", show(low), show(high)));
        Field::figure(self.value, show(self.value) + &interval.unwrap_or_default())
    }

    pub fn field(self) -> Field {
        self.shown(figure)
    }

    pub fn estimate(self) -> Estimate {
        let (low, high) = self.interval.unwrap_or((self.value, self.value));
        Estimate {
            value: self.value,
            low,
            high,
        }
    }
}

/// `influences` are each cluster's pull on the logarithm of `value`. Sums that are so skewed are nearer to normal on
/// that scale, and the interval stays above 0.
fn with_interval(value: f64, influences: &[f64]) -> Ratio {
    let count = influences.len() as f64;
    let squares: f64 = influences.iter().map(|own| own * own).sum();
    let error = (squares * count / (count - 1.0)).sqrt();

    let student = StudentsT::new(0.0, 1.0, count - 1.0).ok();
    let spread = student.map(|student| (student.inverse_cdf(0.975) * error).exp());
    let p = match student {
        Some(student) if error > 0.0 => 2.0 * student.sf(value.ln().abs() / error),
        Some(_) if value != 1.0 => 0.0,
        _ => 1.0,
    };

    Ratio {
        times: Mean {
            value,
            interval: spread.map(|spread| (value / spread, value * spread)),
        },
        p,
    }
}

/// The mean, and each cluster's pull on its logarithm.
fn influences(clusters: &[Cluster]) -> (f64, Vec<f64>) {
    let sum: f64 = clusters.iter().map(|own| own.sum).sum();
    let tokens: f64 = clusters.iter().map(|own| own.tokens).sum();
    let pulls = clusters
        .iter()
        .map(|own| own.sum / sum - own.tokens / tokens);
    (sum / tokens, pulls.collect())
}

impl<'a> Clusters<'a> {
    pub fn add(&mut self, name: &'a str, sum: f64, tokens: usize) {
        let cluster = self.0.entry(name).or_default();
        cluster.sum += sum.max(0.0) + TINY * tokens as f64;
        cluster.tokens += tokens as f64;
    }

    pub fn tokens(&self) -> usize {
        self.0.values().map(|own| own.tokens as usize).sum()
    }

    /// Over all the tokens. None if there are none.
    pub fn mean(&self) -> Option<Mean> {
        let (value, pulls) = influences(&Vec::from_iter(self.0.values().copied()));
        (!self.0.is_empty()).then(|| with_interval(value, &pulls).times)
    }

    /// None if they have no cluster in common.
    pub fn over(&self, other: &Clusters) -> Option<Ratio> {
        let common = self
            .0
            .iter()
            .filter_map(|(name, own)| Some((*own, *other.0.get(name)?)));
        let (above, below): (Vec<Cluster>, Vec<Cluster>) = common.unzip();

        let (upper, upper_pulls) = influences(&above);
        let (lower, lower_pulls) = influences(&below);
        let pulls = Vec::from_iter(upper_pulls.iter().zip(lower_pulls).map(|(a, b)| a - b));
        (!pulls.is_empty()).then(|| with_interval(upper / lower, &pulls))
    }
}

/// Between the two nearest values, as llama-perplexity takes it. `sorted` is not empty.
pub fn percentile(sorted: &[f32], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let [below, above] =
        [place.floor(), place.ceil()].map(|index| f64::from(sorted[index as usize]));
    below + place.fract() * (above - below)
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    /// Clusters whose true mean is 1, and whose tokens rise and fall together.
    fn drawn<'a>(names: &'a [String], rng: &mut impl Rng) -> Clusters<'a> {
        let mut clusters = Clusters::default();
        for name in names {
            let tokens = rng.random_range(20..400);
            let level = -(rng.random::<f64>().ln() + rng.random::<f64>().ln()) / 2.0;
            clusters.add(name, level * tokens as f64, tokens);
        }
        clusters
    }

    #[test]
    fn intervals_cover_the_truth_and_equals_are_seldom_told_apart() {
        let names = Vec::from_iter((0..40).map(|number| number.to_string()));
        let mut rng = crate::digest::rng(&0);
        let mut covered = 0;
        let mut told_apart = 0;

        for _ in 0..1000 {
            let one = drawn(&names, &mut rng);
            let (low, high) = one.mean().unwrap().interval.unwrap();
            covered += u32::from((low..high).contains(&1.0));
            told_apart += u32::from(one.over(&drawn(&names, &mut rng)).unwrap().p < 0.05);
        }

        assert!((920..=980).contains(&covered), "{covered}");
        assert!(told_apart <= 75, "{told_apart}");
    }

    #[test]
    fn pairing_finds_a_gap_that_the_intervals_alone_would_hide() {
        let mut one = Clusters::default();
        let mut other = Clusters::default();
        for (name, sum, factor) in [
            ("a", 1.0, 1.09),
            ("b", 9.0, 1.1),
            ("c", 4.0, 1.11),
            ("d", 2.0, 1.1),
        ] {
            one.add(name, sum, 10);
            other.add(name, sum * factor, 10);
        }

        let ratio = other.over(&one).unwrap();
        assert!(other.mean().unwrap().value < one.mean().unwrap().interval.unwrap().1);
        assert!(ratio.p < 0.001 && (ratio.times.value - 17.63 / 16.0).abs() < 1e-9);
        assert_eq!(one.over(&one).unwrap().p, 1.0);
    }

    #[test]
    fn one_cluster_has_no_interval() {
        let mut one = Clusters::default();
        one.add("a", 5.0, 10);
        assert!(one.mean().unwrap().interval.is_none());
        assert_eq!(percentile(&[1.0, 2.0, 4.0], 0.75), 3.0);
    }
}
