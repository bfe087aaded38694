//! Reads a table of past work from CSV, TSV, a spreadsheet, JSON or JSON Lines.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use calamine::{Data, Reader};
use serde_json::Value;

use crate::input;
use crate::text::{excerpt, plain};

/// A title and notes may stand above the header, within this many rows.
const HEADER_WITHIN: usize = 30;
const CELL_LIMIT: usize = 20_000_000;

#[derive(Default)]
pub struct Grid {
    pub header: Vec<String>,
    /// Each row with its place, `file:line`. None is empty.
    pub rows: Vec<(String, Vec<String>)>,
    /// The file comes from a locale in which a comma may be the decimal sign.
    pub semicolons: bool,
}

/// A header as it is compared: `Expected Answer` is `expected_answer`.
pub fn column_key(name: &str) -> String {
    name.to_lowercase()
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

/// How many of the needed columns a row would name, as a header.
type Judge<'a> = &'a dyn Fn(&[String]) -> usize;
type Rows = Vec<(String, Vec<String>)>;

fn is_blank(cells: &[String]) -> bool {
    cells.iter().all(|cell| cell.trim().is_empty())
}

/// The best candidate for a header: its merit, and its index.
fn header_of(rows: &Rows, judge: Judge) -> Option<((usize, bool), usize)> {
    let merit = |cells: &[String]| {
        (
            judge(cells),
            cells.iter().filter(|cell| !cell.trim().is_empty()).count() > 1,
        )
    };

    rows.iter()
        .take(HEADER_WITHIN)
        .enumerate()
        .rev()
        .map(|(index, (_, cells))| (merit(cells), index))
        .max_by_key(|(merit, _)| *merit)
}

fn below_header(mut rows: Rows, judge: Judge) -> Grid {
    let Some((_, index)) = header_of(&rows, judge) else {
        return Grid::default();
    };

    let mut below = rows.split_off(index + 1);
    let header = rows.pop().map(|(_, cells)| cells).unwrap_or_default();

    // Joined exports repeat the header.
    below.retain(|(_, cells)| *cells != header);
    Grid {
        header,
        rows: below,
        semicolons: false,
    }
}

fn delimited_rows(text: &str, name: &str, delimiter: u8, most: usize) -> Result<Rows> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let mut rows = Vec::new();
    let mut record = csv::StringRecord::new();

    while rows.len() < most
        && reader
            .read_record(&mut record)
            .with_context(|| name.to_owned())?
    {
        let (start, line) = record
            .position()
            .map_or((0, 1), |at| (at.byte() as usize, at.line() as usize));
        let raw = &text[start..reader.position().byte() as usize];
        let place = format!(
            "{name}:{}",
            line + raw.len() - raw.trim_start_matches('\n').len()
        );

        // The parser lets a quote that is never closed swallow the rows after it.
        let swallowed = most == usize::MAX
            && raw.matches('"').count() % 2 == 1
            && record.iter().any(|cell| cell.contains('\n'));
        ensure!(
            !swallowed,
            "{place}: a quote is never closed; close it, or double it inside a quoted cell"
        );

        // Text after a closing quote shows a writer that never quotes, so the quotes are the text's own.
        let bare: Vec<&str> = raw.trim_matches('\n').split(delimiter as char).collect();
        let literal = |cell: &&str| cell.starts_with('"') && !cell.trim_end().ends_with('"');
        let cells = if bare.len() == record.len() {
            bare.into_iter()
                .zip(&record)
                .map(|(bare, read)| Some(bare).filter(literal).unwrap_or(read))
                .collect()
        } else {
            Vec::from_iter(&record)
        };

        let cells: Vec<String> = cells.into_iter().map(str::to_owned).collect();
        rows.extend((!is_blank(&cells)).then_some((place, cells)));
    }

    Ok(rows)
}

fn delimited(text: &str, name: &str, judge: Judge) -> Result<Grid> {
    let merit = |&delimiter: &u8| {
        delimited_rows(text, name, delimiter, HEADER_WITHIN)
            .ok()
            .and_then(|rows| header_of(&rows, judge))
            .map(|(merit, _)| merit)
    };

    let delimiter = [b'|', b';', b'\t', b',']
        .into_iter()
        .max_by_key(merit)
        .unwrap_or(b',');
    let grid = Grid {
        semicolons: delimiter == b';',
        ..below_header(delimited_rows(text, name, delimiter, usize::MAX)?, judge)
    };

    match grid
        .rows
        .iter()
        .find(|(_, cells)| !is_blank(cells.get(grid.header.len()..).unwrap_or_default()))
    {
        Some((place, _)) if judge(&grid.header) > 1 => bail!(
            "{place}: this row has more cells than the header; put quotes around a cell that holds `{}`",
            delimiter as char
        ),
        _ => Ok(grid),
    }
}

