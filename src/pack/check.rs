//! The checks of a case, as checked data. `score` gives them their meaning.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::Files;
use super::code::{Code, Command};
use super::database::{Behaviour, Diagnosis, Engine, Query};
use super::forms::{self, Number, Schedule};
use super::rubric::Rubric;
use crate::digest;
use crate::input::Table;
use crate::lisp::Task;
use crate::record::{Grader, words};
use crate::text::{plain, suggestion};

const KINDS: [&str; 26] = [
    "exact",
    "contains",
    "forbids",
    "regex",
    "number",
    "length",
    "keywords",
    "json",
    "json_fields",
    "cron",
    "sed",
    "code",
    "compiles",
    "own_tests",
    "command",
    "finished",
    "rubric",
    "judge",
    "human",
    "sql_rows",
    "cql_rows",
    "sql_plan",
    "sql_behaviour",
    "cql_behaviour",
    "diagnosis",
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

words!(Unit { Words = "words", Sentences = "sentences", Lines = "lines" });

/// Patterns and schemas are held as text, since a large pack could not hold them all compiled.
pub enum Kind {
    Exact { value: String, ignore_case: bool },
    Contains { values: Vec<String>, ignore_case: bool },
    Forbids { values: Vec<String>, ignore_case: bool },
    Regex(String),
    Number { value: Number, tolerance: f64 },
    Length { unit: Unit, min: usize, max: usize },
    Keywords { groups: Vec<Vec<String>>, none: Vec<String> },
    Json { schema: Option<Arc<str>>, equals: Option<Box<Value>>, recover: bool },
    JsonFields { fields: Vec<(String, Rule)>, recover: bool },
    Cron(Schedule),
    Sed { input: String, output: String },
    Code(Box<Code>),
    Command(Box<Command>),
    Finished,
    Rubric(Box<Rubric>),
    Rows(Engine, Box<Query>),
    Plan { query: Box<Query>, margin: f64 },
    Behaviour(Engine, Box<Behaviour>),
    Diagnosis(Box<Diagnosis>),
    Lisp(Box<Task>),
}

impl Kind {
    /// The server that it runs on.
    pub fn engine(&self) -> Option<Engine> {
        match self {
            Kind::Rows(engine, _) | Kind::Behaviour(engine, _) => Some(*engine),
            Kind::Plan { .. } => Some(Engine::Postgres),
            _ => None,
        }
    }
}

pub enum Rule {
    Equals(Value),
    Text(String),
    OneOf(Vec<Value>),
    Set(Vec<Value>),
    Date(jiff::civil::Date),
    Cents(i128),
    SumOf(String),
    Keywords(Vec<Vec<String>>),
    Forbids(Vec<String>),
    Pattern(String),
    Words([usize; 2]),
}

fn texts(value: Value) -> Result<Vec<String>> {
    let items = if let Value::Array(items) = value { items } else { vec![value] };
    items
        .iter()
        .map(|item| {
            if item.is_array() || item.is_object() { Err(anyhow!("expected a list of texts")) } else { Ok(plain(item)) }
        })
        .collect()
}

fn scripts(value: Value) -> Result<Vec<Script>> {
    let items = if let Value::Array(items) = value { items } else { vec![value] };
    items.into_iter().map(texts).collect()
}

/// An empty list or an empty text would pass, or fail, every reply.
fn terms(value: Value) -> Result<Vec<String>> {
    Some(texts(value)?)
        .filter(|terms| !terms.is_empty() && terms.iter().all(|term| !term.is_empty()))
        .context("give at least one text, and no empty one")
}

pub(super) fn groups(groups: Vec<Value>) -> Result<Vec<Vec<String>>> {
    ensure!(!groups.is_empty(), "give at least one group");
    groups.into_iter().map(terms).collect()
}

pub(super) fn pattern(pattern: String) -> Result<String> {
    ensure!(!pattern.is_empty(), "an empty pattern would match every reply");
    regex::Regex::new(&pattern).map_err(|error| {
        anyhow!("{}", error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned())
    })?;
    Ok(pattern)
}

fn pointer(path: String) -> Result<String> {
    ensure!(path.is_empty() || path.starts_with('/'), "a path starts with a slash, as in /{path}");
    Ok(path)
}

fn schema(value: Value, files: &mut Files) -> Result<Arc<str>> {
    let text: Arc<str> = match value {
        Value::String(path) if path.ends_with(".json") => files.read_shared(&path)?,
        other => plain(&other).into(),
    };
    let parsed: Value =
        serde_json::from_str(&text).context("expected a table, JSON text, or the path of a .json file")?;
    jsonschema::validator_for(&parsed).map_err(|error| anyhow!("this is not a usable JSON Schema: {error}"))?;
    Ok(text)
}

/// A TOML value, or JSON text for an object or an array, which may hold a null.
pub(super) fn json_value(value: Value) -> Result<Value> {
    match &value {
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            serde_json::from_str(text).context("this is not valid JSON")
        }
        _ => Ok(value),
    }
}

