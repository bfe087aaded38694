//! How a model is offered tools, and how its calls go back into its history.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::{Prompter, Thinking};
use crate::chat::{VERBATIM, message};
use crate::engine::protocol::{CallFormat, ParsedTurn};
use crate::record::{Call, Completion, JsonObject};
use crate::text::join;

/// The template variable, and the endpoint's field.
pub const TOOLS: &str = "tools";
const TAG: &str = "<tool_call>";
const TAGGED_CALLS: &str = include_str!("tagged_calls.jinja");

/// The source from which llama.cpp derives its parser.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parsing {
    OwnTemplate,
    /// The template asks for JSON in tags, but writes out no calls, so llama.cpp finds no form in it.
    Tagged,
}

/// How a model's calls are put back into its history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Endpoint,
    /// The template writes them out from `tool_calls`.
    Structured,
    /// The same, with the arguments given as the text of their JSON.
    Quoted,
    /// As JSON in tags, in the message's text.
    InText,
}

fn with_probing_tool(values: &JsonObject) -> JsonObject {
    let parameters = json!({"type": "object", "properties": {"query": {"type": "string", "description": "Words"}}, "required": ["query"]});
    let function =
        json!({"name": "probe_of_a_tool", "description": "Searches.", "parameters": parameters});

    let mut values = values.clone();
    values.insert(
        TOOLS.into(),
        json!([{"type": "function", "function": function}]),
    );
    values
}

impl Prompter {
    /// None if these values offer no tools.
    pub fn call_format(
        &self,
        parsing: Parsing,
        values: &JsonObject,
        thinking: Thinking,
    ) -> Option<CallFormat> {
        let mut variables = self.variables(values);
        let tools = variables.shift_remove(TOOLS)?;

        Some(CallFormat {
            template: match parsing {
                Parsing::OwnTemplate => self.source().to_owned(),
                Parsing::Tagged => TAGGED_CALLS.to_owned(),
            },
            tools,
            variables,
            may_think: thinking != Thinking::Absent,
        })
    }

    /// Finds out by offering a tool. An error says why tools cannot be used.
    pub fn parsing(&self, values: &JsonObject) -> Result<Parsing> {
        let values = with_probing_tool(values);
        let prompt = self.render(&[message("user", "Hello")], &values, false)?;
        let text = prompt.parts.concat();
        ensure!(
            text.contains("probe_of_a_tool"),
            "its chat template takes no tools; give one that does with --template FILE"
        );

        let format = self.call_format(Parsing::OwnTemplate, &values, prompt.thinking);
        let can_call = |format| Ok(self.worker.clone().parse_turn(format, false, "")?.can_call);
        match format.map_or(Ok(false), can_call) {
            Ok(true) => Ok(Parsing::OwnTemplate),
            _ if text.contains(TAG) && text.contains("\"arguments\"") => Ok(Parsing::Tagged),
            Ok(false) => bail!(
                "llama.cpp finds no form of call in its chat template; give another with --template FILE"
            ),
            Err(error) => Err(error),
        }
    }

    /// What a run would make of `text`, as the reply to a prompt that leaves the model in `thinking`.
    pub fn read_reply(
        &self,
        values: &JsonObject,
        thinking: Thinking,
        text: &str,
    ) -> Result<ParsedTurn> {
        let format = self.call_format(self.parsing(values)?, values, thinking);
        let format = format.context(
            "no tools are offered; name a case that has some, or give `tools` beside the messages",
        )?;
        self.worker
            .clone()
            .parse_turn(format, thinking == Thinking::Opened, text)
    }

    /// Finds out by rendering a call and its answer.
    pub fn form(&self, values: &JsonObject) -> Result<Form> {
        let forms = match self.parsing(values)? {
            Parsing::OwnTemplate => [Form::Structured, Form::Quoted].as_slice(),
            Parsing::Tagged => &[Form::InText],
        };

        let values = with_probing_tool(values);
        let call = Call {
            id: "call00000".into(),
            name: "probe_of_a_tool".into(),
            arguments: json!({"query": "probe-of-a-call"}),
        };
        let is_rendered = |form: &&Form| {
            let history = [
                message("user", "Hello"),
                form.assistant(&Completion::default(), std::slice::from_ref(&call)),
                answer_to(&call, "probe-of-an-answer"),
            ];
            let text = self
                .render(&history, &values, false)
                .map(|prompt| prompt.parts.concat());
            text.is_ok_and(|text| {
                text.contains("probe-of-a-call") && text.contains("probe-of-an-answer")
            })
        };

        let form = forms.iter().find(is_rendered).copied();
        form.ok_or_else(|| anyhow!("its chat template does not show a call with its answer"))
    }
}

/// The message in which a tool answers a call.
pub fn answer_to(call: &Call, answer: &str) -> Value {
    json!({"role": "tool", "tool_call_id": call.id, "name": call.name, "content": answer})
}

fn in_tags(call: &Call) -> String {
    // With `<` escaped, the only tags in the text are these, so it may keep its control tokens.
    let json = |value: &Value| value.to_string().replace('<', "\\u003c");
    format!(
        "{TAG}\n{{\"name\": {}, \"arguments\": {}}}\n</tool_call>",
        json(&json!(call.name)),
        json(&call.arguments)
    )
}

impl Form {
    /// The message that stands for a turn with calls.
    pub fn assistant(self, turn: &Completion, calls: &[Call]) -> Value {
        if self == Form::InText {
            return json!({"role": "assistant", "content": join(calls.iter().map(in_tags), "\n"), VERBATIM: true});
        }

        let listed = calls.iter().map(|call| {
            let arguments = match self {
                Form::Structured => call.arguments.clone(),
                _ => call.arguments.to_string().into(),
            };
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
        });
        let content = turn.reply.trim();
        let mut message = json!({"role": "assistant", "content": content, "tool_calls": listed.collect::<Value>()});

        if let Some(own) = &turn.message {
            hand_back(own, &mut message);
        }
        if let Some(thinking) = turn.thinking.as_deref().filter(|_| self != Form::Endpoint) {
            message["reasoning_content"] = thinking.into();

            // That is gpt-oss's name for it, and its template takes either text or thinking beside a call.
            if content.is_empty() {
                message["thinking"] = thinking.into();
            }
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
