//! Copies a file, or a folder with all that is in it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::input;

/// Copies a file, or the files of a folder.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if !from.is_dir() {
        return fs::copy(from, to)
            .map(drop)
            .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()));
    }

    input::files_below(from)?
        .iter()
        .try_for_each(|file| copy(&from.join(file), &to.join(file)))
}
