//! What scorers ask of a database server, whichever it is.

use anyhow::Result;

use super::value::Rows;

pub const MOST_ROWS: usize = 100_000;
pub const MOST_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Options {
    pub db_scale: f64,
    pub db_nodes: u32,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            db_scale: 1.0,
            db_nodes: 3,
        }
    }
}

/// Why a statement gave no rows, through a fault of its own.
#[derive(Debug)]
pub enum Refusal {
    /// `code` is the SQLSTATE, where there is one.
    Error {
        code: String,
        message: String,
    },
    Timeout(f64),
    TooLarge(String),
}

impl Refusal {
    pub fn too_many_rows() -> Refusal {
        Refusal::TooLarge(format!(
            "its result is over the limit of {MOST_ROWS} rows or {} MiB",
            MOST_BYTES >> 20
        ))
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Refusal::Error { message, .. } | Refusal::TooLarge(message) => {
                f.write_str(&crate::text::excerpt(message, 300))
            }
            Refusal::Timeout(seconds) => write!(f, "it reached the time limit of {seconds:.0} s"),
        }
    }
}

/// The outer error is the harness's.
pub type Attempt = Result<Result<Rows, Refusal>>;

/// A connection of an unprivileged role. Nothing that it does outlasts its workshop, or else itself.
pub trait Session {
    /// Runs exactly one statement.
    fn execute(&mut self, statement: &str, seconds: f64) -> Attempt;
}

/// An empty database or keyspace with a role of its own, both removed when it is dropped.
pub trait Workshop {
    fn name(&self) -> &str;
    /// A session in which to build.
    fn builder(&mut self) -> Result<Box<dyn Session + '_>>;
    /// A session in which to try what was built.
    fn tester(&mut self) -> Result<Box<dyn Session + '_>>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// The seeded data, read-only.
    Data,
    /// The same, in a transaction that may add indexes, and is rolled back.
    Tuning,
    /// A copy whose rows lie in reverse order.
    Reversed,
}

pub trait Server: Send {
    /// The product and its version.
    fn version(&self) -> String;
    fn session(&mut self, view: View) -> Result<Box<dyn Session + '_>>;
    fn workshop(&mut self) -> Result<Box<dyn Workshop + '_>>;
}
