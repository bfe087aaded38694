//! Throughput trials: which tests a plan asks for, and the figures that their samples give.

pub mod tune;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::record::{Agreement, Measurement, Test};
use crate::stats;

/// A row is noisy when its standard deviation is above this share of its mean.
const NOISY: f64 = 0.05;
/// Rounding moves a sound back end by a few thousandths of a nat; a broken kernel moves it by whole ones.
const DIVERGED: f64 = 0.1;

#[derive(Deserialize)]
#[serde(default)]
pub struct Options {
    pub n_prompt: Vec<u32>,
    pub n_gen: Vec<u32>,
    pub pg: Vec<[u32; 2]>,
    pub n_depth: Vec<u32>,
    pub streams: Vec<u32>,
    pub repetitions: u32,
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
            repetitions: 5,
            delay: 0.0,
            no_warmup: false,
            no_verify: false,
            tune: false,
        }
    }
}

impl Options {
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

    /// Until the first logits. It leaves out loading, tokenizing and sampling.
    pub fn first_token_ms(&self) -> Option<f64> {
        stats::mean(&floats(&self.first_token_ns)).map(|nanoseconds| nanoseconds / 1e6)
    }
}

impl Agreement {
    pub fn diverges(&self) -> bool {
        self.kl.is_none_or(|kl| kl > DIVERGED)
    }
}
