//! Tool calls in the forms that models write: JSON in tags, Qwen's XML, and gpt-oss's channels.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::{Value, json};

use crate::chat::{VERBATIM, message};
use crate::generate::{Generator, Level};
use crate::record::{Call, Completion, Finish, JsonObject};

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";
/// Calls beyond these in one turn go unanswered.
const MOST: usize = 8;

/// How a model's calls are put back into its history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Endpoint,
    /// The template writes them out from `tool_calls`.
    Structured,
    /// The template asks for JSON in tags, and expects it in the message's text.
    InText,
}

impl Form {
    /// Finds out by rendering a call and its answer. An error says why tools cannot be used.
    pub fn of(generator: &dyn Generator, level: &Level) -> Result<Form> {
        let mut values = (*level.values).clone();
        values.insert("tools".into(), super::library::tools());
        let arguments = json!({"query": "probe-of-a-call"});
        let call = Call {
            id: "call00000".into(),
            name: "search".into(),
            arguments: arguments.clone(),
        };
        let answer = json!({"role": "tool", "tool_call_id": call.id, "name": call.name, "content": "probe-of-an-answer"});
        let history = [
            message("user", "Hello"),
            Form::Structured.assistant(&Completion::default(), &[call]),
            answer,
        ];

        let Some(text) = generator.preview(&history, &values) else {
            return Ok(Form::Endpoint);
        };

        let text = text?;
        if !text.contains("Finds pages of the reference") || !text.contains("probe-of-an-answer") {
            bail!("its chat template takes no tools");
        }

        // The template's own instructions may show a call too, so only what follows the user's message is read.
        let turn = Completion {
            reply: text.rsplit("Hello").next().unwrap_or_default().into(),
            ..Completion::default()
        };
        let reads_back = read(&turn)
            .and_then(Result::ok)
            .is_some_and(|calls| calls[0].arguments == arguments);

        match text.contains("probe-of-a-call") {
            true if reads_back => Ok(Form::Structured),
            false if text.contains(OPEN) && text.contains("\"arguments\"") => Ok(Form::InText),
            _ => bail!(
                "its chat template's calls are not JSON in <tool_call> tags, Qwen's XML or gpt-oss's channels"
            ),
        }
    }

    /// The message that stands for a turn with calls.
    pub fn assistant(self, turn: &Completion, calls: &[Call]) -> Value {
        let before = turn
            .reply
            .split(OPEN)
            .next()
            .filter(|text| !HARMONY.is_match(text))
            .unwrap_or_default()
            .trim();

        if self == Form::InText {
            // With `<` escaped, the only tags in the text are these, so it may keep its control tokens.
            let json = |value: &Value| value.to_string().replace('<', "\\u003c");
            let written = |call: &Call| {
                format!(
                    "{OPEN}\n{{\"name\": {}, \"arguments\": {}}}\n{CLOSE}",
                    json(&json!(call.name)),
                    json(&call.arguments)
                )
            };
            return json!({"role": "assistant", "content": crate::text::join(calls.iter().map(written), "\n"), VERBATIM: true});
        }

        let listed = calls.iter().map(|call| {
            let arguments =
                if self == Form::Endpoint { call.arguments.to_string().into() } else { call.arguments.clone() };
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
        });
        let mut message = json!({"role": "assistant", "content": before, "tool_calls": listed.collect::<Value>()});
        if let Some(own) = &turn.message {
            hand_back(own, &mut message);
        }

        if let Some(thinking) = turn.thinking.as_ref().filter(|_| self == Form::Structured) {
            // gpt-oss's template takes text or thinking beside a call, and its call is still in the thinking here.
            let (key, text) = match HARMONY.is_match(thinking) {
                true => ("thinking", thinking.split("<|").next().unwrap_or_default()),
                false => ("reasoning_content", thinking.as_str()),
            };
            message[key] = text.into();
        }

        message
    }
}

/// Adds all else that a server put in its message and its calls. Some refuse a turn that lacks the reasoning or
/// its signature.
fn hand_back(own: &JsonObject, message: &mut Value) {
    let add_missing = |from: Option<&JsonObject>, to: &mut Value| {
        let is_needed = |(key, value): &(&String, &Value)| {
            !value.is_null() && !["index", "annotations"].contains(&key.as_str())
        };
        for (key, value) in from.into_iter().flatten().filter(is_needed) {
            if to.get(key).is_none() {
                to[key] = value.clone();
            }
        }
    };
    add_missing(Some(own), message);

    let given = own
        .get("tool_calls")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    for (given, listed) in given.zip(message["tool_calls"].as_array_mut().into_iter().flatten()) {
        add_missing(given.as_object(), listed);
    }
}

