//! PostgreSQL and Cassandra: started, seeded, used under limits, and stopped.

mod cache;
pub mod cassandra;
mod guard;
mod janitor;
pub mod postgres;
pub mod statements;
mod template;
mod value;

use anyhow::Result;
use serde::Deserialize;

use crate::pack::database::{Database, Engine};
pub use guard::{INSTALLATION, serve};
pub use janitor::serve as serve_janitor;
pub use value::{Rows, Value};

pub const GUARD_COMMAND: &str = "__server";
pub const JANITOR_COMMAND: &str = "__janitor";

const MOST_ROWS: usize = 100_000;
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Options {
    pub db_scale: f64,
    pub db_nodes: u32,
}

impl Default for Options {
    fn default() -> Self {
        Options { db_scale: 1.0, db_nodes: 3 }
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
    fn too_many_rows() -> Refusal {
        Refusal::TooLarge(format!("its result is over the limit of {MOST_ROWS} rows or {} MiB", MOST_BYTES >> 20))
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

impl Engine {
    fn is_at(self, address: &str) -> bool {
        match self {
            Engine::Postgres => address.starts_with("postgres://") || address.starts_with("postgresql://"),
            Engine::Cassandra => address.starts_with("cassandra://"),
        }
    }
}

/// Checks a scratch server's address without repeating it, since it may hold a password.
pub fn check_address(address: &str) -> Result<()> {
    anyhow::ensure!(
        Engine::Postgres.is_at(address) || Engine::Cassandra.is_at(address),
        "--database: write the address as postgres://USER:PASSWORD@HOST:PORT or cassandra://USER:PASSWORD@HOST:PORT"
    );
    Ok(())
}

/// A private server with a clean copy of the data; or, if one of `addresses` is for its engine, that server, seeded.
pub fn start(database: &Database, options: &Options, addresses: &[String], offline: bool) -> Result<Box<dyn Server>> {
    let address = addresses.iter().rfind(|address| database.engine.is_at(address));
    Ok(match database.engine {
        Engine::Postgres => Box::new(postgres::Postgres::start(database, options, address, offline)?),
        Engine::Cassandra => Box::new(cassandra::Cassandra::start(database, options, address, offline)?),
    })
}

/// A name that nothing else on a server has.
fn fresh_name() -> String {
    format!("dyno_{:012x}", rand::random::<u64>() >> 16)
}

/// It begins with the name of the run's data, by which the janitor knows it.
fn workshop_name(data: &str) -> String {
    format!("{data}_{:012x}", rand::random::<u64>() >> 16)
}

fn fresh_password() -> String {
    format!("{:032x}", rand::random::<u128>())
}
