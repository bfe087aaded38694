//! Replies that were generated elsewhere and saved as JSON Lines.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::chat::thinking::read_whole;
use crate::input;
use crate::record::{Completion, Finish, Turn, TurnKind};
use crate::text::plain;

pub struct SavedReply {
    /// `file:line`.
    pub place: String,
    pub case: String,
    pub completion: Completion,
}

fn read_one(record: &Value) -> Result<(String, Completion)> {
    let fields = record.as_object().context(r#"expected an object such as {"case": "id", "reply": "text"}"#)?;
    let field =
        |name: &str| fields.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value);
    let case = field("case")
        .filter(|case| case.is_string() || case.is_number())
        .context("`case` is missing; give the case's id")?;
    let turns = match (field("reply"), field("replies").and_then(Value::as_array)) {
        (Some(reply), _) => std::slice::from_ref(reply),
        (None, Some(turns)) => turns.as_slice(),
        (None, None) => bail!("`reply` is missing; give the model's text"),
    };
    let is_text = |text: &Value| text.is_string() || text.is_number();
    ensure!(
        !turns.is_empty() && turns.iter().all(is_text),
        "`reply` must be the model's text, in quotes; a dialogue's turns go in `replies`"
    );
    let whole = Completion::scripted(&turns.iter().map(plain).collect::<Vec<_>>());
    let finish = field("finish")
        .map(|finish| serde_json::from_value::<Option<Finish>>(finish.clone()))
        .transpose()
        .context("`finish`")?
        .flatten();
    let thinking = whole.thinking.clone().or_else(|| Some(field("thinking")?.as_str()?.to_owned()));
    Ok((plain(case).trim().to_owned(), Completion { thinking, finish, ..whole }))
}

impl Completion {
    /// From the text of each turn, thinking included.
    pub fn scripted(turns: &[String]) -> Completion {
        let earlier = turns.iter().take(turns.len().saturating_sub(1)).map(|text| {
            let (thinking, reply) = read_whole(text).parts();
            Turn { kind: TurnKind::Attempt, reply, thinking, calls: Vec::new(), feedback: None }
        });
        let last = read_whole(turns.last().map_or("", String::as_str));
        let (thinking, reply) = last.parts();
        Completion {
            reply,
            thinking,
            cut_off_thinking: last.is_thinking(),
            turns: earlier.collect(),
            ..Completion::default()
        }
    }
}

pub fn read(path: &Path) -> Result<Vec<SavedReply>> {
    let (text, name) = (input::read_text(path, input::DATA_LIMIT)?, path.display().to_string());
    let mut replies = Vec::new();
    for record in input::json_records(&text, &name) {
        let (line, record) = record?;
        let place = format!("{name}:{line}");
        let (case, completion) = read_one(&record).with_context(|| place.clone())?;
        replies.push(SavedReply { place, case, completion });
    }
    ensure!(!replies.is_empty(), r#"{name} has no replies; write one a line, as {{"case": "id", "reply": "text"}}"#);
    Ok(replies)
}
