//! The functions that use regular expressions. A string is taken as a pattern too.

use std::sync::Arc;

use super::{Builtin, builtin, strings::pieces};
use crate::lisp::{
    arguments::{Args, integer},
    collections::Items,
    error::{Outcome, expected, refuse},
    machine::{Buffer, Machine},
    number::parse_integer,
    print::Style,
    regex::{Groups, Regex},
    value::{NIL, Value},
};

pub static TABLE: &[Builtin] = &[
    builtin("re-pattern", "string", |m, a| {
        pattern(m, &a[0]).map(Value::Regex)
    }),
    builtin("re-find", "pattern string", |m, a| {
        find(m, a, false)?.map_or(Ok(Value::Nil), |found| matched(m, &found))
    }),
    builtin("re-matches", "pattern string", |m, a| {
        find(m, a, true)?.map_or(Ok(Value::Nil), |found| matched(m, &found))
    }),
    builtin("re-seq", "pattern string", |m, a| {
        let regex = pattern(m, &a[0])?;
        let text = m.text(&a[1])?;
        let mut all = Items::default();
        regex.for_each(m, text, |m, found| {
            matched(m, &found).map(|value| all.push(value))
        })?;
        Ok(all.into())
    }),
    builtin("re-split", "pattern string", |m, a| {
        pattern(m, &a[0]).and_then(|regex| split(m, &regex, &a[1]))
    }),
    builtin("extract", "pattern string group?", |m, a| {
        Ok(extract(m, a)?.map(Value::from).unwrap_or_default())
    }),
    builtin("extract-int", "pattern string group? default?", |m, a| {
        let digits = extract(m, a)?.unwrap_or_default();
        m.work(digits.len())?;
        Ok(parse_integer(digits).unwrap_or_else(|| a[3].clone()))
    }),
];

fn pattern(m: &mut Machine, value: &Value) -> Outcome<Arc<Regex>> {
    match value {
        Value::Regex(regex) => Ok(regex.clone()),
        Value::Str(source) => {
            let regex = Regex::new(source)?;
            m.work(regex.cost())?;
            Ok(regex)
        }
        _ => expected("a pattern such as #\"\\d+\"", value),
    }
}

fn find<'a>(m: &mut Machine, a: Args<'a>, whole: bool) -> Outcome<Option<Groups<'a>>> {
    let regex = pattern(m, &a[0])?;
    let text = m.text(a.0.get(1).unwrap_or(&NIL))?;
    regex.find(m, text, 0, whole)
}

/// The text of a match, or with groups a vector of it and them.
fn matched(m: &mut Machine, found: &Groups) -> Outcome {
    let mut group = |text: &Option<&str>| {
        m.work(4 + text.map_or(0, str::len) / 8)?;
        Ok(text.map(Value::from).unwrap_or_default())
    };
    match found.texts.as_slice() {
        [whole] => group(whole),
        texts => texts.iter().map(group).collect(),
    }
}

fn extract<'a>(m: &mut Machine, a: Args<'a>) -> Outcome<Option<&'a str>> {
    let group = if a.len() > 2 {
        usize::try_from(integer(&a[2])?).ok()
    } else {
        Some(1)
    };

    if a[1].is_nil() {
        return Ok(None);
    }
    Ok(find(m, a, false)?.and_then(|found| *found.texts.get(group?)?))
}

/// As Java splits: no empty pieces at the end, nor one before an empty match at the start.
pub fn split(m: &mut Machine, regex: &Regex, text: &Value) -> Outcome {
    let text = m.text(text)?;
    let mut parts = Vec::new();
    let mut from = 0;
    regex.for_each(m, text, |_, found| {
        if found.span.end > 0 {
            parts.extend(text.get(from..found.span.start));
            from = found.span.end;
        }
        Ok(())
    })?;

    parts.extend(text.get(from..));
    while !text.is_empty() && parts.pop_if(|part| part.is_empty()).is_some() {}
    pieces(m, parts.into_iter())
}

pub fn replace(m: &mut Machine, regex: &Regex, text: &Value, new: &Value) -> Outcome {
    let text = m.text(text)?;
    let mut result = Buffer::new();
    let mut from = 0;
    regex.for_each(m, text, |m, found| {
        result.push(m, text.get(from..found.span.start).unwrap_or_default())?;
        from = found.span.end;
        if let Value::Str(_) = new {
            let template = m.text(new)?;
            return substitute(m, template, &found, &mut result);
        }
        let replacement = matched(m, &found).and_then(|found| m.apply(new, &found))?;
        result.print(m, &replacement, Style::Plain)
    })?;

    result.push(m, text.get(from..).unwrap_or_default())?;
    Ok(result.finish())
}

/// Writes a replacement, in which `$1` is a group and a backslash quotes what follows.
fn substitute(m: &mut Machine, template: &str, found: &Groups, result: &mut Buffer) -> Outcome<()> {
    let mut chars = template.chars().peekable();
    while let Some(c) = chars.next() {
        if let Some(digit) = chars.next_if(|next| c == '$' && next.is_ascii_digit()) {
            let Some(group) = found.texts.get(digit as usize - '0' as usize) else {
                return refuse(
                    "regex",
                    format!("the pattern has no group {digit}; write \\\\$ for a dollar sign"),
                );
            };
            result.push(m, group.unwrap_or_default())?;
        } else {
            result.push(
                m,
                chars
                    .next_if(|_| c == '\\')
                    .unwrap_or(c)
                    .encode_utf8(&mut [0; 4]),
            )?;
        }
    }

    Ok(())
}
