//! Carries out the scheduler's steps on llama.cpp, and samples.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use rand_chacha::ChaCha8Rng;

use super::context::{Context, Run};
use super::model::{Load, Model};
use super::protocol::{Event, Generated, Request, Work};
use super::reply::{Reply, Sampled};
use super::sampler::{self, Grammar};
use super::schedule::{Batching, Feed, Job, Line, Next, Parked, Scheduler, Step};
use super::sizing::{self, Choice};
use super::{agreement, vocab::Vocab};
use crate::chat::thinking::Phase;
use crate::record::{Effective, Settings, Token};

/// What stays loaded from one call to the next.
pub struct Session {
    context: Context,
    settings: Settings,
    choice: Choice,
    parked: Vec<Parked>,
}

/// The time that a slot's tokens have taken, those of the slots that it was forked from included.
#[derive(Clone, Copy, Default)]
struct Clock {
    wall: Duration,
    prompt: Duration,
    output: Duration,
    streams: u32,
}

struct Writer {
    reply: Reply,
    rng: ChaCha8Rng,
    grammar: Option<Grammar>,
    /// For a side branch, the work that its job did before it.
    inherited_work: u32,
}

struct Driver<'a> {
    requests: &'a [Request],
    vocab: Vocab,
    /// What is never sampled, without and with the end tokens.
    banned: [Vec<Token>; 2],
    /// Each line's writer. A side line queues the branch that waits for it.
    writers: HashMap<Line, VecDeque<Writer>>,
    clocks: Vec<Clock>,
    work: HashMap<Line, u32>,
    emit: &'a mut dyn FnMut(Event),
}

fn open_session(path: &Path, old: Option<Session>, work: &Work, jobs: &[Job]) -> Result<Session> {
    let settings = &work.settings;
    let longest = jobs.iter().map(|job| job.tokens.len() + job.room).max().unwrap_or(0);
    let model = match old {
        Some(old)
            if old.parked.iter().any(|kept| jobs.iter().any(|job| job.dialogue == Some(kept.dialogue)))
                && old.settings == *settings
                && longest <= old.choice.shape.cells as usize
                && jobs.iter().all(|job| job.dialogue.is_some() && !job.splits) =>
        {
            return Ok(old);
        }
        // Weights on a GPU would count against the free memory that the choice below depends on.
        Some(old) if old.settings.offload == settings.offload && old.context.model.gpus.is_empty() => {
            Some(old.context.model.clone())
        }
        other => {
            drop(other);
            None
        }
    };
    let mut choice = sizing::choose(&Model::load(path, &settings.offload, Load::Outline)?, work, jobs)?;
    sizing::insist_on_room(&choice.memory, choice.shape.cells)?;
    let model = model.map_or_else(|| Model::load(path, &settings.offload, Load::Weights), Ok)?;
    let mut context = Context::new(&model, settings, &choice.shape)?;
    choice.limits.batch = context.n_batch as usize;
    if matches!(choice.limits.batching, Batching::Exact { .. }) {
        choice.limits.parallel = agreement::exact_width(&mut context, choice.limits.parallel)?;
    }
    Ok(Session { context, settings: settings.clone(), choice, parked: Vec::new() })
}

