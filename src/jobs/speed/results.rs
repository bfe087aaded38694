//! What plans and journals hold of the speed job.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::options::SpeedOptions;
use crate::options::{EngineOptions, Options, ReuseOptions};
use crate::plan::{JobFormat, PackUse};
use crate::record::{JobName, Results, SpeedRecord, empty_ledger};

pub static FORMAT: JobFormat = JobFormat {
    name: JobName::new("speed"),
    command: "speed",
    options: || {
        Options::default()
            .with::<EngineOptions>()
            .with::<SpeedOptions>()
            .with::<ReuseOptions>()
    },
    ledger: empty_ledger::<SpeedResults>,
    packs: PackUse::None,
    needs_weights: true,
    is_timed: true,
};

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum SpeedEntry {
    Speed(Box<SpeedRecord>),
    Tuned(Box<Tuned>),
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
    const TAGS: &[&str] = &["speed", "tuned"];

    fn apply(&mut self, entry: SpeedEntry) {
        match entry {
            SpeedEntry::Speed(record) => {
                self.records.insert(record.head.id.clone(), record);
            }
            SpeedEntry::Tuned(tuned) if !self.tuned.contains(&tuned) => self.tuned.push(*tuned),
            SpeedEntry::Tuned(_) => {}
        }
    }

    fn forget_errors(&mut self) {
        self.records.retain(|_, record| record.result.is_ok());
    }

    fn into_entries(self) -> impl Iterator<Item = SpeedEntry> {
        let tuned = self.tuned.into_iter().map(Box::new).map(SpeedEntry::Tuned);
        self.records
            .into_values()
            .map(SpeedEntry::Speed)
            .chain(tuned)
    }
}
