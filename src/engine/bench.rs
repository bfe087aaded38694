//! Times prompt processing and generation by llama-bench's method.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rand::Rng;

use super::context::{Context, Run, Shape};
use super::model::{Load, Model};
use super::protocol::{Bench, Event};
use super::sizing;
use crate::record::{CacheLayout, Measurement, Test, Token};

/// What a timed repetition needs of a back end.
trait Backend {
    fn prompt(&mut self, slot: u32, position: usize, tokens: &[Token]) -> Result<()>;
    /// One token for each stream.
    fn step(&mut self, position: usize, tokens: &[Token]) -> Result<()>;
    fn wait(&mut self);
}

impl Backend for Context {
    fn prompt(&mut self, slot: u32, position: usize, tokens: &[Token]) -> Result<()> {
        self.feed(slot, position, tokens)
    }

    fn step(&mut self, position: usize, tokens: &[Token]) -> Result<()> {
        self.decode(
            &tokens
                .chunks(1)
                .zip(0..)
                .map(|(tokens, slot)| Run { slot, position, tokens, logits: true })
                .collect::<Vec<_>>(),
        )
    }

    fn wait(&mut self) {
        self.synchronize();
    }
}

/// Varied, seeded tokens: one repeated token would flatter a mixture of experts.
struct Tokens {
    rng: rand_chacha::ChaCha8Rng,
    vocabulary: Token,
    bos: Option<Token>,
}

impl Tokens {
    fn draw(&mut self, count: u32, position: u32) -> Vec<Token> {
        (position..position + count)
            .map(|at| self.bos.filter(|_| at == 0).unwrap_or_else(|| self.rng.random_range(0..self.vocabulary)))
            .collect()
    }
}

/// The time of one repetition, and the time until its first logits. Nothing is sampled.
fn repetition(backend: &mut impl Backend, test: &Test, tokens: &mut Tokens) -> Result<(Duration, Duration)> {
    let prompts: Vec<_> = (0..test.n_streams).map(|_| tokens.draw(test.n_prompt, test.n_depth)).collect();
    let steps = tokens.draw(test.n_gen * test.n_streams, 1);
    // A GPU may still be busy with the untimed prefill.
    backend.wait();
    let (begun, mut first) = (Instant::now(), None);
    if test.n_prompt > 0 {
        prompts.iter().zip(0..).try_for_each(|(prompt, slot)| backend.prompt(slot, test.n_depth as usize, prompt))?;
        backend.wait();
        first = Some(begun.elapsed());
    }
    for (step, position) in steps.chunks(test.n_streams as usize).zip((test.n_depth + test.n_prompt) as usize..) {
        backend.step(position, step)?;
        backend.wait();
        first.get_or_insert_with(|| begun.elapsed());
    }
    Ok((begun.elapsed(), first.unwrap_or_default()))
}

/// The peak resident memory since the last call, on Linux; elsewhere, since the process began.
fn take_peak_memory() -> Option<u64> {
    if cfg!(target_os = "linux") {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let _ = std::fs::write("/proc/self/clear_refs", "5");
        return status
            .split_once("VmHWM:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
            .map(|kibibytes| kibibytes << 10);
    }
    // SAFETY: the structure is plain data that the call fills in.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    (unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) } == 0).then_some(usage.ru_maxrss as u64)
}

struct Bencher<'a> {
    bench: &'a Bench,
    outline: Rc<Model>,
    model: Rc<Model>,
    load: Duration,
    tokens: Tokens,
    /// The deepest prefill so far: its depth, the number of separate caches, and its saved state.
    prefill: (u32, u32, Vec<u8>),
}

