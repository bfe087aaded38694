//! The `json_fields` check.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::answer::numeral::Number;
use super::answer::phrase::bare;
use super::forms::{cents, date};
use super::json::{self, same};
use super::keys::{groups, json_value, matches, pattern, terms};
use super::{
    Expected, Fault, Judged, Keys, Reading, ReplyCheck, keywords, length, quoted, require,
};
use crate::input::Table;
use crate::text::{join, pattern, plain};

enum Rule {
    Equals(Value),
    Text(String),
    Like(String),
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

fn pointer(path: String) -> Result<String> {
    ensure!(
        path.is_empty() || path.starts_with('/'),
        "a path starts with a slash, as in /{path}"
    );
    Ok(path)
}

fn field(mut table: Table) -> Result<(String, Rule)> {
    let path = table.need_with("path", pointer)?;
    let rules = [
        table.take_with("equals", json_value)?.map(Rule::Equals),
        table.take_text("text")?.map(Rule::Text),
        table.take_text("like")?.map(Rule::Like),
        table.take("one_of")?.map(Rule::OneOf),
        table.take("set")?.map(Rule::Set),
        table
            .take_with("date", |text: String| {
                date(&text).context("write the date as 2031-03-04")
            })?
            .map(Rule::Date),
        table
            .take_with("money", |amount: Value| {
                cents(&amount).context("write the amount as 1204.50")
            })?
            .map(Rule::Cents),
        table.take_with("sum_of", pointer)?.map(Rule::SumOf),
        table
            .as_written("keywords")
            .take_with("keywords", groups)?
            .map(Rule::Keywords),
        table
            .as_written("forbids")
            .take_with("forbids", terms)?
            .map(Rule::Forbids),
        table.take_with("pattern", pattern)?.map(Rule::Pattern),
        table.take("words")?.map(Rule::Words),
    ];

    table.finish()?;
    let mut given = rules.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some(rule), None) => Ok((path, rule)),
        _ => {
            Err(table
                .error("a field takes one rule, such as `equals`; repeat the field for another"))
        }
    }
}

/// What a JSON Pointer names, where `*` is every item of an array.
fn select(value: &Value, path: &str) -> Option<Value> {
    let star = path
        .match_indices("/*")
        .map(|(at, _)| at)
        .find(|at| matches!(path.as_bytes().get(at + 2), None | Some(b'/')));
    let Some(at) = star else {
        return value.pointer(path).cloned();
    };

    let rest = &path[at + 2..];
    let items = value
        .pointer(&path[..at])?
        .as_array()?
        .iter()
        .map(|item| select(item, rest))
        .collect::<Option<Vec<Value>>>()?;

    Some(if rest.contains("/*") {
        items
            .into_iter()
            .filter_map(|item| item.as_array().cloned())
            .flatten()
            .collect()
    } else {
        items.into()
    })
}

fn alike(a: &Value, b: &Value) -> bool {
    a.as_str().zip(b.as_str()).map_or_else(
        || same(a, b),
        |(a, b)| a.trim().to_lowercase() == b.trim().to_lowercase(),
    )
}

/// Whether a person who has `expected` in a table's cell would take the field for it.
fn is_like(field: &Value, expected: &str) -> bool {
    let given = plain(field);
    let is_empty = |text: &str| ["", "null", "none", "n/a"].contains(&bare(text).as_str());
    let truth = |text: &str| match bare(text).as_str() {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => None,
    };

    // Leading zeros mark a code, and `#` often stands before an order's number.
    let number = |text: &str| {
        let text = text.trim_start_matches('#');
        Number::whole_text(text).filter(|_| !pattern!(r"^0[0-9]").is_match(text))
    };
    let numbers = number(&given).zip(number(expected));

    bare(given.trim_start_matches('#')) == bare(expected.trim_start_matches('#'))
        || (is_empty(&given) && is_empty(expected))
        || numbers.is_some_and(|(given, expected)| given.equals(expected))
        || truth(expected).is_some_and(|expected| truth(&given) == Some(expected))
        || date(expected).is_some_and(|day| expected.len() == 10 && date(&given) == Some(day))
}

/// A string, or a list of them as lines.
fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| {
        Some(
            value
                .as_array()?
                .iter()
                .map(text_of)
                .collect::<Option<Vec<_>>>()?
                .join("\n"),
        )
    })
}

