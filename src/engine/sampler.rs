//! Picks a token from logits, in llama.cpp's order: penalties, top-k, top-p, min-p, temperature.
//!
//! llama.cpp's own chain copies the whole vocabulary for every token; this keeps only the best k.

use std::borrow::Cow;

use rand::Rng;

use crate::options::Sampling;
use crate::record::Token;

/// The `k` most likely tokens that are not banned, best first. Ties go to the lower id.
fn best(logits: &[f32], k: usize, banned: &[Token]) -> Vec<(f32, Token)> {
    let order = |a: &(f32, Token), b: &(f32, Token)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    let mut kept = Vec::new();
    let mut floor = f32::NEG_INFINITY;
    let mut next = 0;

    while let Some(skipped) = logits[next..].iter().position(|&logit| logit > floor) {
        let token = next + skipped;
        next = token + 1;
        if !banned.contains(&(token as Token)) {
            kept.push((logits[token], token as Token));
            if kept.len() >= k.saturating_mul(2) {
                floor = kept.select_nth_unstable_by(k - 1, order).1.0;
                kept.truncate(k);
            }
        }
    }

    kept.sort_unstable_by(order);
    kept.truncate(k);
    kept
}

/// The logits with the penalties for the last tokens of `history`, which is the prompt and then the reply, as
/// llama-server has it.
pub fn penalized<'a>(
    logits: &'a [f32],
    sampling: &Sampling,
    history: [&[Token]; 2],
) -> Cow<'a, [f32]> {
    if !sampling.penalizes() {
        return Cow::Borrowed(logits);
    }

    let mut recent: Vec<Token> = history
        .into_iter()
        .flatten()
        .rev()
        .take(sampling.repeat_last_n as usize)
        .copied()
        .collect();

    recent.sort_unstable();

    let repeat = sampling.repeat_penalty as f32;
    let mut logits = logits.to_vec();
    for same in recent.chunk_by(|a, b| a == b) {
        let logit = &mut logits[same[0] as usize];
        *logit = if *logit <= 0.0 {
            *logit * repeat
        } else {
            *logit / repeat
        };
        *logit -= same.len() as f32 * sampling.frequency_penalty as f32
            + sampling.presence_penalty as f32;
    }

    Cow::Owned(logits)
}

/// None when no token has a logit that is a number above minus infinity.
pub fn sample(
    logits: &[f32],
    sampling: &Sampling,
    banned: &[Token],
    rng: &mut impl Rng,
) -> Option<Token> {
    let k = match sampling.top_k {
        _ if sampling.temperature == 0.0 => 1,
        0 => usize::MAX,
        k => k as usize,
    };
    let mut candidates = best(logits, k, banned);
    let &(top, favourite) = candidates.first()?;

    if k == 1 {
        return Some(favourite);
    }

    let odds = |logit: f32, temperature: f64| (f64::from(logit - top) / temperature).exp();
    let mut wanted = sampling.top_p
        * candidates
            .iter()
            .map(|&(logit, _)| odds(logit, 1.0))
            .sum::<f64>();
    let kept = candidates.iter().position(|&(logit, _)| {
        let out = odds(logit, 1.0) < sampling.min_p || (wanted <= 0.0 && sampling.top_p < 1.0);
        wanted -= odds(logit, 1.0);
        out
    });
    candidates.truncate(kept.unwrap_or(usize::MAX).max(1));

    let mut draw = rng.random::<f64>()
        * candidates
            .iter()
            .map(|&(logit, _)| odds(logit, sampling.temperature))
            .sum::<f64>();
    let drawn = candidates.iter().find(|&&(logit, _)| {
        draw -= odds(logit, sampling.temperature);
        draw < 0.0
    });
    Some(drawn.map_or(favourite, |&(_, token)| token))
}

#[cfg(test)]
mod tests {
    use llama_cpp_sys_2 as sys;

    use super::*;

