//! The number that a cell shows.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::check::answer::numeral::{self, Number};
use crate::check::answer::typography::plain_characters;
use crate::input::grid::{Cell, Grid, Origin};
use crate::text::pattern;

/// A number with this many digits after its point came out of a division, and nobody will write them all.
const ENDLESS_DECIMALS: usize = 10;

pub struct Shown {
    pub value: Number,
    pub is_percent: bool,
    /// How far a right reply may be from it, where the cell is rounded or has endless decimals.
    pub tolerance: Option<f64>,
}

/// What a column's unambiguous cells say about its decimal sign.
#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    Point,
    Comma,
    Unclear,
}

/// A cell's digits, and its sign and percent sign, if it is a number with at most a currency beside it.
fn parts(text: &str) -> Option<(String, &'static str, bool)> {
    // Accountants put a loss in brackets.
    let text = plain_characters(text.trim());
    let text =
        pattern!(r"^\(([$€£]?[0-9][0-9.,]{2,})\)$").replace(&text, |found: &regex::Captures| {
            let is_pair = pattern!(r"^[0-9]+,[0-9]{1,2}$").is_match(&found[1]);
            if is_pair {
                found[0].to_owned()
            } else {
                format!("-{}", &found[1])
            }
        });
    let form = pattern!(
        r"^([-+]?)[$€£¥₹]? ?(-?)([0-9]{1,3}(?:[ '][0-9]{3})+(?:[.,][0-9]+)?|[0-9]+(?:[.,][0-9]+)*|\.[0-9]+) ?(%|[$€£¥₹])?$"
    );

    let found = form.captures(&text)?;
    let sign = if &found[1] == "-" || &found[2] == "-" {
        "-"
    } else {
        ""
    };
    Some((found[3].to_owned(), sign, text.ends_with('%')))
}

/// Leading zeros mark a code, and so do more digits than a number can hold.
pub fn is_code(text: &str) -> bool {
    pattern!(r"^(?:0[0-9]|[0-9]{38,}$)").is_match(text)
}

/// `3/4` is a fraction, where `03/04`, `4/8` and `12/1` are more likely days.
fn is_fraction(text: &str) -> bool {
    let Some(found) =
        pattern!(r"^-?(?:[0-9]+ )?([1-9][0-9]{0,5})/([1-9][0-9]{0,2})$").captures(text)
    else {
        return false;
    };
    let [top, bottom] = [1, 2].map(|part| found[part].parse::<u32>().unwrap_or(1));
    bottom > 1 && (2..=bottom).all(|factor| top % factor != 0 || bottom % factor != 0)
}

fn decimals_of(digits: &str) -> usize {
    digits
        .split_once('.')
        .map_or(0, |(_, decimals)| decimals.len())
}

/// A spreadsheet's format may add any text, and may show a negative number in brackets.
fn formatted(text: &str, stored: f64) -> Option<Shown> {
    let shown = numeral::all_in(text).into_iter().next()?;
    let size = shown.value.real().abs();
    let value = Number::whole_text(&format!("{}{size}", if stored < 0.0 { "-" } else { "" }))?;

    let exact = stored.abs() * if shown.is_percent { 100.0 } else { 1.0 };
    let is_rounded = (exact - size).abs() > 1e-12 * exact;
    let half_a_unit = format!("5e-{}", decimals_of(&text[shown.start..shown.end]) + 1);

    Some(Shown {
        value,
        is_percent: shown.is_percent,
        tolerance: half_a_unit.parse().ok().filter(|_| is_rounded),
    })
}

impl Notation {
    /// Where no cell tells.
    pub fn unknown(grid: &Grid) -> Notation {
        if grid.has_semicolons {
            Notation::Unclear
        } else {
            Notation::Point
        }
    }

    pub fn of<'a>(grid: &Grid, cells: impl Iterator<Item = &'a Cell>) -> Notation {
        let mut has_point = false;
        let mut has_comma = false;
        for (digits, ..) in cells
            .filter(|cell| !cell.is_number())
            .filter_map(|cell| parts(&cell.text))
        {
            let Some(plain) =
                numeral::ungrouped(&digits).filter(|_| !numeral::is_ambiguous(&digits))
            else {
                continue;
            };

            // The last mark is the decimal sign, or else the one that groups thousands.
            match (
                digits.chars().rfind(|c| ".,".contains(*c)),
                plain.contains('.'),
            ) {
                (Some('.'), true) | (Some(','), false) => has_point = true,
                (Some(_), _) => has_comma = true,
                (None, _) => {}
            }
        }

        match (has_point, has_comma) {
            (true, false) => Notation::Point,
            (false, true) => Notation::Comma,
            (true, true) => Notation::Unclear,
            (false, false) => Notation::unknown(grid),
        }
    }

    fn written(self, text: &str) -> Result<Option<Shown>> {
        let Some((digits, sign, is_percent)) = parts(text) else {
            let value = Number::whole_text(text)
                .filter(|_| !text.contains(['/', '\\']) || is_fraction(text));
            return Ok(value.map(|value| Shown {
                value,
                is_percent: false,
                tolerance: None,
            }));
        };

        let plain = match self {
            _ if !numeral::is_ambiguous(&digits) => numeral::ungrouped(&digits),
            Notation::Point => Some(digits.replace(',', "")),
            Notation::Comma => Some(digits.replace('.', "").replace(',', ".")),
            Notation::Unclear => bail!(
                "`{text}` could be a decimal or a thousand; add a 0 to a decimal, write a thousand with no separator, \
                 or give --check exact"
            ),
        };

        let value = plain.and_then(|plain| Number::whole_text(&format!("{sign}{plain}")));
        Ok(value.map(|value| Shown {
            value,
            is_percent,
            tolerance: None,
        }))
    }

    /// None if the cell is no number. An error is a number that could be read in two ways.
    pub fn read(self, cell: &Cell) -> Result<Option<Shown>> {
        let text = cell.text.trim();
        let mut shown = match cell.origin {
            Origin::Stored(stored) => formatted(text, stored),
            Origin::Number => Notation::Point.written(text)?,
            Origin::Text | Origin::Structure => self.written(text)?,
        };

        if let Some(own) = shown.as_mut().filter(|_| !text.contains('/')) {
            let digits = own.value.to_string();
            let decimals = digits.split_once('.').map_or("", |(_, decimals)| decimals);
            if decimals.trim_start_matches('0').len() >= ENDLESS_DECIMALS {
                let allowance = 0.005 * own.value.real().abs().min(1.0);
                own.tolerance = format!("{allowance:.0e}").parse().ok();
            }
        }
        Ok(shown)
    }
}

impl Shown {
    pub fn text(&self) -> String {
        format!("{}{}", self.value, if self.is_percent { "%" } else { "" })
    }

    /// `written` is the cell's own text, which a fraction keeps.
    pub fn check(&self, written: &str, notation: Notation) -> Value {
        let text = if is_fraction(written) {
            written.to_owned()
        } else {
            self.text()
        };
        let value = text
            .parse::<i64>()
            .map_or_else(|_| json!(text), Value::from);

        let mut check = json!({"kind": "number", "value": value});
        if let Some(tolerance) = self.tolerance {
            check["tolerance"] = tolerance.into();
        }

        // A model may answer in the table's notation.
        let is_ambiguous =
            parts(written).is_some_and(|(digits, ..)| numeral::is_ambiguous(&digits));
        if notation == Notation::Comma && is_ambiguous {
            check["decimal_comma"] = true.into();
        }
        check
    }
}
