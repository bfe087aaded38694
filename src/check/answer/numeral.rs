//! The numbers that a text writes, each with what stands beside it.

use regex::Captures;

use super::typography::{head, tail};
use crate::text::pattern;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Kept apart, since a float cannot tell large neighbours from each other.
    Whole(i128),
    Real(f64),
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Number::Whole(n) => n.fmt(f),
            Number::Real(n) => n.fmt(f),
        }
    }
}

impl Number {
    pub fn real(self) -> f64 {
        match self {
            Number::Whole(n) => n as f64,
            Number::Real(n) => n,
        }
    }

    /// From digits with at most a decimal point, times a power of ten.
    fn of_digits(digits: &str, power: i32) -> Option<Number> {
        let digits = match digits.split_once('.') {
            Some((whole, part)) if !whole.is_empty() && part.bytes().all(|digit| digit == b'0') => {
                whole
            }
            _ => digits,
        };
        let whole = || {
            let scale = 10i128.checked_pow(u32::try_from(power).ok()?)?;
            digits.parse::<i128>().ok()?.checked_mul(scale)
        };

        match whole() {
            Some(whole) => Some(Number::Whole(whole)),
            None => Number::finite(format!("{digits}e{power}").parse().ok()?),
        }
    }

    fn finite(real: f64) -> Option<Number> {
        real.is_finite().then_some(Number::Real(real))
    }

    fn negated(self) -> Number {
        match self {
            Number::Whole(n) => Number::Whole(-n),
            Number::Real(n) => Number::Real(-n),
        }
    }

    /// A text that is one number, with at most a currency or percent sign beside it. Its commas group thousands.
    pub fn whole_text(text: &str) -> Option<Number> {
        let text = super::typography::plain_text(text);
        let text = text
            .trim()
            .trim_matches(['$', '€', '£', '¥', '%', '+'])
            .trim();
        let one_number = pattern!(
            r"(?x) ^ -? [$€£¥]? (?:
                  (?: [0-9]+ \ )? [0-9]+ / [0-9]+
                | (?: (?: [0-9]+ | [1-9][0-9]{0,2} (?:,[0-9]{3})+ ) (?:\.[0-9]+)? | \.[0-9]+ ) (?:[eE][-+]?[0-9]+)?
            ) $"
        );

        match all_in(text).as_slice() {
            [only] if one_number.is_match(text) => Some(only.value),
            _ => None,
        }
    }

    pub fn is_within(self, tolerance: f64, other: Number) -> bool {
        match (self, other) {
            (Number::Whole(a), Number::Whole(b)) => a.abs_diff(b) as f64 <= tolerance,
            // The slack covers only the rounding of decimals to floats.
            _ => {
                let slack = 4.0 * f64::EPSILON * self.real().abs().max(other.real().abs());
                (self.real() - other.real()).abs() <= tolerance + slack
            }
        }
    }

    pub fn equals(self, other: Number) -> bool {
        self.is_within(0.0, other)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Alone,
    /// A part of a sum or a product of numbers.
    Operand,
    /// A part of something that is no plain number, such as `3π`, `x > 5` or `4:30`.
    Symbolic,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Numeral {
    pub value: Number,
    /// The 1.5 of "1.5 million".
    pub unscaled: Option<Number>,
    /// What `1,250` or `1.250` is where a comma is the decimal sign.
    pub with_decimal_comma: Option<Number>,
    pub is_percent: bool,
    pub is_money: bool,
    pub role: Role,
    pub start: usize,
    pub end: usize,
}

/// Digits without their grouping, and with a point for the decimal sign. None for a list, such as `1,2,3`.
pub fn ungrouped(digits: &str) -> Option<String> {
    let digits = digits.replace([' ', '\'', '_'], "");
    let with_point = pattern!(
        r"^(?:[0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]+)?$"
    );
    let with_comma = pattern!(r"^(?:[0-9]+|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]+)?$");

    if with_point.is_match(&digits) {
        Some(digits.replace(',', ""))
    } else if with_comma.is_match(&digits) {
        Some(digits.replace('.', "").replace(',', "."))
    } else {
        None
    }
}

/// Whether the one mark in these digits could be a decimal sign or group thousands.
pub fn is_ambiguous(digits: &str) -> bool {
    pattern!(r"^[1-9][0-9]{0,2}[.,][0-9]{3}$").is_match(digits)
}

fn is_symbolic(before: &str, after: &str) -> bool {
    let symbol_before = pattern!(
        r"(?:[{√±≤≥]|\bsqrt\(|\\(?:sqrt|pm|[lg]eq?|log|ln|sin|cos|tan) ?|(?:^|[\s$(])[a-z] ?[<>] ?|\b(?:more|less|fewer|greater) than |[0-9]:|(?:π|\\pi) ?/ ?)$"
    );
    let symbol_after = pattern!(
        r"^(?: ?(?:π|√|\\pi\b|\\sqrt|\\frac|\\ln|\\log|\*? ?sqrt\(|\* ?pi\b)|pi\b|[abinxyz]\b|:[0-9]|\^[{(]?[-0-9a-z])"
    );

    symbol_before.is_match(before) || symbol_after.is_match(after)
}

fn is_operand(before: &str, after: &str) -> bool {
    let operator_before = pattern!(
        r"(?x) (?:
              (?: [×·÷] | \\times | \\cdot | \\div ) \ ?
            | [\w)}%] (?: \+ | \ \+\  | \ \*\  | \ ?/\ ? )
            | (?: [0-9)}%] | \b[a-z] ) (?: - | \ -\  | \* | \ x\  )
        ) \(? $"
    );
    let operator_after = pattern!(
        r"(?x) ^ %? (?:
              \ ? (?: [×·÷] | \\times | \\cdot | \\div | \+\ ?[\w($\\] )
            | (?: [-*/x] | \ [-*/x]\  ) [(.$]? [0-9]
            | (?: - | \ -\  ) (?: [xyzn]\b | \\ )
        )"
    );

    operator_before.is_match(before) || operator_after.is_match(after)
}

