//! The options of multiple-choice questions, and which of them each answer means.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::names;
use crate::check::answer::option::{index_of, letter};
use crate::input::grid::{Grid, Row};
use crate::text::{excerpt, join, pattern, plain};

const MOST_OPTIONS: usize = 26;

pub enum OptionColumns {
    List(usize),
    Separate {
        columns: Vec<usize>,
        /// The number in the first one's name.
        first_number: Option<usize>,
    },
}

/// One row's options.
#[derive(Default)]
pub struct Offer {
    pub texts: Vec<String>,
    /// The table's own name for each, if it has any.
    names: Vec<String>,
}

/// As `A`, `option_b` or `choice3` name it: the option's place, and whether that is a number.
fn place_in_name(key: &str) -> Option<(usize, bool)> {
    let found =
        pattern!(r"^(?:(?:option|choice|answer|opt|op|ending)_?(?:([a-z])|([0-9]{1,2}))|([a-z]))$")
            .captures(key)?;
    match found.get(2) {
        Some(number) => Some((number.as_str().parse().ok()?, true)),
        None => Some((index_of(found.get(1).or(found.get(3))?.as_str())?, false)),
    }
}

impl Offer {
    fn of_structure(structure: &Value) -> Option<Offer> {
        let all_plain = |items: &Value| Some(items.as_array()?.iter().map(plain).collect());

        Some(match structure {
            Value::Object(fields) if fields.contains_key("text") => Offer {
                texts: all_plain(&fields["text"])?,
                names: fields.get("label").and_then(all_plain).unwrap_or_default(),
            },
            Value::Object(fields) => Offer {
                texts: fields.values().map(plain).collect(),
                names: fields.keys().cloned().collect(),
            },
            Value::Array(items) => {
                let text =
                    |item: &Value| plain(item.get("text").or(item.get("value")).unwrap_or(item));
                let name = |item: &Value| item.get("label").or(item.get("key")).map(plain);
                Offer {
                    texts: items.iter().map(text).collect(),
                    names: items.iter().filter_map(name).collect(),
                }
            }
            _ => return None,
        })
    }

    /// Options may bring their own letters, as in `(A) tin`.
    fn without_own_letters(mut self) -> Offer {
        let rest = |(index, text): (usize, &String)| {
            let found = pattern!(r"(?s)^\(?([A-Z])[).:]\s*(\S.*)$").captures(text.trim())?;
            (index_of(&found[1]) == Some(index)).then(|| found[2].to_owned())
        };

        let stripped: Option<Vec<String>> = self.texts.iter().enumerate().map(rest).collect();
        self.texts = stripped.unwrap_or_else(|| {
            self.texts
                .iter()
                .map(|text| text.trim().to_owned())
                .collect()
        });
        self
    }

    /// As they stand below a question.
    pub fn lettered(&self) -> String {
        let lines = self
            .texts
            .iter()
            .enumerate()
            .map(|(index, text)| format!("{}. {text}", letter(index)));
        join(lines, "\n")
    }

    fn by_name(&self, answer: &str) -> Option<usize> {
        let own_name = self
            .names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(answer));
        let letter = pattern!(r"^(?i:option ?|choice ?)?(\(?[A-Za-z][).]?)$|^(\(?[A-Z][).]) ")
            .captures(answer);
        let by_letter = letter.and_then(|found| index_of(found.get(1).or(found.get(2))?.as_str()));

        own_name
            .or(by_letter)
            .filter(|&index| index < self.texts.len())
    }

    fn by_text(&self, answer: &str) -> Option<usize> {
        let exactly = self.texts.iter().position(|text| text == answer);
        exactly.or_else(|| {
            self.texts
                .iter()
                .position(|text| text.to_lowercase() == answer.to_lowercase())
        })
    }

    fn by_number(&self, answer: &str, first: usize) -> Option<usize> {
        let number: usize = answer.trim_end_matches(".0").parse().ok()?;
        number
            .checked_sub(first)
            .filter(|&index| index < self.texts.len())
    }
}

