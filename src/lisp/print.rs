//! Values as text. Printing stops at a limit, since a value with shared parts can be far larger than the heap.

use std::fmt::{self, Write};

use super::value::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// As the reader takes it.
    Readable,
    /// The same, but a string or date that stands alone has no quotes.
    Plain,
}

struct Printer {
    text: String,
    limit: usize,
}

impl Write for Printer {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        let end = part.floor_char_boundary(self.limit.saturating_sub(self.text.len()));
        self.text.push_str(part.get(..end).unwrap_or_default());
        if end == part.len() {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

impl Printer {
    fn plain(&mut self, value: &Value) -> fmt::Result {
        match value {
            Value::Str(text) => self.write_str(text),
            Value::Regex(regex) => self.write_str(&regex.source),
            Value::Date(date) => write!(self, "{date}"),
            Value::DateTime(time) => write!(self, "{time}"),
            _ => self.readable(value),
        }
    }

    fn readable(&mut self, value: &Value) -> fmt::Result {
        match value {
            Value::Nil => self.write_str("nil"),
            Value::Bool(truth) => write!(self, "{truth}"),
            Value::Int(n) => write!(self, "{n}"),
            Value::Big(big) => write!(self, "{}", big.number),
            Value::Float(x) if x.is_nan() => self.write_str("##NaN"),
            Value::Float(x) if x.is_infinite() => {
                self.write_str(if *x > 0.0 { "##Inf" } else { "##-Inf" })
            }
            Value::Float(x) => write!(self, "{x:?}"),
            Value::Str(text) => self.quoted(text),
            Value::Keyword(name) => write!(self, ":{}", &***name),
            Value::Vector(items) => self.sequence("[", items.iter(), "]"),
            Value::Set(set) => self.sequence("#{", set.keys(), "}"),
            Value::Map(map) => {
                self.write_char('{')?;
                for (index, (key, value)) in map.iter().enumerate() {
                    self.sequence(
                        if index == 0 { "" } else { ", " },
                        [key, value].into_iter(),
                        "",
                    )?;
                }
                self.write_char('}')
            }
            Value::Builtin(builtin) => write!(self, "#fn[{}]", builtin.name),
            Value::Function(_) => self.write_str("#fn[...]"),
            Value::Regex(regex) => write!(self, "#\"{}\"", regex.source),
            Value::Var(name) => write!(self, "#'{}", &***name),
            Value::Date(date) => write!(self, "\"{date}\""),
            Value::DateTime(time) => write!(self, "\"{time}\""),
        }
    }

    fn sequence<'a>(
        &mut self,
        open: &str,
        values: impl Iterator<Item = &'a Value>,
        close: &str,
    ) -> fmt::Result {
        self.write_str(open)?;
        for (index, value) in values.enumerate() {
            self.write_str(if index == 0 { "" } else { " " })?;
            self.readable(value)?;
        }
        self.write_str(close)
    }

    fn quoted(&mut self, text: &str) -> fmt::Result {
        self.write_char('"')?;
        for c in text.chars() {
            match c {
                '"' | '\\' => write!(self, "\\{c}"),
                '\n' => self.write_str("\\n"),
                '\t' => self.write_str("\\t"),
                '\r' => self.write_str("\\r"),
                _ => self.write_char(c),
            }?;
        }

        self.write_char('"')
    }
}

/// The whole text, or as the error its first `limit` bytes.
pub fn print(value: &Value, style: Style, limit: usize) -> Result<String, String> {
    let mut printer = Printer {
        text: String::new(),
        limit,
    };

    match if style == Style::Plain {
        printer.plain(value)
    } else {
        printer.readable(value)
    } {
        Ok(()) => Ok(printer.text),
        Err(_) => Err(printer.text),
    }
}

/// The first `chars` characters, and dots if there are more.
pub fn cut(text: &str, chars: usize) -> String {
    let start: String = text.chars().take(chars).collect();
    if start.len() < text.len() {
        start + "..."
    } else {
        start
    }
}

pub fn abbreviate(value: &Value, style: Style, chars: usize) -> String {
    let (Ok(text) | Err(text)) = print(value, style, 4 * (chars + 1));
    cut(&text, chars)
}

/// The start of a value, with a vector's or set's length if the end is cut off.
pub fn preview(value: &Value, chars: usize) -> String {
    let text = abbreviate(value, Style::Readable, chars);
    match value {
        Value::Vector(items) if text.ends_with("...") => format!("{text} ({} items)", items.len()),
        Value::Set(set) if text.ends_with("...") => format!("{text} ({} items)", set.len()),
        _ => text,
    }
}

/// A value as an error message names it.
pub fn describe(value: &Value) -> String {
    if value.is_nil() {
        "nil".into()
    } else {
        format!("the {} {}", value.kind(), preview(value, 60))
    }
}
