//! One prompt to be answered, as the scheduler and the sizing see it.

use crate::record::Token;

#[derive(Clone, Debug)]
pub struct Sequence {
    pub tokens: Vec<Token>,
    /// The most cells that its output can take, a side branch included.
    pub room: usize,
    /// A guess at the cells that it will take; at most `room`.
    pub expected: usize,
    /// It may split off a side branch, one at a time.
    pub splits: bool,
    pub dialogue: Option<u64>,
}

impl Sequence {
    /// The room in which its reply will most likely end.
    pub fn planned_room(&self) -> usize {
        (self.expected + self.expected / 3).min(self.room)
    }
}
