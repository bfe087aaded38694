//! Replies that were generated elsewhere and saved as JSON Lines.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::ending::Ending;
use crate::chat::thinking::WholeReply;
use crate::input;
use crate::record::{Answer, Call, Completion, Finish, Marks, Turn, TurnKind};
use crate::text::{excerpt, plain};

/// The names under which tools and servers say why a reply ended.
const FINISH_FIELDS: [&str; 4] = ["finish", "finish_reason", "done_reason", "stop_reason"];

pub struct SavedReply {
    /// `file:line`.
    pub place: String,
    pub case: String,
    pub answer: Answer,
}

/// A line of the file, before its thinking is told from its answer.
struct Line {
    place: String,
    case: String,
    turns: Vec<String>,
    thinking: Option<String>,
    reason: Option<String>,
    calls: Vec<Call>,
}

fn read_line(record: &Value, place: &str) -> Result<Line> {
    let fields = record
        .as_object()
        .context(r#"expected an object such as {"case": "id", "reply": "text"}"#)?;
    let field = |name: &str| {
        fields
            .iter()
            .find(|(key, _)| key.trim().eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    };

    let text_of = |name: &str| {
        field(name)?
            .as_str()
            .filter(|text| !text.trim().is_empty())
            .map(str::to_owned)
    };

    let case = field("case")
        .or(field("task_id"))
        .filter(|case| case.is_string() || case.is_number())
        .context("`case` is missing; give the case's id")?;
    let calls = match field("tool_calls") {
        None | Some(Value::Null) => None,
        Some(Value::Array(calls)) => Some(Vec::from_iter(calls.iter().map(Call::from_json))),
        Some(_) => bail!(
            r#"`tool_calls` must be a list such as [{{"name": "search", "arguments": {{}}}}]"#
        ),
    };
    let turns = match (
        field("reply").or(field("completion")),
        field("replies").and_then(Value::as_array),
    ) {
        (Some(reply), _) => std::slice::from_ref(reply),
        (None, Some(turns)) => turns.as_slice(),
        (None, None) if calls.is_some() => &[Value::Null],
        (None, None) => bail!("`reply` is missing; give the model's text"),
    };
    let has_text = turns
        .iter()
        .any(|text| !text.is_null() && !plain(text).trim().is_empty());
    let failed = field("error")
        .filter(|error| !has_text && !error.is_null() && *error != false && *error != "");
    let reason = failed
        .map(|error| format!("error: {}", plain(error)))
        .or_else(|| FINISH_FIELDS.into_iter().find_map(text_of));

    // A reply that a server cut off or withheld may be null.
    let is_text = |text: &Value| {
        text.is_string()
            || text.is_number()
            || (text.is_null() && (reason.is_some() || calls.is_some()))
    };
    ensure!(
        !turns.is_empty() && turns.iter().all(is_text),
        "`reply` must be the model's text, in quotes; a dialogue's turns go in `replies`"
    );

    Ok(Line {
        place: place.to_owned(),
        case: plain(case).trim().to_owned(),
        turns: turns
            .iter()
            .map(|text| {
                if text.is_null() {
                    String::new()
                } else {
                    plain(text)
                }
            })
            .collect(),
        thinking: ["thinking", "reasoning_content", "reasoning"]
            .into_iter()
            .find_map(text_of),
        reason,
        calls: calls.unwrap_or_default(),
    })
}

/// From the text of each turn, thinking included. `opened` is whether the prompt had opened the last one's.
fn completion_of(turns: &[String], marks: Option<&Marks>, opened: bool) -> Completion {
    let (last, earlier) = turns
        .split_last()
        .map_or(("", turns), |(last, earlier)| (last, earlier));
    let earlier = earlier.iter().map(|text| {
        let (thinking, reply) = WholeReply::new(text, marks).read(false).parts();
        Turn {
            kind: TurnKind::Attempt,
            reply,
            thinking,
            calls: Vec::new(),
            feedback: None,
        }
    });

    let last = WholeReply::new(last, marks).read(opened);
    let (thinking, reply) = last.parts();
    Completion {
        reply,
        thinking,
        cut_off_thinking: last.is_thinking(),
        turns: earlier.collect(),
        ..Completion::default()
    }
}

impl Completion {
    pub fn scripted(turns: &[String]) -> Completion {
        completion_of(turns, None, false)
    }

    /// An example for a case with tools, in which a JSON list stands for calls.
    pub fn scripted_calls(turns: &[String]) -> Completion {
        match serde_json::from_str::<Vec<Value>>(&turns.concat()) {
            Ok(calls) => Completion {
                calls: calls.iter().map(Call::from_json).collect(),
                ..Completion::default()
            },
            Err(_) => Completion::scripted(turns),
        }
    }
}

impl Line {
    /// `opened_share` is the share of the file's replies which show that their prompt opened the thinking.
    fn answer(&self, marks: Option<&Marks>, opened_share: f64) -> Answer {
        let reason = self.reason.as_deref().unwrap_or_default();
        let said = || {
            format!(
                "the saved reply ended with `{}`, which is not the model's doing",
                excerpt(reason, 40)
            )
        };

        let finish = match self.reason.as_deref().map(Ending::of) {
            Some(Ending::Filtered) => return Answer::Filtered(said()),
            Some(Ending::Broken) => return Answer::Error(said()),
            Some(Ending::Reply(finish)) => Some(finish),
            None => None,
        };

        // With no closing mark, such a reply never left its thinking. One that is not known to be cut off could be
        // an answer after all, so it takes most of the file to say otherwise.
        let is_cut = finish.is_some_and(|finish| finish != Finish::Stop);
        let opened = self.thinking.is_none() && opened_share > if is_cut { 0.0 } else { 0.5 };
        let mut completion =
            completion_of(&self.turns, marks, opened && finish != Some(Finish::Stop));
        completion.finish = finish;
        completion.thinking = completion.thinking.or_else(|| self.thinking.clone());
        completion.cut_off_thinking |=
            is_cut && completion.has_thought() && completion.reply.trim().is_empty();
        completion.cut_off_thinking &= self.calls.is_empty();
        completion.tool_calls = self.calls.len() as u32;
        completion.calls.clone_from(&self.calls);
        Answer::Given(Box::new(completion))
    }
}

/// With no `marks`, those of each reply are told from its text.
pub fn read(path: &Path, marks: Option<&Marks>) -> Result<Vec<SavedReply>> {
    let text = input::read_text(path, input::DATA_LIMIT)?;
    let name = path.display().to_string();
    let mut lines = Vec::new();
    for record in input::json_records(&text, &name) {
        let (number, record) = record?;
        let place = format!("{name}:{number}");
        lines.push(read_line(&record, &place).context(place)?);
    }

    ensure!(
        !lines.is_empty(),
        r#"{name} has no replies; write one a line, as {{"case": "id", "reply": "text"}}"#
    );

    let shows_it = |line: &&Line| {
        line.turns
            .iter()
            .any(|turn| WholeReply::new(turn, marks).shows_that_the_prompt_opened())
    };
    let opened_share = lines.iter().filter(shows_it).count() as f64 / lines.len() as f64;
    let saved = |line: Line| SavedReply {
        answer: line.answer(marks, opened_share),
        place: line.place,
        case: line.case,
    };
    Ok(lines.into_iter().map(saved).collect())
}
