//! Recovers SQL and CQL from fences and prose.

use std::sync::LazyLock;

use regex::Regex;

use crate::database::statements::{Kind, Statement, split, tokens};
use crate::pack::database::DatabaseKind;
use crate::score::fences;
use crate::text::pattern;

const TAGS: [&str; 10] = [
    "sql",
    "postgresql",
    "postgres",
    "pgsql",
    "psql",
    "plpgsql",
    "cql",
    "cqlsh",
    "cassandra",
    "mysql",
];

/// How statements begin. The words after the first tell them from sentences.
const START: &str = r"(?ix)\(*(?:
    select\s+(?:[^\s]+(?:\s+as\s+\w+)?\s*(?:[,;(]|from\b|\z)|distinct\b|json\b|case\b|[^a-z\s]|\w+\s*[^a-z\s])
  | (?-i:SELECT)\s+[^;]*?\s(?-i:FROM)\s
  | with\s+(?:recursive\s+)?\w+\s*(?:\([^)]*\))?\s*as\s*(?:not\s+)?(?:materialized\s*)?\(
  | create\s+(?:or\s+replace\s+|unique\s+|custom\s+|temp\w*\s+|unlogged\s+|constraint\s+)*
      (?:(?:table|index|function|procedure|trigger|policy|extension|type|view|materialized\s+view|sequence|schema|keyspace|statistics)\s)
  | (?:alter|drop)\s+(?:table|index|function|procedure|trigger|policy|type|view|materialized|role|user|system|database|keyspace|schema|owned)\s
  | insert\s+into\s | update\s+[\w.]+\s+(?:set|using)\s | delete\s+(?:\w+\s+)?from\s | truncate\s+(?:table\s+)?[\w.]+\s*;
  | begin\s*(?:;|(?:unlogged\s+|counter\s+|logged\s+)?batch\b) | commit\s*; | rollback\s*; | do\s+\$ | call\s+[\w.]+\s*\(
  | set\s+(?:local\s+)?[\w.]+\s*(?:=|to\s) | copy\s+(?:\(|[\w.]+\s+(?:to|from)\s) | explain\s+(?:\(|analyze\s|select\s|with\s)
  | (?:vacuum\s+)?analyze\s+[\w.]+\s*; | use\s+\w+\s*; | values\s*\( | table\s+[\w.]+\s*(?:;|\z)
)";

static AT_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"\A(?:{START})")).expect("a valid pattern"));
static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| Regex::new(START).expect("a valid pattern"));
static PROMPT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:cqlsh[:\w]*>|\w+[=-][#>] |\s+\.\.\. )").expect("a valid pattern")
});

/// Where the sentences after a statement begin.
fn sentence_start(text: &str, engine: DatabaseKind) -> Option<usize> {
    let sentence = pattern!(
        r"(?m)^[ \t]*(?:[A-Za-z][a-z']*\b.*[a-z`)][.:][ \t]*$|[#*]{2}|(?:This|The|It|That|These|Note|Explanation|Here|We)\b)|\.\s+[A-Z][a-z]+ |\.\s*\z"
    );
    let clause = pattern!(
        r"(?i)\A\s*(?:from|where|and|or|order|group|having|limit|join|left|inner|on|union|select|per|allow)\b"
    );
    let hidden: Vec<_> = tokens(text, engine)
        .into_iter()
        .filter(|(kind, _)| matches!(kind, Kind::Comment | Kind::Quoted))
        .collect();
    let counts = |found: &regex::Match| {
        !clause.is_match(found.as_str())
            && !hidden.iter().any(|(_, span)| span.contains(&found.start()))
    };
    let mut found = std::iter::successors(sentence.find_at(text, 1.min(text.len())), |last| {
        sentence
            .find_at(text, text.ceil_char_boundary(last.start() + 1))
            .filter(|_| last.start() + 1 < text.len())
    });
    found.find(counts).map(|found| found.start())
}

