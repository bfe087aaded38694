//! Truth values, texts and paths as options.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use serde::Serialize;

use super::axis::Item;
use super::written::deserialize_from_text;

/// On or off. As an option of its own it needs no value, and `=0` undoes a plan's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Switch(pub bool);

/// A switch that nobody gave is off.
pub fn is_on(switch: Option<Switch>) -> bool {
    switch == Some(Switch(true))
}

impl FromStr for Switch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "1" | "true" | "on" | "yes" | "enabled" => Ok(Switch(true)),
            "0" | "false" | "off" | "no" | "disabled" => Ok(Switch(false)),
            _ => bail!("`{text}` is not 0 or 1"),
        }
    }
}

impl Item for Switch {}

/// Text as it was written, which is never empty.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Text(pub String);

impl FromStr for Text {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.is_empty(), "the value is empty");
        Ok(Text(text.to_owned()))
    }
}

impl Item for Text {}

/// A file or a folder. Its set lists it in `OptionSet::paths`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FilePath(pub PathBuf);

impl FromStr for FilePath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(FilePath(text.parse::<Text>()?.0.into()))
    }
}

deserialize_from_text!(Switch, Text, FilePath);
