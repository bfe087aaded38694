//! Carries out one scheduler's steps on llama.cpp, and samples.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::Result;
use rayon::prelude::*;

use super::calls::Parsers;
use super::contention::Governor;
use super::context::{Chunk, Context, Logits};
use super::protocol::{Event, Request};
use super::schedule::{Feed, Line, Next, Scheduler, Step};
use super::tally::Tally;
use super::vocab::Vocab;
use super::writer::{Banned, Clock, Draw, Writer};
use crate::record::Traffic;

pub struct Driver<'a> {
    requests: &'a [Request],
    vocab: Vocab,
    banned: Banned,
    parsers: Parsers,
    /// Each line's writer. A side line queues the branch that waits for it.
    writers: HashMap<Line, VecDeque<Writer>>,
    set_aside: Vec<Writer>,
    clocks: Vec<Clock>,
    /// None where the threads must stay as they are.
    governor: Option<Governor>,
    /// The CPU has nothing else to do while a GPU holds the whole model.
    samples_in_parallel: bool,
    tally: &'a mut Tally,
    emit: &'a mut dyn FnMut(Event),
    pub account: Account,
}

/// What the batches came to.
#[derive(Default)]
pub struct Account {
    pub traffic: Traffic,
    pub most_streams: u32,
    pub decoding: Duration,
}

pub struct Options {
    pub yields_threads: bool,
    pub samples_in_parallel: bool,
}

impl<'a> Driver<'a> {
    /// `writers` has one for each of the scheduler's sequences.
    pub fn new(
        context: &Context,
        requests: &'a [Request],
        writers: Vec<Writer>,
        options: &Options,
        tally: &'a mut Tally,
        emit: &'a mut dyn FnMut(Event),
    ) -> Driver<'a> {
        let vocab = Vocab::of(context.model.clone());
        let main_line = |(sequence, writer)| {
            (
                Line {
                    sequence,
                    side: false,
                },
                VecDeque::from([writer]),
            )
        };

