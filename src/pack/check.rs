//! The checks of a case, as checked data. `score` gives them their meaning.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Files;
use super::code::{Code, Command};
use super::database::{Behaviour, DatabaseKind, Query};
use super::rubric::Rubric;
use crate::check::choice::Choice;
use crate::check::keys::texts;
use crate::check::label::Labels;
use crate::check::{self, Expected, Keys, ReplyCheck};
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
    /// The case's own, and then the pack's.
    pub list: Vec<Arc<Check>>,
}

/// What `pack.toml` says for the checks of all its cases.
pub struct Shared {
    checks: Vec<Arc<Check>>,
    labels: Option<Arc<Labels>>,
    /// Of both; None if there is neither.
    hash: Option<String>,
}

impl Shared {
    /// `text` is what `table` was parsed from.
    pub(super) fn read(table: &mut Table, text: &str, files: &mut Files) -> Result<Shared> {
        let labels = table
            .as_written("labels")
            .take_with("labels", Labels::read)?;
        let checks = read_all(table.tables("check")?, files, labels.as_ref())?;

        let written: toml::Table = text.parse()?;
        let parts = ["check", "labels"].map(|key| written.get(key).map(toml::Value::to_string));
        let hash = parts
            .iter()
            .any(Option::is_some)
            .then(|| digest::id(&parts));
        Ok(Shared {
            checks,
            labels,
            hash,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.checks.is_empty()
    }
}

fn read_all(
    tables: Vec<Table>,
    files: &mut Files,
    labels: Option<&Arc<Labels>>,
) -> Result<Vec<Arc<Check>>> {
    let checks = tables
        .into_iter()
        .map(|table| Check::read(table, files, labels));
    checks.map(|check| check.map(Arc::new)).collect()
}

pub struct Check {
    pub kind: Kind,
    /// Breaking it leaves half marks.
    pub partial: bool,
    /// It judges only this non-blank line, counted from 1.
    pub line: Option<usize>,
    /// It judges only the text of this JSON field.
    pub part: Option<String>,
    /// A reply that lacks the part meets it.
    pub is_optional: bool,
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

fn kind(
    table: &mut Table,
    name: Option<&str>,
    files: &mut Files,
    labels: Option<&Arc<Labels>>,
) -> Result<Kind> {
    let kind = table.need_with("kind", known_kind)?;
    if let Some((_, read)) = check::KINDS.iter().find(|(known, _)| *known == kind) {
        return read(&mut Keys {
            table,
            name,
            labels,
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
            query: Box::new(Query::read_for_plan(table)?),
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
    pub(super) fn read(
        mut table: Table,
        files: &mut Files,
        labels: Option<&Arc<Labels>>,
    ) -> Result<Check> {
        let name: Option<Box<str>> = table.take("name")?;
        let kind = kind(&mut table, name.as_deref(), files, labels)?;
        let line = table
            .take::<std::num::NonZeroUsize>("line")?
            .map(usize::from);

        let part = table.take_with("part", |path: String| {
            ensure!(
                path.starts_with('/'),
                "a path starts with a slash, as in /{path}"
            );
            Ok(path)
        })?;
        let is_optional = part.is_some() && table.take("optional")?.unwrap_or(false);
        let partial = table.take("partial")?.unwrap_or(false);
        table.finish()?;
        Ok(Check {
            kind,
            partial,
            line,
            part,
            is_optional,
            name,
        })
    }
}

impl Checks {
    /// A case with no checks of its own needs no file.
    pub fn read(files: &mut Files, path: &str, shared: &Shared) -> Result<Checks> {
        let mut text = if files.has(path) {
            files.read(path)?
        } else {
            String::new()
        };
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
            !tables.is_empty() || !shared.is_empty(),
            table.error("this case has no check, so any reply would pass; add a [[check]] table")
        );

        let mut list = read_all(tables, files, shared.labels.as_ref())?;
        list.extend(shared.checks.iter().cloned());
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
        text.extend(shared.hash.as_deref());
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
        self.list.iter().map(Arc::as_ref).chain(
            criteria
                .flat_map(|criterion| &criterion.measures)
                .map(|measure| &measure.check),
        )
    }

    /// Those that need nothing but the reply.
    pub fn of_reply(&self) -> impl Iterator<Item = &dyn ReplyCheck> {
        self.list.iter().filter_map(|check| match &check.kind {
            Kind::OfReply(own) => Some(own.as_ref()),
            _ => None,
        })
    }

    /// The label and the fields that the report counts apart.
    pub fn expected(&self) -> impl Iterator<Item = Expected<'_>> {
        self.of_reply().flat_map(ReplyCheck::expected)
    }

    pub fn choice(&self) -> Option<&Choice> {
        self.of_reply().find_map(ReplyCheck::choice)
    }

    /// Their ids.
    pub fn instructions(&self) -> Vec<&str> {
        self.of_reply().flat_map(ReplyCheck::instructions).collect()
    }

    pub fn schemas(&self) -> impl Iterator<Item = &str> {
        self.of_reply().filter_map(ReplyCheck::schema)
    }
}
