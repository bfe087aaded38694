//! Stops an import that would leave out a column which the answers depend on.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::columns::Columns;
use super::draft::{CaseDraft, Draft};
use super::names;
use crate::check::answer::option::index_of;
use crate::input::grid::{Grid, Row};
use crate::text::{join, pattern};

/// The first rows show what a column is for.
const ROWS_READ: usize = 200;

struct Evidence<'a> {
    grid: &'a Grid,
    draft: &'a Draft,
    columns: &'a Columns,
}

impl Evidence<'_> {
    fn in_most_rows(&self, holds: impl Fn(&Row, &CaseDraft) -> bool) -> bool {
        let rows = self.grid.rows.iter().zip(&self.draft.cases).take(ROWS_READ);
        2 * rows.clone().filter(|(row, case)| holds(row, case)).count() > rows.count()
    }

    /// Whether many rows differ from an earlier one in their answer and in this column, but not in their prompt.
    fn alone_tells_rows_apart(&self, column: usize) -> bool {
        let mut first_with: HashMap<String, &Row> = HashMap::new();
        let mut clashes = 0;
        for (row, case) in self.grid.rows.iter().zip(&self.draft.cases).take(ROWS_READ) {
            let first = *first_with.entry(case.sent()).or_insert(row);
            let differs = |column: usize| row.text(column) != first.text(column);
            clashes += usize::from(
                differs(column) && self.columns.expected.iter().any(|&own| differs(own)),
            );
        }
        10 * clashes > self.grid.rows.len().min(ROWS_READ)
    }

    fn is_mentioned(&self, column: usize) -> bool {
        let name = self.grid.key(column).replace('_', " ");
        let phrases = ["the", "this", "these", "following"].map(|word| format!("{word} {name}"));
        let placeholder = format!("{{{}}}", self.grid.header[column]);

        self.in_most_rows(|row, case| {
            let prompt = case.prompt.to_lowercase();
            let is_absent = !case.prompt.contains(row.text(column));
            let is_pointed_at = row.text(column).split(' ').count() > 2
                && phrases.iter().any(|own| prompt.contains(own));
            is_absent && (is_pointed_at || case.prompt.replace(' ', "").contains(&placeholder))
        })
    }

    fn holds_the_answers(&self, column: usize) -> bool {
        self.columns.expected.iter().any(|&expected| {
            self.in_most_rows(|row, case| {
                let answer = row.text(expected).to_lowercase();
                let text = row.text(column).to_lowercase();
                let is_longer =
                    text.split_whitespace().count() > answer.split_whitespace().count() + 1;
                answer.len() > 1
                    && is_longer
                    && text.contains(&answer)
                    && !case.sent().to_lowercase().contains(&answer)
            })
        })
    }

    /// As where "How many are left?" follows a story.
    fn holds_the_only_numbers(&self, column: usize) -> bool {
        let has_digits = |text: &str| text.contains(|c: char| c.is_ascii_digit());
        self.in_most_rows(|row, case| {
            let is_number = self
                .columns
                .expected
                .iter()
                .all(|&own| row.text(own).parse::<f64>().is_ok());
            is_number
                && !has_digits(&case.sent())
                && has_digits(row.text(column))
                && row.text(column).split(' ').count() > 3
        })
    }

    fn may_hold_options(&self, column: usize, left_out: usize) -> bool {
        let [expected] = self.columns.expected[..] else {
            return false;
        };

        self.in_most_rows(|row, case| {
            let text = row.text(column);
            let is_list = row.cell(column).structure().is_some()
                || pattern!(r"\b[Aa] ?[).:].*\b[Bb] ?[).:]").is_match(text);
            let is_letter = index_of(row.text(expected)).is_some_and(|index| index < 10);
            let is_index = row
                .text(expected)
                .parse::<u8>()
                .is_ok_and(|number| number < 10)
                && is_list
                && text.contains(['"', '\'']);

            let is_choice = case.checks.iter().any(|check| check["kind"] == "choice");
            !is_choice && !text.is_empty() && (is_index || (is_letter && (is_list || left_out > 1)))
        })
    }
}

pub fn refuse_leaving_out(grid: &Grid, columns: &Columns, draft: &Draft) -> Result<()> {
    let evidence = Evidence {
        grid,
        draft,
        columns,
    };
    let is_input = |&column: &usize| {
        let key = grid.key(column);
        let is_row_number = key.is_empty() || key.starts_with("unnamed");
        !is_row_number && !key.split('_').any(|word| names::AFTERWARDS.contains(&word))
    };
    let left_out = Vec::from_iter(columns.left_out(grid).into_iter().filter(is_input));

    for &column in &left_out {
        let reason = if evidence.is_mentioned(column) {
            "the prompts refer to it"
        } else if evidence.alone_tells_rows_apart(column) {
            "without it, rows with the same prompt have different answers"
        } else if evidence.holds_the_answers(column) {
            "the answers stand in it, and not in the prompts"
        } else if evidence.holds_the_only_numbers(column) {
            "the answers are numbers, and only it has any"
        } else if evidence.may_hold_options(column, left_out.len()) {
            "the answers name options, and the prompts show none"
        } else {
            continue;
        };

        let variables = |columns: &[usize]| {
            join(
                columns
                    .iter()
                    .map(|&own| format!("{{{{ {} }}}}", grid.key(own))),
                "\\n\\n",
            )
        };
        bail!(
            "{}: the column {} has no role, but seems to be needed: {reason}; put it in with --prompt '{}', \
             or leave it out with --prompt '{}'",
            grid.name,
            grid.title(column),
            variables(&[&[column], &columns.prompt[..]].concat()),
            variables(&columns.prompt)
        );
    }
    Ok(())
}
