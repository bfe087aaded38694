//! Finds a model's files in a repository.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Hub, Listed};
use crate::model::choice::Ggufs;
use crate::model::import;
use crate::text;

/// A model's files on this machine, downloaded if need be.
pub enum Files {
    Gguf(PathBuf),
    Safetensors(PathBuf),
}

/// The files that make up the wanted model: the shards of one GGUF, or else what an import reads.
pub(super) fn choose<'a>(paths: &[&'a str], quant: Option<&str>) -> Result<Vec<&'a str>> {
    let ggufs = Ggufs::among(paths);
    if let Some(name) = quant.map_or_else(|| ggufs.usual(), |quant| ggufs.named(quant))? {
        return Ok(ggufs.files_of(&name));
    }

    if !paths.iter().any(|path| path.ends_with(".safetensors")) {
        ensure!(
            !ggufs.models.is_empty(),
            "it has neither a GGUF model nor safetensors files"
        );

        return match quant {
            Some(_) => Err(ggufs.no_match(quant)),
            None => {
                text::warn(format_args!(
                    "taking {}, since there is no Q4_K_M or Q8_0; name another after a colon",
                    ggufs.models[0]
                ));
                Ok(ggufs.files_of(&ggufs.models[0]))
            }
        };
    }

    quant.map(import::check_quant).transpose()?;
    let sharded = paths
        .iter()
        .any(|path| path.starts_with("model") && path.ends_with(".safetensors"));
    let weights = |path: &str| {
        path.ends_with(".safetensors")
            && !path.contains('/')
            && (!sharded || path.starts_with("model"))
    };

    Ok(paths
        .iter()
        .copied()
        .filter(|path| import::SMALL_FILES.contains(path) || weights(path))
        .collect())
}

fn files_in(snapshot: PathBuf, chosen: &[&str]) -> Files {
    match chosen.iter().filter(|path| path.ends_with(".gguf")).min() {
        Some(first) => Files::Gguf(snapshot.join(first)),
        None => Files::Safetensors(snapshot),
    }
}

impl Hub {
    fn download_all(
        &self,
        commit: Option<String>,
        files: &[Listed],
        quant: Option<&str>,
    ) -> Result<Files> {
        let mut chosen = choose(
            &files
                .iter()
                .map(|file| file.path.as_str())
                .collect::<Vec<_>>(),
            quant,
        )?;

        // The configuration comes first, so that a model which cannot be imported is refused at once.
        chosen.sort_by_key(|path| *path != "config.json");
        let commit = Hub::snapshot_name(commit, files);
        let snapshot = self.cache.pointer_path(&commit);
        for file in chosen
            .iter()
            .filter_map(|path| files.iter().find(|file| file.path == *path))
        {
            self.download(file, &snapshot)?;
            if file.path == "config.json" {
                import::check_architecture(&snapshot)?;
            }
        }

        self.remember(&commit)?;
        Ok(files_in(snapshot, &chosen))
    }

    /// The model from the cache alone.
    fn cached(&self, quant: Option<&str>) -> Result<Files> {
        let (snapshot, paths) = self.cached_snapshot()?;
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let chosen = choose(&paths, quant)?;

        if let Some(file) = chosen.first().filter(|file| {
            quant.is_none() && file.ends_with(".gguf") && !file.to_lowercase().contains("q4_k_m")
        }) {
            text::warn(format_args!(
                "hf:{} is taken to mean the cached {file}; the hub may have others",
                self.repo.url()
            ));
        }

        for path in &chosen {
            Hub::verify_cached(&snapshot, path)?;
        }

        Ok(files_in(snapshot, &chosen))
    }

    pub fn fetch(&self, quant: Option<&str>, offline: bool) -> Result<Files> {
        let name = format!("hf:{}", self.repo.url());
        if offline {
            return self.cached(quant).map_err(|error| {
                anyhow!("{name}: {error:#}, and dyno is offline; run `dyno model pull` where the hub can be reached")
            });
        }

        match self.list() {
            Ok((commit, files)) => self.download_all(commit, &files, quant),
            Err(error) => self
                .cached(quant)
                .inspect(|_| text::warn(format_args!("{name}: {error:#}; using the cached copy")))
                .map_err(|_| error),
        }
        .context(name)
    }
}
