//! `dyno completions`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

use super::Status;
use super::output::print;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required_unless_present = "man")]
    shell: Option<Shell>,
    /// Write the man pages into this folder instead
    #[arg(long, value_name = "DIR", conflicts_with = "shell")]
    man: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, mut command: clap::Command) -> Result<Status> {
        if let Some(folder) = &self.man {
            let written = std::fs::create_dir_all(folder)
                .and_then(|()| clap_mangen::generate_to(command.clone(), folder));
            written.with_context(|| format!("cannot write into {}", folder.display()))?;
        }

        let mut script = Vec::new();
        self.shell
            .into_iter()
            .for_each(|shell| clap_complete::generate(shell, &mut command, "dyno", &mut script));
        print(|out| Ok(out.write_all(&script)?))?;
        Ok(Status::Done)
    }
}
