//! Checks that two ways of computing give the same logits: a device and the CPU, or a batch and one stream.

use std::path::Path;

use anyhow::Result;

use super::context::{Context, Run, Shape};
use super::model::{Load, Model};
use super::protocol::Text;
use crate::record::{Agreement, Offload, Settings, Token};

const TEXT: &str = "The ferry left the harbour at seven, and by noon the island was a grey line ahead. \
    Its crew of 12 had counted 348 crates twice, since the last trip had come up short. \
    In the wheelhouse the captain wrote: if wind > 30 knots, then turn back; otherwise hold the course.";
/// The end of the text goes in one token at a time, since devices have other kernels for that.
const SINGLE_TOKENS: usize = 8;

fn log_probabilities(logits: &[f32]) -> Vec<f64> {
    let top = f64::from(logits.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let total = logits.iter().map(|&logit| (f64::from(logit) - top).exp()).sum::<f64>().ln();
    logits.iter().map(|&logit| f64::from(logit) - top - total).collect()
}

fn predictions(path: &Path, settings: &Settings) -> Result<Vec<Vec<f32>>> {
    let model = Model::load(path, &settings.offload, Load::Weights)?;
    let vocab = model.vocab();
    let text = vocab.tokenize(&Text { parts: vec![TEXT.to_owned()], continues: false })?;
    let tokens: Vec<Token> = vocab.due_bos().into_iter().chain(text).take(64).collect();
    let mut context = Context::new(&model, settings, &Shape::of(settings, tokens.len() as u32, 1))?;
    let (mut rows, mut position) = (Vec::new(), 0);
    for end in tokens.len().saturating_sub(SINGLE_TOKENS).max(1)..=tokens.len() {
        context.feed(0, position, &tokens[position..end])?;
        rows.push(context.logits(-1)?.to_vec());
        position = end;
    }
    Ok(rows)
}

fn compare(expected: &[Vec<f32>], got: &[Vec<f32>]) -> Agreement {
    let top = |row: &[f32]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]));
    let (mut kl, mut same) = (0.0, 0.0);
    for (expected, got) in expected.iter().zip(got) {
        let pairs = log_probabilities(expected).into_iter().zip(log_probabilities(got));
        kl += pairs.filter(|(p, _)| *p != f64::NEG_INFINITY).map(|(p, q)| p.exp() * (p - q)).sum::<f64>();
        same += f64::from(u8::from(top(expected) == top(got)));
    }
    let rows = expected.len() as f64;
    Agreement { kl: Some(kl / rows).filter(|kl| kl.is_finite()), same_top_token: same / rows }
}

pub fn measure(path: &Path, settings: &Settings) -> Result<Agreement> {
    // Without repacking the weights stay mapped, so a model larger than the host's memory still works.
    let on_cpu = Settings {
        offload: Offload { device: "none".into(), repack: false, ..Offload::default() },
        ..settings.clone()
    };
    Ok(compare(&predictions(path, &on_cpu)?, &predictions(path, settings)?))
}

/// The most streams, up to `most`, that decode together with the logits of one stream, bit for bit.
/// Kernels differ by weight type, device and batch width, so each width is tried.
pub fn exact_width(context: &mut Context, most: usize) -> Result<usize> {
    // Flash attention splits a long cache over threads for one stream only, which a short trial misses.
    if most == 1 || context.flash {
        return Ok(1);
    }
    let size = context.model.vocab().size;
    let prefix: Vec<Token> = (1..=8).map(|n| n * 37 % size).collect();
    let (source, last) = (most as u32 - 1, [101 % size]);
    let (mut alone, mut width) = (Vec::new(), 0);
    context.feed(source, 0, &prefix)?;
    for streams in 1..=most.min(context.n_batch as usize) as u32 {
        (0..streams.min(source)).try_for_each(|slot| context.fork(source, slot))?;
        context.decode(
            &(0..streams)
                .map(|slot| Run { slot, position: prefix.len(), tokens: &last, logits: true })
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
        assert!((compare(&cpu, &[vec![0.9f32.ln(), 0.1f32.ln()]]).kl.unwrap() - 0.510_826).abs() < 1e-5);
        assert_eq!(compare(&cpu, &[vec![f32::NAN, 0.0]]).kl, None);
    }
}
