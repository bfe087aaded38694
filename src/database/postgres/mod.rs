//! PostgreSQL: the databases and roles that dyno makes on a private or a scratch server.

pub mod cluster;
mod session;

use crate::database::folders;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postgres::config::Host;
use postgres::{Client, Config, NoTls};

use super::guard::Guard;
use super::janitor::Janitor;
use super::names::{fresh_name, fresh_password, workshop_name};
use super::server::{Options, Server, Session, View, Workshop};
use super::{cache, template};
use crate::pack::database::Database;
use crate::progress::Progress;
use cluster::Installation;
use session::{Connection, said};

/// The seeded database and its owner, in a private cluster.
const PRIVATE: &str = "dyno_data";

/// Plans and texts are the same on every server. Only a superuser can lift the limit on temporary files.
const ROLE_SETTINGS: [&str; 16] = [
    // VACUUM marks pages all-visible only once their commits are written.
    "synchronous_commit = on",
    "temp_file_limit = '2GB'",
    "work_mem = '32MB'",
    "maintenance_work_mem = '128MB'",
    "jit = off",
    "max_parallel_workers_per_gather = 0",
    "max_parallel_maintenance_workers = 0",
    "synchronize_seqscans = off",
    "random_page_cost = 4",
    "effective_cache_size = '4GB'",
    "timezone = 'UTC'",
    "datestyle = 'ISO, MDY'",
    "intervalstyle = postgres",
    "client_min_messages = error",
    "lc_messages = 'C'",
    "statement_timeout = '1h'",
];

/// ANALYZE samples 300 rows for each unit of a table's highest target, and a sample that is the whole
/// table is the same every time.
const SAMPLE_EVERYTHING: &str = "DO $$ DECLARE t record; BEGIN
    FOR t IN SELECT DISTINCT ON (c.oid) c.oid::regclass AS name, a.attname FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relkind IN ('r', 'p', 'm') AND c.relowner = current_user::regrole AND a.attnum > 0 AND NOT a.attisdropped ORDER BY c.oid, a.attnum
    LOOP EXECUTE format('ALTER TABLE %s ALTER %I SET STATISTICS 10000', t.name, t.attname); END LOOP; END $$";

/// Rewrites every table of the user's in reverse order, with triggers and foreign keys off.
const REVERSE: &str = "DO $$ DECLARE t record; BEGIN
    SET LOCAL session_replication_role = replica;
    FOR t IN SELECT c.oid::regclass AS name, string_agg(quote_ident(a.attname), ', ') AS columns
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relkind = 'r' AND c.oid >= 16384 AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = '' GROUP BY c.oid
    LOOP
        EXECUTE format('CREATE TEMP TABLE dyno_reversed AS SELECT %s FROM ONLY %s ORDER BY ctid DESC', t.columns, t.name);
        EXECUTE format('DELETE FROM ONLY %s', t.name);
        EXECUTE format('INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT * FROM dyno_reversed', t.name, t.columns);
        DROP TABLE dyno_reversed;
    END LOOP; END $$";

/// A role, and a database of the same name that it may fill but not alter.
struct Tenant {
    name: String,
    password: String,
}

pub struct Postgres {
    config: Config,
    admin: Client,
    version: String,
    data: Tenant,
    reversed: Option<String>,
    /// None on a scratch server.
    guard: Option<Guard>,
    janitor: Option<Janitor>,
}

fn scratch_config(address: &str) -> Result<Config> {
    address
        .parse()
        .ok()
        .context("--database: this is no PostgreSQL address")
}

/// Drops the databases and roles whose names begin with `prefix`.
pub(super) fn clear(address: &str, prefix: &str) -> Result<()> {
    let mut server = Postgres::connect(scratch_config(address)?, String::new(), None)?;
    // A session goes on with its statement after its client is killed, and that may be a CREATE DATABASE.
    let sessions =
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = $1";
    server.admin.execute(sessions, &[&prefix]).map_err(said)?;

    let databases = "SELECT quote_ident(datname) FROM pg_database WHERE starts_with(datname, $1)";
    for row in server.admin.query(databases, &[&prefix]).map_err(said)? {
        server.drop_database(row.try_get(0)?)?;
    }

    let roles = "SELECT quote_ident(rolname) FROM pg_roles WHERE starts_with(rolname, $1)";
    for row in server.admin.query(roles, &[&prefix]).map_err(said)? {
        server.drop_role(row.try_get(0)?)?;
    }

    Ok(())
}

