//! What `--effort` asks of a model.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::json;

use crate::record::{EffortMapping, JsonObject};
use crate::text::suggestion;

/// The words that chat templates know.
const WORDS: [&str; 8] = [
    "off", "full", "minimal", "low", "medium", "high", "xhigh", "max",
];

#[derive(Clone, Debug, Default)]
pub struct Level {
    /// None is the model's own default.
    pub label: Option<String>,
    /// Template variables, or an endpoint's request fields.
    pub values: Arc<JsonObject>,
    pub budget: Option<u32>,
    /// The thinking is closed before it starts, if the prompt leaves it open.
    pub closed: bool,
    /// The model is known to think at this level before it has written anything.
    pub thinks: bool,
}

/// A level for a model with a chat template, which has yet to say whether it thinks there.
pub fn for_template(
    label: Option<&str>,
    mappings: &BTreeMap<String, EffortMapping>,
) -> Result<Level> {
    let Some(label) = label else {
        return Ok(Level::default());
    };

    let mut mapping = mappings.get(label).cloned().unwrap_or_default();
    if !mappings.contains_key(label) {
        match label.parse() {
            Ok(budget) => mapping.budget = Some(budget),
            Err(_) if label == "off" || label == "full" => {}
            Err(_) if WORDS.contains(&label) => drop(
                mapping
                    .values
                    .insert("reasoning_effort".into(), json!(label)),
            ),
            Err(_) => {
                let known = suggestion(
                    label,
                    WORDS.into_iter().chain(mappings.keys().map(String::as_str)),
                );
                bail!(
                    "unknown effort `{label}`; {known} (or give a number of tokens, or map it in models.toml)"
                );
            }
        }
    }

    // DeepSeek's and Granite's templates call the switch `thinking`.
    for switch in ["enable_thinking", "thinking"] {
        mapping
            .values
            .entry(switch)
            .or_insert(json!(label != "off"));
    }

    let closed = label == "off" || mapping.budget == Some(0);
    Ok(Level {
        label: Some(label.to_owned()),
        values: mapping.values.into(),
        budget: mapping.budget.filter(|_| !closed),
        closed,
        thinks: false,
    })
}

/// The request fields with which llama-server and vLLM switch a template's thinking off.
fn switches_off() -> JsonObject {
    JsonObject::from_iter([(
        "chat_template_kwargs".to_owned(),
        json!({"enable_thinking": false, "thinking": false}),
    )])
}

/// A level for an endpoint, which must be told any but `off` in its own words.
pub fn for_endpoint(
    label: Option<&str>,
    mappings: &BTreeMap<String, EffortMapping>,
) -> Result<Level> {
    let Some(label) = label else {
        return Ok(Level::default());
    };

    match mappings.get(label) {
        Some(EffortMapping {
            budget: None,
            values,
        }) => Ok(Level {
            label: Some(label.to_owned()),
            values: values.clone().into(),
            budget: None,
            closed: label == "off",
            thinks: label != "off" && !values.is_empty(),
        }),
        None if label == "off" => Ok(Level {
            label: Some(label.to_owned()),
            values: switches_off().into(),
            closed: true,
            ..Level::default()
        }),
        _ => bail!(
            "effort `{label}` has no request fields for this endpoint; give them in its `effort` table in models.toml"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(label: &str) -> Result<Level> {
        let brief = EffortMapping {
            budget: Some(64),
            ..EffortMapping::default()
        };
        for_template(Some(label), &BTreeMap::from([("brief".to_owned(), brief)]))
    }

    #[test]
    fn a_level_is_a_budget_a_templates_word_or_a_models_own_name() {
        assert_eq!(level("512").unwrap().budget, Some(512));
        assert_eq!(level("brief").unwrap().budget, Some(64));
        assert_eq!(level("low").unwrap().values["reasoning_effort"], "low");
        assert!(
            level("breif")
                .unwrap_err()
                .to_string()
                .contains("did you mean `brief`?")
        );
    }

    #[test]
    fn off_turns_the_switch_and_a_budget_of_nothing_leaves_it_on() {
        let off = level("off").unwrap();
        let nothing = level("0").unwrap();

        assert!(off.closed && nothing.closed);
        assert_eq!(off.values["enable_thinking"], false);
        assert_eq!(nothing.values["enable_thinking"], true);
    }
}
