//! `--tune`: changes one setting at a time, and keeps a change that clearly helps.

use anyhow::Result;
use indexmap::IndexSet;

use crate::options::{Axis, EngineOptions, Flash, Item, OptionSet, Settings, SomeTokens, Whole};

/// A change must save this share of the time, or noise would pick the winner.
pub const WORTH: f64 = 0.03;

pub fn without_searched(options: EngineOptions) -> EngineOptions {
    EngineOptions {
        threads: None,
        flash_attn: None,
        ubatch_size: None,
        batch_size: None,
        ..options
    }
}

pub struct Search {
    /// A list here replaces the usual candidates.
    pub planned: EngineOptions,
    pub usual_threads: u32,
    pub cores: u32,
    pub longest_prompt: u32,
    pub needs_flash: bool,
}

pub struct Best {
    pub options: EngineOptions,
    /// How much faster they are than the first ones tried.
    pub speedup: f64,
}

/// The candidates for one setting, each as options that give only that setting.
fn candidates<T: Item>(
    planned: &Option<Axis<T>>,
    usual: impl IntoIterator<Item = T>,
    field: fn(&mut EngineOptions) -> &mut Option<Axis<T>>,
) -> Vec<EngineOptions> {
    let values = planned
        .as_ref()
        .map_or_else(|| Vec::from_iter(usual), |values| values.to_vec());
    let with_only = |value| {
        let mut options = EngineOptions::default();
        *field(&mut options) = Some(Axis::single(value));
        options
    };
    values.into_iter().map(with_only).collect()
}

impl Search {
    /// A batch above the prompt's length behaves like one of that length.
    fn sizes(&self, usual: u32, others: &[u32]) -> Vec<SomeTokens> {
        let telling = others
            .iter()
            .copied()
            .filter(|&size| size.min(usual) < self.longest_prompt);
        std::iter::once(usual)
            .chain(telling)
            .map(Whole::new)
            .collect()
    }

    /// For each setting in turn. The search starts from the first of each.
    fn settings(&self) -> [Vec<EngineOptions>; 4] {
        let Search {
            planned,
            usual_threads,
            cores,
            ..
        } = self;
        let fewer = [usual_threads * 3 / 4, usual_threads / 2, usual_threads / 4]
            .map(|threads| threads.max(1));
        let threads: IndexSet<u32> = [*usual_threads, *cores].into_iter().chain(fewer).collect();

        let mut flashes = candidates(&planned.flash_attn, [Flash::On, Flash::Off], |own| {
            &mut own.flash_attn
        });
        flashes.retain(|own| !self.needs_flash || own.flash_attn != Some(Axis::single(Flash::Off)));

        let usual = Settings::default();
        let micro_batches = self.sizes(usual.ubatch_size, &[128, 256, 1024, 2048]);
        let batches = self.sizes(usual.batch_size, &[256, 512, 4096]);
        [
            candidates(
                &planned.threads,
                threads.into_iter().map(Whole::new),
                |own| &mut own.threads,
            ),
            flashes,
            candidates(&planned.ubatch_size, micro_batches, |own| {
                &mut own.ubatch_size
            }),
            candidates(&planned.batch_size, batches, |own| &mut own.batch_size),
        ]
    }

    /// `time` gives None for options that fail. So does this, if all of them do.
    pub fn run(
        &self,
        mut time: impl FnMut(&EngineOptions) -> Result<Option<f64>>,
    ) -> Result<Option<Best>> {
        let settings = self.settings();
        let firsts = settings.iter().filter_map(|candidates| candidates.first());
        let mut best = firsts.fold(EngineOptions::default(), OptionSet::over);

        let first_time = time(&best)?;
        let mut least_time = first_time;
        for change in settings
            .iter()
            .flat_map(|candidates| candidates.iter().skip(1))
        {
            let trial = change.clone().over(&best);
            if let Some(taken) = time(&trial)?
                && least_time.is_none_or(|least| taken < least * (1.0 - WORTH))
            {
                best = trial;
                least_time = Some(taken);
            }
        }
        Ok(least_time.map(|least| Best {
            options: best,
            speedup: first_time.unwrap_or(least) / least,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::SettingValues;

    #[test]
    fn a_real_gain_is_kept_and_one_within_the_noise_is_not() {
        let time = |options: &EngineOptions| {
            let settings = options.settings()?;
            let by_threads = if settings.threads == 4 { 0.5 } else { 1.0 };
            let by_batch = if settings.ubatch_size == 128 {
                0.99
            } else {
                1.0
            };
            Ok((settings.flash_attn == Flash::On).then_some(by_threads * by_batch))
        };

        let planned = EngineOptions::default();
        let search = Search {
            planned,
            usual_threads: 8,
            cores: 8,
            longest_prompt: 512,
            needs_flash: false,
        };

        let best = search.run(time).unwrap().unwrap();
        let expected = " threads=4 batch_size=2048 ubatch_size=512 flash_attn=on";
        assert_eq!(SettingValues::of(&best.options).to_string(), expected);
        assert_eq!(best.speedup, 2.0);
    }
}
