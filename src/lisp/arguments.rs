//! A built-in's arguments, read as the types that it needs.

use std::{ops::Index, sync::Arc};

use unicode_segmentation::UnicodeSegmentation;

use super::{
    collections::{Items, Map},
    error::{Outcome, expected},
    machine::Machine,
    number,
    value::{NIL, Value},
};

/// An argument that was left out reads as nil.
#[derive(Clone, Copy)]
pub struct Args<'a>(pub &'a [Value]);

impl<'a> Args<'a> {
    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn after(self, count: usize) -> &'a [Value] {
        self.0.get(count..).unwrap_or_default()
    }

    pub fn last(self) -> &'a Value {
        self.0.last().unwrap_or(&NIL)
    }
}

impl Index<usize> for Args<'_> {
    type Output = Value;

    #[inline]
    fn index(&self, index: usize) -> &Value {
        self.0.get(index).unwrap_or(&NIL)
    }
}

/// Takes a whole float too, since `/` gives nothing else. A huge integer is as good as the largest small one.
pub fn integer(value: &Value) -> Outcome<i64> {
    match (value, value.as_float()) {
        (Value::Int(n), _) => Ok(*n),
        (_, Some(x)) if x.fract() == 0.0 || value.is_integer() => Ok(x as i64),
        _ => expected("an integer", value),
    }
}

/// A number of items. A negative one is none, and a fraction is rounded up as Clojure's `take` does.
pub fn amount(value: &Value) -> Outcome<usize> {
    if value.is_number() {
        Ok(number::float(value)?.ceil() as usize)
    } else {
        expected("a count", value)
    }
}

pub fn map(value: &Value) -> Outcome<Arc<Map>> {
    match value {
        Value::Map(map) => Ok(map.clone()),
        Value::Nil => Ok(Arc::default()),
        _ => expected("a map", value),
    }
}

pub fn set(value: &Value) -> Outcome<Arc<Map>> {
    match value {
        Value::Set(set) => Ok(set.clone()),
        Value::Nil => Ok(Arc::default()),
        _ => expected("a set, such as (set coll) makes", value),
    }
}

impl Machine {
    /// The items of any collection or string, paid for as if each is then visited.
    pub fn sequence(&mut self, value: &Value) -> Outcome<Arc<Items>> {
        let items = match value {
            Value::Map(map) => {
                self.work(4 * map.len())?;
                Arc::new(
                    map.iter()
                        .map(|(key, value)| Value::pair(key.clone(), value.clone()))
                        .collect(),
                )
            }
            Value::Set(set) => Arc::new(set.keys().cloned().collect()),
            _ => self.indexed(value)?,
        };

        self.work(items.len())?;
        Ok(items)
    }

    /// The items of what has an order of its own. A vector is free.
    pub fn indexed(&mut self, value: &Value) -> Outcome<Arc<Items>> {
        match value {
            Value::Vector(items) => Ok(items.clone()),
            Value::Nil => Ok(Arc::default()),
            Value::Str(text) => {
                self.work(text.len())?;
                let mut items = Items::default();
                for grapheme in text.graphemes(true) {
                    self.work(4)?;
                    items.push(grapheme.into());
                }
                Ok(Arc::new(items))
            }
            Value::Map(map) if map.keys().any(|key| key.name() == Some("results")) => {
                expected("a vector; a search's hits are its (:results page)", value)
            }
            Value::Map(_) | Value::Set(_) => {
                expected("a vector, such as (vec coll) or sort-by makes", value)
            }
            _ => expected("a collection", value),
        }
    }

    /// A string, paid for as if it is then scanned.
    pub fn text<'a>(&mut self, value: &'a Value) -> Outcome<&'a str> {
        let Value::Str(text) = value else {
            return expected("a string", value);
        };
        self.work(2 + text.len() / if text.is_ascii() { 4 } else { 1 })?;
        Ok(text)
    }

    /// Applies a function, or looks up a string or a path as a keyword would be.
    pub fn select(&mut self, selector: &Value, item: &Value) -> Outcome {
        match selector {
            Value::Str(_) | Value::Int(_) => Ok(self.lookup(item, selector)?.unwrap_or_default()),
            Value::Vector(path) => Ok(self.lookup_path(item, path)?.unwrap_or_default()),
            _ => self.apply(selector, item),
        }
    }

    #[inline]
    pub fn apply(&mut self, function: &Value, argument: &Value) -> Outcome {
        self.call(function, std::slice::from_ref(argument))
    }

    #[inline]
    pub fn holds(&mut self, predicate: &Value, argument: &Value) -> Outcome<bool> {
        Ok(self.apply(predicate, argument)?.is_truthy())
    }
}
