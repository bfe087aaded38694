//! Seeded data folders, kept by the hash of all that made them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::guard::account;
use crate::pack::database::Database;
use crate::{digest, machine};

/// Rises when the same pack would be seeded differently.
const SEEDING: u32 = 1;

/// The folder for this data. If there is none, `seed` fills a draft, while other processes wait.
pub fn seeded(
    database: &Database,
    scale: f64,
    server: &str,
    seed: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let texts: Vec<_> = database.setup.iter().map(|(name, text)| (name.ends_with(".j2"), text)).collect();
    let parent = machine::data_folder()?.join("databases");
    let folder = parent.join(format!("{}-{}", database.engine, digest::id(&(SEEDING, database, texts, scale, server))));
    if !folder.exists() {
        fs::create_dir_all(&parent).with_context(|| format!("cannot make {}", parent.display()))?;
        let lock = fs::File::create(folder.with_extension("lock"))?;
        lock.lock()?;
        if !folder.exists() {
            let draft = folder.with_extension("draft");
            let _ = fs::remove_dir_all(&draft);
            seed(&draft).inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
            fs::rename(&draft, &folder)?;
        }
    }
    Ok(folder)
}

/// Copies a folder, for the servers' account or for this one. Only its owner can read the copy.
pub fn copy(from: &Path, to: &Path, for_server: bool) -> Result<()> {
    make_folder(to, for_server)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy(&entry.path(), &target, for_server)?;
        } else {
            fs::copy(entry.path(), &target)
                .with_context(|| format!("cannot write {}; free some space, or set TMPDIR", target.display()))?;
            hand_over(&target, for_server)?;
        }
    }
    Ok(())
}

pub fn make_folder(folder: &Path, for_server: bool) -> Result<()> {
    std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700).create(folder)?;
    hand_over(folder, for_server)
}

fn hand_over(path: &Path, to_server: bool) -> Result<()> {
    let owner = account().filter(|_| to_server);
    Ok(owner.map_or(Ok(()), |id| std::os::unix::fs::chown(path, Some(id), Some(id)))?)
}
