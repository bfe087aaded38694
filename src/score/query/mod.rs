//! The checks that run a reply's SQL or CQL on a live server.

mod audit;
mod behaviour;
mod extract;
mod mutants;
mod rows;

use std::sync::LazyLock;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use regex::Regex;

use super::rig::Bench;
use crate::check::{Fault, Judged, Reading, require};
use crate::database::statements::{Statement, split};
use crate::database::{Refusal, Rows, Session, Value, View};
use crate::pack::database::{DatabaseKind, Query};
use crate::record::Cause;
use crate::text::{excerpt, join, percent};
pub(super) use audit::audit;
pub(super) use behaviour::check as behaviour;
use extract::squeezed;
use rows::{Closeness, difference};

/// A reply may take this many times as long as the known-good query, however busy the machine is.
const SLACK: f64 = 20.0;

/// Statements that models add out of habit. dyno manages transactions, settings and statistics itself.
const HABITS: [&str; 10] = [
    "BEGIN",
    "START",
    "COMMIT",
    "END",
    "ROLLBACK",
    "USE",
    "SET",
    "ANALYZE",
    "VACUUM",
    "CONSISTENCY",
];

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Fault {
        let cause = match &refusal {
            Refusal::Timeout(_) => Cause::Timeout,
            Refusal::TooLarge(_) => Cause::TooLarge,
            Refusal::Error { .. } => Cause::Query,
        };
        Fault::new(cause, format!("the statement failed: {refusal}"))
    }
}

fn closeness(query: &Query, engine: DatabaseKind) -> Closeness {
    Closeness {
        tolerance: query.tolerance,
        wholes: engine == DatabaseKind::Cassandra && query.tolerance > 1e-9,
    }
}

fn note(statements: &[Statement], reply: &str, reading: &mut Reading) {
    let text = join(
        statements
            .iter()
            .map(|statement| format!("{};", statement.text)),
        "\n",
    );

    reading.recovered |= text.trim_end_matches(';') != reply.trim_end_matches(';');
    reading.extracted.get_or_insert(text);
}

fn forbidden(statement: &Statement, allowed: &str) -> Fault {
    Fault::new(
        Cause::Forbidden,
        format!(
            "`{}` is not allowed: the answer is {allowed}",
            excerpt(&statement.text, 60)
        ),
    )
}

fn gold_text(query: &Query, engine: DatabaseKind) -> Result<String> {
    match split(&query.text, engine).as_slice() {
        [only] => Ok(only.text.clone()),
        _ => Err(anyhow!("the check's `query` must be one statement")),
    }
}

/// The known-good rows, and the seconds that a reply may take.
fn gold(session: &mut dyn Session, query: &Query, engine: DatabaseKind) -> Result<(Rows, f64)> {
    let begun = Instant::now();
    let rows = session.execute(&gold_text(query, engine)?, SLACK * query.seconds)?;
    let rows = rows.map_err(|refusal| anyhow!("the check's own query failed: {refusal}"))?;
    Ok((
        rows,
        query.seconds.max(SLACK * begun.elapsed().as_secs_f64()),
    ))
}

/// The answer is the last query, unless its columns show it to be an aside. Being right never picks one.
pub(super) fn rows(
    bench: Bench,
    engine: DatabaseKind,
    query: &Query,
    reply: &str,
    reading: &mut Reading,
) -> Judged {
    let blocks = extract::blocks(reply, engine);
    let statements = blocks.concat();
    let answers = extract::candidates(&statements);
    let beside = blocks.iter().filter(|block| {
        answers
            .first()
            .is_none_or(|answer| block.iter().any(|own| own.text == answer.text))
    });

    let is_harmful = |found: &&Statement| {
        !found.is_query()
            && !found.starts_with_any(&HABITS)
            && !found.starts_with_any(&["CREATE", "EXPLAIN"])
            && extract::is_statement(found)
    };

    if let Some(other) = beside.flatten().find(is_harmful) {
        return Err(forbidden(other, "one query"));
    }

    require(!answers.is_empty(), || {
        match statements
            .iter()
            .find(|found| !found.starts_with_any(&HABITS))
        {
            Some(other) => Fault::new(
                Cause::Query,
                format!("`{}` is not a query", excerpt(&other.text, 60)),
            ),
            None => Fault::new(Cause::Extraction, "the reply has no query".to_owned()),
        }
    })?;

    bench.with_server(|server| {
        // One transaction, so that now() is the same for all.
        let mut session = server.session(View::Data)?;
        let (expected, seconds) = gold(session.as_mut(), query, engine)?;
        let mut answer = answers[0];
        let mut found = session.execute(&answers[0].text, seconds)?;
        let fits = |rows: &Rows| {
            rows.first()
                .zip(expected.first())
                .is_none_or(|(a, b)| a.len() == b.len())
        };

        for earlier in answers.iter().skip(1).take(2) {
            if found.as_ref().is_ok_and(|rows| !fits(rows))
                && let Some(rows) = session.execute(&earlier.text, seconds)?.ok().filter(fits)
            {
                answer = earlier;
                found = Ok(rows);
            } else {
                break;
            }
        }

        note(std::slice::from_ref(answer), reply, reading);
        require(
            query.allow_filtering || !answer.has("ALLOW", "FILTERING"),
            || {
                Fault::new(
                    Cause::Forbidden,
                    "it uses ALLOW FILTERING, which this case does not call for".to_owned(),
                )
            },
        )?;

        difference(&expected, &found?, query.ordered, closeness(query, engine))
            .map_or(Ok(()), |how| Err(Fault::wrong(how)))
    })
}

