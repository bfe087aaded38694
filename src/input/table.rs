//! A TOML table that is read key by key, so that every complaint has its file and line.

use std::fmt::Display;
use std::rc::Rc;

use anyhow::{Error, Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::text::suggestion;

pub struct Table {
    file: Rc<str>,
    line: usize,
    entries: Vec<Entry>,
    /// The keys asked for so far: the candidates when another key proves unknown.
    asked: Vec<String>,
}

struct Entry {
    key: String,
    line: usize,
    node: Node,
}

enum Node {
    Scalar(Value),
    /// With its spelling, since `3.50` and `3.5` are different texts.
    Real(serde_json::Number, String),
    List(Vec<Node>),
    Table(Table),
}

struct Source<'a> {
    file: Rc<str>,
    line_ends: &'a [usize],
    first_line: usize,
}

impl Source<'_> {
    fn line(&self, offset: usize) -> usize {
        self.first_line + self.line_ends.partition_point(|&end| end < offset)
    }

    fn table(&self, table: &DeTable, offset: usize) -> Result<Table> {
        let mut pairs: Vec<_> = table.iter().collect();
        pairs.sort_by_key(|(key, _)| key.span().start);
        let mut entries = Vec::new();
        for (key, value) in pairs {
            let node = self.node(value.get_ref(), value.span().start)?;
            entries.push(Entry {
                key: key.get_ref().to_string(),
                line: self.line(key.span().start),
                node,
            });
        }

        Ok(Table {
            file: self.file.clone(),
            line: self.line(offset),
            entries,
            asked: Vec::new(),
        })
    }

    fn node(&self, value: &DeValue, offset: usize) -> Result<Node> {
        let out_of_range = || {
            anyhow!(
                "{}:{}: this number is out of range",
                self.file,
                self.line(offset)
            )
        };

        Ok(match value {
            DeValue::String(text) => Node::Scalar(text.as_ref().into()),
            DeValue::Boolean(flag) => Node::Scalar((*flag).into()),
            DeValue::Datetime(time) => Node::Scalar(time.to_string().into()),
            DeValue::Integer(n) => Node::Scalar(
                i64::from_str_radix(n.as_str(), n.radix())
                    .map_err(|_| out_of_range())?
                    .into(),
            ),
            DeValue::Float(n) => {
                let number = n
                    .as_str()
                    .parse()
                    .ok()
                    .and_then(serde_json::Number::from_f64);
                Node::Real(number.ok_or_else(out_of_range)?, n.as_str().to_owned())
            }
            DeValue::Array(items) => Node::List(
                items
                    .iter()
                    .map(|item| self.node(item.get_ref(), item.span().start))
                    .collect::<Result<_>>()?,
            ),
            DeValue::Table(table) => Node::Table(self.table(table, offset)?),
        })
    }
}

impl Node {
    fn into_json(self) -> Value {
        match self {
            Node::Scalar(value) => value,
            Node::Real(number, _) => number.into(),
            Node::List(items) => items.into_iter().map(Node::into_json).collect(),
            Node::Table(table) => table
                .entries
                .into_iter()
                .map(|entry| (entry.key, entry.node.into_json()))
                .collect(),
        }
    }

    fn keep_spelling(&mut self) {
        match self {
            Node::Real(_, spelling) => *self = Node::Scalar(std::mem::take(spelling).into()),
            Node::List(items) => items.iter_mut().for_each(Node::keep_spelling),
            Node::Scalar(_) | Node::Table(_) => {}
        }
    }
}

impl Table {
    pub fn parse(text: &str, file: &str) -> Result<Table> {
        Table::parse_from_line(text, file, 1)
    }

    /// For TOML that starts part of the way into its file.
    pub fn parse_from_line(text: &str, file: &str, first_line: usize) -> Result<Table> {
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let source = Source {
            file: file.into(),
            line_ends: &line_ends,
            first_line,
        };

        let table = DeTable::parse(text).map_err(|error| {
            let line = source.line(error.span().map_or(0, |span| span.start));
            let written = text.lines().nth(line - first_line).unwrap_or_default();
            let hint = if written.contains(['“', '”', '‘', '’']) {
                "; use straight quotes, not curly ones"
            } else if written.contains('\u{a0}') {
                "; the line has a no-break space, so type its spaces again"
            } else if written.contains('\\') {
                "; text with backslashes goes in 'single quotes'"
            } else {
                ""
            };

            anyhow!(
                "{file}:{line}: {} in `{}`{hint}",
                error.message().trim(),
                crate::text::excerpt(written, 60)
            )
        })?;

        source.table(table.get_ref(), 0)
    }

    pub fn keys(&self) -> Vec<String> {
        self.entries.iter().map(|entry| entry.key.clone()).collect()
    }

    /// `file:line` of a key that has not been taken yet, or else of the table.
    pub fn place(&self, key: &str) -> String {
        let line = self
            .entries
            .iter()
            .find(|entry| entry.key == key)
            .map_or(self.line, |entry| entry.line);
        format!("{}:{line}", self.file)
    }

