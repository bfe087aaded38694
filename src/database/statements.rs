//! Splits SQL and CQL into statements, minding quotes and comments.

use std::ops::Range;

use crate::pack::database::DatabaseKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    Quoted,
    Comment,
    Sign,
}

#[derive(Clone, Debug)]
pub struct Statement {
    /// Without its comments and its semicolon.
    pub text: String,
    /// Its words outside quotes, in upper case.
    pub words: Vec<String>,
    pub line: usize,
    pub terminated: bool,
    /// The rows that follow `COPY ... FROM stdin` in a dump.
    pub data: Option<String>,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn quoted_length(rest: &str, backslashes: bool) -> usize {
    let bytes = rest.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        match bytes[at] {
            b'\\' if backslashes => at += 1,
            byte if byte == bytes[0] && bytes.get(at + 1) == Some(&byte) => at += 1,
            byte if byte == bytes[0] => return at + 1,
            _ => {}
        }
        at += 1;
    }

    rest.len()
}

fn comment_length(rest: &str, nests: bool) -> usize {
    let bytes = rest.as_bytes();
    let mut at = 2;
    let mut depth = 1;
    while at < bytes.len() && depth > 0 {
        match &bytes[at..bytes.len().min(at + 2)] {
            b"*/" => (at, depth) = (at + 2, depth - 1),
            b"/*" if nests => (at, depth) = (at + 2, depth + 1),
            _ => at += 1,
        }
    }

    at
}

/// The next token at or after `from`.
fn token(script: &str, from: usize, engine: DatabaseKind) -> Option<(Kind, Range<usize>)> {
    let rest = script[from..].trim_start();
    let start = script.len() - rest.len();
    let first = rest.chars().next()?;
    let word = |text: &str| text.find(|c| !is_word(c)).unwrap_or(text.len());
    let dollars = rest
        .strip_prefix('$')
        .and_then(|after| rest.get(..word(after) + 2))
        .filter(|tag| tag.ends_with('$'));

    let (kind, length) = if rest.starts_with("--")
        || (engine == DatabaseKind::Cassandra && rest.starts_with("//"))
    {
        (Kind::Comment, rest.find('\n').unwrap_or(rest.len()))
    } else if rest.starts_with("/*") {
        (
            Kind::Comment,
            comment_length(rest, engine == DatabaseKind::Postgres),
        )
    } else if first == '\'' || first == '"' {
        (Kind::Quoted, quoted_length(rest, false))
    } else if engine == DatabaseKind::Postgres && (rest.starts_with("E'") || rest.starts_with("e'"))
    {
        (Kind::Quoted, 1 + quoted_length(&rest[1..], true))
    } else if let Some(tag) = dollars {
        (
            Kind::Quoted,
            rest[tag.len()..]
                .find(tag)
                .map_or(rest.len(), |at| at + 2 * tag.len()),
        )
    } else if is_word(first) {
        (Kind::Word, word(rest))
    } else {
        (Kind::Sign, first.len_utf8())
    };

    Some((kind, start..start + length))
}

pub fn tokens(script: &str, engine: DatabaseKind) -> Vec<(Kind, Range<usize>)> {
    std::iter::successors(token(script, 0, engine), |(_, last)| {
        token(script, last.end, engine)
    })
    .collect()
}

impl Statement {
    pub fn starts_with(&self, words: &str) -> bool {
        let wanted: Vec<&str> = words.split(' ').collect();
        self.words.len() >= wanted.len()
            && wanted
                .iter()
                .zip(&self.words)
                .all(|(wanted, word)| wanted == word)
    }

    pub fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.starts_with(start))
    }

    pub fn has(&self, first: &str, second: &str) -> bool {
        self.words
            .windows(2)
            .any(|pair| pair[0] == first && pair[1] == second)
    }

    pub fn is_query(&self) -> bool {
        self.starts_with_any(&["SELECT", "WITH", "VALUES", "TABLE"])
    }

    /// Whether `word`, at the start of a line, can only begin another statement.
    fn ends_before(&self, word: &str, engine: DatabaseKind) -> bool {
        let is = |words: &[&str], word: &str| words.contains(&word);
        let word = word.to_uppercase();
        let closed = || self.text.matches('(').count() == self.text.matches(')').count();
        let finished = match engine {
            DatabaseKind::Cassandra => self.words.last().is_some_and(|last| last != "AS"),
            DatabaseKind::Postgres => self.starts_with_any(&[
                "CREATE INDEX",
                "CREATE UNIQUE INDEX",
                "ANALYZE",
                "DROP INDEX",
            ]),
        };

        let begins = word == "CREATE"
            || (finished
                && is(
                    &["SELECT", "INSERT", "UPDATE", "DELETE", "ANALYZE", "EXPLAIN"],
                    &word,
                ));

        begins
            && !self.words.is_empty()
            && !self.starts_with_any(&[
                "GRANT",
                "REVOKE",
                "CREATE SCHEMA",
                "ALTER DEFAULT",
                "EXPLAIN",
            ])
            && !self.is_open(engine)
            && closed()
    }

    /// Whether a semicolon here would be inside a batch, or inside a function's BEGIN ATOMIC body.
    fn is_open(&self, engine: DatabaseKind) -> bool {
        let count = |word: &str| self.words.iter().filter(|other| *other == word).count();
        match engine {
            DatabaseKind::Cassandra => self.starts_with("BEGIN") && !self.has("APPLY", "BATCH"),
            DatabaseKind::Postgres => self.has("BEGIN", "ATOMIC") && count("END") <= count("CASE"),
        }
    }
}

