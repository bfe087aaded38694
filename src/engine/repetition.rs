//! One timed repetition of a speed test.

use super::context::{Chunk, Context, Logits};
use crate::record::{Test, Token};
use anyhow::Result;
use rand::Rng;
use std::time::{Duration, Instant};

/// What a timed repetition needs of a back end.
pub trait Backend {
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
        let chunk = |(tokens, slot)| Chunk {
            slot,
            position,
            tokens,
            logits: Logits::Last,
        };
        let chunks: Vec<Chunk> = tokens.chunks(1).zip(0..).map(chunk).collect();

        self.decode(&chunks)
    }

    fn wait(&mut self) {
        self.synchronize();
    }
}

/// Varied, seeded tokens: one repeated token would flatter a mixture of experts.
pub struct Tokens {
    pub rng: rand_chacha::ChaCha8Rng,
    pub vocabulary: Token,
    pub bos: Option<Token>,
}

impl Tokens {
    pub fn draw(&mut self, count: u32, position: u32) -> Vec<Token> {
        (position..position + count)
            .map(|at| {
                self.bos
                    .filter(|_| at == 0)
                    .unwrap_or_else(|| self.rng.random_range(0..self.vocabulary))
            })
            .collect()
    }
}

/// The time of one repetition, and the time until its first logits. Nothing is sampled.
pub fn repetition(
    backend: &mut impl Backend,
    test: &Test,
    tokens: &mut Tokens,
) -> Result<(Duration, Duration)> {
    let prompts: Vec<_> = (0..test.n_streams)
        .map(|_| tokens.draw(test.n_prompt, test.n_depth))
        .collect();
    let steps = tokens.draw(test.n_gen * test.n_streams, 1);

    // A GPU may still be busy with the untimed prefill.
    backend.wait();
    let begun = Instant::now();
    let mut first = None;
    if test.n_prompt > 0 {
        prompts
            .iter()
            .zip(0..)
            .try_for_each(|(prompt, slot)| backend.prompt(slot, test.n_depth as usize, prompt))?;
        backend.wait();
        first = Some(begun.elapsed());
    }

    for (step, position) in steps
        .chunks(test.n_streams as usize)
        .zip((test.n_depth + test.n_prompt) as usize..)
    {
        backend.step(position, step)?;
        backend.wait();
        first.get_or_insert_with(|| begun.elapsed());
    }

    Ok((begun.elapsed(), first.unwrap_or_default()))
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
        let mut tokens = Tokens {
            rng: crate::digest::rng(&0),
            vocabulary: 50_000,
            bos: Some(1),
        };

        repetition(
            backend,
            &Test {
                n_prompt,
                n_gen,
                n_depth,
                n_streams: 1,
            },
            &mut tokens,
        )
        .unwrap()
        .0
    }

    #[test]
    fn the_clock_waits_for_the_device() {
        let mut backend = Lagging {
            lag: Duration::from_millis(500),
            ..Lagging::default()
        };
        assert!(512.0 / timed(&mut backend, 512, 0, 0).as_secs_f64() <= 1024.0);
        assert!(!backend.busy);
    }

    #[test]
    fn a_prompt_is_varied_and_seeded() {
        let mut first = Lagging::default();
        let mut second = Lagging::default();
        timed(&mut first, 512, 0, 0);
        timed(&mut second, 512, 0, 0);
        assert_eq!(first.fed, second.fed);
        assert!(
            first
                .fed
                .iter()
                .map(|(_, token)| token)
                .collect::<HashSet<_>>()
                .len()
                > 500
        );
    }

    #[test]
    fn generation_at_a_depth_is_exactly_that_many_decodes_from_there() {
        let mut backend = Lagging::default();
        timed(&mut backend, 0, 128, 1024);
        assert_eq!(
            (
                backend.steps,
                backend.fed[0].0,
                backend.fed[127].0,
                backend.fed.len()
            ),
            (128, 1024, 1151, 128)
        );
    }
}
