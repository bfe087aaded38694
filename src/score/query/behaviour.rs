//! Builds what a reply describes in an empty database, and tries it.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};

use super::rows::{Closeness, shown};
use super::{extract, note};
use crate::check::keys::matches;
use crate::check::{Fault, Judged, Reading, require};
use crate::database::statements::{Statement, replace_pairs, split, tokens};
use crate::database::{Refusal, Rows, Session, Value};
use crate::pack::database::{Behaviour, DatabaseKind, Test};
use crate::record::Cause;
use crate::record::TestResults;
use crate::score::rig::Bench;
use crate::text::{count, excerpt, plain};

/// More schema changes than this would take Cassandra minutes.
const MOST_STATEMENTS: usize = 60;
/// Usage examples, whose rows would disturb the tests, and transactions, which dyno leaves out.
const SKIPPED: [&str; 15] = [
    "SELECT", "WITH", "CALL", "EXPLAIN", "SHOW", "INSERT", "UPDATE", "DELETE", "SET", "RESET",
    "BEGIN", "START", "COMMIT", "END", "ROLLBACK",
];

/// The reply's statements that tests call by name.
type Named<'a> = HashMap<&'a str, &'a Statement>;

/// Reads `@name a=1, b='x'`, and gives that statement with its markers filled.
fn call(text: &str, named: &Named, engine: DatabaseKind) -> Result<String, Fault> {
    let (name, rest) = text[1..]
        .split_once(char::is_whitespace)
        .unwrap_or((&text[1..], ""));
    let statement = named
        .get(name)
        .ok_or_else(|| Fault::wrong(format!("the reply has no statement that fits `{name}`")))?;
    let mut cuts = vec![0];
    let mut depth = 0;

    for (_, span) in tokens(rest, engine) {
        match &rest[span.clone()] {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            "," if depth == 0 => cuts.push(span.end),
            _ => {}
        }
    }

    cuts.push(rest.len());
    let parts = cuts
        .windows(2)
        .filter_map(|cut| rest[cut[0]..cut[1]].trim_end_matches(',').split_once('='));
    let values: HashMap<String, &str> = parts
        .map(|(marker, value)| (marker.trim().to_lowercase(), value.trim()))
        .collect();

    let fill = |sign: &str, word: &str| {
        values
            .get(&word.to_lowercase())
            .filter(|_| sign == ":")
            .map(|value| format!(" {value}"))
    };

    Ok(replace_pairs(&statement.text, engine, fill))
}

/// Whether a cell is what a test's file says, which has only TOML's types to say it in.
fn fits(expected: &serde_json::Value, found: &Value) -> bool {
    let text = plain(expected);
    let closeness = Closeness {
        tolerance: 1e-9,
        wholes: false,
    };

    match found {
        Value::Null => text == "NULL",
        Value::Bool(flag) => text == flag.to_string() || text == flag.to_string()[..1],
        Value::Whole(_) | Value::Real(_) => closeness.same(&Value::number(&text), found),
        Value::Text(own) => [
            own.clone(),
            format!("{own} 00:00:00"),
            format!("{own} 00:00:00+00"),
            format!("{own}+00"),
        ]
        .contains(&text),
        Value::Json(own) => {
            own == expected
                || [text.replace('{', "[").replace('}', "]"), text]
                    .into_iter()
                    .any(|text| closeness.same(&Value::Text(text), found))
        }
    }
}

fn compare(expected: &[Vec<serde_json::Value>], found: &Rows) -> Judged {
    require(expected.len() == found.len(), || {
        Fault::wrong(format!(
            "it gives {}, and the test expects {}",
            count(found.len(), "row"),
            expected.len()
        ))
    })?;

    expected
        .iter()
        .zip(found)
        .try_for_each(|(expected, found)| {
            require(
                expected.len() <= found.len()
                    && expected.iter().zip(found).all(|(a, b)| fits(a, b)),
                || {
                    Fault::wrong(format!(
                        "it gives {}, and the test expects {}",
                        shown(found),
                        excerpt(&serde_json::json!(expected).to_string(), 140)
                    ))
                },
            )
        })
}

