//! Workbooks, with each cell as it shows.

use std::collections::HashMap;
use std::io::Cursor;

use anyhow::{Result, anyhow, ensure};
use calamine::{Data, DataRef, Reader, Sheets};

use super::{Cell, Grid, Layout, Origin, Row};
use crate::text;

const CELL_LIMIT: usize = 20_000_000;

type Book<'a> = Sheets<Cursor<&'a [u8]>>;
/// The text of each number that has a format of its own, by row and column.
type Shown = HashMap<(u32, u32), String>;

fn format_code(style: &calamine::Style) -> Option<&str> {
    let format = style.number_format.as_ref()?;
    let built_in = format.format_id.and_then(ssfmt::format_code_from_id);
    let code = Some(format.format_code.as_str())
        .filter(|own| !own.is_empty())
        .or(built_in)?;

    (!code.eq_ignore_ascii_case("general") && code != "@").then_some(code)
}

/// Only an .xlsx file tells its formats. A sheet is then read as a full rectangle, which one far-off cell makes
/// enormous, so this pass measures it too.
fn shown_numbers(book: &mut Book, sheet: &str, name: &str) -> Result<Shown> {
    let mut shown = Shown::new();
    let Sheets::Xlsx(xlsx) = book else {
        return Ok(shown);
    };
    let Ok(mut cells) = xlsx.worksheet_cells_reader(sheet) else {
        return Ok(shown);
    };

    let mut height = 0;
    let mut width = 0;
    while let Ok(Some((cell, style))) = cells.next_cell_with_style_id() {
        let (row, column) = cell.get_position();
        let value = match cell.get_value() {
            DataRef::Empty => continue,
            DataRef::Float(value) => Some(*value),
            DataRef::Int(value) => Some(*value as f64),
            _ => None,
        };

        height = height.max(row as usize + 1);
        width = width.max(column as usize + 1);
        ensure!(
            height * width <= CELL_LIMIT,
            "{name} [{sheet}] spans more than {CELL_LIMIT} cells; delete what lies far from the table"
        );

        let code = cells.styles().get(style).and_then(format_code);
        let text = value
            .zip(code)
            .and_then(|(value, code)| ssfmt::format_default(value, code).ok());
        shown.extend(text.map(|text| ((row, column), text)));
    }
    Ok(shown)
}

fn moment(time: &calamine::ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");

    match (time.as_f64() < 1.0, [hour, minute, second]) {
        (true, [_, _, 0]) => format!("{hour:02}:{minute:02}"),
        (true, _) => format!("{hour:02}:{minute:02}:{second:02}"),
        (false, [0, 0, 0]) => date,
        (false, _) => format!("{date} {hour:02}:{minute:02}:{second:02}"),
    }
}

fn cell(data: &Data, shown: Option<String>) -> Cell {
    let number = |value: f64| {
        // A spreadsheet shows 15 digits, so 0.1 + 0.2 reads 0.3 there.
        let plain = || format!("{value:.14e}").parse().unwrap_or(value).to_string();
        Cell {
            text: shown.unwrap_or_else(plain),
            origin: Origin::Stored(value),
        }
    };

    match data {
        Data::Float(value) => number(*value),
        Data::Int(value) => number(*value as f64),
        Data::DateTime(time) if !time.is_duration() => Cell::of_text(&moment(time)),
        Data::Error(_) => Cell::of_text(""),
        Data::Bool(flag) => Cell::of_text(&flag.to_string().to_uppercase()),
        other => Cell::of_text(&other.to_string()),
    }
}

fn rows_of(book: &mut Book, sheet: &str, name: &str) -> Result<Vec<Row>> {
    let mut shown = shown_numbers(book, sheet, name)?;
    let Ok(range) = book.worksheet_range(sheet) else {
        return Ok(Vec::new());
    };

    let (top, left) = range.start().unwrap_or_default();
    let rows = range.rows().zip(top..).map(|(cells, row)| {
        let cells = cells.iter().zip(left..);
        Row {
            place: format!("{name} [{sheet}]:{}", row + 1),
            cells: cells
                .map(|(data, column)| cell(data, shown.remove(&(row, column))))
                .collect(),
        }
    });
    Ok(rows.filter(|row| row.filled_cells() > 0).collect())
}

/// The first of the sheets whose header names the most roles.
pub fn read(bytes: &[u8], name: &str, layout: &Layout) -> Result<Grid> {
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(|error| {
        anyhow!("{name} is not a readable spreadsheet ({error}); save it as .xlsx or CSV")
    })?;

    let mut sheets = Vec::new();
    for sheet in book.sheet_names() {
        let grid = layout.grid_of(rows_of(&mut book, &sheet, name)?);
        sheets.push((sheet, grid));
    }

    let roles = |grid: &Grid| (layout.roles_named)(&grid.header);
    let usable = Vec::from_iter(sheets.iter().filter(|(_, grid)| roles(grid) > 1));
    if let [(first, _), _, ..] = usable.as_slice() {
        text::warn(format_args!(
            "{name} has {} sheets with such a table; only `{first}` is read",
            usable.len()
        ));
    }

    let grids = sheets.into_iter().rev().map(|(_, grid)| grid);
    Ok(grids
        .max_by_key(|grid| (roles(grid), !grid.rows.is_empty()))
        .unwrap_or_default())
}
