//! Cassandra: the keyspaces and roles that dyno makes on private nodes or a scratch cluster.

mod client;
pub mod cluster;
mod scratch;
mod settle;

use crate::database::folders;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use scylla::statement::Consistency;

use super::guard::Guard;
use super::janitor::Janitor;
use super::names::{fresh_name, fresh_password, workshop_name};
use super::server::{Attempt, Options, Refusal, Server, Session, View, Workshop};
use super::statements::{replace_pairs, split};
use super::value::Value;
use super::{cache, template};
use crate::pack::database::{Database, DatabaseKind};
use crate::progress::Progress;
use client::Client;
use cluster::Installation;
pub(super) use scratch::clear;
use scratch::{connect_scratch, remove};
use settle::{SETTLING, await_indexes, await_schema, census};

/// The seeded keyspace and its reader, on private nodes.
const PRIVATE: &str = "dyno_data";
const STARTING: Duration = Duration::from_secs(900);

pub struct Cassandra {
    node: SocketAddr,
    admin: Client,
    version: String,
    replicas: usize,
    /// The keyspace, and the role that may read it.
    data: String,
    /// What the pack calls the keyspace.
    alias: Option<String>,
    reader: Option<Client>,
    /// None on a scratch cluster.
    guard: Option<Guard>,
    janitor: Option<Janitor>,
}

fn replication(replicas: usize) -> String {
    format!("WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': {replicas}}}")
}

/// Points a statement's names at the real keyspace.
fn renamed(statement: &str, alias: Option<&str>, keyspace: &str) -> String {
    let is_alias =
        |word: &str| alias.is_some_and(|alias| word.trim_matches('"').eq_ignore_ascii_case(alias));
    replace_pairs(statement, DatabaseKind::Cassandra, |word, sign| {
        (sign == "." && is_alias(word)).then(|| format!("{keyspace}."))
    })
}

impl Cassandra {
    fn over(
        admin: Client,
        node: SocketAddr,
        database: &Database,
        data: String,
        guard: Option<Guard>,
    ) -> Result<Cassandra> {
        let version = match admin
            .order("SELECT release_version FROM system.local")?
            .concat()
            .pop()
        {
            Some(Value::Text(version)) => version,
            _ => bail!("it does not say its version"),
        };
        let replicas = census(&admin)?.1.min(3);
        let alias = database.keyspace.clone();

        Ok(Cassandra {
            node,
            admin,
            version,
            replicas,
            data,
            alias,
            reader: None,
            guard,
            janitor: None,
        })
    }

    pub fn start(
        database: &Database,
        options: &Options,
        address: Option<&String>,
        offline: bool,
    ) -> Result<Cassandra> {
        let mut server = match address {
            Some(address) => {
                let (admin, node) = connect_scratch(address, offline)?;
                let mut server = Cassandra::over(admin, node, database, fresh_name(), None)?;
                server.janitor = Some(Janitor::new(address, &server.data)?);
                server.seed(database, options.db_scale).map(|()| server)?
            }
            None => Cassandra::private(database, options)?,
        };

        await_indexes(&server.admin, &server.data)?;
        server.reader =
            Some(server.make_role(&server.data, &server.data, &["SELECT"], Consistency::One)?);
        Ok(server)
    }

