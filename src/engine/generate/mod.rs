//! Answers a call's requests in as many contexts as they need, one after another.
//!
//! The sizing splits the work into parts. The first part runs, and what it sets aside joins the rest to be
//! sized again, now that more is known of its length.

mod planning;

pub use planning::dry_run;
use planning::{place, plan, promised, prompt_tokens};
use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::context::Context;
use super::driver::{self, Driver};
use super::outline::Description;
use super::protocol::{Event, Generated, Request, Work};
use super::schedule::{Batching, Limits, Parked, Scheduler, Sequence};
use super::shape::Shape;
use super::sizing::{self, Part};
use super::tally::Tally;
use super::weights::{self, Weights};
use super::writer::Writer;
use super::{agreement, memory};
use crate::engine::vocab::Vocab;
use crate::options::Settings;
use crate::record::Effective;

/// What dialogues leave for the next call.
#[derive(Default)]
pub struct Kept {
    open_context: Option<OpenContext>,
    /// Turns that were broken off, by their dialogue. The next call asks for them again.
    paused: HashMap<u64, Writer>,
}

/// A context, and the caches of dialogues that it holds.
struct OpenContext {
    context: Context,
    settings: Settings,
    limits: Limits,
    description: Description,
    parked: Vec<Parked>,
}

impl OpenContext {
    /// Whether these sequences are later turns of its dialogues, and fit.
    fn serves(&self, work: &Work, sequences: &[Sequence]) -> bool {
        let returns = |kept: &Parked| {
            sequences
                .iter()
                .any(|sequence| sequence.dialogue == Some(kept.dialogue))
        };
        let first_room = |sequence: &Sequence| sequence.planned_room().min(sizing::FIRST_ROOM);
        let fits = |sequence: &Sequence| {
            sequence.tokens.len() + first_room(sequence) <= self.limits.most_cells
        };

        self.settings == work.settings
            && self.parked.iter().any(returns)
            && sequences
                .iter()
                .all(|sequence| sequence.dialogue.is_some() && !sequence.splits && fits(sequence))
    }
}

fn sequence_of(work: &Work, writer: &Writer) -> Sequence {
    let request = &work.requests[writer.request];
    match writer.written.is_empty() {
        true => sizing::sequence_of(request),
        false => sizing::resumed(request, &writer.written, writer.reply.may_split()),
    }
}

/// What one context's work leaves.
struct Outcome {
    /// None if the context was lost.
    open_context: Option<OpenContext>,
    unfinished: Vec<Writer>,
    is_paused: bool,
}

struct Generation<'a> {
    weights: &'a mut Weights,
    work: &'a Work,
    tally: Tally,
    emit: &'a mut dyn FnMut(Event),
    /// Half of the smallest context that could not be made.
    most_cells: u64,
}

pub fn generate(
    weights: &mut Weights,
    kept: &mut Kept,
    work: &Work,
    emit: &mut dyn FnMut(Event),
) -> Result<()> {
    generate_within(u64::MAX, weights, kept, work, emit)
}

