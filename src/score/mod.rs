//! Judges a reply by its case's checks.

mod audit;
mod code;
mod diagnosis;
mod fences;
mod fields;
mod json;
pub mod judge;
mod keywords;
mod length;
mod lisp;
mod number;
mod query;
pub mod rig;
mod rubric;
mod sed;

use crate::input::unix_lines;
use crate::pack::check::{Check, Checks, Kind};
use crate::pack::forms::Schedule;
use crate::record::{Completion, Finish, TestResults, Trace, Verdict};
use crate::text::excerpt;
pub use audit::audit;
pub use rig::{Access, Bench, Rig};

/// Rises whenever some reply would get another verdict than before.
pub const SCORER_VERSION: u32 = 1;

/// The cause for a reply in which the code, the query or the JSON could not be found.
pub const EXTRACTION: &str = "extraction";

/// The cause for a reply that fails after it was stopped for repeating itself.
pub const LOOP: &str = "loop";

/// Why a reply does not meet a check.
pub struct Fault {
    cause: &'static str,
    reason: String,
    /// The score that is left.
    share: f64,
}

impl Fault {
    fn new(cause: &'static str, reason: String) -> Fault {
        Fault { cause, reason, share: 0.0 }
    }

    fn wrong(reason: String) -> Fault {
        Fault::new("wrong", reason)
    }

    fn format(reason: String) -> Fault {
        Fault::new("format", reason)
    }

    fn is_harness(&self) -> bool {
        self.cause == Verdict::ERROR
    }

    /// As the first fault among tests, which leaves the share that passed.
    fn among(self, tests: &TestResults) -> Fault {
        let reason = format!("{} of {} tests pass; {}", tests.passed, tests.total, self.reason);
        Fault { reason, share: tests.passed as f64 / tests.total as f64, ..self }
    }
}

/// An ordinary error is the harness's, never the model's.
impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Fault {
        Fault::new(Verdict::ERROR, format!("{error:#}"))
    }
}

type Judged = Result<(), Fault>;

fn require(holds: bool, fault: impl FnOnce() -> Fault) -> Judged {
    if holds { Ok(()) } else { Err(fault()) }
}

/// What the checks know of a reply beside its text, and what they note on the way.
struct Reading<'a> {
    completion: &'a Completion,
    cut_off: bool,
    extracted: Option<String>,
    recovered: bool,
    tests: Option<TestResults>,
    trace: Option<Trace>,
}

impl Reading<'_> {
    fn of(completion: &Completion) -> Reading<'_> {
        let cut_off = completion.finish.is_some_and(|finish| finish != Finish::Stop);
        Reading { completion, cut_off, extracted: None, recovered: false, tests: None, trace: None }
    }
}

fn quoted(text: &str) -> String {
    format!("`{}`", excerpt(text, 80))
}

fn matches(pattern: &str, text: &str) -> bool {
    regex::Regex::new(pattern).expect("patterns are compiled when their pack loads").is_match(text)
}

fn apply(bench: Bench, check: &Check, reply: &str, reading: &mut Reading) -> Judged {
    let reply = match check.line {
        None => reply,
        Some(number) => length::lines(reply)
            .nth(number - 1)
            .ok_or_else(|| Fault::format(format!("the reply has no line {number}")))?
            .trim(),
    };
    let fold = |text: &str, ignore_case: bool| if ignore_case { text.to_lowercase() } else { text.to_owned() };
    let first = |values: &'_ [String], ignore_case: bool, present: bool| {
        let reply = fold(reply, ignore_case);
        values.iter().find(|value| reply.contains(&fold(value, ignore_case)) == present).map(|value| quoted(value))
    };
    match &check.kind {
        Kind::Exact { value, ignore_case } => {
            require(fold(reply, *ignore_case) == fold(value.trim(), *ignore_case), || {
                Fault::wrong(format!("expected exactly {}, but the reply is {}", quoted(value), quoted(reply)))
            })
        }
        Kind::Contains { values, ignore_case } => first(values, *ignore_case, false)
            .map_or(Ok(()), |value| Err(Fault::wrong(format!("the reply lacks {value}")))),
        Kind::Forbids { values, ignore_case } => first(values, *ignore_case, true)
            .map_or(Ok(()), |value| Err(Fault::new("forbidden", format!("the reply has {value}, which is forbidden")))),
        Kind::Regex(pattern) => require(matches(pattern, reply), || {
            let about = check.name.as_ref().map_or_else(|| quoted(pattern), |name| format!("for: {name}"));
            Fault::wrong(format!("the reply does not match the pattern {about}"))
        }),
        Kind::Number { value, tolerance } => number::check(reply, *value, *tolerance, reading),
        Kind::Length { unit, min, max } => length::check(reply, *unit, *min, *max),
        Kind::Keywords { groups, none } => keywords::check(reply, groups, none),
        Kind::Json { schema, equals, recover } => {
            json::check(&json::parse(reply, *recover, reading)?, schema.as_deref(), equals.as_deref())
        }
        Kind::JsonFields { fields, recover } => fields::check(&json::parse(reply, *recover, reading)?, fields),
        Kind::Cron(expected) => {
            let schedule = Schedule::parse(reply)
                .ok_or_else(|| Fault::format(format!("{} is not a five-field cron schedule", quoted(reply))))?;
            require(schedule.fires_with(expected), || {
                Fault::wrong(format!("the schedule {} fires at other times than were asked for", quoted(reply)))
            })
        }
        Kind::Sed { input, output } => sed::check(reply, input, output),
        Kind::Code(code) => code::check(bench, code, reply, reading),
        Kind::Command(command) => code::command(bench, command, reply),
        Kind::Finished => require(!reading.cut_off && !reading.completion.budget_hit, || {
            Fault::new("unfinished", "a limit on tokens or on thinking ended it, not the model".to_owned())
        }),
        Kind::Rows(engine, gold) => query::rows(bench, *engine, gold, reply, reading),
        Kind::Plan { query, margin } => query::plan(bench, query, *margin, reply, reading),
        Kind::Behaviour(engine, behaviour) => query::behaviour(bench, *engine, behaviour, reply, reading),
        Kind::Diagnosis(expected) => diagnosis::check(reply, expected, reading),
        Kind::Lisp(task) => lisp::check(bench, task, reply, reading),
        // It is assessed once the other checks have left something to grade.
        Kind::Rubric(_) => Ok(()),
    }
}

