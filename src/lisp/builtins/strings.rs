//! Strings, whose positions count graphemes.

use unicode_segmentation::UnicodeSegmentation;

use super::{Builtin, builtin, patterns};
use crate::lisp::{
    arguments::{Args, integer},
    error::{Outcome, expected},
    machine::{Buffer, Machine},
    number::{parse_float, parse_integer},
    print::Style,
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("str", "x...", |m, a| join(m, a.0, "", Style::Plain)),
    builtin("pr-str", "x...", |m, a| join(m, a.0, " ", Style::Readable)),
    builtin("join", "separator? coll", |m, a| {
        let separator = if a.len() > 1 { m.text(&a[0])? } else { "" };
        let items = m.sequence(a.last())?;
        join(m, &items, separator, Style::Plain)
    }),
    builtin("name", "keyword", |_, a| match &a[0] {
        Value::Keyword(text) | Value::Str(text) => Ok(Value::Str(text.clone())),
        other => expected("a keyword or string", other),
    }),
    builtin("keyword", "string", |_, a| match &a[0] {
        Value::Keyword(text) | Value::Str(text) => Ok(Value::Keyword(text.clone())),
        Value::Nil => Ok(Value::Nil),
        other => expected("a string", other),
    }),
    builtin("subs", "string start end?", |m, a| {
        let text = m.text(&a[0])?;
        let start = offset(text, integer(&a[1])?);
        let end = if a.len() > 2 {
            offset(text, integer(&a[2])?)
        } else {
            text.len()
        };
        Ok(text.get(start..end).unwrap_or_default().into())
    }),
    builtin("split", "string separator", |m, a| match &a[1] {
        Value::Regex(regex) => patterns::split(m, regex, &a[0]),
        separator => match (m.text(&a[0])?, m.text(separator)?) {
            (_, "") => m.sequence(&a[0]).map(Value::Vector),
            (text, separator) => pieces(m, text.split(separator)),
        },
    }),
    builtin("split-lines", "string", |m, a| {
        let text = m.text(&a[0])?;
        pieces(m, text.trim_end_matches(['\n', '\r']).lines())
    }),
    builtin("blank?", "string", |m, a| {
        Ok((a[0].is_nil() || m.text(&a[0])?.trim().is_empty()).into())
    }),
    builtin("trim", "string", |m, a| Ok(m.text(&a[0])?.trim().into())),
    builtin("replace", "string old new", |m, a| {
        if let Value::Regex(regex) = &a[1] {
            return patterns::replace(m, regex, &a[0], &a[2]);
        }

        let text = m.text(&a[0])?;
        let old = m.text(&a[1])?;
        let mut result = Buffer::new();
        let new = m.text(&a[2])?;
        for (index, piece) in text.split(old).enumerate() {
            result.push(m, if index == 0 { "" } else { new })?;
            result.push(m, piece)?;
        }
        Ok(result.finish())
    }),
    builtin("upcase", "string", upper),
    builtin("upper-case", "string", upper),
    builtin("downcase", "string", lower),
    builtin("lower-case", "string", lower),
    builtin("starts-with?", "string part", starts_with),
    builtin("ends-with?", "string part", ends_with),
    builtin("includes?", "string part", includes),
    builtin("index-of", "string part from?", |m, a| {
        Ok(index_of(m, a)?.map(Value::from).unwrap_or_default())
    }),
    builtin("last-index-of", "string part from?", |m, a| {
        Ok(last_index_of(m, a)?.map(Value::from).unwrap_or_default())
    }),
    builtin("parse-long", "string", |m, a| parsed(m, a, parse_integer)),
    builtin("parse-int", "string", |m, a| parsed(m, a, parse_integer)),
    builtin("parse-double", "string", |m, a| {
        parsed(m, a, |text| match text {
            "Infinity" | "+Infinity" | "-Infinity" | "NaN" => text.parse().ok().map(Value::Float),
            _ => parse_float(text).map(Value::Float),
        })
    }),
];

fn join(m: &mut Machine, values: &[Value], separator: &str, style: Style) -> Outcome {
    let mut text = Buffer::new();
    for (index, value) in values.iter().enumerate() {
        text.push(m, if index == 0 { "" } else { separator })?;
        if style == Style::Readable || !value.is_nil() {
            text.print(m, value, style)?;
        }
    }

    Ok(text.finish())
}

pub fn pieces<'a>(m: &mut Machine, pieces: impl Iterator<Item = &'a str>) -> Outcome {
    pieces
        .map(|piece| m.work(4).map(|()| piece.into()))
        .collect()
}

/// Where the grapheme at `index` starts, held within the text.
fn offset(text: &str, index: i64) -> usize {
    text.grapheme_indices(true)
        .nth(usize::try_from(index).unwrap_or(0))
        .map_or(text.len(), |(offset, _)| offset)
}

fn position(text: &str, offset: usize) -> usize {
    text.grapheme_indices(true)
        .take_while(|(start, _)| *start < offset)
        .count()
}

/// Anything but a string parses as nil.
fn parsed(m: &mut Machine, a: Args, parse: fn(&str) -> Option<Value>) -> Outcome {
    let Value::Str(text) = &a[0] else {
        return Ok(Value::Nil);
    };
    m.work(4 + text.len())?;
    Ok(parse(text).unwrap_or_default())
}

pub fn upper(m: &mut Machine, a: Args) -> Outcome {
    Ok(m.text(&a[0])?.to_uppercase().as_str().into())
}

pub fn lower(m: &mut Machine, a: Args) -> Outcome {
    Ok(m.text(&a[0])?.to_lowercase().as_str().into())
}

pub fn starts_with(m: &mut Machine, a: Args) -> Outcome {
    Ok(m.text(&a[0])?.starts_with(m.text(&a[1])?).into())
}

pub fn ends_with(m: &mut Machine, a: Args) -> Outcome {
    Ok(m.text(&a[0])?.ends_with(m.text(&a[1])?).into())
}

pub fn includes(m: &mut Machine, a: Args) -> Outcome {
    if a[0].is_collection() {
        return expected("a string; contains? searches a collection", &a[0]);
    }
    Ok(m.text(&a[0])?.contains(m.text(&a[1])?).into())
}

pub fn index_of(m: &mut Machine, a: Args) -> Outcome<Option<usize>> {
    let text = m.text(&a[0])?;
    let part = m.text(&a[1])?;
    let from = if a.len() > 2 {
        offset(text, integer(&a[2])?)
    } else {
        0
    };

    Ok(text
        .get(from..)
        .and_then(|rest| rest.find(part))
        .map(|found| position(text, from + found)))
}

pub fn last_index_of(m: &mut Machine, a: Args) -> Outcome<Option<usize>> {
    let text = m.text(&a[0])?;
    let part = m.text(&a[1])?;
    let from = if a.len() > 2 {
        integer(&a[2])?
    } else {
        i64::MAX
    };

    let searched = text
        .get(..text.floor_char_boundary(offset(text, from) + part.len()))
        .filter(|_| from >= 0);
    Ok(searched
        .and_then(|start| start.rfind(part))
        .map(|found| position(text, found)))
}
