//! `pack.lock`: the hashes that a version of a pack stands for.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::{Pack, files};
use crate::input::Table;
use crate::text;

pub const LOCK: &str = "pack.lock";

impl Pack {
    /// How this pack's files differ from `earlier` hashes, in words.
    pub fn changes_from(&self, earlier: &BTreeMap<String, String>) -> String {
        let differs = |(path, hash): (&str, String)| match earlier.get(path) {
            None => Some(format!("{path} was added")),
            Some(old) => (*old != hash).then(|| format!("{path} changed")),
        };
        let removed = earlier
            .keys()
            .filter(|path| !self.files.was_read(path))
            .map(|path| format!("{path} was removed"));

        let changes: Vec<String> = self
            .files
            .hashes()
            .filter_map(differs)
            .chain(removed)
            .collect();

        match changes.len() {
            ..=5 => changes.join(", "),
            all => format!("{}, and {} more", changes[..5].join(", "), all - 5),
        }
    }

    pub fn file_hashes(&self) -> BTreeMap<String, String> {
        self.files
            .hashes()
            .map(|(path, hash)| (path.to_owned(), hash))
            .collect()
    }

    pub(super) fn checked_against_lock(mut self) -> Result<Pack> {
        if !self.files.has(LOCK) {
            return Ok(self);
        }

        let name = self.files.show(LOCK);
        // The lock of a large pack is larger than any file that a person writes.
        let mut lock = Table::parse(
            &self.files.peek_up_to(LOCK, crate::input::DATA_LIMIT)?,
            &name,
        )?;
        lock.take_format()?;

        let version: String = lock.need("version")?;
        if version != self.version {
            text::warn(format_args!(
                "{} {} is not frozen: {name} is for version {version}",
                self.name, self.version
            ));
            return Ok(self);
        }

        let changes = self.changes_from(&lock.need("files")?);
        if !changes.is_empty() {
            bail!(
                "{} is frozen at version {version}, but {changes}; undo that, or set a new `version` in pack.toml and run `dyno pack freeze`",
                self.name
            );
        }

        self.frozen = true;
        Ok(self)
    }

    pub fn lock_text(&self) -> Result<String> {
        let lock = json!({"format": 1, "name": self.name, "version": self.version, "hash": self.hash, "files": self.file_hashes()});
        Ok(format!(
            "# Written by `dyno pack freeze`.\n{}",
            toml::to_string(&lock)?
        ))
    }

    pub fn freeze(&self) -> Result<()> {
        let folder = self
            .files
            .folder()
            .context("a built-in pack is frozen already; copy it with `dyno pack new --from`")?;

        self.freeze_in(folder)
    }

    pub(super) fn freeze_in(&self, folder: &std::path::Path) -> Result<()> {
        // Renaming replaces a link, where writing would follow it out of the pack.
        let draft = format!(".{LOCK}.{}", std::process::id());
        files::write(folder, &draft, &self.lock_text()?)?;
        Ok(std::fs::rename(folder.join(draft), folder.join(LOCK))?)
    }
}
