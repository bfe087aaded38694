//! Rows as JSON, JSON Lines, CSV and SQL.

use std::io::Write;

use anyhow::Result;
use serde_json::Value;

use super::{rows, speed};
use crate::folder::Run;
use crate::record::Values;
use crate::text::{join, plain, printable};

pub fn jsonl(rows: impl Iterator<Item = Values>, out: &mut dyn Write) -> Result<()> {
    for row in rows {
        writeln!(out, "{}", Value::from(row))?;
    }
    Ok(())
}

pub fn json(rows: impl Iterator<Item = Values>, out: &mut dyn Write) -> Result<()> {
    write!(out, "[")?;
    for (index, row) in rows.enumerate() {
        write!(out, "{}\n  {}", if index == 0 { "" } else { "," }, Value::from(row))?;
    }
    Ok(writeln!(out, "\n]")?)
}

/// Truth values are 1 and 0, as llama-bench writes them.
fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::Bool(flag)) => u8::from(*flag).to_string(),
        // A spreadsheet would run such text as a formula.
        Some(Value::String(text))
            if text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err() =>
        {
            format!("'{}", printable(text))
        }
        Some(other) => printable(&plain(other)),
    }
}

/// `rows` is called twice: for the columns, and for the cells.
pub fn csv<I: Iterator<Item = Values>>(rows: impl Fn() -> I, out: &mut dyn Write) -> Result<()> {
    let mut columns = Values::new();
    rows().for_each(|row| columns.extend(row));
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(columns.keys())?;
    for row in rows() {
        writer.write_record(columns.keys().map(|column| cell(row.get(column))))?;
    }
    Ok(writer.flush()?)
}

/// llama-bench's table, column for column, so that both tools can fill one database.
pub fn sql(runs: &[Run], out: &mut dyn Write) -> Result<()> {
    let records = runs.iter().flat_map(|run| speed::records(run).into_iter().map(move |record| (run, record)));
    // The table has no column for streams, so such a row would pass for a single stream's.
    let (single, several): (Vec<_>, Vec<_>) =
        records.filter(|(_, record)| record.result.is_ok()).partition(|(_, record)| record.test.n_streams == 1);
    if !several.is_empty() {
        crate::text::warn(
            "llama-bench's SQL table has no column for streams, so rows with several are left out; use -o csv",
        );
    }
    for (index, (run, record)) in single.into_iter().enumerate() {
        let mut fields = rows::bench_fields(run, record);
        if index == 0 {
            let kind = |(name, value): (&String, &Value)| {
                format!(
                    "  {name} {}",
                    if value.is_string() {
                        "TEXT"
                    } else if name.ends_with("_ts") {
                        "REAL"
                    } else {
                        "INTEGER"
                    }
                )
            };
            writeln!(out, "CREATE TABLE IF NOT EXISTS llama_bench (\n{}\n);\n", join(fields.iter().map(kind), ",\n"))?;
        }
        rows::blank_unimported(run, record, &mut fields);
        let literal = |value: &Value| match value {
            Value::Null => "NULL".to_owned(),
            Value::String(text) => format!("'{}'", printable(text).replace('\'', "''")),
            other => cell(Some(other)),
        };
        writeln!(
            out,
            "INSERT INTO llama_bench ({}) VALUES ({});",
            join(fields.keys(), ", "),
            join(fields.values().map(literal), ", ")
        )?;
    }
    Ok(())
}
