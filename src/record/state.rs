//! The state that a journal's entries add up to.

use std::any::Any;
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::{EngineUse, Entry, Failure, Identity, Ledger, Note, Results};

const UNLISTED: &str = "the state has a ledger for every job in the list";

#[derive(Default)]
pub struct State {
    pub finished: bool,
    pub identities: HashMap<String, Identity>,
    pub base: Option<String>,
    pub engine_uses: Vec<EngineUse>,
    pub failures: Vec<Failure>,
    pub notes: Vec<Note>,
    ledgers: Vec<Box<dyn Ledger>>,
}

#[derive(Deserialize)]
struct Tagged<'a> {
    #[serde(borrow)]
    entry: Cow<'a, str>,
}

impl State {
    /// The state of an empty journal, with a ledger for each job.
    pub fn new(ledgers: Vec<Box<dyn Ledger>>) -> State {
        State {
            ledgers,
            ..State::default()
        }
    }

    pub fn results<R: Results>(&self) -> &R {
        self.ledgers
            .iter()
            .find_map(|ledger| (ledger.as_ref() as &dyn Any).downcast_ref())
            .expect(UNLISTED)
    }

    pub fn results_mut<R: Results>(&mut self) -> &mut R {
        self.ledgers
            .iter_mut()
            .find_map(|ledger| (ledger.as_mut() as &mut dyn Any).downcast_mut())
            .expect(UNLISTED)
    }

    /// The models that an endpoint's server says answered under this label.
    pub fn served(&self, label: &str) -> Option<&BTreeSet<Arc<str>>> {
        self.ledgers.iter().find_map(|ledger| ledger.served(label))
    }

    pub fn into_ledgers(self) -> Vec<Box<dyn Ledger>> {
        self.ledgers
    }

    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Resumed => {
                self.finished = false;
                self.failures.clear();
                self.ledgers.iter_mut().for_each(|ledger| ledger.resume());
            }
            Entry::Finished => self.finished = true,
            Entry::Model { label, identity } => {
                self.identities.insert(label, identity);
            }
            Entry::Base { label } => self.base = Some(label),
            Entry::Engine(used) => self.engine_uses.push(*used),
            Entry::Failure(failure) => self.failures.push(failure),
            Entry::Note(note) if !self.notes.contains(&note) => self.notes.push(note),
            Entry::Note(_) => {}
        }
    }

    pub fn apply_line(&mut self, line: &[u8]) -> serde_json::Result<()> {
        let tag = serde_json::from_slice::<Tagged>(line)?.entry;
        match self.ledgers.iter_mut().find(|ledger| ledger.has_tag(&tag)) {
            Some(ledger) => ledger.apply_line(line),
            None => serde_json::from_slice(line).map(|entry| self.apply(entry)),
        }
    }

    /// Applies a journal, and gives its length without a last line that a crash tore.
    pub fn read(&mut self, mut journal: impl BufRead, name: &str) -> Result<u64> {
        let mut whole_bytes = 0;
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            journal
                .read_until(b'\n', &mut line)
                .with_context(|| format!("cannot read {name}"))?;
            if line.last() != Some(&b'\n') {
                break;
            }

            if !line.trim_ascii().is_empty() {
                match self.apply_line(&line) {
                    Ok(()) => {}
                    Err(error) if !error.is_data() && journal.fill_buf()?.is_empty() => break,
                    Err(error) => {
                        bail!(
                            "{name}:{number}: damaged entry ({error}); delete that line, then resume the run"
                        )
                    }
                }
            }
            whole_bytes += line.len() as u64;
        }

        Ok(whole_bytes)
    }
}
