//! One reply with all that it needs to go on: its random numbers, its grammar and its accounts.
//!
//! A writer owes nothing to a context, so a reply that is set aside is taken up again with nothing lost.

use std::time::Duration;

use anyhow::{Context as _, Result};
use rand_chacha::ChaCha8Rng;

use super::calls::{CallGuide, Parsers};
use super::grammar::Grammar;
use super::protocol::Request;
use super::reply::{Reply, Sampled};
use super::sampler;
use super::schedule::Next;
use super::vocab::Vocab;
use crate::chat::thinking::Phase;
use crate::options::Sampling;
use crate::record::{Completion, Token};

/// The time that a slot's tokens have taken, those of the slots that it was forked from included.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub wall: Duration,
    pub prompt: Duration,
    pub output: Duration,
    pub streams: u32,
}

/// The tokens that are never sampled.
pub struct Banned {
    usually: Vec<Token>,
    with_ends: Vec<Token>,
}

impl Banned {
    pub fn of(vocab: &Vocab) -> Banned {
        let usually = vocab.suppressed();
        let ends = (0..vocab.size()).filter(|&token| vocab.ends_generation(token));
        Banned {
            with_ends: ends.chain(usually.clone()).collect(),
            usually,
        }
    }

    fn for_request(&self, request: &Request) -> &[Token] {
        if request.sampling.ignore_eos && request.schema.is_none() {
            &self.with_ends
        } else {
            &self.usually
        }
    }
}

/// What sampling needs of a writer, which unlike a grammar can go to another thread.
pub struct Draw<'a> {
    request: &'a Request,
    sampling: &'a Sampling,
    written: &'a [Token],
    rng: &'a mut ChaCha8Rng,
}

impl Draw<'_> {
    pub fn pick(&mut self, logits: &[f32], banned: &Banned) -> Option<Token> {
        let logits =
            sampler::penalized(logits, self.sampling, [&self.request.tokens, self.written]);
        sampler::sample(
            &logits,
            self.sampling,
            banned.for_request(self.request),
            self.rng,
        )
    }
}

pub struct Writer {
    /// The index of its request.
    pub request: usize,
    pub reply: Reply,
    rng: ChaCha8Rng,
    grammar: Option<Grammar>,
    /// Where tools are offered, from its first token on.
    guide: Option<CallGuide>,
    /// The tokens after the prompt, those that are yet to be evaluated included.
    pub written: Vec<Token>,
    /// The evaluated tokens that it is charged with.
    pub work: u32,
    /// Its slot's clock when it last read logits.
    pub clock: Clock,
    /// Its time in the contexts before this one, if it has been set aside.
    earlier: Option<Clock>,
}

impl Writer {
    pub fn new(index: usize, request: &Request) -> Writer {
        Writer {
            request: index,
            reply: Reply::new(request),
            rng: crate::digest::rng(&request.seed),
            grammar: None,
            guide: None,
            written: Vec::new(),
            work: 0,
            clock: Clock::default(),
            earlier: None,
        }
    }

    pub fn draw<'a>(&'a mut self, request: &'a Request) -> Draw<'a> {
        Draw {
            request,
            sampling: self.reply.sampling(request),
            written: &self.written,
            rng: &mut self.rng,
        }
    }

