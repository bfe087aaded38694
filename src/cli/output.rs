//! Printing results in the format that was asked for.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};

use crate::jobs::object;
use crate::jobs::speed::BenchRow;
use crate::page::Page;
use crate::record::JsonObject;
use crate::render::markdown;
use crate::render::pages::report::Layout;
use crate::render::rows::{self, SqlColumn};
use crate::render::terminal::Screen;
use crate::summary::Input;
use crate::text::{printable, warn};

pub const SQL_IS_FOR_SPEED: &str = "-o sql is for speed results; use md, json, jsonl or csv";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Md,
    Json,
    Jsonl,
    Csv,

    Sql,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// What goes to standard output
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        default_value = "md"
    )]
    pub format: Format,
}

/// Standard output, which remembers that its reader has gone, however a library wraps that error.
struct Stdout {
    is_closed: bool,
}

impl Stdout {
    fn note<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.note(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.note(io::stdout().flush())
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(Stdout { is_closed: false });
    let result = write(&mut out).and_then(|()| Ok(out.flush()?));
    if out.get_ref().is_closed {
        Ok(())
    } else {
        result.context("cannot write the results")
    }
}

/// The order of the table of models that suits standard output.
pub fn layout() -> Layout {
    Screen::of_stdout().map_or(Layout::CostsFirst, |_| Layout::ScoresFirst)
}

pub fn say(text: impl std::fmt::Display) -> Result<()> {
    print(|out| Ok(writeln!(out, "{}", printable(&text.to_string()))?))
}

/// llama-bench's table, column for column.
fn write_sql(inputs: &[Input], out: &mut dyn Write) -> Result<()> {
    let mut all = Vec::new();
    let mut left_out = 0;
    for (own, own_left_out) in inputs.iter().map(Input::bench_rows) {
        all.extend(own.iter().map(object));
        left_out += own_left_out;
    }
    if left_out > 0 {
        warn(
            "llama-bench's SQL table has no column for streams, so rows with several are left out; use -o csv",
        );
    }

    let names = object(&BenchRow::default())
        .into_iter()
        .map(|(name, _)| name);
    let columns: Vec<_> = names
        .map(|name| SqlColumn {
            sql_type: BenchRow::sql_type(&name),
            name,
        })
        .collect();
    rows::sql(BenchRow::SQL_TABLE, &columns, &all, out)
}

impl Format {
    /// Markdown is the page, laid out for a terminal if standard output is one. The other formats are the rows.
    pub fn write<I>(self, page: &Page, rows: impl Fn() -> I, out: &mut dyn Write) -> Result<()>
    where
        I: Iterator<Item = JsonObject>,
    {
        match self {
            Format::Md => {
                let text = Screen::of_stdout()
                    .map_or_else(|| markdown::text(page), |screen| screen.text(page));
                Ok(out.write_all(text.as_bytes())?)
            }
            Format::Json => rows::json(rows(), out),
            Format::Jsonl => rows::jsonl(rows(), out),
            Format::Csv => rows::csv(rows, out),
            Format::Sql => anyhow::bail!(SQL_IS_FOR_SPEED),
        }
    }

    pub fn print(self, page: &Page, rows: &[JsonObject]) -> Result<()> {
        print(|out| self.write(page, || rows.iter().cloned(), out))
    }

    pub fn write_inputs(self, page: &Page, inputs: &[Input], out: &mut dyn Write) -> Result<()> {
        match self {
            Format::Sql => write_sql(inputs, out),
            _ => self.write(
                page,
                || inputs.iter().flat_map(Input::items).map(|item| item.row()),
                out,
            ),
        }
    }
}
