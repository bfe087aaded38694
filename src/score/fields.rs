//! The `json_fields` check.

use serde_json::Value;

use super::json::same;
use super::{Fault, Judged, keywords, length, matches, quoted, require};
use crate::pack::check::Rule;
use crate::pack::forms::{cents, date};
use crate::text::join;

/// What a JSON Pointer names, where `*` is every item of an array.
fn select(value: &Value, path: &str) -> Option<Value> {
    let star =
        path.match_indices("/*").map(|(at, _)| at).find(|at| matches!(path.as_bytes().get(at + 2), None | Some(b'/')));
    let Some(at) = star else { return value.pointer(path).cloned() };
    let rest = &path[at + 2..];
    let items = value
        .pointer(&path[..at])?
        .as_array()?
        .iter()
        .map(|item| select(item, rest))
        .collect::<Option<Vec<Value>>>()?;
    Some(if rest.contains("/*") {
        items.into_iter().filter_map(|item| item.as_array().cloned()).flatten().collect()
    } else {
        items.into()
    })
}

fn alike(a: &Value, b: &Value) -> bool {
    a.as_str().zip(b.as_str()).map_or_else(|| same(a, b), |(a, b)| a.trim().to_lowercase() == b.trim().to_lowercase())
}

/// A string, or a list of them as lines.
fn text_of(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::to_owned)
        .or_else(|| Some(value.as_array()?.iter().map(text_of).collect::<Option<Vec<_>>>()?.join("\n")))
}

/// Whether the rule holds, and what it asks for in words.
fn judge(rule: &Rule, field: &Value, whole: &Value) -> (bool, String) {
    let money = |cents: i128| format!("{:.2}", cents as f64 / 100.0);
    match rule {
        Rule::Equals(expected) => (same(field, expected), quoted(&expected.to_string())),
        Rule::Text(expected) => (alike(field, &expected.as_str().into()), quoted(expected)),
        Rule::OneOf(choices) => {
            (choices.iter().any(|choice| same(field, choice)), format!("one of {}", quoted(&join(choices, ", "))))
        }
        Rule::Set(expected) => {
            let count = |items: &[Value], item: &Value| items.iter().filter(|other| alike(item, other)).count();
            let holds = field.as_array().is_some_and(|items| {
                items.len() == expected.len() && expected.iter().all(|item| count(items, item) == count(expected, item))
            });
            (holds, format!("exactly {} in any order", quoted(&join(expected, ", "))))
        }
        Rule::Date(expected) => (field.as_str().and_then(date) == Some(*expected), format!("the date {expected}")),
        Rule::Cents(expected) => (cents(field) == Some(*expected), format!("the amount {}", money(*expected))),
        Rule::SumOf(path) => {
            let sum = select(whole, path).and_then(|items| items.as_array()?.iter().map(cents).sum::<Option<i128>>());
            (
                sum.is_some() && cents(field) == sum,
                format!("the sum of {path}, which is {}", sum.map_or("unreadable".to_owned(), money)),
            )
        }
        Rule::Keywords(groups) => match text_of(field).map(|text| keywords::check(&text, groups, &[])) {
            Some(Err(fault)) => (false, format!("other words: {}", fault.reason)),
            judged => (judged.is_some(), "text".to_owned()),
        },
        Rule::Forbids(values) => {
            let text = text_of(field).map(|text| text.to_lowercase());
            let found =
                values.iter().find(|value| text.as_ref().is_none_or(|text| text.contains(&value.to_lowercase())));
            (found.is_none(), format!("text without {}", quoted(found.map_or("", String::as_str))))
        }
        Rule::Pattern(pattern) => (
            field.as_str().is_some_and(|text| matches(pattern, text)),
            format!("text that matches {}", quoted(pattern)),
        ),
        Rule::Words([min, max]) => (
            field.as_str().is_some_and(|text| (*min..=*max).contains(&length::words(text))),
            format!("{min} to {max} words"),
        ),
    }
}

pub(super) fn check(value: &Value, fields: &[(String, Rule)]) -> Judged {
    fields.iter().try_for_each(|(path, rule)| {
        let field = select(value, path).ok_or_else(|| Fault::wrong(format!("the JSON has no {path}")))?;
        let (holds, wanted) = judge(rule, &field, value);
        require(holds, || Fault::wrong(format!("{path} is {}, but should be {wanted}", quoted(&field.to_string()))))
    })
}
