//! The rows of a llama-bench file, whatever its format, and whatever a log has mixed into it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::markdown;
use crate::input::grid::{self, Grid, Layout, column_key};
use crate::record::JsonObject;
use crate::{input, text};

/// Every version of llama-bench writes these.
const NEEDED: [&str; 6] = [
    "model_filename",
    "n_threads",
    "n_gpu_layers",
    "n_prompt",
    "n_gen",
    "avg_ts",
];

/// One test, under the names that llama-bench's JSON has.
pub struct Record {
    /// `file:line`.
    pub place: String,
    pub fields: HashMap<String, String>,
}

/// What a log holds.
#[derive(Default)]
pub struct Found {
    pub records: Vec<Record>,
    /// The places of rows that are not whole.
    pub broken: Vec<String>,
}

fn known(header: &[String]) -> usize {
    let has = |name: &&&str| header.iter().any(|own| column_key(own) == **name);
    NEEDED.iter().filter(has).count()
}

fn of_grid(grid: Grid) -> Vec<Record> {
    let names: Vec<String> = grid.header.iter().map(|name| column_key(name)).collect();
    let record = |row: &grid::Row| Record {
        place: row.place.clone(),
        fields: names
            .iter()
            .enumerate()
            .map(|(column, name)| (name.clone(), row.text(column).to_owned()))
            .collect(),
    };
    grid.rows.iter().map(record).collect()
}

fn of_object(place: String, object: JsonObject) -> Option<Record> {
    let given = object
        .into_iter()
        .filter(|(_, value)| *value != Value::Null);
    let fields: HashMap<_, _> = given
        .map(|(name, value)| (name, text::plain(&value)))
        .collect();
    NEEDED
        .iter()
        .all(|&name| fields.contains_key(name))
        .then_some(Record { place, fields })
}

/// Each object is read alone, so neither the lines between them nor a missing end matters.
fn json_in_log(log: &str, name: &str) -> Found {
    let mut found = Found::default();
    let mut line = 1;
    let mut counted = 0;

    for start in text::pattern!(r#"\{\s*"(?:build_commit|build_number|model_filename|cpu_info)""#)
        .find_iter(log)
    {
        line += log[counted..start.start()].matches('\n').count();
        counted = start.start();

        let place = format!("{name}:{line}");
        let mut stream =
            serde_json::Deserializer::from_str(&log[counted..]).into_iter::<JsonObject>();
        match stream
            .next()
            .and_then(|object| of_object(place.clone(), object.ok()?))
        {
            Some(record) => found.records.push(record),
            None => found.broken.push(place),
        }
    }
    found
}

fn of_log(path: &Path, name: &str) -> Result<Vec<Record>> {
    let Ok(log) = input::read_text(path, input::DATA_LIMIT) else {
        return Ok(Vec::new());
    };
    let log = console::strip_ansi_codes(&log);

    let mut found = json_in_log(&log, name);
    // With -oe md, a log has each test twice, and the JSON says more.
    if found.records.is_empty() {
        found = markdown::read(&log, name)?;
    }

    if !found.records.is_empty() {
        for place in found.broken {
            text::warn(format_args!(
                "{place}: this result is cut short, so it is left out"
            ));
        }
    }
    Ok(found.records)
}

pub fn read(path: &Path) -> Result<Vec<Record>> {
    let name = path.to_string_lossy();
    let layout = Layout {
        encoding: encoding_rs::UTF_8,
        has_header: true,
        roles_named: &known,
    };

    let table = match grid::read(path, &name, &layout) {
        Ok(grid) if known(&grid.header) == NEEDED.len() && !grid.rows.is_empty() => {
            return Ok(of_grid(grid));
        }
        other => other,
    };

    let records = of_log(path, &name)?;
    if records.is_empty() {
        table?;
    }
    ensure!(
        !records.is_empty(),
        "{name} is neither a run folder nor llama-bench's results: its Markdown table, or JSON or CSV with {}",
        NEEDED.join(", ")
    );
    Ok(records)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_that_is_cut_anywhere_gives_its_whole_rows_and_no_other() {
        let row = |rate: f64| {
            let fields = serde_json::json!({
                "build_commit": "abc", "model_filename": "m.gguf", "n_threads": 8, "n_gpu_layers": 0,
                "n_prompt": 512, "n_gen": 0, "avg_ts": rate,
            });
            format!("{fields:#}")
        };
        let log = format!(
            "found {{1}} device\n[\n{}loading\n,\n{}\n]\n",
            row(900.25),
            row(41.75)
        );

        for end in 0..=log.len() {
            let found = json_in_log(&log[..end], "log");
            let rates = Vec::from_iter(
                found
                    .records
                    .iter()
                    .map(|own| own.fields["avg_ts"].as_str()),
            );
            assert_eq!(
                rates,
                ["900.25", "41.75"][..log[..end].matches("\n}").count()]
            );
        }
    }
}
