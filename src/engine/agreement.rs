//! Checks that two ways of computing give the same logits: a device and the CPU, or a batch and one stream.

use std::rc::Rc;

use anyhow::Result;

use super::context::{Chunk, Context, Logits};
use super::model::{Load, Model};
use super::shape::Shape;
use super::weights::{Fitting, Weights};
use crate::engine::vocab::Vocab;
use crate::options::{CacheType, Devices};
use crate::options::{Flash, Offload, Settings};
use crate::record::{Agreement, Token};

/// The end of the text goes in one token at a time, since devices have other kernels for that.
const SINGLE_TOKENS: usize = 16;
/// The CPU's second reading of the text comes in chunks of this many tokens.
const OTHER_CHUNK: usize = 23;

/// The CPU's logits, which are computed once for each pair of cache types.
#[derive(Default)]
pub struct References(Vec<Reference>);

struct Reference {
    cache_types: [CacheType; 2],
    rows: Vec<Vec<f32>>,
    /// How far the CPU moves them by itself, when it adds in another order.
    noise: Option<f64>,
}

fn log_probabilities(logits: &[f32]) -> Vec<f64> {
    let top = f64::from(logits.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let total = logits
        .iter()
        .map(|&logit| (f64::from(logit) - top).exp())
        .sum::<f64>()
        .ln();

    logits
        .iter()
        .map(|&logit| f64::from(logit) - top - total)
        .collect()
}

/// The logits at the last positions. What comes before them is fed in chunks of `chunk`.
fn predictions(
    model: &Rc<Model>,
    settings: &Settings,
    tokens: &[Token],
    chunk: usize,
) -> Result<Vec<Vec<f32>>> {
    let mut context = Context::new(
        model,
        settings,
        &Shape::of(settings, tokens.len() as u32, 1),
    )?;
    let together = tokens
        .len()
        .saturating_sub(SINGLE_TOKENS)
        .max(1)
        .min(tokens.len());
    for (index, part) in tokens[..together].chunks(chunk).enumerate() {
        context.feed(0, index * chunk, part)?;
    }

    let mut rows = vec![context.logits(-1)?.to_vec()];
    for position in together..tokens.len() {
        context.feed(0, position, &tokens[position..=position])?;
        rows.push(context.logits(-1)?.to_vec());
    }
    Ok(rows)
}

fn compare(expected: &[Vec<f32>], got: &[Vec<f32>]) -> Agreement {
    let top = |row: &[f32]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
    let mut kl = 0.0;
    let mut same = 0.0;
    for (expected, got) in expected.iter().zip(got) {
        let pairs = log_probabilities(expected)
            .into_iter()
            .zip(log_probabilities(got));
        kl += pairs
            .filter(|(p, _)| *p != f64::NEG_INFINITY)
            .map(|(p, q)| p.exp() * (p - q))
            .sum::<f64>();
        same += f64::from(u8::from(top(expected) == top(got)));
    }

    let rows = expected.len() as f64;
    Agreement {
        kl: Some(kl / rows).filter(|kl| kl.is_finite()),
        same_top_token: same / rows,
        noise: None,
    }
}

impl Reference {
    fn compute(
        weights: &Weights,
        cache_types: [CacheType; 2],
        tokens: &[Token],
    ) -> Result<Reference> {
        let [cache_type_k, cache_type_v] = cache_types;
        let usual = Settings {
            // Without repacking the weights stay mapped, so a model larger than the host's memory still works.
            offload: Offload {
                device: Devices::Cpu,
                repack: false,
                ..Offload::default()
            },
            threads: crate::machine::default_threads(),
            cache_type_k,
            cache_type_v,
            ..Settings::default()
        };

        let flash_attn = if usual.quantized_values() {
            Flash::Auto
        } else {
            Flash::Off
        };

        let other = Settings {
            flash_attn,
            ..usual.clone()
        };

        let model = Model::load(weights.path(), &usual.offload, Load::Weights)?;
        let rows = predictions(&model, &usual, tokens, tokens.len().max(1))?;
        let noise = compare(&rows, &predictions(&model, &other, tokens, OTHER_CHUNK)?).kl;
        Ok(Reference {
            cache_types,
            rows,
            noise,
        })
    }
}

impl References {
    /// Every call must bring the same tokens.
    pub fn compare(
        &mut self,
        weights: &mut Weights,
        settings: &Settings,
        fitting: Fitting,
        tokens: &[Token],
    ) -> Result<Agreement> {
        let cache_types = [settings.cache_type_k, settings.cache_type_v];
        let index = match self
            .0
            .iter()
            .position(|known| known.cache_types == cache_types)
        {
            Some(index) => index,
            None => {
                self.0
                    .push(Reference::compute(weights, cache_types, tokens)?);
                self.0.len() - 1
            }
        };

        let placed = weights.place(settings, fitting)?;
        let shape = Shape::of(settings, tokens.len() as u32, 1);
        super::weights::insist_on_room(&placed.estimate(settings, &shape)?, shape.cells)?;
        let got = predictions(&placed.load()?.model, settings, tokens, tokens.len().max(1))?;
        Ok(Agreement {
            noise: self.0[index].noise,
            ..compare(&self.0[index].rows, &got)
        })
    }
}

/// The most streams, up to `most`, that decode together with the logits of one stream, bit for bit.
/// Kernels differ by weight type, device and batch width, so each width is tried.
pub fn exact_width(context: &mut Context, most: usize) -> Result<usize> {
    // Flash attention splits a long cache over threads for one stream only, which a short trial misses.
    if most == 1 || context.flash {
        return Ok(1);
    }

    let size = Vocab::of(context.model.clone()).size();
    let prefix: Vec<Token> = (1..=8).map(|n| n * 37 % size).collect();
    let source = most as u32 - 1;
    let last = [101 % size];
    let mut alone = Vec::new();
    let mut width = 0;
    context.feed(source, 0, &prefix)?;

    for streams in 1..=most.min(context.n_batch as usize) as u32 {
        (0..streams.min(source)).try_for_each(|slot| context.fork(source, slot))?;
        context.decode(
            &(0..streams)
                .map(|slot| Chunk {
                    slot,
                    position: prefix.len(),
                    tokens: &last,
                    logits: Logits::Last,
                })
                .collect::<Vec<_>>(),
        )?;

        if streams == 1 {
            alone = context.logits(0)?.to_vec();
        }
        if !(0..streams as i32).all(|row| context.logits(row).is_ok_and(|logits| logits == alone)) {
            break;
        }

        width = streams as usize;
        (0..streams.min(source)).try_for_each(|slot| context.truncate(slot, 0))?;
    }

    context.clear();
    Ok(width.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn divergence_is_zero_for_shifted_logits_and_unknown_for_garbage() {
        let cpu = [vec![0.5f32.ln(), 0.5f32.ln()]];
        assert!(compare(&cpu, &[vec![3.0, 3.0]]).kl.unwrap().abs() < 1e-9);
        // 0.5 ln(0.5 / 0.9) + 0.5 ln(0.5 / 0.1)
        assert!(
            (compare(&cpu, &[vec![0.9f32.ln(), 0.1f32.ln()]]).kl.unwrap() - 0.510_826).abs() < 1e-5
        );
        assert_eq!(compare(&cpu, &[vec![f32::NAN, 0.0]]).kl, None);
    }
}
