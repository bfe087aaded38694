//! The toolchains and servers of a bundle, installed afresh so that they work from any folder.

use super::copy::copy;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::database::{INSTALLATION, cassandra};
use crate::pack::Pack;
use crate::pack::database::DatabaseKind;
use crate::sandbox::install;
use crate::score::rig;
use crate::{process, text};

pub fn add(folder: &Path, packs: &[Pack], offline: bool) -> Result<()> {
    let mut prefixes: BTreeMap<String, (&[&str], &[&str])> = BTreeMap::new();
    for pack in packs {
        let needs = rig::needs(pack, &pack.cases.iter().collect::<Vec<_>>());
        prefixes.extend(
            needs
                .into_iter()
                .map(|need| (need.to_string(), install::from_conda_forge(need))),
        );

        match pack.database.as_ref().map(|database| database.engine) {
            Some(DatabaseKind::Postgres) => {
                prefixes.insert("postgres".to_owned(), (&["postgresql=18"], &[]));
            }
            Some(DatabaseKind::Cassandra) => {
                prefixes.insert("java".to_owned(), (&["openjdk=17"], &[]));
                let jars = cassandra::cluster::Installation::find()
                    .with_context(|| format!("run `dyno setup {}` first", pack.shown()))?
                    .jars;

                jars.iter().try_for_each(|jar| {
                    copy(
                        jar,
                        &folder
                            .join("cassandra/lib")
                            .join(jar.file_name().unwrap_or_default()),
                    )
                })?;
            }
            None => {}
        }
    }

    ensure!(
        !offline || prefixes.is_empty(),
        "a bundle's toolchains are downloaded, which --offline forbids"
    );

    for (name, (packages, gems)) in prefixes {
        let mut mamba = Command::new(
            process::on_path("micromamba")
                .context("a bundle's toolchains need micromamba; install it")?,
        );
        text::tell(format_args!(
            "installing {} from conda-forge",
            packages.join(", ")
        ));

        // PostgreSQL reads from the prefix that it remembers. The others find their files from where they lie.
        let prefix = if name == "postgres" {
            format!("/proc/self/fd/{INSTALLATION}")
        } else {
            "/usr".to_owned()
        };

        mamba.args([
            "create",
            "-q",
            "-y",
            "--always-copy",
            "--relocate-prefix",
            &prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            "-p",
        ]);

        process::output(mamba.arg(folder.join(&name)).args(packages))?;
        install::gems(&folder.join(&name), gems)?;
    }

    Ok(())
}
