//! A small sketch of a model's prediction at one place, and the KL divergence of another model from it.
//!
//! The likeliest tokens alone miss about a third of the divergence. So the sketch also has a sample of the rest, drawn
//! in proportion to their probability. The divergence is a sum of p(r - 1 - ln r), with r = q/p. Each such term is
//! small and never negative, so a few samples give a steady figure.

use crate::record::Token;

const TOP: usize = 64;
const SAMPLES: usize = 64;
const TOKEN_BYTES: usize = 3;
const ENTRY_BYTES: usize = TOKEN_BYTES + size_of::<f32>();
/// A model may rule a token out, which would make a logarithm infinite.
const LEAST_LOG: f64 = -80.0;

/// The probabilities that a row of logits stands for.
pub struct Softmax<'a> {
    logits: &'a [f32],
    /// In proportion to the probabilities.
    weights: Vec<f32>,
    total: f64,
    pub likeliest: Token,
}

fn sum(weights: &[f32]) -> f64 {
    weights.iter().copied().map(f64::from).sum()
}

impl<'a> Softmax<'a> {
    /// None if the logits are not numbers.
    pub fn of(logits: &'a [f32]) -> Option<Softmax<'a>> {
        let highest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let weights: Vec<f32> = logits.iter().map(|logit| (logit - highest).exp()).collect();
        let total = sum(&weights);
        let likeliest = logits.iter().position(|&logit| logit == highest)?;

        total.is_finite().then_some(Softmax {
            logits,
            weights,
            total,
            likeliest: likeliest as Token,
        })
    }

    pub fn log_probability(&self, token: Token) -> f64 {
        let logit = |token: Token| f64::from(self.logits[token as usize]);
        (logit(token) - logit(self.likeliest) - self.total.ln()).max(LEAST_LOG)
    }

    fn entry(&self, token: Token) -> Entry {
        Entry {
            token,
            log_probability: self.log_probability(token) as f32,
        }
    }

    /// Likeliest first.
    fn top_tokens(&self) -> Vec<Token> {
        let logit = |token: &Token| self.logits[*token as usize];
        let mut top: Vec<Token> = Vec::with_capacity(TOP + 1);

        for (token, &own) in (0..).zip(self.logits) {
            if top.len() < TOP || own > logit(&top[TOP - 1]) {
                top.insert(top.partition_point(|other| logit(other) >= own), token);
                top.truncate(TOP);
            }
        }
        top
    }

    /// Takes these tokens' weights away, and gives the weight of the rest. Subtracting would lose a small one.
    fn leave_out(&mut self, top: &[Entry]) -> f64 {
        for entry in top {
            self.weights[entry.token as usize] = 0.0;
        }
        sum(&self.weights)
    }

    /// The logarithm of the probability that a weight stands for.
    fn log_share(&self, weight: f64) -> f64 {
        (weight / self.total).ln().max(LEAST_LOG)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub token: Token,
    pub log_probability: f32,
}

#[derive(Debug, PartialEq)]
pub struct Sketch {
    /// Likeliest first.
    top: Vec<Entry>,
    /// Each stands for an equal part of the rest's probability.
    samples: Vec<Entry>,
    log_rest: f32,
}

/// p(r - 1 - ln r), from the logarithms of p and q.
fn term(log_p: f64, log_q: f64) -> f64 {
    let log_ratio = log_q - log_p;
    log_p.exp() * (log_ratio.exp_m1() - log_ratio)
}

impl Sketch {
    pub const BYTES: usize = (TOP + SAMPLES) * ENTRY_BYTES + size_of::<f32>();
    pub const VOCABULARY_SIZES: std::ops::Range<usize> = TOP + 1..1 << (8 * TOKEN_BYTES);

    /// The samples are evenly spaced in the rest's probability. `phase`, from 0 to 1, says where the first lies, and
    /// must vary from place to place.
    pub fn of(mut base: Softmax, phase: f64) -> Sketch {
        let top: Vec<Entry> = base
            .top_tokens()
            .into_iter()
            .map(|token| base.entry(token))
            .collect();
        let rest = base.leave_out(&top);

        let mut samples = Vec::with_capacity(SAMPLES);
        let mut passed = 0.0;
        let place_of = |sample: usize| (sample as f64 + phase) * rest / SAMPLES as f64;
        for (token, &weight) in (0..).zip(&base.weights) {
            passed += f64::from(weight);
            while samples.len() < SAMPLES && passed > place_of(samples.len()) {
                samples.push(base.entry(token));
            }
        }

        // Only a rest with no probability at all leaves samples to fill in, and then they count for nothing.
        samples.resize(SAMPLES, top[TOP - 1]);
        Sketch {
            top,
            samples,
            log_rest: base.log_share(rest) as f32,
        }
    }

    pub fn likeliest(&self) -> Entry {
        self.top[0]
    }

    /// In nats. The rest counts exactly as one lump, and only the divergence within it comes from the samples.
    pub fn divergence_of(&self, mut candidate: Softmax) -> f64 {
        let rest = candidate.leave_out(&self.top);
        let log_rest_p = f64::from(self.log_rest);
        let log_rest_q = candidate.log_share(rest);

        let of_top = |entry: &Entry| {
            term(
                entry.log_probability.into(),
                candidate.log_probability(entry.token),
            )
        };
        let of_sample = |entry: &Entry| {
            let log_p = f64::from(entry.log_probability) - log_rest_p;
            let log_q = candidate.log_probability(entry.token) - log_rest_q;
            term(0.0, log_q - log_p)
        };

        let within_rest = match self.samples[0] == self.top[TOP - 1] {
            true => 0.0,
            false => self.samples.iter().map(of_sample).sum::<f64>() / SAMPLES as f64,
        };
        self.top.iter().map(of_top).sum::<f64>()
            + term(log_rest_p, log_rest_q)
            + log_rest_p.exp() * within_rest
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(Sketch::BYTES);
        bytes.extend(self.log_rest.to_le_bytes());
        for entry in self.top.iter().chain(&self.samples) {
            bytes.extend(&entry.token.to_le_bytes()[..TOKEN_BYTES]);
            bytes.extend(entry.log_probability.to_le_bytes());
        }
        bytes
    }

    /// None if they are no sketch over a vocabulary of this size.
    pub fn from_bytes(bytes: &[u8; Sketch::BYTES], vocabulary_size: usize) -> Option<Sketch> {
        let (log_rest, entries) = bytes.split_first_chunk()?;
        let entry = |&[low, middle, high, a, b, c, d]: &[u8; ENTRY_BYTES]| {
            let token = Token::from_le_bytes([low, middle, high, 0]);
            let log_probability = f32::from_le_bytes([a, b, c, d]);
            let is_sound = (token as usize) < vocabulary_size && log_probability <= 0.0;
            is_sound.then_some(Entry {
                token,
                log_probability,
            })
        };

        let mut top: Vec<Entry> = entries
            .as_chunks()
            .0
            .iter()
            .map(entry)
            .collect::<Option<_>>()?;
        let samples = top.split_off(TOP);
        let log_rest = f32::from_le_bytes(*log_rest);

        let probabilities = top.iter().map(|entry| entry.log_probability.exp());
        let total = probabilities.sum::<f32>() + log_rest.exp();
        ((total - 1.0).abs() < 1e-3).then_some(Sketch {
            top,
            samples,
            log_rest,
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    /// By the definition, over the whole vocabulary.
    fn exact(base: &[f32], candidate: &[f32]) -> f64 {
        let logs = |logits: &[f32]| {
            let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
            Vec::from_iter(logits.iter().map(|&logit| f64::from(logit) - total.ln()))
        };
        let pairs = logs(base).into_iter().zip(logs(candidate));
        pairs.map(|(p, q)| p.exp() * (p - q)).sum()
    }

    fn sketched(base: &[f32], candidate: &[f32], phase: f64) -> f64 {
        let bytes = Sketch::of(Softmax::of(base).unwrap(), phase).to_bytes();
        let sketch = Sketch::from_bytes(&bytes.try_into().unwrap(), base.len()).unwrap();
        sketch.divergence_of(Softmax::of(candidate).unwrap())
    }

    #[test]
    fn the_mean_is_within_two_percent_of_the_exact_one_however_heavy_the_tail_or_the_damage() {
        let mut rng = crate::digest::rng(&1);
        for (steepness, damage) in [(0.8, 0.02), (0.8, 1.0), (1.5, 0.3), (2.5, 0.02), (1.5, 3.0)] {
            let mut truth = 0.0;
            let mut estimate = 0.0;

            for _ in 0..300 {
                // Zipf's law, with the ranks in no order.
                let mut draw = || -steepness * rng.random_range(1.0..2000f32).ln();
                let base: Vec<f32> = (0..2000).map(|_| draw()).collect();
                let moved = |logit: &f32| logit + damage * rng.random_range(-1.0..1.0f32);
                let candidate: Vec<f32> = base.iter().map(moved).collect();

                truth += exact(&base, &candidate);
                estimate += sketched(&base, &candidate, rng.random());
            }
            assert!(
                (estimate / truth - 1.0).abs() < 0.02,
                "{estimate} for {truth}, at {steepness} and {damage}"
            );
        }
    }

    #[test]
    fn shifted_logits_do_not_diverge_even_where_tokens_are_ruled_out() {
        for allowed in [3, 100, 300] {
            let logit = |token: i32| match token < allowed {
                true => (token % 17) as f32,
                false => f32::NEG_INFINITY,
            };
            let base: Vec<f32> = (0..300).map(logit).collect();
            let shifted: Vec<f32> = base.iter().map(|logit| logit + 8.0).collect();
            assert!(sketched(&base, &shifted, 0.5).abs() < 1e-9);
        }
    }

    #[test]
    fn probability_that_escapes_to_a_token_outside_the_sketch_counts_in_full() {
        let base: Vec<f32> = (0..1000).map(|token| -0.2 * token as f32).collect();
        let mut candidate = base.clone();
        candidate[900] = 5.0;

        let ratio = sketched(&base, &candidate, 0.5) / exact(&base, &candidate);
        assert!((ratio - 1.0).abs() < 1e-3, "{ratio}");
    }

    #[test]
    fn garbage_is_neither_a_prediction_nor_a_sketch() {
        assert!(Softmax::of(&[0.0, f32::NAN]).is_none());
        assert!(Softmax::of(&[f32::INFINITY, 0.0]).is_none());
        assert!(Sketch::from_bytes(&[0; Sketch::BYTES], 1000).is_none());
        assert!(Sketch::from_bytes(&[255; Sketch::BYTES], 1000).is_none());
    }
}