impl Postgres {
    fn connect(mut config: Config, name: String, guard: Option<Guard>) -> Result<Postgres> {
        let mut admin = config
            .connect_timeout(Duration::from_secs(15))
            .connect(NoTls)
            .map_err(said)?;
        let about = admin.query_one(
            "SELECT current_setting('server_version'), current_setting('is_superuser')",
            &[],
        )?;
        ensure!(
            about.try_get::<_, &str>(1)? == "on",
            "its user must be a superuser, to make roles and set their limits"
        );

        let version = about
            .try_get::<_, &str>(0)?
            .split(' ')
            .next()
            .unwrap_or_default()
            .to_owned();

        Ok(Postgres {
            config,
            admin,
            version,
            data: Tenant {
                name,
                password: fresh_password(),
            },
            reversed: None,
            guard,
            janitor: None,
        })
    }

    pub fn start(
        database: &Database,
        options: &Options,
        address: Option<&String>,
        offline: bool,
    ) -> Result<Postgres> {
        if let Some(address) = address {
            let mut config = scratch_config(address)?;
            let name = fresh_name();
            let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if !crate::http::is_loopback_host(name));
            ensure!(
                !offline || config.get_hosts().iter().all(is_local),
                "--offline allows only a database on this machine"
            );
            config.application_name(&name);

            let mut server = Postgres::connect(config, name, None)?;
            server.janitor = Some(Janitor::new(address, &server.data.name)?);
            return server.seed(database, options.db_scale).map(|()| server);
        }

        let installation = Installation::find()?;
        let private = |seeded| {
            let (guard, config) = installation.start(seeded)?;
            Postgres::connect(config, PRIVATE.to_owned(), Some(guard))
        };

        let seeded = cache::seeded(database, options.db_scale, &installation.version, |draft| {
            let mut server = private(None)?;
            server.seed(database, options.db_scale)?;
            let guard = server
                .guard
                .as_mut()
                .context("a private cluster has a guard")?;
            ensure!(
                guard.finish(libc::SIGINT)?,
                "it did not stop cleanly: {}",
                guard.complaint()
            );
            folders::copy(&guard.folder.join("data"), draft, false)
        })?;

        private(Some(&seeded))
    }

    fn order(&mut self, statement: &str) -> Result<()> {
        self.admin
            .batch_execute(statement)
            .map_err(said)
            .context("the PostgreSQL server failed")
    }

    fn admin_in(&self, database: &str) -> Result<Client> {
        self.config
            .clone()
            .dbname(database)
            .connect(NoTls)
            .map_err(said)
    }

    fn tenant_config(&self, tenant: &Tenant, database: &str) -> Config {
        let mut config = self.config.clone();
        config
            .user(&tenant.name)
            .password(&tenant.password)
            .dbname(database)
            .options("")
            .notice_callback(drop);

        config
    }

    /// Other roles cannot connect to it.
    fn make_database(&mut self, name: &str, template: &str, role: &str) -> Result<()> {
        self.order(&format!(
            "CREATE DATABASE {name} TEMPLATE {template} ENCODING 'UTF8' LOCALE 'C'"
        ))?;
        self.order(&format!(
            "REVOKE ALL ON DATABASE {name} FROM PUBLIC; GRANT ALL ON DATABASE {name} TO {role}"
        ))
    }

    fn make_tenant(&mut self, name: &str, password: &str) -> Result<()> {
        self.order(&format!("CREATE ROLE {name} LOGIN PASSWORD '{password}'"))?;
        self.order(
            &ROLE_SETTINGS
                .map(|setting| format!("ALTER ROLE {name} SET {setting}"))
                .join("; "),
        )?;
        self.make_database(name, "template0", name)?;

        Ok(self
            .admin_in(name)?
            .batch_execute(&format!("ALTER SCHEMA public OWNER TO {name}"))?)
    }

    fn drop_database(&mut self, name: &str) -> Result<()> {
        self.order(&format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)"))
    }

    fn drop_role(&mut self, name: &str) -> Result<()> {
        self.order(&format!("DROP ROLE IF EXISTS {name}"))
    }

    /// A pack's setup is no more trusted than a model's reply, so it runs unprivileged too.
    fn seed(&mut self, database: &Database, scale: f64) -> Result<()> {
        let statements = template::setup(database, scale)?;
        let mut progress = Progress::start(format!("seeding PostgreSQL at scale {scale}"));
        self.make_tenant(&self.data.name.clone(), &self.data.password.clone())?;

        let config = self.tenant_config(&self.data, &self.data.name);
        let mut owner = config.connect(NoTls).map_err(said)?;
        for (done, (place, statement)) in statements.iter().enumerate() {
            // A dump names roles that do not exist here.
            let about_roles = statement.starts_with_any(&[
                "GRANT",
                "REVOKE",
                "ALTER DEFAULT",
                "COMMENT ON EXTENSION",
            ]) || (statement.starts_with("ALTER")
                && statement.has("OWNER", "TO"));

            let ran = match &statement.data {
                _ if about_roles => Ok(()),
                Some(rows) => {
                    owner
                        .copy_in(&statement.text)
                        .map_err(said)
                        .and_then(|mut writer| {
                            writer.write_all(rows.as_bytes())?;
                            writer.finish().map(drop).map_err(said)
                        })
                }
                None => owner.batch_execute(&statement.text).map_err(said),
            };

            ran.with_context(|| place.clone())?;
            progress.set(0.8 * done as f64 / statements.len() as f64);
        }

        ensure!(
            owner.batch_execute("COMMIT").is_ok(),
            "the setup ended its own connection"
        );
        let mut owner = config.connect(NoTls).map_err(said)?;
        owner.batch_execute(SAMPLE_EVERYTHING).map_err(said)?;

        let tables = "SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p', 'm') AND relowner = current_user::regrole";
        for table in owner.query(tables, &[])? {
            owner
                .batch_execute(&format!(
                    "VACUUM (FREEZE, ANALYZE) {}",
                    table.try_get::<_, &str>(0)?
                ))
                .map_err(said)?;
        }

        Ok(())
    }

    fn reversed(&mut self) -> Result<String> {
        if let Some(name) = &self.reversed {
            return Ok(name.clone());
        }

        let name = format!("{}_reversed", self.data.name);
        let data = self.data.name.clone();
        self.make_database(&name, &data, &data)?;
        self.reversed = Some(name.clone());

        let mut admin = self.admin_in(&name)?;
        [REVERSE, "VACUUM FULL", "VACUUM FREEZE"]
            .into_iter()
            .try_for_each(|step| admin.batch_execute(step))
            .map_err(said)?;
        Ok(name)
    }
}

