//! Times prompt processing and generation by llama-bench's method.

use super::repetition::{Tokens, repetition};
use std::time::Duration;

use anyhow::Result;

use super::context::Context;
use super::protocol::{Bench, Event};
use super::shape::Shape;
use super::weights::{self, Fitting, Placed, Weights};
use super::{contention, memory};
use crate::engine::vocab::Vocab;
use crate::options::{CacheLayout, Flash, Settings};
use crate::record::{Measurement, Memory, Test};

pub fn shape_of(settings: &Settings, test: &Test) -> Shape {
    Shape::of(settings, test.cells(settings), test.n_streams)
}

fn place<'a>(weights: &'a mut Weights, settings: &Settings, test: &Test) -> Result<&'a mut Placed> {
    weights.place(
        settings,
        Fitting::for_trial(settings, &shape_of(settings, test)),
    )
}

/// Adds the copy of the prefill that the host keeps between repetitions.
fn with_saved_prefill(mut memory: Memory, settings: &Settings, test: &Test) -> Memory {
    let cells = shape_of(settings, test).total_cells(0, 0);
    memory.host.working += (memory.cache as f64 * f64::from(test.n_depth) / cells as f64) as u64;
    if !settings.offload.fits_trials() {
        memory.margin = 0;
    }
    memory
}

pub fn forecast(weights: &mut Weights, settings: &Settings, test: &Test) -> Result<Memory> {
    let memory = place(weights, settings, test)?.forecast(settings, &shape_of(settings, test))?;
    Ok(with_saved_prefill(memory, settings, test))
}

/// The deepest prefill so far.
#[derive(Default)]
struct Prefill {
    depth: u32,
    /// A saved state fits only a context with as many caches as the one that it came from.
    caches: u32,
    state: Vec<u8>,
}

struct Bencher<'a> {
    bench: &'a Bench,
    weights: &'a mut Weights,
    tokens: Tokens,
    prefill: Prefill,
}

