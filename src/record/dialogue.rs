//! The turns of a dialogue, and what scoring makes of them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::options::Item;
use crate::words::words;

words!(Help { None = "none", Tools = "tools", Forced = "forced", Prepend = "prepend" });
impl Item for Help {}

words!(TurnKind {
    /// The case's own environment answered it.
    Attempt = "attempt",
    LookUp = "look_up",
    /// It was meant as a call of a tool, and could not be read.
    BrokenCall = "broken_call",
    /// It answered before a look-up that was required.
    Premature = "premature",
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

impl Call {
    /// Arguments may come as the text of their JSON. If that is not JSON, it stays text.
    pub fn new(name: String, arguments: &Value) -> Call {
        let arguments = match arguments {
            Value::Null => json!({}),
            Value::String(text) if text.trim().is_empty() => json!({}),
            Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| arguments.clone()),
            other => other.clone(),
        };
        Call {
            id: String::new(),
            name,
            arguments,
        }
    }

    /// From OpenAI's form, or from just a `name` and `arguments`.
    pub fn from_json(call: &Value) -> Call {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let function = call
            .get("function")
            .filter(|own| own.is_object())
            .unwrap_or(call);
        Call {
            id: text(&call["id"]),
            ..Call::new(text(&function["name"]), &function["arguments"])
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.arguments)
    }
}

/// A turn before the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub kind: TurnKind,
    pub reply: String,
    pub thinking: Option<String>,
    pub calls: Vec<Call>,
    /// What the model was told next. None for saved replies.
    pub feedback: Option<String>,
}

words!(Course {
    /// Right in one turn.
    FirstAttempt = "first_attempt",
    /// Right after turns that ran with no error.
    Explored = "explored",
    /// Right after an error in its code.
    Recovered = "recovered",
    /// A program ran and gave another value.
    WrongAnswer = "wrong_answer",
    /// Its last turn was an error.
    NeverMended = "never_mended",
    /// Its programs ran, and none returned.
    OutOfTurns = "out_of_turns",
    /// The next turn did not fit.
    OutOfContext = "out_of_context",
    GaveUp = "gave_up",
});

/// How a dialogue with the Lisp environment went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub course: Course,
    pub turns: u32,
    /// Turns that ran with no error and did not end the dialogue.
    pub exploring_turns: u32,
    pub tool_calls: u32,
    /// The class of each error, in order.
    pub errors: Vec<String>,
    /// For saved replies, which have none of their own: what the model would have been told after each turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feedback: Vec<String>,
}
