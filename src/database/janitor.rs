//! The process that removes what a run made on a scratch server, however dyno ends.

use std::io::Write;
use std::process::{Child, Stdio};

use anyhow::{Context, Result};

use crate::{process, text};

/// The hidden subcommand that makes this program a janitor.
pub const JANITOR_COMMAND: &str = "__janitor";

/// It acts when it is dropped, or when dyno is gone.
pub struct Janitor(Child);

impl Janitor {
    /// The name of all that the run makes at `address` must begin with `prefix`.
    pub fn new(address: &str, prefix: &str) -> Result<Janitor> {
        let mut helper = process::helper(JANITOR_COMMAND)?;
        let mut janitor = Janitor(helper.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?);

        // An argument would show the password to other users.
        janitor
            .0
            .stdin
            .as_mut()
            .context("no pipe")?
            .write_all(&serde_json::to_vec(&(address, prefix))?)?;

        text::tell(format_args!(
            "working on the scratch server, under names that begin with {prefix}"
        ));
        Ok(janitor)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}
