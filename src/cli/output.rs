//! Printing results, and the end of every command that writes a run.

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};

use super::Status;
use super::published::Files;
use crate::folder::{Run, Setup};
use crate::record::{Job, Values};
use crate::report::{self, Page, cells, export, rows};
use crate::run::Journal;
use crate::text::{count, tell};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Md,
    Json,
    Jsonl,
    Csv,
    /// llama-bench's table; speed rows only
    Sql,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// What goes to standard output
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "md")]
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
    if out.get_ref().is_closed { Ok(()) } else { result.context("cannot write the results") }
}

pub fn say(text: impl std::fmt::Display) -> Result<()> {
    print(|out| Ok(writeln!(out, "{}", crate::text::printable(&text.to_string()))?))
}

impl Format {
    pub fn write<I: Iterator<Item = Values>>(
        self,
        page: &Page,
        rows: impl Fn() -> I,
        out: &mut dyn Write,
    ) -> Result<()> {
        match self {
            Format::Md => Ok(out.write_all(page.render(false).as_bytes())?),
            Format::Json => export::json(rows(), out),
            Format::Jsonl => export::jsonl(rows(), out),
            Format::Csv => export::csv(rows, out),
            Format::Sql => anyhow::bail!("-o sql is for speed results; use md, json, jsonl or csv"),
        }
    }

    pub fn print(self, page: &Page, rows: &[Values]) -> Result<()> {
        print(|out| self.write(page, || rows.iter().cloned(), out))
    }

    pub fn write_runs(self, page: &Page, runs: &[Run], out: &mut dyn Write) -> Result<()> {
        if self == Format::Sql {
            export::sql(runs, out)
        } else {
            self.write(page, || runs.iter().flat_map(rows::all), out)
        }
    }
}

/// Tells a run's errors, and gives its status: bad input when nothing at all could run.
pub fn tell_errors(run: &Run, ran: bool) -> Status {
    let errors = run.errors();
    for (model, reason, rows) in errors.iter().take(20) {
        let subject = if reason.contains(model) { String::new() } else { format!("{model}: ") };
        tell(format_args!(
            "error: {subject}{reason}{}",
            if *rows > 3 { format!(" ({})", count(*rows, "row")) } else { String::new() }
        ));
    }
    match (errors.is_empty(), ran) {
        (true, _) => Status::Done,
        (false, true) => Status::Errors,
        (false, false) => Status::BadInput,
    }
}

pub struct Ending {
    pub format: Format,
    pub also_on_stderr: Option<Format>,
    pub advice: Option<String>,
}

impl Ending {
    pub fn of(output: Output) -> Ending {
        Ending { format: output.format, also_on_stderr: None, advice: None }
    }

    /// Reports a run whose work ended with `worked`.
    pub fn conclude(self, setup: Setup, journal: &Journal, worked: Result<()>) -> Status {
        let runs = [Run { path: journal.folder.clone(), setup, state: journal.take_state() }];
        worked.and_then(|()| self.report(&runs)).unwrap_or_else(|error| {
            tell(format_args!("error: {error:#}"));
            Status::Errors
        })
    }

    fn report(self, runs: &[Run; 1]) -> Result<Status> {
        let ([run], page) = (runs, report::results(runs)?);
        Files::of(&page).write_into_run(&run.path).with_context(|| {
            format!("the results are safe; make room, then run: dyno resume {}", run.path.display())
        })?;
        if !run.has_results() {
            if run.setup.manifest.shard.is_some() && run.errors().is_empty() {
                tell("this shard has no work; `dyno merge` needs its folder all the same");
            }
            return Ok(tell_errors(run, false));
        }
        print(|out| self.format.write_runs(&page, runs, out))?;
        self.also_on_stderr.map(|format| format.write_runs(&page, runs, &mut io::stderr())).transpose()?;
        if self.format != Format::Md {
            report::doubts(run).into_iter().chain(cells::cut_off_warnings(run)).for_each(crate::text::warn);
        }
        let bar = run.setup.plan.job(Job::Case).and_then(|values| values.get("min_pass")?.as_f64());
        // A shard cannot clear a gate or miss it; the merged run does.
        let unmet =
            bar.filter(|_| run.setup.manifest.shard.is_none()).map(|bar| cells::below(run, bar)).unwrap_or_default();
        unmet.iter().for_each(|why| tell(format_args!("gate not met: {why}")));
        let status = tell_errors(run, true).max(if unmet.is_empty() { Status::Done } else { Status::GateNotMet });
        self.advice.iter().for_each(tell);
        tell(format_args!("\nResults: {}", run.path.display()));
        Ok(status)
    }
}
