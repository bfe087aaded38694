//! Rows as JSON, JSON Lines, CSV and SQL.

use std::io::Write;

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::Value;

use crate::record::JsonObject;
use crate::text::{join, plain, printable};

pub fn jsonl(rows: impl Iterator<Item = JsonObject>, out: &mut dyn Write) -> Result<()> {
    for row in rows {
        writeln!(out, "{}", Value::from(row))?;
    }
    Ok(())
}

pub fn json(rows: impl Iterator<Item = JsonObject>, out: &mut dyn Write) -> Result<()> {
    write!(out, "[")?;
    for (index, row) in rows.enumerate() {
        write!(
            out,
            "{}\n  {}",
            if index == 0 { "" } else { "," },
            Value::from(row)
        )?;
    }

    Ok(writeln!(out, "\n]")?)
}

fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err()
}

/// Truth values are 1 and 0, as llama-bench writes them.
fn csv_field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(is_true) => u8::from(*is_true).to_string(),
        // A spreadsheet would run it.
        Value::String(text) if is_formula(text) => format!("'{}", printable(text)),
        other => printable(&plain(other)),
    }
}

/// `rows` is called twice: for the columns, and for their values.
pub fn csv<I: Iterator<Item = JsonObject>>(
    rows: impl Fn() -> I,
    out: &mut dyn Write,
) -> Result<()> {
    let columns: IndexSet<String> = rows().flatten().map(|(name, _)| name).collect();

    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(&columns)?;
    for row in rows() {
        writer.write_record(
            columns
                .iter()
                .map(|column| row.get(column).map(csv_field).unwrap_or_default()),
        )?;
    }
    Ok(writer.flush()?)
}

pub struct SqlColumn {
    pub name: String,
    pub sql_type: &'static str,
}

fn sql_literal(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) => format!("'{}'", printable(text).replace('\'', "''")),
        other => csv_field(other),
    }
}

/// Makes the table, if there are any rows, and inserts them. Each row has all the columns, in their order.
pub fn sql(
    table: &str,
    columns: &[SqlColumn],
    rows: &[JsonObject],
    out: &mut dyn Write,
) -> Result<()> {
    if !rows.is_empty() {
        let definitions = columns
            .iter()
            .map(|column| format!("  {} {}", column.name, column.sql_type));
        writeln!(
            out,
            "CREATE TABLE IF NOT EXISTS {table} (\n{}\n);\n",
            join(definitions, ",\n")
        )?;
    }

    let names = join(columns.iter().map(|column| &column.name), ", ");
    for row in rows {
        writeln!(
            out,
            "INSERT INTO {table} ({names}) VALUES ({});",
            join(row.values().map(sql_literal), ", ")
        )?;
    }
    Ok(())
}
