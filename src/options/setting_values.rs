//! Settings by name, for where they are only shown, compared or hashed.

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text::plain;

/// Names and values, in the order of the fields that they came from. Ids hash that order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SettingValues(Map<String, Value>);

impl SettingValues {
    /// The fields that a struct serializes.
    pub fn of(settings: &impl Serialize) -> SettingValues {
        match serde_json::to_value(settings) {
            Ok(Value::Object(fields)) => SettingValues(fields),
            _ => SettingValues::default(),
        }
    }

    /// The names whose values are not the same in all of these.
    pub fn varying<'a>(all: impl IntoIterator<Item = &'a SettingValues>) -> HashSet<String> {
        let mut first_values: HashMap<&str, &Value> = HashMap::new();
        let mut names = HashSet::new();
        for (name, value) in all.into_iter().flat_map(SettingValues::iter) {
            if *first_values.entry(name).or_insert(value) != value && !names.contains(name) {
                names.insert(name.to_owned());
            }
        }

        names
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub fn set(&mut self, name: &str, value: impl Serialize) {
        self.0.insert(name.to_owned(), serde_json::json!(value));
    }

    /// A name that is already here keeps its place.
    pub fn extend(&mut self, more: &SettingValues) {
        self.0.extend(more.0.clone());
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Value) -> bool) {
        self.0.retain(|name, value| keep(name, value));
    }
}

/// ` name=value` for each, to follow a model's name.
impl fmt::Display for SettingValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter()
            .try_for_each(|(name, value)| write!(f, " {name}={}", plain(value)))
    }
}
