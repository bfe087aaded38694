//! The interface of a job.

use super::{Comparison, Item, Side};
use crate::folder::Run;
use crate::page::Page;
use crate::run::Work;

/// How the help and the reports speak of a job.
pub struct Usage {
    /// What it runs, in the plural.
    pub work: &'static str,
    pub about: &'static str,
    /// Its chapter of the page: the name, and the question that it answers.
    pub chapter: &'static str,
    pub question: &'static str,
    /// The options that `-h` shows. `--help` shows them all.
    pub main_options: &'static [&'static str],
    pub examples: &'static str,
}

/// Something that a run should have a result for, and has none.
pub struct Omission {
    pub group: String,
    pub item: String,
}

/// [`Work`] runs a job. The rest is how it is shown, which depends only on what a run has stored.
pub trait Job: Work {
    fn usage(&self) -> Usage;

    /// Its results, in any order.
    fn items<'a>(&self, run: &'a Run) -> Vec<Box<dyn Item + 'a>>;

    /// The fields that even the row of a failure has, as nulls.
    fn row_fields(&self) -> &'static [&'static str];

    /// Its part of the report on each of these runs.
    fn sections(&self, runs: &[&Run]) -> Vec<Page>;

    fn compare(&self, before: Side, after: Side) -> Comparison;

    /// Its doubts about a run's figures, for outputs that have no place for a note beside a figure.
    fn warnings(&self, _run: &Run) -> Vec<String> {
        Vec::new()
    }

    /// Why the run does not clear the gates that its options set.
    fn unmet_gates(&self, _run: &Run) -> Vec<String> {
        Vec::new()
    }

    fn omissions(&self, _run: &Run) -> Vec<Omission> {
        Vec::new()
    }
}
