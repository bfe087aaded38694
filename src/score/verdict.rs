//! From a case's checks to one verdict.

use super::apply::grade;
use super::rig::Bench;
use super::rubric;
use crate::check::answer::option::letter;
use crate::check::calls::calls_of;
use crate::check::choice::Choice;
use crate::check::{Fault, Reading};
use crate::input::unix_lines;
use crate::pack::Case;
use crate::pack::check::{Checks, Kind};
use crate::record::{Answered, Cause, Completion, Finish, OptionLikelihood, Verdict};

/// Rises whenever some reply would get another verdict than before.
pub const SCORER_VERSION: u32 = 2;

/// What fails a reply before any check is tried.
fn unanswered(completion: &Completion, reply: &str) -> Option<Fault> {
    let fault = |cause, reason: &str| Some(Fault::new(cause, reason.to_owned()));
    if completion.cut_off_thinking {
        fault(
            Cause::Truncated,
            "cut off while thinking, so there is no answer; give it a budget with --effort",
        )
    } else if reply.is_empty() && calls_of(completion).is_none() {
        fault(Cause::NoAnswer, "the reply is empty")
    } else if completion.skipped_look_up {
        fault(
            Cause::NoLookUp,
            "it answered without the look-up that was required, even when reminded",
        )
    } else {
        None
    }
}

/// Where a loop or a limit ended a reply that fails, that is its cause.
fn blaming_the_ending(fault: Fault, completion: &Completion) -> Fault {
    let looped = |reason| Fault {
        cause: Cause::Loop,
        reason,
        share: fault.share,
    };
    let truncated = |flag: &str| Fault {
        cause: Cause::Truncated,
        reason: format!("the reply was cut off (raise {flag}), and {}", fault.reason),
        share: fault.share,
    };

    match (completion.finish, completion.cut_off_thinking) {
        (Some(Finish::Loop), true) => {
            looped("the thinking was stopped in an exact loop, so there is no answer".to_owned())
        }
        (Some(Finish::Loop), false) => looped(format!(
            "the reply was stopped in an exact loop, and {}",
            fault.reason
        )),
        (Some(Finish::Length), false) => truncated("--max-tokens"),
        (Some(Finish::Context), false) => truncated("-c"),
        _ => fault,
    }
}

fn score_left(fault: Option<&Fault>) -> f64 {
    fault.map_or(1.0, |fault| fault.share)
}

/// The first of the faults that leave the least. An error is the harness's.
fn worst_fault(
    bench: Bench,
    checks: &Checks,
    reply: &str,
    reading: &mut Reading,
) -> Result<Option<Fault>, Fault> {
    let mut worst = unanswered(reading.completion, reply);
    for check in &checks.list {
        let score = score_left(worst.as_ref());

        // A dialogue is played in any case, for how it went.
        if score > 0.0 || matches!(check.kind, Kind::Lisp(_)) {
            worst = grade(bench, check, reply, reading)?
                .filter(|fault| fault.share < score)
                .or(worst);
        }
    }

    Ok(worst.map(|fault| blaming_the_ending(fault, reading.completion)))
}

fn judge_all(bench: Bench, case: &Case, completion: &Completion) -> Result<Verdict, Fault> {
    let checks = &case.checks;
    let reply = unix_lines(completion.reply.trim());
    let mut reading = Reading {
        question: case.question(None),
        ..Reading::of(completion)
    };

    let fault = worst_fault(bench, checks, &reply, &mut reading)?;
    let score = score_left(fault.as_ref());
    let tests = reading.tests.take();

    let mut assessment = None;
    if let Some(rubric) = checks.rubric().filter(|_| score > 0.0) {
        let mut own = rubric::assess(bench, rubric, &reply, &mut reading)?;
        own.ceiling = fault.as_ref().map(|fault| (score, fault.reason.clone()));
        assessment = Some(Box::new(own));
    }

    let mut verdict = Verdict {
        score,
        cause: fault.as_ref().map(|fault| fault.cause),
        reason: fault.map(|fault| fault.reason),
        extracted: reading.extracted,
        recovered: reading.recovered,
        answers: reading.answers,
        followed: reading.followed,
        tests: tests.map(Box::new),
        rubric: assessment,
        trace: reading.trace.map(Box::new),
    };
    verdict.settle(&[]);
    Ok(verdict)
}

/// Nothing was written, so no other check of the case applies.
fn judge_likelihoods(choice: &Choice, options: &[OptionLikelihood]) -> Verdict {
    let index = OptionLikelihood::best(options, OptionLikelihood::normalized).unwrap_or_default();
    let is_right = choice.is_right(index);
    let chosen = letter(if is_right { choice.right } else { index }).to_string();

    Verdict {
        score: f64::from(is_right),
        cause: (!is_right).then_some(Cause::Wrong),
        reason: (!is_right).then(|| {
            format!(
                "expected {}, but {chosen} is the likeliest",
                letter(choice.right)
            )
        }),
        extracted: Some(chosen.clone()),
        answers: vec![Answered {
            field: None,
            given: Some(chosen),
            is_right,
        }],
        ..Verdict::default()
    }
}

pub fn score(bench: Bench, case: &Case, completion: &Completion) -> Verdict {
    if let Some(choice) = case
        .checks
        .choice()
        .filter(|_| !completion.options.is_empty())
    {
        return judge_likelihoods(choice, &completion.options);
    }

    match judge_all(bench, case, completion) {
        Ok(verdict) => verdict,
        Err(fault) => Verdict {
            cause: Some(fault.cause),
            reason: Some(fault.reason),
            ..Verdict::default()
        },
    }
}