/// The reply's fault under one check, with the score that it leaves. An error is the harness's.
fn grade(bench: Bench, check: &Check, reply: &str, reading: &mut Reading) -> Result<Option<Fault>, Fault> {
    match apply(bench, check, reply, reading) {
        Err(fault) if fault.is_harness() => Err(fault),
        Err(fault) if check.partial && fault.cause != json::UNREADABLE => {
            Ok(Some(Fault { share: fault.share.max(0.5), ..fault }))
        }
        other => Ok(other.err()),
    }
}

/// What fails a reply before any check is tried.
fn unanswered(completion: &Completion, reply: &str) -> Option<Fault> {
    let (cause, reason) = match completion {
        Completion { cut_off_thinking: true, .. } => {
            ("truncated", "cut off while thinking, so there is no answer; give it a budget with --effort")
        }
        _ if reply.is_empty() => ("no_answer", "the reply is empty"),
        Completion { skipped_look_up: true, .. } => {
            ("no_look_up", "it answered without the look-up that was required, even when reminded")
        }
        _ => return None,
    };
    Some(Fault::new(cause, reason.to_owned()))
}

fn judge_all(bench: Bench, checks: &Checks, completion: &Completion) -> Result<Verdict, Fault> {
    let (reply, mut reading) = (unix_lines(completion.reply.trim()), Reading::of(completion));
    let mut worst = unanswered(completion, &reply);
    let share = |worst: &Option<Fault>| worst.as_ref().map_or(1.0, |fault| fault.share);
    for check in &checks.list {
        // A dialogue is played in any case, for how it went.
        if share(&worst) > 0.0 || matches!(check.kind, Kind::Lisp(_)) {
            worst = grade(bench, check, &reply, &mut reading)?.filter(|fault| fault.share < share(&worst)).or(worst);
        }
    }
    if let Some(fault) = worst.as_mut().filter(|_| completion.finish == Some(Finish::Loop)) {
        let rest = if completion.cut_off_thinking {
            "so there is no answer".to_owned()
        } else {
            format!("and {}", fault.reason)
        };
        let part = if completion.cut_off_thinking { "thinking" } else { "reply" };
        *fault = Fault {
            cause: LOOP,
            reason: format!("the {part} was stopped in an exact loop, {rest}"),
            share: fault.share,
        };
    }
    let limit = match completion.finish {
        Some(Finish::Length) if !completion.cut_off_thinking => Some("--max-tokens"),
        Some(Finish::Context) if !completion.cut_off_thinking => Some("-c"),
        _ => None,
    };
    if let (Some(fault), Some(flag)) = (&mut worst, limit) {
        (fault.cause, fault.reason) =
            ("truncated", format!("the reply was cut off (raise {flag}), and {}", fault.reason));
    }
    let (score, tests) = (share(&worst), reading.tests.take().map(Box::new));
    let mut rubric = checks
        .rubric()
        .filter(|_| score > 0.0)
        .map(|own| rubric::assess(bench, own, &reply, &mut reading))
        .transpose()?;
    rubric.iter_mut().for_each(|rubric| rubric.ceiling = worst.as_ref().map(|fault| (score, fault.reason.clone())));
    let (cause, reason) = worst.map(|fault| (fault.cause.to_owned(), fault.reason)).unzip();
    let Reading { extracted, recovered, trace, .. } = reading;
    let mut verdict = Verdict {
        score,
        cause,
        reason,
        extracted,
        recovered,
        tests,
        rubric: rubric.map(Box::new),
        trace: trace.map(Box::new),
    };
    verdict.settle(&[]);
    Ok(verdict)
}

pub fn score(bench: Bench, checks: &Checks, completion: &Completion) -> Verdict {
    judge_all(bench, checks, completion).unwrap_or_else(|fault| Verdict {
        cause: Some(fault.cause.to_owned()),
        reason: Some(fault.reason),
        ..Verdict::default()
    })
}
