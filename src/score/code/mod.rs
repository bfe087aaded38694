//! The checks that run a reply's code, and a pack's own parser.

mod blocks;
mod extract;
mod killed;
mod launch;
mod tally;

use super::rig::Bench;
use crate::check::{Fault, Judged, Reading};
use crate::pack::code::{Code, Command, Language, Tests};
use crate::record::Cause;
use crate::sandbox::{Limit, Step};
use crate::text::{count, ending};
use tally::Tally;

/// After a test has ended the process, the rest run in a new one: this often, and less often after a limit.
const RESTARTS: usize = 24;
const COST_OF_A_LIMIT: usize = 9;

impl From<Limit> for Cause {
    fn from(limit: Limit) -> Self {
        match limit {
            Limit::Time => Cause::Timeout,
            Limit::Memory => Cause::Memory,
            Limit::Tasks => Cause::Processes,
            Limit::Disk => Cause::Disk,
            Limit::Output => Cause::Output,
        }
    }
}

pub(super) fn check(bench: Bench, code: &Code, reply: &str, reading: &mut Reading) -> Judged {
    let language = code.language;
    let lacks = |what: &str| {
        Fault::new(
            Cause::Extraction,
            format!("the reply has no {language} {what}"),
        )
    };

    let tests = match &code.tests {
        Tests::None => String::new(),
        Tests::Given(tests) => tests.to_string(),
        Tests::Own(_) => extract::own_tests(language, reply).ok_or_else(|| lacks("tests"))?,
    };

    // Elixir's tests may inspect any module, so their words are no guide to which one is meant.
    let guide = if language == Language::Elixir && tests.contains("Dyno.modules") {
        ""
    } else {
        &tests
    };

    let taken = extract::solution(language, reply, guide).ok_or_else(|| lacks("code"))?;
    let solution = code.prelude.as_ref().map_or(taken.clone(), |prelude| {
        extract::continued(language, prelude, &taken)
    });

    let tests = if matches!(code.tests, Tests::Own(_)) {
        extract::aimed_at(language, &tests, &taken)
    } else {
        tests
    };

    reading.extracted.get_or_insert(taken);

    let mut tally = Tally::new(language.declared(&tests));
    let mut spent = 0;
    let toolchain = bench.toolchain(language)?;
    while spent <= RESTARTS {
        let token = format!("{:032x}", rand::random::<u128>());
        let steps = launch::steps(toolchain, code, &solution, &tests, &token, &tally.started);
        let compiles_first = steps.len() > 1;
        let ran = killed::run(bench.sandbox()?, steps, reply)?;
        if compiles_first && ran.step == 0 {
            return Err(launch::compile_fault(&ran));
        }

        if !tally.hear(
            &ran,
            &token,
            code.seconds,
            matches!(code.tests, Tests::Given(_)),
        )? {
            break;
        }

        spent += if ran.limit.is_some() {
            COST_OF_A_LIMIT
        } else {
            1
        };
    }

    let (results, fault) = tally.conclude(matches!(code.tests, Tests::Own(_)));
    let passed = results.passed;
    let total = results.total;
    if total > 0 {
        reading.tests.get_or_insert(results);
    }

    match code.tests {
        Tests::Own(least) if total < least => {
            let reason = format!(
                "the reply has {}, and {least} are asked for",
                count(total, "test")
            );
            Err(Fault {
                share: passed as f64 / least as f64,
                ..fault.unwrap_or(Fault::wrong(reason))
            })
        }
        _ => fault.map_or(Ok(()), Err),
    }
}

/// The reply is on standard input and in `reply.txt`. Exit status 0 passes.
pub(super) fn command(bench: Bench, command: &Command, reply: &str) -> Judged {
    let files = command
        .files
        .iter()
        .map(|(path, text)| (path.clone(), text.to_string()));

    let mut step = Step {
        command: ["/bin/sh", "-c", r#"exec "$@""#, "sh"]
            .into_iter()
            .map(str::to_owned)
            .chain(command.words.clone())
            .collect(),
        input: reply.to_owned(),
        files: files
            .chain([("reply.txt".to_owned(), reply.to_owned())])
            .collect(),
        seconds: command.seconds,
        ..Step::default()
    };

    for need in &bench.pack.needs {
        bench.needed(*need)?.equip(&mut step);
    }

    if let Some(language) = command.language() {
        let toolchain = bench.toolchain(language)?;
        toolchain.equip(&mut step);
        step.command[4] = toolchain.program.clone();
    }

    let ran = killed::run(bench.sandbox()?, vec![step], reply)?;
    let name = &command.words[0];
    match (ran.limit, ran.status) {
        (Some(limit), _) => Err(Fault::new(
            limit.into(),
            format!("`{name}` reached {}", limit.explain(command.seconds)),
        )),
        (_, Some(0)) => Ok(()),
        (_, status)
            if matches!(status, Some(126 | 127))
                || ["ModuleNotFoundError: No module named", "(LoadError)"]
                    .iter()
                    .any(|sign| ran.output.contains(sign) && !reply.contains(sign)) =>
        {
            Err(anyhow::anyhow!(
                "the check's command cannot run in the sandbox: {}",
                ending(&ran.output, 200)
            )
            .into())
        }
        _ => Err(Fault::wrong(format!(
            "`{name}` refused the reply: {}",
            ending(&ran.output, 300)
        ))),
    }
}
