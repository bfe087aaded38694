//! One file of a data set: `hf:datasets/OWNER/REPO/PATH`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hf_hub::{Repo, RepoType};

use super::{Hub, Listed};
use crate::model::hub_is_off;
use crate::text::{self, pattern};

impl Hub {
    fn cached_file(&self, path: &str) -> Result<PathBuf> {
        let (snapshot, paths) = self.cached_snapshot()?;
        ensure!(
            paths.iter().any(|own| own == path),
            "it is not in the cache"
        );

        Hub::verify_cached(&snapshot, path)?;
        Ok(snapshot.join(path))
    }

    fn download_file(
        &self,
        commit: Option<String>,
        files: &[Listed],
        path: &str,
    ) -> Result<PathBuf> {
        let file = files
            .iter()
            .find(|file| file.path == path)
            .with_context(|| {
                let known = text::suggestion(path, files.iter().map(|file| file.path.as_str()));
                format!("the repository has no file `{path}`; {known}")
            })?;

        let commit = Hub::snapshot_name(commit, files);
        let snapshot = self.cache.pointer_path(&commit);
        self.download(file, &snapshot)?;
        self.remember(&commit)?;
        Ok(snapshot.join(path))
    }
}

/// The path of a file that is named as a data set's, or else `name` itself.
pub fn data_file(name: &str, offline: bool) -> Result<PathBuf> {
    if !name.starts_with("hf:") {
        return Ok(name.into());
    }

    let parts =
        pattern!(r"\Ahf:(?://)?datasets/([\w-][\w.-]*/[\w-][\w.-]*)(?:@([\w-][\w.-]*))?/(.+)\z")
            .captures(name)
            .with_context(|| {
                format!(
                    "`{name}` names no file of a data set; write it as hf:datasets/OWNER/REPO/PATH"
                )
            })?;
    let revision = parts.get(2).map_or("main", |revision| revision.as_str());
    let path = &parts[3];
    let hub = Hub::of(Repo::with_revision(
        parts[1].to_owned(),
        RepoType::Dataset,
        revision.to_owned(),
    ))?;

    if hub_is_off(offline) {
        let cached = hub.cached_file(path);
        return cached.with_context(|| format!("{name} cannot be read while dyno is offline"));
    }

    match hub.list() {
        Ok((commit, files)) => hub.download_file(commit, &files, path),
        Err(error) => hub
            .cached_file(path)
            .inspect(|_| text::warn(format_args!("{name}: {error:#}; using the cached copy")))
            .map_err(|_| error),
    }
    .context(name.to_owned())
}
