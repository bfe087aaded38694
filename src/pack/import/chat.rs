//! Cells that hold a list of messages.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::input::grid::Cell;
use crate::input::unix_lines;
use crate::pack::{EarlierTurn, Speaker};
use crate::text::{join, plain};

const ROLE_KEYS: [&str; 4] = ["role", "from", "speaker", "author"];
const TEXT_KEYS: [&str; 4] = ["content", "value", "text", "message"];

#[derive(Default)]
pub struct Chat {
    pub system: Option<String>,
    pub turns: Vec<EarlierTurn>,
}

fn field<'a>(message: &'a Value, keys: [&str; 4]) -> Option<&'a Value> {
    keys.into_iter().find_map(|key| message.get(key))
}

pub fn is_chat(cell: &Cell) -> bool {
    cell.structure()
        .is_some_and(|messages| field(&messages[0], ROLE_KEYS).is_some())
}

/// A chat that cannot be read counts too, so that its own fault is the one to be reported.
pub fn has_answer(cell: &Cell) -> bool {
    read(cell).map_or(true, |chat| {
        chat.turns
            .iter()
            .any(|turn| turn.role == Speaker::Assistant)
    })
}

/// From a string, or a list of parts.
fn text_of(content: &Value) -> Result<String> {
    let Value::Array(parts) = content else {
        return Ok(unix_lines(plain(content).trim()));
    };

    let texts = parts.iter().map(|part| {
        let text = part.as_str().or(part["text"].as_str());
        text.context(
            "a message has a part that is not text, which a case cannot hold; delete the row",
        )
    });
    Ok(unix_lines(
        join(texts.collect::<Result<Vec<_>>>()?, "\n").trim(),
    ))
}

impl Chat {
    fn add(&mut self, message: &Value) -> Result<()> {
        // A history may be a list of pairs: what the user said, and the answer.
        if let Some([asked, answered]) = message.as_array().map(Vec::as_slice) {
            for (role, content) in [(Speaker::User, asked), (Speaker::Assistant, answered)] {
                self.turns.push(EarlierTurn {
                    role,
                    content: text_of(content)?,
                });
            }
            return Ok(());
        }

        let role = field(message, ROLE_KEYS).context("a message has no `role`")?;
        let content = field(message, TEXT_KEYS).filter(|content| !content.is_null());
        let content = text_of(
            content
                .context("a message has no text, as when it only calls a tool; delete the row")?,
        )?;

        let role = match plain(role).trim().to_lowercase().as_str() {
            "user" | "human" | "customer" => Speaker::User,
            "assistant" | "gpt" | "model" | "bot" | "ai" | "agent" => Speaker::Assistant,
            "system" | "developer" if self.turns.is_empty() => {
                self.system = Some(join(
                    self.system.take().into_iter().chain([content]),
                    "\n\n",
                ));
                return Ok(());
            }
            other => bail!(
                "a case cannot hold a `{other}` message at this place in a chat; delete it, or the row"
            ),
        };
        self.turns.push(EarlierTurn { role, content });
        Ok(())
    }

    /// Removes the last turn, if it is this speaker's.
    pub fn take_last(&mut self, role: Speaker) -> Option<String> {
        self.turns
            .pop_if(|last| last.role == role)
            .map(|turn| turn.content)
    }
}

/// Plain text is one message from the user.
pub fn read(cell: &Cell) -> Result<Chat> {
    let mut chat = Chat::default();
    match cell.structure() {
        Some(Value::Array(messages)) => {
            messages.iter().try_for_each(|message| chat.add(message))?
        }
        other => {
            ensure!(other.is_none(), "expected a list of messages");
            chat.turns.push(EarlierTurn {
                role: Speaker::User,
                content: cell.text.trim().to_owned(),
            });
        }
    }
    Ok(chat)
}
