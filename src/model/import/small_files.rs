//! The files that describe a safetensors model.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::input;

/// What an import reads beside the weights.
pub const SMALL_FILES: &[&str] = &[
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
];

/// Null for a file that is absent.
pub fn read_json(folder: &Path, name: &str) -> Result<Value> {
    let path = folder.join(name);
    if !path.exists() {
        return Ok(Value::Null);
    }
    serde_json::from_str(&input::read_text(&path, input::DATA_LIMIT)?)
        .with_context(|| format!("{} is not valid JSON", path.display()))
}
