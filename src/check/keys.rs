//! Reads the keys of a `[[check]]` table.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::label::Labels;
use crate::input::Table;
use crate::text::plain;

/// What a check is read from. A key that it does not take is refused afterwards.
pub struct Keys<'a> {
    pub table: &'a mut Table,
    /// What holds when it passes, in the pack's own words.
    pub name: Option<&'a str>,
    /// Those of `pack.toml`.
    pub labels: Option<&'a Arc<Labels>>,
    /// Gives the text of a file in the pack.
    pub read_file: &'a mut dyn FnMut(&str) -> Result<Arc<str>>,
}

impl Keys<'_> {
    /// False if it is absent.
    pub fn flag(&mut self, key: &str) -> Result<bool> {
        Ok(self.table.take(key)?.unwrap_or(false))
    }

    /// It must be there.
    pub fn text(&mut self, key: &str) -> Result<String> {
        let text = self.table.take_text(key)?;
        self.table.required(key, text)
    }
}

pub fn texts(value: Value) -> Result<Vec<String>> {
    let items = if let Value::Array(items) = value {
        items
    } else {
        vec![value]
    };

    items
        .iter()
        .map(|item| {
            if item.is_array() || item.is_object() {
                Err(anyhow!("expected a list of texts"))
            } else {
                Ok(plain(item))
            }
        })
        .collect()
}

/// An empty list or an empty text would pass, or fail, every reply.
pub fn terms(value: Value) -> Result<Vec<String>> {
    Some(texts(value)?)
        .filter(|terms| !terms.is_empty() && terms.iter().all(|term| !term.is_empty()))
        .context("give at least one text, and no empty one")
}

pub fn groups(groups: Vec<Value>) -> Result<Vec<Vec<String>>> {
    ensure!(!groups.is_empty(), "give at least one group");
    groups.into_iter().map(terms).collect()
}

pub fn pattern(pattern: String) -> Result<String> {
    ensure!(
        !pattern.is_empty(),
        "an empty pattern would match every reply"
    );

    regex::Regex::new(&pattern).map_err(|error| {
        anyhow!(
            "{}",
            error
                .to_string()
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ")
                .to_owned()
        )
    })?;

    Ok(pattern)
}

/// A TOML value, or JSON text for an object or an array, which may hold a null.
pub fn json_value(value: Value) -> Result<Value> {
    match &value {
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            serde_json::from_str(text).context("this is not valid JSON")
        }
        _ => Ok(value),
    }
}

/// The keys of an inner table in the order in which they are written, each with its checked value.
pub fn entries<T: serde::de::DeserializeOwned, U>(
    table: &mut Table,
    key: &str,
    check: fn(T) -> Result<U>,
) -> Result<Vec<(String, U)>> {
    let Some(mut inner) = table.table(key)? else {
        return Ok(Vec::new());
    };

    inner
        .keys()
        .into_iter()
        .map(|name| {
            Ok((
                name.clone(),
                inner.as_written(&name).need_with(&name, check)?,
            ))
        })
        .collect()
}

/// For a pattern that [`pattern`] has let through.
pub fn matches(pattern: &str, text: &str) -> bool {
    regex::Regex::new(pattern)
        .expect("patterns are compiled when their pack loads")
        .is_match(text)
}
