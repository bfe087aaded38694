//! Regular expressions in Java's syntax. The matcher is our own because no library counts its steps.

mod matcher;
mod parse;
mod program;

use std::sync::Arc;

pub use matcher::Groups;
use program::Program;

use super::{
    error::Error,
    limits::{Lease, PATTERN_BYTES},
    print::cut,
};

pub struct Regex {
    pub source: String,
    program: Program,
    pub lease: Lease,
}

impl Regex {
    pub fn new(source: &str) -> Result<Arc<Self>, Error> {
        let fault = |class, problem: &str| {
            Error::new(
                class,
                format!("the pattern #\"{}\" {problem}", cut(source, 60)),
            )
        };

        if source.len() > PATTERN_BYTES {
            return Err(fault(
                "limit",
                &format!("is longer than {PATTERN_BYTES} bytes"),
            ));
        }

        let (node, groups) = parse::parse(source).map_err(|problem| fault("regex", problem))?;
        let program = Program::new(&node, groups)
            .ok_or_else(|| fault("limit", "repeats too much; use * or +"))?;
        Ok(Arc::new(Self {
            source: source.into(),
            lease: Lease::new(16 * (source.len() + program.work)),
            program,
        }))
    }

    /// The steps that compiling it took.
    pub fn cost(&self) -> usize {
        16 + 4 * self.source.len() + self.program.work
    }
}
