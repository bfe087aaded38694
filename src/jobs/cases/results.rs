//! What plans and journals hold of the job that runs packs.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::options::{CaseOptions, GateOptions, PackOptions};
use crate::plan::{JobFormat, PackUse, reply_options};
use crate::record::{Graded, Grading, JobName, Reply, Results, Verdict, empty_ledger};
use crate::score::ScoringOptions;

pub static FORMAT: JobFormat = JobFormat {
    name: JobName::new("case"),
    command: "run",
    options: || {
        reply_options()
            .with::<PackOptions>()
            .with::<CaseOptions>()
            .with::<ScoringOptions>()
            .with::<GateOptions>()
    },
    ledger: empty_ledger::<CaseResults>,
    packs: PackUse::Required,
    needs_weights: false,
    is_timed: false,
};

#[derive(Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum CaseEntry {
    Reply(Reply),
    Verdict(Graded),
    Grading(Grading),
    ScoredWith(ScoredWith),
}

/// The toolchains or the server that scored a pack, with their versions.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct ScoredWith {
    pub pack: String,
    pub tools: Vec<String>,
}

/// Replies, verdicts and gradings are all by the reply's id.
#[derive(Default)]
pub struct CaseResults {
    pub replies: HashMap<String, Box<Reply>>,
    pub verdicts: HashMap<String, Box<Graded>>,
    pub gradings: HashMap<String, Vec<Grading>>,
    pub scored_with: Vec<ScoredWith>,
    served: HashMap<Arc<str>, BTreeSet<Arc<str>>>,
    last_reply: Option<String>,
}

/// Keeps one copy of a value that most replies repeat.
fn share<T: PartialEq + ?Sized>(value: &mut Arc<T>, earlier: &Arc<T>) {
    if value == earlier {
        *value = earlier.clone();
    }
}

impl CaseResults {
    pub fn in_order(&self) -> Vec<&Reply> {
        let mut replies: Vec<&Reply> = self.replies.values().map(Box::as_ref).collect();
        replies.sort_by_key(|reply| &reply.head.order);
        replies
    }

    pub fn verdict(&self, reply: &Reply) -> Option<&Verdict> {
        self.verdicts
            .get(&reply.head.id)
            .map(|graded| &graded.verdict)
    }

    /// Oldest first.
    pub fn gradings_of(&self, id: &str) -> &[Grading] {
        self.gradings.get(id).map_or(&[], Vec::as_slice)
    }

    fn add_reply(&mut self, mut reply: Reply) {
        if let Some(served) = reply
            .answer
            .completion()
            .and_then(|done| done.served_model.clone())
        {
            self.served
                .entry(reply.head.model.clone())
                .or_default()
                .insert(served);
        }

        let previous = self.last_reply.replace(reply.head.id.clone());
        if let Some(earlier) = previous.and_then(|id| self.replies.get(&id)) {
            share(&mut reply.head.model, &earlier.head.model);
            share(&mut reply.head.axes, &earlier.head.axes);
            share(&mut reply.condition, &earlier.condition);
            if let (Some(sampling), Some(earlier)) = (&mut reply.sampling, &earlier.sampling) {
                share(sampling, earlier);
            }
        }
        self.replies.insert(reply.head.id.clone(), Box::new(reply));
    }

    fn add_grading(&mut self, grading: Grading) {
        let graded = self.verdicts.get_mut(&grading.id);
        let gradings = self.gradings.entry(grading.id.clone()).or_default();
        gradings.push(grading);

        if let Some(graded) = graded {
            graded.verdict.settle(gradings);
        }
    }
}

impl Results for CaseResults {
    type Entry = CaseEntry;
    const TAGS: &[&str] = &["reply", "verdict", "grading", "scored_with"];

    fn apply(&mut self, entry: CaseEntry) {
        match entry {
            CaseEntry::Reply(reply) => self.add_reply(reply),
            CaseEntry::Verdict(mut graded) => {
                graded.verdict.settle(self.gradings_of(&graded.id));
                self.verdicts.insert(graded.id.clone(), Box::new(graded));
            }
            CaseEntry::Grading(grading) => self.add_grading(grading),
            CaseEntry::ScoredWith(used) if !self.scored_with.contains(&used) => {
                self.scored_with.push(used)
            }
            CaseEntry::ScoredWith(_) => {}
        }
    }

    fn forget_errors(&mut self) {
        self.replies
            .retain(|_, reply| reply.answer.fault().is_none());
    }

    fn into_entries(self) -> impl Iterator<Item = CaseEntry> {
        let mut replies: Vec<_> = self.replies.into_values().collect();
        replies.sort_by(|a, b| a.head.order.cmp(&b.head.order));

        let replies = replies.into_iter().map(|reply| CaseEntry::Reply(*reply));
        let verdicts = self
            .verdicts
            .into_values()
            .map(|graded| CaseEntry::Verdict(*graded));
        let gradings = self
            .gradings
            .into_values()
            .flatten()
            .map(CaseEntry::Grading);
        replies
            .chain(verdicts)
            .chain(gradings)
            .chain(self.scored_with.into_iter().map(CaseEntry::ScoredWith))
    }

    fn served_models(&self, label: &str) -> Option<&BTreeSet<Arc<str>>> {
        self.served.get(label)
    }
}
