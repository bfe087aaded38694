//! The exit status of a command.

/// The highest applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done = 0,
    GateNotMet = 1,
    BadInput = 2,
    Errors = 3,
}