impl OptionColumns {
    /// Among the `candidates`. In a table with no header, they are the options if the answers are letters.
    pub fn find(
        grid: &Grid,
        candidates: &[usize],
        expected: usize,
        is_by_position: bool,
    ) -> Option<OptionColumns> {
        let is_list = |&&column: &&usize| {
            let first = grid.filled(column).next().and_then(|cell| cell.structure());
            first.is_some()
                && (is_by_position || names::OPTION_LIST.contains(&grid.key(column).as_str()))
        };
        if let Some(&list) = candidates.iter().find(is_list) {
            return Some(OptionColumns::List(list));
        }

        if is_by_position {
            let is_letter = |row: &Row| {
                index_of(row.text(expected)).is_some_and(|index| index < candidates.len())
            };
            return (candidates.len() > 1 && grid.rows.iter().all(is_letter)).then(|| {
                OptionColumns::Separate {
                    columns: candidates.to_vec(),
                    first_number: None,
                }
            });
        }

        let placed = candidates
            .iter()
            .filter_map(|&column| Some((place_in_name(&grid.key(column))?, column)));
        let mut placed = Vec::from_iter(placed);
        placed.sort_unstable();

        let &((first, is_number), _) = placed
            .first()
            .filter(|((first, is_number), _)| *first <= usize::from(*is_number))?;
        let in_sequence = placed
            .iter()
            .zip(first..)
            .take_while(|(((own, _), _), place)| own == place);
        let columns = Vec::from_iter(in_sequence.map(|((_, column), _)| *column));

        // Columns named a and b may as well be the terms of a sum.
        let separate = (columns.len() > 1).then_some(OptionColumns::Separate {
            columns,
            first_number: is_number.then_some(first),
        })?;
        let fits = |row: &Row| {
            let answer = row.text(expected);
            let offer = separate.offer(grid, row).unwrap_or_default();
            let by_number = offer.by_number(answer, 0).or(offer.by_number(answer, 1));
            offer
                .by_name(answer)
                .or(offer.by_text(answer))
                .or(by_number)
                .is_some()
        };
        (2 * grid.rows.iter().filter(|row| fits(row)).count() >= grid.rows.len())
            .then_some(separate)
    }

    pub fn columns(&self) -> Vec<usize> {
        match self {
            OptionColumns::List(column) => vec![*column],
            OptionColumns::Separate { columns, .. } => columns.clone(),
        }
    }

    pub fn offer(&self, grid: &Grid, row: &Row) -> Result<Offer> {
        let offer = match self {
            OptionColumns::List(column) => {
                let structure = row.cell(*column).structure();
                let offer = structure.as_ref().and_then(Offer::of_structure);
                offer.with_context(|| {
                    format!(
                        "{}: {} is not a list of options",
                        row.place,
                        grid.title(*column)
                    )
                })?
            }
            OptionColumns::Separate { columns, .. } => {
                // A question may have fewer options than there are columns, but no gap.
                let last = columns
                    .iter()
                    .rposition(|&column| !row.text(column).is_empty());
                let used = columns[..last.map_or(0, |last| last + 1)].iter();
                Offer {
                    texts: used
                        .map(|&column| Ok(grid.need(row, column)?.to_owned()))
                        .collect::<Result<_>>()?,
                    names: Vec::new(),
                }
            }
        };

        ensure!(
            (2..=MOST_OPTIONS).contains(&offer.texts.len())
                && offer.texts.iter().all(|text| !text.trim().is_empty()),
            "{}: a question needs from 2 to {MOST_OPTIONS} options, none of them empty; mend the row, or delete it",
            row.place
        );
        Ok(offer.without_own_letters())
    }

    /// Where numbers could count from 0 or from 1. Programs write lists, and count from 0.
    fn usual_first(&self) -> Option<usize> {
        match self {
            OptionColumns::List(_) => Some(0),
            OptionColumns::Separate { first_number, .. } => *first_number,
        }
    }