fn power_of_scale(word: &str) -> i32 {
    match word.trim().to_lowercase().as_str() {
        "hundred" => 2,
        "thousand" | "k" => 3,
        "million" | "m" => 6,
        "billion" => 9,
        _ => 12,
    }
}

/// Without its sign.
fn magnitude(found: &Captures, scale: i32) -> Option<Number> {
    let part = |name: &str| found.name(name).map(|part| part.as_str());
    let real = |name: &str| part(name)?.parse::<f64>().ok();

    if let Some(power) = part("power") {
        return Number::of_digits("1", power.parse().ok()?);
    }
    if part("whole").is_some() {
        return Number::finite(
            (real("whole")? + real("top")? / real("bottom")?) * 10f64.powi(scale),
        );
    }

    let power = part("exponent").or(part("times"));
    let power = power.map_or(Ok(0), str::parse::<i32>).ok()?;
    let value = Number::of_digits(&ungrouped(part("digits")?)?, power.checked_add(scale)?)?;
    match real("divisor") {
        Some(divisor) => Number::finite(value.real() / divisor),
        None => Some(value),
    }
}

fn numeral(found: &Captures, text: &str) -> Option<Numeral> {
    let whole = found.get(0)?;
    let body = found.name("body")?;
    let before = tail(&text[..whole.start()]);
    let after = head(&text[whole.end()..]);

    // Digits on a letter are a name or a unit's power, as in H2O and m^2. A dash on a word is a hyphen.
    let is_attached =
        before.ends_with(|last: char| last.is_ascii_alphanumeric() || ")}%".contains(last));
    let is_raised = pattern!(r"(?:\^|\w_)[{(]?$").is_match(before);
    let is_in_name =
        before.ends_with(|last: char| last.is_ascii_alphabetic()) && whole.start() == body.start();
    if is_raised || is_in_name {
        return None;
    }

    let follows_number = before
        .trim_end()
        .ends_with(|last: char| last.is_ascii_digit());
    let is_negative = found.name("late_sign").is_some()
        || (found.name("sign").is_some() && !is_attached)
        || (found.name("word").is_some() && !follows_number);
    let signed = |number: Number| {
        if is_negative {
            number.negated()
        } else {
            number
        }
    };

    // Without a currency, M is a unit.
    let scale = found
        .name("scale")
        .filter(|word| word.as_str() != "M" || found.name("currency").is_some())
        .map(|word| power_of_scale(word.as_str()));
    let value = magnitude(found, scale.unwrap_or(0));
    let digits = found.name("digits").map_or("", |digits| digits.as_str());
    let other_reading = || Number::of_digits(&digits.replace('.', "").replace(',', "."), 0);

    // A hyphen is a part of what stands before the number.
    let before = if is_attached {
        tail(&text[..body.start()])
    } else {
        before
    };
    let role = if value.is_none() || is_symbolic(before, after) {
        Role::Symbolic
    } else if is_operand(before, after) {
        Role::Operand
    } else {
        Role::Alone
    };

    Some(Numeral {
        value: signed(value.unwrap_or(Number::Whole(0))),
        unscaled: scale.and_then(|_| magnitude(found, 0)).map(signed),
        with_decimal_comma: is_ambiguous(digits)
            .then(other_reading)
            .flatten()
            .map(signed),
        is_percent: pattern!(r"^ ?(?:%|per ?cent\b)").is_match(after),
        is_money: found.name("currency").is_some() && !after.starts_with('$'),
        role,
        start: whole.start(),
        end: whole.end(),
    })
}

