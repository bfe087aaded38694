//! What a check is given, and how it says that a reply does not meet it.

use serde_json::Value;

use super::choice::Choice;
use crate::record::{Answered, Cause, Completion, Finish, Followed, TestResults, Trace};
use crate::text::{excerpt, plain};

pub trait ReplyCheck: Send + Sync {
    /// `reply` has no thinking, and no white space at its ends.
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged;

    /// The JSON Schema that `--constrain` decodes under.
    fn schema(&self) -> Option<&str> {
        None
    }

    /// What the report counts apart: the label or the fields that it asks for. `judge` notes an answer to each.
    fn expected(&self) -> Vec<Expected<'_>> {
        Vec::new()
    }

    /// The options, if the reply is to choose one.
    fn choice(&self) -> Option<&Choice> {
        None
    }

    /// The ids of its instructions. `judge` notes whether each was followed.
    fn instructions(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The tools that it expects calls of, if it judges calls.
    fn expected_tools(&self) -> Option<Vec<&str>> {
        None
    }

    /// Why a model that knows the answer could still not pass, given all that it is sent.
    fn unfairness(&self, _prompt: &str) -> Option<Unfairness> {
        None
    }
}

pub struct Expected<'a> {
    /// The path of a JSON field; None for the whole reply.
    pub field: Option<&'a str>,
    /// None where no one value is right.
    pub label: Option<String>,
    /// The check knows all the values that there are.
    pub is_one_of_few: bool,
}

/// Each has the reason and the remedy.
pub enum Unfairness {
    Certain(String),
    Likely(String),
}

/// Why a reply does not meet a check.
pub struct Fault {
    pub cause: Cause,
    pub reason: String,
    /// The score that is left.
    pub share: f64,
}

impl Fault {
    pub fn new(cause: Cause, reason: String) -> Fault {
        Fault {
            cause,
            reason,
            share: 0.0,
        }
    }

    pub fn wrong(reason: String) -> Fault {
        Fault::new(Cause::Wrong, reason)
    }

    pub fn format(reason: String) -> Fault {
        Fault::new(Cause::Format, reason)
    }

    pub fn hedged(expected: &str, text: &str) -> Fault {
        let reason = format!(
            "expected {expected}, but the reply gives more than one answer: {}",
            quoted(text)
        );
        Fault::new(Cause::Hedged, reason)
    }

    pub fn is_harness(&self) -> bool {
        self.cause == Cause::Error
    }

    /// As the first fault among tests, which leaves the share that passed.
    pub fn among(self, tests: &TestResults) -> Fault {
        let reason = format!(
            "{} of {} tests pass; {}",
            tests.passed, tests.total, self.reason
        );
        Fault {
            reason,
            share: tests.passed as f64 / tests.total as f64,
            ..self
        }
    }
}

/// An ordinary error is the harness's, never the model's.
impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Fault {
        Fault::new(Cause::Error, format!("{error:#}"))
    }
}

pub type Judged = Result<(), Fault>;

pub fn require(holds: bool, fault: impl FnOnce() -> Fault) -> Judged {
    if holds { Ok(()) } else { Err(fault()) }
}

/// Some text as a reason quotes it.
pub fn quoted(text: &str) -> String {
    format!("`{}`", excerpt(text, 80))
}

/// What the checks know of a reply beside its text, and what they note on the way.
pub struct Reading<'a> {
    pub completion: &'a Completion,
    /// The case's own words.
    pub question: &'a str,
    pub cut_off: bool,
    pub answers: Vec<Answered>,
    pub followed: Vec<Followed>,
    pub extracted: Option<String>,
    pub recovered: bool,
    pub tests: Option<TestResults>,
    pub trace: Option<Trace>,
}

impl Reading<'_> {
    pub fn of(completion: &Completion) -> Reading<'_> {
        let cut_off = completion
            .finish
            .is_some_and(|finish| finish != Finish::Stop);
        Reading {
            completion,
            question: "",
            cut_off,
            answers: Vec::new(),
            followed: Vec::new(),
            extracted: None,
            recovered: false,
            tests: None,
            trace: None,
        }
    }

    /// Notes the label that the whole reply gives.
    pub fn note_answer(&mut self, given: &str, is_right: bool) {
        self.extracted = Some(given.to_owned());
        self.answers.push(Answered {
            field: None,
            given: Some(given.to_owned()),
            is_right,
        });
    }

    /// `given` is None for a field that the reply lacks.
    pub fn note_field(&mut self, path: &str, given: Option<&Value>, is_right: bool) {
        self.answers.push(Answered {
            field: Some(path.to_owned()),
            given: given.map(|value| excerpt(&plain(value), 80)),
            is_right,
        });
    }
}
