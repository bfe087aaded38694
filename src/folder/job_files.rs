//! Files that are too large for the journal. A job keeps them in a folder that is named for its command.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::plan::JobFormat;

pub fn job_folder(run: &Path, format: &JobFormat) -> PathBuf {
    run.join(format.command)
}

/// Such a file never changes once the journal names it, so two runs may share it.
pub fn share_file(from: &Path, to: &Path) -> Result<()> {
    let share = || {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        if to.exists() {
            fs::remove_file(to)?;
        }
        fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop))
    };
    share().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

pub fn copy_job_files(from_run: &Path, to_run: &Path, format: &JobFormat) -> Result<()> {
    let files = fs::read_dir(job_folder(from_run, format))
        .into_iter()
        .flatten();
    for file in files {
        let file = file?;
        share_file(
            &file.path(),
            &job_folder(to_run, format).join(file.file_name()),
        )?;
    }
    Ok(())
}
