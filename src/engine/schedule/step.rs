//! What the scheduler tells its driver, and what it is told back.

use super::batch::Feed;
use crate::record::Token;

pub type Slot = u32;

/// The main line of a sequence, or its side branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub sequence: usize,
    pub side: bool,
}

/// What a line does after reading logits.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Feed(Vec<Token>),
    Split { main: Vec<Token>, side: Vec<Token> },
    Done,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Fork {
        from: Slot,
        to: Slot,
    },
    /// Keeps the first `length` tokens; 0 frees the slot.
    Truncate {
        slot: Slot,
        length: usize,
    },
    /// Moves all that the cache holds into one with this many cells.
    Grow {
        cells: usize,
    },
    /// The line has outgrown the cache, and is left for another scheduler to finish.
    SetAside {
        line: Line,
        /// A side branch that was waiting to fork from it goes too.
        with_waiting_side: bool,
    },
    /// To be followed by `Scheduler::advance`.
    Evaluate(Vec<Feed>),
}
