//! `import.lock`: what an import wrote, by which `--update` tells the user's edits from the table's changes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Choices;
use crate::{digest, input};

pub const LEDGER: &str = "import.lock";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub choices: Choices,
    /// The parts of `pack.toml`, by key.
    pub settings: IndexMap<String, String>,
    /// In the table's order: each case's id, and the fingerprint of its prompt.
    pub prompts: IndexMap<String, String>,
    /// The fingerprint of each file.
    pub files: BTreeMap<String, String>,
}

pub fn fingerprint(text: &str) -> String {
    digest::short(&digest::sha256(text.trim())).to_owned()
}

impl Ledger {
    /// None for a pack that has none.
    pub fn read(folder: &Path) -> Result<Option<Ledger>> {
        let path = folder.join(LEDGER);
        if !path.exists() {
            return Ok(None);
        }

        let text = input::read_text(&path, input::DATA_LIMIT)?;
        serde_json::from_str(&text).with_context(|| {
            format!(
                "{} is damaged; delete it, and give the flags of the first import again",
                path.display()
            )
        })
    }

    pub fn text(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}
