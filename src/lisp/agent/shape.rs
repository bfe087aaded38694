//! The type of an answer, derived from the expected value. The model reads it, so it holds nothing of that value.

use std::{fmt, mem::discriminant};

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::{
    super::{
        print::{cut, describe},
        value::Value,
        world::written,
    },
    answer::{by_plain_key, plain_key},
};

const PROBLEMS_SHOWN: usize = 5;
/// A value with shared parts can be too large to check in full. The comparison that follows catches the rest.
const VALUES_CHECKED: usize = 10_000;

pub enum Shape {
    Any,
    Boolean,
    /// Integers too: that a mean or a total is whole is part of the answer.
    Number,
    String,
    List(Box<Shape>),
    /// A map whose values are all of one kind. Its keys may be the answer, so they are not kept.
    Table(Box<Shape>),
    /// A map whose values differ in kind, so that its keys name fields.
    Record(Vec<(String, Shape)>),
}

impl Shape {
    pub fn of(expected: &Json) -> Self {
        Self::common(vec![expected])
    }

    /// What the values have in common, nulls aside.
    fn common(mut values: Vec<&Json>) -> Self {
        values.retain(|value| !value.is_null());
        match values.first() {
            _ if !of_one_kind(values.iter().copied()) => Self::Any,
            None | Some(Json::Null) => Self::Any,
            Some(Json::Bool(_)) => Self::Boolean,
            Some(Json::Number(_)) => Self::Number,
            Some(Json::String(_)) => Self::String,
            Some(Json::Array(_)) => Self::List(Box::new(Self::common(
                values
                    .iter()
                    .filter_map(|list| list.as_array())
                    .flatten()
                    .collect(),
            ))),
            Some(Json::Object(first)) => {
                let maps: Vec<_> = values.iter().filter_map(|map| map.as_object()).collect();
                let inner = || maps.iter().flat_map(|map| map.values());
                let same_keys = maps.iter().all(|map| {
                    map.len() == first.len() && map.keys().all(|key| first.contains_key(key))
                });
                if !same_keys || maps.iter().all(|map| of_one_kind(map.values())) {
                    return Self::Table(Box::new(Self::common(inner().collect())));
                }

                let field = |key: &String| {
                    (
                        key.clone(),
                        Self::common(maps.iter().filter_map(|map| map.get(key)).collect()),
                    )
                };

                Self::Record(first.keys().map(field).collect())
            }
        }
    }

    pub fn problems(&self, value: &Value, ordered: bool) -> Vec<String> {
        if value.is_nil() {
            return vec!["the answer is nil; print the steps to find where a lookup fails".into()];
        }

        let mut check = Check {
            ordered,
            problems: Vec::new(),
            left: VALUES_CHECKED,
        };
        check.visit(self, value, "the answer");
        check.problems.truncate(PROBLEMS_SHOWN);
        check.problems
    }

    fn words(&self, plural: bool) -> String {
        let noun = |noun: &str| {
            if plural {
                format!("{noun}s")
            } else {
                format!("a {noun}")
            }
        };

        let holding = |container, inner: &Self| match inner {
            Self::Any => noun(container),
            _ => format!("{} of {}", noun(container), inner.words(true)),
        };

        match self {
            Self::Any => noun("value"),
            Self::Boolean => noun("boolean"),
            Self::Number => noun("number"),
            Self::String => noun("string"),
            Self::List(item) => holding("vector", item),
            Self::Table(value) => holding("map", value),
            Self::Record(fields) => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|(key, shape)| format!("{} ({shape})", written(key)))
                    .collect();
                format!(
                    "{} with exactly the keys {}",
                    noun("map"),
                    fields.join(", ")
                )
            }
        }
    }
}

fn of_one_kind<'a>(values: impl Iterator<Item = &'a Json>) -> bool {
    let mut kinds = values.filter(|value| !value.is_null()).map(discriminant);
    kinds
        .next()
        .is_none_or(|first| kinds.all(|kind| kind == first))
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.words(false))
    }
}

struct Check {
    ordered: bool,
    problems: Vec<String>,
    left: usize,
}

impl Check {
    /// How many of `count` more values may be looked at.
    fn allow(&mut self, count: usize) -> usize {
        let allowed = count.min(self.left);
        self.left -= allowed;
        allowed
    }

    fn items<'a>(
        &mut self,
        shape: &Shape,
        items: impl ExactSizeIterator<Item = &'a Value>,
        place: &str,
    ) {
        let allowed = self.allow(items.len());
        for (index, item) in items.take(allowed).enumerate() {
            self.visit(shape, item, &format!("item {index} of {place}"));
        }
    }

    fn visit(&mut self, shape: &Shape, value: &Value, place: &str) {
        match (shape, value) {
            _ if self.problems.len() >= PROBLEMS_SHOWN => {}
            // The expected value may hold a null anywhere, and saying where would give it away.
            (Shape::Any, _) | (_, Value::Nil) | (Shape::Boolean, Value::Bool(_)) => {}
            (Shape::Number, Value::Int(_) | Value::Big(_) | Value::Float(_)) => {}
            (
                Shape::String,
                Value::Str(_) | Value::Keyword(_) | Value::Date(_) | Value::DateTime(_),
            ) => {}
            (Shape::List(item), Value::Vector(items)) => self.items(item, items.iter(), place),
            (Shape::List(item), Value::Set(set)) if !self.ordered => {
                self.items(item, set.keys(), place)
            }
            (Shape::Table(inner), Value::Map(map)) => {
                for (key, value) in by_plain_key(map).take(self.allow(map.len())) {
                    self.visit(
                        inner,
                        value,
                        &format!("{} of {place}", written(&cut(&key, 40))),
                    );
                }
            }
            (Shape::Record(fields), Value::Map(map)) => {
                if self.allow(map.len()) < map.len() {
                    return;
                }

                let mut given: IndexMap<_, _> = by_plain_key(map).collect();
                for (key, shape) in fields {
                    match given.shift_remove(&plain_key(key)) {
                        Some(value) => {
                            self.visit(shape, value, &format!("{} of {place}", written(key)))
                        }
                        None => self
                            .problems
                            .push(format!("{place} lacks {}", written(key))),
                    }
                }

                let extra = given.keys().take(PROBLEMS_SHOWN);
                self.problems.extend(
                    extra.map(|key| format!("{place} must not have {}", written(&cut(key, 40)))),
                );
            }
            _ => self
                .problems
                .push(format!("{place} must be {shape}, not {}", describe(value))),
        }
    }
}
