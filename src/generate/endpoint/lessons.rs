//! What requests find out about a server and its model, for the requests after them.

use std::collections::HashMap;
use std::sync::Mutex;

/// What the model does at one level of effort.
#[derive(Clone, Copy, Default)]
pub struct Habit {
    /// None until a reply has shown thinking, or one with ample room has shown none.
    pub thinks: Option<bool>,
    pub prompt_opens: bool,
}

#[derive(Default)]
pub struct Known {
    /// By the level, and whether it was sent as `reasoning_effort`.
    pub habits: HashMap<(String, bool), Habit>,
    pub takes_other_limit: bool,
    pub most_output: Option<u32>,
    /// Template variables do not switch its thinking off.
    pub needs_effort_none: bool,
}

/// What one request has found out, for the others.
#[derive(Default)]
pub struct Lessons {
    pub known: Mutex<Known>,
    /// Held while a reply that was cut off is tried with more room.
    pub looking_further: Mutex<()>,
}
