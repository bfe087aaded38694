//! The checks of a case, as checked data. `score` gives them their meaning.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Files;
use super::code::{Code, Command};
use super::database::{Behaviour, DatabaseKind, Query};
use super::rubric::Rubric;
use crate::check::keys::texts;
use crate::check::{self, Keys, ReplyCheck};
use crate::digest;
use crate::input::Table;
use crate::lisp::Task;
use crate::record::Grader;
use crate::text::suggestion;

/// The kinds that need more than the reply. `check::KINDS` has the rest.
const RUN_KINDS: [&str; 13] = [
    "code",
    "compiles",
    "own_tests",
    "command",
    "rubric",
    "judge",
    "human",
    "sql_rows",
    "cql_rows",
    "sql_plan",
    "sql_behaviour",
    "cql_behaviour",
    "lisp",
];

/// A reply, turn by turn.
pub type Script = Vec<String>;

pub struct Checks {
    pub hash: Box<str>,
    pub reference: Option<Script>,
    pub accepts: Vec<Script>,
    pub rejects: Vec<Script>,
    pub list: Vec<Check>,
}

pub struct Check {
    pub kind: Kind,
    /// Breaking it leaves half marks.
    pub partial: bool,
    /// It judges only this non-blank line, counted from 1.
    pub line: Option<usize>,
    /// What holds when it passes, in words.
    pub name: Option<Box<str>>,
}

pub enum Kind {
    OfReply(Box<dyn ReplyCheck>),
    Code(Box<Code>),
    Command(Box<Command>),
    Rubric(Box<Rubric>),
    Rows(DatabaseKind, Box<Query>),
    Plan { query: Box<Query>, margin: f64 },
    Behaviour(DatabaseKind, Box<Behaviour>),

    Lisp(Box<Task>),
}

impl Kind {
    /// The server that it runs on.
    pub fn engine(&self) -> Option<DatabaseKind> {
        match self {
            Kind::Rows(engine, _) | Kind::Behaviour(engine, _) => Some(*engine),
            Kind::Plan { .. } => Some(DatabaseKind::Postgres),
            _ => None,
        }
    }
}

fn scripts(value: Value) -> Result<Vec<Script>> {
    let items = if let Value::Array(items) = value {
        items
    } else {
        vec![value]
    };
    items.into_iter().map(texts).collect()
}

fn known_kind(kind: String) -> Result<String> {
    let all = || check::KINDS.iter().map(|(name, _)| *name).chain(RUN_KINDS);
    ensure!(
        all().any(|known| known == kind),
        "unknown kind `{kind}`; {}",
        suggestion(&kind, all())
    );
    Ok(kind)
}

fn kind(table: &mut Table, name: Option<&str>, files: &mut Files) -> Result<Kind> {
    let kind = table.need_with("kind", known_kind)?;
    if let Some((_, read)) = check::KINDS.iter().find(|(known, _)| *known == kind) {
        return read(&mut Keys {
            table,
            name,
            read_file: &mut |path| files.read_shared(path),
        })
        .map(Kind::OfReply);
    }

    Ok(match kind.as_str() {
        name @ ("code" | "compiles" | "own_tests") => {
            Kind::Code(Box::new(Code::read(name, table, files)?))
        }
        "command" => Kind::Command(Box::new(Command::read(table, files)?)),

        "rubric" => Kind::Rubric(Box::new(Rubric::read(table, files)?)),
        "judge" => Kind::Rubric(Box::new(Rubric::read_single(table, Grader::Judge)?)),
        "human" => Kind::Rubric(Box::new(Rubric::read_single(table, Grader::Person)?)),
        "sql_rows" => Kind::Rows(
            DatabaseKind::Postgres,
            Box::new(Query::read(table, DatabaseKind::Postgres)?),
        ),
        "cql_rows" => Kind::Rows(
            DatabaseKind::Cassandra,
            Box::new(Query::read(table, DatabaseKind::Cassandra)?),
        ),
        "sql_plan" => Kind::Plan {
            query: Box::new(Query::read(table, DatabaseKind::Postgres)?),
            margin: table.need_with("margin", |share: f64| {
                (share > 0.0 && share < 1.0)
                    .then_some(share)
                    .context("use a share between 0 and 1")
            })?,
        },
        "sql_behaviour" => {
            Kind::Behaviour(DatabaseKind::Postgres, Box::new(Behaviour::read(table)?))
        }
        "cql_behaviour" => {
            Kind::Behaviour(DatabaseKind::Cassandra, Box::new(Behaviour::read(table)?))
        }

        "lisp" => Kind::Lisp(Box::new(super::lisp::read_task(table)?)),
        other => bail!("the kind `{other}` has no reader"),
    })
}

