//! The `calls` check.

mod arguments;

use anyhow::{Result, bail};
use serde_json::Value;

use super::keys::json_value;
use super::{Fault, Judged, Keys, Reading, ReplyCheck};
use crate::record::{Call, Cause, Completion, JsonObject};
use crate::text::{self, join, pattern};
use arguments::Matcher;

/// Whether text that no parser took for a call was meant as one.
pub fn looks_like_a_call(text: &str) -> bool {
    let mark = pattern!(
        r"(?i)<[|｜]?(?:\w+:)?tool[_▁]calls?\b|<[|｜]tool[_▁]call|\[TOOL_CALLS\]|\bto=functions\.|<function=|<\|python_tag\|>"
    );
    let bare = pattern!(
        r#"\A\s*(?:```\w*\s*)?\[?\s*\{\s*"name"\s*:\s*"[^"]+"\s*,\s*"(?:arguments|parameters)""#
    );
    mark.is_match(text) || bare.is_match(text)
}

/// None for a turn that calls nothing, and an error for one whose calls cannot be used.
pub fn calls_of(turn: &Completion) -> Option<Result<&[Call], String>> {
    if turn.calls.is_empty() {
        let has_tried = turn.has_broken_call || looks_like_a_call(&turn.reply);
        return has_tried.then(|| {
            Err("it is not in the form that the chat template or the server reads".to_owned())
        });
    }

    Some(
        match turn
            .calls
            .iter()
            .find(|call| call.name.is_empty() || !call.arguments.is_object())
        {
            None => Ok(&turn.calls),
            Some(call) if call.name.is_empty() => Err("it names no tool".to_owned()),
            Some(call) => Err(format!(
                "the arguments of {} are not a JSON object",
                call.name
            )),
        },
    )
}

struct ExpectedCall {
    name: String,
    arguments: JsonObject,
}

struct Calls {
    expected: Vec<ExpectedCall>,
    matcher: Matcher,
}

fn expected_call(value: Value) -> Result<ExpectedCall> {
    let mut entries = value.as_object().into_iter().flatten();
    match (entries.next(), entries.next()) {
        (Some((name, Value::Object(arguments))), None) => Ok(ExpectedCall {
            name: name.clone(),
            arguments: arguments.clone(),
        }),
        _ => bail!(
            r#"write each call as its tool with the allowed values, such as {{ weather = {{ city = ["Oslo"] }} }}"#
        ),
    }
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let expected = keys
        .table
        .need_with("calls", |value: Value| match json_value(value)? {
            Value::Array(calls) => calls.into_iter().map(expected_call).collect(),
            only => Ok(vec![expected_call(only)?]),
        })?;

    Ok(Box::new(Calls {
        expected,
        matcher: Matcher {
            is_loose: keys.flag("loose_text")?,
        },
    }))
}

impl ExpectedCall {
    /// Some servers take no dot in a name, so their clients write an underscore.
    fn is_tool_of(&self, call: &Call) -> bool {
        self.name == call.name || self.name.replace('.', "_") == call.name
    }
}

/// Gives `wanted` one of the calls that suit it, if need be by moving the others' on to further ones.
fn assign(
    wanted: usize,
    suitable: &[Vec<usize>],
    owners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for &call in &suitable[wanted] {
        if !std::mem::replace(&mut tried[call], true)
            && owners[call].is_none_or(|owner| assign(owner, suitable, owners, tried))
        {
            owners[call] = Some(wanted);
            return true;
        }
    }
    false
}

impl Calls {
    fn wanted(&self) -> String {
        join(self.expected.iter().map(|call| &call.name), ", ")
    }

    fn argument_fault(&self, expected: &ExpectedCall, call: &Call) -> Option<String> {
        self.matcher
            .fault(&expected.arguments, call.arguments.as_object()?)
    }

    fn judge_tools(&self, calls: &[Call]) -> Judged {
        if let Some(call) = calls
            .iter()
            .find(|call| !self.expected.iter().any(|own| own.is_tool_of(call)))
        {
            let reason = match self.expected.is_empty() {
                true => format!("no tool suits, but it calls {}", call.name),
                false => format!("expected {}, but it calls {}", self.wanted(), call.name),
            };
            return Err(Fault::new(Cause::WrongTool, reason));
        }

        for own in &self.expected {
            let wanted = self
                .expected
                .iter()
                .filter(|other| other.name == own.name)
                .count();
            let made = calls.iter().filter(|call| own.is_tool_of(call)).count();
            if made != wanted {
                let reason = format!(
                    "expected {} of {}, but it makes {made}",
                    text::count(wanted, "call"),
                    own.name
                );
                return Err(Fault::new(Cause::CallCount, reason));
            }
        }
        Ok(())
    }

