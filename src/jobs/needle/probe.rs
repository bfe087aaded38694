//! Assembles needle prompts from tokens, so that their lengths are exact.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow};

use super::finding::BATCH;
use super::haystack::{self, Boundary, Filler, Haystack, Piece};
use super::speller::{Frame, Gauge, PLACEHOLDER, Speller};
use super::tasks::{self, Fact, Script};
use super::weave::{Weave, Window};
use crate::digest;
use crate::generate::{Level, Thinking};
use crate::record::{GridPoint, Planted, Role, Task, Token};

pub struct Probe {
    pub point: GridPoint,
    pub planted: Planted,
    pub tokens: Vec<Token>,
    pub thinking: Thinking,
    /// Empty for a control.
    pub expected: Vec<String>,
    values: Vec<String>,
    haystack: Rc<Haystack>,
}

impl Probe {
    /// Whether a number stands somewhere in the prompt.
    pub fn holds(&self, number: &str) -> bool {
        self.values.iter().any(|value| value == number)
            || self
                .haystack
                .numbers
                .get(number)
                .is_some_and(|&at| at < self.planted.haystack_bytes)
    }
}

/// A script in tokens: what comes before and after the haystack, and the needles.
pub(super) struct Framed {
    pub script: Script,
    pub needles: Vec<Vec<Piece>>,
    head: Vec<Token>,
    tail: Vec<Token>,
    thinking: Thinking,
    gauge: Gauge,
}

impl Framed {
    /// The haystack's tokens in a prompt of `length`.
    pub fn room(&self, length: u32) -> Result<usize> {
        self.gauge
            .tokens_in(length)
            .checked_sub(self.head.len() + self.tail.len())
            .ok_or_else(|| self.too_short(length))
    }

    pub fn window(&self, length: u32, depth: f64) -> Result<Window> {
        Window::at_depth(length, self.room(length)?, self.needles[0].len(), depth)
            .ok_or_else(|| self.too_short(length))
    }

    pub fn too_short(&self, length: u32) -> anyhow::Error {
        let least =
            self.head.len() + self.tail.len() + self.needles.iter().map(Vec::len).sum::<usize>();
        anyhow!(
            "a length of {length} tokens is too short: the template, question and needles alone take {least}; raise --lengths"
        )
    }

    /// `values` are those of the weave's needles, in order; `at` is where this script's first one lies.
    pub fn probe(
        &self,
        point: GridPoint,
        weave: &Weave,
        at: Option<usize>,
        values: &[Option<String>],
        haystack: &Rc<Haystack>,
    ) -> Result<Probe> {
        let (pieces, needles) = weave.cut(self.room(point.length)?);
        let tokens: Vec<Token> = self
            .head
            .iter()
            .copied()
            .chain(pieces.iter().map(|piece| piece.token))
            .chain(self.tail.iter().copied())
            .collect();

        let expected = if at.is_some() {
            self.script.expected.clone()
        } else {
            Vec::new()
        };

        let planted = Planted {
            prompt_tokens: tokens.len() as u32,
            needle: at.map(|_| self.script.needles[0].0.clone()),
            needle_offset: at.map(|at| (self.head.len() + at) as u32),
            needle_tokens: at.map(|_| self.needles[0].len() as u32),
            haystack_offset: self.head.len() as u32,
            haystack_tokens: pieces.len() as u32,
            haystack_bytes: pieces.iter().map(|piece| u64::from(piece.bytes)).sum(),
            question: self.script.question.clone(),
            expected: at.map(|_| expected.join(", ")),
            is_approximate: false,
        };

        let values = values.iter().take(needles).flatten().cloned().collect();
        Ok(Probe {
            point,
            planted,
            tokens,
            thinking: self.thinking,
            expected,
            values,
            haystack: haystack.clone(),
        })
    }
}

pub struct Builder<'a> {
    filler: &'a Filler,
    level: Level,
    by_lines: bool,
    /// The last haystack, with its variation and the longest prompt that it serves.
    last: Option<(u32, u32, Rc<Haystack>)>,
    pub(super) seed: u64,
    pub(super) facts: Vec<Fact>,
    pub(super) stop: Piece,
}

impl<'a> Builder<'a> {
    pub fn new(
        filler: &'a Filler,
        speller: &mut dyn Speller,
        level: Level,
        seed: u64,
    ) -> Result<Builder<'a>> {
        let by_lines = filler.by_lines();
        let stop = haystack::pieces(
            speller,
            &[if by_lines { "\n" } else { "." }.to_owned()],
            by_lines,
        )?;
        let stop = *stop
            .first()
            .and_then(|(pieces, _)| pieces.last())
            .context("this model's vocabulary has no full stop")?;

