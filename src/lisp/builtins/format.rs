//! `format`, with the directives of Java's formatter that programs use.

use super::{Builtin, builtin};
use crate::lisp::{
    arguments::Args,
    error::{Outcome, expected, refuse},
    limits::FORMAT_WIDTH,
    machine::{Buffer, Machine},
    number::{big, float},
    print::Style,
    value::Value,
};

pub static TABLE: &[Builtin] = &[builtin("format", "template x...", format)];

struct Directive<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

fn span(text: &str, within: fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !within(c)).unwrap_or(text.len()))
}

fn size(text: &str) -> Outcome<(usize, &str)> {
    match span(text, |c| c.is_ascii_digit()) {
        ("", rest) => Ok((0, rest)),
        (digits, rest) => match digits.parse() {
            Ok(size @ ..=FORMAT_WIDTH) => Ok((size, rest)),
            _ => refuse(
                "limit",
                format!("a width or precision may be {FORMAT_WIDTH}"),
            ),
        },
    }
}

/// Reads what follows a `%`, and gives the rest of the template.
fn directive(text: &str) -> Outcome<(Directive<'_>, &str)> {
    let (flags, rest) = span(text, |c| "-+0,".contains(c));
    let (width, rest) = size(rest)?;
    let (precision, rest) = match rest.strip_prefix('.') {
        Some(rest) => size(rest).map(|(precision, rest)| (Some(precision), rest))?,
        None => (None, rest),
    };
    let mut chars = rest.chars();

    match chars.next().filter(|c| "sdfexXob%n".contains(*c)) {
        Some(conversion) => Ok((
            Directive {
                flags,
                width,
                precision,
                conversion,
            },
            chars.as_str(),
        )),
        None => refuse(
            "type",
            "the directives are %s %d %f %e %x %o %b and %n, and %% is a percent sign",
        ),
    }
}

fn format(m: &mut Machine, a: Args) -> Outcome {
    let mut template = m.text(&a[0])?;
    let mut values = a.after(1).iter();
    let mut result = Buffer::new();
    while let Some((before, after)) = template.split_once('%') {
        result.push(m, before)?;
        let (directive, rest) = directive(after)?;
        template = rest;

        let text = match directive.conversion {
            '%' => "%".into(),
            'n' => "\n".into(),
            _ => match values.next() {
                Some(value) => directive.convert(m, value)?,
                None => {
                    return refuse(
                        "arity",
                        "the template has more directives than there are values",
                    );
                }
            },
        };

        m.work(8 + text.len())?;
        result.push(m, &directive.pad(&text))?;
    }

    result.push(m, template)?;
    Ok(result.finish())
}

impl Directive<'_> {
    fn convert(&self, m: &mut Machine, value: &Value) -> Outcome<String> {
        let precision = self.precision.unwrap_or(6);
        let digits = match self.conversion {
            'b' => return Ok(value.is_truthy().to_string()),
            's' => {
                let mut buffer = Buffer::new();
                buffer.print(m, value, Style::Plain)?;
                let text = buffer.finish();
                return Ok(m
                    .text(&text)?
                    .chars()
                    .take(self.precision.unwrap_or(usize::MAX))
                    .collect());
            }
            'f' | 'e' if !float(value)?.is_finite() => {
                return Ok(float(value)?.to_string().replace("inf", "Infinity"));
            }
            'f' => format!("{:.precision$}", away_from_tie(float(value)?, precision)),
            'e' => {
                let text = format!("{:.precision$e}", float(value)?);
                let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
                format!(
                    "{mantissa}e{:+03}",
                    exponent.parse::<i32>().unwrap_or_default()
                )
            }
            conversion => match (big(value), conversion) {
                (Some(n), 'x') => format!("{n:x}"),
                (Some(n), 'X') => format!("{n:X}"),
                (Some(n), 'o') => format!("{n:o}"),
                (Some(n), _) => n.to_string(),
                (None, _) => {
                    return expected("an integer; %.2f takes a float, and %s anything", value);
                }
            },
        };

        let positive = if self.flags.contains('+') { "+" } else { "" };
        let (sign, digits) = digits
            .strip_prefix('-')
            .map_or((positive, digits.as_str()), |digits| ("-", digits));

        let digits = if self.flags.contains(',') {
            grouped(digits)
        } else {
            digits.into()
        };

        let zeros = if self.flags.contains('0') {
            self.width.saturating_sub(sign.len())
        } else {
            0
        };

        Ok(format!("{sign}{digits:0>zeros$}"))
    }

    fn pad(&self, text: &str) -> String {
        let width = self.width;
        if self.flags.contains('-') {
            format!("{text:<width$}")
        } else {
            format!("{text:>width$}")
        }
    }
}

/// Java rounds the shortest decimal form half up, so 2.675 gives 2.68 though the float is a little less.
/// Rust rounds the exact value, and the next float outward lies beyond any such tie.
fn away_from_tie(x: f64, precision: usize) -> f64 {
    let tie = x
        .to_string()
        .split_once('.')
        .is_some_and(|(_, end)| end.len() == precision + 1 && end.ends_with('5'));

    if tie {
        x.abs().next_up().copysign(x)
    } else {
        x
    }
}

fn grouped(number: &str) -> String {
    let (whole, fraction) = span(number, |c| c.is_ascii_digit());
    let groups: Vec<_> = whole
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();

    groups.join(",") + fraction
}