pub fn split(script: &str, engine: DatabaseKind) -> Vec<Statement> {
    let blank = || Statement {
        text: String::new(),
        words: Vec::new(),
        line: 0,
        terminated: false,
        data: None,
    };
    let mut all = Vec::new();
    let mut current = blank();
    let mut at = 0;
    let mut line = 1;

    while let Some((kind, span)) = token(script, at, engine) {
        let text = &script[span.clone()];
        let gap = &script[at..span.start];
        let mut end = span.end;
        line += gap.matches('\n').count();
        if kind == Kind::Word && gap.ends_with('\n') && current.ends_before(text, engine) {
            all.push(std::mem::replace(&mut current, blank()));
        }

        if current.text.is_empty() && text == "\\" {
            // psql's own commands, as in a dump.
            end += script[end..].find('\n').unwrap_or(script.len() - end);
        } else if text == ";" && !current.is_open(engine) {
            if current.starts_with("COPY") && current.has("FROM", "STDIN") {
                let rest = &script[end..];
                let length = rest.find("\n\\.").unwrap_or(rest.len());
                current.data = Some(
                    rest[..length]
                        .split_once('\n')
                        .map_or(String::new(), |(_, rows)| format!("{rows}\n")),
                );
                end += length;
            }

            all.push(Statement {
                terminated: true,
                ..std::mem::replace(&mut current, blank())
            });
        } else if !current.text.is_empty() {
            current
                .text
                .extend([gap, if kind == Kind::Comment { " " } else { text }]);
        } else if kind != Kind::Comment {
            current.text = text.to_owned();
            current.line = line;
        }

        current
            .words
            .extend((kind == Kind::Word).then(|| text.to_uppercase()));
        line += script[span.start..end].matches('\n').count();
        at = end;
    }

    all.push(current);
    all.retain(|statement| !statement.text.is_empty());
    all.iter_mut()
        .for_each(|statement| statement.text.truncate(statement.text.trim_end().len()));
    all
}

/// Replaces pairs of neighbouring tokens outside quotes, wherever `change` gives a text for them.
pub fn replace_pairs(
    text: &str,
    engine: DatabaseKind,
    change: impl Fn(&str, &str) -> Option<String>,
) -> String {
    let mut changed = String::new();
    let mut at = 0;
    for pair in tokens(text, engine).windows(2) {
        let first = pair[0].1.clone();
        let second = pair[1].1.clone();
        // A cast's second colon begins no marker.
        let cast = text[..first.start].ends_with(':') && &text[first.clone()] == ":";
        if let Some(new) = change(&text[first.clone()], &text[second.clone()])
            .filter(|_| first.start >= at && !cast)
        {
            changed.extend([&text[at..first.start], &new]);
            at = second.end;
        }
    }

    changed + &text[at..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(script: &str, engine: DatabaseKind) -> Vec<String> {
        split(script, engine)
            .into_iter()
            .map(|statement| statement.text)
            .collect()
    }

    #[test]
    fn a_semicolon_in_quotes_comments_or_a_body_ends_nothing() {
        for statement in [
            "SELECT 'a;''b', \"c;\", E'd\\';'",
            "DO $x$ BEGIN PERFORM 1; RAISE NOTICE $$;$$; END $x$",
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END",
        ] {
            let script = format!("-- a;\n{statement}; /* b; /* c; */ d; */ SELECT $1 -- e");
            assert_eq!(
                texts(&script, DatabaseKind::Postgres),
                [statement, "SELECT $1"]
            );
        }

        let batch = "BEGIN BATCH INSERT a; INSERT b; APPLY BATCH";
        assert_eq!(
            texts(&format!("// x;\n{batch}; USE k"), DatabaseKind::Cassandra),
            [batch, "USE k"]
        );
    }

    #[test]
    fn a_missing_semicolon_is_made_up_for_where_nothing_else_could_follow() {
        assert_eq!(
            texts(
                "CREATE INDEX ON t (a)\n\nSELECT a\nFROM t UNION\nSELECT 1",
                DatabaseKind::Postgres
            )
            .len(),
            2
        );
        assert_eq!(
            texts(
                "CREATE MATERIALIZED VIEW v AS\nSELECT a FROM t\nDELETE FROM t\nINSERT INTO t",
                DatabaseKind::Cassandra
            )
            .len(),
            3
        );
    }

    #[test]
    fn a_dump_keeps_its_rows_and_its_line_numbers() {
        let found = split(
            "\\connect x\nCOPY t FROM stdin;\n1\tit's;\n\\.\n\nSELECT 1;",
            DatabaseKind::Postgres,
        );
        assert_eq!(
            (found[0].data.as_deref(), found[0].line),
            (Some("1\tit's;\n"), 2)
        );
        assert_eq!(
            (found[1].text.as_str(), found[1].line, found.len()),
            ("SELECT 1", 6, 2)
        );
    }
}
