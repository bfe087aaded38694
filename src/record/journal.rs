//! The journal's entries, and the state that they add up to.

use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    Answer, Effective, Failure, Graded, Grading, Identity, Job, NeedleRecord, Note, Reply, SpeedRecord, Values,
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum Entry {
    /// A resumed run tries again whatever had ended in an error.
    Resumed,
    /// Nothing was left to do.
    Finished,
    /// A model that could not be had when the manifest was written.
    Model {
        label: String,
        identity: Identity,
    },
    Engine(Box<EngineUse>),
    /// What `--lengths auto` came to.
    Lengths {
        subject: String,
        lengths: Vec<u32>,
    },
    Speed(Box<SpeedRecord>),
    Tuned(Tuned),
    Needle(Box<NeedleRecord>),
    Reply(Reply),
    Verdict(Graded),
    Grading(Grading),
    /// The toolchains or the server that scored a pack, with their versions.
    ScoredWith {
        pack: String,
        tools: Vec<String>,
    },
    Failure(Failure),
    Note(Note),
}

/// A stretch of work that the embedded engine did with one set of settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EngineUse {
    pub model: String,
    pub axes: Values,
    pub job: Job,
    pub settings: Effective,
    /// From the first batch to the last, and the part of it inside llama.cpp's decode.
    pub wall_ns: u64,
    pub decode_ns: u64,
    #[serde(default, flatten)]
    pub traffic: Traffic,
}

/// How full the batches were, and what the engine did for room.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    /// The batches that held output, and the sequences in all of them together.
    pub output_batches: u64,
    pub output_rows: u64,
    /// How often the cache was enlarged.
    pub growths: u32,
    /// Sequences that were left for a later stretch.
    pub set_aside: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuned {
    pub model: String,
    pub backend: String,
    pub best: Values,
    /// The time of the tests under the starting settings, over that under the best.
    pub speedup: f64,
    /// The tests that other processes disturbed, and that may have misled the search.
    #[serde(default)]
    pub contended: u32,
}

#[derive(Default)]
pub struct State {
    pub finished: bool,
    pub identities: HashMap<String, Identity>,
    pub engine_uses: Vec<EngineUse>,
    pub lengths: HashMap<String, Vec<u32>>,
    pub speed: HashMap<String, Box<SpeedRecord>>,
    pub tuned: Vec<Tuned>,
    pub needles: HashMap<String, Box<NeedleRecord>>,
    pub replies: HashMap<String, Box<Reply>>,
    pub verdicts: HashMap<String, Box<Graded>>,
    pub gradings: HashMap<String, Vec<Grading>>,
    pub scored_with: Vec<(String, Vec<String>)>,
    pub failures: Vec<Failure>,
    pub notes: Vec<Note>,
    /// For each endpoint's label, the models that its server says answered.
    pub served: HashMap<Arc<str>, BTreeSet<Arc<str>>>,
    last_reply: Option<String>,
}

/// Keeps one copy of a value that most replies repeat.
fn share<T: PartialEq + ?Sized>(value: &mut Arc<T>, earlier: &Arc<T>) {
    if value == earlier {
        *value = earlier.clone();
    }
}

impl State {
    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Resumed => {
                self.finished = false;
                self.failures.clear();
                self.speed.retain(|_, record| record.result.is_ok());
                self.needles.retain(|_, record| record.answer.as_ref().and_then(Answer::fault).is_none());
                self.replies.retain(|_, reply| reply.answer.fault().is_none());
            }
            Entry::Finished => self.finished = true,
            Entry::Model { label, identity } => drop(self.identities.insert(label, identity)),
            Entry::Engine(used) => self.engine_uses.push(*used),
            Entry::Lengths { subject, lengths } => drop(self.lengths.insert(subject, lengths)),
            Entry::Speed(record) => drop(self.speed.insert(record.head.id.clone(), record)),
            Entry::Tuned(tuned) if !self.tuned.contains(&tuned) => self.tuned.push(tuned),
            Entry::Needle(record) => drop(self.needles.insert(record.head.id.clone(), record)),
            Entry::Reply(mut reply) => {
                if let Some(served) = reply.answer.completion().and_then(|done| done.served_model.clone()) {
                    self.served.entry(reply.head.model.clone()).or_default().insert(served);
                }
                let previous = self.last_reply.replace(reply.head.id.clone());
                if let Some(earlier) = previous.and_then(|id| self.replies.get(&id)) {
                    share(&mut reply.head.model, &earlier.head.model);
                    share(&mut reply.head.axes, &earlier.head.axes);
                    share(&mut reply.cell, &earlier.cell);
                    if let (Some(sampling), Some(earlier)) = (&mut reply.sampling, &earlier.sampling) {
                        share(sampling, earlier);
                    }
                }
                self.replies.insert(reply.head.id.clone(), Box::new(reply));
            }
            Entry::Verdict(mut graded) => {
                graded.verdict.settle(self.gradings.get(&graded.id).map_or(&[], Vec::as_slice));
                self.verdicts.insert(graded.id.clone(), Box::new(graded));
            }
            Entry::Grading(grading) => {
                let (graded, all) =
                    (self.verdicts.get_mut(&grading.id), self.gradings.entry(grading.id.clone()).or_default());
                all.push(grading);
                graded.into_iter().for_each(|graded| graded.verdict.settle(all));
            }
            Entry::ScoredWith { pack, tools } => {
                let used = Some((pack, tools)).filter(|used| !self.scored_with.contains(used));
                self.scored_with.extend(used);
            }
            Entry::Failure(failure) => self.failures.push(failure),
            Entry::Note(note) if !self.notes.contains(&note) => self.notes.push(note),
            Entry::Note(_) | Entry::Tuned(_) => {}
        }
    }

    /// The state, and the length of the journal without a last line that a crash tore.
    pub fn read(mut journal: impl BufRead, name: &str) -> Result<(State, u64)> {
        let (mut state, mut whole, mut line) = (State::default(), 0, Vec::new());
        for number in 1.. {
            line.clear();
            journal.read_until(b'\n', &mut line).with_context(|| format!("cannot read {name}"))?;
            if line.last() != Some(&b'\n') {
                break;
            }
            if !line.trim_ascii().is_empty() {
                match serde_json::from_slice(&line) {
                    Ok(entry) => state.apply(entry),
                    Err(error) if !error.is_data() && journal.fill_buf()?.is_empty() => break,
                    Err(error) => {
                        anyhow::bail!("{name}:{number}: damaged entry ({error}); delete that line, then resume the run")
                    }
                }
            }
            whole += line.len() as u64;
        }
        Ok((state, whole))
    }
}
