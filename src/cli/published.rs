//! Writes a report's files into a folder, and never over a file that is the user's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::digest;
use crate::folder::{MANIFEST, RESULTS};
use crate::page::Page;
use crate::render::markdown::{self, Illustrated};
use crate::summary::Input;

/// Lists the hash of each file that dyno has written into a folder, so that a later report may replace it.
const LEDGER: &str = ".dyno-report.json";

pub const PAGE_FILE: &str = "report.html";

#[derive(Default)]
pub struct ReportFiles(Vec<(String, Vec<u8>)>);

impl ReportFiles {
    /// RESULTS.md and its charts.
    pub fn of(page: &Page, title: Option<&str>) -> ReportFiles {
        let mut heading = Page::default();
        heading.heading(1, title.unwrap_or("Results"));

        let Illustrated { text, charts } = markdown::with_charts(page);
        let files = charts.into_iter().chain([(
            RESULTS.to_owned(),
            format!("{}\n{text}", markdown::text(&heading)),
        )]);
        ReportFiles(
            files
                .map(|(name, contents)| (name, contents.into_bytes()))
                .collect(),
        )
    }

    pub fn add(&mut self, name: &str, contents: Vec<u8>) {
        self.0.push((name.to_owned(), contents));
    }

    /// A run's folder takes only a report of that run.
    pub fn write_for(self, inputs: &[Input], folder: &Path) -> Result<()> {
        if matches!(inputs, [Input::Run(only)] if only.path.canonicalize().ok() == folder.canonicalize().ok())
        {
            return self.write_into_run(folder);
        }

        ensure!(
            !folder.join(MANIFEST).exists(),
            "{} holds a run, whose RESULTS.md would be lost; choose another --out",
            folder.display()
        );
        self.write_beside_others(folder)
    }

    /// A run's folder had none of these names when the run began.
    pub fn write_into_run(&self, folder: &Path) -> Result<()> {
        for (name, contents) in &self.0 {
            let path = folder.join(name);
            std::fs::write(&path, contents)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Writes all of them, or none if one would replace a file that dyno did not write or that was edited since.
    fn write_beside_others(mut self, folder: &Path) -> Result<()> {
        let ledger = std::fs::read(folder.join(LEDGER))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut ledger: BTreeMap<String, String> = ledger.unwrap_or_default();

        for (name, contents) in &self.0 {
            let path = folder.join(name);
            let is_ours =
                |old: Vec<u8>| old == *contents || ledger.get(name) == Some(&digest::sha256(old));
            ensure!(
                path.symlink_metadata().is_err() || std::fs::read(&path).is_ok_and(is_ours),
                "{} is not as dyno wrote it, and would be lost; move it, or choose another --out",
                path.display()
            );
            ledger.insert(name.clone(), digest::sha256(contents));
        }

        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        self.add(LEDGER, serde_json::to_vec_pretty(&ledger)?);
        self.write_into_run(folder)
    }
}
