//! What plans and run folders need to know of a job.

use crate::options::{
    EngineOptions, Options, PromptOptions, ReuseOptions, SamplingOptions, SharingOptions,
    TrialOptions,
};
use crate::record::{JobName, Ledger, State};

#[derive(Clone, Copy, PartialEq)]
pub enum PackUse {
    None,
    Optional,
    Required,
    /// One, as the value of this option, unless that is [`BUILT_IN`].
    InOption(&'static str),
}

/// Stands for a job's own prompts, where an option could name a pack.
pub const BUILT_IN: &str = "built-in";

pub struct JobFormat {
    pub name: JobName,
    /// Its subcommand, and its table in a plan.
    pub command: &'static str,
    /// Its sets of options, all empty.
    pub options: fn() -> Options,
    /// Its part of an empty journal.
    pub ledger: fn() -> Box<dyn Ledger>,
    /// Whether its command and its table name packs.
    pub packs: PackUse,
    /// It works on exact tokens, which an endpoint does not take.
    pub needs_weights: bool,
    /// Its results are times, so they belong to one machine and build, and nothing else may run beside it.
    pub is_timed: bool,
}

impl JobFormat {
    pub fn takes_packs_as_arguments(&self) -> bool {
        matches!(self.packs, PackUse::Optional | PackUse::Required)
    }
}

/// Of every job that there is.
pub type Formats<'a> = &'a [&'static JobFormat];

/// The sets of a job that generates replies. A plan may give these once, at its top, for all its jobs.
pub fn reply_options() -> Options {
    Options::default()
        .with::<EngineOptions>()
        .with::<SamplingOptions>()
        .with::<TrialOptions>()
        .with::<SharingOptions>()
        .with::<PromptOptions>()
        .with::<ReuseOptions>()
}

pub fn empty_state(formats: Formats) -> State {
    State::new(formats.iter().map(|format| (format.ledger)()).collect())
}