impl Bencher<'_> {
    fn reset(&mut self, context: &mut Context) -> Result<()> {
        context.clear();
        if self.prefill.0 > 0 { context.restore(0, &self.prefill.2, 0) } else { Ok(()) }
    }

    fn measure(&mut self, test: &Test, progress: &mut dyn FnMut(f64)) -> Result<Measurement> {
        let settings = &self.bench.settings;
        let separate = settings.cache_layout == Some(CacheLayout::Separate);
        let shape = Shape::of(settings, test.cells(settings), test.n_streams);
        sizing::insist_on_room(&sizing::estimate(&self.outline, settings, &shape)?, shape.cells)?;
        let mut context = Context::new(&self.model, settings, &shape)?;

        // A saved state fits only a context with as many caches as the one that it came from.
        let caches = if separate { test.n_streams } else { 1 };
        if self.prefill.0 > test.n_depth || self.prefill.1 != caches {
            self.prefill = (0, caches, Vec::new());
        }
        let prefill_tokens = test.n_depth - self.prefill.0;
        if prefill_tokens > 0 {
            self.reset(&mut context)?;
            self.prefill.2 = Vec::new();
            let from = std::mem::take(&mut self.prefill.0);
            context.feed(0, from as usize, &self.tokens.draw(prefill_tokens, from))?;
            self.prefill = (test.n_depth, caches, context.save(0, 0));
            context.clear();
        }
        std::thread::sleep(Duration::from_secs_f64(self.bench.delay_seconds));
        take_peak_memory();
        if self.bench.warmup {
            repetition(&mut context, &Test { n_gen: test.n_gen.min(1), n_depth: 0, ..*test }, &mut self.tokens)?;
        }
        let (mut samples_ns, mut first_token_ns) = (Vec::new(), Vec::new());
        for done in 0..self.bench.repetitions {
            progress(f64::from(done) / f64::from(self.bench.repetitions));
            self.reset(&mut context)?;
            if test.n_depth > 0 {
                (1..test.n_streams).try_for_each(|slot| context.fork(0, slot))?;
            }
            let (whole, first) = repetition(&mut context, test, &mut self.tokens)?;
            samples_ns.push(whole.as_nanos() as u64);
            first_token_ns.push(first.as_nanos() as u64);
        }
        let memory = context.memory();
        let resident = take_peak_memory().map(|peak| peak.saturating_sub(self.prefill.2.len() as u64));
        let (model_type, model_size, model_n_params) = self.model.summary();
        Ok(Measurement {
            reported: None,
            samples_ns,
            first_token_ns,
            prefill_tokens,
            load_ns: self.load.as_nanos() as u64,
            // Some drivers count a shared GPU's buffers as resident and some do not; either way they count once.
            peak_ram_bytes: resident.map(|resident| {
                if memory.shared { resident.saturating_sub(memory.device()).max(memory.host()) } else { resident }
            }),
            peak_vram_bytes: Some(memory.device()).filter(|&bytes| bytes > 0),
            shared_memory: memory.shared,
            cache_bytes: memory.cache,
            placement: context.placement(),
            flash_attn_used: context.flash,
            model_type,
            model_size,
            model_n_params,
        })
    }
}

pub fn run(path: &Path, bench: &Bench, emit: &mut dyn FnMut(Event)) -> Result<()> {
    let outline = Model::load(path, &bench.settings.offload, Load::Outline)?;
    let begun = Instant::now();
    let model = Model::load(path, &bench.settings.offload, Load::Weights)?;
    let (load, vocab) = (begun.elapsed(), model.vocab());
    anyhow::ensure!(vocab.size > 0, "the model has no vocabulary");
    let tokens = Tokens { rng: crate::digest::rng(&"speed"), vocabulary: vocab.size, bos: vocab.due_bos() };
    let mut bencher = Bencher { bench, outline, model, load, tokens, prefill: (0, 1, Vec::new()) };
    for (index, test) in bench.tests.iter().enumerate() {
        let mut progress = |share: f64| emit(Event::Progress((index as f64 + share) / bench.tests.len() as f64));
        let result = bencher.measure(test, &mut progress).map(Box::new).map_err(|error| format!("{error:#}"));
        emit(Event::Measured { test: index, result });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Like a GPU, it returns at once and works while it is waited for.
    #[derive(Default)]
    struct Lagging {
        lag: Duration,
        busy: bool,
        fed: Vec<(usize, Token)>,
        steps: u32,
    }

    impl Backend for Lagging {
        fn prompt(&mut self, _: u32, position: usize, tokens: &[Token]) -> Result<()> {
            self.busy = true;
            self.fed.extend((position..).zip(tokens.iter().copied()));
            Ok(())
        }

        fn step(&mut self, position: usize, tokens: &[Token]) -> Result<()> {
            self.steps += 1;
            self.prompt(0, position, tokens)
        }

        fn wait(&mut self) {
            if std::mem::take(&mut self.busy) {
                std::thread::sleep(self.lag);
            }
        }
    }

    fn timed(backend: &mut Lagging, n_prompt: u32, n_gen: u32, n_depth: u32) -> Duration {
        let mut tokens = Tokens { rng: crate::digest::rng(&0), vocabulary: 50_000, bos: Some(1) };
        repetition(backend, &Test { n_prompt, n_gen, n_depth, n_streams: 1 }, &mut tokens).unwrap().0
    }

    #[test]
    fn the_clock_waits_for_the_device() {
        let mut backend = Lagging { lag: Duration::from_millis(500), ..Lagging::default() };
        assert!(512.0 / timed(&mut backend, 512, 0, 0).as_secs_f64() <= 1024.0);
        assert!(!backend.busy);
    }

    #[test]
    fn a_prompt_is_varied_and_seeded() {
        let (mut first, mut second) = (Lagging::default(), Lagging::default());
        timed(&mut first, 512, 0, 0);
        timed(&mut second, 512, 0, 0);
        assert_eq!(first.fed, second.fed);
        assert!(first.fed.iter().map(|(_, token)| token).collect::<HashSet<_>>().len() > 500);
    }

    #[test]
    fn generation_at_a_depth_is_exactly_that_many_decodes_from_there() {
        let mut backend = Lagging::default();
        timed(&mut backend, 0, 128, 1024);
        assert_eq!((backend.steps, backend.fed[0].0, backend.fed[127].0, backend.fed.len()), (128, 1024, 1151, 128));
    }
}
