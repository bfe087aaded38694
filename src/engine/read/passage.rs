//! One passage as it is read: its figures so far, and its file of the base's sketches.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};

use crate::engine::distribution::{Entry, Sketch, Softmax};
use crate::engine::protocol::{Passage, Reference};
use crate::engine::vocab::Vocab;
use crate::record::{MovedToken, PassageFigures, Prediction, Token};

/// The tokens that are shown before the place that moved most.
const LEAD_IN: usize = 12;
/// Multiples of this spread evenly between 0 and 1.
const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;

enum Sketches {
    None,
    Writing(BufWriter<File>),
    Reading(BufReader<File>),
}

enum Task {
    Score,
    Sketch { phase: f64 },
    Compare(Sketch),
}

/// One scored token, with all that another thread needs to judge a row of logits.
pub struct Place {
    token: Token,
    task: Task,
}

#[derive(Clone, Copy)]
struct Comparison {
    divergence: f32,
    base: Entry,
    candidate: Entry,
}

pub struct Outcome {
    log_probability: f64,
    sketch: Option<Sketch>,
    comparison: Option<Comparison>,
}

impl Place {
    pub fn judge(&self, logits: &[f32]) -> Result<Outcome> {
        let softmax = Softmax::of(logits).context(
            "the model's logits are not numbers; try another back end, cache type or file",
        )?;
        let mut outcome = Outcome {
            log_probability: softmax.log_probability(self.token),
            sketch: None,
            comparison: None,
        };

        match &self.task {
            Task::Score => {}
            Task::Sketch { phase } => outcome.sketch = Some(Sketch::of(softmax, *phase)),
            Task::Compare(sketch) => {
                outcome.comparison = Some(Comparison {
                    base: sketch.likeliest(),
                    candidate: Entry {
                        token: softmax.likeliest,
                        log_probability: softmax.log_probability(softmax.likeliest) as f32,
                    },
                    divergence: sketch.divergence_of(softmax) as f32,
                });
            }
        }
        Ok(outcome)
    }
}

fn damaged(path: &Path) -> String {
    format!(
        "the reference {} is missing or damaged; restore it from a copy, or start a new run with --base",
        path.display()
    )
}

fn unwritable(path: &Path) -> String {
    format!(
        "cannot write {}; free some space, and resume the run",
        path.display()
    )
}

pub struct OpenPassage<'a> {
    passage: &'a Passage,
    sketches: Sketches,
    handed_out: usize,
    taken_in: usize,
    figures: PassageFigures,
    /// With its index among the scored tokens.
    moved_most: Option<(usize, Comparison)>,
}

impl<'a> OpenPassage<'a> {
    pub fn open(passage: &'a Passage) -> Result<OpenPassage<'a>> {
        let sketches = match &passage.reference {
            Reference::None => Sketches::None,
            Reference::Write(path) => {
                let file = File::create(path).with_context(|| unwritable(path))?;
                Sketches::Writing(BufWriter::new(file))
            }
            Reference::Compare(path) => {
                let file = File::open(path).with_context(|| damaged(path))?;
                Sketches::Reading(BufReader::new(file))
            }
        };

        Ok(OpenPassage {
            passage,
            sketches,
            handed_out: 0,
            taken_in: 0,
            figures: PassageFigures::default(),
            moved_most: None,
        })
    }

    fn path(&self) -> &'a Path {
        match &self.passage.reference {
            Reference::None => Path::new(""),
            Reference::Write(path) | Reference::Compare(path) => path,
        }
    }

    pub fn next_place(&mut self, vocabulary_size: usize) -> Result<Place> {
        let path = self.path();
        let token = self.passage.scored[self.handed_out];
        self.handed_out += 1;

        let task = match &mut self.sketches {
            Sketches::None => Task::Score,
            Sketches::Writing(_) => {
                let number = self.passage.prompt.len() + self.handed_out;
                Task::Sketch {
                    phase: (number as f64 * GOLDEN_RATIO).fract(),
                }
            }
            Sketches::Reading(file) => {
                let mut bytes = [0; Sketch::BYTES];
                file.read_exact(&mut bytes).with_context(|| damaged(path))?;
                let sketch = Sketch::from_bytes(&bytes, vocabulary_size);
                Task::Compare(sketch.with_context(|| damaged(path))?)
            }
        };
        Ok(Place { token, task })
    }

    /// Outcomes must come in the order of their places.
    pub fn take_in(&mut self, outcome: Outcome) -> Result<()> {
        let path = self.path();
        self.figures.log_probability += outcome.log_probability;

        if let (Sketches::Writing(file), Some(sketch)) = (&mut self.sketches, outcome.sketch) {
            file.write_all(&sketch.to_bytes())
                .with_context(|| unwritable(path))?;
        }

        if let Some(own) = outcome.comparison {
            self.figures.divergences.push(own.divergence);
            self.figures.same_top += u32::from(own.base.token == own.candidate.token);
            if self
                .moved_most
                .is_none_or(|(_, most)| own.divergence > most.divergence)
            {
                self.moved_most = Some((self.taken_in, own));
            }
        }

        self.taken_in += 1;
        Ok(())
    }

    fn moved_token(&self, vocab: &Vocab) -> Option<MovedToken> {
        let (index, comparison) = self.moved_most?;
        let spell = |tokens: &[Token]| {
            let bytes: Vec<u8> = tokens
                .iter()
                .flat_map(|&token| vocab.piece(token))
                .collect();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let prediction = |entry: Entry| Prediction {
            // A token may be a part of a character.
            text: String::from_utf8(vocab.piece(entry.token))
                .unwrap_or_else(|bytes| format!("{:02X?}", bytes.as_bytes())),
            probability: entry.log_probability.exp(),
        };

        let before = [&self.passage.prompt, &self.passage.scored[..index]].concat();
        Some(MovedToken {
            divergence: comparison.divergence,
            before: spell(&before[before.len().saturating_sub(LEAD_IN)..]),
            base: prediction(comparison.base),
            candidate: prediction(comparison.candidate),
        })
    }

    pub fn finish(mut self, vocab: &Vocab) -> Result<PassageFigures> {
        let path = self.path();
        if let Sketches::Writing(file) = &mut self.sketches {
            // The journal is about to say that the file is whole.
            file.flush()
                .and_then(|()| file.get_ref().sync_data())
                .with_context(|| unwritable(path))?;
        }

        self.figures.moved_most = self.moved_token(vocab);
        Ok(self.figures)
    }
}