    fn private(database: &Database, options: &Options) -> Result<Cassandra> {
        let installation = Installation::find()?;
        let seeded = cache::seeded(database, options.db_scale, &installation.version, |draft| {
            crate::text::tell("starting a Cassandra node to seed");
            let (mut guard, nodes) = installation.start(1, None)?;
            let admin = guard.await_ready(STARTING, || {
                Client::connect(nodes[0], "cassandra", "cassandra", Consistency::One)
            })?;

            // Other users of this machine can reach a loopback port, and they know the first password.
            let password = fresh_password();
            admin.order(&format!(
                "CREATE ROLE dyno WITH SUPERUSER = true AND LOGIN = true AND PASSWORD = '{password}'"
            ))?;

            let admin = Client::connect(nodes[0], "dyno", &password, Consistency::One)?;
            admin.order("ALTER ROLE cassandra WITH LOGIN = false")?;
            let mut server =
                Cassandra::over(admin, nodes[0], database, PRIVATE.to_owned(), Some(guard))?;
            server.seed(database, options.db_scale)?;
            await_indexes(&server.admin, PRIVATE)?;

            let guard = server
                .guard
                .as_mut()
                .context("private nodes have a guard")?;

            // On SIGTERM a node writes all its tables out. Without its `system` keyspace, a copy is a new node.
            guard.finish(libc::SIGTERM)?;
            folders::make_folder(draft, false)?;
            for keyspace in [PRIVATE, "system_schema", "system_auth"] {
                folders::copy(
                    &guard.folder.join("node0/data").join(keyspace),
                    &draft.join("data").join(keyspace),
                    false,
                )?;
            }

            Ok(std::fs::write(draft.join("password"), password)?)
        })?;

        crate::text::tell(format_args!(
            "starting {}",
            crate::text::count(options.db_nodes as usize, "Cassandra node")
        ));

        let password = std::fs::read_to_string(seeded.join("password"))?;
        let (mut guard, nodes) = installation.start(options.db_nodes as u8, Some(&seeded))?;
        for &node in &nodes {
            guard.await_ready(STARTING, || {
                let whole = census(&Client::connect(node, "dyno", &password, Consistency::One)?)?
                    == (1, nodes.len());
                whole.then_some(()).context("the nodes have not all met")
            })?;
        }

        let admin = Client::connect(nodes[0], "dyno", &password, Consistency::All)?;
        for keyspace in [PRIVATE, "system_auth"]
            .into_iter()
            .filter(|_| nodes.len() > 1)
        {
            admin.order(&format!(
                "ALTER KEYSPACE {keyspace} {}",
                replication(nodes.len())
            ))?;
            await_schema(&admin)?;
        }

        guard.await_ready(SETTLING, || {
            admin.order("SELECT role FROM system_auth.roles")
        })?;
        Cassandra::over(admin, nodes[0], database, PRIVATE.to_owned(), Some(guard))
    }

    fn make_keyspace(&self, name: &str) -> Result<()> {
        self.admin.order(&format!(
            "CREATE KEYSPACE {name} {}",
            replication(self.replicas)
        ))?;
        await_schema(&self.admin)
    }

    /// A role with rights on one keyspace alone, and its connection there.
    fn make_role(
        &self,
        name: &str,
        keyspace: &str,
        rights: &[&str],
        consistency: Consistency,
    ) -> Result<Client> {
        let password = fresh_password();
        self.admin.order(&format!(
            "CREATE ROLE {name} WITH LOGIN = true AND PASSWORD = '{password}'"
        ))?;
        rights.iter().try_for_each(|right| {
            self.admin
                .order(&format!("GRANT {right} ON KEYSPACE {keyspace} TO {name}"))
                .map(drop)
        })?;

        let client = Client::connect(self.node, name, &password, consistency)?;
        client.order(&format!("USE {keyspace}")).map(|_| client)
    }

    /// A pack's setup is no more trusted than a model's reply, so it runs unprivileged too.
    fn seed(&self, database: &Database, scale: f64) -> Result<()> {
        let statements = template::setup(database, scale)?;
        let mut progress = Progress::start(format!("seeding Cassandra at scale {scale}"));
        self.make_keyspace(&self.data)?;

        // A server remembers a dropped role's password and rights for a while, so the reader has another name.
        let role = format!("{}_owner", self.data);
        let client = self.make_role(&role, &self.data, &BUILDING, Consistency::All)?;
        let mut owner = Tenant {
            server: self,
            client: &client,
            keyspace: &self.data,
        };

        for (place, statement) in &statements {
            if let Err(refusal) = owner.execute(&statement.text, SETTLING.as_secs_f64())? {
                bail!("{place}: {refusal}");
            }
        }

        let total = database
            .rows
            .iter()
            .map(|rows| rows.scaled_count(scale))
            .sum::<u64>();
        let mut done = 0;

        for rows in &database.rows {
            let tell = |count| {
                done += count;
                progress.set(done as f64 / total as f64);
            };
            client
                .load(&rows.table, rows.render(scale)?, tell)
                .with_context(|| rows.place.clone())?;
        }

        self.admin.order(&format!("DROP ROLE {role}")).map(drop)
    }
}

