//! Has the model read given tokens at the speed of a prompt, and scores its prediction of each.
//!
//! To the scheduler a passage is a prompt whose reply is known, so shared prefixes are evaluated once.

mod passage;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rayon::prelude::*;

use super::contention::Governor;
use super::context::{Chunk, Context, Logits};
use super::distribution::Sketch;
use super::generate::effective;
use super::protocol::{Event, Generated, Passage, Reading, Reference, WorkSize};
use super::schedule::{Feed, Limits, Next, Scheduler, Sequence, Step, Tree};
use super::sizing::{Choice, Demand, Sizer};
use super::vocab::Vocab;
use super::weights::{self, Fitting, Placed, Weights};
use crate::record::Traffic;
use passage::OpenPassage;

/// The logits of one batch take at most this much, whatever the vocabulary.
const LOGITS_BYTES: usize = 128 << 20;

fn sequences(reading: &Reading) -> Vec<Sequence> {
    let sequence = |passage: &Passage| Sequence {
        tokens: passage.prompt.clone(),
        room: passage.scored.len(),
        expected: passage.scored.len(),
        splits: false,
        dialogue: None,
    };
    reading.passages.iter().map(sequence).collect()
}

/// The scored tokens that may be in one batch.
fn rows(reading: &Reading, vocab: &Vocab) -> u32 {
    let affordable = LOGITS_BYTES / size_of::<f32>() / vocab.size().max(1) as usize;
    let scored = reading.passages.iter().map(|passage| passage.scored.len());

    (affordable.min(scored.sum()) as u32)
        .min(reading.most_rows.unwrap_or(reading.settings.ubatch_size))
        .max(1)
}

/// A passage's last token is predicted, but never evaluated.
fn tokens_to_evaluate(sequences: &[Sequence], limits: &Limits) -> usize {
    let prompts = Tree::new(sequences, (0..sequences.len()).collect(), limits.grain);
    prompts.size() + sequences.iter().map(|own| own.room - 1).sum::<usize>()
}

fn place<'a>(
    weights: &'a mut Weights,
    reading: &Reading,
    sequences: &[Sequence],
    rows: u32,
) -> Result<&'a mut Placed> {
    let settings = &reading.settings;
    let mut demand = Demand::of(sequences, settings, reading.sharing);
    demand.least.scored_rows = rows;

    let fitting = match settings.offload.fits_replies() {
        true => Fitting::IfNeeded(demand),
        false => Fitting::Off,
    };
    weights.place(settings, fitting)
}

fn choose(
    placed: &mut Placed,
    reading: &Reading,
    sequences: &[Sequence],
    rows: u32,
) -> Result<Choice> {
    let description = placed.describe(&reading.settings)?;
    let sizer = Sizer {
        model: &description.model,
        hardware: &description.hardware,
        room: &description.room,
        settings: &reading.settings,
        sharing: reading.sharing,
        timed: false,
    };
    Ok(sizer.for_reading(sequences, rows))
}

fn check(reading: &Reading, vocab: &Vocab) -> Result<()> {
    ensure!(!reading.passages.is_empty(), "there is nothing to read");
    for passage in &reading.passages {
        ensure!(
            !passage.prompt.is_empty() && !passage.scored.is_empty(),
            "a passage has no tokens"
        );
        vocab.check(&passage.prompt)?;
        vocab.check(&passage.scored)?;

        ensure!(
            matches!(passage.reference, Reference::None)
                || Sketch::VOCABULARY_SIZES.contains(&(vocab.size() as usize)),
            "a vocabulary of {} tokens cannot be compared; use a language model",
            vocab.size()
        );
    }
    Ok(())
}

/// What `read` would take, with no weights loaded.
pub fn dry_run(weights: &mut Weights, vocab: &Vocab, reading: &Reading) -> Result<WorkSize> {
    check(reading, vocab)?;
    let sequences = sequences(reading);
    let rows = rows(reading, vocab);
    let placed = place(weights, reading, &sequences, rows)?;
    let Choice { shape, limits, .. } = choose(placed, reading, &sequences, rows)?;

    let memory = placed.forecast(&reading.settings, &shape)?;
    Ok(WorkSize {
        most_cache_bytes: memory.cache,
        whereabouts: placed.whereabouts(&memory),
        memory,
        streams: limits.parallel as u32,
        prompt_tokens: tokens_to_evaluate(&sequences, &limits) as u64,
        thinking_tokens: 0,
    })
}