fn generate_within(
    most_cells: u64,
    weights: &mut Weights,
    kept: &mut Kept,
    work: &Work,
    emit: &mut dyn FnMut(Event),
) -> Result<()> {
    for request in &work.requests {
        ensure!(
            !request.tokens.is_empty() && !request.budgets.is_empty(),
            "a prompt has no tokens; check the chat template"
        );
        ensure!(
            request.tokens.len() < request.context as usize,
            "a prompt fills the whole context; raise -c"
        );
    }

    let Kept {
        open_context,
        mut paused,
    } = std::mem::take(kept);

    let writer = |(index, request): (usize, &Request)| {
        let begun = request
            .dialogue
            .and_then(|dialogue| paused.remove(&dialogue));
        let mut writer = begun.unwrap_or_else(|| Writer::new(index, request));
        writer.request = index;
        writer
    };
    let mut waiting: Vec<Writer> = work.requests.iter().enumerate().map(writer).collect();
    let mut sequences: Vec<Sequence> = waiting
        .iter()
        .map(|writer| sequence_of(work, writer))
        .collect();
    let tally = Tally::new(&sequences, prompt_tokens(work, &sequences));

    let mut generation = Generation {
        weights,
        work,
        tally,
        emit,
        most_cells,
    };

    let mut open_context = open_context.filter(|open| open.serves(work, &sequences));
    while !waiting.is_empty() {
        let opened = match open_context.take() {
            Some(open_context) => Ok((open_context, (0..sequences.len()).collect())),
            None => generation.open(&sequences),
        };

        match opened {
            Ok((opened, members)) => {
                let mut writers: Vec<Option<Writer>> = waiting.into_iter().map(Some).collect();
                let own_writers = members
                    .iter()
                    .filter_map(|&member| writers[member].take())
                    .collect();
                let own_sequences: Vec<Sequence> = members
                    .iter()
                    .map(|&member| sequences[member].clone())
                    .collect();
                let Outcome {
                    open_context,
                    unfinished,
                    is_paused,
                } = generation.run(opened, &own_sequences, own_writers)?;

                waiting = writers.into_iter().flatten().chain(unfinished).collect();
                if is_paused {
                    let by_dialogue =
                        |writer: Writer| Some((work.requests[writer.request].dialogue?, writer));
                    kept.paused = waiting.drain(..).filter_map(by_dialogue).collect();
                }

                kept.open_context =
                    open_context.filter(|open| waiting.is_empty() && !open.parked.is_empty());
            }
            Err(error) => generation.give_up_longest(&mut waiting, error)?,
        }

        sequences = waiting
            .iter()
            .map(|writer| sequence_of(work, writer))
            .collect();
    }

    Ok(())
}

