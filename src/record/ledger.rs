//! The part of a journal that one job keeps.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a job's entries add up to.
pub trait Results: Default + Send + Sync + 'static {
    /// An enum with `#[serde(tag = "entry")]`.
    type Entry: Serialize + DeserializeOwned;
    /// The tags of its variants, which no other job's may have.
    const TAGS: &[&str];

    fn apply(&mut self, entry: Self::Entry);

    /// Drops what ended in an error, so that a resumed run tries it again.
    fn forget_errors(&mut self);

    /// Entries that add up to these results, for merging shards.
    fn into_entries(self) -> impl Iterator<Item = Self::Entry>;

    /// The models that an endpoint's server says answered under this label.
    fn served_models(&self, _label: &str) -> Option<&BTreeSet<Arc<str>>> {
        None
    }
}

/// Entries as lines of JSON, without their ends.
pub type Lines = Box<dyn Iterator<Item = serde_json::Result<Vec<u8>>>>;

/// [`Results`] of any type.
pub trait Ledger: Any + Send + Sync {
    fn has_tag(&self, tag: &str) -> bool;
    fn apply_line(&mut self, line: &[u8]) -> serde_json::Result<()>;
    fn resume(&mut self);
    fn into_lines(self: Box<Self>) -> Lines;
    fn served(&self, label: &str) -> Option<&BTreeSet<Arc<str>>>;
}

impl<R: Results> Ledger for R {
    fn has_tag(&self, tag: &str) -> bool {
        R::TAGS.contains(&tag)
    }

    fn apply_line(&mut self, line: &[u8]) -> serde_json::Result<()> {
        serde_json::from_slice(line).map(|entry| self.apply(entry))
    }

    fn resume(&mut self) {
        self.forget_errors();
    }

    fn into_lines(self: Box<Self>) -> Lines {
        Box::new(self.into_entries().map(|entry| serde_json::to_vec(&entry)))
    }

    fn served(&self, label: &str) -> Option<&BTreeSet<Arc<str>>> {
        self.served_models(label)
    }
}

pub fn empty_ledger<R: Results>() -> Box<dyn Ledger> {
    Box::<R>::default()
}
