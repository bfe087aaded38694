//! What a check is given, and how it says that a reply does not meet it.

use crate::record::{Cause, Completion, Finish, TestResults, Trace};
use crate::text::excerpt;

pub trait ReplyCheck: Send + Sync {
    /// `reply` has no thinking, and no white space at its ends.
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged;

    /// The JSON Schema that `--constrain` decodes under.
    fn schema(&self) -> Option<&str> {
        None
    }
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
    pub cut_off: bool,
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
            cut_off,
            extracted: None,
            recovered: false,
            tests: None,
            trace: None,
        }
    }
}