fn field(mut table: Table) -> Result<(String, Rule)> {
    let path = table.need_with("path", pointer)?;
    let rules = [
        table.take_with("equals", json_value)?.map(Rule::Equals),
        table.take_text("text")?.map(Rule::Text),
        table.take("one_of")?.map(Rule::OneOf),
        table.take("set")?.map(Rule::Set),
        table
            .take_with("date", |text: String| forms::date(&text).context("write the date as 2031-03-04"))?
            .map(Rule::Date),
        table
            .take_with("money", |amount: Value| forms::cents(&amount).context("write the amount as 1204.50"))?
            .map(Rule::Cents),
        table.take_with("sum_of", pointer)?.map(Rule::SumOf),
        table.as_written("keywords").take_with("keywords", groups)?.map(Rule::Keywords),
        table.as_written("forbids").take_with("forbids", terms)?.map(Rule::Forbids),
        table.take_with("pattern", pattern)?.map(Rule::Pattern),
        table.take("words")?.map(Rule::Words),
    ];
    table.finish()?;
    let mut given = rules.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some(rule), None) => Ok((path, rule)),
        _ => Err(table.error("a field takes one rule, such as `equals`; repeat the field for another")),
    }
}

fn kind(table: &mut Table, files: &mut Files) -> Result<Kind> {
    let known = |kind: String| {
        KINDS
            .into_iter()
            .find(|known| *known == kind)
            .with_context(|| format!("unknown kind `{kind}`; {}", suggestion(&kind, KINDS)))
    };
    let flag = |table: &mut Table, key: &str| table.take(key).map(|flag| flag.unwrap_or(false));
    let text = |table: &mut Table, key: &str| table.take_text(key).and_then(|value| table.required(key, value));
    Ok(match table.need_with("kind", known)? {
        "exact" => Kind::Exact { value: text(table, "value")?, ignore_case: flag(table, "ignore_case")? },
        "contains" => Kind::Contains {
            values: table.as_written("values").need_with("values", terms)?,
            ignore_case: flag(table, "ignore_case")?,
        },
        "forbids" => Kind::Forbids {
            values: table.as_written("values").need_with("values", terms)?,
            ignore_case: flag(table, "ignore_case")?,
        },
        "regex" => Kind::Regex(table.need_with("pattern", pattern)?),
        "number" => Kind::Number {
            value: table
                .need_with("value", |value: Value| Number::whole_text(&plain(&value)).context("expected a number"))?,
            tolerance: table
                .take_with("tolerance", |n: f64| (n >= 0.0).then_some(n).context("it cannot be negative"))?
                .unwrap_or(0.0),
        },
        "length" => {
            let (unit, min, max) = (table.need("unit")?, table.take("min")?, table.take("max")?);
            table.required("max", min.or(max))?;
            let (min, max) = (min.unwrap_or(0), max.unwrap_or(usize::MAX));
            ensure!(min <= max, table.error("`min` is above `max`"));
            Kind::Length { unit, min, max }
        }
        "keywords" => {
            let (groups, none) = (
                table.as_written("groups").take_with("groups", groups)?,
                table.as_written("none").take_with("none", terms)?,
            );
            table.required("groups", (groups.is_some() || none.is_some()).then_some(()))?;
            Kind::Keywords { groups: groups.unwrap_or_default(), none: none.unwrap_or_default() }
        }
        "json" => Kind::Json {
            schema: table.take_with("schema", |value| schema(value, files))?,
            equals: table.take_with("equals", json_value)?.map(Box::new),
            recover: flag(table, "recover")?,
        },
        "json_fields" => {
            let fields = table.tables("field")?.into_iter().map(field).collect::<Result<Vec<_>>>()?;
            Kind::JsonFields {
                fields: table.required("field", Some(fields).filter(|fields| !fields.is_empty()))?,
                recover: flag(table, "recover")?,
            }
        }
        "cron" => Kind::Cron(
            table.need_with("value", |text: String| Schedule::parse(&text).context("expected five cron fields"))?,
        ),
        "sed" => Kind::Sed { input: text(table, "input")?, output: text(table, "output")? },
        name @ ("code" | "compiles" | "own_tests") => Kind::Code(Box::new(Code::read(name, table, files)?)),
        "command" => Kind::Command(Box::new(Command::read(table, files)?)),
        "finished" => Kind::Finished,
        "rubric" => Kind::Rubric(Box::new(Rubric::read(table, files)?)),
        "judge" => Kind::Rubric(Box::new(Rubric::read_single(table, Grader::Judge)?)),
        "human" => Kind::Rubric(Box::new(Rubric::read_single(table, Grader::Person)?)),
        "sql_rows" => Kind::Rows(Engine::Postgres, Box::new(Query::read(table, Engine::Postgres)?)),
        "cql_rows" => Kind::Rows(Engine::Cassandra, Box::new(Query::read(table, Engine::Cassandra)?)),
        "sql_plan" => Kind::Plan {
            query: Box::new(Query::read(table, Engine::Postgres)?),
            margin: table.need_with("margin", |share: f64| {
                (share > 0.0 && share < 1.0).then_some(share).context("use a share between 0 and 1")
            })?,
        },
        "sql_behaviour" => Kind::Behaviour(Engine::Postgres, Box::new(Behaviour::read(table)?)),
        "cql_behaviour" => Kind::Behaviour(Engine::Cassandra, Box::new(Behaviour::read(table)?)),
        "diagnosis" => Kind::Diagnosis(Box::new(Diagnosis::read(table)?)),
        "lisp" => Kind::Lisp(Box::new(super::lisp::read_task(table)?)),
        other => bail!("the kind `{other}` has no reader"),
    })
}