    /// The calls may come in any order.
    fn judge_arguments(&self, calls: &[Call]) -> Judged {
        let suitable_for = |own: &ExpectedCall| {
            let suits = |&index: &usize| {
                own.is_tool_of(&calls[index]) && self.argument_fault(own, &calls[index]).is_none()
            };
            Vec::from_iter((0..calls.len()).filter(suits))
        };
        let suitable = Vec::from_iter(self.expected.iter().map(suitable_for));

        let mut owners = vec![None; calls.len()];
        let mut unmet = Vec::from_iter(0..self.expected.len());
        unmet.retain(|&wanted| {
            !assign(
                wanted,
                &suitable,
                &mut owners,
                &mut vec![false; calls.len()],
            )
        });
        let Some(own) = unmet.first().map(|&index| &self.expected[index]) else {
            return Ok(());
        };

        let mut spare = calls
            .iter()
            .zip(owners)
            .filter(|(call, owner)| owner.is_none() && own.is_tool_of(call));
        let fault = spare
            .find_map(|(call, _)| self.argument_fault(own, call))
            .unwrap_or_default();
        Err(Fault::new(
            Cause::WrongArguments,
            format!("in the call of {}, {fault}", own.name),
        ))
    }
}

impl ReplyCheck for Calls {
    fn judge(&self, _: &str, reading: &mut Reading) -> Judged {
        let calls = match calls_of(reading.completion) {
            None if self.expected.is_empty() => return Ok(()),
            None => {
                return Err(Fault::new(
                    Cause::NoCall,
                    format!("expected {}, but it calls no tool", self.wanted()),
                ));
            }
            Some(Err(why)) => {
                return Err(Fault::new(
                    Cause::MalformedCall,
                    format!("its call cannot be read: {why}"),
                ));
            }
            Some(Ok(calls)) => calls,
        };

        self.judge_tools(calls)?;
        self.judge_arguments(calls)
    }

    fn expected_tools(&self) -> Option<Vec<&str>> {
        Some(
            self.expected
                .iter()
                .map(|call| call.name.as_str())
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// None is a pass.
    fn cause(expected: Value, reply: &str, calls: Value) -> Option<Cause> {
        let expected = expected
            .as_array()
            .unwrap()
            .iter()
            .cloned()
            .map(expected_call);
        let check = Calls {
            expected: expected.collect::<Result<_>>().unwrap(),
            matcher: Matcher { is_loose: true },
        };
        let completion = Completion {
            reply: reply.to_owned(),
            calls: calls
                .as_array()
                .unwrap()
                .iter()
                .map(Call::from_json)
                .collect(),
            ..Completion::default()
        };
        check
            .judge(reply, &mut Reading::of(&completion))
            .err()
            .map(|fault| fault.cause)
    }

    fn call(name: &str, arguments: Value) -> Value {
        json!({"name": name, "arguments": arguments})
    }

    #[test]
    fn each_way_to_fail_has_a_cause_of_its_own() {
        let expected =
            json!([{"sky.weather": {"city": ["New York"], "days": [2], "unit": ["", "c"]}}]);
        let right = call("sky.weather", json!({"city": "new york", "days": 2.0}));
        let with = |arguments| json!([call("sky_weather", arguments)]);

        for (reply, calls, found) in [
            ("", json!([right]), None),
            (
                "",
                with(json!(r#"{"city": "New York", "days": 2, "unit": "C"}"#)),
                None,
            ),
            ("It is sunny.", json!([]), Some(Cause::NoCall)),
            (
                "<tool_call>{\"name\": sky",
                json!([]),
                Some(Cause::MalformedCall),
            ),
            ("", with(json!("{\"city\": ")), Some(Cause::MalformedCall)),
            (
                "",
                json!([call("clock", json!({}))]),
                Some(Cause::WrongTool),
            ),
            ("", json!([right, right]), Some(Cause::CallCount)),
            (
                "",
                with(json!({"city": "New York"})),
                Some(Cause::WrongArguments),
            ),
            (
                "",
                with(json!({"city": "New York", "days": "2"})),
                Some(Cause::WrongArguments),
            ),
            (
                "",
                with(json!({"city": "New York", "days": 2, "hours": 1})),
                Some(Cause::WrongArguments),
            ),
            (
                "",
                with(json!({"city": "New York", "days": 2, "unit": "f"})),
                Some(Cause::WrongArguments),
            ),
        ] {
            assert_eq!(
                cause(expected.clone(), reply, calls.clone()),
                found,
                "{reply} {calls}"
            );
        }
    }

    #[test]
    fn parallel_calls_are_matched_in_any_order_even_where_a_greedy_choice_would_fail() {
        let expected = json!([{"f": {"x": [1, 2]}}, {"f": {"x": [1]}}]);
        let calls = |values: [i32; 2]| json!(values.map(|x| call("f", json!({"x": x}))));

        assert_eq!(cause(expected.clone(), "", calls([1, 2])), None);
        assert_eq!(cause(expected.clone(), "", calls([2, 1])), None);
        assert_eq!(
            cause(expected, "", calls([2, 2])),
            Some(Cause::WrongArguments)
        );
    }

    #[test]
    fn where_no_tool_suits_only_words_pass_and_loose_text_keeps_a_numbers_meaning() {
        assert_eq!(
            cause(json!([]), "I have no tool for that.", json!([])),
            None
        );
        assert_eq!(
            cause(json!([]), "", json!([call("f", json!({}))])),
            Some(Cause::WrongTool)
        );

        for (allowed, given) in [("-5", "5"), ("1.5", "15")] {
            let found = cause(
                json!([{"f": {"x": allowed}}]),
                "",
                json!([call("f", json!({"x": given}))]),
            );
            assert_eq!(found, Some(Cause::WrongArguments));
        }
    }
}
