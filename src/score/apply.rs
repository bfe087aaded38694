//! Applies one check to a reply.

use super::rig::Bench;
use super::{code, lisp, query};
use crate::check::answer::json_values;
use crate::check::{Fault, Judged, Reading, length};
use crate::pack::check::{Check, Kind};
use crate::record::Cause;

/// The reply, or the one line of it that the check is about.
fn line<'a>(check: &Check, reply: &'a str) -> Result<&'a str, Fault> {
    let Some(number) = check.line else {
        return Ok(reply);
    };
    match length::lines(reply).nth(number - 1) {
        Some(line) => Ok(line.trim()),
        None => Err(Fault::format(format!("the reply has no line {number}"))),
    }
}

pub fn apply(bench: Bench, check: &Check, reply: &str, reading: &mut Reading) -> Judged {
    let field = match check
        .part
        .as_ref()
        .map(|path| (path, json_values::text_at(reply, path)))
    {
        None => None,
        Some((_, None)) if check.is_optional => return Ok(()),
        Some((path, None)) => {
            return Err(Fault::format(format!("the reply has no JSON with {path}")));
        }

        // The field is all statements, whatever they start with.
        Some((_, Some(text))) if check.kind.engine().is_some() && !text.contains("```") => {
            Some(format!("```sql\n{text}\n```"))
        }
        Some((_, text)) => text,
    };

    let reply = line(check, field.as_deref().unwrap_or(reply))?;
    match &check.kind {
        Kind::OfReply(own) => own.judge(reply, reading),
        Kind::Code(code) => code::check(bench, code, reply, reading),
        Kind::Command(command) => code::command(bench, command, reply),
        Kind::Rows(engine, gold) => query::rows(bench, *engine, gold, reply, reading),
        Kind::Plan { query, margin } => query::plan(bench, query, *margin, reply, reading),
        Kind::Behaviour(engine, behaviour) => {
            query::behaviour(bench, *engine, behaviour, reply, reading)
        }
        Kind::Lisp(task) => lisp::check(bench, task, reply, reading),
        // It is assessed once the other checks have left something to grade.
        Kind::Rubric(_) => Ok(()),
    }
}

/// The reply's fault under one check, with the score that it leaves. An error is the harness's.
pub fn grade(
    bench: Bench,
    check: &Check,
    reply: &str,
    reading: &mut Reading,
) -> Result<Option<Fault>, Fault> {
    match apply(bench, check, reply, reading) {
        Err(fault) if fault.is_harness() => Err(fault),
        Err(fault) if check.partial && fault.cause != Cause::Parse => Ok(Some(Fault {
            share: fault.share.max(0.5),
            ..fault
        })),
        other => Ok(other.err()),
    }
}