        Driver {
            requests,
            banned: Banned::of(&vocab),
            parsers: Parsers::new(context.model.clone()),
            vocab,
            writers: writers.into_iter().enumerate().map(main_line).collect(),
            set_aside: Vec::new(),
            clocks: vec![Clock::default(); context.shape.slots as usize],
            governor: options
                .yields_threads
                .then(|| Governor::new(context.threads)),
            samples_in_parallel: options.samples_in_parallel,
            tally,
            emit,
            account: Account::default(),
        }
    }

    /// Goes on until the work is done, or until the cache must grow to the cells that are returned.
    pub fn run(
        &mut self,
        context: &mut Context,
        scheduler: &mut Scheduler,
    ) -> Result<Option<usize>> {
        while let Some(step) = scheduler.next_step()? {
            match step {
                Step::Grow { cells } => return Ok(Some(cells)),
                Step::Fork { from, to } => {
                    context.fork(from, to)?;
                    self.clocks[to as usize] = self.clocks[from as usize];
                }
                Step::Truncate { slot, length } => {
                    context.truncate(slot, length)?;
                    self.clocks[slot as usize] = Clock::default();
                }
                Step::SetAside {
                    line,
                    with_waiting_side,
                } => {
                    self.set_aside
                        .extend(self.writers.get_mut(&line).and_then(VecDeque::pop_front));
                    let side = self
                        .writers
                        .get_mut(&Line { side: true, ..line })
                        .filter(|_| with_waiting_side);
                    self.set_aside.extend(side.and_then(VecDeque::pop_back));
                    self.account.traffic.set_aside += 1;
                }
                Step::Evaluate(feeds) => {
                    self.announce(&feeds);
                    self.evaluate(context, &feeds)?;
                    let mut answers = self.read(context, &feeds)?;
                    scheduler.advance(&feeds, |line| answers.remove(&line).unwrap_or(Next::Done));
                    self.tally
                        .news()
                        .into_iter()
                        .for_each(|share| (self.emit)(Event::Progress(share)));
                }
            }
        }

        Ok(None)
    }

    /// The replies that were set aside or never reached, in the order of their requests.
    pub fn into_unfinished(self) -> Vec<Writer> {
        let mut unfinished: Vec<Writer> = self
            .writers
            .into_values()
            .flatten()
            .chain(self.set_aside)
            .collect();

        unfinished
            .iter_mut()
            .filter(|writer| !writer.written.is_empty())
            .for_each(Writer::set_aside);
        unfinished.sort_by_key(|writer| (writer.request, writer.reply.budgets.first().copied()));
        unfinished
    }

    fn writer_of(&mut self, line: Line) -> Option<&mut Writer> {
        self.writers.get_mut(&line)?.front_mut()
    }

    /// Names the requests that a crash from now on could be owed to.
    fn announce(&mut self, feeds: &[Feed]) {
        let lines = feeds
            .iter()
            .filter(|feed| feed.prompt)
            .flat_map(|feed| feed.readers.iter().chain([&feed.payer]));
        let requests: Vec<usize> = lines
            .filter_map(|&line| Some(self.writer_of(line)?.request))
            .collect();
        let fresh: Vec<usize> = requests
            .into_iter()
            .filter(|&request| self.tally.start(request))
            .collect();

        if !fresh.is_empty() {
            (self.emit)(Event::Started(fresh));
        }
    }

    fn evaluate(&mut self, context: &mut Context, feeds: &[Feed]) -> Result<()> {
        if let Some(governor) = &mut self.governor {
            context.use_threads(governor.threads());
        }

        let runs: Vec<Chunk> = feeds
            .iter()
            .map(|feed| Chunk {
                slot: feed.slot,
                position: feed.position,
                tokens: &feed.tokens,
                logits: Logits::of_last(!feed.readers.is_empty()),
            })
            .collect();

        let begun = Instant::now();
        context.decode(&runs)?;
        context.synchronize();

        let took = begun.elapsed();

        let per_token = took
            / feeds
                .iter()
                .map(|feed| feed.tokens.len() as u32)
                .sum::<u32>();

        for feed in feeds {
            let tokens = feed.tokens.len() as u32;
            let clock = &mut self.clocks[feed.slot as usize];
            clock.wall += took;
            clock.streams = clock.streams.max(feeds.len() as u32);
            *(if feed.prompt {
                &mut clock.prompt
            } else {
                &mut clock.output
            }) += per_token * tokens;

            if feed.prompt {
                self.tally.prompt(feed.tokens.len());
            }
            if let Some(payer) = self.writer_of(feed.payer) {
                payer.work += tokens;
            }
        }

        let output_rows = feeds.iter().filter(|feed| !feed.prompt).count() as u64;
        self.account.traffic.output_rows += output_rows;
        self.account.traffic.output_batches += u64::from(output_rows > 0);
        self.account.most_streams = self.account.most_streams.max(feeds.len() as u32);
        self.account.decoding += took;
        Ok(())
    }

    /// Samples a token for each reader of the batch, and reports the replies that this ends.
    fn read(&mut self, context: &Context, feeds: &[Feed]) -> Result<HashMap<Line, Next>> {
        let mut readings = Vec::new();
        let mut row = -1;
        for feed in feeds {
            row += feed.tokens.len() as i32;
            for &line in &feed.readers {
                let Some(mut writer) = self.writers.get_mut(&line).and_then(VecDeque::pop_front)
                else {
                    continue;
                };
                writer.clock = self.clocks[feed.slot as usize];
                readings.push((line, writer, context.logits(row)?));
            }
        }

        let mut draws: Vec<_> = readings
            .iter_mut()
            .map(|(_, writer, logits)| (writer.draw(&self.requests[writer.request]), *logits))
            .collect();
        let banned = &self.banned;
        let draw = |(draw, logits): &mut (Draw, &[f32])| draw.pick(logits, banned);
        let drawn: Vec<_> = match self.samples_in_parallel && draws.len() > 2 {
            true => draws.par_iter_mut().map(draw).collect(),
            false => draws.iter_mut().map(draw).collect(),
        };

        let mut answers = HashMap::new();
        for ((line, mut writer, logits), drawn) in readings.into_iter().zip(drawn) {
            let request = &self.requests[writer.request];
            let chosen = writer
                .prepare_for_calls(request, &self.vocab, &mut self.parsers)
                .and_then(|()| writer.constrain(request, &self.vocab, &self.banned, logits, drawn));
            let next = match chosen {
                Ok(token) => {
                    let (next, side) = writer.take(request, &self.vocab, token);
                    if let Some(side) = side {
                        self.writers
                            .entry(Line { side: true, ..line })
                            .or_default()
                            .push_back(side);
                    }
                    next
                }
                Err(error) => {
                    (self.emit)(Event::Rejected {
                        request: writer.request,
                        reason: format!("{error:#}"),
                    });
                    Next::Done
                }
            };

            self.tally
                .output(writer.request, next == Next::Done && !line.side);
            if next != Next::Done {
                self.writers.entry(line).or_default().push_front(writer);
            } else if writer.reply.finish.is_some() {
                for (budget, completion) in writer.completions(request, &self.vocab) {
                    (self.emit)(Event::Completed {
                        request: writer.request,
                        budget,
                        completion: Box::new(completion),
                    });
                }
            }

            answers.insert(line, next);
        }

        Ok(answers)
    }
}
