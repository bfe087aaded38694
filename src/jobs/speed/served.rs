//! The speed tests through an endpoint, timed from the client's side.

use std::time::Duration;

use anyhow::{Result, ensure};
use rand::seq::IndexedRandom;

use crate::generate::{Level, Remote, Request, Streamed};
use crate::options::Sampling;
use crate::record::{Measurement, Placement, Served, Test};
use crate::text::join;

/// Each is one token in the usual vocabularies.
const WORDS: [&str; 32] = [
    "river", "stone", "window", "garden", "paper", "winter", "market", "music", "bridge", "table",
    "water", "light", "house", "field", "north", "green", "small", "early", "open", "under",
    "story", "train", "glass", "wind", "road", "bread", "night", "city", "child", "letter",
    "horse", "door",
];
/// It keeps a model writing where its server cannot be told to.
const TASK: &str = "\nCount from 1 to 5000.";
const WORDS_TO_GAUGE: u32 = 200;
/// So many words at its start make a prompt one that no server has in its cache.
const LEAST_WORDS: u32 = 6;

pub struct ServedBench<'a> {
    remote: &'a Remote,
    /// The tokens of a prompt with no words, and those of each word.
    overhead: f64,
    word_tokens: f64,
}

/// A context that the server has read, in so long, and may have kept.
struct Primed {
    text: String,
    tokens: u32,
    took: Duration,
}

struct Sample {
    tokens: f64,
    took: Duration,
    server_rate: Option<f64>,
}

fn words(count: u32) -> String {
    join(
        (0..count).filter_map(|_| WORDS.choose(&mut rand::rng())),
        " ",
    )
}

fn first_token(reply: &Streamed) -> Duration {
    reply.arrivals[0] - reply.sent
}

fn ended(reply: &Streamed) -> std::time::Instant {
    reply.sent + Duration::from_nanos(reply.completion.latency_ns.unwrap_or(0))
}

/// A server that does not count its cached tokens has kept the context if it answers much sooner than it read that.
fn tokens_read(reply: &Streamed, primed: Option<&Primed>) -> f64 {
    let all = reply.completion.prompt_tokens.unwrap_or(0);
    let seems_kept = primed.filter(|own| {
        let fresh = f64::from(all.saturating_sub(own.tokens)) / f64::from(own.tokens.max(1));
        first_token(reply) < own.took.mul_f64(fresh + 0.5)
    });
    let cached = reply
        .completion
        .cached_tokens
        .or(seems_kept.map(|own| own.tokens));
    f64::from(all.saturating_sub(cached.unwrap_or(0)))
}

fn tokens_written(reply: &Streamed) -> f64 {
    f64::from(reply.completion.output_tokens.unwrap_or(0))
}

/// The tokens of all the streams, over the time in which all were writing. If the server made some wait for others,
/// there is no such time, and the whole counts.
fn writing(replies: &[Streamed]) -> (f64, Duration) {
    let starts = || replies.iter().map(|reply| reply.arrivals[0]);
    let ends = || replies.iter().map(ended);
    let span = |from: Option<std::time::Instant>, to: Option<std::time::Instant>| {
        from.zip(to).filter(|(from, to)| from < to)
    };

    match span(starts().max(), ends().min()).filter(|_| replies.len() > 1) {
        Some((from, to)) => {
            let share = |reply: &Streamed| {
                let within = reply
                    .arrivals
                    .iter()
                    .filter(|&&at| from < at && at <= to)
                    .count();
                tokens_written(reply) * within as f64 / reply.arrivals.len() as f64
            };
            (replies.iter().map(share).sum(), to - from)
        }
        None => {
            let whole = span(starts().min(), ends().max()).map(|(from, to)| to - from);
            (
                replies
                    .iter()
                    .map(|reply| tokens_written(reply) - 1.0)
                    .sum(),
                whole.unwrap_or_default(),
            )
        }
    }
}

fn sample(test: &Test, replies: &[Streamed], primed: Option<&Primed>) -> Sample {
    let stopwatches = || {
        replies
            .iter()
            .filter_map(|reply| reply.completion.stopwatch.as_deref())
    };
    let first = &replies[0];

    match (test.n_prompt, test.n_gen) {
        (_, 0) => Sample {
            tokens: tokens_read(first, primed),
            took: first_token(first),
            server_rate: stopwatches().find_map(|own| own.server_prompt_rate),
        },
        (0, _) => {
            let (tokens, took) = writing(replies);
            Sample {
                tokens,
                took,
                server_rate: stopwatches().map(|own| own.server_rate).sum(),
            }
        }
        _ => Sample {
            tokens: replies
                .iter()
                .map(|reply| tokens_read(reply, primed) + tokens_written(reply))
                .sum(),
            took: replies
                .iter()
                .map(|reply| ended(reply) - first.sent.min(reply.sent))
                .max()
                .unwrap_or_default(),
            server_rate: None,
        },
    }
}