/// Whether it is more than a fragment, or printed output, that was put in a fence.
pub fn is_statement(found: &Statement) -> bool {
    AT_START.is_match(&format!("{};", found.text))
}

fn begins_like_code(text: &str, engine: DatabaseKind) -> bool {
    split(text, engine).first().is_some_and(is_statement)
}

/// Statements that stand in running text: each from its first word to its semicolon, or to the next sentence.
fn in_prose(reply: &str, engine: DatabaseKind) -> Vec<Statement> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(start) = ANYWHERE.find_at(reply, at) {
        let before = reply[..start.start()].trim_end_matches([' ', '\t', '>']);
        let word = start
            .as_str()
            .trim_start_matches('(')
            .split(|c: char| !c.is_alphabetic())
            .next()
            .unwrap_or_default();

        // In a sentence, only capitals or a colon mark a statement.
        let marked =
            before.is_empty() || before.ends_with(['\n', ':', ';']) || word == word.to_uppercase();
        if !marked || reply[..start.start()].ends_with(char::is_alphanumeric) {
            at = start.start() + 1;
            continue;
        }

        let rest = &reply[start.start()..];
        let whole = split(rest, engine).into_iter().next();
        let has_body = whole.as_ref().is_some_and(|whole| {
            whole.terminated && (whole.text.contains('$') || whole.starts_with("BEGIN"))
        });
        let semicolons = whole
            .as_ref()
            .map_or(0, |whole| whole.text.matches(';').count());

        let end = rest
            .match_indices(';')
            .map(|(at, _)| at + 1)
            .skip(semicolons)
            .find(|&end| {
                split(&rest[..end], engine)
                    .first()
                    .is_some_and(|own| own.terminated)
            });

        let end = end.unwrap_or(rest.len());
        let length = sentence_start(&rest[..end], engine)
            .filter(|_| !has_body)
            .unwrap_or(end);
        found.extend(split(&rest[..length], engine).into_iter().take(1));
        at = start.start() + length.max(1);
    }

    found
}

/// Whether a block only shows a mistake or a use, and adds nothing that the `earlier` ones need.
fn is_aside(fence: &fences::Fence, statements: &[Statement], earlier: &[Vec<Statement>]) -> bool {
    let is_needed = |own: &Statement| {
        let has_markers = pattern!(r"[\s(,=]:[A-Za-z]").is_match(&own.text);
        let is_first_query = own.is_query() && !earlier.iter().flatten().any(Statement::is_query);
        let builds = own.starts_with_any(&["CREATE", "GRANT"])
            || own.has("ROW", "LEVEL")
            || own.has("ADD", "CONSTRAINT");
        has_markers || is_first_query || builds
    };

    fence.is_disowned() || (fence.is_illustration() && !statements.iter().any(is_needed))
}

