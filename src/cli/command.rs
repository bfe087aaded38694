//! The subcommands, and the start of the process.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::measure::JobCommand;
use super::{Status, help, spelling};
use super::{bundle, completions, diff, doctor, grade, lisp, measure, merge, model, pack};
use super::{prompt, report, resume, score, setup, show, submit, view};
use crate::{database, engine, process, run, sandbox, text};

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
    /// Which of these models to use for your work, and the command that serves it
    Choose(Box<super::choose::Args>),
    /// Speed, needles and packs for each model, in one run
    Sweep(measure::Sweep),
    #[command(flatten)]
    Job(JobCommand),
    /// Score saved replies, or score a run again
    Score(score::Args),
    /// Finish a run that was stopped, and try its errors again
    Resume(resume::Args),
    /// A run's results one by one: prompt, thinking, reply, and why it failed
    Show(show::Args),
    /// Tables from one run or several: Markdown, HTML, JUnit, JSON or CSV
    Report(report::Args),
    /// Open the page of one run or several in a browser
    View(view::Args),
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

fn command_line() -> clap::Command {
    help::complete(Cli::command())
}

/// The hidden role that the first argument names, if it names one.
fn helper_role(arguments: &[OsString]) -> Option<fn() -> Result<()>> {
    match arguments.get(1)?.to_str()? {
        engine::WORKER_COMMAND => Some(engine::serve),
        sandbox::SUPERVISOR_COMMAND => Some(sandbox::serve),
        database::GUARD_COMMAND => Some(database::serve),
        database::JANITOR_COMMAND => Some(database::serve_janitor),
        _ => None,
    }
}

fn dispatch() -> Result<Status> {
    let arguments: Vec<_> = std::env::args_os().collect();
    if let Some(serve) = helper_role(&arguments) {
        process::outlast_signals()?;
        return serve().map(|()| Status::Done);
    }

    let definition = command_line();
    let arguments = spelling::lengthen(&definition, arguments)?;
    let matches = definition.get_matches_from(arguments);
    let Cli {
        command,
        offline,
        verbose,
    } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());

    if verbose {
        // SAFETY: no other thread exists yet, so none is reading the environment.
        unsafe { std::env::set_var("DYNO_VERBOSE", "1") };
    }
    run::stop_on_signals()?;

    match command {
        Command::Choose(args) => args.run(offline),
        Command::Sweep(args) => args.run(offline),
        Command::Job(command) => command.run(offline),
        Command::Score(args) => args.run(offline),
        Command::Resume(args) => args.run(offline),
        Command::Show(args) => args.run(),
        Command::Report(args) => args.run(),
        Command::View(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Grade(args) => args.run(),
        Command::Setup(args) => args.run(offline),
        Command::Lisp(args) => args.run(),
        Command::Prompt(args) => args.run(offline),
        Command::Pack(command) => command.run(offline),
        Command::Model(command) => command.run(offline),
        Command::Doctor(args) => args.run(),
        Command::Bundle(args) => args.run(offline),
        Command::Submit(command) => command.run(offline),
        Command::Merge(args) => args.run(),
        Command::Completions(args) => args.run(command_line()),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves(command: &clap::Command) -> Vec<clap::Command> {
        let inner: Vec<_> = command
            .get_subcommands()
            .filter(|own| own.get_name() != "help")
            .flat_map(leaves)
            .collect();

        if inner.is_empty() {
            vec![command.clone()]
        } else {
            inner
        }
    }

    #[test]
    fn every_command_has_a_short_help_that_fits_a_screen_and_a_long_one_with_examples() {
        let mut all = command_line().term_width(100);
        all.build();

        for command in leaves(&all) {
            let mut command = command.term_width(100);
            let short = command.render_help().to_string();
            assert!(short.lines().count() <= 40, "{short}");
            assert!(
                !short.contains("<VALUE>") && !short.contains("<LIST>"),
                "{short}"
            );
            assert!(
                command
                    .render_long_help()
                    .to_string()
                    .contains("Examples:\n  dyno "),
                "{short}"
            );
        }
    }

    #[test]
    fn each_option_is_declared_as_its_type_reads_it() {
        for format in crate::jobs::formats() {
            assert_eq!((format.options)().misdeclared(), Vec::<String>::new());
        }
    }
}