        Ok(Builder {
            filler,
            level,
            by_lines,
            last: None,
            seed,
            facts: tasks::facts()?,
            stop: Piece {
                after: Boundary::Character,
                ..stop
            },
        })
    }

    pub(super) fn haystack(
        &mut self,
        speller: &mut dyn Speller,
        variation: u32,
        length: u32,
    ) -> Result<Rc<Haystack>> {
        if let Some((_, _, haystack)) = self
            .last
            .as_ref()
            .filter(|(old, longest, _)| *old == variation && *longest >= length)
        {
            return Ok(haystack.clone());
        }

        // Each needle may drop the rest of a sentence.
        let tokens =
            speller.gauge().tokens_in(length) + Weave::MOST_DROPPED * (self.facts.len() + 1);
        let haystack = Rc::new(Haystack::build(
            self.filler,
            speller,
            self.seed,
            variation,
            tokens,
        )?);

        self.last = Some((variation, length, haystack.clone()));
        Ok(haystack)
    }

    pub(super) fn frame(
        &self,
        speller: &mut dyn Speller,
        task: Task,
        script: Script,
    ) -> Result<Framed> {
        let content = format!(
            "{}{PLACEHOLDER}\n\nQuestion: {}",
            tasks::introduction(task),
            script.question
        );
        let Frame {
            head,
            tail,
            thinking,
        } = speller.frame(&content, &self.level)?;
        let dress = |(sentence, _): &(String, _)| match (self.filler, self.by_lines) {
            (Filler::Code(_), _) => format!("# {sentence}\n"),
            (_, true) => format!("{sentence}\n"),
            (_, false) => format!(" {sentence}"),
        };
        let needles = haystack::pieces(
            speller,
            &script.needles.iter().map(dress).collect::<Vec<_>>(),
            self.by_lines,
        )?;

        Ok(Framed {
            script,
            needles: needles.into_iter().map(|(pieces, _)| pieces).collect(),
            head,
            tail,
            thinking,
            gauge: speller.gauge(),
        })
    }

    /// A prompt with one question's needles. Those of one trial share a haystack, and so their starts.
    pub fn isolated(&mut self, speller: &mut dyn Speller, point: GridPoint) -> Result<Probe> {
        // Follow-ups get haystacks of their own, a batch at a time.
        let variation = if point.role == Role::Confirm {
            (1 << 20) + point.trial / BATCH
        } else {
            point.trial
        };

        let haystack = self.haystack(speller, variation, point.length)?;
        // A depth asks the same thing at every length, so that lengths compare fairly.
        let mut rng = digest::rng(&(self.seed, point.task, point.role, point.depth, point.trial));
        let mut value = tasks::values(digest::rng(&(self.seed, point)), |value| {
            haystack.numbers.contains_key(value)
        });
        let framed = self.frame(
            speller,
            point.task,
            tasks::script(point.task, &self.facts, &mut rng, &mut value),
        )?;
        let mut weave = Weave::new(&haystack.pieces, self.stop);

        let Some(depth) = point.depth else {
            return framed.probe(point, &weave, None, &[], &haystack);
        };

        let mut windows = vec![(framed.window(point.length, depth)?, 0)];
        let room = framed.room(point.length)?;

        // The other needles are spread evenly over what lies before and after the first.
        let before = 0..windows[0].0.first;
        let after = (windows[0].0.last + framed.needles[0].len()).min(room)..room;
        let others = framed.needles.len() - 1;
        let early = (others as f64 * before.len() as f64
            / (before.len() + after.len()).max(1) as f64)
            .round() as usize;

        for index in 1..=others {
            let (span, nth, among) = if index <= early {
                (&before, index - 1, early)
            } else {
                (&after, index - 1 - early, others - early)
            };

            let share = span.len() / among;
            let slack = share
                .checked_sub(framed.needles[index].len())
                .ok_or_else(|| framed.too_short(point.length))?;
            let first = span.start + nth * share;

            windows.push((
                Window {
                    first,
                    last: first + slack,
                    target: first + slack / 2,
                },
                index,
            ));
        }

        windows.sort_by_key(|(window, _)| window.first);
        let mut at = None;
        let mut values = Vec::new();
        for (window, index) in windows {
            let placed = weave
                .plant(&framed.needles[index], window)
                .ok_or_else(|| framed.too_short(point.length))?;
            at = at.or((index == 0).then_some(placed));
            values.push(framed.script.needles[index].1.clone());
        }

        framed.probe(point, &weave, at, &values, &haystack)
    }
}
