//! Options that take several values.

use std::ops::Deref;
use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::written::{serde_error, texts_of};

/// The most values that one option may list.
pub const LIST_LIMIT: usize = 4096;

/// A value that can stand in a list.
pub trait Item: FromStr<Err = Error> + Clone + PartialEq + Serialize {
    /// The values that one entry stands for, which are several for a range.
    fn expand(text: &str) -> Result<Vec<Self>> {
        Ok(vec![text.parse()?])
    }

    /// The entries of a list as a file has it.
    fn entries(value: Value) -> Result<Vec<String>> {
        texts_of(value)
    }
}

/// Reads every entry, and keeps the first of any values that repeat.
fn distinct_values<'a, T: Item>(entries: impl Iterator<Item = &'a str>) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for entry in entries {
        for value in T::expand(entry)? {
            if !values.contains(&value) {
                values.push(value);
            }
        }
        ensure!(
            values.len() <= LIST_LIMIT,
            "that is more than {LIST_LIMIT} values; use a larger step"
        );
    }

    Ok(values)
}

/// One or more distinct values, separated by commas, each of which is run.
#[derive(Clone, Debug, PartialEq)]
pub struct Axis<T>(Vec<T>);

impl<T: Item> Axis<T> {
    pub fn single(value: T) -> Axis<T> {
        Axis(vec![value])
    }

    /// None if there are no values.
    pub fn of(values: impl IntoIterator<Item = T>) -> Option<Axis<T>> {
        let values = Vec::from_iter(values);
        (!values.is_empty()).then_some(Axis(values))
    }

    pub fn first(&self) -> T {
        self.0[0].clone()
    }

    pub fn varies(&self) -> bool {
        self.0.len() > 1
    }

    fn from_texts(texts: &[String]) -> Result<Axis<T>> {
        let entries = texts.iter().flat_map(|text| text.split(',').map(str::trim));
        let values = distinct_values(entries)?;
        ensure!(
            !values.is_empty(),
            "the list is empty; give a value, or leave the key out"
        );
        Ok(Axis(values))
    }
}

impl<T> Deref for Axis<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Item> FromStr for Axis<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Axis::from_texts(&[text.to_owned()])
    }
}

/// One value is stored without a list around it.
impl<T: Item> Serialize for Axis<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [only] => only.serialize(out),
            several => several.serialize(out),
        }
    }
}

impl<'de, T: Item> Deserialize<'de> for Axis<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let texts = T::entries(Value::deserialize(source)?);
        texts
            .and_then(|texts| Axis::from_texts(&texts))
            .map_err(serde_error)
    }
}

/// A list whose values may hold commas, so that its flag is repeated instead. It may be empty.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Repeated<T>(pub Vec<T>);

impl<T: Item> FromStr for Repeated<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        T::expand(text).map(Repeated)
    }
}

impl<'de, T: Item> Deserialize<'de> for Repeated<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let texts = T::entries(Value::deserialize(source)?);
        let values = texts.and_then(|texts| distinct_values(texts.iter().map(String::as_str)));
        values.map(Repeated).map_err(serde_error)
    }
}
