//! The body of a request, and the sampling that it really asks for.

use serde_json::{Value, json};

use crate::options::Sampling;
use crate::record::JsonObject;

pub const LIMIT: &str = "max_tokens";
pub const OTHER_LIMIT: &str = "max_completion_tokens";

/// The sampling settings to send. One that would change nothing is left out, since some servers refuse it.
pub fn sampling_fields(sampling: &Sampling) -> JsonObject {
    let neutral = Sampling::default().shaping();
    // Where the rest is left to the server, whatever remains was asked for.
    let is_asked = !sampling.left_to_server.is_empty();
    let matters = |key: &str, value: &Value| match key {
        "temperature" => true,
        "top_k" | "top_p" | "min_p" => {
            sampling.temperature > 0.0 || sampling.leaves_to_server("temperature")
        }
        _ => is_asked || neutral.get(key) != Some(value),
    };

    let mut shaping = sampling.shaping();
    shaping.retain(|key, value| !sampling.leaves_to_server(key) && matters(key, value));
    let mut fields: JsonObject = shaping
        .iter()
        .map(|(key, value)| (key.to_owned(), value.clone()))
        .collect();

    // This is its name in vLLM and OpenRouter.
    fields.extend(
        fields
            .get("repeat_penalty")
            .cloned()
            .map(|value| ("repetition_penalty".to_owned(), value)),
    );
    fields.extend(
        sampling
            .ignore_eos
            .then(|| ("ignore_eos".to_owned(), json!(true))),
    );
    fields
}

/// Lays fields over a body. Template variables add to those that are there.
pub fn overlay(body: &mut JsonObject, fields: &JsonObject) {
    for (key, value) in fields {
        match (body.get_mut(key), value) {
            (Some(Value::Object(earlier)), Value::Object(more))
                if key == "chat_template_kwargs" =>
            {
                earlier.extend(more.clone())
            }
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}

pub fn limit_of(body: &JsonObject) -> Option<u32> {
    [LIMIT, OTHER_LIMIT]
        .into_iter()
        .find_map(|key| u32::try_from(body.get(key)?.as_u64()?).ok())
}

/// What an endpoint's reply records, where the server took the request as it was meant.
pub fn as_sent(meant: &Sampling) -> Sampling {
    sampling_of(&sampling_fields(meant), meant)
}

/// What was sent, after an entry's `fields` and the server's refusals have had their say.
pub fn sampling_of(body: &JsonObject, meant: &Sampling) -> Sampling {
    let mut used = Sampling {
        left_to_server: Vec::new(),
        ..meant.clone()
    };
    let is_greedy = body.get("temperature").and_then(Value::as_f64) == Some(0.0);

    let mut sent = |key: &str| {
        let value = body.get(key).and_then(Value::as_f64);
        let is_idle = is_greedy && ["top_k", "top_p", "min_p"].contains(&key);
        used.left_to_server
            .extend((value.is_none() && !is_idle).then(|| key.to_owned()));
        value
    };

    used.temperature = sent("temperature").unwrap_or(meant.temperature);
    used.top_k = sent("top_k").map_or(meant.top_k, |count| count as u32);
    used.top_p = sent("top_p").unwrap_or(meant.top_p);
    used.min_p = sent("min_p").unwrap_or(meant.min_p);
    used.repeat_penalty = sent("repeat_penalty").unwrap_or(meant.repeat_penalty);
    used.presence_penalty = sent("presence_penalty").unwrap_or(meant.presence_penalty);
    used.frequency_penalty = sent("frequency_penalty").unwrap_or(meant.frequency_penalty);
    used.repeat_last_n = sent("repeat_last_n").map_or(meant.repeat_last_n, |count| count as u32);
    used.max_tokens = limit_of(body).map_or(meant.max_tokens, |limit| limit.min(meant.max_tokens));
    used
}