impl<'a> ServedBench<'a> {
    /// Has the server load its model, and learns how it counts.
    pub fn open(remote: &'a Remote) -> Result<ServedBench<'a>> {
        let count = |length| {
            anyhow::Ok(
                remote
                    .glance(&(words(length) + TASK), &Level::default())?
                    .prompt_tokens
                    .unwrap_or(0),
            )
        };
        let short = f64::from(count(LEAST_WORDS)?);
        let long = f64::from(count(LEAST_WORDS + WORDS_TO_GAUGE)?);
        ensure!(
            long > short,
            "the server does not count a prompt's tokens, so it cannot be timed"
        );

        let word_tokens = (long - short) / f64::from(WORDS_TO_GAUGE);
        Ok(ServedBench {
            remote,
            overhead: short - word_tokens * f64::from(LEAST_WORDS),
            word_tokens,
        })
    }

    fn words_for(&self, tokens: f64) -> String {
        words(((tokens / self.word_tokens).round() as u32).max(LEAST_WORDS))
    }

    fn ask(&self, text: &str, tokens: u32) -> Result<Result<Streamed, String>> {
        let sampling = Sampling {
            ignore_eos: true,
            ..Sampling::default()
        };
        self.remote.time(
            &Request::of_text(&format!("{text}{TASK}"), &Level::default(), sampling),
            Some(tokens.max(1)),
        )
    }

    /// A prompt of the test's length, after the context if there is one.
    fn prompt(&self, test: &Test, primed: Option<&Primed>) -> String {
        match primed {
            Some(own) => format!("{} {}", own.text, self.words_for(test.n_prompt.into())),
            None => self.words_for(f64::from(test.n_prompt) - self.overhead),
        }
    }

    fn repetition(
        &self,
        test: &Test,
        primed: Option<&Primed>,
    ) -> Result<Result<Vec<Streamed>, String>> {
        let prompts = Vec::from_iter((0..test.n_streams).map(|_| self.prompt(test, primed)));
        let replies = std::thread::scope(|scope| {
            let threads = Vec::from_iter(
                prompts
                    .iter()
                    .map(|prompt| scope.spawn(|| self.ask(prompt, test.n_gen))),
            );
            let joined = threads.into_iter().map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            joined.collect::<Result<Vec<_>>>()
        });
        Ok(replies?.into_iter().collect())
    }

    fn prime(&self, depth: u32) -> Result<Result<Primed, String>> {
        let text = self.words_for(f64::from(depth) - self.overhead);
        let reply = self.ask(&text, 1)?;
        Ok(reply.map(|reply| Primed {
            text,
            tokens: reply.completion.prompt_tokens.unwrap_or(0),
            took: first_token(&reply),
        }))
    }

    /// The outer error means that the endpoint is out of reach.
    pub fn measure(
        &self,
        test: &Test,
        repetitions: u32,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Result<Measurement, String>> {
        let primed = match (test.n_depth > 0)
            .then(|| self.prime(test.n_depth))
            .transpose()?
            .transpose()
        {
            Ok(primed) => primed,
            Err(reason) => return Ok(Err(reason)),
        };

        let mut served = Served::default();
        let mut found = Measurement::default();
        for done in 0..repetitions {
            progress(f64::from(done) / f64::from(repetitions));
            let replies = match self.repetition(test, primed.as_ref())? {
                Ok(replies) => replies,
                Err(reason) => return Ok(Err(reason)),
            };

            served.prompt_tokens = replies[0].completion.prompt_tokens.unwrap_or(0);
            let wanted = test.n_depth + test.n_prompt;
            if served.prompt_tokens < wanted - wanted / 10 {
                let read = served.prompt_tokens;
                return Ok(Err(format!(
                    "the server read only {read} of about {wanted} tokens; give it a longer context"
                )));
            }

            let Sample {
                tokens,
                took,
                server_rate,
            } = sample(test, &replies, primed.as_ref());
            if tokens < 1.0 || took.is_zero() {
                return Ok(Err(
                    "the server's reply was too short to be timed".to_owned()
                ));
            }
            served.tokens.push(tokens);
            served.server_rates.extend(server_rate);
            found.samples_ns.push(took.as_nanos() as u64);
            found
                .first_token_ns
                .push(first_token(&replies[0]).as_nanos() as u64);
        }

        let placement = Placement {
            device: "served".to_owned(),
            backend: "served".to_owned(),
            device_description: "its own server".to_owned(),
            ..Placement::default()
        };
        Ok(Ok(Measurement {
            placement,
            served: Some(served),
            ..found
        }))
    }
}
