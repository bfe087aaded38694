//! `--tune`: changes one setting at a time, and keeps a change that clearly helps.

use serde_json::{Value, json};

use crate::record::Values;

/// A change must save this share of the time, or noise would pick the winner.
const WORTH: f64 = 0.03;

/// The settings to search, each with its candidates. A list in the plan replaces the usual ones.
pub fn candidates(
    job: &Values,
    usual_threads: u32,
    cores: u32,
    longest_prompt: u32,
) -> Vec<(&'static str, Vec<Value>)> {
    let fewer = [usual_threads * 3 / 4, usual_threads / 2, usual_threads / 4].map(|threads| threads.max(1));
    let threads: indexmap::IndexSet<u32> = [usual_threads, cores].into_iter().chain(fewer).collect();
    // A batch above the prompt's length behaves like one of that length.
    let sizes = |usual: u32, others: &[u32]| {
        std::iter::once(usual)
            .chain(others.iter().copied().filter(|size| *size.min(&usual) < longest_prompt))
            .collect::<Vec<_>>()
    };
    let usual = [
        ("threads", json!(Vec::from_iter(threads))),
        ("flash_attn", json!(["on", "off"])),
        ("ubatch_size", json!(sizes(512, &[128, 256, 1024, 2048]))),
        ("batch_size", json!(sizes(2048, &[256, 512, 4096]))),
    ];
    usual
        .into_iter()
        .map(|(key, list)| (key, job.get(key).unwrap_or(&list).as_array().cloned().unwrap_or_default()))
        .collect()
}

/// The best settings, and how much faster they are than the first ones. `time` gives None for settings
/// that fail; so does this, if all of them do.
pub fn search<E>(
    candidates: &[(&str, Vec<Value>)],
    mut time: impl FnMut(&Values) -> Result<Option<f64>, E>,
) -> Result<Option<(Values, f64)>, E> {
    let mut best: Values =
        candidates.iter().filter_map(|(key, list)| Some(((*key).to_owned(), list.first()?.clone()))).collect();
    let first = time(&best)?;
    let mut least = first;
    for (key, value) in candidates.iter().flat_map(|(key, list)| list.iter().skip(1).map(move |value| (key, value))) {
        let mut trial = best.clone();
        trial.insert((*key).to_owned(), value.clone());
        if let Some(taken) = time(&trial)?.filter(|&taken| least.is_none_or(|least| taken < least * (1.0 - WORTH))) {
            (best, least) = (trial, Some(taken));
        }
    }
    Ok(least.map(|least| (best, first.unwrap_or(least) / least)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_gain_is_kept_and_one_within_the_noise_is_not() {
        let time = |values: &Values| {
            let factor = |key: &str, value: Value, factor: f64| if values[key] == value { factor } else { 1.0 };
            Ok::<_, ()>(
                (values["flash_attn"] == "on")
                    .then(|| factor("threads", json!(4), 0.5) * factor("ubatch_size", json!(128), 0.99)),
            )
        };
        let (best, speedup) = search(&candidates(&Values::new(), 8, 8, 512), time).unwrap().unwrap();
        assert_eq!(
            Value::from(best),
            json!({"threads": 4, "flash_attn": "on", "ubatch_size": 512, "batch_size": 2048})
        );
        assert_eq!(speedup, 2.0);
    }
}
