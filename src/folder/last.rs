//! `last`: the newest run under `./runs`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{MANIFEST, read_manifest};

pub const LAST: &str = "last";

pub fn last_run() -> Option<PathBuf> {
    let began = |folder: PathBuf| {
        let time: jiff::Timestamp = read_manifest(&folder).ok()?.created.parse().ok()?;
        Some((time, folder))
    };

    let folders = std::fs::read_dir("runs").ok()?.flatten();
    let newest = folders.filter_map(|entry| began(entry.path())).max();
    newest.map(|(_, folder)| folder)
}

/// The folder that a user means. A run that is really called `last` comes first.
pub fn run_named(name: &Path) -> Result<PathBuf> {
    let is_last = name == Path::new(LAST) || name == std::path::absolute(LAST)?;
    if !is_last || name.join(MANIFEST).exists() {
        return Ok(name.to_owned());
    }
    last_run().context("there is no run under ./runs; name a run's folder")
}