/// In a text that `typography::plain_text` has made.
pub fn all_in(text: &str) -> Vec<Numeral> {
    let written = pattern!(
        r"(?x)
        (?: (?<sign>-) | (?<word> (?-u:\b) (?:[Nn]egative|[Mm]inus) \ ) )?
        (?: (?<currency>[$€£¥₹]) (?<late_sign>-)? )?
        (?<body>
              10 \^ [{(]? (?<power>[-+]?[0-9]+) [})]?
            | (?<whole>[0-9]+) \ (?:and\ )? (?<top>[0-9]+) / (?<bottom>[0-9]+)
            | (?<digits>
                  [1-9][0-9]{0,2} (?:[\ '_][0-9]{3})+ (?-u:\b) (?:[.,][0-9]+)?
                | [0-9]+ (?:[.,][0-9]+)*
                | \.[0-9]+
              )
              (?:
                  [eE] (?<exponent>[-+]?[0-9]+)
                | \ ? (?:[×x*·]|\\times|\\cdot) \ ? 10 \^ [{(]? (?<times>[-+]?[0-9]+) [})]?
                | / (?<divisor>[0-9]+)
              )?
        )
        (?<scale> (?: \ (?:hundred|thousand|million|billion|trillion) | k | M ) (?-u:\b) )?"
    );

    let mut numerals = Vec::new();
    let mut from = 0;
    while let Some(found) = written.captures_at(text, from) {
        let whole = found.get_match();

        // A point on a word or on another point ends a sentence, as in "so...7".
        let is_full_stop = whole.as_str().starts_with('.')
            && text[..whole.start()].ends_with(|last: char| last.is_alphabetic() || last == '.');
        if is_full_stop {
            from = whole.start() + 1;
        } else {
            numerals.extend(numeral(&found, text));
            from = whole.end();
        }
    }
    numerals
}

const SMALL: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen \
                     fifteen sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";

/// A text that is a number below 100 in English words, with at most a unit after it.
pub fn spelled(text: &str) -> Option<Numeral> {
    let text = text.to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let place = |list: &str, index: usize| {
        let word = words.get(index)?;
        list.split(' ').position(|own| own == *word)
    };

    let (value, length) = match (place(TENS, 0), place(SMALL, 1)) {
        (Some(tens), Some(ones @ 1..=9)) => (20 + 10 * tens + ones, 2),
        (Some(tens), _) => (20 + 10 * tens, 1),
        (None, _) => (place(SMALL, 0)?, 1),
    };
    let goes_on =
        pattern!(r"\b(?:hundred|thousand|million|billion|dozen|half|thirds?|quarters?|\w+ths?)\b");

    (words.len() <= length + 1 && !goes_on.is_match(&text)).then_some(Numeral {
        value: Number::Whole(value as i128),
        unscaled: None,
        with_decimal_comma: None,
        is_percent: false,
        is_money: false,
        role: Role::Alone,
        start: 0,
        end: 0,
    })
}
