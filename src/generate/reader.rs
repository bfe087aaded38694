//! Has a local model read given tokens, which needs no chat template.

use anyhow::Result;

use super::Update;
use crate::engine::protocol::{Event, Passage, Reading, Text, Vocabulary, WorkSize};
use crate::engine::{Worker, Workers};
use crate::options::{Settings, Sharing};
use crate::record::{Identity, PassageFigures, Token};

pub struct Reader {
    pub settings: Settings,
    pub sharing: Sharing,
    /// The most scored tokens in a batch, where that is to be less than usual.
    pub most_rows: Option<u32>,
    pub vocabulary: Vocabulary,
    worker: Worker,
}

pub enum ReadUpdate {
    Read {
        passage: usize,
        figures: PassageFigures,
    },
    Other(Update),
}

fn texts(all: Vec<String>, continues: bool) -> Vec<Text> {
    let text = |own| Text {
        parts: vec![own],
        continues,
    };
    all.into_iter().map(text).collect()
}

impl Reader {
    /// Loads the vocabulary, and no weights.
    pub fn open(
        identity: &Identity,
        settings: Settings,
        sharing: Sharing,
        workers: &Workers,
    ) -> Result<Reader> {
        let (worker, vocabulary) = workers.open(&identity.path)?;
        Ok(Reader {
            settings,
            sharing,
            most_rows: None,
            vocabulary,
            worker,
        })
    }

    /// The token that must start a text, if one must.
    pub fn due_bos(&self) -> Option<Token> {
        self.vocabulary.bos.filter(|_| self.vocabulary.add_bos)
    }

    pub fn vocabulary_hash(&mut self) -> Result<String> {
        self.worker.hash_vocabulary()
    }

    /// Tokenizes plain texts from their start, with a BOS where one is due.
    pub fn tokenize(&mut self, plain: Vec<String>) -> Result<Vec<Vec<Token>>> {
        let mut all = self.worker.tokenize_plain(texts(plain, false))?;
        if let Some(bos) = self.due_bos() {
            all.iter_mut().for_each(|tokens| tokens.insert(0, bos));
        }
        Ok(all)
    }

    /// Tokenizes plain texts that follow other text.
    pub fn tokenize_inner(&mut self, plain: Vec<String>) -> Result<Vec<Vec<Token>>> {
        self.worker.tokenize_plain(texts(plain, true))
    }

    fn reading(&self, passages: Vec<Passage>) -> Reading {
        Reading {
            settings: self.settings.clone(),
            sharing: self.sharing,
            most_rows: self.most_rows,
            passages,
        }
    }

    pub fn size(&mut self, passages: Vec<Passage>) -> Result<WorkSize> {
        let reading = self.reading(passages);
        self.worker.size_reading(reading)
    }

    /// Gives each passage its figures, in any order, and returns the number of tokens that were evaluated.
    pub fn read(
        &mut self,
        passages: Vec<Passage>,
        listen: &mut dyn FnMut(ReadUpdate) -> Result<()>,
    ) -> Result<u64> {
        let reading = self.reading(passages);
        self.worker.read(reading, &mut |event| {
            listen(match event {
                Event::Read { passage, figures } => ReadUpdate::Read {
                    passage,
                    figures: *figures,
                },
                Event::Progress(share) => ReadUpdate::Other(Update::Progress(share)),
                Event::Generated(generated) => ReadUpdate::Other(Update::Engine(generated)),
                Event::Note(note) => ReadUpdate::Other(Update::Note(note)),
                _ => return Ok(()),
            })
        })
    }
}
