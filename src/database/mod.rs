//! PostgreSQL and Cassandra: started, seeded, used under limits, and stopped.

mod cache;
pub mod cassandra;
mod folders;
mod guard;
mod janitor;
mod names;
pub mod postgres;
mod server;
pub mod statements;
mod template;
mod value;

use crate::text;
use anyhow::Result;

use crate::pack::database::{Database, DatabaseKind};
pub use guard::{GUARD_COMMAND, INSTALLATION, serve};
pub use janitor::JANITOR_COMMAND;
pub use server::{Options, Refusal, Server, Session, View};
pub use value::{Rows, Value};

impl DatabaseKind {
    fn is_at(self, address: &str) -> bool {
        match self {
            DatabaseKind::Postgres => {
                address.starts_with("postgres://") || address.starts_with("postgresql://")
            }
            DatabaseKind::Cassandra => address.starts_with("cassandra://"),
        }
    }
}

/// Checks a scratch server's address without repeating it, since it may hold a password.
pub fn check_address(address: &str) -> Result<()> {
    anyhow::ensure!(
        DatabaseKind::Postgres.is_at(address) || DatabaseKind::Cassandra.is_at(address),
        "--database: write the address as postgres://USER:PASSWORD@HOST:PORT or cassandra://USER:PASSWORD@HOST:PORT"
    );
    Ok(())
}

/// A private server with a clean copy of the data; or, if one of `addresses` is for its engine, that server, seeded.
pub fn start(
    database: &Database,
    options: &Options,
    addresses: &[String],
    offline: bool,
) -> Result<Box<dyn Server>> {
    let address = addresses
        .iter()
        .rfind(|address| database.engine.is_at(address));
    Ok(match database.engine {
        DatabaseKind::Postgres => Box::new(postgres::Postgres::start(
            database, options, address, offline,
        )?),
        DatabaseKind::Cassandra => Box::new(cassandra::Cassandra::start(
            database, options, address, offline,
        )?),
    })
}

/// What a janitor does: it waits until its input is closed, and then clears the scratch server.
pub fn serve_janitor() -> Result<()> {
    let (address, prefix): (String, String) =
        serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;
    let clear = if DatabaseKind::Postgres.is_at(&address) {
        postgres::clear
    } else {
        cassandra::clear
    };

    if let Err(error) = clear(&address, &prefix) {
        text::warn(format_args!(
            "cannot clear the scratch server: {error:#}; drop what begins with {prefix} yourself"
        ));
    }

    Ok(())
}