impl Check {
    pub(super) fn read(mut table: Table, files: &mut Files) -> Result<Check> {
        let kind = kind(&mut table, files)?;
        let line = table.take::<std::num::NonZeroUsize>("line")?.map(usize::from);
        let name = table.take("name")?;
        let partial = table.take("partial")?.unwrap_or(false);
        table.finish()?;
        Ok(Check { kind, partial, line, name })
    }
}

impl Checks {
    pub fn read(files: &mut Files, path: &str) -> Result<Checks> {
        let text = files.read(path)?;
        let mut table = Table::parse(&text, &files.show(path))?;
        let reference = table.as_written("reference").take_with("reference", texts)?;
        let (accepts, rejects) = (
            table.as_written("accepts").take_with("accepts", scripts)?.unwrap_or_default(),
            table.as_written("rejects").take_with("rejects", scripts)?.unwrap_or_default(),
        );
        let tables = table.tables("check")?;
        table.finish()?;
        ensure!(
            !tables.is_empty(),
            table.error("this case has no check, so any reply would pass; add a [[check]] table")
        );
        let list = tables.into_iter().map(|table| Check::read(table, files)).collect::<Result<Vec<_>>>()?;
        let many = |is: fn(&Kind) -> bool| list.iter().filter(|check| is(&check.kind)).count() > 1;
        ensure!(
            !many(|kind| matches!(kind, Kind::Rubric(_))),
            table.error("a case has one rubric or judge; make the others its criteria")
        );
        ensure!(!many(|kind| matches!(kind, Kind::Lisp(_))), table.error("a case has one `lisp` check"));
        let mut checks = Checks { hash: "".into(), reference, accepts, rejects, list };
        let several =
            checks.reference.iter().chain(&checks.accepts).chain(&checks.rejects).any(|turns| turns.len() != 1);
        ensure!(
            !several || checks.task().is_some(),
            table.error("only a case with a `lisp` check takes a list of turns; give one text")
        );
        let tests = checks.all().filter_map(|check| match &check.kind {
            Kind::Code(code) => code.tests.text(),
            _ => None,
        });
        checks.hash = digest::id(&(&text, checks.schemas().chain(tests).collect::<Vec<_>>())).into();
        Ok(checks)
    }

    pub fn rubric(&self) -> Option<&Rubric> {
        self.list.iter().find_map(|check| if let Kind::Rubric(rubric) = &check.kind { Some(&**rubric) } else { None })
    }

    pub fn task(&self) -> Option<&Task> {
        self.list.iter().find_map(|check| if let Kind::Lisp(task) = &check.kind { Some(&**task) } else { None })
    }

    /// With those inside a rubric.
    pub fn all(&self) -> impl Iterator<Item = &Check> {
        let criteria = self.rubric().into_iter().flat_map(|rubric| &rubric.criteria);
        self.list.iter().chain(criteria.flat_map(|criterion| &criterion.measures).map(|measure| &measure.check))
    }

    pub fn schemas(&self) -> impl Iterator<Item = &str> {
        self.list
            .iter()
            .filter_map(|check| if let Kind::Json { schema, .. } = &check.kind { schema.as_deref() } else { None })
    }
}
