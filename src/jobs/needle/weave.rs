//! Puts needles into a haystack, and cuts the result to an exact number of tokens.

use std::ops::Range;

use super::haystack::{Boundary, Piece};

/// The token positions at which a needle may start, and the one that is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub first: usize,
    pub last: usize,
    pub target: usize,
}

impl Window {
    /// For a needle of `size` tokens at `depth` percent of a haystack of `room`, in a prompt of `length`.
    /// Where it can, it is within tolerance whether depth is taken over the whole haystack or over
    /// what lies beside the needle.
    pub fn at_depth(length: u32, room: usize, size: usize, depth: f64) -> Option<Window> {
        let tolerance = (length as usize / 100).max(48) - 2;
        let free = room.checked_sub(size)?;
        let [target, outer] =
            [free, room].map(|span| (span as f64 * depth / 100.0).round() as usize);
        let last = (target + tolerance).min(free);

        Some(Window {
            first: outer
                .saturating_sub(tolerance)
                .min(last.saturating_sub(8))
                .max(target.saturating_sub(tolerance)),
            last,
            target,
        })
    }
}

pub struct Weave<'a> {
    haystack: &'a [Piece],
    /// Ends a sentence or line that has to be cut short, and fills the gap that a long character leaves.
    stop: Piece,
    woven: Vec<Piece>,
    /// How much of the haystack has gone into `woven`.
    used: usize,
    needles: Vec<Range<usize>>,
}

impl<'a> Weave<'a> {
    pub fn new(haystack: &'a [Piece], stop: Piece) -> Weave<'a> {
        Weave {
            haystack,
            stop,
            woven: Vec::new(),
            used: 0,
            needles: Vec::new(),
        }
    }

    /// Plants a needle after all earlier ones, and gives its position; None if they fill its window.
    pub fn plant(&mut self, needle: &[Piece], window: Window) -> Option<usize> {
        let base = self.woven.len();
        let rest = &self.haystack[self.used..];
        let nearest = |least: Boundary, extra: usize| {
            let fits = |at: &usize| {
                rest.get(at - base - extra)
                    .is_some_and(|piece| piece.after >= least)
                    || (extra == 0 && *at == base && base > 0)
            };
            (window.first.max(base + extra)..=window.last)
                .filter(fits)
                .min_by_key(|at| at.abs_diff(window.target))
        };

        if let Some(at) = nearest(Boundary::Sentence, 0) {
            self.woven.extend(&rest[..at - base]);
            self.used += at - base;
        } else {
            // No sentence ends in the window, so one is ended early, and its remainder dropped.
            let kept =
                nearest(Boundary::Word, 1).or_else(|| nearest(Boundary::Character, 1))? - base - 1;
            self.woven.extend(rest[..kept].iter().chain([&self.stop]));
            self.used += kept
                + rest[kept..]
                    .iter()
                    .take(Self::MOST_DROPPED)
                    .position(|piece| piece.after == Boundary::Sentence)
                    .unwrap_or(0);
        }

        let at = self.woven.len();
        self.woven.extend(needle);
        self.needles.push(at..self.woven.len());
        Some(at)
    }

    pub const MOST_DROPPED: usize = 128;

    /// Exactly `room` pieces, and how many needles they hold. A needle that would be cut is left out.
    pub fn cut(&self, room: usize) -> (Vec<Piece>, usize) {
        let whole = self
            .needles
            .iter()
            .take_while(|needle| needle.end <= room)
            .count();

        let outside = |(at, _): &(usize, &Piece)| {
            !self.needles[whole..]
                .iter()
                .take_while(|needle| needle.start <= *at)
                .any(|needle| *at < needle.end)
        };

        let woven = self
            .woven
            .iter()
            .enumerate()
            .filter(outside)
            .map(|(_, piece)| piece);

        let mut pieces: Vec<Piece> = woven
            .chain(&self.haystack[self.used..])
            .take(room + 1)
            .copied()
            .collect();
        let end = pieces
            .iter()
            .rposition(|piece| piece.after != Boundary::None)
            .unwrap_or(0);
        pieces.truncate(end);
        pieces.resize(room, self.stop);
        (pieces, whole)
    }
}
