//! The options that shape a prompt: its template, the template's variables, and the thinking effort.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use clap::{ArgAction, Args};
use merge::Merge;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::axis::{Axis, Item, Repeated};
use super::number::{SomeTokens, Tokens, Whole};
use super::set::{OptionSet, with_default};
use super::value::FilePath;
use super::written::{deserialize_from_text, texts_of};
use crate::text;

/// The date that templates see unless a plan names another, so that prompts do not change overnight.
pub const PINNED_DATE: &str = "2026-01-01";
const MAX_THINKING: u32 = 16_384;

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Prompt")]
pub struct PromptOptions {
    /// A Jinja chat template to use instead of the model's
    #[arg(long, value_name = "FILE")]
    pub template: Option<FilePath>,

    /// A template variable; repeat the flag for more
    #[arg(long, value_name = "KEY=JSON", action = ArgAction::Append)]
    pub var: Option<Repeated<Variable>>,

    #[arg(long, value_name = "YYYY-MM-DD", help = with_default("The date that templates see", PINNED_DATE))]
    pub date: Option<Date>,

    /// Thinking: off, full, a budget in tokens, or a word such as low
    #[arg(long, value_name = "LEVELS", value_delimiter = ',')]
    pub effort: Option<Axis<Effort>>,

    #[arg(long, value_name = "TOKENS")]
    #[arg(help = with_default("Where thinking with no budget is cut off", text::tokens(MAX_THINKING)))]
    pub max_thinking: Option<SomeTokens>,
}

impl OptionSet for PromptOptions {
    fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        self.template
            .iter_mut()
            .map(|path| ("template", &mut path.0))
            .collect()
    }
}

impl PromptOptions {
    pub fn variables(&self) -> &[Variable] {
        self.var.as_ref().map_or(&[], |variables| &variables.0)
    }

    pub fn date(&self) -> &str {
        self.date.as_ref().map_or(PINNED_DATE, |date| &date.0)
    }

    /// Empty where the model is left to its own level.
    pub fn efforts(&self) -> Vec<&str> {
        self.effort
            .as_deref()
            .unwrap_or_default()
            .iter()
            .map(|level| level.0.as_str())
            .collect()
    }

    pub fn max_thinking(&self) -> u32 {
        self.max_thinking.map_or(MAX_THINKING, Whole::get)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub value: Value,
}

impl FromStr for Variable {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text
            .trim()
            .split_once('=')
            .with_context(|| format!("`{text}` is not KEY=JSON"))?;
        let value = serde_json::from_str(value).with_context(|| {
            format!("`{value}` is not JSON; a string needs its quotes, as in 'key=\"text\"'")
        })?;

        Ok(Variable {
            name: name.trim().to_owned(),
            value,
        })
    }
}

impl Serialize for Variable {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&format_args!("{}={}", self.name, self.value))
    }
}

impl Item for Variable {
    /// A file may give the variables as a table.
    fn entries(value: Value) -> Result<Vec<String>> {
        match value {
            Value::Object(table) => Ok(table
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect()),
            other => texts_of(other),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Date(String);

impl FromStr for Date {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let date = text.trim().parse::<jiff::civil::Date>().ok();
        date.map(|date| Date(date.to_string()))
            .with_context(|| format!("`{text}` is not a date, such as 2026-01-01"))
    }
}

deserialize_from_text!(Date);

/// A level's name, or a budget in tokens. Which names exist depends on the model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Effort(String);

impl Effort {
    fn is_name(text: &str) -> bool {
        text.starts_with(|first: char| first.is_ascii_alphabetic())
    }

    fn of_budget(budget: Tokens) -> Effort {
        Effort(budget.get().to_string())
    }
}

impl FromStr for Effort {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if Effort::is_name(text) {
            Ok(Effort(text.to_lowercase()))
        } else {
            text.parse().map(Effort::of_budget)
        }
    }
}

impl Item for Effort {
    fn expand(text: &str) -> Result<Vec<Self>> {
        if Effort::is_name(text) {
            return Ok(vec![text.parse()?]);
        }
        Ok(Tokens::expand(text)?
            .into_iter()
            .map(Effort::of_budget)
            .collect())
    }
}
