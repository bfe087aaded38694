//! Judges a reply by its case's checks.

mod fields;
mod json;
mod keywords;
mod length;
mod number;
mod sed;

use crate::input::unix_lines;
use crate::pack::check::{Check, Checks, Kind};
use crate::pack::forms::Schedule;
use crate::record::{Completion, Finish, Verdict};
use crate::text::excerpt;

/// Rises whenever some reply would get another verdict than before.
pub const SCORER_VERSION: u32 = 1;

/// Why a reply does not meet a check.
pub struct Fault {
    cause: &'static str,
    reason: String,
}

impl Fault {
    fn wrong(reason: String) -> Fault {
        Fault { cause: "wrong", reason }
    }

    fn format(reason: String) -> Fault {
        Fault { cause: "format", reason }
    }
}

type Judged = Result<(), Fault>;

fn require(holds: bool, fault: impl FnOnce() -> Fault) -> Judged {
    if holds { Ok(()) } else { Err(fault()) }
}

/// What the checks know of a reply beside its text, and what they note on the way.
#[derive(Default)]
struct Reading {
    cut_off: bool,
    extracted: Option<String>,
    recovered: bool,
}

fn quoted(text: &str) -> String {
    format!("`{}`", excerpt(text, 80))
}

fn matches(pattern: &str, text: &str) -> bool {
    regex::Regex::new(pattern).expect("patterns are compiled when their pack loads").is_match(text)
}

fn apply(check: &Check, reply: &str, reading: &mut Reading) -> Judged {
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
        Kind::Forbids { values, ignore_case } => first(values, *ignore_case, true).map_or(Ok(()), |value| {
            Err(Fault { cause: "forbidden", reason: format!("the reply has {value}, which is forbidden") })
        }),
        Kind::Regex(pattern) => require(matches(pattern, reply), || {
            Fault::wrong(format!("the reply does not match the pattern {}", quoted(pattern)))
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
    }
}

pub fn score(checks: &Checks, completion: &Completion) -> Verdict {
    let reply = unix_lines(completion.reply.trim());
    let cut_off = completion.finish.is_some_and(|finish| finish != Finish::Stop);
    let (mut reading, mut score, mut worst) = (Reading { cut_off, ..Reading::default() }, 1.0, None);
    if completion.cut_off_thinking {
        (score, worst) = (
            0.0,
            Some(Fault {
                cause: "truncated",
                reason: "cut off while thinking, so there is no answer; give it a budget with --effort".into(),
            }),
        );
    } else if reply.is_empty() {
        (score, worst) = (0.0, Some(Fault { cause: "no_answer", reason: "the reply is empty".into() }));
    }
    for check in &checks.list {
        if score > 0.0
            && let Err(fault) = apply(check, &reply, &mut reading)
        {
            let grade = if check.partial && fault.cause != json::UNREADABLE { 0.5 } else { 0.0 };
            if grade < score {
                (score, worst) = (grade, Some(fault));
            }
        }
    }
    let limit = match completion.finish {
        Some(Finish::Length) if !completion.cut_off_thinking => Some("--max-tokens"),
        Some(Finish::Context) if !completion.cut_off_thinking => Some("-c"),
        _ => None,
    };
    if let (Some(fault), Some(flag)) = (&mut worst, limit) {
        *fault =
            Fault { cause: "truncated", reason: format!("the reply was cut off (raise {flag}), and {}", fault.reason) };
    }
    let (cause, reason) = worst.map(|fault| (fault.cause.to_owned(), fault.reason)).unzip();
    Verdict { score, cause, reason, extracted: reading.extracted, recovered: reading.recovered }
}

/// What is wrong with a case's own examples.
pub fn audit(checks: &Checks) -> Vec<String> {
    let verdict = |text: &str| score(checks, &Completion { reply: text.to_owned(), ..Completion::default() });
    let good = checks
        .reference
        .iter()
        .map(|text| ("the reference".to_owned(), text))
        .chain(checks.accepts.iter().map(|text| (format!("the accepted reply {}", quoted(text)), text)));
    let failing = good.filter_map(|(name, text)| {
        verdict(text).reason.map(|reason| format!("{name} does not earn full marks: {reason}"))
    });
    let passing = checks.rejects.iter().map(String::as_str).chain([""]).filter(|text| verdict(text).score >= 1.0);
    failing
        .chain(passing.map(|text| format!("the reject {} earns full marks; tighten the checks", quoted(text))))
        .collect()
}
