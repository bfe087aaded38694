//! Tables whose rows name their own fields: JSON, JSON Lines and Parquet.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexMap;
use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;
use parquet::record::reader::RowIter;
use serde_json::value::RawValue;

use super::{Cell, Grid, Layout, Origin, Row};
use crate::text::excerpt;

const MOST_FIELDS: usize = 1000;

/// Each value as it is written, so that no digit of a long number is lost.
type Object<'a> = IndexMap<String, &'a RawValue>;

#[derive(Default)]
struct Builder {
    grid: Grid,
    /// By the field's name in lower case.
    columns: HashMap<String, usize>,
}

impl Builder {
    fn add(
        &mut self,
        place: String,
        fields: impl IntoIterator<Item = (String, Cell)>,
    ) -> Result<()> {
        let mut cells = Vec::new();
        for (name, cell) in fields {
            let next = self.columns.len();
            let column = *self.columns.entry(name.to_lowercase()).or_insert(next);
            ensure!(
                column < MOST_FIELDS,
                "{place}: the records have more than {MOST_FIELDS} different fields"
            );
            if column == next {
                self.grid.header.push(name.trim().to_owned());
            }

            cells.resize(cells.len().max(column + 1), Cell::of_text(""));
            cells[column] = cell;
        }

        self.grid.names_its_fields = true;
        let row = Row { place, cells };
        self.grid
            .rows
            .extend(Some(row).filter(|row| row.filled_cells() > 0));
        Ok(())
    }
}

fn cell_of_json(written: &str) -> Result<Cell> {
    let origin = match written.chars().next() {
        Some('"') => return Ok(Cell::of_text(&serde_json::from_str::<String>(written)?)),
        Some('n') => return Ok(Cell::of_text("")),
        Some('[' | '{') => Origin::Structure,
        Some('t' | 'f') => Origin::Text,
        _ => Origin::Number,
    };
    Ok(Cell {
        text: written.to_owned(),
        origin,
    })
}

/// The values of JSON Lines, or the items of an array.
fn top_values<'a>(text: &'a str, name: &str) -> Result<Vec<&'a RawValue>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut values = Vec::new();
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        let invalid = |error| {
            let line = text[..start].matches('\n').count() + 1;
            anyhow!("{name}:{line}: this is not valid JSON: {error}")
        };

        match stream.next().transpose().map_err(invalid)? {
            None => return Ok(values),
            Some(array) if array.get().starts_with('[') => {
                values.extend(serde_json::from_str::<Vec<&RawValue>>(array.get())?);
            }
            Some(value) => values.push(value),
        }
    }
}

/// The records inside a wrapper such as `{"data": [...]}`.
fn wrapped<'a>(wrapper: &'a RawValue, layout: &Layout) -> Option<Vec<&'a RawValue>> {
    let fields: Object = serde_json::from_str(wrapper.get()).ok()?;
    if (layout.roles_named)(&Vec::from_iter(fields.keys().cloned())) > 1 {
        return None;
    }

    let mut lists = fields
        .values()
        .filter_map(|value| serde_json::from_str::<Vec<&RawValue>>(value.get()).ok());
    lists.find(|items| {
        items
            .first()
            .is_some_and(|first| first.get().starts_with('{'))
    })
}

pub fn from_json(text: &str, name: &str, layout: &Layout) -> Result<Grid> {
    let mut records = top_values(text, name)?;
    if let [only] = records[..] {
        records = wrapped(only, layout).unwrap_or(records);
    }

    let mut builder = Builder::default();
    let mut line = 1;
    let mut counted = 0;
    for (record, number) in records.into_iter().zip(1..) {
        // Each record is a slice of the text.
        let start = record.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..start].matches('\n').count();
        counted = start;

        let place = format!("{name}:{line} (record {number})");
        let fields: Object = serde_json::from_str(record.get()).map_err(|_| {
            anyhow!(
                "{place}: expected an object, not {}",
                excerpt(record.get(), 40)
            )
        })?;
        let cells = fields
            .into_iter()
            .map(|(name, value)| Ok((name, cell_of_json(value.get())?)));
        let cells = cells.collect::<Result<Vec<_>>>().context(place.clone())?;
        builder.add(place, cells)?;
    }
    Ok(builder.grid)
}

fn cell_of_field(field: &Field) -> Result<Cell> {
    match field {
        // Widened to 64 bits, 0.1 would be 0.10000000149.
        Field::Float(number) if number.is_finite() => cell_of_json(&number.to_string()),
        Field::Bytes(bytes) => Ok(Cell::of_text(bytes.as_utf8().unwrap_or_default())),
        other => cell_of_json(&other.to_json_value().to_string()),
    }
}

pub fn from_parquet(bytes: Vec<u8>, name: &str) -> Result<Grid> {
    let unreadable =
        || format!("{name} is not a readable Parquet file; get it again, or save it as JSON Lines");
    let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).with_context(unreadable)?;

    let mut builder = Builder::default();
    for (row, number) in RowIter::from_file_into(Box::new(reader)).zip(1..) {
        let fields = row.with_context(unreadable)?.into_columns();
        let cells = fields
            .into_iter()
            .map(|(name, field)| Ok((name, cell_of_field(&field)?)));
        builder.add(
            format!("{name} (row {number})"),
            cells.collect::<Result<Vec<_>>>()?,
        )?;
    }
    Ok(builder.grid)
}
