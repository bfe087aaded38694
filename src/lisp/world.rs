//! The data sets and documents that programs can reach, and how a prompt describes them.

use indexmap::IndexSet;
use num_bigint::BigInt;
use serde_json::Value as Json;

use super::{
    collections::{Map, Table},
    limits::VALUE_DEPTH,
    print::{Style, abbreviate, preview},
    reader::{Form, read},
    tools::{self, Document},
    value::Value,
};

const SAMPLE_ROWS: usize = 3;
const SAMPLE_FIELDS: usize = 2;
const LISTED_FIELDS: usize = 100;

#[derive(Default)]
pub struct World {
    pub(super) data: Map,
    /// By id.
    pub(super) documents: Table<Document>,
}

impl World {
    pub fn new(data: Vec<(String, Json)>, documents: Vec<Json>) -> Result<Self, String> {
        let mut world = Self::default();
        let mut keys = Table::default();
        for (name, json) in data {
            let symbol = format!("data/{name}");
            if name.is_empty()
                || !matches!(read(&symbol).as_deref(), Ok([Form::Symbol(read)]) if **read == symbol)
            {
                return Err(format!(
                    "no program can write `{symbol}`; name the data set with letters, digits, - and _"
                ));
            }

            if world.data.contains_key(&Value::from(name.as_str())) {
                return Err(format!("two data sets are named `{name}`"));
            }

            let value = convert(&json, &mut keys, 0)
                .map_err(|problem| format!("data set `{name}` {problem}"))?;
            world.data.insert(name.as_str().into(), value);
        }

        for (json, number) in documents.iter().zip(1..) {
            let fault = |problem: &str| format!("document {number} {problem}");
            let Value::Map(fields) = convert(json, &mut keys, 0).map_err(fault)? else {
                return Err(fault("is not an object"));
            };

            let id = fields.field("id").and_then(tools::id);
            let id = id.ok_or_else(|| fault("needs an `id` that is a string or a whole number"))?;
            if world
                .documents
                .insert(id.clone(), Document::new(fields))
                .is_some()
            {
                return Err(fault(&format!("repeats the id {}", preview(&id, 60))));
            }
        }

        Ok(world)
    }

    /// The tools, and a line for each data set. It shows too few fields to stand in for `fields`.
    pub fn inventory(&self) -> String {
        let tools = (!self.documents.is_empty()).then(|| {
            format!(
                "Tools, which reach the documents and no data set:\n{}",
                tools::SIGNATURES
            )
        });

        let sets = self.sets().map(|(name, value)| match value {
            Value::Vector(rows) => {
                let sample: Vec<_> = rows.iter().take(SAMPLE_ROWS).map(sample).collect();
                let more = if rows.len() > SAMPLE_ROWS { " ..." } else { "" };
                format!("{name}: {} items, [{}{more}]", rows.len(), sample.join(" "))
            }
            Value::Map(map) => format!("{name}: a map of {} entries, {}", map.len(), sample(value)),
            _ => format!("{name}: {}", sample(value)),
        });

        sets.chain(tools).collect::<Vec<_>>().join("\n")
    }

    /// A line for each data set that has fields, naming those of any row.
    pub fn fields(&self) -> String {
        let line = |(name, value): (String, &Value)| {
            let rows = if let Value::Vector(rows) = value {
                rows
            } else {
                std::slice::from_ref(value)
            };

            let maps = rows.iter().filter_map(|row| {
                if let Value::Map(map) = row {
                    Some(map)
                } else {
                    None
                }
            });

            let keys: IndexSet<_> = maps
                .flat_map(|map| map.keys().filter_map(Value::name))
                .collect();
            let listed: Vec<_> = keys
                .iter()
                .take(LISTED_FIELDS)
                .map(|key| written(key))
                .collect();

            let more = if keys.len() > LISTED_FIELDS {
                " ..."
            } else {
                ""
            };

            (!keys.is_empty()).then(|| format!("{name}: {}{more}", listed.join(" ")))
        };

        self.sets().filter_map(line).collect::<Vec<_>>().join("\n")
    }

    fn sets(&self) -> impl Iterator<Item = (String, &Value)> {
        self.data
            .iter()
            .map(|(name, value)| (format!("data/{}", name.name().unwrap_or_default()), value))
    }

    /// What a program can name, with the prefixes.
    pub(super) fn names(&self) -> Vec<String> {
        self.sets()
            .map(|(name, _)| name)
            .chain(tools::offered(self).iter().map(|tool| tool.name.into()))
            .collect()
    }
}

/// A key as a program would write it.
pub(super) fn written(key: &str) -> String {
    if !key.is_empty()
        && key
            .chars()
            .all(|c| c.is_alphanumeric() || "-_?!".contains(c))
    {
        format!(":{key}")
    } else {
        preview(&key.into(), 80)
    }
}

fn sample(row: &Value) -> String {
    let outline = |value: &Value| match value {
        Value::Map(_) => "{...}".into(),
        Value::Vector(_) => "[...]".into(),
        _ => abbreviate(value, Style::Readable, 40),
    };
    let Value::Map(map) = row else {
        return outline(row);
    };

    let shown = map
        .iter()
        .take(SAMPLE_FIELDS.min(map.len().saturating_sub(1)));
    let shown = shown.map(|(key, value)| {
        format!(
            "{} {} ",
            written(key.name().unwrap_or_default()),
            outline(value)
        )
    });

    format!("{{{}...}}", shown.collect::<String>())
}

/// Rows share their keys through `keys`.
fn convert(json: &Json, keys: &mut Table<()>, depth: u32) -> Result<Value, &'static str> {
    if depth >= VALUE_DEPTH {
        return Err("nests too deeply");
    }

    Ok(match json {
        Json::Null => Value::Nil,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => match number.as_i128() {
            Some(whole) => BigInt::from(whole).into(),
            None => number.as_f64().map(Value::Float).unwrap_or_default(),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items
            .iter()
            .map(|item| convert(item, keys, depth + 1))
            .collect::<Result<_, _>>()?,
        Json::Object(fields) => {
            let mut map = Map::default();
            for (key, value) in fields {
                let key = keys
                    .entry(key.as_str().into())
                    .insert_entry(())
                    .key()
                    .clone();
                map.insert(key, convert(value, keys, depth + 1)?);
            }
            map.into()
        }
    })
}
