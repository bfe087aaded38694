//! Reads a file's value as the text that a flag would have, so that each type has one parser.

use std::str::FromStr;

use anyhow::{Error, Result, bail};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::text::{join, plain};

/// The items of a list, or one scalar. A list inside the list is joined by commas.
pub fn texts_of(value: Value) -> Result<Vec<String>> {
    let items = match value {
        Value::Array(items) => items,
        scalar => vec![scalar],
    };

    let text_of = |item: &Value| match item {
        Value::Array(parts) => Ok(join(parts, ",")),
        Value::Object(_) => bail!("expected a value, not a table"),
        scalar => Ok(plain(scalar)),
    };
    items.iter().map(text_of).collect()
}

/// Deserializes a string, a number or a truth value by parsing its text.
pub fn read_from_text<'de, D, T>(source: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = Error>,
{
    let parse = |texts: Vec<String>| match texts.as_slice() {
        [only] => only.parse(),
        _ => bail!("takes one value, not a list"),
    };
    texts_of(Value::deserialize(source)?)
        .and_then(parse)
        .map_err(serde_error)
}

pub(super) fn serde_error<E: serde::de::Error>(error: Error) -> E {
    E::custom(format_args!("{error:#}"))
}

/// Has each of these types deserialized by [`read_from_text`].
macro_rules! deserialize_from_text {
    ($($name:ty),+) => {
        $(impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                $crate::options::read_from_text(source)
            }
        })+
    };
}
pub(crate) use deserialize_from_text;