/// Gives the number of tokens that it evaluated.
pub fn read(
    weights: &mut Weights,
    vocab: &Vocab,
    reading: &Reading,
    emit: &mut dyn FnMut(Event),
) -> Result<u64> {
    check(reading, vocab)?;
    let settings = &reading.settings;
    let sequences = sequences(reading);
    let rows = rows(reading, vocab);

    let placed = place(weights, reading, &sequences, rows)?;
    let Choice {
        shape, mut limits, ..
    } = choose(placed, reading, &sequences, rows)?;
    let needed = placed.estimate(settings, &shape)?;
    weights::insist_on_room(&needed, shape.cells)?;
    if let Some(note) = placed.whereabouts(&needed) {
        emit(Event::Note(note));
    }

    let mut context = Context::new(&placed.load()?.model, settings, &shape)?;
    limits.batch = context.n_batch as usize;
    let mut scheduler = Scheduler::new(&sequences, limits, Vec::new());
    let mut reader = Reader {
        passages: &reading.passages,
        vocab,
        open: HashMap::new(),
        governor: Governor::new(context.threads),
        evaluated: 0,
        decoding: Duration::ZERO,
    };

    let begun = Instant::now();
    let total = tokens_to_evaluate(&sequences, &limits);
    while let Some(step) = scheduler.next_step()? {
        match step {
            Step::Fork { from, to } => context.fork(from, to)?,
            Step::Truncate { slot, length } => context.truncate(slot, length)?,
            Step::Grow { cells } => context = context.grown(settings, cells as u32)?,
            Step::SetAside { .. } => {
                bail!("a passage does not fit the memory; shorten it, or use -ctk q8_0 -ctv q8_0")
            }
            Step::Evaluate(feeds) => {
                reader.evaluate(&mut context, &feeds)?;
                reader.score(&context, &feeds)?;

                let mut answers = reader.answer(&feeds, emit)?;
                scheduler.advance(&feeds, |line| {
                    answers.remove(&line.sequence).unwrap_or(Next::Done)
                });
                emit(Event::Progress(reader.evaluated as f64 / total as f64));
            }
        }
    }

    emit(Event::Generated(Box::new(Generated {
        settings: effective(&context, settings, &limits),
        wall_ns: begun.elapsed().as_nanos() as u64,
        decode_ns: reader.decoding.as_nanos() as u64,
        traffic: Traffic::default(),
    })));
    Ok(reader.evaluated as u64)
}

struct Reader<'a> {
    passages: &'a [Passage],
    vocab: &'a Vocab,
    /// By their index.
    open: HashMap<usize, OpenPassage<'a>>,
    governor: Governor,
    evaluated: usize,
    decoding: Duration,
}

/// A row of a batch's logits, and a passage whose next token it predicts.
struct Use {
    row: i32,
    passage: usize,
}

fn uses(feeds: &[Feed]) -> Vec<Use> {
    let mut uses = Vec::new();
    let mut start = 0;

    for feed in feeds {
        let end = start + feed.tokens.len() as i32;
        if feed.prompt {
            uses.extend(feed.readers.iter().map(|line| Use {
                row: end - 1,
                passage: line.sequence,
            }));
        } else {
            uses.extend((start..end).map(|row| Use {
                row,
                passage: feed.payer.sequence,
            }));
        }
        start = end;
    }
    uses
}

impl<'a> Reader<'a> {
    fn evaluate(&mut self, context: &mut Context, feeds: &[Feed]) -> Result<()> {
        let chunks = feeds.iter().map(|feed| Chunk {
            slot: feed.slot,
            position: feed.position,
            tokens: &feed.tokens,
            logits: match feed.prompt {
                true => Logits::of_last(!feed.readers.is_empty()),
                false => Logits::All,
            },
        });
        context.use_threads(self.governor.threads());

        let begun = Instant::now();
        context.decode(&Vec::from_iter(chunks))?;
        context.synchronize();

        self.decoding += begun.elapsed();
        self.evaluated += feeds.iter().map(|feed| feed.tokens.len()).sum::<usize>();
        Ok(())
    }

    fn passage(&mut self, index: usize) -> Result<&mut OpenPassage<'a>> {
        Ok(match self.open.entry(index) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(empty) => empty.insert(OpenPassage::open(&self.passages[index])?),
        })
    }

    fn score(&mut self, context: &Context, feeds: &[Feed]) -> Result<()> {
        let uses = uses(feeds);
        let vocabulary_size = self.vocab.size() as usize;

        let mut places = Vec::new();
        for own in &uses {
            let place = self.passage(own.passage)?.next_place(vocabulary_size)?;
            places.push((place, context.logits(own.row)?));
        }

        let outcomes: Vec<_> = places
            .par_iter()
            .map(|(place, logits)| place.judge(logits))
            .collect();
        for (own, outcome) in uses.iter().zip(outcomes) {
            self.passage(own.passage)?.take_in(outcome?)?;
        }
        Ok(())
    }

    /// What each passage that was waiting for this batch does next. Those that have ended are reported.
    fn answer(
        &mut self,
        feeds: &[Feed],
        emit: &mut dyn FnMut(Event),
    ) -> Result<HashMap<usize, Next>> {
        let mut answers = HashMap::new();
        for feed in feeds {
            for line in &feed.readers {
                let index = line.sequence;
                let scored = &self.passages[index].scored;

                if feed.prompt && scored.len() > 1 {
                    answers.insert(index, Next::Feed(scored[..scored.len() - 1].to_vec()));
                } else if let Some(open) = self.open.remove(&index) {
                    emit(Event::Read {
                        passage: index,
                        figures: Box::new(open.finish(self.vocab)?),
                    });
                }
            }
        }
        Ok(answers)
    }
}