    /// `drawn` is the sampler's free choice. Under a grammar it stands only if that allows it.
    pub fn constrain(
        &mut self,
        request: &Request,
        vocab: &Vocab,
        banned: &Banned,
        logits: &[f32],
        drawn: Option<Token>,
    ) -> Result<Token> {
        let token = drawn.context(
            "the model's logits are not numbers; try another back end, cache type or file",
        )?;

        let may_open = request.max_thinking > 0 && self.reply.reader.phase == Phase::Undecided;
        let grammar = match (&request.schema, &mut self.guide) {
            (None, Some(guide)) => guide.grammar_after(vocab, &self.written),
            (None, None) => None,
            _ if self.reply.reader.is_thinking() => None,
            _ if may_open && self.reply.would_think(&vocab.piece(token)) => None,
            (Some(schema), _) => Some(match &mut self.grammar {
                Some(grammar) => &*grammar,
                empty => empty.insert(Grammar::of_schema(vocab, schema)?),
            }),
        };
        let Some(grammar) = grammar else {
            return Ok(token);
        };

        // Masking the whole vocabulary is slow, so it is done only when the free choice is not allowed.
        let token = match grammar.allows(token) {
            true => token,
            false => {
                let masked = grammar.mask(0, logits);
                self.draw(request)
                    .pick(&masked, banned)
                    .context("the grammar allows no token")?
            }
        };

        if let Some(grammar) = &mut self.grammar {
            grammar.accept(token)?;
        }
        Ok(token)
    }

    /// Comes before its first token is constrained.
    pub fn prepare_for_calls(
        &mut self,
        request: &Request,
        vocab: &Vocab,
        parsers: &mut Parsers,
    ) -> Result<()> {
        if let Some(format) = request.calls.as_ref().filter(|_| self.guide.is_none()) {
            self.guide = Some(CallGuide::new(parsers.get(format)?, vocab, request.opened)?);
        }
        Ok(())
    }

    /// Takes the next token. With it may come the writer of a side branch, which answers at a smaller budget.
    pub fn take(
        &mut self,
        request: &Request,
        vocab: &Vocab,
        token: Token,
    ) -> (Next, Option<Writer>) {
        let sampled = Sampled {
            token,
            piece: &vocab.piece(token),
            ends: vocab.ends_generation(token),
            control: vocab.is_control(token),
        };
        let (next, branch) = self.reply.take(request, &sampled);

        let mut side_writer = None;
        if let (Next::Split { side, .. }, Some(reply)) = (&next, branch) {
            side_writer = Some(Writer {
                request: self.request,
                reply,
                // The copied generator makes the answer what it would be with this budget alone.
                rng: self.rng.clone(),
                grammar: None,
                guide: None,
                written: [self.written.as_slice(), side].concat(),
                work: std::mem::take(&mut self.work),
                clock: self.clock,
                earlier: self.earlier,
            });
        }

        if let Next::Feed(tokens) | Next::Split { main: tokens, .. } = &next {
            self.written.extend(tokens);
        } else {
            self.written.push(token);
        }

        (next, side_writer)
    }

    pub fn set_aside(&mut self) {
        self.earlier = Some(self.time());
        self.clock = Clock::default();
    }

    /// Evaluating a sequence again is the engine's cost, so it counts as waiting and not as the reply's share.
    fn time(&self) -> Clock {
        let Some(earlier) = self.earlier else {
            return self.clock;
        };

        Clock {
            wall: earlier.wall + self.clock.wall,
            prompt: earlier.prompt,
            output: earlier.output + self.clock.output,
            streams: earlier.streams.max(self.clock.streams),
        }
    }

    /// The finished reply, once for each budget that it stands for. The first is charged with the work.
    pub fn completions(
        &self,
        request: &Request,
        vocab: &Vocab,
    ) -> impl Iterator<Item = (usize, Completion)> {
        let time = self.time();
        let nanos = |time: Duration| Some(time.as_nanos() as u64);
        let mut completion = Completion {
            latency_ns: nanos(time.wall),
            streams: Some(time.streams),
            prompt_ns: nanos(time.prompt),
            generate_ns: nanos(time.output),
            tokens: if request.keeps_tokens {
                self.written.clone()
            } else {
                Vec::new()
            },
            ..self.reply.completion(request)
        };

        if let Some(guide) = &self.guide {
            guide.complete(&mut completion, vocab, &self.written, request.opened);
        }

        let mut work = self.work;
        self.reply.budgets.iter().map(move |&budget| {
            (
                budget,
                Completion {
                    evaluated_tokens: Some(std::mem::take(&mut work)),
                    ..completion.clone()
                },
            )
        })
    }
}