pub fn generate(path: &Path, kept: &mut Option<Session>, work: Work, emit: &mut dyn FnMut(Event)) -> Result<Generated> {
    for request in &work.requests {
        ensure!(
            !request.tokens.is_empty() && !request.budgets.is_empty(),
            "a prompt has no tokens; check the chat template"
        );
        ensure!(request.tokens.len() < request.context as usize, "a prompt fills the whole context; raise -c");
    }
    let jobs: Vec<Job> = work.requests.iter().map(sizing::job_of).collect();
    let Session { mut context, settings, choice, parked } = open_session(path, kept.take(), &work, &jobs)?;
    let vocab = context.model.vocab();
    jobs.iter().try_for_each(|job| vocab.check(&job.tokens))?;
    let suppressed = vocab.suppressed();
    let ends = (0..vocab.size).filter(|&token| vocab.ends_generation(token)).chain(suppressed.clone()).collect();
    let clocks = vec![Clock::default(); choice.limits.slots];
    let mut driver = Driver {
        requests: &work.requests,
        vocab,
        banned: [suppressed, ends],
        writers: HashMap::new(),
        clocks,
        work: HashMap::new(),
        emit,
    };

    let mut scheduler = Scheduler::new(&jobs, choice.limits, parked);
    let allowance = |job: usize| {
        let Request { sampling, budgets, .. } = &work.requests[job];
        sampling.max_tokens as usize * budgets.len() + budgets.iter().flatten().copied().max().unwrap_or(0) as usize
    };
    let total = scheduler.prompt_tokens() + (0..jobs.len()).map(allowance).sum::<usize>();
    let (mut done, mut left): (usize, Vec<usize>) = (0, (0..jobs.len()).map(allowance).collect());
    let mut started = vec![false; jobs.len()];
    let (begun, mut decoding) = (Instant::now(), Duration::ZERO);
    let mut reported = begun;
    while let Some(step) = scheduler.next_step()? {
        let feeds = match step {
            Step::Fork { from, to } => {
                context.fork(from, to)?;
                driver.clocks[to as usize] = driver.clocks[from as usize];
                continue;
            }
            Step::Truncate { slot, length } => {
                context.truncate(slot, length)?;
                driver.clocks[slot as usize] = Clock::default();
                continue;
            }
            Step::Evaluate(feeds) => feeds,
        };
        let lines = feeds.iter().flat_map(|feed| feed.readers.iter().chain([&feed.payer]));
        let fresh: Vec<usize> =
            lines.map(|line| line.job).filter(|&job| !std::mem::replace(&mut started[job], true)).collect();
        if !fresh.is_empty() {
            (driver.emit)(Event::Started(fresh));
        }
        decoding += driver.evaluate(&mut context, &feeds)?;
        let (mut answers, mut row) = (HashMap::new(), -1);
        for feed in &feeds {
            row += feed.tokens.len() as i32;
            done += if feed.prompt { feed.tokens.len() } else { 0 };
            for &line in &feed.readers {
                let next = driver.read(line, feed, context.logits(row)?);
                let used = if next == Next::Done && !line.side { left[line.job] } else { left[line.job].min(1) };
                (done, left[line.job]) = (done + used, left[line.job] - used);
                answers.insert(line, next);
            }
        }
        scheduler.advance(&feeds, |line| answers.remove(&line).unwrap_or(Next::Done));
        if reported.elapsed() > Duration::from_millis(200) {
            reported = Instant::now();
            (driver.emit)(Event::Progress(done as f64 / total as f64));
        }
    }
    let wall = begun.elapsed();
    let effective = Effective {
        placement: context.placement(),
        n_threads: context.threads.0,
        n_threads_batch: context.threads.1,
        n_ctx: context.n_ctx,
        n_batch: context.n_batch,
        n_ubatch: context.n_ubatch,
        flash_attn: context.flash,
        type_k: settings.cache_type_k.clone(),
        type_v: settings.cache_type_v.clone(),
        cache_layout: choice.shape.layout,
        parallel: choice.limits.parallel as u32,
        reuse: choice.limits.reuse,
        exact: matches!(choice.limits.batching, Batching::Exact { .. }),
    };
    *kept = Some(Session { context, settings, choice, parked: scheduler.into_parked() });
    Ok(Generated { settings: effective, wall_ns: wall.as_nanos() as u64, decode_ns: decoding.as_nanos() as u64 })
}