fn explain(
    session: &mut dyn Session,
    query: &str,
    seconds: f64,
) -> Result<Result<serde_json::Value, Refusal>> {
    match session
        .execute(&format!("EXPLAIN (FORMAT JSON) {query}"), seconds)?
        .map(|rows| rows.concat().pop())
    {
        Ok(Some(Value::Json(mut plan))) => Ok(Ok(plan[0]["Plan"].take())),
        Ok(_) => Err(anyhow!("EXPLAIN gave no plan")),
        Err(refusal) => Ok(Err(refusal)),
    }
}

/// A LIMIT that the slow query lacks lowers the estimate and not the work, so the cost is that of what is below it.
fn cost(mut plan: &serde_json::Value, slow: &serde_json::Value) -> Result<f64> {
    let is_limit = |node: &serde_json::Value| node["Node Type"] == "Limit";
    while !is_limit(slow)
        && (is_limit(plan) || (plan["Node Type"] == "Subquery Scan" && is_limit(&plan["Plans"][0])))
    {
        let mut below = plan["Plans"].as_array().into_iter().flatten();
        plan = below
            .find(|node| node["Parent Relationship"] != "InitPlan")
            .context("the plan has nothing below its limit")?;
    }

    plan["Total Cost"].as_f64().context("EXPLAIN gave no cost")
}

/// Indexes come from anywhere in the reply. The rewrite is its last query that is not the slow one, or a part of it.
pub(super) fn plan(
    bench: Bench,
    query: &Query,
    margin: f64,
    reply: &str,
    reading: &mut Reading,
) -> Judged {
    static EXPLAIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\AEXPLAIN\s*(?:\([^)]*\)|(?:(?:ANALYZE|VERBOSE)\s+)*)\s*")
            .expect("a valid pattern")
    });
    static CONCURRENTLY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\s+CONCURRENTLY\b").expect("a valid pattern"));

    let engine = DatabaseKind::Postgres;
    let slow = gold_text(query, DatabaseKind::Postgres)?;
    let unexplained = |found: &Statement| split(&EXPLAIN.replace(&found.text, ""), engine);
    let statements = extract::without_undoing(
        extract::blocks(reply, engine)
            .concat()
            .iter()
            .flat_map(unexplained)
            .collect(),
    );

    let mut indexes = Vec::<Statement>::new();
    for found in &statements {
        if found.starts_with_any(&["CREATE INDEX", "CREATE UNIQUE INDEX", "DROP INDEX"]) {
            let index = Statement {
                text: CONCURRENTLY.replace(&found.text, "").into_owned(),
                ..found.clone()
            };

            // Of two indexes with one name, the later is meant.
            let name = |index: &Statement| {
                index
                    .words
                    .iter()
                    .take_while(|word| *word != "ON")
                    .last()
                    .filter(|name| !["INDEX", "CONCURRENTLY"].contains(&name.as_str()))
                    .cloned()
            };

            indexes.retain(|earlier| {
                earlier.starts_with("DROP")
                    || name(earlier).is_none()
                    || name(earlier) != name(&index)
            });
            indexes.push(index);
        } else if !found.is_query()
            && !found.starts_with_any(&HABITS)
            && !found.starts_with("CREATE TABLE")
            && extract::is_statement(found)
        {
            return Err(forbidden(found, "indexes, a rewritten query, or both"));
        }
    }

    let is_new = |found: &&Statement| {
        let own = squeezed(&found.text);
        let old = squeezed(&slow);
        own != old
            && !old.contains(&format!("({own})"))
            && !own.contains("...")
            && !extract::looks_at_catalogue(found)
    };

    let rewrite = extract::candidates(&statements)
        .into_iter()
        .find(is_new)
        .cloned();
    let fix: Vec<Statement> = indexes.iter().chain(&rewrite).cloned().collect();

    if fix.is_empty() && squeezed(reply).contains(&squeezed(&slow)) {
        return Err(Fault::new(
            Cause::Slow,
            "the reply only repeats the slow query".to_owned(),
        ));
    }

    require(!fix.is_empty(), || {
        Fault::new(
            Cause::Extraction,
            "the reply has no index and no rewritten query".to_owned(),
        )
    })?;

    note(&fix, reply, reading);
    bench.with_server(|server| {
        let mut session = server.session(View::Tuning)?;
        let (expected, seconds) = gold(session.as_mut(), query, engine)?;
        let plan_before = explain(session.as_mut(), &slow, seconds)?
            .map_err(|refusal| anyhow!("the check's own query failed: {refusal}"))?;
        for index in &indexes {
            session.execute(&index.text, 4.0 * seconds)??;
        }

        session.execute("SET TRANSACTION READ ONLY", seconds)??;
        if let Some((test, meaning)) = &query.holds {
            let found = session.execute(test, seconds)?;
            let found =
                found.map_err(|refusal| anyhow!("the check's `holds` failed: {refusal}"))?;
            require(matches!(found.concat()[..], [Value::Bool(true)]), || {
                Fault::wrong(format!("this does not hold: {meaning}"))
            })?;
        }

        let fixed = rewrite.as_ref().map_or(&slow, |rewrite| &rewrite.text);

        // The plan comes first: running the query could change the planner's settings.

        let before = cost(&plan_before, &plan_before)?;
        let plan_after = explain(session.as_mut(), fixed, seconds)??;
        let after = cost(&plan_after, &plan_before)?;
        if let Some(how) = difference(
            &expected,
            &session.execute(fixed, seconds)??,
            query.ordered,
            closeness(query, engine),
        ) {
            return Err(Fault::wrong(format!("the fix changes the result: {how}")));
        }

        require(after <= before * (1.0 - margin), || {
            Fault::new(
                Cause::Slow,
                format!(
                    "the cost goes from {before:.0} to {after:.0}, and must fall by {}",
                    percent(margin)
                ),
            )
        })
    })
}