/// Whether the rule holds, and what it asks for in words.
fn judge(rule: &Rule, field: &Value, whole: &Value) -> (bool, String) {
    let money = |cents: i128| format!("{:.2}", cents as f64 / 100.0);
    match rule {
        Rule::Equals(expected) => (same(field, expected), quoted(&expected.to_string())),
        Rule::Text(expected) => (alike(field, &expected.as_str().into()), quoted(expected)),
        Rule::Like(expected) if expected.is_empty() => (is_like(field, ""), "empty".to_owned()),
        Rule::Like(expected) => (is_like(field, expected), quoted(expected)),
        Rule::OneOf(choices) => (
            choices.iter().any(|choice| same(field, choice)),
            format!("one of {}", quoted(&join(choices, ", "))),
        ),
        Rule::Set(expected) => {
            let count = |items: &[Value], item: &Value| {
                items.iter().filter(|other| alike(item, other)).count()
            };
            let holds = field.as_array().is_some_and(|items| {
                items.len() == expected.len()
                    && expected
                        .iter()
                        .all(|item| count(items, item) == count(expected, item))
            });

            (
                holds,
                format!("exactly {} in any order", quoted(&join(expected, ", "))),
            )
        }
        Rule::Date(expected) => (
            field.as_str().and_then(date) == Some(*expected),
            format!("the date {expected}"),
        ),
        Rule::Cents(expected) => (
            cents(field) == Some(*expected),
            format!("the amount {}", money(*expected)),
        ),
        Rule::SumOf(path) => {
            let sum = select(whole, path)
                .and_then(|items| items.as_array()?.iter().map(cents).sum::<Option<i128>>());
            (
                sum.is_some() && cents(field) == sum,
                format!(
                    "the sum of {path}, which is {}",
                    sum.map_or("unreadable".to_owned(), money)
                ),
            )
        }
        Rule::Keywords(groups) => {
            match text_of(field).map(|text| keywords::check(&text, groups, &[])) {
                Some(Err(fault)) => (false, format!("other words: {}", fault.reason)),
                judged => (judged.is_some(), "text".to_owned()),
            }
        }
        Rule::Forbids(values) => {
            let text = text_of(field).map(|text| text.to_lowercase());
            let found = values.iter().find(|value| {
                text.as_ref()
                    .is_none_or(|text| text.contains(&value.to_lowercase()))
            });
            (
                found.is_none(),
                format!("text without {}", quoted(found.map_or("", String::as_str))),
            )
        }
        Rule::Pattern(pattern) => (
            field.as_str().is_some_and(|text| matches(pattern, text)),
            format!("text that matches {}", quoted(pattern)),
        ),
        Rule::Words([min, max]) => (
            field
                .as_str()
                .is_some_and(|text| (*min..=*max).contains(&length::words(text))),
            format!("{min} to {max} words"),
        ),
    }
}

struct JsonFields {
    /// Each with its path.
    fields: Vec<(String, Rule)>,
    recover: bool,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let fields = keys
        .table
        .tables("field")?
        .into_iter()
        .map(field)
        .collect::<Result<Vec<_>>>()?;

    keys.table.required("field", fields.first())?;
    Ok(Box::new(JsonFields {
        fields,
        recover: keys.flag("recover")?,
    }))
}

impl ReplyCheck for JsonFields {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let value = json::parse(reply, self.recover, reading)?;

        // Every field is judged, for the report. The reason is about the first that fails.
        let mut first_fault = Ok(());
        for (path, rule) in &self.fields {
            let field = select(&value, path);
            let judged = match (&field, rule) {
                (None, Rule::Like(expected)) if expected.is_empty() => Ok(()),
                (None, _) => Err(Fault::wrong(format!("the JSON has no {path}"))),
                (Some(field), _) => {
                    let (holds, wanted) = judge(rule, field, &value);
                    let given = quoted(&field.to_string());
                    require(holds, || {
                        Fault::wrong(format!("{path} is {given}, but should be {wanted}"))
                    })
                }
            };

            reading.note_field(path, field.as_ref(), judged.is_ok());
            first_fault = first_fault.and(judged);
        }
        first_fault
    }

    fn expected(&self) -> Vec<Expected<'_>> {
        let expected = self.fields.iter().map(|(path, rule)| Expected {
            field: Some(path),
            label: match rule {
                Rule::Equals(value) => Some(plain(value)),
                Rule::Text(text) | Rule::Like(text) => Some(text.clone()),
                _ => None,
            },
            is_one_of_few: false,
        });
        expected.collect()
    }
}