static HARMONY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\bto=functions\.(\w+)[^{]*(.*)").expect("a valid pattern"));
static FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<function=([^>\s]+)>").expect("a valid pattern"));
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<parameter=([^>\s]+)>(.*?)(?:</parameter>|</function>|\z)")
        .expect("a valid pattern")
});

fn first_json(text: &str) -> Result<Value, String> {
    let value = serde_json::Deserializer::from_str(text)
        .into_iter()
        .next()
        .ok_or("it is empty")?;
    value.map_err(|error| format!("it is not JSON ({error})"))
}

fn tagged(inside: &str) -> Result<Call, String> {
    let (name, arguments) = match FUNCTION.captures(inside) {
        Some(found) => {
            let arguments = PARAMETER
                .captures_iter(inside)
                .map(|pair| (pair[1].to_owned(), Value::from(pair[2].trim())));
            (found[1].to_owned(), arguments.collect())
        }
        None => {
            let call = first_json(inside)?;
            let arguments = match call.get("arguments").or(call.get("parameters")) {
                Some(Value::String(text)) => first_json(text)?,
                other => other.cloned().unwrap_or(json!({})),
            };
            (
                call["name"].as_str().ok_or("it has no `name`")?.to_owned(),
                arguments,
            )
        }
    };

    Ok(Call {
        id: String::new(),
        name,
        arguments,
    })
}

/// None for a turn that calls nothing; an error for a call that cannot be read.
pub fn read(turn: &Completion) -> Option<Result<Vec<Call>, String>> {
    // A gpt-oss call follows the analysis with no final channel, so it reads as thinking that never ended.
    let unfinished = turn
        .thinking
        .as_deref()
        .filter(|_| turn.cut_off_thinking && turn.finish == Some(Finish::Stop));

    let calls: Result<Vec<Call>, String> = if !turn.calls.is_empty() {
        Ok(turn.calls.iter().take(MOST).cloned().collect())
    } else if let Some(found) = HARMONY.captures(unfinished.unwrap_or(&turn.reply)) {
        first_json(&found[2]).map(|arguments| {
            vec![Call {
                id: String::new(),
                name: found[1].to_owned(),
                arguments,
            }]
        })
    } else if turn.reply.contains(OPEN) {
        turn.reply
            .split(OPEN)
            .skip(1)
            .take(MOST)
            .map(|rest| tagged(rest.split(CLOSE).next().unwrap_or(rest)))
            .collect()
    } else if FUNCTION
        .find(turn.reply.trim_start())
        .is_some_and(|found| found.start() == 0)
    {
        tagged(&turn.reply).map(|call| vec![call])
    } else {
        return None;
    };

    Some(calls.and_then(
        |calls| match calls.iter().all(|call| call.arguments.is_object()) {
            true => Ok(calls),
            false => Err("its arguments are not a JSON object".to_owned()),
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::thinking::WholeReply;

    fn calls(text: &str) -> Option<Result<Vec<(String, Value)>, String>> {
        let reader = WholeReply::new(text, None).read(false);
        let (thinking, reply) = reader.parts();
        let turn = Completion {
            reply,
            thinking,
            cut_off_thinking: reader.is_thinking(),
            finish: Some(Finish::Stop),
            ..Completion::default()
        };

        read(&turn).map(|calls| {
            Ok(calls?
                .into_iter()
                .map(|call| (call.name, call.arguments))
                .collect())
        })
    }

    #[test]
    fn each_form_of_call_is_read() {
        for text in [
            "I will look.\n<tool_call>\n{\"name\": \"search\", \"arguments\": {\"query\": \"a b\"}}\n</tool_call>",
            "<think>x</think><tool_call>\n<function=search>\n<parameter=query>\na b\n</parameter>\n</function>\n</tool_call>",
            "<|channel|>analysis<|message|>x<|end|><|start|>assistant<|channel|>commentary to=functions.search <|constrain|>json<|message|>{\"query\":\"a b\"}",
            "<|channel|>commentary to=functions.search json{\"query\":\"a b\"}",
        ] {
            assert_eq!(
                calls(text),
                Some(Ok(vec![("search".into(), json!({"query": "a b"}))])),
                "{text}"
            );
        }
    }

    #[test]
    fn a_call_that_is_only_thought_of_is_none_and_a_broken_one_is_an_error() {
        assert_eq!(
            calls("<think><tool_call>{\"name\": \"search\"}</tool_call></think>SELECT 1"),
            None
        );
        assert!(
            calls("<tool_call>{\"name\": search}</tool_call>")
                .unwrap()
                .is_err()
        );
    }
}
