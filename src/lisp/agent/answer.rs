//! Whether a value is the expected answer. The work is bounded by the expected answer, which the pack wrote.

use std::collections::HashMap;

use serde_json::{Number, Value as Json};

use crate::lisp::{
    collections::Map,
    number::big,
    print::{Style, abbreviate},
    value::Value,
};

const KEY_CHARS: usize = 1_000;

pub fn plain_key(key: &str) -> String {
    key.replace('-', "_")
}

/// A map's values by their keys as text. Of two spellings of a key, the one that was added later counts.
pub fn by_plain_key(map: &Map) -> impl Iterator<Item = (String, &Value)> {
    map.iter().map(|(key, value)| {
        let key = if let Value::Keyword(name) = key {
            &Value::Str(name.clone())
        } else {
            key
        };
        (plain_key(&abbreviate(key, Style::Plain, KEY_CHARS)), value)
    })
}

pub fn matches(value: &Value, expected: &Json, ordered: bool) -> bool {
    match (value, expected) {
        (Value::Nil, Json::Null) => true,
        (Value::Bool(truth), Json::Bool(expected)) => truth == expected,
        (_, Json::Number(expected)) => same_number(value, expected),
        (Value::Str(text) | Value::Keyword(text), Json::String(expected)) => ***text == **expected,
        (Value::Date(date), Json::String(expected)) => date.to_string() == *expected,
        (Value::DateTime(time), Json::String(expected)) => time.to_string() == *expected,
        (Value::Vector(items), Json::Array(expected)) if items.len() == expected.len() => {
            if ordered {
                items
                    .iter()
                    .zip(expected)
                    .all(|(item, expected)| matches(item, expected, ordered))
            } else {
                same_members(items.iter(), expected)
            }
        }
        (Value::Set(set), Json::Array(expected)) => {
            !ordered && set.len() == expected.len() && same_members(set.keys(), expected)
        }
        // A key has at most four spellings that matter: string or keyword, hyphens or underscores.
        (Value::Map(map), Json::Object(expected)) if map.len() <= 4 * expected.len() => {
            let fields: HashMap<_, _> = by_plain_key(map).collect();
            let holds = |(key, expected): (&String, _)| {
                fields
                    .get(&plain_key(key))
                    .is_some_and(|value| matches(value, expected, ordered))
            };
            fields.len() == expected.len() && expected.iter().all(holds)
        }
        _ => false,
    }
}

fn same_members<'a>(mut members: impl Iterator<Item = &'a Value>, expected: &[Json]) -> bool {
    let mut unmatched: Vec<_> = expected.iter().collect();
    members.all(|member| {
        let found = unmatched
            .iter()
            .position(|expected| matches(member, expected, false));
        found.map(|index| unmatched.swap_remove(index)).is_some()
    })
}

/// Integers are exact. Otherwise two decimals count, whichever side was rounded, and whichever way on a half.
fn same_number(value: &Value, expected: &Number) -> bool {
    if let Some((value, expected)) = big(value).zip(expected.as_i128()) {
        return value == expected.into();
    }

    let Some((x, y)) = value.as_float().zip(expected.as_f64()) else {
        return false;
    };

    let cents = |x: f64| (x * 100.0).round();
    (x - y).abs() <= 0.005 + 1e-9 || (cents(x).is_finite() && cents(x) == cents(y))
}
