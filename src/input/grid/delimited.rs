//! CSV, with any of the usual delimiters.

use anyhow::{Context, Result, bail};

use super::{Cell, Grid, HEADER_WITHIN, Layout, Row};
use crate::text;

/// Of equals, the last is taken.
const DELIMITERS: [char; 4] = ['|', ';', '\t', ','];

/// What the parser took for one row.
struct Record<'a> {
    line: usize,
    written: &'a str,
    cells: csv::StringRecord,
}

fn records(text: &str, delimiter: char) -> impl Iterator<Item = csv::Result<Record<'_>>> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter as u8)
        .from_reader(text.as_bytes());

    std::iter::from_fn(move || {
        let start = reader.position().clone();
        let mut cells = csv::StringRecord::new();
        let outcome = reader.read_record(&mut cells);

        let written = &text[start.byte() as usize..reader.position().byte() as usize];
        let blank_lines = written.len() - written.trim_start_matches('\n').len();
        let record = Record {
            line: start.line() as usize + blank_lines,
            written: written.trim_matches('\n'),
            cells,
        };
        outcome.map(|is_read| is_read.then_some(record)).transpose()
    })
}

fn row<'a>(name: &str, line: usize, cells: impl IntoIterator<Item = &'a str>) -> Row {
    Row {
        place: format!("{name}:{line}"),
        cells: cells.into_iter().map(Cell::of_text).collect(),
    }
}

impl Record<'_> {
    /// The parser lets a quote that is never closed swallow the rows after it, up to the next quote.
    fn has_swallowed_rows(&self) -> bool {
        let is_quoted_properly = |cell: &str| {
            self.written
                .contains(&format!("\"{}\"", cell.replace('"', "\"\"")))
        };
        self.cells
            .iter()
            .any(|cell| cell.contains('\n') && !is_quoted_properly(cell))
    }

    /// Text after a closing quote shows a writer that never quotes, so the quotes are the text's own.
    fn as_row(&self, name: &str, delimiter: char) -> Row {
        let written = Vec::from_iter(self.written.split(delimiter));
        if written.len() != self.cells.len() {
            return row(name, self.line, &self.cells);
        }

        let is_literal = |cell: &str| cell.starts_with('"') && !cell.trim_end().ends_with('"');
        let pairs = written.into_iter().zip(&self.cells);
        row(
            name,
            self.line,
            pairs.map(|(written, read)| if is_literal(written) { written } else { read }),
        )
    }

    /// Its lines as rows of their own, where two stray quotes have joined lines that each have a row's cells.
    fn taken_apart(&self, name: &str, delimiter: char, width: usize) -> Result<Vec<Row>> {
        let lines = self.written.lines().zip(self.line..);
        let rows = Vec::from_iter(lines.map(|(text, line)| row(name, line, text.split(delimiter))));

        let has_two_quotes = self.written.matches('"').count().is_multiple_of(2);
        if !has_two_quotes || rows.iter().any(|row| row.cells.len() != width) {
            bail!(
                "{name}:{}: a quote is never closed; close it, or double it inside a quoted cell",
                self.line
            );
        }

        text::warn(format_args!(
            "{name}:{}: a quote is never closed in this row, so it and the next {} are read with their quotes as text",
            self.line,
            text::count(rows.len() - 1, "row")
        ));
        Ok(rows)
    }
}

/// The roles that its header names, and then how many of the first rows have the same several cells.
fn merit(text: &str, delimiter: char, layout: &Layout) -> (usize, usize) {
    let first = records(text, delimiter).take(HEADER_WITHIN).flatten();
    let rows = Vec::from_iter(first.map(|record| record.as_row("", delimiter)));

    let roles = layout.header_among(&rows).filter(|_| layout.has_header);
    let width = rows.last().map_or(0, |row| row.cells.len());
    let alike = rows
        .iter()
        .filter(|row| width > 1 && row.cells.len() == width);
    (roles.map_or(0, |(_, roles)| roles), alike.count())
}

pub fn read(text: &str, name: &str, layout: &Layout) -> Result<Grid> {
    let best = DELIMITERS
        .into_iter()
        .max_by_key(|&own| merit(text, own, layout));
    let delimiter = best.unwrap_or(',');

    let mut rows: Vec<Row> = Vec::new();
    for record in records(text, delimiter) {
        let record = record.with_context(|| name.to_owned())?;
        if record.has_swallowed_rows() {
            let width = rows.last().map_or(0, |row| row.cells.len());
            rows.extend(record.taken_apart(name, delimiter, width)?);
        } else {
            rows.extend(Some(record.as_row(name, delimiter)).filter(|row| row.filled_cells() > 0));
        }
    }

    let grid = Grid {
        has_semicolons: delimiter == ';',
        ..layout.grid_of(rows)
    };
    let is_too_wide = |row: &&Row| {
        (grid.header.len()..row.cells.len()).any(|column| !row.text(column).is_empty())
    };

    match grid.rows.iter().find(is_too_wide) {
        Some(row) if (layout.roles_named)(&grid.header) > 0 => bail!(
            "{}: this row has more cells than the header; put quotes around a cell that holds `{delimiter}`",
            row.place
        ),
        _ => Ok(grid),
    }
}
