//! `dyno lisp`.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, Result};

use super::Status;
use super::output::{self, say};
use crate::lisp::{Repl, is_incomplete};
use crate::pack::Pack;
use crate::text::tell;

#[derive(clap::Args)]
pub struct Args {
    /// Print this program's value, instead of starting a REPL
    #[arg(short, long, value_name = "PROGRAM", allow_hyphen_values = true)]
    eval: Option<String>,
    /// Load this pack's data and documents, such as ptc-lisp's
    #[arg(long, value_name = "PACK")]
    pack: Option<String>,
}

/// Whether the program ran.
fn evaluate(repl: &mut Repl, program: &str) -> Result<bool> {
    let (printed, value) = repl.eval(program);
    printed.iter().chain(value.as_ref()).try_for_each(say)?;
    Ok(value
        .map_err(|error| tell(format_args!("error: {error}")))
        .is_ok())
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let world = |name: &String| {
            Pack::open(name, Path::new(""))?
                .world
                .with_context(|| format!("the pack {name} has no [lisp] table"))
        };

        let mut repl = Repl::new(
            self.pack
                .as_ref()
                .map(world)
                .transpose()?
                .unwrap_or_default(),
        );

        if let Some(program) = &self.eval {
            return Ok(if evaluate(&mut repl, program)? {
                Status::Done
            } else {
                Status::BadInput
            });
        }

        let typed = std::io::stdin().is_terminal();
        let mut program = String::new();
        loop {
            if typed {
                output::print(|out| {
                    Ok(write!(
                        out,
                        "{}",
                        if program.is_empty() {
                            "user=> "
                        } else {
                            "  ...> "
                        }
                    )?)
                })?;
            }

            let ended = std::io::stdin()
                .read_line(&mut program)
                .context("the input is not UTF-8 text")?
                == 0;

            if ended || !is_incomplete(&program) {
                if program
                    .lines()
                    .any(|line| !line.trim().is_empty() && !line.trim().starts_with(';'))
                {
                    evaluate(&mut repl, &program)?;
                }
                program.clear();
            }

            if ended {
                return Ok(Status::Done);
            }
        }
    }
}