    fn shares(sampling: Sampling, banned: &[Token]) -> [f64; 4] {
        let logits = [0.1f32, 0.4, 0.2, 0.3].map(f32::ln);
        let mut rng = crate::digest::rng(&1);
        let mut shares = [0.0; 4];
        for _ in 0..20_000 {
            shares[sample(&logits, &sampling, banned, &mut rng).unwrap() as usize] +=
                1.0 / 20_000.0;
        }
        shares
    }

    #[test]
    fn each_setting_gives_the_distribution_worked_out_on_paper() {
        let open = Sampling {
            temperature: 1.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            ..Sampling::default()
        };

        let cases = [
            (open.clone(), vec![], [0.1, 0.4, 0.2, 0.3]),
            (
                Sampling {
                    temperature: 0.5,
                    ..open.clone()
                },
                vec![],
                [1.0 / 30.0, 16.0 / 30.0, 4.0 / 30.0, 9.0 / 30.0],
            ),
            (
                Sampling {
                    top_k: 2,
                    ..open.clone()
                },
                vec![],
                [0.0, 4.0 / 7.0, 0.0, 3.0 / 7.0],
            ),
            (
                Sampling {
                    top_p: 0.75,
                    ..open.clone()
                },
                vec![],
                [0.0, 4.0 / 9.0, 2.0 / 9.0, 3.0 / 9.0],
            ),
            (
                Sampling {
                    min_p: 0.6,
                    ..open.clone()
                },
                vec![],
                [0.0, 4.0 / 7.0, 0.0, 3.0 / 7.0],
            ),
            (
                Sampling {
                    temperature: 0.0,
                    ..open
                },
                vec![1],
                [0.0, 0.0, 0.0, 1.0],
            ),
        ];

        for (sampling, banned, expected) in cases {
            let got = shares(sampling.clone(), &banned);
            assert!(
                got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.012),
                "{sampling:?}: {got:?}"
            );
        }
    }

    fn penalized_by_llama_cpp(logits: &[f32], sampling: &Sampling, history: &[Token]) -> Vec<f32> {
        let mut data: Vec<_> = logits
            .iter()
            .zip(0..)
            .map(|(&logit, id)| sys::llama_token_data { id, logit, p: 0.0 })
            .collect();

        let mut array = sys::llama_token_data_array {
            data: data.as_mut_ptr(),
            size: data.len(),
            selected: -1,
            sorted: false,
        };

        // SAFETY: the sampler is used only between its making and its freeing, on tokens of its vocabulary.
        unsafe {
            let sampler = sys::llama_sampler_init_penalties(
                logits.len() as i32,
                sampling.repeat_last_n as i32,
                sampling.repeat_penalty as f32,
                sampling.frequency_penalty as f32,
                sampling.presence_penalty as f32,
            );
            history
                .iter()
                .for_each(|&token| sys::llama_sampler_accept(sampler, token));
            sys::llama_sampler_apply(sampler, &mut array);
            sys::llama_sampler_free(sampler);
        }

        data.iter().map(|candidate| candidate.logit).collect()
    }

    #[test]
    fn the_penalties_are_those_of_llama_cpps_sampler() {
        let mut rng = crate::digest::rng(&1);
        for _ in 0..300 {
            let logits: Vec<f32> = (0..40).map(|_| rng.random_range(-9.0..9.0)).collect();
            let history: Vec<Token> = (0..rng.random_range(1..120))
                .map(|_| rng.random_range(0..40))
                .collect();
            let sampling = Sampling {
                repeat_penalty: rng.random_range(0.5..2.0),
                presence_penalty: rng.random_range(-2.0..2.0),
                frequency_penalty: rng.random_range(-2.0..2.0),
                repeat_last_n: rng.random_range(0..100),
                ..Sampling::default()
            };

            let ours = penalized(
                &logits,
                &sampling,
                history.split_at(history.len() / 2).into(),
            );
            let theirs = penalized_by_llama_cpp(&logits, &sampling, &history);
            assert!(
                ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-4),
                "{sampling:?}"
            );
        }
    }

    #[test]
    fn logits_that_are_not_numbers_give_no_token() {
        assert_eq!(
            sample(
                &[f32::NAN; 3],
                &Sampling::default(),
                &[],
                &mut crate::digest::rng(&1)
            ),
            None
        );
    }
}
