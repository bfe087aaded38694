//! Makes a known-good query wrong in the small ways in which models get it wrong.

use std::collections::HashMap;
use std::ops::Range;

use crate::database::statements::{Kind, tokens};
use crate::pack::database::DatabaseKind;
use crate::text::{excerpt, pattern};

const AFTER_ORDER: &[&str] = &["LIMIT", "OFFSET", "FETCH", "ROWS", "RANGE", "GROUPS", "FOR"];
const AFTER_CONDITIONS: &[&str] = &[
    "GROUP",
    "ORDER",
    "HAVING",
    "WINDOW",
    "LIMIT",
    "OFFSET",
    "FETCH",
    "UNION",
    "EXCEPT",
    "INTERSECT",
];

pub struct Mutant {
    /// Its kind and its number among that kind, such as `bound-2`.
    pub label: String,
    /// What was changed, in words.
    pub change: String,
    pub query: String,
}

struct Mutator<'a> {
    query: &'a str,
    /// In upper case, with quoted text and comments blanked out, and with every byte in its place.
    masked: String,
    counts: HashMap<&'static str, usize>,
    mutants: Vec<Mutant>,
}

fn masked(query: &str) -> String {
    let mut masked = query.to_ascii_uppercase();
    for (kind, span) in tokens(query, DatabaseKind::Postgres) {
        match kind {
            Kind::Quoted => masked.replace_range(span.clone(), &"_".repeat(span.len())),
            Kind::Comment => masked.replace_range(span.clone(), &" ".repeat(span.len())),
            Kind::Word | Kind::Sign => {}
        }
    }
    masked
}

impl Mutator<'_> {
    fn add(&mut self, kind: &'static str, span: Range<usize>, replacement: &str, change: String) {
        let number = self.counts.entry(kind).or_default();
        *number += 1;

        self.mutants.push(Mutant {
            label: format!("{kind}-{number}"),
            change,
            query: format!(
                "{} {replacement} {}",
                &self.query[..span.start],
                &self.query[span.end..]
            ),
        });
    }

    fn quote(&self, span: Range<usize>) -> String {
        format!("`{}`", excerpt(&self.query[span], 60))
    }

    fn spans_of(&self, form: &regex::Regex) -> Vec<Range<usize>> {
        form.find_iter(&self.masked)
            .map(|found| found.range())
            .collect()
    }

    /// The parts of the clause that starts at `from`, between its own `separator`s. It ends at a bracket that it did
    /// not open, or at one of the words in `ends`.
    fn parts(&self, from: usize, separator: &str, ends: &[&str]) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        let mut start = from;
        let mut end = self.masked.len();
        let mut depth = 0;
        let mut is_in_between = false;

        for token in pattern!(r"[\w.]+|[()\[\],]").find_iter(&self.masked[from..]) {
            match token.as_str() {
                "(" | "[" | "CASE" => depth += 1,
                ")" | "]" | "END" if depth > 0 => depth -= 1,
                _ if depth > 0 => {}
                "BETWEEN" => is_in_between = true,
                "AND" if is_in_between => is_in_between = false,
                word if word == separator => {
                    parts.push(start..from + token.start());
                    start = from + token.end();
                }
                word if word == ")" || ends.contains(&word) => {
                    end = from + token.start();
                    break;
                }
                _ => {}
            }
        }

        parts.push(start..end);
        parts
    }

    fn bounds(&mut self) {
        for span in self.spans_of(pattern!(r"-?[<>=!@~|&#]+")) {
            let other = match &self.masked[span.clone()] {
                "<" => "<=",
                "<=" => "<",
                ">" => ">=",
                ">=" => ">",
                _ => continue,
            };
            let context = self
                .query
                .floor_char_boundary(span.start.saturating_sub(20))
                ..self.query.ceil_char_boundary(span.end + 20);
            let change = format!(
                "`{other}` for {} in {}",
                self.quote(span.clone()),
                self.quote(context)
            );
            self.add("bound", span, other, change);
        }

        let ranges =
            pattern!(r"(?s)([\w.]+(?:::\w+)?)\s+BETWEEN\b(.*?)\bAND\b").captures_iter(&self.masked);
        let ranges = Vec::from_iter(ranges.filter_map(|found| {
            Some((
                found.get_match().range(),
                found.get(1)?.range(),
                found.get(2)?.range(),
            ))
        }));
        for (span, subject, low) in ranges {
            if ["ROWS", "RANGE", "GROUPS", "NOT"].contains(&&self.masked[subject.clone()]) {
                continue;
            }
            let subject = &self.query[subject];
            let low = &self.query[low];
            for (end, above, below) in [("lower", ">", "<="), ("upper", ">=", "<")] {
                let change = format!("the {end} end left out of {}", self.quote(span.clone()));
                self.add(
                    "bound",
                    span.clone(),
                    &format!("{subject} {above} {low} AND {subject} {below}"),
                    change,
                );
            }
        }
    }

    /// The order of the result itself counts only if it is `ordered`, or is cut.
    fn orders(&mut self, is_ordered: bool) {
        for start in self.spans_of(pattern!(r"\bORDER\s+BY\b")) {
            let keys = self.parts(start.end, ",", AFTER_ORDER);
            let whole = start.start..keys[keys.len() - 1].end;
            if whole.end == self.query.len() && !is_ordered {
                continue;
            }

            for key in &keys {
                let stated = pattern!(r"(?:\s(ASC|DESC))?(\s+NULLS\s+\w+)?\s*$")
                    .captures(&self.masked[key.clone()]);
                let Some(stated) = stated else { continue };
                let other = if stated.get(1).is_some_and(|own| own.as_str() == "DESC") {
                    "ASC"
                } else {
                    "DESC"
                };
                let replacement = format!(
                    "{other}{}",
                    stated.get(2).map_or("", |nulls| nulls.as_str())
                );

                let span = key.start + stated.get_match().start()..key.end;
                self.add(
                    "direction",
                    span,
                    &replacement,
                    format!("{} reversed", self.quote(key.clone())),
                );
            }

            if let [.., earlier, last] = &keys[..] {
                let change = format!("the last key dropped from {}", self.quote(whole.clone()));
                self.add("tie-break", earlier.end..last.end, "", change);
            }
            self.add(
                "order",
                whole.clone(),
                "",
                format!("{} dropped", self.quote(whole)),
            );
        }
    }

    fn conditions(&mut self) {
        for start in self.spans_of(pattern!(r"\b(?:WHERE|HAVING)\b")) {
            for condition in self.parts(start.end, "AND", AFTER_CONDITIONS) {
                self.add(
                    "condition",
                    condition.clone(),
                    "TRUE",
                    format!("{} dropped", self.quote(condition)),
                );
            }
        }
    }

    fn words(&mut self) {
        for span in self.spans_of(pattern!(r"\bDISTINCT\b")) {
            if !pattern!(r"^\s+(?:ON|FROM)\b").is_match(&self.masked[span.end..]) {
                self.add("distinct", span, "", "`DISTINCT` dropped".to_owned());
            }
        }
        for span in self.spans_of(pattern!(r"\b(?:LEFT|RIGHT|FULL)\s+(?:OUTER\s+)?JOIN\b")) {
            self.add(
                "join",
                span.clone(),
                "JOIN",
                format!("an inner join for {}", self.quote(span)),
            );
        }
    }
}

