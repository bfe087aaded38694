//! Recovers SQL and CQL from fences and prose.

use std::sync::LazyLock;

use regex::Regex;

use crate::database::statements::{Statement, split};
use crate::pack::database::Engine;
use crate::score::fences;

const TAGS: [&str; 10] =
    ["sql", "postgresql", "postgres", "pgsql", "psql", "plpgsql", "cql", "cqlsh", "cassandra", "mysql"];

/// How statements begin. The words after the first tell them from sentences.
const START: &str = r"(?ix)\(*(?:
    select\s+(?:[^\s]+(?:\s+as\s+\w+)?\s*(?:[,;(]|from\b|\z)|distinct\b|json\b|case\b|[^a-z\s]|\w+\s*[^a-z\s])
  | with\s+(?:recursive\s+)?\w+\s*(?:\([^)]*\))?\s*as\s*(?:not\s+)?(?:materialized\s*)?\(
  | create\s+(?:or\s+replace\s+|unique\s+|custom\s+|temp\w*\s+|unlogged\s+|constraint\s+)*
      (?:(?:table|index|function|procedure|trigger|policy|extension|type|view|materialized\s+view|sequence|schema|keyspace|statistics)\s)
  | (?:alter|drop)\s+(?:table|index|function|procedure|trigger|policy|type|view|materialized|role|user|system|database|keyspace|schema|owned)\s
  | insert\s+into\s | update\s+[\w.]+\s+(?:set|using)\s | delete\s+(?:\w+\s+)?from\s | truncate\s+(?:table\s+)?[\w.]+\s*;
  | begin\s*(?:;|(?:unlogged\s+|counter\s+|logged\s+)?batch\b) | commit\s*; | rollback\s*; | do\s+\$ | call\s+[\w.]+\s*\(
  | set\s+(?:local\s+)?[\w.]+\s*(?:=|to\s) | copy\s+(?:\(|[\w.]+\s+(?:to|from)\s) | explain\s+(?:\(|analyze\s|select\s|with\s)
  | (?:vacuum\s+)?analyze\s+[\w.]+\s*; | use\s+\w+\s*; | values\s*\( | table\s+[\w.]+\s*(?:;|\z)
)";

static AT_START: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!(r"\A(?:{START})")).expect("a valid pattern"));
static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| Regex::new(START).expect("a valid pattern"));
static PROMPT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^(?:cqlsh[:\w]*>|\w+[=-][#>] |\s+\.\.\. )").expect("a valid pattern"));
/// A paragraph that reads as a sentence.
static SENTENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\n\s*\n\s*(?:[A-Z][a-z]*\b[^\n]*[.:]\s*(?:\n|\z)|[#*])|\n(?:This|The|It|That|These|Note|Explanation|Here)\b|\.\s+[A-Z][a-z]+ |\.\s*\z").expect("a valid pattern")
});

/// Whether it is more than a fragment, or printed output, that was put in a fence.
pub fn is_statement(found: &Statement) -> bool {
    AT_START.is_match(&format!("{};", found.text))
}

fn begins_like_code(text: &str, engine: Engine) -> bool {
    split(text, engine).first().is_some_and(is_statement)
}

/// Statements that stand in running text: each from its first word to its semicolon, or to the next sentence.
fn in_prose(reply: &str, engine: Engine) -> Vec<Statement> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(start) = ANYWHERE.find_at(reply, at) {
        let before = reply[..start.start()].trim_end_matches([' ', '\t', '>']);
        let word =
            start.as_str().trim_start_matches('(').split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        // In a sentence, only capitals or a colon mark a statement.
        let marked = before.is_empty() || before.ends_with(['\n', ':', ';']) || word == word.to_uppercase();
        if !marked || reply[..start.start()].ends_with(char::is_alphanumeric) {
            at = start.start() + 1;
            continue;
        }
        let rest = &reply[start.start()..];
        let whole = split(rest, engine).into_iter().next();
        let has_body = whole
            .as_ref()
            .is_some_and(|whole| whole.terminated && (whole.text.contains('$') || whole.starts_with("BEGIN")));
        let semicolons = whole.as_ref().map_or(0, |whole| whole.text.matches(';').count());
        let end = rest
            .match_indices(';')
            .map(|(at, _)| at + 1)
            .skip(semicolons)
            .find(|&end| split(&rest[..end], engine).first().is_some_and(|own| own.terminated));
        let end = end.unwrap_or(rest.len());
        let outside_quotes = |sentence: &regex::Match| rest[..sentence.start()].matches('\'').count() % 2 == 0;
        let length = SENTENCE
            .find_iter(&rest[..end])
            .find(outside_quotes)
            .filter(|_| !has_body)
            .map_or(end, |sentence| sentence.start());
        found.extend(split(&rest[..length], engine).into_iter().take(1));
        at = start.start() + length.max(1);
    }
    found
}

/// The statements of a reply, in blocks as the model set them apart.
pub fn blocks(reply: &str, engine: Engine) -> Vec<Vec<Statement>> {
    let fenced = fences::all(reply)
        .into_iter()
        .map(|fence| (TAGS.contains(&fence.tag.as_str()), PROMPT.replace_all(&fence.text, "").into_owned()));
    let mut blocks: Vec<_> = fenced
        .filter(|(tagged, text)| *tagged || begins_like_code(text, engine))
        .map(|(_, text)| split(&text, engine))
        .collect();
    if blocks.is_empty() {
        let spans = reply.split('`').skip(1).step_by(2).map(|span| span.strip_prefix("sql ").unwrap_or(span));
        blocks = spans.filter(|span| begins_like_code(span, engine)).map(|span| split(span, engine)).collect();
    }
    if blocks.is_empty() {
        blocks = vec![in_prose(reply, engine)];
    }
    blocks.retain(|block| !block.is_empty());
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_recovered_from_however_it_is_wrapped() {
        let query = "select a, 'x. Then y' from t\n\nwhere b = 1";
        for reply in [
            query.to_owned(),
            format!("```\n{query};\n```\n```text\n a\n---\n 1\n```"),
            format!("Use `{query}` on `t`."),
            format!("You can select the rows with this:\n{query};\nIt doesn't need an index."),
            format!("Here it is: {query}\n\nThis returns each row; nothing else."),
            format!("```psql\nshop=# {query};\n```"),
        ] {
            let found: Vec<String> =
                blocks(&reply, Engine::Postgres).concat().into_iter().map(|found| found.text).collect();
            assert_eq!(found, [query], "{reply}");
        }
        assert!(blocks("I would select the best rows with care, and update the table.", Engine::Postgres).is_empty());
    }
}
