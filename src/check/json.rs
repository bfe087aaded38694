//! The `json` check: parse as a consumer would, then the schema, then the value.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::keys::json_value;
use super::{Expected, Fault, Judged, Keys, Reading, ReplyCheck, quoted, require};
use crate::record::Cause;
use crate::text::{excerpt, plain};

/// Deserializes any JSON in which no object has a key twice: consumers disagree on which one counts.
struct UniqueKeys;

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),+) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<UniqueKeys, E> { Ok(UniqueKeys) })+
    };
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = UniqueKeys;

    accept!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit()
    );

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
                return Err(A::Error::custom(format_args!(
                    "the key {} is given twice",
                    quoted(&key)
                )));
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
        let body = rest
            .split_once("```")?
            .1
            .trim_start_matches('`')
            .trim_start_matches(|c: char| c.is_ascii_alphabetic());

        // A fence inside a JSON string cannot start a line.
        let (inside, after) = body
            .split_once("\n```")
            .or_else(|| body.rsplit_once("```"))?;
        rest = after.trim_start_matches('`');
        Some(inside.trim())
    })
}

pub fn parse(reply: &str, recover: bool, reading: &mut Reading) -> Result<Value, Fault> {
    let error = match strict(reply) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };

    let reason = match fenced(reply).find_map(|inside| Some((inside, strict(inside).ok()?))) {
        Some((inside, value)) if recover => {
            reading.extracted = Some(inside.to_owned());
            reading.recovered = true;
            return Ok(value);
        }
        Some(_) => {
            "the JSON is inside a Markdown fence, which this check's consumer does not remove"
                .to_owned()
        }
        None => format!("the reply is not JSON: {error}"),
    };

    Err(Fault::new(Cause::Parse, reason))
}

/// Equality in which key order does not matter, and 1 is 1.0.
pub(super) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

fn schema(value: Value, read_file: &mut dyn FnMut(&str) -> Result<Arc<str>>) -> Result<Arc<str>> {
    let text: Arc<str> = match value {
        Value::String(path) if path.ends_with(".json") => read_file(&path)?,
        other => plain(&other).into(),
    };
    let parsed: Value = serde_json::from_str(&text)
        .context("expected a table, JSON text, or the path of a .json file")?;
    jsonschema::validator_for(&parsed)
        .map_err(|error| anyhow!("this is not a usable JSON Schema: {error}"))?;
    Ok(text)
}

fn validate(value: &Value, schema: &str) -> Judged {
    let validator = serde_json::from_str(schema)
        .ok()
        .and_then(|schema| jsonschema::validator_for(&schema).ok());
    validator
        .expect("schemas are compiled when their pack loads")
        .validate(value)
        .map_err(|error| {
            let path = error.instance_path().to_string();
            let place = if path.is_empty() {
                path
            } else {
                format!(" at {path}")
            };

            Fault::new(
                Cause::Schema,
                format!(
                    "the JSON breaks the schema{place}: {}",
                    excerpt(&error.to_string(), 200)
                ),
            )
        })
}

struct Json {
    /// As text, since a large pack could not hold them all compiled.
    schema: Option<Arc<str>>,
    /// The schema is for `--constrain`, and a reply need not fit it.
    is_constraint_only: bool,
    equals: Option<Value>,
    /// A JSON Pointer to each field of `equals`.
    paths: Vec<String>,
    recover: bool,
}

/// A JSON Pointer to a field of the outermost object.
pub fn pointer_to(field: &str) -> String {
    format!("/{}", field.replace('~', "~0").replace('/', "~1"))
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let schema = keys
        .table
        .take_with("schema", |value| schema(value, keys.read_file))?;
    let equals = keys.table.take_with("equals", json_value)?;
    let fields = equals
        .iter()
        .filter_map(Value::as_object)
        .flat_map(|fields| fields.keys());

    Ok(Box::new(Json {
        schema,
        is_constraint_only: keys.flag("constrain_only")?,
        paths: fields.map(|field| pointer_to(field)).collect(),
        equals,
        recover: keys.flag("recover")?,
    }))
}

impl Json {
    fn fields(&self) -> impl Iterator<Item = (&str, &Value)> {
        let value = |path: &String| self.equals.as_ref()?.pointer(path);
        self.paths
            .iter()
            .filter_map(move |path| Some((path.as_str(), value(path)?)))
    }
}

impl ReplyCheck for Json {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let value = parse(reply, self.recover, reading)?;
        for (path, expected) in self.fields() {
            let given = value.pointer(path);
            reading.note_field(
                path,
                given,
                given.is_some_and(|given| same(given, expected)),
            );
        }

        if let Some(schema) = self.schema.as_ref().filter(|_| !self.is_constraint_only) {
            validate(&value, schema)?;
        }

        let Some(expected) = &self.equals else {
            return Ok(());
        };
        require(same(&value, expected), || {
            Fault::wrong(format!(
                "expected {}, but the JSON is {}",
                quoted(&expected.to_string()),
                quoted(&value.to_string())
            ))
        })
    }

    fn schema(&self) -> Option<&str> {
        self.schema.as_deref()
    }

    fn expected(&self) -> Vec<Expected<'_>> {
        let expected = self.fields().map(|(path, value)| Expected {
            field: Some(path),
            label: Some(plain(value)),
            is_one_of_few: false,
        });
        expected.collect()
    }
}
