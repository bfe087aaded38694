//! What plans and journals hold of the needle job.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::finding::{Evidence, assess};
use super::options::{Design, NeedleOptions};
use crate::folder::Setup;
use crate::plan::{JobFormat, PackUse, reply_options};
use crate::record::{
    Answer, JobName, NeedleRecord, PlanPosition, Results, State, Task, empty_ledger,
};

pub static FORMAT: JobFormat = JobFormat {
    name: JobName::new("needle"),
    command: "needle",
    options: || reply_options().with::<NeedleOptions>(),
    ledger: empty_ledger::<NeedleResults>,
    packs: PackUse::None,
    needs_weights: false,
    is_timed: false,
};

/// The usual one, if the plan has no needle job.
pub fn design(setup: &Setup) -> Design {
    match setup.plan.job(&FORMAT.name) {
        Some(job) => Design::of(&job.options),
        None => Design::of(&Default::default()),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum NeedleEntry {
    /// What `--lengths auto` came to.
    Lengths {
        subject: String,
        lengths: Vec<u32>,
    },
    Needle(Box<NeedleRecord>),
}

#[derive(Default)]
pub struct NeedleResults {
    /// By a subject's key.
    pub lengths: HashMap<String, Vec<u32>>,
    /// By id.
    pub records: HashMap<String, Box<NeedleRecord>>,
}

impl Results for NeedleResults {
    type Entry = NeedleEntry;
    const TAGS: &[&str] = &["lengths", "needle"];

    fn apply(&mut self, entry: NeedleEntry) {
        match entry {
            NeedleEntry::Lengths { subject, lengths } => {
                self.lengths.insert(subject, lengths);
            }
            NeedleEntry::Needle(record) => {
                self.records.insert(record.head.id.clone(), record);
            }
        }
    }

    fn forget_errors(&mut self) {
        self.records
            .retain(|_, record| record.answer.as_ref().and_then(Answer::fault).is_none());
    }

    fn into_entries(self) -> impl Iterator<Item = NeedleEntry> {
        let lengths = self
            .lengths
            .into_iter()
            .map(|(subject, lengths)| NeedleEntry::Lengths { subject, lengths });
        lengths.chain(self.records.into_values().map(NeedleEntry::Needle))
    }
}

impl NeedleResults {
    pub fn of(&self, subject: PlanPosition, task: Task) -> impl Iterator<Item = &NeedleRecord> {
        let all = self.records.values().map(Box::as_ref);
        all.filter(move |record| record.head.order.subject == subject && record.point.task == task)
    }
}

/// The longest prompt in which a subject still finds the needles of every task, and the longest that it was given.
/// None until its sweep is whole.
pub fn reach(setup: &Setup, state: &State, subject: PlanPosition) -> Option<(u32, u32)> {
    let design = design(setup);
    let results: &NeedleResults = state.results();

    let of_task = |&task: &Task| {
        let longest = results
            .of(subject, task)
            .map(|record| record.point.length)
            .max()?;
        let finding = assess(&Evidence::of(results.of(subject, task)), &design, task).ok()?;
        Some((finding.and_then(|own| own.held).unwrap_or(0), longest))
    };
    design
        .tasks
        .iter()
        .map(of_task)
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .min()
}
