//! The `json` check: parse as a consumer would, then the schema, then the value.

use std::collections::HashSet;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::{Fault, Judged, Reading, quoted, require};

/// The cause for a reply that no parser would take.
pub(super) const UNREADABLE: &str = "parse";

/// Deserializes any JSON in which no object has a key twice: consumers disagree on which one counts.
struct UniqueKeys;

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),+) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<UniqueKeys, E> { Ok(UniqueKeys) })+
    };
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = UniqueKeys;

    accept!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str), visit_unit());

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<UniqueKeys, A::Error> {
        while items.next_element::<UniqueKeys>()?.is_some() {}
        Ok(UniqueKeys)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<UniqueKeys, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, UniqueKeys)) = fields.next_entry::<String, UniqueKeys>()? {
            if let Some(key) = seen.replace(key) {
                return Err(A::Error::custom(format_args!("the key {} is given twice", quoted(&key))));
            }
        }
        Ok(UniqueKeys)
    }
}

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<UniqueKeys, D::Error> {
        deserializer.deserialize_any(UniqueKeys)
    }
}

fn strict(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str::<UniqueKeys>(text)?;
    serde_json::from_str(text)
}

/// What each Markdown fence holds.
fn fenced(reply: &str) -> impl Iterator<Item = &str> {
    let mut rest = reply;
    std::iter::from_fn(move || {
        let body =
            rest.split_once("```")?.1.trim_start_matches('`').trim_start_matches(|c: char| c.is_ascii_alphabetic());
        // A fence inside a JSON string cannot start a line.
        let (inside, after) = body.split_once("\n```").or_else(|| body.rsplit_once("```"))?;
        rest = after.trim_start_matches('`');
        Some(inside.trim())
    })
}

pub(super) fn parse(reply: &str, recover: bool, reading: &mut Reading) -> Result<Value, Fault> {
    let error = match strict(reply) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    let reason = match fenced(reply).find_map(|inside| Some((inside, strict(inside).ok()?))) {
        Some((inside, value)) if recover => {
            (reading.extracted, reading.recovered) = (Some(inside.to_owned()), true);
            return Ok(value);
        }
        Some(_) => "the JSON is inside a Markdown fence, which this check's consumer does not remove".to_owned(),
        None => format!("the reply is not JSON: {error}"),
    };
    Err(Fault::new(UNREADABLE, reason))
}

/// Equality in which key order does not matter, and 1 is 1.0.
pub(super) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

pub(super) fn check(value: &Value, schema: Option<&str>, equals: Option<&Value>) -> Judged {
    if let Some(schema) = schema {
        let validator = serde_json::from_str(schema).ok().and_then(|schema| jsonschema::validator_for(&schema).ok());
        validator.expect("schemas are compiled when their pack loads").validate(value).map_err(|error| {
            let place = Some(error.instance_path().to_string())
                .filter(|path| !path.is_empty())
                .map(|path| format!(" at {path}"));
            Fault {
                share: 0.0,
                cause: "schema",
                reason: format!(
                    "the JSON breaks the schema{}: {}",
                    place.unwrap_or_default(),
                    crate::text::excerpt(&error.to_string(), 200)
                ),
            }
        })?;
    }
    equals.map_or(Ok(()), |expected| {
        require(same(value, expected), || {
            Fault::wrong(format!(
                "expected {}, but the JSON is {}",
                quoted(&expected.to_string()),
                quoted(&value.to_string())
            ))
        })
    })
}
