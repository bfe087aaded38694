//! What plans and journals hold of the speed job.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::options::SpeedOptions;
use crate::jobs::cases::CaseOptions;
use crate::options::{
    EngineOptions, Options, PromptOptions, ReuseOptions, SamplingOptions, TrialOptions,
};
use crate::plan::{JobFormat, PackUse};
use crate::record::{JobName, Results, SpeedRecord, TimedReply, empty_ledger};

pub static FORMAT: JobFormat = JobFormat {
    name: JobName::new("speed"),
    command: "speed",
    options: || {
        Options::default()
            .with::<EngineOptions>()
            .with::<SpeedOptions>()
            .with::<ReuseOptions>()
            .with::<SamplingOptions>()
            .with::<TrialOptions>()
            .with::<PromptOptions>()
            .with::<CaseOptions>()
    },
    ledger: empty_ledger::<SpeedResults>,
    packs: PackUse::InOption("prompts"),
    needs_weights: false,
    is_timed: true,
};

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum SpeedEntry {
    Speed(Box<SpeedRecord>),
    Tuned(Box<Tuned>),
    TimedReply(Box<TimedReply>),
}

/// The outcome of `--tune` for one model on one back end.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tuned {
    pub model: String,
    pub backend: String,
    pub best: EngineOptions,
    /// The time of the tests under the starting settings, over that under the best.
    pub speedup: f64,
    /// The tests that other processes disturbed, and that may have misled the search.
    #[serde(default)]
    pub contended: u32,
}

#[derive(Default)]
pub struct SpeedResults {
    /// By id.
    pub records: HashMap<String, Box<SpeedRecord>>,
    pub tuned: Vec<Tuned>,
    /// By id.
    pub replies: HashMap<String, Box<TimedReply>>,
}

impl SpeedResults {
    pub fn in_order(&self) -> Vec<&SpeedRecord> {
        let mut records: Vec<&SpeedRecord> = self.records.values().map(Box::as_ref).collect();
        records.sort_by_key(|record| &record.head.order);
        records
    }
}

impl Results for SpeedResults {
    type Entry = SpeedEntry;
    const TAGS: &[&str] = &["speed", "tuned", "timed_reply"];

    fn apply(&mut self, entry: SpeedEntry) {
        match entry {
            SpeedEntry::Speed(record) => {
                self.records.insert(record.head.id.clone(), record);
            }
            SpeedEntry::Tuned(tuned) if !self.tuned.contains(&tuned) => self.tuned.push(*tuned),
            SpeedEntry::Tuned(_) => {}
            SpeedEntry::TimedReply(reply) => {
                self.replies.insert(reply.head.id.clone(), reply);
            }
        }
    }

    fn forget_errors(&mut self) {
        self.records.retain(|_, record| record.result.is_ok());
        self.replies.retain(|_, reply| reply.result.is_ok());
    }

    fn into_entries(self) -> impl Iterator<Item = SpeedEntry> {
        let tuned = self.tuned.into_iter().map(Box::new).map(SpeedEntry::Tuned);
        self.records
            .into_values()
            .map(SpeedEntry::Speed)
            .chain(self.replies.into_values().map(SpeedEntry::TimedReply))
            .chain(tuned)
    }
}
