//! Models: naming them, getting them, and knowing that they are the same as before.

mod choice;
pub mod discover;
mod download;
mod drafts;
pub mod gguf;
mod hashes;
mod hub;
pub mod import;
mod quantizations;
pub mod reading;
mod registry;
mod source;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::digest;
use crate::record::{Identity, ModelEntry, Source};
pub use drafts::draft_beside;
pub use hub::{Files, Preview, data_file};
pub use quantizations::{each_quantization, is_quantization};
pub use registry::{Registry, STARTER};
pub use source::DEFAULT_QUANT;

/// Whether the hub is out of bounds, by the flag or by the variable that Hugging Face's tools read.
fn hub_is_off(offline: bool) -> bool {
    offline
        || std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

pub fn fetch(source: &Source, offline: bool) -> Result<Files> {
    match source {
        Source::Gguf(path) => Ok(Files::Gguf(path.clone())),
        Source::Safetensors { folder, .. } => Ok(Files::Safetensors(folder.clone())),
        Source::Hub {
            repo,
            revision,
            quant,
        } => hub::Hub::new(repo, revision)?.fetch(quant.as_deref(), hub_is_off(offline)),
        Source::Endpoint(_) | Source::Saved => {
            bail!("this model has no files on this machine; name a GGUF, a folder or a repository")
        }
    }
}

/// The GGUF of a model that needs no download or import.
pub fn ready(source: &Source) -> Option<PathBuf> {
    match source {
        Source::Gguf(path) => Some(path.clone()),
        Source::Hub {
            repo,
            revision,
            quant,
        } => import::stored_path(repo, revision, quant.as_deref().unwrap_or(DEFAULT_QUANT)).ok(),
        _ => None,
    }
    .filter(|path| path.is_file())
}

/// None for a model that is on this machine already, or that is not on a hub that can be reached.
pub fn preview(source: &Source, offline: bool) -> Option<Preview> {
    match source {
        Source::Hub {
            repo,
            revision,
            quant,
        } if ready(source).is_none() && !hub_is_off(offline) => hub::Hub::new(repo, revision)
            .and_then(|hub| hub.preview(quant.as_deref()))
            .ok(),
        _ => None,
    }
}

/// Downloads and imports whatever is missing, and gives the GGUF's path.
pub fn provide(source: &Source, offline: bool) -> Result<PathBuf> {
    if let Some(path) = ready(source) {
        return Ok(path);
    }

    let folder = match fetch(source, offline)? {
        Files::Gguf(path) => return Ok(path),
        Files::Safetensors(folder) => folder,
    };
    let leaf = folder.file_name().unwrap_or_default().to_string_lossy();

    let (name, version, quant) = match source {
        // A snapshot's folder is named for its commit.
        Source::Hub { repo, quant, .. } => (
            repo.clone(),
            leaf.into_owned(),
            quant.as_deref().unwrap_or(DEFAULT_QUANT),
        ),
        Source::Safetensors { quant, .. } => (
            leaf.into_owned(),
            hashes::of_folder(&folder)?,
            quant.as_str(),
        ),
        _ => bail!("this model is not safetensors"),
    };

    let path = import::stored_path(&name, &version, quant)?;
    import::import_once(&folder, &name, quant, &path)?;
    Ok(path)
}

/// Checks a GGUF, all its shards included, and hashes it.
pub fn identify(path: &Path, entry: &ModelEntry) -> Result<Identity> {
    let shards = gguf::shards(path)?;
    let headers = shards
        .iter()
        .map(|shard| gguf::Header::read(shard))
        .collect::<Result<Vec<_>>>()?;
    let first = headers.first().context("a model has a shard")?;

    if first.shards as usize > shards.len() {
        bail!(
            "{} is one of {} shards; name them NAME-00001-of-{:05}.gguf and so on, in one folder",
            path.display(),
            first.shards,
            first.shards
        );
    }

    let hashes = shards
        .iter()
        .map(|shard| hashes::of_file(shard))
        .collect::<Result<Vec<_>>>()?;

    Ok(Identity {
        // The file itself may be a link into a cache, where its name, and so its shards, would be lost.
        path: shards[0]
            .parent()
            .unwrap_or(path)
            .canonicalize()?
            .join(shards[0].file_name().unwrap_or_default()),
        weights_hash: if let [only] = hashes.as_slice() {
            only.clone()
        } else {
            digest::sha256(hashes.join("\n"))
        },
        template_hash: entry
            .template
            .as_ref()
            .or(first.template.as_ref())
            .map(digest::sha256),
        size_bytes: headers.iter().map(|header| header.file_bytes).sum(),
        architecture: first.architecture.clone(),
        trained_context: first.trained_context,
        family: Some(first.family.clone()),
    })
}

/// Fetches and identifies a model. None for one that has no weights here, such as an endpoint.
pub fn obtain(entry: &ModelEntry, offline: bool) -> Result<Option<Identity>> {
    match entry.source {
        Source::Endpoint(_) | Source::Saved => Ok(None),
        _ => identify(&provide(&entry.source, offline)?, entry).map(Some),
    }
}

/// Refuses a file that llama.cpp would abort on, or has nothing to run.
pub fn insist_on_generator(identity: &Identity) -> Result<()> {
    let header = gguf::Header::read(&identity.path)?;
    let name = identity.path.display();
    if header.is_encoder() {
        bail!(
            "{name} is an encoder model ({}), which cannot generate text; use a chat or base model",
            header.architecture
        );
    }

    if header.tensors == 0 && header.shards <= 1 {
        bail!(
            "{name} has a vocabulary but no weights; it serves only `dyno prompt` and `dyno needle --dry-run`"
        );
    }

    Ok(())
}
