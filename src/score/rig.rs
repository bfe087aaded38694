//! All that checks need beside the reply: the sandbox, toolchains and database servers.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};

use super::options::ScoringOptions;
use crate::check::Fault;
use crate::database::{self, Server, cassandra, postgres};
use crate::pack::check::{Check, Kind};
use crate::pack::code::{Language, Need};
use crate::pack::database::DatabaseKind;
use crate::pack::{Case, Pack};
use crate::sandbox::toolchain::{self, Toolchain};
use crate::sandbox::{Sandbox, install};

/// What the user allows on this command line. It is never saved, so no plan or run folder can grant it.
#[derive(Clone, Default)]
pub struct Access {
    pub offline: bool,
    pub unconfined: bool,
    /// Scratch servers to use instead of private ones.
    pub databases: Vec<String>,
}

/// A server is used by one check at a time, so that none is slowed or blocked by another. None while it rests.
type Slot = Mutex<Option<Box<dyn Server>>>;

pub struct Rig {
    access: Access,
    pub options: ScoringOptions,
    sandbox: Option<Sandbox>,
    toolchains: BTreeMap<Need, Toolchain>,
    servers: HashMap<String, Slot>,
    /// For each pack, what scores it, with versions.
    pub versions: BTreeMap<String, Vec<String>>,
}

/// The rig, for one pack.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub rig: &'a Rig,
    pub pack: &'a Pack,
}

impl Check {
    /// The toolchain that runs it, or an empty name for a command that needs none.
    pub(super) fn program(&self) -> Option<(Option<Language>, &str)> {
        match &self.kind {
            Kind::Code(code) => Some((Some(code.language), "")),
            Kind::Command(command) => Some((command.language(), &command.words[0])),
            _ => None,
        }
    }
}

/// The toolchains that these cases of a pack need.
pub fn needs(pack: &Pack, cases: &[&Case]) -> Vec<Need> {
    let programs: Vec<_> = cases
        .iter()
        .flat_map(|case| case.checks.all())
        .filter_map(Check::program)
        .collect();
    let implied = programs
        .iter()
        .filter_map(|(language, _)| Some((*language)?.need(&pack.needs)));

    // A command may use any of the declared ones.
    let declared = pack
        .needs
        .iter()
        .copied()
        .filter(|_| programs.iter().any(|(_, name)| !name.is_empty()));
    implied
        .chain(declared)
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect()
}

impl DatabaseKind {
    pub fn find(self) -> Result<String> {
        match self {
            DatabaseKind::Postgres => postgres::cluster::Installation::find()
                .map(|found| format!("PostgreSQL {}", found.version)),
            DatabaseKind::Cassandra => cassandra::cluster::Installation::find()
                .map(|found| format!("Cassandra {}", found.version)),
        }
    }

    pub fn system_command(self) -> String {
        install::system_command(if self == DatabaseKind::Postgres {
            postgres::cluster::PACKAGES
        } else {
            cassandra::cluster::PACKAGES
        })
    }
}

impl Rig {
    /// Finds and proves all that these cases need. An error says how to get what is missing.
    pub fn open(
        work: &[(&Pack, Vec<&Case>)],
        options: &ScoringOptions,
        access: &Access,
    ) -> Result<Rig> {
        access
            .databases
            .iter()
            .try_for_each(|address| database::check_address(address))?;

        let mut rig = Rig {
            access: access.clone(),
            options: options.clone(),
            sandbox: None,
            toolchains: BTreeMap::new(),
            servers: HashMap::new(),
            versions: BTreeMap::new(),
        };

        // Servers are slow to start, so what is quick to miss is looked for first.
        work.iter()
            .try_for_each(|(pack, cases)| rig.find_toolchains(pack, cases))?;
        for (pack, cases) in work {
            if cases
                .iter()
                .flat_map(|case| case.checks.all())
                .any(|check| check.kind.engine().is_some())
            {
                let server = rig.start(pack)?;
                let about = format!(
                    "{}, data at scale {}",
                    server.version(),
                    rig.options.database().db_scale
                );
                rig.versions
                    .entry(pack.name.clone())
                    .or_default()
                    .push(about);

                rig.servers
                    .insert(pack.name.clone(), Mutex::new(Some(server)));
            }
        }

        Ok(rig)
    }

    fn find_toolchains(&mut self, pack: &Pack, cases: &[&Case]) -> Result<()> {
        if !cases
            .iter()
            .flat_map(|case| case.checks.all())
            .any(|check| check.program().is_some())
        {
            return Ok(());
        }

        let sandbox = self
            .sandbox
            .map_or_else(|| Sandbox::find(self.access.unconfined), Ok)?;
        self.sandbox = Some(sandbox);

        let mut versions = Vec::new();
        for need in needs(pack, cases) {
            if let std::collections::btree_map::Entry::Vacant(vacant) = self.toolchains.entry(need)
            {
                vacant.insert(
                    Toolchain::find(need, sandbox)
                        .map_err(|why| toolchain::missing(&pack.shown(), need, &why))?,
                );
            }
            versions.push(self.toolchains[&need].version.clone());
        }

        versions.push(format!("sandbox: {}", sandbox.mechanism));
        self.versions.insert(pack.name.clone(), versions);
        Ok(())
    }

    fn start(&self, pack: &Pack) -> Result<Box<dyn Server>> {
        let database = pack
            .database
            .as_ref()
            .context("the pack has no [database]")?;
        let name = pack.shown();
        let engine = database.engine;

        if !self
            .access
            .databases
            .iter()
            .any(|address| address.starts_with(&engine.to_string()))
            && let Err(why) = engine.find()
        {
            let or = if engine == DatabaseKind::Postgres {
                format!(", or `{}`", engine.system_command())
            } else {
                ", or set CASSANDRA_HOME".to_owned()
            };
            bail!("the pack {name} needs {engine}, but {why:#}; run `dyno setup {name}`{or}");
        }

        database::start(
            database,
            &self.options.database(),
            &self.access.databases,
            self.access.offline,
        )
        .with_context(|| format!("the {engine} server of the pack {name} is not ready"))
    }

    /// Stops the servers, which start again when they are next needed.
    pub fn rest(&self) {
        self.servers
            .values()
            .for_each(|slot| *slot.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }

    pub fn bench<'a>(&'a self, pack: &'a Pack) -> Bench<'a> {
        Bench { rig: self, pack }
    }
}

impl<'a> Bench<'a> {
    pub(super) fn sandbox(self) -> Result<Sandbox> {
        self.rig.sandbox.context("the sandbox was not set up")
    }

    pub(super) fn needed(self, need: Need) -> Result<&'a Toolchain> {
        self.rig
            .toolchains
            .get(&need)
            .with_context(|| format!("the toolchain {need} was not set up"))
    }

    pub(super) fn toolchain(self, language: Language) -> Result<&'a Toolchain> {
        self.needed(language.need(&self.pack.needs))
    }

    /// A server that no longer answers is replaced, so that one fault costs one row.
    pub(super) fn with_server<T>(
        self,
        work: impl FnOnce(&mut dyn Server) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let slot = self
            .rig
            .servers
            .get(&self.pack.name)
            .context("the server was not set up")?;
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let mut server = slot.take().map_or_else(|| self.rig.start(self.pack), Ok)?;
        let done = work(server.as_mut());
        let mut answers = || {
            server
                .session(database::View::Data)?
                .execute("SELECT", 60.0)
        };

        if !done.as_ref().is_err_and(Fault::is_harness) || answers().is_ok() {
            *slot = Some(server);
        }

        done
    }
}