impl Bencher<'_> {
    fn reset(&mut self, context: &mut Context) -> Result<()> {
        context.clear();
        if self.prefill.depth > 0 {
            context.restore(0, &self.prefill.state, 0)
        } else {
            Ok(())
        }
    }

    /// Brings the saved prefill to the test's depth, and gives the tokens that this took.
    fn reach_depth(&mut self, context: &mut Context, test: &Test) -> Result<u32> {
        let caches = if context.shape.layout == CacheLayout::Separate {
            test.n_streams
        } else {
            1
        };

        if self.prefill.depth > test.n_depth || self.prefill.caches != caches {
            self.prefill = Prefill {
                caches,
                ..Prefill::default()
            };
        }

        let missing = test.n_depth - self.prefill.depth;
        if missing > 0 {
            self.reset(context)?;
            let from = std::mem::take(&mut self.prefill).depth;
            context.feed(0, from as usize, &self.tokens.draw(missing, from))?;
            self.prefill = Prefill {
                depth: test.n_depth,
                caches,
                state: context.save(0, 0)?,
            };
            context.clear();
        }

        Ok(missing)
    }

    /// One set of repetitions, with nothing but their times filled in.
    fn attempt(
        &mut self,
        context: &mut Context,
        test: &Test,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Measurement> {
        // More threads than cores wait for one another, which is what was asked to be measured.
        let can_tell = self.bench.settings.threads <= crate::machine::usable_cores();
        let mut found = Measurement::default();

        for done in 0..self.bench.repetitions {
            progress(f64::from(done) / f64::from(self.bench.repetitions));
            self.reset(context)?;
            if test.n_depth > 0 {
                (1..test.n_streams).try_for_each(|slot| context.fork(0, slot))?;
            }

            let waited_before = contention::time_waited().filter(|_| can_tell);
            let (whole, first) = repetition(context, test, &mut self.tokens)?;
            let waited = contention::time_waited()
                .zip(waited_before)
                .map(|(now, before)| now.saturating_sub(before));

            found.samples_ns.push(whole.as_nanos() as u64);
            found.first_token_ns.push(first.as_nanos() as u64);
            found
                .waited_ns
                .extend(waited.map(|waited| waited.as_nanos() as u64));
        }

        Ok(found)
    }

    /// The first clean attempt, or else the least disturbed. Speed has no part in the choice, or it would flatter.
    fn steadiest(
        &mut self,
        context: &mut Context,
        test: &Test,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Measurement> {
        let mut kept = self.attempt(context, test, progress)?;
        let mut discarded_attempts = 0;

        while discarded_attempts + 1 < self.bench.attempts && kept.is_disturbed(test) {
            let next = self.attempt(context, test, &mut |_| {})?;
            if next.disturbance(test) < kept.disturbance(test) {
                kept = next;
            }
            discarded_attempts += 1;
        }
        Ok(Measurement {
            discarded_attempts,
            ..kept
        })
    }

    fn measure(&mut self, index: usize, emit: &mut dyn FnMut(Event)) -> Result<Measurement> {
        let Bench {
            settings, tests, ..
        } = self.bench;
        let test = &tests[index];
        let shape = shape_of(settings, test);

        let placed = place(self.weights, settings, test)?;
        let mut needed = with_saved_prefill(placed.estimate(settings, &shape)?, settings, test);
        needed.host.free += self.prefill.state.len() as u64;
        weights::insist_on_room(&needed, shape.cells)?;
        placed
            .whereabouts(&needed)
            .into_iter()
            .for_each(|note| emit(Event::Note(note)));

        let fitted = placed.fitted();
        let cache_read = placed
            .describe(settings)?
            .cache_read_at(test.n_depth + test.n_gen / 2);
        let loaded = placed.load()?;
        let mut context = Context::new(&loaded.model, settings, &shape)?;

        let prefill_tokens = self.reach_depth(&mut context, test)?;
        std::thread::sleep(Duration::from_secs_f64(self.bench.delay_seconds));
        memory::forget_peak();
        if self.bench.warmup {
            repetition(
                &mut context,
                &Test {
                    n_gen: test.n_gen.min(1),
                    n_depth: 0,
                    ..*test
                },
                &mut self.tokens,
            )?;
        }

        let mut progress =
            |share: f64| emit(Event::Progress((index as f64 + share) / tests.len() as f64));
        let times = self.steadiest(&mut context, test, &mut progress)?;

        let memory = memory::of(&context, &settings.offload);
        let resident =
            memory::peak().map(|peak| peak.saturating_sub(self.prefill.state.len() as u64));
        let (model_type, model_size, model_n_params) = loaded.model.summary();

        Ok(Measurement {
            prefill_tokens,
            load_ns: loaded.took.as_nanos() as u64,
            // Some drivers count a shared GPU's buffers as resident and some do not; either way they count once.
            peak_ram_bytes: resident.map(|resident| match memory.is_shared() {
                true => resident
                    .saturating_sub(memory.on_gpus())
                    .max(memory.host.used()),
                false => resident,
            }),
            peak_vram_bytes: Some(memory.on_gpus()).filter(|&bytes| bytes > 0),
            shared_memory: memory.is_shared(),
            cache_bytes: memory.cache,
            placement: context.placement(),
            fitted,
            token_bytes: (test.n_prompt == 0).then_some(cache_read),
            flash_attn_used: context.flash,
            model_type,
            model_size,
            model_n_params,
            ..times
        })
    }
}

pub fn run(weights: &mut Weights, bench: &Bench, emit: &mut dyn FnMut(Event)) -> Result<()> {
    let Some(first) = bench.tests.first() else {
        return Ok(());
    };

    // A model that cannot be loaded is one error, and not one for each test.
    let placed = place(weights, &bench.settings, first)?;
    // Flash attention is left to llama.cpp here, since a combination that it refuses is an error of each test.
    let smallest = Shape {
        flash: Flash::Auto,
        ..Shape::of(&bench.settings, 256, 1)
    };
    weights::insist_on_room(
        &placed.estimate(&bench.settings, &smallest)?,
        smallest.cells,
    )?;

    let vocab = Vocab::of(placed.load()?.model.clone());
    anyhow::ensure!(vocab.size() > 0, "the model has no vocabulary");
    let tokens = Tokens {
        rng: crate::digest::rng(&"speed"),
        vocabulary: vocab.size(),
        bos: vocab.due_bos(),
    };
    drop(vocab);

    let mut bencher = Bencher {
        bench,
        weights,
        tokens,
        prefill: Prefill::default(),
    };

    for index in 0..bench.tests.len() {
        let result = bencher
            .measure(index, emit)
            .map(Box::new)
            .map_err(|error| format!("{error:#}"));
        emit(Event::Measured {
            test: index,
            result,
        });
    }

    Ok(())
}
