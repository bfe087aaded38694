//! The shape of an answer: an amount, a tuple, a set, a relation or words.

use num_complex::Complex64;

use super::expression;
use super::spelling::tidy;
use super::units::{self, Unit};
use crate::check::answer::numeral::Number;
use crate::text::pattern;

/// Longer or deeper answers are compared as text.
const LONGEST: usize = 1000;
const DEEPEST: usize = 6;

#[derive(Clone, Debug)]
pub struct Amount {
    /// At each point of `expression`.
    pub values: Vec<Complex64>,
    /// If it is written as one number.
    pub literal: Option<Number>,
    pub is_sum: bool,
    pub unit: Unit,
}

#[derive(Clone, Debug)]
pub enum Form {
    Amount(Amount),
    /// A tuple, an interval, a vector or the rows of a matrix.
    Ordered {
        brackets: [char; 2],
        items: Vec<Form>,
    },
    /// A set, or a list of solutions.
    Unordered(Vec<Form>),
    Union(Vec<Form>),
    /// Two or more sides, with `=` between them.
    Equation {
        /// The first side, if it is only a name such as `x` or `f(x)`.
        subject: Option<String>,
        sides: Vec<Form>,
    },
    /// In lower case, with no spaces.
    Words(String),
}

/// The parts between the `separators` that stand outside all brackets, each with the separator before it.
fn split<'a>(text: &'a str, separators: &[&'static str]) -> Vec<(&'static str, &'a str)> {
    let mut parts = Vec::new();
    let mut depth = 0;
    let mut start = 0;
    let mut last = "";

    for (at, character) in text.char_indices() {
        depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
        let separator = separators.iter().find(|own| text[at..].starts_with(**own));
        if let Some(separator) = separator.filter(|_| depth == 0 && at >= start) {
            parts.push((last, text[start..at].trim()));
            start = at + separator.len();
            last = separator;
        }
    }

    parts.push((last, text[start..].trim()));
    parts
}

pub fn as_words(text: &str) -> String {
    let text = text.trim_matches(['*', '"', ' ', '.']);
    let text = pattern!(r"^\(([A-Za-z])\)$").replace(text, "$1");
    let text = pattern!(r"([a-zA-Z])\.").replace_all(&text, "$1");
    text.to_lowercase().replace([' ', '{', '}'], "")
}

fn all_of(parts: Vec<(&str, &str)>, depth: usize) -> Vec<Form> {
    parts
        .into_iter()
        .map(|(_, part)| Form::read(part, depth + 1))
        .collect()
}

/// `a \pm b` is two items.
fn items_of(text: &str, depth: usize) -> Vec<Form> {
    let mut items = Vec::new();
    for (_, part) in split(text, &[",", ";"])
        .into_iter()
        .filter(|(_, part)| !part.is_empty())
    {
        if part.contains("\\pm") {
            items.extend(["+", "-"].map(|sign| Form::read(&part.replace("\\pm", sign), depth + 1)));
        } else {
            items.push(Form::read(part, depth + 1));
        }
    }
    items
}

fn matrix(text: &str, depth: usize) -> Option<Form> {
    let found = pattern!(r"^\\begin\{[pb]?matrix\}(.*)\\end\{[pb]?matrix\}$").captures(text)?;
    let ordered = |items| Form::Ordered {
        brackets: ['(', ')'],
        items,
    };

    let rows = found[1].split('⏎').filter(|row| !row.trim().is_empty());
    let rows = rows.map(|row| match all_of(split(row, &["&"]), depth) {
        mut cells if cells.len() == 1 => cells.remove(0),
        cells => ordered(cells),
    });
    Some(ordered(rows.collect()))
}

/// `x > 3` and `1 ≤ x < 2`, as the intervals that they mean.
fn inequality(text: &str, depth: usize) -> Option<Form> {
    let mut parts = split(text, &["<", "≤", ">", "≥"]);
    let is_falling = |sign: &str| [">", "≥"].contains(&sign);
    let mut signs = Vec::from_iter(parts.iter().skip(1).map(|(sign, _)| *sign));
    if signs.iter().all(|sign| is_falling(sign)) {
        parts.reverse();
        signs.reverse();
    } else if signs.iter().any(|sign| is_falling(sign)) {
        return None;
    }

    let is_variable = |side: &str| pattern!(r"^[a-z]$").is_match(side);
    let sides = Vec::from_iter(parts.iter().map(|(_, side)| *side));
    let [(low, after_low), (high, before_high)] = match sides[..] {
        [own, high] if is_variable(own) => [("-\\infty", "<"), (high, signs[0])],
        [low, own] if is_variable(own) => [(low, signs[0]), ("\\infty", "<")],
        [low, own, high] if is_variable(own) => [(low, signs[0]), (high, signs[1])],
        _ => return None,
    };

    let is_strict = |sign: &str| ["<", ">"].contains(&sign);
    Some(Form::Ordered {
        brackets: [
            if is_strict(after_low) { '(' } else { '[' },
            if is_strict(before_high) { ')' } else { ']' },
        ],
        items: vec![Form::read(low, depth + 1), Form::read(high, depth + 1)],
    })
}

