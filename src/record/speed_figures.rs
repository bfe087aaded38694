//! The figures that a throughput trial's samples give, and when they are in doubt.

use serde::Serialize;

use super::{Agreement, Measurement, Test};
use crate::stats;

/// A row is noisy when its standard deviation is above this share of its mean.
const NOISY: f64 = 0.05;
/// A row is contended when its threads together had no core for more than this share of its time.
const CONTENDED: f64 = 0.1;
/// Less waiting than this is one turn of another process, and says nothing of the machine.
const LEAST_CONTENTION_NS: u64 = 10_000_000;
/// A broken kernel moves the logits by whole nats. Rounding moves a sound one by less than this many, and by
/// some times what it moves the CPU's, which is far more on some models than on others.
const DIVERGED: f64 = 0.1;
const TIMES_THE_NOISE: f64 = 5.0;

/// Tokens a second over the repetitions of a test.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rate {
    pub mean: Option<f64>,
    pub deviation: Option<f64>,
}

impl Rate {
    /// The deviation as a share of the mean.
    fn spread(self) -> Option<f64> {
        Some(self.deviation? / self.mean?)
    }

    pub fn is_noisy(self) -> Option<bool> {
        Some(self.spread()? > NOISY)
    }
}

fn floats(nanoseconds: &[u64]) -> Vec<f64> {
    nanoseconds.iter().map(|&sample| sample as f64).collect()
}

impl Measurement {
    /// The nanoseconds of each repetition.
    pub fn sample_times(&self) -> Vec<f64> {
        floats(&self.samples_ns)
    }

    pub fn rates(&self, test: &Test) -> Vec<f64> {
        let Some(served) = &self.served else {
            return test.rates(&self.samples_ns);
        };
        let samples = served.tokens.iter().zip(self.sample_times());
        samples
            .map(|(tokens, nanoseconds)| tokens * 1e9 / nanoseconds)
            .collect()
    }

    pub fn rate(&self, test: &Test) -> Rate {
        let rates = self.rates(test);
        Rate {
            mean: stats::mean(&rates),
            deviation: stats::deviation(&rates),
        }
    }

    /// The mean number of the worker's threads that were ready to run and had no core.
    fn threads_waiting(&self) -> f64 {
        self.waited_ns.iter().sum::<u64>() as f64
            / self.samples_ns.iter().sum::<u64>().max(1) as f64
    }

    /// Whether other processes took the cores. It cannot see one that shares a GPU.
    pub fn is_contended(&self) -> Option<bool> {
        let waited: u64 = self.waited_ns.iter().sum();
        (!self.waited_ns.is_empty())
            .then(|| waited >= LEAST_CONTENTION_NS && self.threads_waiting() > CONTENDED)
    }

    pub fn is_disturbed(&self, test: &Test) -> bool {
        self.is_contended() == Some(true) || self.rate(test).is_noisy() == Some(true)
    }

    /// Orders attempts at one test: by their contention if they have any, and then by their spread.
    pub fn disturbance(&self, test: &Test) -> (f64, f64) {
        let contention = if self.is_contended() == Some(true) {
            self.threads_waiting()
        } else {
            0.0
        };
        (contention, self.rate(test).spread().unwrap_or(0.0))
    }

    /// The bytes a second that generating at this rate has to read.
    pub fn bandwidth(&self, test: &Test) -> Option<f64> {
        Some(self.token_bytes? as f64 * self.rate(test).mean?)
    }

    /// Until the first logits. It leaves out loading, tokenizing and sampling.
    pub fn first_token_ms(&self) -> Option<f64> {
        stats::mean(&floats(&self.first_token_ns)).map(|nanoseconds| nanoseconds / 1e6)
    }
}

impl Agreement {
    pub fn diverges(&self) -> bool {
        self.kl
            .is_none_or(|kl| kl > DIVERGED + TIMES_THE_NOISE * self.noise.unwrap_or(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEST: Test = Test {
        n_prompt: 0,
        n_gen: 100,
        n_depth: 0,
        n_streams: 1,
    };

    fn measured(milliseconds: [u64; 2], waited: &[u64]) -> Measurement {
        let nanoseconds = |all: &[u64]| all.iter().map(|time| time * 1_000_000).collect();
        Measurement {
            samples_ns: nanoseconds(&milliseconds),
            waited_ns: nanoseconds(waited),
            ..Measurement::default()
        }
    }

    #[test]
    fn a_steady_trial_is_contended_when_its_threads_had_to_wait() {
        assert_eq!(
            measured([2000, 2000], &[1300, 1300]).is_contended(),
            Some(true)
        );
        assert_eq!(
            measured([2000, 2000], &[30, 50]).is_contended(),
            Some(false)
        );
        assert_eq!(measured([2000, 2000], &[]).is_contended(), None);
    }

    #[test]
    fn attempts_are_ranked_by_disturbance_and_never_by_speed() {
        let slow_and_clean = measured([900, 900], &[0, 0]).disturbance(&TEST);
        let fast_and_noisy = measured([500, 700], &[0, 0]).disturbance(&TEST);
        let steady_and_contended = measured([800, 800], &[400, 400]).disturbance(&TEST);
        assert!(slow_and_clean < fast_and_noisy && fast_and_noisy < steady_and_contended);
    }

    #[test]
    fn the_limit_on_divergence_rises_with_the_cpus_own_noise() {
        let diverges = |kl, noise| {
            Agreement {
                kl,
                same_top_token: 1.0,
                noise,
            }
            .diverges()
        };

        assert!(!diverges(Some(0.3), Some(0.1)) && !diverges(Some(0.05), Some(0.0)));
        assert!(
            diverges(Some(0.3), Some(0.001))
                && diverges(Some(3.0), Some(0.1))
                && diverges(None, Some(0.1))
        );
    }
}
