//! The command line: parse, call the library, print.

mod bundle;
mod completions;
mod diff;
mod doctor;
mod flags;
mod grade;
mod lisp;
mod measure;
mod merge;
mod model;
mod output;
mod pack;
mod prompt;
mod published;
mod report;
mod resume;
mod score;
mod setup;
mod show;
mod submit;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{database, engine, run, sandbox, text};

/// The exit status of a command that ran. The highest applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done = 0,
    GateNotMet = 1,
    BadInput = 2,
    Errors = 3,
}

/// Which local model is good enough for your work, and how fast is it?
#[derive(Parser)]
#[command(name = "dyno", version, after_help = "Start with `dyno sweep`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Make no request beyond this machine
    #[arg(long, global = true)]
    offline: bool,
    /// Show llama.cpp's own log
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Speed, needles and packs for each model, in one run
    Sweep(measure::Sweep),
    /// Throughput, with llama-bench's flags
    Speed(measure::Speed),
    /// How deep in its context a model still finds things
    Needle(measure::Needle),
    /// Run packs of cases
    Run(measure::Packs),
    /// Score saved replies, or score a run again
    Score(score::Args),
    /// Finish a run that was stopped, and try its errors again
    Resume(resume::Args),
    /// A run's results one by one: prompt, thinking, reply, and why it failed
    Show(show::Args),
    /// Tables from one run or several: Markdown, HTML, JUnit, JSON or CSV
    Report(report::Args),
    /// What changed between two runs
    Diff(diff::Args),
    /// Mark a run's replies yourself, blind, and compare with the judge
    Grade(grade::Args),
    /// Install the toolchains and servers that packs need
    Setup(setup::Args),
    /// Run PTC-Lisp: one program, or a REPL
    Lisp(lisp::Args),
    /// What the model would see
    Prompt(prompt::Args),
    /// Make, check, freeze and share packs
    #[command(subcommand)]
    Pack(pack::Command),
    /// List, download and convert models
    #[command(subcommand)]
    Model(model::Command),
    /// Devices, CPU features, memory, and what is missing
    Doctor(doctor::Args),
    /// Gather all that a plan needs, for a machine with no network
    Bundle(bundle::Args),
    /// Spread a plan over a cluster
    #[command(subcommand)]
    Submit(submit::Command),
    /// Join the shards of a plan into one run
    Merge(merge::Args),
    /// A shell's completion script, or the man pages
    Completions(completions::Args),
}

fn dispatch() -> Result<Status> {
    let arguments: Vec<_> = std::env::args_os().collect();
    let helper: Option<fn() -> Result<()>> = match arguments.get(1).and_then(|first| first.to_str()) {
        Some(engine::WORKER_COMMAND) => Some(engine::serve),
        Some(sandbox::SUPERVISOR_COMMAND) => Some(sandbox::serve),
        Some(database::GUARD_COMMAND) => Some(database::serve),
        Some(database::JANITOR_COMMAND) => Some(database::serve_janitor),
        _ => None,
    };
    if let Some(serve) = helper {
        crate::process::outlast_signals()?;
        return serve().map(|()| Status::Done);
    }

    let Cli { command, offline, verbose } = Cli::parse_from(flags::lengthen(arguments)?);
    if verbose {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("DYNO_VERBOSE", "1") };
    }
    run::stop_on_signals()?;
    match command {
        Command::Sweep(args) => args.run(offline),
        Command::Speed(args) => args.run(offline),
        Command::Needle(args) => args.run(offline),
        Command::Run(args) => args.run(offline),
        Command::Score(args) => args.run(offline),
        Command::Grade(args) => args.run(),
        Command::Setup(args) => args.run(offline),
        Command::Lisp(args) => args.run(),
        Command::Resume(args) => args.run(offline),
        Command::Show(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Prompt(args) => args.run(offline),
        Command::Pack(command) => command.run(offline),
        Command::Model(command) => command.run(offline),
        Command::Doctor(args) => args.run(),
        Command::Submit(command) => command.run(offline),
        Command::Bundle(args) => args.run(offline),
        Command::Merge(args) => args.run(),
        Command::Completions(args) => args.run(Cli::command()),
    }
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let status = dispatch().unwrap_or_else(|error| {
        text::tell(format_args!("error: {error:#}"));
        Status::BadInput
    });
    ExitCode::from(status as u8)
}