fn bracketed(text: &str, depth: usize) -> Option<Form> {
    if let Some(inside) = text
        .strip_prefix("\\{")
        .and_then(|rest| rest.strip_suffix("\\}"))
    {
        return Some(Form::Unordered(items_of(inside, depth)));
    }

    let opener = text.chars().next().filter(|first| "([{".contains(*first))?;
    let closer = text
        .chars()
        .next_back()
        .filter(|last| ")]}".contains(*last))?;
    let items = split(text.get(1..text.len() - 1)?, &[","]);
    if items.len() < 2 {
        return None;
    }

    let items = all_of(items, depth);
    Some(match opener {
        '{' => Form::Unordered(items),
        _ => Form::Ordered {
            brackets: [opener, closer],
            items,
        },
    })
}

fn amount(text: &str) -> Option<Form> {
    let (text, unit) = units::split(text);
    let is_grouped = pattern!(r"^-?[1-9][0-9]{0,2}(?:[, ][0-9]{3})+(?:\.[0-9]+)?$").is_match(text);
    let text = if is_grouped {
        text.replace([',', ' '], "")
    } else {
        text.to_owned()
    };

    Some(Form::Amount(Amount {
        values: expression::values(&text)?,
        literal: Number::whole_text(&text),
        is_sum: pattern!(r"[\w})] ?[-+]").is_match(&text),
        unit,
    }))
}

fn equation(text: &str, depth: usize) -> Option<Form> {
    let sides = split(text, &["=", "\\in ", "\\approx"]);
    if sides.len() < 2 {
        return None;
    }

    // An approximation after the answer is a remark.
    let exact = sides
        .iter()
        .skip(2)
        .position(|(sign, _)| *sign == "\\approx");
    let mut sides = sides[..exact.map_or(sides.len(), |at| at + 2)].to_vec();
    let is_name = pattern!(r"^(?:\\?[a-zA-Z]+(?:_\S+)?(?:\([a-z0-9]\))?|\([a-z](?:, ?[a-z])+\))$")
        .is_match(sides[0].1);
    if !is_name && sides[1].0 == "\\approx" {
        return Some(Form::read(sides.swap_remove(0).1, depth + 1));
    }

    Some(Form::Equation {
        subject: is_name.then(|| as_words(sides[0].1)),
        sides: all_of(sides, depth),
    })
}

fn several(text: &str, depth: usize) -> Form {
    let items = items_of(text, depth);
    let is_range = |item: &Form| matches!(item, Form::Ordered { .. });
    let has_inequalities = text.contains(['<', '>', '≤', '≥']) && items.iter().all(is_range);

    if has_inequalities {
        Form::Union(items)
    } else {
        Form::Unordered(items)
    }
}

impl Form {
    pub fn of(formula: &str) -> Form {
        Form::read(&tidy(formula), 0)
    }

    fn read(text: &str, depth: usize) -> Form {
        let words = || Form::Words(as_words(text));
        if text.len() > LONGEST || depth > DEEPEST {
            return words();
        }

        let is_list =
            split(text, &[",", ";"]).len() > 1 || text.contains("\\pm") && !text.starts_with("\\{");
        let parts_of_union = split(text, &["\\cup"]);

        let form = matrix(text, depth)
            .or_else(|| amount(text))
            .or_else(|| is_list.then(|| several(text, depth)))
            .or_else(|| equation(text, depth))
            .or_else(|| {
                (parts_of_union.len() > 1).then(|| Form::Union(all_of(parts_of_union, depth)))
            })
            .or_else(|| inequality(text, depth))
            .or_else(|| bracketed(text, depth));

        // A sentence with commas is no list of formulas.
        form.filter(|form| !form.has_prose()).unwrap_or_else(words)
    }

    fn has_prose(&self) -> bool {
        match self {
            Form::Amount(_) => false,
            Form::Words(_) => true,
            Form::Ordered { items, .. } | Form::Unordered(items) | Form::Union(items) => {
                items.iter().any(Form::has_prose)
            }
            Form::Equation { subject, sides } => sides
                .iter()
                .skip(usize::from(subject.is_some()))
                .any(Form::has_prose),
        }
    }
}
