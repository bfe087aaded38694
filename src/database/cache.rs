//! Seeded data folders, kept by the hash of all that made them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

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
    let texts: Vec<_> = database
        .setup
        .iter()
        .map(|(name, text)| (name.ends_with(".j2"), text))
        .collect();
    let parent = machine::data_folder()?.join("databases");
    let folder = parent.join(format!(
        "{}-{}",
        database.engine,
        digest::id(&(SEEDING, database, texts, scale, server))
    ));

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