impl Generation<'_> {
    /// A context for the first part of the sequences, and which they are.
    fn open(&mut self, sequences: &[Sequence]) -> Result<(OpenContext, Vec<usize>)> {
        let settings = &self.work.settings;
        let placed = place(self.weights, self.work, sequences)?;
        let vocab = Vocab::of(placed.outline.model.clone());
        sequences
            .iter()
            .try_for_each(|sequence| vocab.check(&sequence.tokens))?;
        if let Some(shape) = promised(settings) {
            weights::insist_on_room(&placed.estimate(settings, &shape)?, shape.cells)?;
        }

        loop {
            let mut description = placed.describe(settings)?;
            description.room.most_cells = self.most_cells;
            let Part {
                sequences: members,
                choice,
            } = plan(&description, self.work, sequences)?.swap_remove(0);
            let needed = description.room.memory_with(&choice.shape);
            weights::insist_on_room(&needed, choice.shape.cells)?;

            if !placed.is_loaded() {
                // The driver takes some memory of its own with the weights, so the rest is measured again.
                placed.load()?;
                if !needed.gpus.is_empty() {
                    continue;
                }
            }

            placed
                .whereabouts(&needed)
                .into_iter()
                .for_each(|note| (self.emit)(Event::Note(note)));

            let mut context = match Context::new(&placed.load()?.model, settings, &choice.shape) {
                Ok(context) => context,
                // A device can refuse one large buffer though it has the memory.
                Err(_) if choice.limits.parallel > 1 && self.most_cells > 0 => {
                    self.most_cells = description
                        .room
                        .total_cells(&choice.shape)
                        .min(self.most_cells)
                        / 2;
                    continue;
                }
                Err(error) => return Err(error),
            };

            let mut limits = Limits {
                batch: context.n_batch as usize,
                ..choice.limits
            };
            if matches!(limits.batching, Batching::Exact { .. }) {
                limits.parallel = agreement::exact_width(&mut context, limits.parallel)?;
            }

            let open_context = OpenContext {
                context,
                settings: settings.clone(),
                limits,
                description,
                parked: Vec::new(),
            };

            return Ok((open_context, members));
        }
    }

    /// No context could be had. If a reply has outgrown the memory, the others need not fail with it.
    fn give_up_longest(&mut self, waiting: &mut Vec<Writer>, error: anyhow::Error) -> Result<()> {
        let begun = waiting
            .iter()
            .enumerate()
            .filter(|(_, writer)| !writer.written.is_empty());
        let length = |writer: &Writer| {
            self.work.requests[writer.request].tokens.len() + writer.written.len()
        };
        let Some((index, _)) = begun.max_by_key(|(_, writer)| length(writer)) else {
            return Err(error);
        };

        let writer = waiting.remove(index);
        let reason = format!(
            "the reply outgrew the memory after {} tokens: {error:#}",
            writer.written.len()
        );
        (self.emit)(Event::Rejected {
            request: writer.request,
            reason,
        });
        Ok(())
    }

    fn run(
        &mut self,
        open_context: OpenContext,
        sequences: &[Sequence],
        writers: Vec<Writer>,
    ) -> Result<Outcome> {
        let OpenContext {
            mut context,
            settings,
            mut limits,
            mut description,
            parked,
        } = open_context;

        let options = driver::Options {
            // The number of threads decides how flash attention splits its sums.
            yields_threads: !matches!(limits.batching, Batching::Exact { .. }) || !context.flash,
            samples_in_parallel: description.hardware.is_all_on_gpu(),
        };
        let mut effective = effective(&context, &settings, &limits);
        let mut scheduler = Scheduler::new(sequences, limits, parked);

        let mut driver = Driver::new(
            &context,
            &self.work.requests,
            writers,
            &options,
            &mut self.tally,
            self.emit,
        );

        let begun = Instant::now();
        let context = loop {
            let Some(cells) = driver.run(&mut context, &mut scheduler)? else {
                break Some(context);
            };
            let wanted = Shape {
                cells: cells as u32,
                ..context.shape
            };
            let grown = match still_has_room(&mut description, &context, &wanted) {
                true => context.grown(&settings, wanted.cells).ok(),
                false => None,
            };
            let Some(grown) = grown else {
                self.most_cells = description.room.total_cells(&wanted) / 2;
                break None;
            };
            context = grown;
            limits.cells = cells;
            effective.n_ctx = context.n_ctx;
            driver.account.traffic.growths += 1;
        };

        let generated = Generated {
            settings: Effective {
                parallel: driver.account.most_streams,
                ..effective
            },
            wall_ns: begun.elapsed().as_nanos() as u64,
            decode_ns: driver.account.decoding.as_nanos() as u64,
            traffic: driver.account.traffic,
        };

        let unfinished = driver.into_unfinished();
        (self.emit)(Event::Generated(Box::new(generated)));

        let is_paused = scheduler.is_paused();
        let parked = scheduler.into_parked();
        let open_context = context.map(|context| OpenContext {
            context,
            settings,
            limits,
            description,
            parked,
        });

        Ok(Outcome {
            open_context,
            unfinished,
            is_paused,
        })
    }
}

/// Other processes may have taken memory since the context was sized, and the system would answer by killing one.
fn still_has_room(description: &mut Description, context: &Context, wanted: &Shape) -> bool {
    let now = description.room.memory_with(&context.shape);
    let mut then = description.room.memory_with(wanted);
    memory::find_free(&mut then, true);

    then.pools_mut()
        .zip(now.pools())
        .for_each(|(pool, now)| pool.free += now.working);
    then.host.working += now.cache;
    then.fatal_lack().is_none()
}

pub(super) fn effective(context: &Context, settings: &Settings, limits: &Limits) -> Effective {
    Effective {
        placement: context.placement(),
        n_threads: context.threads,
        n_threads_batch: context.batch_threads,
        n_ctx: context.n_ctx,
        n_batch: context.n_batch,
        n_ubatch: context.n_ubatch,
        flash_attn: context.flash,
        type_k: settings.cache_type_k,
        type_v: settings.cache_type_v,
        cache_layout: limits.layout,
        parallel: limits.parallel as u32,
        reuse: limits.grain.is_some(),
        exact: matches!(limits.batching, Batching::Exact { .. }),
    }
}

#[cfg(test)]
mod tests;
