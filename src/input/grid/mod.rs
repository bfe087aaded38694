//! Reads a table from CSV, TSV, a spreadsheet, JSON, JSON Lines or Parquet, packed with gzip or not.

mod cell;
mod delimited;
mod records;
mod spreadsheet;

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::input;
pub use cell::{Cell, Origin};

/// A title and notes may stand above the header, within this many rows.
const HEADER_WITHIN: usize = 30;

pub struct Row {
    /// `file:line`.
    pub place: String,
    cells: Vec<Cell>,
}

impl Row {
    pub fn cell(&self, column: usize) -> &Cell {
        static EMPTY: Cell = Cell {
            text: String::new(),
            origin: Origin::Text,
        };
        self.cells.get(column).unwrap_or(&EMPTY)
    }

    /// With no white space at its ends.
    pub fn text(&self, column: usize) -> &str {
        self.cell(column).text.trim()
    }

    fn texts(&self) -> Vec<String> {
        self.cells
            .iter()
            .map(|cell| cell.text.trim().to_owned())
            .collect()
    }

    fn filled_cells(&self) -> usize {
        (0..self.cells.len())
            .filter(|&column| !self.text(column).is_empty())
            .count()
    }
}

#[derive(Default)]
pub struct Grid {
    /// The file, as the user named it.
    pub name: String,
    pub header: Vec<String>,
    /// None is empty.
    pub rows: Vec<Row>,
    /// The file comes from a locale in which a comma may be the decimal sign.
    pub has_semicolons: bool,
    /// Its header comes from the names of its records' fields, and not from a row.
    pub names_its_fields: bool,
}

impl Grid {
    /// The cells of a column that are not empty.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = &Cell> {
        let cells = self.rows.iter().map(move |row| row.cell(column));
        cells.filter(|cell| !cell.text.trim().is_empty())
    }

    pub fn key(&self, column: usize) -> String {
        column_key(&self.header[column])
    }

    pub fn column(&self, key: &str) -> Option<usize> {
        (0..self.header.len()).find(|&column| self.key(column) == key)
    }

    /// A column as messages name it.
    pub fn title(&self, column: usize) -> String {
        match self.header[column].as_str() {
            "" => format!("column {}", column + 1),
            name => format!("`{name}`"),
        }
    }

    /// Adds the columns of `other` that it lacks. A row gets those of the row whose id, in `theirs`, is its `own`.
    pub fn join(&mut self, own: usize, other: &Grid, theirs: usize) -> Result<()> {
        let mut by_id = HashMap::new();
        for row in &other.rows {
            let id = row.text(theirs);
            ensure!(
                by_id.insert(id, row).is_none(),
                "{}: duplicate id `{id}`; give each row its own",
                row.place
            );
        }

        let is_new = |&column: &usize| self.column(&other.key(column)).is_none();
        let added = Vec::from_iter((0..other.header.len()).filter(is_new));
        for row in &mut self.rows {
            let id = row.text(own);
            let partner = by_id.get(id).with_context(|| {
                format!(
                    "{}: {} has no row with the id `{id}`; add it, or delete this row",
                    row.place, other.name
                )
            })?;

            row.cells.resize(self.header.len(), Cell::of_text(""));
            row.cells
                .extend(added.iter().map(|&column| partner.cell(column).clone()));
        }

        self.header
            .extend(added.iter().map(|&column| other.header[column].clone()));
        Ok(())
    }

    /// The text of a cell that must not be empty.
    pub fn need<'a>(&self, row: &'a Row, column: usize) -> Result<&'a str> {
        let text = row.text(column);
        ensure!(
            !text.is_empty(),
            "{}: {} is empty; fill it in, or delete the row",
            row.place,
            self.title(column)
        );
        Ok(text)
    }
}

/// A header as it is compared: `Expected Answer` is `expected_answer`.
pub fn column_key(name: &str) -> String {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_alphanumeric());
    crate::text::join(words.filter(|word| !word.is_empty()), "_")
}

/// How a table is to be read.
pub struct Layout<'a> {
    /// That of a text file with no byte order mark.
    pub encoding: &'static encoding_rs::Encoding,
    pub has_header: bool,
    /// How many of the needed columns a row would name, as the header. With two, it is sure to be one.
    pub roles_named: &'a dyn Fn(&[String]) -> usize,
}

impl Layout<'_> {
    /// The first of the rows that name the most roles, and how many it names.
    fn header_among(&self, rows: &[Row]) -> Option<(usize, usize)> {
        let merit = |row: &Row| ((self.roles_named)(&row.texts()), row.filled_cells() > 1);
        let candidates = rows.iter().take(HEADER_WITHIN).enumerate().rev();

        // One known word is no header if it stands in a later row among the data.
        let (index, row) = candidates
            .filter(|(index, row)| {
                merit(row).0 > 1 || rows[..*index].iter().all(|above| above.filled_cells() < 2)
            })
            .max_by_key(|(_, row)| merit(row))?;
        Some((index, merit(row).0))
    }

    fn grid_of(&self, mut rows: Vec<Row>) -> Grid {
        if !self.has_header {
            let width = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
            return Grid {
                header: (1..=width)
                    .map(|number| format!("column{number}"))
                    .collect(),
                rows,
                ..Grid::default()
            };
        }

        let Some((index, _)) = self.header_among(&rows) else {
            return Grid::default();
        };
        let header = rows[index].texts();
        rows.drain(..=index);

        // Joined exports repeat the header.
        rows.retain(|row| {
            !header
                .iter()
                .enumerate()
                .all(|(column, name)| row.text(column) == name)
        });
        Grid {
            header,
            rows,
            ..Grid::default()
        }
    }
}

fn unpacked(packed: &[u8], name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    flate2::read::MultiGzDecoder::new(packed)
        .take(input::DATA_LIMIT + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("{name} is a damaged gzip file; get it again"))?;

    ensure!(
        bytes.len() as u64 <= input::DATA_LIMIT,
        "{name} unpacks to more than the limit of {} MiB; split it",
        input::DATA_LIMIT >> 20
    );
    Ok(bytes)
}

fn from_text(bytes: &[u8], name: &str, layout: &Layout) -> Result<Grid> {
    let text = input::decode_from(layout.encoding, bytes, name)?;

    let lower_name = name.to_lowercase();
    let is_named = |endings: [&str; 2]| {
        let name = lower_name.trim_end_matches(".gz");
        endings.iter().any(|ending| name.ends_with(ending))
    };

    // JSON Lines below a stray line, such as a log's, are refused at that line.
    let has_records =
        is_named([".json", ".jsonl"]) && text.lines().any(|line| line.starts_with(['{', '[']));
    if has_records || (text.trim_start().starts_with(['{', '[']) && !is_named([".csv", ".tsv"])) {
        records::from_json(&text, name, layout)
    } else {
        delimited::read(&text, name, layout)
    }
}

/// Messages call the file `name`.
pub fn read(path: &Path, name: &str, layout: &Layout) -> Result<Grid> {
    let name = name.to_owned();
    let mut bytes = input::read_bytes(path, input::DATA_LIMIT)?;
    if bytes.starts_with(b"\x1f\x8b") {
        bytes = unpacked(&bytes, &name)?;
    }

    let grid = if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        spreadsheet::read(&bytes, &name, layout)?
    } else if bytes.starts_with(b"PAR1") {
        records::from_parquet(bytes, &name)?
    } else {
        from_text(&bytes, &name, layout)?
    };

    ensure!(
        !grid.header.is_empty(),
        "{name} is empty; it needs a header, and a row for each case"
    );
    Ok(Grid { name, ..grid })
}