    /// The index of each row's right option, and in words how the table gives it. One reading must fit every row.
    pub fn right_ones(
        &self,
        grid: &Grid,
        offers: &[Offer],
        expected: usize,
        first: Option<usize>,
    ) -> Result<(Vec<usize>, String)> {
        let rows = || grid.rows.iter().zip(offers);
        let read_all = |read: &dyn Fn(&Offer, &str) -> Option<usize>| -> Option<Vec<usize>> {
            rows()
                .map(|(row, offer)| read(offer, row.text(expected)))
                .collect()
        };
        let counted_from = |first: usize| {
            let right = read_all(&|offer, answer| offer.by_number(answer, first))?;
            Some((right, format!("its number, counted from {first}")))
        };

        if let Some(found) = first.and_then(counted_from) {
            return Ok(found);
        }
        if let Some(right) = read_all(&Offer::by_name) {
            return Ok((right, "its letter".to_owned()));
        }

        let place = format!("{}: {}", grid.rows[0].place, grid.title(expected));
        let by_text = read_all(&Offer::by_text).map(|right| (right, "its text".to_owned()));
        let is_index = matches!(self, OptionColumns::List(_))
            && grid.filled(expected).all(|cell| cell.is_number());

        match (by_text, counted_from(0), counted_from(1)) {
            (Some(found), None, None) => Ok(found),
            (Some(_), ..) if !is_index => bail!(
                "{place} could be an option's text or its number; for a number give --first-option 0 or 1, \
                 or else write the answers as letters"
            ),
            (_, Some(found), None) | (_, None, Some(found)) => Ok(found),
            (_, Some(_), Some(_)) => self.usual_first().inspect(|first| {
 crate::text::warn(format_args!("no answer shows where the options are counted from, so dyno takes {first}; --first-option says otherwise"));
}).and_then(counted_from).with_context(|| {
                format!("{place} could count the options from 0 or from 1; say which with --first-option")
            }),
            (None, None, None) => Ok((one_by_one(grid, offers, expected)?, "its letter or its text".to_owned())),
        }
    }
}

fn one_by_one(grid: &Grid, offers: &[Offer], expected: usize) -> Result<Vec<usize>> {
    let is_fine = |offer: &Offer, answer: &str| offer.by_number(answer, 0).is_some();
    let right = |(row, offer): (&Row, &Offer)| {
        let answer = grid.need(row, expected)?;
        offer.by_name(answer).or(offer.by_text(answer)).with_context(|| {
            format!(
                "{}: the answer `{}` is none of the row's {} options; mend it, or delete the row",
                row.place,
                excerpt(answer, 40),
                offer.texts.len()
            )
        })
    };

    // Among numbers that fit, the one that does not is the one to name.
    let rows = || grid.rows.iter().zip(offers);
    rows()
        .filter(|(row, offer)| !is_fine(offer, row.text(expected)))
        .try_for_each(|own| right(own).map(drop))?;
    rows().map(right).collect()
}

/// The options that a prompt lists itself, if it has the letters in order from A.
pub fn in_prompt(prompt: &str) -> Option<Vec<String>> {
    let mut spans = Vec::new();
    for found in pattern!(r"(?:^|\s)\(?([A-Z])[).:]\s+").captures_iter(prompt) {
        match index_of(&found[1]) {
            Some(index) if index == spans.len() => spans.push(found.get_match().range()),
            Some(0) if spans.len() == 1 => spans[0] = found.get_match().range(),
            _ => {}
        }
    }

    let ends = spans
        .iter()
        .skip(1)
        .map(|next| next.start)
        .chain([prompt.len()]);
    let texts = spans.iter().zip(ends).map(|(own, end)| {
        let line = prompt[own.end..end].lines().next().unwrap_or_default();
        line.trim()
            .trim_end_matches([',', ';'])
            .trim_end_matches(" or")
            .to_owned()
    });
    Some(Vec::from_iter(texts))
        .filter(|texts| texts.len() > 1 && texts.iter().all(|text| !text.is_empty()))
}