fn run_test(
    session: &mut dyn Session,
    test: &Test,
    script: &str,
    named: &Named,
    engine: DatabaseKind,
    seconds: f64,
) -> Judged {
    let mut last = Ok(Rows::new());
    for statement in split(script, engine) {
        last?;
        let text = if statement.text.starts_with('@') {
            call(&statement.text, named, engine)?
        } else {
            statement.text
        };
        last = session.execute(&text, seconds)?;
    }

    match (last, &test.error) {
        (Err(Refusal::Error { code, message }), Some(wanted))
            if code.starts_with(wanted)
                || message.to_lowercase().contains(&wanted.to_lowercase()) =>
        {
            Ok(())
        }
        (Err(refusal), _) => Err(refusal.into()),
        (Ok(_), Some(_)) => Err(Fault::wrong(
            "the statement worked, and should have been refused".to_owned(),
        )),
        (Ok(found), None) => test
            .rows
            .as_ref()
            .map_or(Ok(()), |expected| compare(expected, &found)),
    }
}

/// Runs the setup and the reply. A statement that fails does not stop the rest, as in psql and cqlsh;
/// the first such failure is given back, to explain any tests that then fail.
fn build(
    session: &mut dyn Session,
    behaviour: &Behaviour,
    own: &[&Statement],
    engine: DatabaseKind,
) -> Result<Option<Fault>, Fault> {
    for statement in split(&behaviour.setup, engine) {
        let ran = session
            .execute(&statement.text, 4.0 * behaviour.seconds)
            .context("the check's own setup failed")?;
        ran.map_err(|refusal| anyhow!("the check's own setup failed: {refusal}"))?;
    }

    let mut first = None;
    let begun = Instant::now();
    for statement in own {
        match session.execute(&statement.text, behaviour.seconds)? {
            Ok(_) => {}
            Err(refusal @ Refusal::Error { .. }) => {
                first.get_or_insert(Fault::new(
                    Cause::Query,
                    format!("`{}` failed: {refusal}", excerpt(&statement.text, 50)),
                ));
            }
            Err(limit) => return Err(limit.into()),
        }

        if engine == DatabaseKind::Postgres
            && begun.elapsed().as_secs_f64() > 2.0 * behaviour.seconds
        {
            return Err(Refusal::Timeout(2.0 * behaviour.seconds).into());
        }
    }

    Ok(first)
}

pub fn check(
    bench: Bench,
    engine: DatabaseKind,
    behaviour: &Behaviour,
    reply: &str,
    reading: &mut Reading,
) -> Judged {
    let statements = extract::without_undoing(extract::blocks(reply, engine).concat());
    require(!statements.is_empty(), || {
        Fault::new(Cause::Extraction, "the reply has no statement".to_owned())
    })?;
    note(&statements, reply, reading);

    // A usage example has values where the statement that is meant has markers.
    let has_markers =
        |found: &Statement| crate::text::pattern!(r"[\s(,=]:[A-Za-z]").is_match(&found.text);
    let find = |pattern: &str| {
        let fitting = || {
            statements
                .iter()
                .filter(|found| matches(pattern, &found.text))
        };
        fitting()
            .rfind(|found| has_markers(found))
            .or(fitting().next())
    };

    let named: Named = behaviour
        .statements
        .iter()
        .filter_map(|(name, pattern)| Some((name.as_str(), find(pattern)?)))
        .collect();

    let is_named = |found: &Statement| {
        behaviour
            .statements
            .iter()
            .any(|(_, pattern)| matches(pattern, &found.text))
    };

    let own: Vec<&Statement> = statements
        .iter()
        .filter(|found| !found.starts_with_any(&SKIPPED) && !is_named(found))
        .collect();

    require(own.len() <= MOST_STATEMENTS, || {
        Fault::new(
            Cause::TooLarge,
            format!("the reply has more than {MOST_STATEMENTS} statements"),
        )
    })?;

    bench.with_server(|server| {
        let mut shop = server.workshop()?;
        let mut first = build(shop.builder()?.as_mut(), behaviour, &own, engine)?;
        let keyspace = shop.name().to_owned();
        let mut failed = Vec::new();

        for test in &behaviour.tests {
            let script = test.run.replace("{{keyspace}}", &keyspace);
            match run_test(
                shop.tester()?.as_mut(),
                test,
                &script,
                &named,
                engine,
                behaviour.seconds,
            ) {
                Ok(()) => {}
                Err(fault) if fault.is_harness() => return Err(fault),
                Err(fault) => {
                    first.get_or_insert(Fault {
                        reason: format!("{}: {}", test.name, fault.reason),
                        ..fault
                    });
                    failed.push(test.name.clone());
                }
            }
        }

        let results = TestResults {
            passed: behaviour.tests.len() - failed.len(),
            total: behaviour.tests.len(),
            failed,
        };
        let fault = first
            .filter(|_| !results.failed.is_empty())
            .map(|fault| fault.among(&results));
        reading.tests.get_or_insert(results);
        fault.map_or(Ok(()), Err)
    })
}
