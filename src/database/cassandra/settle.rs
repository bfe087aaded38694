//! Waits for a change to reach every node.

use super::client::Client;
use crate::database::value::Value;
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::time::{Duration, Instant};

pub const SETTLING: Duration = Duration::from_secs(180);

/// The distinct schema versions that a node knows of, and the number of nodes.
pub fn census(client: &Client) -> Result<(usize, usize)> {
    let rows = [
        client.order("SELECT schema_version FROM system.local")?,
        client.order("SELECT schema_version FROM system.peers_v2")?,
    ]
    .concat();

    Ok((
        rows.iter()
            .flatten()
            .map(Value::to_string)
            .collect::<HashSet<_>>()
            .len(),
        rows.len(),
    ))
}

fn wait_until(what: &str, holds: impl Fn() -> Result<bool>) -> Result<()> {
    let begun = Instant::now();
    while !holds()? {
        ensure!(
            begun.elapsed() < SETTLING,
            "Cassandra is not well: {what} after {} s",
            SETTLING.as_secs()
        );
        std::thread::sleep(Duration::from_millis(100));
    }

    Ok(())
}

pub fn await_schema(admin: &Client) -> Result<()> {
    wait_until("its nodes disagree on the schema", || {
        Ok(census(admin)?.0 == 1)
    })
}

pub fn await_indexes(admin: &Client, keyspace: &str) -> Result<()> {
    let count = |table: &str, column: &str| {
        Ok::<_, anyhow::Error>(
            admin
                .order(&format!(
                    "SELECT * FROM {table} WHERE {column} = '{keyspace}'"
                ))?
                .len(),
        )
    };

    wait_until("an index or a view is not built", || {
        Ok(count("system.\"IndexInfo\"", "table_name")?
            >= count("system_schema.indexes", "keyspace_name")?
            && count("system.built_views", "keyspace_name")?
                >= count("system_schema.views", "keyspace_name")?)
    })
}
