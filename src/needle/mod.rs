//! Needle sweeps: prompts of exact lengths with a value planted at a known depth.

pub mod finding;
mod haystack;
mod probe;
mod shared;
mod tasks;
pub mod verdict;
mod weave;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::record::{Layout, Task};
pub use haystack::Filler;
pub use probe::{Builder, Probe};

#[derive(Deserialize)]
#[serde(default)]
pub struct Options {
    lengths: Vec<Value>,
    pub depths: Vec<f64>,
    layout: Option<Layout>,
    pub task: Vec<Task>,
    pub haystack: String,
    pub trials: u32,
    pub seed: u64,
    pub no_confirm: bool,
    pub confirm_cap: u32,
    pub find_cliff: bool,
    effort: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            lengths: vec!["auto".into()],
            depths: (0..=10).map(|tenth| f64::from(tenth * 10)).collect(),
            layout: None,
            task: vec![Task::Key],
            haystack: "prose".into(),
            trials: 1,
            seed: 0,
            no_confirm: false,
            confirm_cap: 44,
            find_cliff: false,
            effort: Vec::new(),
        }
    }
}

impl Task {
    /// Whether each question needs one needle, so that many can share a haystack.
    pub fn is_single(self) -> bool {
        matches!(self, Task::Key | Task::Paraphrase)
    }
}

impl Options {
    pub fn check(&self) -> Result<()> {
        ensure!(self.lengths.len() == 1 || self.lengths().is_some(), "--lengths takes `auto` or numbers, not both");
        ensure!(self.effort.len() <= 1, "a needle sweep takes one --effort; in a plan, put the list under [run]");
        ensure!(!(self.find_cliff && self.no_confirm), "--find-cliff needs follow-up trials; leave out --no-confirm");
        if let Some(task) = self.task.iter().find(|task| !task.is_single() && self.layout == Some(Layout::Shared)) {
            anyhow::bail!("the task `{task}` needs prompts of its own; leave out --layout shared");
        }
        Ok(())
    }

    /// In rising order; None for `auto`.
    pub fn lengths(&self) -> Option<Vec<u32>> {
        let mut lengths: Vec<u32> =
            self.lengths.iter().map(|length| Some(length.as_u64()? as u32)).collect::<Option<_>>()?;
        lengths.sort_unstable();
        Some(lengths)
    }

    pub fn layout(&self, task: Task) -> Layout {
        self.layout.unwrap_or(if task.is_single() { Layout::Shared } else { Layout::Isolated })
    }

    pub fn depths(&self, task: Task) -> &[f64] {
        if task == Task::Instruction { &[0.0] } else { &self.depths }
    }

    /// Retrieval is measured without thinking, unless that is asked for.
    pub fn effort(&self) -> &str {
        self.effort.first().map_or("off", String::as_str)
    }
}
