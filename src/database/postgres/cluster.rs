//! A private PostgreSQL cluster, on a Unix socket in a folder that no one else can enter.

use crate::database::folders;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postgres::{Config, NoTls};

use crate::database::guard::{Guard, Launch};
use crate::process;
use crate::sandbox::install::{self, Packages};

pub const PACKAGES: Packages = [
    "postgresql",
    "postgresql-server postgresql-contrib",
    "postgresql",
    "postgresql@18",
];
const OLDEST: u32 = 14;
const USUAL: u32 = 18;
/// For each backend.
const MEMORY: u64 = 1 << 30;

/// The data is a throwaway copy, so nothing needs to be durable.
const SETTINGS: [&str; 12] = [
    "listen_addresses=",
    "fsync=off",
    "full_page_writes=off",
    "wal_level=minimal",
    "max_wal_senders=0",
    "wal_recycle=off",
    "max_wal_size=256MB",
    "autovacuum=off",
    "shared_buffers=256MB",
    "dynamic_shared_memory_type=mmap",
    "log_min_messages=fatal",
    "log_min_error_statement=panic",
];

pub struct Installation {
    programs: PathBuf,
    major: u32,
    pub version: String,
}

pub fn install() -> Result<()> {
    let folder = install::folder("postgres")?;
    install::fill(&folder, || {
        install::conda(&folder, &[&format!("postgresql={USUAL}")])
    })
}

impl Installation {
    /// The one that `dyno setup` installed, else the PATH's, else the newest in the system's usual places.
    pub fn find() -> Result<Installation> {
        let below = |parent: &str| {
            std::fs::read_dir(parent)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
        };
        let is_versioned = |path: &PathBuf| path.to_string_lossy().starts_with("/usr/pgsql-");
        let mut usual: Vec<PathBuf> = below("/usr/lib/postgresql")
            .chain(below("/usr").filter(is_versioned))
            .collect();
        usual.sort_by(|a, b| b.cmp(a));

        let on_path = process::all_on_path("postgres")
            .into_iter()
            .filter_map(|found| Some(found.canonicalize().ok()?.parent()?.to_owned()));
        let folders = [install::folder("postgres")?.join("bin")]
            .into_iter()
            .chain(on_path)
            .chain(usual.iter().map(|prefix| prefix.join("bin")));

        let examine = |programs: PathBuf| {
            let said =
                process::output(Command::new(programs.join("postgres")).arg("--version")).ok()?;
            let version = said.split_whitespace().nth(2)?.to_owned();
            let major: u32 = version
                .split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse()
                .ok()?;

            (major >= OLDEST && process::is_program(&programs.join("initdb"))).then_some(
                Installation {
                    programs,
                    major,
                    version,
                },
            )
        };

        folders
            .filter_map(examine)
            .next()
            .with_context(|| format!("no server of version {OLDEST} or later is installed"))
    }

    pub fn is_old(&self) -> bool {
        self.major < USUAL
    }

    fn launch(&self, program: &str, arguments: Vec<String>) -> Launch {
        Launch {
            program: self.programs.join(program),
            arguments,
            installation: self.programs.parent().unwrap_or(&self.programs).to_owned(),
            memory: Some(MEMORY),
        }
    }

    /// Starts a copy of `seeded`, or an empty cluster. Gives the superuser's way in.
    pub fn start(&self, seeded: Option<&Path>) -> Result<(Guard, Config)> {
        let mut guard = Guard::new()?;
        if let Some(seeded) = seeded {
            folders::copy(seeded, &guard.folder.join("data"), true)?;
        } else {
            let arguments = "-D data -U postgres -A trust -E UTF8 --locale=C --no-sync";
            guard
                .start(self.launch("initdb", arguments.split(' ').map(str::to_owned).collect()))?;
            ensure!(guard.finish(0)?, "initdb failed: {}", guard.complaint());
        }

        let socket = format!("unix_socket_directories={}", guard.folder.display());
        let settings = SETTINGS
            .into_iter()
            .chain([socket.as_str()])
            .flat_map(|setting| ["-c", setting]);

        guard.start(
            self.launch(
                "postgres",
                ["-D", "data"]
                    .into_iter()
                    .chain(settings)
                    .map(str::to_owned)
                    .collect(),
            ),
        )?;

        let mut config = Config::new();
        config
            .host_path(&guard.folder)
            .user("postgres")
            .dbname("postgres");
        guard.await_ready(Duration::from_secs(120), || Ok(config.connect(NoTls)?))?;
        Ok((guard, config))
    }
}
