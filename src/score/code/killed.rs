//! Tells a test process that something else killed, such as the system when memory is short, from one that failed.

use anyhow::{Result, bail};

use crate::sandbox::{Ran, Sandbox, Step};
use crate::text::pattern;

/// Runs `steps`, which hold the model's `code`. An error is the harness's, so the reply is scored again later.
pub fn run(sandbox: Sandbox, steps: Vec<Step>, code: &str) -> Result<Ran> {
    let ran = sandbox.run(steps.clone())?;
    let Some(signal) = ran.killed_by else {
        return Ok(ran);
    };

    // Code that can end itself in this way must not escape its failure. If it did, it will do so again.
    if pattern!(r"(?i)kill|signal|sig(term|int|hup)|interrupt|\b1(29|30|37|43)\b").is_match(code) {
        return sandbox.run(steps);
    }
    bail!("the tests were killed from outside, by signal {signal}; score the run again")
}