    pub fn error(&self, message: impl Display) -> Error {
        anyhow!("{}:{}: {message}", self.file, self.line)
    }

    fn remove(&mut self, key: &str) -> Option<Entry> {
        self.asked.push(key.to_owned());
        let at = self
            .entries
            .iter()
            .position(|entry| entry.key == key || entry.key.replace('-', "_") == key)?;
        Some(self.entries.remove(at))
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        self.take_with(key, Ok)
    }

    /// Takes a key and checks or converts its value.
    pub fn take_with<T: DeserializeOwned, U>(
        &mut self,
        key: &str,
        check: impl FnOnce(T) -> Result<U>,
    ) -> Result<Option<U>> {
        let Some(Entry { line, node, .. }) = self.remove(key) else {
            return Ok(None);
        };

        let value = serde_json::from_value(node.into_json())
            .map_err(Error::from)
            .and_then(check);
        value
            .map(Some)
            .map_err(|error| anyhow!("{}:{line}: `{key}`: {error:#}", self.file))
    }

    /// Takes a file's `format` key, and refuses one from a later dyno.
    pub fn take_format(&mut self) -> Result<Option<()>> {
        self.take_with("format", |format: Value| {
            anyhow::ensure!(
                format == 1 || format == "1",
                "this dyno reads format 1, not {format}; upgrade dyno"
            );
            Ok(())
        })
    }

    /// Makes decimals under `key` the text that was written, for a key that means text.
    pub fn as_written(&mut self, key: &str) -> &mut Table {
        self.entries
            .iter_mut()
            .filter(|entry| entry.key == key)
            .for_each(|entry| entry.node.keep_spelling());
        self
    }

    /// Takes a string, or a number or truth value written without quotes.
    pub fn take_text(&mut self, key: &str) -> Result<Option<String>> {
        self.as_written(key)
            .take_with(key, |value: Value| match value {
                Value::Array(_) | Value::Object(_) => Err(anyhow!("expected text in quotes")),
                scalar => Ok(crate::text::plain(&scalar)),
            })
    }

    /// Insists on a value. A key that looks like a slip for `key` is named first.
    pub fn required<T>(&self, key: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| {
            match self
                .entries
                .iter()
                .find(|entry| strsim::damerau_levenshtein(&entry.key.to_lowercase(), key) <= 2)
            {
                Some(entry) => self.unknown(entry),
                None => self.error(format_args!("`{key}` is missing; add it")),
            }
        })
    }

    pub fn need<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        self.need_with(key, Ok)
    }

    pub fn need_with<T: DeserializeOwned, U>(
        &mut self,
        key: &str,
        check: impl FnOnce(T) -> Result<U>,
    ) -> Result<U> {
        let value = self.take_with(key, check)?;
        self.required(key, value)
    }

    pub fn table(&mut self, key: &str) -> Result<Option<Table>> {
        match self.remove(key) {
            None => Ok(None),
            Some(Entry {
                node: Node::Table(table),
                ..
            }) => Ok(Some(table)),
            Some(Entry { line, .. }) => Err(anyhow!(
                "{}:{line}: `{key}` must be a table; write [{key}]",
                self.file
            )),
        }
    }

    /// The tables of `[[key]]`.
    pub fn tables(&mut self, key: &str) -> Result<Vec<Table>> {
        let Some(Entry { line, node, .. }) = self.remove(key) else {
            return Ok(Vec::new());
        };

        let nodes = match node {
            Node::List(nodes) => nodes,
            other => vec![other],
        };

        let table = |node| match node {
            Node::Table(table) => Ok(table),
            _ => Err(anyhow!(
                "{}:{line}: `{key}` must hold tables; write [[{key}]]",
                self.file
            )),
        };

        nodes.into_iter().map(table).collect()
    }

    /// The tables `[key.NAME]`, with their names.
    pub fn named_tables(&mut self, key: &str) -> Result<Vec<(String, Table)>> {
        let Some(mut outer) = self.table(key)? else {
            return Ok(Vec::new());
        };

        let mut tables = Vec::new();
        for name in outer.keys() {
            tables.extend(outer.table(&name)?.map(|table| (name, table)));
        }
        Ok(tables)
    }

    fn unknown(&self, entry: &Entry) -> Error {
        let mut known: Vec<&str> = self.asked.iter().map(String::as_str).collect();
        // Tables are asked for last, and of two names as near, a table more likely means a table.
        if matches!(entry.node, Node::Table(_)) {
            known.reverse();
        }

        let remedy = suggestion(&entry.key, known);
        anyhow!(
            "{}:{}: unknown key `{}`; {remedy}",
            self.file,
            entry.line,
            entry.key
        )
    }

    /// Refuses any key that was not taken.
    pub fn finish(&self) -> Result<()> {
        self.entries
            .first()
            .map_or(Ok(()), |entry| Err(self.unknown(entry)))
    }
}
