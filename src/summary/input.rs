//! What a report is made from.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::folder::{MANIFEST, Run};
use crate::jobs::cases::gates;
use crate::jobs::speed::llama_bench::{self, BenchResults};
use crate::jobs::speed::{self, BenchRow, Timing};
use crate::jobs::{self, Item};

pub enum Input {
    Run(Box<Run>),
    LlamaBench(BenchResults),
}

impl From<Run> for Input {
    fn from(run: Run) -> Input {
        Input::Run(Box::new(run))
    }
}

impl Input {
    /// A run folder gives one. A llama-bench file gives one for each build and machine in it.
    pub fn read(path: &Path) -> Result<Vec<Input>> {
        if path.is_file() {
            return Ok(llama_bench::read(path)?
                .into_iter()
                .map(Input::LlamaBench)
                .collect());
        }

        let mut entries = std::fs::read_dir(path).into_iter().flatten().flatten();
        ensure!(
            path.join(MANIFEST).exists()
                || !entries.any(|entry| entry.path().join(MANIFEST).exists()),
            "{0} is not a run folder, but holds some; give {0}/*, or merge them if they are shards",
            path.display()
        );
        Ok(vec![jobs::read_run(path)?.into()])
    }

    pub fn run(&self) -> Option<&Run> {
        match self {
            Input::Run(run) => Some(run),
            Input::LlamaBench(_) => None,
        }
    }

    /// When a run began, or a file's last test was made.
    pub fn time(&self) -> Option<jiff::Timestamp> {
        match self {
            Input::Run(run) => run.began(),
            Input::LlamaBench(results) => results.last_time(),
        }
    }

    pub fn items(&self) -> Vec<Box<dyn Item + '_>> {
        match self {
            Input::Run(run) => jobs::items(run),
            Input::LlamaBench(results) => results.items(),
        }
    }

    pub fn timings(&self) -> Vec<Timing> {
        match self {
            Input::Run(run) => speed::timings(run),
            Input::LlamaBench(results) => results.timings(),
        }
    }

    /// Why it does not meet `--min-pass`.
    pub fn below(&self, bar: f64) -> Vec<String> {
        self.run().map_or(vec![gates::NO_CASES.to_owned()], |run| {
            gates::below(run, bar)
        })
    }

    /// The rows for llama-bench's SQL table, and how many tests it cannot hold.
    pub fn bench_rows(&self) -> (Vec<BenchRow>, usize) {
        match self {
            Input::Run(run) => speed::bench_rows(run),
            Input::LlamaBench(results) => (results.bench_rows(), 0),
        }
    }
}