pub fn of(query: &str, is_ordered: bool) -> Vec<Mutant> {
    let mut mutator = Mutator {
        query,
        masked: masked(query),
        counts: HashMap::new(),
        mutants: Vec::new(),
    };

    mutator.bounds();
    mutator.orders(is_ordered);
    mutator.conditions();
    mutator.words();
    mutator.mutants
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(query: &str, is_ordered: bool) -> Vec<String> {
        let mutants = of(query, is_ordered).into_iter();
        mutants
            .map(|own| format!("{}: {}", own.label, excerpt(&own.query, 200)))
            .collect()
    }

    #[test]
    fn each_bound_key_and_condition_is_changed_once() {
        assert_eq!(
            all(
                "select a from t where b between 1 and 2 and c->>'é<' <> '' order by a desc, b limit 3",
                false
            ),
            [
                "bound-1: select a from t where b > 1 AND b <= 2 and c->>'é<' <> '' order by a desc, b limit 3",
                "bound-2: select a from t where b >= 1 AND b < 2 and c->>'é<' <> '' order by a desc, b limit 3",
                "direction-1: select a from t where b between 1 and 2 and c->>'é<' <> '' order by a ASC , b limit 3",
                "direction-2: select a from t where b between 1 and 2 and c->>'é<' <> '' order by a desc, b DESC limit 3",
                "tie-break-1: select a from t where b between 1 and 2 and c->>'é<' <> '' order by a desc limit 3",
                "order-1: select a from t where b between 1 and 2 and c->>'é<' <> '' limit 3",
                "condition-1: select a from t where TRUE and c->>'é<' <> '' order by a desc, b limit 3",
                "condition-2: select a from t where b between 1 and 2 and TRUE order by a desc, b limit 3",
            ]
        );
    }

    #[test]
    fn an_order_that_does_not_count_is_left_alone() {
        assert_eq!(
            all("select array_agg(a order by a) from t order by 1", false),
            [
                "direction-1: select array_agg(a order by a DESC ) from t order by 1",
                "order-1: select array_agg(a ) from t order by 1",
            ]
        );
    }
}
