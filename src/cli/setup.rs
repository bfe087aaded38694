//! `dyno setup`.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Status;
use super::output::say;
use crate::database::{cassandra, postgres};
use crate::pack::Pack;
use crate::pack::database::DatabaseKind;
use crate::sandbox::toolchain::Toolchain;
use crate::sandbox::{Sandbox, install};
use crate::score::rig;
use crate::text::{tell, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Folders, or names from `dyno pack list`
    #[arg(required = true, value_name = "PACK")]
    packs: Vec<String>,
    /// Where there is no sandbox, try the toolchains without one
    #[arg(long)]
    unconfined: bool,
}

/// Gives the version of something, after installing it if that is needed.
fn provide(
    find: impl Fn() -> Result<String>,
    install: impl FnOnce() -> Result<()>,
    offline: bool,
) -> Result<String> {
    find().or_else(|why| {
        ensure!(!offline, "{why:#}, and --offline allows no download");
        install().and_then(|()| find())
    })
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let packs = self
            .packs
            .iter()
            .map(|name| Pack::open(name, Path::new("")))
            .collect::<Result<Vec<_>>>()?;
        let mut status = Status::Done;

        for pack in &packs {
            let mut outcomes = Vec::new();
            for need in rig::needs(pack, &pack.cases.iter().collect::<Vec<_>>()) {
                let sandbox = Sandbox::find(self.unconfined)?;
                let found = provide(
                    || Ok(Toolchain::find(need, sandbox)?.version),
                    || install::install(need),
                    offline,
                );

                outcomes.push((
                    need.to_string(),
                    found,
                    install::system_command(install::packages(need)),
                ));
            }

            if let Some(engine) = pack.database.as_ref().map(|database| database.engine) {
                // An older PostgreSQL serves, but the packs are written for 18.
                if engine == DatabaseKind::Postgres
                    && !offline
                    && postgres::cluster::Installation::find().is_ok_and(|found| found.is_old())
                    && let Err(why) = postgres::cluster::install()
                {
                    warn(format_args!(
                        "the installed PostgreSQL is used, since a newer one could not be installed: {why:#}"
                    ));
                }

                let install = if engine == DatabaseKind::Postgres {
                    postgres::cluster::install
                } else {
                    cassandra::cluster::install
                };

                outcomes.push((
                    engine.to_string(),
                    provide(|| engine.find(), install, offline),
                    engine.system_command(),
                ));
            }

            if outcomes.is_empty() {
                say(format_args!("{}: needs no toolchain or server", pack.name))?;
            }

            for (name, found, command) in outcomes {
                match found {
                    Ok(version) => say(format_args!("{}: {version}", pack.name))?,
                    Err(why) => {
                        tell(format_args!(
                            "error: {}: {name} could not be installed: {why:#}; run `{command}`, then this again",
                            pack.name
                        ));
                        status = Status::BadInput;
                    }
                }
            }
        }

        Ok(status)
    }
}
