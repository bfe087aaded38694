//! A set's options as flags: declaring them, reading them, and writing them out again.

use std::any::TypeId;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, value_parser};
use merge::Merge;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::setting_values::SettingValues;
use super::value::Switch;
use crate::text::{join, plain};

/// The flags as the struct derives them.
pub(super) fn derived<T: Args>() -> Vec<Arg> {
    T::augment_args(Command::new("options"))
        .get_arguments()
        .cloned()
        .collect()
}

/// llama.cpp's spelling with one dash, such as `-p` or `-ngl`. The second kind is a hidden alias of one word.
fn single_dash(flag: &Arg) -> Option<String> {
    let aliases = flag.get_aliases().unwrap_or_default();
    let word = aliases.into_iter().find(|alias| !alias.contains('-'));
    let letter = flag.get_short().map(String::from);
    letter
        .or(word.map(str::to_owned))
        .map(|name| format!("-{name}"))
}

/// Makes a derived flag keep its texts, since [`read`] must see a repeated list whole.
pub(super) fn declare(flag: Arg) -> Arg {
    let is_switch = flag.get_value_parser().type_id() == TypeId::of::<Switch>();
    let short_word = single_dash(&flag).filter(|_| flag.get_short().is_none());
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();

    let mut flag = flag
        .value_parser(value_parser!(String))
        .action(ArgAction::Append);
    if let Some(word) = short_word {
        flag = flag.help(format!("{word}: {help}"));
    }
    if is_switch {
        flag.num_args(0..=1)
            .require_equals(true)
            .default_missing_value("1")
            .value_name("0|1")
    } else {
        flag.allow_negative_numbers(true)
    }
}

/// A set that has only this option.
pub(super) fn with_only<T: DeserializeOwned>(flag: &Arg, value: Value) -> Result<T> {
    Ok(serde_json::from_value(
        json!({flag.get_id().as_str(): value}),
    )?)
}

/// An axis derives its flag with `value_delimiter`, and a repeated option with `ArgAction::Append`.
pub(super) fn takes_a_list(flag: &Arg) -> bool {
    flag.get_value_delimiter().is_some() || matches!(flag.get_action(), ArgAction::Append)
}

/// Of a flag that takes one value, the last counts.
pub(super) fn read<T: Args + DeserializeOwned + Merge + Default>(
    matches: &ArgMatches,
) -> Result<T> {
    let mut options = T::default();
    for flag in derived::<T>() {
        let Some(texts) = matches.get_many::<String>(flag.get_id().as_str()) else {
            continue;
        };
        let texts: Vec<&String> = texts.collect();
        let value = if takes_a_list(&flag) {
            json!(texts)
        } else {
            json!(texts.last())
        };

        let given = with_only(&flag, value).with_context(|| {
            let short = single_dash(&flag).map(|short| format!(" ({short})"));
            format!(
                "--{}{}",
                flag.get_long().unwrap_or_default(),
                short.unwrap_or_default()
            )
        })?;
        options.merge(given);
    }

    Ok(options)
}

fn as_typed(value: &Value) -> String {
    match value {
        Value::Array(parts) => join(parts.iter().map(as_typed), ","),
        Value::Bool(is_on) => u8::from(*is_on).to_string(),
        other => plain(other),
    }
}

/// The flags that would give these options, each as one word.
pub fn as_flags<T: Args + Serialize>(options: &T) -> Vec<String> {
    let given = SettingValues::of(options);
    let mut words = Vec::new();
    for flag in derived::<T>() {
        let Some(value) = given.get(flag.get_id().as_str()) else {
            continue;
        };
        let texts = match value {
            Value::Array(items) if flag.get_value_delimiter().is_none() => {
                items.iter().map(as_typed).collect()
            }
            whole => vec![as_typed(whole)],
        };

        let name = flag.get_long().unwrap_or_default();
        words.extend(texts.iter().map(|text| format!("--{name}={text}")));
    }

    words
}