impl Server for Postgres {
    fn version(&self) -> String {
        format!("PostgreSQL {}", self.version)
    }

    fn session(&mut self, view: View) -> Result<Box<dyn Session + '_>> {
        let database = if view == View::Reversed {
            self.reversed()?
        } else {
            self.data.name.clone()
        };

        let config = self.tenant_config(&self.data, &database);
        let begin = if view == View::Tuning {
            "BEGIN"
        } else {
            "BEGIN READ ONLY"
        };

        Ok(Box::new(Connection::open(
            &config,
            &mut self.admin,
            Some(begin),
        )?))
    }

    fn workshop(&mut self) -> Result<Box<dyn Workshop + '_>> {
        let tenant = Tenant {
            name: workshop_name(&self.data.name),
            password: fresh_password(),
        };
        let shop = Shop {
            copy: format!("{}_test", tenant.name),
            server: self,
            tenant,
        };
        shop.server
            .make_tenant(&shop.tenant.name, &shop.tenant.password)?;
        Ok(Box::new(shop))
    }
}

struct Shop<'a> {
    server: &'a mut Postgres,
    tenant: Tenant,
    copy: String,
}

impl Workshop for Shop<'_> {
    fn name(&self) -> &str {
        &self.tenant.name
    }

    fn builder(&mut self) -> Result<Box<dyn Session + '_>> {
        let config = self.server.tenant_config(&self.tenant, &self.tenant.name);
        Ok(Box::new(Connection::open(
            &config,
            &mut self.server.admin,
            None,
        )?))
    }

    /// Each tester has a fresh copy, so that not even a COMMIT reaches the next.
    fn tester(&mut self) -> Result<Box<dyn Session + '_>> {
        let Tenant { name, password } = &self.tenant;
        // A role may change its own password and settings.
        let settings = ROLE_SETTINGS
            .map(|setting| format!("ALTER ROLE {name} SET {setting}"))
            .join("; ");
        self.server.order(&format!(
            "ALTER ROLE {name} PASSWORD '{password}'; ALTER ROLE {name} RESET ALL; {settings}"
        ))?;
        self.server.drop_database(&self.copy)?;
        self.server.make_database(&self.copy, name, name)?;

        let config = self.server.tenant_config(&self.tenant, &self.copy);
        Ok(Box::new(Connection::open(
            &config,
            &mut self.server.admin,
            None,
        )?))
    }
}

impl Drop for Shop<'_> {
    fn drop(&mut self) {
        // A server that cannot do this fails the next case's setup too, which is reported.
        let dropped = [&self.copy, &self.tenant.name]
            .into_iter()
            .try_for_each(|name| self.server.drop_database(name));
        let _ = dropped.and_then(|()| self.server.drop_role(&self.tenant.name));
    }
}