fn cell_text(cell: &Data) -> String {
    match cell {
        Data::DateTime(time) if !time.is_duration() => match time.to_ymd_hms_milli() {
            (.., hour, minute, 0, _) if time.as_f64() < 1.0 => format!("{hour:02}:{minute:02}"),
            (.., hour, minute, second, _) if time.as_f64() < 1.0 => {
                format!("{hour:02}:{minute:02}:{second:02}")
            }
            (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
        },
        // A spreadsheet shows 15 digits, so 0.1 + 0.2 reads 0.3 there.
        Data::Float(number) => format!("{number:.14e}")
            .parse()
            .unwrap_or(*number)
            .to_string(),
        Data::Error(_) => String::new(),
        Data::Bool(flag) => flag.to_string().to_uppercase(),
        other => input::unix_lines(&other.to_string()),
    }
}

fn spreadsheet(bytes: Vec<u8>, name: &str, judge: Judge) -> Result<Grid> {
    let unreadable =
        |error| anyhow!("{name} is not a readable spreadsheet ({error}); save it as .xlsx or CSV");
    let mut book = calamine::open_workbook_auto_from_rs(std::io::Cursor::new(bytes.as_slice()))
        .map_err(unreadable)?;
    let mut grids = Vec::new();

    for sheet in book.sheet_names() {
        // A sheet is read as a full rectangle, which one far-off cell makes enormous.
        if let calamine::Sheets::Xlsx(xlsx) = &mut book
            && let Ok(mut cells) = xlsx.worksheet_cells_reader(&sheet)
        {
            let mut height = 0;
            let mut width = 0;
            while let Ok(Some(cell)) = cells.next_cell() {
                if *cell.get_value() != calamine::DataRef::Empty {
                    height = height.max(cell.get_position().0 as usize + 1);
                    width = width.max(cell.get_position().1 as usize + 1);
                    ensure!(
                        height * width <= CELL_LIMIT,
                        "{name} [{sheet}] spans more than {CELL_LIMIT} cells; delete what lies far from the table"
                    );
                }
            }
        }

        let Ok(range) = book.worksheet_range(&sheet) else {
            continue;
        };

        let numbered = range
            .rows()
            .zip(range.start().map_or(1, |(row, _)| row + 1)..);
        let rows = numbered.map(|(row, number)| {
            (
                format!("{name} [{sheet}]:{number}"),
                row.iter().map(cell_text).collect::<Vec<_>>(),
            )
        });

        grids.push((
            sheet.clone(),
            below_header(rows.filter(|(_, cells)| !is_blank(cells)).collect(), judge),
        ));
    }

    let usable: Vec<&String> = grids
        .iter()
        .filter(|(_, grid)| judge(&grid.header) > 1)
        .map(|(sheet, _)| sheet)
        .collect();

    if let [first, _, ..] = usable.as_slice() {
        crate::text::warn(format_args!(
            "{name} has {} sheets with such a table; only `{first}` is read",
            usable.len()
        ));
    }

    Ok(grids
        .into_iter()
        .rev()
        .map(|(_, grid)| grid)
        .max_by_key(|grid| judge(&grid.header))
        .unwrap_or_default())
}

fn json(text: &str, name: &str, judge: Judge) -> Result<Grid> {
    let mut records = input::json_records(text, name).collect::<Result<Vec<_>>>()?;
    // The records may be wrapped, as in {"data": [...]}.
    if let [(line, Value::Object(wrapper))] = records.as_slice()
        && judge(&wrapper.keys().cloned().collect::<Vec<_>>()) < 2
        && let Some(items) = wrapper
            .values()
            .filter_map(Value::as_array)
            .find(|items| items.first().is_some_and(Value::is_object))
    {
        records = items.iter().map(|item| (*line, item.clone())).collect();
    }

    let mut grid = Grid::default();
    for (index, (line, record)) in records.into_iter().enumerate() {
        let place = format!("{name}:{line} (record {})", index + 1);
        let Value::Object(fields) = record else {
            bail!(
                "{place}: expected an object, not {}",
                excerpt(&record.to_string(), 40)
            )
        };

        let mut cells = Vec::new();
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            let column = grid
                .header
                .iter()
                .position(|known| known.eq_ignore_ascii_case(key))
                .unwrap_or(grid.header.len());
            ensure!(
                column < 1000,
                "{place}: the records have more than 1000 different fields"
            );

            if column == grid.header.len() {
                grid.header.push(key.clone());
            }

            cells.resize(cells.len().max(column + 1), String::new());
            cells[column] = input::unix_lines(&plain(value));
        }

        grid.rows
            .extend((!is_blank(&cells)).then_some((place, cells)));
    }

    Ok(grid)
}

/// `encoding` is that of a text file with no byte order mark.
pub fn read(path: &Path, encoding: &'static encoding_rs::Encoding, judge: Judge) -> Result<Grid> {
    let bytes = input::read_bytes(path, input::DATA_LIMIT)?;
    let name = path.display().to_string();
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return spreadsheet(bytes, &name, judge);
    }

    let text = input::decode_from(encoding, &bytes, &name)?;
    let is_named = |endings: [&str; 2]| {
        path.extension().is_some_and(|own| {
            endings
                .iter()
                .any(|ending| own.eq_ignore_ascii_case(ending))
        })
    };

    // JSON Lines below a stray line, such as a log's, are refused at that line.
    let has_records = is_named(["json", "jsonl"]) && text.lines().any(|line| line.starts_with('{'));
    if has_records || (text.trim_start().starts_with(['{', '[']) && !is_named(["csv", "tsv"])) {
        json(&text, &name, judge)
    } else {
        delimited(&text, &name, judge)
    }
}