impl Driver<'_> {
    fn evaluate(&mut self, context: &mut Context, feeds: &[Feed]) -> Result<Duration> {
        let runs: Vec<Run> = feeds
            .iter()
            .map(|feed| Run {
                slot: feed.slot,
                position: feed.position,
                tokens: &feed.tokens,
                logits: !feed.readers.is_empty(),
            })
            .collect();
        let begun = Instant::now();
        context.decode(&runs)?;
        context.synchronize();
        let took = begun.elapsed();
        let per_token = took / feeds.iter().map(|feed| feed.tokens.len() as u32).sum::<u32>();
        for feed in feeds {
            let clock = &mut self.clocks[feed.slot as usize];
            clock.wall += took;
            clock.streams = clock.streams.max(feeds.len() as u32);
            *(if feed.prompt { &mut clock.prompt } else { &mut clock.output }) += per_token * feed.tokens.len() as u32;
            *self.work.entry(feed.payer).or_default() += feed.tokens.len() as u32;
        }
        Ok(took)
    }

    fn pick(&self, writer: &mut Writer, request: &Request, logits: &[f32]) -> Result<Token> {
        let banned = &self.banned[usize::from(request.sampling.ignore_eos && request.schema.is_none())];
        let token = sampler::sample(logits, &request.sampling, banned, &mut writer.rng);
        let token = token.context("the model's logits are not numbers; try another back end, cache type or file")?;
        let reply = &writer.reply;
        let may_open = request.max_thinking > 0 && reply.reader.phase == Phase::Undecided;
        let free = reply.reader.is_thinking() || (may_open && reply.would_think(&self.vocab.piece(token)));
        let Some(schema) = request.schema.as_ref().filter(|_| !free) else { return Ok(token) };
        let grammar = match &mut writer.grammar {
            Some(grammar) => grammar,
            empty => empty.insert(Grammar::of_schema(&self.vocab, schema)?),
        };
        // Masking the whole vocabulary is slow, so it is done only when the free choice is not allowed.
        let token = match grammar.allows(token) {
            true => token,
            false => sampler::sample(&grammar.mask(0, logits), &request.sampling, banned, &mut writer.rng)
                .context("the schema's grammar allows no token")?,
        };
        grammar.accept(token);
        Ok(token)
    }

    /// Samples a line's next token, and reports its completions if that ends it.
    fn read(&mut self, line: Line, feed: &Feed, logits: &[f32]) -> Next {
        let request = &self.requests[line.job];
        let new = || Writer {
            reply: Reply::new(request),
            rng: crate::digest::rng(&request.seed),
            grammar: None,
            inherited_work: 0,
        };
        let mut queue = self.writers.remove(&line).unwrap_or_default();
        let mut writer = queue.pop_front().unwrap_or_else(new);
        let next = match self.pick(&mut writer, request, logits) {
            Err(error) => {
                (self.emit)(Event::Rejected { request: line.job, reason: format!("{error:#}") });
                Next::Done
            }
            Ok(token) => {
                let sampled = Sampled {
                    token,
                    piece: &self.vocab.piece(token),
                    ends: self.vocab.ends_generation(token),
                    control: self.vocab.is_control(token),
                };
                let (next, branch) = writer.reply.take(request, &sampled);
                if let Some(reply) = branch {
                    // The copied generator makes the answer what it would be with this budget alone.
                    let side = Writer {
                        reply,
                        rng: writer.rng.clone(),
                        grammar: None,
                        inherited_work: self.work.remove(&line).unwrap_or(0),
                    };
                    self.writers.entry(Line { side: true, ..line }).or_default().push_back(side);
                }
                next
            }
        };
        if next != Next::Done {
            queue.push_front(writer);
        } else if writer.reply.finish.is_some() {
            self.complete(line, &writer, self.clocks[feed.slot as usize]);
        }
        if !queue.is_empty() {
            self.writers.insert(line, queue);
        }
        next
    }

    fn complete(&mut self, line: Line, writer: &Writer, clock: Clock) {
        let mut work = writer.inherited_work + self.work.remove(&line).unwrap_or(0);
        let nanos = |time: Duration| Some(time.as_nanos() as u64);
        for &budget in &writer.reply.budgets {
            let mut completion = Box::new(writer.reply.completion(&self.requests[line.job]));
            completion.evaluated_tokens = Some(std::mem::take(&mut work));
            (completion.latency_ns, completion.streams) = (nanos(clock.wall), Some(clock.streams));
            (completion.prompt_ns, completion.generate_ns) = (nanos(clock.prompt), nanos(clock.output));
            (self.emit)(Event::Completed { request: line.job, budget, completion });
        }
    }
}
