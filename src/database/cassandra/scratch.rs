//! Reaches a user's scratch cluster, and removes what dyno made there.

use super::client::Client;
use super::settle::await_schema;
use crate::database::value::Value;
use anyhow::{Context, Result, ensure};
use scylla::statement::Consistency;
use std::net::{SocketAddr, ToSocketAddrs};

pub fn connect_scratch(address: &str, offline: bool) -> Result<(Client, SocketAddr)> {
    let form = "--database: write the address as cassandra://USER:PASSWORD@HOST:PORT; dyno needs roles, so the cluster needs authentication";
    let (login, host) = address
        .trim_start_matches("cassandra://")
        .trim_end_matches('/')
        .rsplit_once('@')
        .context(form)?;
    let (user, password) = login.split_once(':').context(form)?;
    let (name, port) = host
        .rsplit_once(':')
        .and_then(|(name, port)| Some((name, port.parse().ok()?)))
        .unwrap_or((host, 9042));
    ensure!(
        !offline || crate::http::is_loopback_host(name),
        "--offline allows only a database on this machine"
    );
    let found = (name.trim_matches(['[', ']']), port)
        .to_socket_addrs()
        .with_context(|| format!("cannot find {name}"))?;
    let node = found.min_by_key(SocketAddr::is_ipv6).context(form)?;

    Ok((
        Client::connect(node, user, password, Consistency::All)?,
        node,
    ))
}

/// Drops a keyspace, and the role of the same name.
pub fn remove(admin: &Client, name: &str) -> Result<()> {
    admin.order(&format!("DROP ROLE IF EXISTS {name}"))?;
    admin.order(&format!("DROP KEYSPACE IF EXISTS {name}"))?;
    await_schema(admin)
}

/// Drops the keyspaces and roles whose names begin with `prefix`.
pub fn clear(address: &str, prefix: &str) -> Result<()> {
    let (admin, _) = connect_scratch(address, false)?;
    // Schema changes take turns, so this also waits for a keyspace that was being made.
    remove(&admin, prefix)?;
    let keyspaces = admin.order("SELECT keyspace_name FROM system_schema.keyspaces")?;
    for name in [
        keyspaces,
        admin.order("SELECT role FROM system_auth.roles")?,
    ]
    .concat()
    .concat()
    {
        match name {
            Value::Text(name) if name.starts_with(prefix) => remove(&admin, &name)?,
            _ => {}
        }
    }

    Ok(())
}
