//! Folders that only a server's account, or this one, can read.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const NOBODY: u32 = 65534;

/// The user and group under which servers run, if not dyno's own: they refuse root, or should.
pub fn account() -> Option<u32> {
    // SAFETY: the call has no arguments.
    (unsafe { libc::geteuid() } == 0).then_some(NOBODY)
}

/// Copies a folder, for the servers' account or for this one. Only its owner can read the copy.
pub fn copy(from: &Path, to: &Path, for_server: bool) -> Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry.with_context(|| format!("cannot read {}", from.display()))?;
        let target = to.join(entry.path().strip_prefix(from)?);

        if entry.file_type().is_dir() {
            make_folder(&target, for_server)?;
        } else {
            fs::copy(entry.path(), &target).with_context(|| {
                format!(
                    "cannot write {}; free some space, or set TMPDIR",
                    target.display()
                )
            })?;
            hand_over(&target, for_server)?;
        }
    }

    Ok(())
}

pub fn make_folder(folder: &Path, for_server: bool) -> Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700)
        .create(folder)?;
    hand_over(folder, for_server)
}

fn hand_over(path: &Path, to_server: bool) -> Result<()> {
    let owner = account().filter(|_| to_server);
    Ok(owner.map_or(Ok(()), |id| {
        std::os::unix::fs::chown(path, Some(id), Some(id))
    })?)
}
