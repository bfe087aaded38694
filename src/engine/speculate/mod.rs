//! Generates as llama-server does: each reply from its own whole prompt, with drafts if a method is set.
//!
//! A drafted token stands only if the model itself samples it, with the reply's own random numbers. So drafts change
//! a reply only as another shape of batch can, by rounding.

mod drafter;
mod stream;
mod team;

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::Result;

use super::calls::Parsers;
use super::context::{Chunk, Logits};
use super::protocol::{Event, Generated, Work};
use super::schedule::Next;
use super::sizing;
use super::tally::Tally;
use super::vocab::Vocab;
use super::weights::Weights;
use super::writer::Banned;
use crate::options::SpecType;
use crate::record::{Effective, Token, Traffic};
pub use drafter::can_draft_for;
use stream::Stream;
use team::Team;

struct Session<'a> {
    team: Team,
    vocab: Vocab,
    banned: Banned,
    parsers: Parsers,
    tally: Tally,
    traffic: Traffic,
    emit: &'a mut dyn FnMut(Event),
}

impl Session<'_> {
    fn read_prompt(&mut self, slot: u32, prompt: &[Token]) -> Result<()> {
        self.team.truncate(slot, 0)?;

        let mut position = 0;
        for tokens in prompt.chunks(self.team.target.n_batch as usize) {
            let logits = Logits::of_last(position + tokens.len() == prompt.len());
            self.team.decode(&[Chunk {
                slot,
                position,
                tokens,
                logits,
            }])?;
            position += tokens.len();
        }
        self.team
            .drafter
            .iter_mut()
            .try_for_each(|drafter| drafter.begin(slot, prompt))
    }

    /// The first batches of each shape page the weights in and build the GPU's pipelines, which is no reply's doing.
    fn warm_up(&mut self, prompt: &[Token]) -> Result<()> {
        let start = &prompt[..prompt.len().min(self.team.target.n_batch as usize).min(32)];
        for tokens in [start, &start[..1]] {
            self.team.decode(&[Chunk {
                slot: 0,
                position: 0,
                tokens,
                logits: Logits::Last,
            }])?;
            self.team.target.synchronize();
            self.team.truncate(0, 0)?;
        }
        Ok(())
    }

    /// Samples from a row of the last batch. Gives the tokens that follow, or none if the reply has ended.
    fn sample(&mut self, stream: &mut Stream, row: i32) -> Result<Vec<Token>> {
        let Stream {
            writer, request, ..
        } = stream;
        let logits = self.team.target.logits(row)?;
        let drawn = writer.draw(request).pick(logits, &self.banned);
        let chosen = writer
            .prepare_for_calls(request, &self.vocab, &mut self.parsers)
            .and_then(|()| writer.constrain(request, &self.vocab, &self.banned, logits, drawn));

        let next = match chosen {
            Ok(token) => writer.take(request, &self.vocab, token).0,
            Err(error) => {
                (self.emit)(Event::Rejected {
                    request: writer.request,
                    reason: format!("{error:#}"),
                });
                Next::Done
            }
        };

        self.tally.output(writer.request, next == Next::Done);
        Ok(if let Next::Feed(tokens) = next {
            tokens
        } else {
            Vec::new()
        })
    }

    fn start(&mut self, stream: &mut Stream) -> Result<()> {
        (self.emit)(Event::Started(vec![stream.writer.request]));
        self.read_prompt(stream.slot, &stream.history)?;
        self.tally.prompt(stream.history.len());

        stream.writer.work = stream.history.len() as u32;
        stream.pending = self.sample(stream, -1)?;
        stream.note_first_token();
        Ok(())
    }

    fn draft(&mut self, streams: &mut [Stream]) -> Result<()> {
        let longest = self.team.longest_draft;
        let mut drafting = Vec::new();
        for stream in streams.iter_mut().filter(|own| own.pending.len() == 1) {
            let most = longest.min(stream.room_for_a_draft());
            if most > 0 {
                stream.checkpoint = self.team.before_drafting(stream.slot)?;
                drafting.push((stream, most));
            }
        }

        let Some(drafter) = self.team.drafter.as_mut().filter(|_| !drafting.is_empty()) else {
            return Ok(());
        };
        for (stream, most) in &drafting {
            drafter.ask(stream.slot, &stream.history, stream.pending[0], *most);
        }
        drafter.draft()?;

        for (stream, most) in &mut drafting {
            // A draft's vocabulary may have a few more tokens than its target's.
            let tokens = drafter.drafted(stream.slot, *most).into_iter();
            stream.draft = tokens
                .take_while(|&token| token < self.vocab.size())
                .collect();
        }
        for (stream, _) in drafting {
            self.team.after_drafting(
                stream.slot,
                stream.history.len(),
                stream.draft.len(),
                &mut stream.checkpoint,
            )?;
        }
        Ok(())
    }

    /// `row` is that of the stream's last pending token.
    fn verify(&mut self, stream: &mut Stream, row: i32) -> Result<()> {
        let draft = std::mem::take(&mut stream.draft);
        let mut accepted = 0;
        let mut next = self.sample(stream, row)?;
        while accepted < draft.len() && next == [draft[accepted]] {
            accepted += 1;
            next = self.sample(stream, row + accepted as i32)?;
        }

        // A drafted token that ends the reply was accepted too.
        let was_end_drafted =
            next.is_empty() && draft.get(accepted) == stream.writer.written.last();
        stream.stopwatch.draft_tokens += draft.len() as u32;
        stream.stopwatch.accepted_tokens += accepted as u32 + u32::from(was_end_drafted);

        let before = stream.history.len();
        stream
            .history
            .extend(std::mem::replace(&mut stream.pending, next));
        stream.history.extend(&draft[..accepted]);
        if let Some(drafter) = self.team.drafter.as_mut().filter(|_| !draft.is_empty()) {
            drafter.accept(stream.slot, accepted)?;
        }

        if accepted < draft.len() && !stream.pending.is_empty() {
            let held = self.team.rewind(
                stream.slot,
                before,
                stream.history.len(),
                &stream.checkpoint,
            )?;
            stream.pending.splice(..0, stream.history.drain(held..));
        }
        Ok(())
    }

    fn step(&mut self, streams: &mut [Stream]) -> Result<()> {
        self.draft(streams)?;

        let batches = Vec::from_iter(
            streams
                .iter()
                .map(|own| [&own.pending[..], &own.draft].concat()),
        );
        let chunk = |(stream, tokens): (&Stream, _)| Chunk {
            slot: stream.slot,
            position: stream.history.len(),
            logits: if stream.draft.is_empty() {
                Logits::Last
            } else {
                Logits::All
            },
            tokens,
        };
        self.team.decode(&Vec::from_iter(
            streams
                .iter()
                .zip(batches.iter().map(Vec::as_slice))
                .map(chunk),
        ))?;

        let together = streams.len() as u32;
        self.traffic.output_batches += 1;
        self.traffic.output_rows += u64::from(together);

        let mut start = 0;
        for (stream, batch) in streams.iter_mut().zip(&batches) {
            stream.most_streams = stream.most_streams.max(together);
            stream.writer.work += batch.len() as u32;
            self.verify(stream, (start + stream.pending.len() - 1) as i32)?;
            start += batch.len();
        }
        Ok(())
    }

    fn run(&mut self, work: &Work) -> Result<()> {
        let budgets = |(index, request): (usize, &super::protocol::Request)| {
            (0..request.budgets.len()).map(move |budget| (index, budget))
        };
        let mut waiting = VecDeque::from_iter(work.requests.iter().enumerate().flat_map(budgets));
        let mut streams: Vec<Stream> = Vec::new();
        let memory_bytes = self.team.memory_bytes();

        while !(waiting.is_empty() && streams.is_empty()) {
            let free = (0..self.team.target.shape.slots)
                .find(|&slot| streams.iter().all(|own| own.slot != slot));
            match free.and_then(|slot| Some((slot, waiting.pop_front()?))) {
                Some((slot, (index, budget))) => {
                    let mut stream = Stream::start(slot, index, &work.requests[index], budget);
                    self.start(&mut stream)?;
                    streams.push(stream);
                    streams.sort_by_key(|own| own.slot);
                }
                None => self.step(&mut streams)?,
            }

            for ended in streams.extract_if(.., |own| own.pending.is_empty()) {
                if let Some(completion) = ended.completion(&self.vocab, memory_bytes) {
                    (self.emit)(Event::Completed {
                        request: ended.writer.request,
                        budget: ended.budget,
                        completion: Box::new(completion),
                    });
                }
            }
            self.tally
                .news()
                .into_iter()
                .for_each(|share| (self.emit)(Event::Progress(share)));
        }
        Ok(())
    }

    fn effective(&self, work: &Work) -> Effective {
        let target = &self.team.target;
        Effective {
            placement: target.placement(),
            n_threads: target.threads,
            n_threads_batch: target.batch_threads,
            n_ctx: target.n_ctx,
            n_batch: target.n_batch,
            n_ubatch: target.n_ubatch,
            flash_attn: target.flash,
            type_k: work.settings.cache_type_k,
            type_v: work.settings.cache_type_v,
            cache_layout: target.shape.layout,
            parallel: target.shape.slots,
            reuse: false,
            exact: false,
        }
    }
}