const BUILDING: [&str; 5] = ["CREATE", "ALTER", "DROP", "SELECT", "MODIFY"];

struct Tenant<'a> {
    server: &'a Cassandra,
    client: &'a Client,
    keyspace: &'a str,
}

impl Session for Tenant<'_> {
    fn execute(&mut self, text: &str, seconds: f64) -> Attempt {
        let Some(statement) = split(text, DatabaseKind::Cassandra).into_iter().next() else {
            return Ok(Ok(Vec::new()));
        };

        // dyno makes the keyspace, and the rest are cqlsh's own commands.
        if statement.starts_with_any(&[
            "USE",
            "CREATE KEYSPACE",
            "ALTER KEYSPACE",
            "CONSISTENCY",
            "DESCRIBE",
            "DESC",
        ]) {
            return Ok(Ok(Vec::new()));
        }

        if statement.starts_with("DROP KEYSPACE") {
            return Ok(Err(Refusal::Error {
                code: String::new(),
                message: "DROP KEYSPACE is not allowed".to_owned(),
            }));
        }

        let text = renamed(text, self.server.alias.as_deref(), self.keyspace);
        let begun = Instant::now();
        let changes_schema = statement.starts_with_any(&["CREATE", "ALTER", "DROP"]);
        loop {
            // A schema change takes the server's time, not the statement's.
            match self.client.execute(
                &text,
                if changes_schema {
                    SETTLING.as_secs_f64()
                } else {
                    seconds
                },
            )? {
                // Other nodes learn by gossip that an index is ready.
                Err(Refusal::Error { message, .. })
                    if message.contains("INDEX_NOT_AVAILABLE")
                        || message.contains("not yet available") =>
                {
                    ensure!(
                        begun.elapsed() < SETTLING,
                        "Cassandra is not well: {message}"
                    );
                    std::thread::sleep(Duration::from_millis(200));
                }
                Ok(rows) if changes_schema => {
                    return await_schema(&self.server.admin).map(|()| Ok(rows));
                }
                answer => return Ok(answer),
            }
        }
    }
}

impl Server for Cassandra {
    fn version(&self) -> String {
        format!(
            "Cassandra {}, {}",
            self.version,
            crate::text::count(self.replicas, "replica")
        )
    }

    /// Cassandra keeps rows in the order of their keys, so every view is the same.
    fn session(&mut self, _: View) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(Tenant {
            server: self,
            client: self.reader.as_ref().context("there is no reader")?,
            keyspace: &self.data,
        }))
    }

    fn workshop(&mut self) -> Result<Box<dyn Workshop + '_>> {
        let mut shop = Shop {
            name: workshop_name(&self.data),
            server: self,
            client: None,
        };
        shop.server.make_keyspace(&shop.name)?;
        shop.client =
            Some(
                shop.server
                    .make_role(&shop.name, &shop.name, &BUILDING, Consistency::All)?,
            );
        Ok(Box::new(shop))
    }
}

struct Shop<'a> {
    server: &'a Cassandra,
    name: String,
    client: Option<Client>,
}

impl Workshop for Shop<'_> {
    fn name(&self) -> &str {
        &self.name
    }

    fn builder(&mut self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(Tenant {
            server: self.server,
            client: self.client.as_ref().context("there is no role")?,
            keyspace: &self.name,
        }))
    }

    /// A copy would take seconds, so testers share the keyspace.
    fn tester(&mut self) -> Result<Box<dyn Session + '_>> {
        await_indexes(&self.server.admin, &self.name)?;
        self.builder()
    }
}

impl Drop for Shop<'_> {
    fn drop(&mut self) {
        // A server that cannot do this fails the next case's setup too, which is reported.
        let _ = remove(&self.server.admin, &self.name);
    }
}
