//! What makes a known-good query, or its data, unfit to judge by.

use std::sync::LazyLock;
use std::time::Instant;

use anyhow::Result;
use regex::Regex;

use super::rows::difference;
use super::{closeness, gold, gold_text, mutants};
use crate::database::{Server, View};
use crate::pack::database::{DatabaseKind, Query};

/// A mutant that takes this many times as long as its original, and a second more, is taken to differ from it.
const PATIENCE: f64 = 5.0;

fn unsound(server: &mut dyn Server, engine: DatabaseKind, query: &Query) -> Result<Option<String>> {
    static CUT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(?:LIMIT\s+(\d+)|FETCH\s+(?:FIRST|NEXT)\s+(\d+)\s+ROWS?\s+ONLY)\s*\z")
            .expect("a valid pattern")
    });

    let (expected, seconds) = gold(server.session(View::Data)?.as_mut(), query, engine)?;
    if expected.is_empty() {
        return Ok(Some(
            "the check's query gives no rows, so any empty result would pass".to_owned(),
        ));
    } else if engine == DatabaseKind::Cassandra {
        return Ok(None);
    }

    let text = gold_text(query, engine)?;
    let tied = CUT.replace(&text, "FETCH FIRST ${1}${2} ROWS WITH TIES");
    if tied != text
        && server
            .session(View::Data)?
            .execute(&tied, seconds)?
            .is_ok_and(|rows| rows.len() > expected.len())
    {
        return Ok(Some(
            "the check's query has ties at its LIMIT, so other rows would be as right; add a tie-break".to_owned(),
        ));
    }

    let (reversed, _) = gold(server.session(View::Reversed)?.as_mut(), query, engine)?;
    Ok(difference(&expected, &reversed, query.ordered, closeness(query, engine)).map(|how| {
        format!(
            "the check's query has ties or no fixed result: with the rows stored in reverse, {how}; add a tie-break"
        )
    }))
}

fn survivors(server: &mut dyn Server, query: &Query) -> Result<Vec<String>> {
    let engine = DatabaseKind::Postgres;
    let begun = Instant::now();
    let (expected, _) = gold(server.session(View::Data)?.as_mut(), query, engine)?;
    let seconds = 1.0 + PATIENCE * begun.elapsed().as_secs_f64();

    let mut problems = Vec::new();
    for mutant in mutants::of(&gold_text(query, engine)?, query.ordered) {
        if query.allowed_mutants.contains(&mutant.label) {
            continue;
        }

        let rows = server
            .session(View::Data)?
            .execute(&mutant.query, seconds)?;
        if rows.is_ok_and(|rows| {
            difference(&expected, &rows, query.ordered, closeness(query, engine)).is_none()
        }) {
            problems.push(format!(
                "a mutant of the query survives, with {}; add rows that show the bug, or if it is none, \
                 list \"{}\" in `allow_mutants`",
                mutant.change, mutant.label
            ));
        }
    }
    Ok(problems)
}

pub fn audit(server: &mut dyn Server, engine: DatabaseKind, query: &Query) -> Result<Vec<String>> {
    match (unsound(server, engine, query)?, engine) {
        (Some(problem), _) => Ok(vec![problem]),
        (None, DatabaseKind::Postgres) => survivors(server, query),
        (None, DatabaseKind::Cassandra) => Ok(Vec::new()),
    }
}
