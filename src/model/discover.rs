//! Finds the GGUFs that other tools have already downloaded.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{choice, gguf, hub};
use crate::input::files_below;
use crate::machine::{data_folder, env_path};

#[derive(Serialize)]
pub struct Found {
    pub name: String,
    pub origin: &'static str,
    /// What to give to `-m`.
    pub path: Option<PathBuf>,
    pub size_bytes: Option<u64>,
    pub note: Option<String>,
}

pub fn describe(name: String, origin: &'static str, path: PathBuf) -> Found {
    let size = gguf::shards(&path).and_then(|shards| {
        shards
            .iter()
            .map(|shard| Ok(std::fs::metadata(shard)?.len()))
            .sum::<anyhow::Result<u64>>()
    });

    Found {
        name,
        origin,
        path: Some(path),
        note: size.as_ref().err().map(ToString::to_string),
        size_bytes: size.ok(),
    }
}

fn ggufs_in(folder: &Path, origin: &'static str) -> Vec<Found> {
    let mut found: Vec<Found> = Vec::new();
    for file in files_below(folder).unwrap_or_default() {
        let leaf = file.rsplit('/').next().unwrap_or(&file);
        let Some(stem) = leaf
            .strip_suffix(".gguf")
            .filter(|_| choice::is_model(leaf))
        else {
            continue;
        };

        let name = gguf::shard_name(leaf).map_or(stem, |(stem, ..)| stem);
        let path = folder.join(&file);

        // Files are sorted, so a model's shards follow one another.
        if !found.last().is_some_and(|last| {
            last.name == name && last.path.as_deref().and_then(Path::parent) == path.parent()
        }) {
            found.push(describe(name.to_owned(), origin, path));
        }
    }

    found
}

/// Ollama stores weights under their hash, and names them in manifests.
fn ollama_in(folder: &Path) -> Vec<Found> {
    let manifests = folder.join("manifests");
    let read = |file: String| {
        let manifest: serde_json::Value =
            serde_json::from_slice(&std::fs::read(manifests.join(&file)).ok()?).ok()?;
        let layer = manifest["layers"]
            .as_array()?
            .iter()
            .find(|layer| layer["mediaType"] == "application/vnd.ollama.image.model")?;
        let mut parts = file.rsplit('/');
        let tag = parts.next()?;
        let name = parts.next()?;

        Some(describe(
            format!("{name}:{tag}"),
            "Ollama",
            folder
                .join("blobs")
                .join(layer["digest"].as_str()?.replace(':', "-")),
        ))
    };

    files_below(&manifests)
        .unwrap_or_default()
        .into_iter()
        .filter_map(read)
        .collect()
}

pub fn all() -> Vec<Found> {
    let home = |below: &str| dirs::home_dir().map(|home| home.join(below));
    let folders = [
        (
            "imported",
            data_folder().ok().map(|folder| folder.join("models")),
        ),
        ("Hugging Face", hub::cache_folder().ok()),
        (
            "llama.cpp",
            env_path("LLAMA_CACHE").or_else(|| Some(dirs::cache_dir()?.join("llama.cpp"))),
        ),
        ("LM Studio", home(".lmstudio/models")),
        ("LM Studio", home(".cache/lm-studio/models")),
    ];

    let mut found: Vec<Found> = folders
        .into_iter()
        .filter_map(|(origin, folder)| Some(ggufs_in(&folder?, origin)))
        .flatten()
        .collect();

    let ollama = env_path("OLLAMA_MODELS").map_or_else(
        || {
            vec![
                home(".ollama/models"),
                Some("/usr/share/ollama/.ollama/models".into()),
            ]
        },
        |folder| vec![Some(folder)],
    );

    found.extend(
        ollama
            .into_iter()
            .flatten()
            .flat_map(|folder| ollama_in(&folder)),
    );

    found
}