impl Check {
    pub(super) fn read(mut table: Table, files: &mut Files) -> Result<Check> {
        let name: Option<Box<str>> = table.take("name")?;
        let kind = kind(&mut table, name.as_deref(), files)?;
        let line = table
            .take::<std::num::NonZeroUsize>("line")?
            .map(usize::from);

        let partial = table.take("partial")?.unwrap_or(false);
        table.finish()?;
        Ok(Check {
            kind,
            partial,
            line,
            name,
        })
    }
}

impl Checks {
    pub fn read(files: &mut Files, path: &str) -> Result<Checks> {
        let text = files.read(path)?;
        let mut table = Table::parse(&text, &files.show(path))?;
        let reference = table
            .as_written("reference")
            .take_with("reference", texts)?;
        let accepts = table
            .as_written("accepts")
            .take_with("accepts", scripts)?
            .unwrap_or_default();
        let rejects = table
            .as_written("rejects")
            .take_with("rejects", scripts)?
            .unwrap_or_default();
        let tables = table.tables("check")?;
        table.finish()?;
        ensure!(
            !tables.is_empty(),
            table.error("this case has no check, so any reply would pass; add a [[check]] table")
        );
        let list = tables
            .into_iter()
            .map(|table| Check::read(table, files))
            .collect::<Result<Vec<_>>>()?;
        let many = |is: fn(&Kind) -> bool| list.iter().filter(|check| is(&check.kind)).count() > 1;
        ensure!(
            !many(|kind| matches!(kind, Kind::Rubric(_))),
            table.error("a case has one rubric or judge; make the others its criteria")
        );
        ensure!(
            !many(|kind| matches!(kind, Kind::Lisp(_))),
            table.error("a case has one `lisp` check")
        );

        let mut checks = Checks {
            hash: "".into(),
            reference,
            accepts,
            rejects,
            list,
        };

        let several = checks
            .reference
            .iter()
            .chain(&checks.accepts)
            .chain(&checks.rejects)
            .any(|turns| turns.len() != 1);

        ensure!(
            !several || checks.task().is_some(),
            table.error("only a case with a `lisp` check takes a list of turns; give one text")
        );
        let tests = checks.all().filter_map(|check| match &check.kind {
            Kind::Code(code) => code.tests.text(),
            _ => None,
        });
        checks.hash =
            digest::id(&(&text, checks.schemas().chain(tests).collect::<Vec<_>>())).into();
        Ok(checks)
    }

    pub fn rubric(&self) -> Option<&Rubric> {
        self.list.iter().find_map(|check| {
            if let Kind::Rubric(rubric) = &check.kind {
                Some(&**rubric)
            } else {
                None
            }
        })
    }

    pub fn task(&self) -> Option<&Task> {
        self.list.iter().find_map(|check| {
            if let Kind::Lisp(task) = &check.kind {
                Some(&**task)
            } else {
                None
            }
        })
    }

    /// With those inside a rubric.
    pub fn all(&self) -> impl Iterator<Item = &Check> {
        let criteria = self
            .rubric()
            .into_iter()
            .flat_map(|rubric| &rubric.criteria);
        self.list.iter().chain(
            criteria
                .flat_map(|criterion| &criterion.measures)
                .map(|measure| &measure.check),
        )
    }

    pub fn schemas(&self) -> impl Iterator<Item = &str> {
        self.list.iter().filter_map(|check| {
            if let Kind::OfReply(own) = &check.kind {
                own.schema()
            } else {
                None
            }
        })
    }
}