/// The statements of a reply, in blocks as the model set them apart.
pub fn blocks(reply: &str, engine: DatabaseKind) -> Vec<Vec<Statement>> {
    let mut blocks: Vec<Vec<Statement>> = Vec::new();
    for fence in fences::all(reply) {
        let text = PROMPT.replace_all(&fence.text, "");
        if !TAGS.contains(&fence.tag.as_str()) && !begins_like_code(&text, engine) {
            continue;
        }

        let statements = split(&text, engine);
        let follows_an_answer = blocks.iter().flatten().any(is_statement);
        if !(follows_an_answer && is_aside(&fence, &statements, &blocks)) {
            blocks.push(statements);
        }
    }

    if blocks.is_empty() {
        let quoted = pattern!(r#""\w+"\s*:\s*("(?:[^"\\]|\\.)*")"#)
            .captures_iter(reply)
            .filter_map(|found| serde_json::from_str::<String>(&found[1]).ok());
        blocks = quoted
            .filter(|text| begins_like_code(text, engine))
            .map(|text| split(&text, engine))
            .collect();
    }

    if blocks.is_empty() {
        let mut prose = String::new();
        let mut parts = reply.split('`');
        while let Some(text) = parts.next() {
            let span = parts
                .next()
                .map(|span| span.strip_prefix("sql ").unwrap_or(span))
                .unwrap_or_default();
            blocks.extend(begins_like_code(span, engine).then(|| split(span, engine)));
            prose.extend(
                [text, "it"]
                    .into_iter()
                    .take(1 + usize::from(!span.is_empty())),
            );
        }

        blocks.push(in_prose(&prose, engine));
    }

    blocks.retain(|block| !block.is_empty());
    blocks
}

/// The text as it is compared with another statement's.
pub fn squeezed(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect()
}

/// The queries that could be the answer, last first, since a correction follows its mistake. Fragments,
/// parts of other queries and looks at the catalogue are left out while there is anything else.
pub fn candidates(statements: &[Statement]) -> Vec<&Statement> {
    let queries: Vec<(&Statement, String)> = statements
        .iter()
        .rev()
        .filter(|found| found.is_query())
        .take(40)
        .map(|found| (found, squeezed(&found.text)))
        .collect();

    let is_whole = |(found, own): &&(&Statement, String)| {
        let outer = |at: usize| {
            found.text[..at].matches('(').count() == found.text[..at].matches(')').count()
        };
        let nested = |(_, other): &(_, String)| other.contains(&format!("({own})"));
        pattern!(r"(?i)\bFROM\b")
            .find_iter(&found.text)
            .any(|from| outer(from.start()))
            && !own.contains("...")
            && !queries.iter().any(nested)
            && !looks_at_catalogue(found)
    };

    let whole: Vec<&Statement> = queries
        .iter()
        .filter(is_whole)
        .map(|(found, _)| *found)
        .collect();

    if whole.is_empty() {
        queries.iter().map(|(found, _)| *found).collect()
    } else {
        whole
    }
}

pub fn looks_at_catalogue(found: &Statement) -> bool {
    found.words.windows(2).any(|pair| {
        pair[0] == "FROM" && (pair[1].starts_with("PG_") || pair[1] == "INFORMATION_SCHEMA")
    })
}

/// Leaves out "to undo this": a DROP of what the reply made earlier and does not make again.
pub fn without_undoing(statements: Vec<Statement>) -> Vec<Statement> {
    let undoes = |at: usize| {
        let dropped =
            pattern!(r"(?i)\bDROP\s+(?:MATERIALIZED\s+)?\w+\s+(?:CONCURRENTLY\s+)?(?:IF\s+EXISTS\s+)?(?:\w+\.)?(\w+)")
                .captures(&statements[at].text);
        let Some(name) = dropped
            .filter(|_| statements[at].starts_with_any(&["DROP", "ALTER"]))
            .map(|found| found[1].to_uppercase())
        else {
            return false;
        };

        let makes = |other: &Statement| {
            (other.starts_with("CREATE") || other.words.iter().any(|word| word == "ADD"))
                && other.words.contains(&name)
        };
        statements[..at].iter().any(makes) && !statements[at..].iter().any(makes)
    };

    (0..statements.len())
        .filter(|&at| !undoes(at))
        .map(|at| statements[at].clone())
        .collect()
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
            format!("{query}\nWe take `SELECT a FROM u` no further."),
            format!("```json\n{}\n```", serde_json::json!({"query": query})),
            format!("```psql\nshop=# {query};\n```"),
        ] {
            assert_eq!(
                candidates(&blocks(&reply, DatabaseKind::Postgres).concat())[0].text,
                query,
                "{reply}"
            );
        }

        for lead in [
            "Without the filter, this would give every row:",
            "For example, try:",
        ] {
            let reply = format!("```sql\n{query};\n```\n{lead}\n```sql\nselect a from t;\n```");
            assert_eq!(blocks(&reply, DatabaseKind::Postgres).len(), 1, "{lead}");
        }

        assert!(
            blocks(
                "I would select the best rows with care, and update the table.",
                DatabaseKind::Postgres
            )
            .is_empty()
        );
    }
}
