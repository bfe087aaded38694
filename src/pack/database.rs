//! A pack's database, and the checks that use it, as data.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

use super::{Files, code};
use crate::check::keys::{entries, pattern};
use crate::input::Table;
use crate::words::words;

words!(DatabaseKind { Postgres = "postgres", Cassandra = "cassandra" });

#[derive(Serialize)]
pub struct Database {
    pub engine: DatabaseKind,
    /// Each file's name in messages, and its text.
    #[serde(skip)]
    pub setup: Vec<(String, Arc<str>)>,
    /// The name that prompts use.
    pub keyspace: Option<String>,
    pub rows: Vec<Generated>,
}

/// Rows that a template makes.
#[derive(Serialize)]
pub struct Generated {
    #[serde(skip)]
    pub place: String,
    pub table: String,
    pub count: u64,
    /// The scale leaves its count alone.
    pub fixed: bool,
    pub json: String,
}

/// A known-good query.
pub struct Query {
    pub text: String,
    pub ordered: bool,
    pub tolerance: f64,
    pub allow_filtering: bool,
    /// The labels of mutants that mean the same as it does.
    pub allowed_mutants: Vec<String>,
    /// A query that must give true once a reply's indexes are built, and what that means.
    pub holds: Option<(String, String)>,
    pub seconds: f64,
}

pub struct Behaviour {
    pub setup: String,
    /// Names for statements of the reply, each with the pattern that finds it.
    pub statements: Vec<(String, String)>,
    pub tests: Vec<Test>,
    pub seconds: f64,
}

pub struct Test {
    pub name: String,
    pub run: String,
    pub rows: Option<Vec<Vec<Value>>>,
    pub error: Option<String>,
}

fn identifier(name: String) -> Result<String> {
    let valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(valid, "use only letters, digits and _");
    Ok(name)
}

fn statement(text: String) -> Result<String> {
    ensure!(!text.trim().is_empty(), "it is empty; write the statement");
    Ok(text)
}

impl Database {
    pub(super) fn read(mut table: Table, files: &mut Files) -> Result<Database> {
        let engine = table.need_with("engine", |name: String| {
            match name.to_lowercase().as_str() {
                "postgres" | "postgresql" => Ok(DatabaseKind::Postgres),
                "cassandra" => Ok(DatabaseKind::Cassandra),
                _ => bail!("unknown engine `{name}`; use postgres or cassandra"),
            }
        })?;

        let read = |paths: Value| {
            let paths: Vec<String> = serde_json::from_value(if paths.is_string() {
                vec![paths].into()
            } else {
                paths
            })?;
            paths
                .iter()
                .map(|path| Ok((files.show(path), files.read_shared(path)?)))
                .collect()
        };

        let setup = table.take_with("setup", read)?.unwrap_or_default();
        let keyspace = table.take_with("keyspace", identifier)?;
        let mut rows = Vec::new();
        for mut table in table.tables("rows")? {
            ensure!(
                engine == DatabaseKind::Cassandra,
                table.error("`rows` is for Cassandra; use generate_series in `setup`")
            );

            rows.push(Generated {
                place: table.place("json"),
                table: table.need_with("table", identifier)?,
                count: table.need("count")?,
                fixed: table.take("fixed")?.unwrap_or(false),
                json: table.need("json")?,
            });

            table.finish()?;
        }

        table.finish()?;
        Ok(Database {
            engine,
            setup,
            keyspace,
            rows,
        })
    }
}

impl Query {
    pub(super) fn read(table: &mut Table, engine: DatabaseKind) -> Result<Query> {
        let tolerance = |n: f64| {
            (0.0..1.0)
                .contains(&n)
                .then_some(n)
                .context("it is relative, so use 0 to below 1")
        };

        Ok(Query {
            text: table.need_with("query", statement)?,
            ordered: table.take("ordered")?.unwrap_or(false),
            tolerance: table.take_with("tolerance", tolerance)?.unwrap_or(1e-9),
            allow_filtering: engine == DatabaseKind::Postgres
                || table.take("allow_filtering")?.unwrap_or(false),
            allowed_mutants: table.take("allow_mutants")?.unwrap_or_default(),
            holds: None,
            seconds: code::seconds(table)?,
        })
    }

    pub(super) fn read_for_plan(table: &mut Table) -> Result<Query> {
        let holds = match table.take_with("holds", statement)? {
            Some(query) => Some((query, table.need("holds_means")?)),
            None => None,
        };
        Ok(Query {
            holds,
            ..Query::read(table, DatabaseKind::Postgres)?
        })
    }
}

impl Behaviour {
    pub(super) fn read(table: &mut Table) -> Result<Behaviour> {
        let mut tests = Vec::new();
        for mut table in table.tables("test")? {
            let name = table.need("name")?;
            let run = table.need_with("run", statement)?;
            let test = Test {
                name,
                run,
                rows: table.take("rows")?,
                error: table.take_text("error")?,
            };

            table.finish()?;
            ensure!(
                test.rows.is_none() || test.error.is_none(),
                table.error("give `rows` or `error`, not both")
            );
            tests.push(test);
        }

        Ok(Behaviour {
            tests: table.required("test", Some(tests).filter(|tests| !tests.is_empty()))?,
            setup: table.take("setup")?.unwrap_or_default(),
            statements: entries(table, "statements", pattern)?,
            seconds: code::seconds(table)?,
        })
    }
}
