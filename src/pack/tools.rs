//! The tools that a case offers, in OpenAI's form.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::Files;
use crate::check::keys::json_value;
use crate::input::Table;

/// Published tools often name their types as Python does.
fn with_json_types(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };

    let renamed = match fields.get("type").and_then(Value::as_str) {
        Some("dict") => Some("object"),
        Some("float") => Some("number"),
        Some("tuple" | "list") => Some("array"),
        _ => None,
    };
    if let Some(name) = renamed {
        fields.insert("type".into(), name.into());
    } else if fields.get("type").is_some_and(|name| name == "any") {
        fields.shift_remove("type");
    }

    fields
        .get_mut("items")
        .into_iter()
        .for_each(with_json_types);
    let properties = fields.get_mut("properties").and_then(Value::as_object_mut);
    properties
        .into_iter()
        .flat_map(|own| own.values_mut())
        .for_each(with_json_types);
}

fn tool(given: &Value) -> Result<Value> {
    let mut function = given.get("function").unwrap_or(given).clone();
    let Some(name) = function["name"]
        .as_str()
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
    else {
        bail!("each tool needs a `name`, and may have a `description` and `parameters`")
    };

    if function["description"].is_null() {
        function["description"] = "".into();
    }
    if function["parameters"].is_null() {
        function["parameters"] = json!({"type": "object", "properties": {}});
    }
    ensure!(
        function["parameters"].is_object(),
        "the `parameters` of {name} must be a JSON Schema"
    );

    with_json_types(&mut function["parameters"]);
    Ok(json!({"type": "function", "function": function}))
}

/// From a list of tools, each with or without OpenAI's wrapper.
pub fn normalized(given: &Value) -> Result<Value> {
    let tools = given.as_array().filter(|tools| !tools.is_empty());
    tools
        .context("give a list of at least one tool")?
        .iter()
        .map(tool)
        .collect()
}

/// `tools` is a list of tables, or the path of a JSON file.
pub(super) fn take(table: &mut Table, files: &mut Files) -> Result<Option<Arc<Value>>> {
    table.take_with("tools", |value: Value| {
        let given = match json_value(value)? {
            Value::String(path) => serde_json::from_str(&files.read_shared(&path)?)
                .with_context(|| format!("{path} is not valid JSON"))?,
            list => list,
        };
        normalized(&given).map(Arc::new)
    })
}

pub fn names(tools: &Value) -> impl Iterator<Item = &str> {
    tools
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|tool| tool["function"]["name"].as_str())
}
