//! Reads a server's reply. Whatever in it is not the model's doing is a fault.

use std::time::Duration;

use serde_json::Value;

use super::client::Fault;
use super::refusal::Refusal;
use crate::chat::thinking::WholeReply;
use crate::generate::ending::Ending;
use crate::record::{Call, Completion, Finish, Marks};
use crate::text::excerpt;

/// How the text of a reply is to be read.
pub struct Reading<'a> {
    pub marks: Option<&'a Marks>,
    /// Earlier replies have shown that the server's prompt opens the thinking.
    pub prompt_opens: bool,
    pub stop: &'a [String],
}

pub struct Received {
    pub completion: Completion,
    /// This reply shows that the server's prompt opens the thinking.
    pub prompt_opens: bool,
}

#[derive(Default)]
struct Content {
    answer: String,
    thinking: String,
}

/// The text of a part, which may be parts itself.
fn text_of(part: &Value) -> Option<String> {
    match part {
        Value::String(text) => Some(text.clone()),
        Value::Array(parts) => Some(parts.iter().filter_map(text_of).collect()),
        Value::Object(fields) => ["text", "thinking", "reasoning", "summary", "refusal"]
            .into_iter()
            .find_map(|key| text_of(fields.get(key)?)),
        _ => None,
    }
}

/// None if the content is no text.
fn content_of(message: &Value) -> Option<Content> {
    let apart = [
        "reasoning_content",
        "reasoning",
        "thinking",
        "reasoning_details",
    ]
    .map(|key| text_of(&message[key]));

    let thinking = apart
        .into_iter()
        .flatten()
        .find(|text| !text.trim().is_empty())
        .unwrap_or_default();
    let mut content = Content {
        thinking,
        ..Content::default()
    };

    match &message["content"] {
        Value::Null => content.answer = text_of(&message["refusal"]).unwrap_or_default(),
        Value::String(text) => content.answer.clone_from(text),
        Value::Array(parts) => {
            let is_thinking = |part: &&Value| {
                part["type"]
                    .as_str()
                    .is_some_and(|kind| kind.contains("think") || kind.contains("reason"))
            };
            let (thoughts, rest): (Vec<&Value>, Vec<&Value>) = parts.iter().partition(is_thinking);
            content.answer = rest.into_iter().map(text_of).collect::<Option<String>>()?;
            if content.thinking.is_empty() {
                content.thinking = thoughts.into_iter().filter_map(text_of).collect();
            }
        }
        _ => return None,
    }

    Some(content)
}

/// A completion with only the counts of tokens and money.
pub fn usage(reply: &Value) -> Completion {
    let usage = &reply["usage"];
    let count = |value: &Value| value.as_u64().and_then(|count| u32::try_from(count).ok());
    let prompt_tokens = count(&usage["prompt_tokens"]);
    let output_tokens = count(&usage["completion_tokens"]);
    let cached_tokens = count(&usage["prompt_tokens_details"]["cached_tokens"])
        .or(count(&reply["timings"]["cache_n"]));
    let evaluated = || {
        prompt_tokens?
            .saturating_sub(cached_tokens?)
            .checked_add(output_tokens?)
    };

    Completion {
        prompt_tokens,
        output_tokens,
        cached_tokens,
        evaluated_tokens: evaluated(),
        thinking_tokens: count(&usage["completion_tokens_details"]["reasoning_tokens"]),
        reported_cost: usage["cost"].as_f64(),
        ..Completion::default()
    }
}

pub fn read(reply: &Value, took: Duration, reading: &Reading) -> Result<Received, Fault> {
    let choice = &reply["choices"][0];
    let message = &choice["message"];
    let shown = if choice.is_null() { reply } else { choice };
    let fault = |refusal, what: &str| {
        Fault::new(
            refusal,
            format!("{what}: {}", excerpt(&shown.to_string(), 200)),
        )
    };

    if !choice["error"].is_null() {
        return Err(Fault::inside(&choice["error"]));
    }

    let reason = choice["finish_reason"]
        .as_str()
        .filter(|reason| !reason.is_empty());
    let finish = match reason.map(Ending::of) {
        Some(Ending::Filtered) => {
            return Err(fault(
                Refusal::Filtered,
                "the server's content filter withheld the reply",
            ));
        }
        Some(Ending::Broken) => {
            let what = format!(
                "the server ended the reply with `{}`",
                excerpt(reason.unwrap_or_default(), 40)
            );
            return Err(fault(Refusal::Passing, &what));
        }
        Some(Ending::Reply(finish)) => Some(finish),
        None => None,
    };

    if !message.is_object() {
        return Err(fault(
            Refusal::Unreadable,
            "the endpoint's reply has no message",
        ));
    }

    let content = content_of(message)
        .ok_or_else(|| fault(Refusal::Unreadable, "the reply's content is no text"))?;
    let calls: Vec<Call> = message["tool_calls"]
        .as_array()
        .into_iter()
        .flatten()
        .map(Call::from_json)
        .collect();

    // A model that ends a reply, even an empty one, spends a token on that.
    let is_empty = content.answer.trim().is_empty() && calls.is_empty();
    let counts = usage(reply);
    let signs = [
        finish.is_none(),
        is_empty,
        counts.output_tokens == Some(0),
        is_empty && reason == Some("tool_calls"),
    ];

    if signs.into_iter().filter(|&sign| sign).count() >= 2 {
        return Err(fault(
            Refusal::Passing,
            "the server broke the reply off, and does not say why",
        ));
    }

    let is_apart = !content.thinking.is_empty();
    let whole = match is_apart {
        true => WholeReply::new(content.answer.trim_start(), None),
        false => WholeReply::new(&content.answer, reading.marks),
    };
    let prompt_opens = !is_apart && whole.shows_that_the_prompt_opened();
    let is_cut = finish.is_some_and(|finish| finish != Finish::Stop);
    let mut reader = whole.read(reading.prompt_opens && is_cut && !is_apart);

    // Servers apply stop strings to the thinking too, so they are applied here instead.
    let stopped = reader.cut_at_stop(reading.stop, content.answer.len());
    let (inline, answer) = reader.parts();

    // Tokens that were spent and left no text were thinking that the server hides.
    let spent_unseen = is_cut && !stopped && answer.trim().is_empty() && calls.is_empty();
    let completion = Completion {
        cut_off_thinking: reader.is_thinking() || spent_unseen,
        thinking: Some(content.thinking).filter(|_| is_apart).or(inline),
        reply: answer,
        finish: Some(finish.filter(|_| !stopped).unwrap_or(Finish::Stop)),
        latency_ns: Some(took.as_nanos() as u64),
        served_model: reply["model"]
            .as_str()
            .filter(|name| !name.is_empty())
            .map(Into::into),
        message: message
            .as_object()
            .filter(|_| !calls.is_empty())
            .cloned()
            .map(Box::new),
        tool_calls: calls.len() as u32,
        calls,
        ..counts
    };

    Ok(Received {
        completion,
        prompt_opens,
    })
}
