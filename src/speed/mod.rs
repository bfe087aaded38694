//! Throughput trials: which tests a plan asks for, and the figures that their samples give.

pub mod tune;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::record::{Agreement, Measurement, Test};
use crate::stats;

/// A row is noisy when its standard deviation is above this share of its mean.
const NOISY: f64 = 0.05;
/// A row is contended when its threads together had no core for more than this share of its time.
const CONTENDED: f64 = 0.1;
/// Less waiting than this is one turn of another process, and says nothing of the machine.
const LEAST_CONTENTION_NS: u64 = 10_000_000;
const USUAL_REPETITIONS: u32 = 5;
const MOST_ATTEMPTS: u32 = 3;
/// A broken kernel moves the logits by whole nats. Rounding moves a sound one by less than this many, and by
/// some times what it moves the CPU's, which is far more on some models than on others.
const DIVERGED: f64 = 0.1;
const TIMES_THE_NOISE: f64 = 5.0;

#[derive(Deserialize)]
#[serde(default)]
pub struct Options {
    pub n_prompt: Vec<u32>,
    pub n_gen: Vec<u32>,
    pub pg: Vec<[u32; 2]>,
    pub n_depth: Vec<u32>,
    pub streams: Vec<u32>,
    pub repetitions: Option<u32>,
    pub delay: f64,
    pub no_warmup: bool,
    pub no_verify: bool,
    pub tune: bool,
}

impl Default for Options {
    fn default() -> Self {
        let (n_prompt, n_gen, n_depth, streams) = (vec![512], vec![128], vec![0], vec![1]);
        Options {
            n_prompt,
            n_gen,
            pg: Vec::new(),
            n_depth,
            streams,
            repetitions: None,
            delay: 0.0,
            no_warmup: false,
            no_verify: false,
            tune: false,
        }
    }
}

impl Options {
    pub fn repetitions(&self) -> u32 {
        self.repetitions.unwrap_or(USUAL_REPETITIONS)
    }

    /// The most times that a contended or noisy test is made. `-r` asks for exactly that many repetitions.
    pub fn attempts(&self) -> u32 {
        if self.repetitions.is_some() { 1 } else { MOST_ATTEMPTS }
    }

    /// In llama-bench's order. Streams multiply only the tests that generate.
    pub fn tests(&self) -> Result<Vec<Test>> {
        let shapes = self
            .n_prompt
            .iter()
            .map(|&n| [n, 0])
            .chain(self.n_gen.iter().map(|&n| [0, n]))
            .chain(self.pg.iter().copied());
        let shapes: Vec<[u32; 2]> = shapes.filter(|shape| *shape != [0, 0]).collect();
        ensure!(!shapes.is_empty(), "-p 0 and -n 0 leave no test; give one of them a number of tokens");
        ensure!(
            shapes.len() * self.n_depth.len() * self.streams.len() <= 10_000,
            "the lists make more than 10000 tests; shorten them"
        );
        let mut tests = Vec::new();
        for (&n_depth, &[n_prompt, n_gen]) in
            self.n_depth.iter().flat_map(|depth| shapes.iter().map(move |shape| (depth, shape)))
        {
            for &n_streams in if n_gen == 0 { &[1] } else { self.streams.as_slice() } {
                let test = Test { n_prompt, n_gen, n_depth, n_streams };
                tests.extend((!tests.contains(&test)).then_some(test));
            }
        }
        Ok(tests)
    }
}

pub fn floats(nanoseconds: &[u64]) -> Vec<f64> {
    nanoseconds.iter().map(|&sample| sample as f64).collect()
}

impl Measurement {
    /// Tokens a second in each repetition, over all streams. The depth is left out.
    pub fn rates(&self, test: &Test) -> Vec<f64> {
        let tokens = f64::from(test.n_prompt + test.n_gen) * f64::from(test.n_streams);
        self.samples_ns.iter().map(|&sample| tokens * 1e9 / sample as f64).collect()
    }

    /// The mean of the rates, and their standard deviation.
    pub fn rate(&self, test: &Test) -> (Option<f64>, Option<f64>) {
        let rates = self.rates(test);
        self.reported.map_or_else(
            || (stats::mean(&rates), stats::deviation(&rates)),
            |(mean, deviation)| (Some(mean), deviation),
        )
    }

    pub fn is_noisy(&self, test: &Test) -> Option<bool> {
        let (mean, deviation) = self.rate(test);
        Some(deviation? > NOISY * mean?)
    }

    /// The mean number of the worker's threads that were ready to run and had no core.
    fn threads_waiting(&self) -> f64 {
        self.waited_ns.iter().sum::<u64>() as f64 / self.samples_ns.iter().sum::<u64>().max(1) as f64
    }

    /// Whether other processes took the cores. It cannot see one that shares a GPU.
    pub fn is_contended(&self) -> Option<bool> {
        let waited: u64 = self.waited_ns.iter().sum();
        (!self.waited_ns.is_empty()).then(|| waited >= LEAST_CONTENTION_NS && self.threads_waiting() > CONTENDED)
    }

    pub fn is_disturbed(&self, test: &Test) -> bool {
        self.is_contended() == Some(true) || self.is_noisy(test) == Some(true)
    }

    /// Orders attempts at one test: by their contention if they have any, and then by their spread.
    pub fn disturbance(&self, test: &Test) -> (f64, f64) {
        let (mean, deviation) = self.rate(test);
        let contention = if self.is_contended() == Some(true) { self.threads_waiting() } else { 0.0 };
        (contention, deviation.zip(mean).map_or(0.0, |(deviation, mean)| deviation / mean))
    }

    /// Until the first logits. It leaves out loading, tokenizing and sampling.
    pub fn first_token_ms(&self) -> Option<f64> {
        stats::mean(&floats(&self.first_token_ns)).map(|nanoseconds| nanoseconds / 1e6)
    }
}

impl Agreement {
    pub fn diverges(&self) -> bool {
        self.kl.is_none_or(|kl| kl > DIVERGED + TIMES_THE_NOISE * self.noise.unwrap_or(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEST: Test = Test { n_prompt: 0, n_gen: 100, n_depth: 0, n_streams: 1 };

    fn measured(milliseconds: [u64; 2], waited: &[u64]) -> Measurement {
        let nanoseconds = |all: &[u64]| all.iter().map(|time| time * 1_000_000).collect();
        Measurement { samples_ns: nanoseconds(&milliseconds), waited_ns: nanoseconds(waited), ..Measurement::default() }
    }

    #[test]
    fn a_steady_trial_is_contended_when_its_threads_had_to_wait() {
        assert_eq!(measured([2000, 2000], &[1300, 1300]).is_contended(), Some(true));
        assert_eq!(measured([2000, 2000], &[30, 50]).is_contended(), Some(false));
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
        let diverges = |kl, noise| Agreement { kl, same_top_token: 1.0, noise }.diverges();
        assert!(!diverges(Some(0.3), Some(0.1)) && !diverges(Some(0.05), Some(0.0)));
        assert!(diverges(Some(0.3), Some(0.001)) && diverges(Some(3.0), Some(0.1)) && diverges(None, Some(0.1)));
    }
}
