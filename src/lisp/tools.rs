//! `tool/search` and `tool/fetch`, over a pack's documents.

use std::sync::Arc;

use super::{
    arguments::{Args, integer},
    builtins::{Builtin, builtin},
    collections::Map,
    error::{Error, Outcome, refuse},
    machine::Machine,
    print::{Style, abbreviate, cut, describe},
    value::{NIL, Value},
    world::World,
};

pub const SIGNATURES: &str = "\
(tool/search {:query \"words\" :limit 10 :cursor nil}) finds the documents that hold every word. Only :query is \
needed. It gives a map of :results, :total, :has_more and :cursor. Each result has :id, :title, :topics and :department.
(tool/fetch {:id \"...\"}) gives that whole document, with its :content, or nil.";

const SEARCHED: [&str; 4] = ["title", "topics", "content", "department"];
const LISTED: [&str; 4] = ["id", "title", "topics", "department"];
const PAGE: usize = 10;

static TOOLS: [Builtin; 2] = [
    builtin("tool/search", "{:query \"words\"}", search).taking_any(),
    builtin("tool/fetch", "{:id \"...\"}", fetch).taking_any(),
];

pub struct Document {
    whole: Value,
    listing: Value,
    /// In lower case.
    text: String,
}

impl Document {
    pub fn new(fields: Arc<Map>) -> Self {
        let mut pending: Vec<_> = SEARCHED
            .iter()
            .filter_map(|name| fields.field(name))
            .collect();

        // A pack's own documents may keep their text under another name.
        if fields.field("content").is_none() {
            pending = fields.values().collect();
        }

        let mut text = String::new();
        while let Some(value) = pending.pop() {
            match value {
                Value::Str(part) => text.extend([part.to_lowercase().as_str(), "\n"]),
                Value::Vector(items) => pending.extend(items.iter()),
                Value::Map(map) => pending.extend(map.values()),
                _ => {}
            }
        }

        let listing: Map = LISTED
            .iter()
            .filter_map(|name| Some(((*name).into(), fields.field(name)?.clone())))
            .collect();
        Self {
            listing: listing.into(),
            text,
            whole: Value::Map(fields),
        }
    }
}

/// An id as text, so that 7 and "7" name one document.
pub fn id(value: &Value) -> Option<Value> {
    match value {
        Value::Str(text) | Value::Keyword(text) => Some(Value::Str(text.clone())),
        Value::Int(n) => Some(n.to_string().as_str().into()),
        _ => None,
    }
}

pub fn offered(world: &World) -> &'static [Builtin] {
    if world.documents.is_empty() {
        &[]
    } else {
        &TOOLS
    }
}

pub fn named(name: &str, world: &World) -> Result<&'static Builtin, Error> {
    offered(world)
        .iter()
        .find(|tool| tool.name == name)
        .ok_or_else(|| {
            let names = world.names();
            let advice = if names.is_empty() {
                "there are none".into()
            } else {
                format!("use {}", names.join(", "))
            };
            Error::new(
                "unknown_tool",
                format!("unknown tool `{}`; {advice}", cut(name, 64)),
            )
        })
}

/// The values of the named arguments, in the order of `names`.
fn named_arguments<const N: usize>(
    machine: &mut Machine,
    args: Args,
    names: [&str; N],
) -> Outcome<[Value; N]> {
    machine.tool_calls = machine.tool_calls.saturating_add(1);
    let given: Vec<_> = match (args.0, args.0.as_chunks()) {
        ([Value::Map(map)], _) => map.iter().collect(),
        (_, (pairs, [])) => pairs.iter().map(|[key, value]| (key, value)).collect(),
        _ => return refuse("tool", "a tool takes named arguments"),
    };
    machine.work(20 + given.len())?;

    if let Some((key, _)) = given
        .iter()
        .find(|(key, _)| !key.name().is_some_and(|name| names.contains(&name)))
    {
        let key = abbreviate(key, Style::Readable, 40);
        return refuse(
            "tool",
            format!("unknown argument {key}; it takes :{}", names.join(" :")),
        );
    }

    Ok(names.map(|name| {
        given
            .iter()
            .rfind(|(key, _)| key.name() == Some(name))
            .map_or(&NIL, |(_, value)| value)
            .clone()
    }))
}

fn search(machine: &mut Machine, args: Args) -> Outcome {
    let [query, limit, cursor] = named_arguments(machine, args, ["query", "limit", "cursor"])?;
    let Some(query) = query.name() else {
        return refuse(
            "tool",
            format!(":query must be a string, got {}", describe(&query)),
        );
    };

    let limit = match &limit {
        Value::Nil => PAGE,
        _ => match integer(&limit)
            .ok()
            .and_then(|limit| usize::try_from(limit).ok())
        {
            Some(limit @ 1..) => limit,
            _ => {
                return refuse(
                    "tool",
                    format!(
                        ":limit must be a positive integer, got {}",
                        describe(&limit)
                    ),
                );
            }
        },
    };

    let offset = if cursor.is_nil() {
        Some(0)
    } else {
        id(&cursor).and_then(|text| text.name()?.parse().ok())
    };

    let Some(offset) = offset else {
        return refuse(
            "tool",
            format!(
                ":cursor must be that of an earlier result, got {}",
                describe(&cursor)
            ),
        );
    };

    machine.work(query.len() + cursor.cost() as usize * 64)?;
    let query = query.to_lowercase();
    let world = machine.world.clone();
    let terms: Vec<_> = query.split_whitespace().collect();
    let mut found = Vec::new();

    for document in world.documents.values() {
        machine.work(1 + query.len() / 8 + terms.len() * (1 + document.text.len() / 32))?;
        if terms.iter().all(|term| document.text.contains(term)) {
            found.push(&document.listing);
        }
    }

    let end = limit.saturating_add(offset);
    let has_more = end < found.len();
    let page = [
        (
            "results",
            found
                .iter()
                .skip(offset)
                .take(limit)
                .copied()
                .cloned()
                .collect(),
        ),
        (
            "cursor",
            if has_more {
                end.to_string().as_str().into()
            } else {
                Value::Nil
            },
        ),
        ("has_more", has_more.into()),
        ("total", found.len().into()),
    ];

    Ok(page
        .into_iter()
        .map(|(key, value)| (key.into(), value))
        .collect::<Map>()
        .into())
}

fn fetch(machine: &mut Machine, args: Args) -> Outcome {
    let [wanted] = named_arguments(machine, args, ["id"])?;
    let Some(id) = id(&wanted) else {
        return refuse(
            "tool",
            format!(":id must be a document's id, got {}", describe(&wanted)),
        );
    };

    machine.spend(id.cost())?;
    Ok(machine
        .world
        .documents
        .get(&id)
        .map(|document| document.whole.clone())
        .unwrap_or_default())
}