pub fn generate(weights: &mut Weights, mut work: Work, emit: &mut dyn FnMut(Event)) -> Result<()> {
    anyhow::ensure!(
        !work.sharing.exact,
        "drafts change the shape of a batch, so leave out --exact or --spec-type"
    );
    anyhow::ensure!(
        work.requests.iter().all(|own| !own.tokens.is_empty()),
        "a prompt has no tokens; check the chat template"
    );
    work.settings.offload.with_mtp_head = work.settings.speculation.kind() == SpecType::Mtp;

    let team = Team::open(weights, &work, emit)?;
    let vocab = Vocab::of(team.target.model.clone());
    work.requests
        .iter()
        .try_for_each(|request| vocab.check(&request.tokens))?;

    let sequences = Vec::from_iter(work.requests.iter().map(sizing::sequence_of));
    let mut session = Session {
        banned: Banned::of(&vocab),
        parsers: Parsers::new(team.target.model.clone()),
        tally: Tally::new(
            &sequences,
            work.requests.iter().map(|own| own.tokens.len()).sum(),
        ),
        traffic: Traffic::default(),
        vocab,
        team,
        emit,
    };
    if let Some(first) = work.requests.first().filter(|_| work.has_stopwatch) {
        session.warm_up(&first.tokens)?;
    }

    let begun = Instant::now();
    session.run(&work)?;

    let wall_ns = begun.elapsed().as_nanos() as u64;
    let generated = Generated {
        settings: session.effective(&work),
        wall_ns,
        decode_ns: wall_ns,
        traffic: session.traffic,
    };
    (session.emit)(Event::Generated(Box::new(generated)));
    Ok(())
}
