//! Finds a model's files on a Hugging Face hub, and keeps them in the cache that other tools share.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hf_hub::{Cache, CacheRepo, Repo, RepoType};
use serde::Deserialize;
use ureq::http::Response;

use super::download::{self, Expected};
use super::{Files, gguf, hashes, import};
use crate::machine::env_path;
use crate::{digest, http, text};

pub struct Hub {
    repo: Repo,
    cache: CacheRepo,
    endpoint: String,
    token: Option<String>,
    agent: ureq::Agent,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "type")]
    kind: Option<String>,
    path: String,
    #[serde(default)]
    size: u64,
    /// The git blob id.
    oid: Option<String>,
    lfs: Option<Large>,
}

#[derive(Deserialize)]
struct Large {
    #[serde(alias = "sha256")]
    oid: String,
}

fn hub_home() -> Result<PathBuf> {
    let cache = || env_path("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
    env_path("HF_HOME").or_else(|| Some(cache()?.join("huggingface"))).context("there is no home folder; set HF_HOME")
}

pub fn cache_folder() -> Result<PathBuf> {
    Ok(std::path::absolute(env_path("HF_HUB_CACHE").map_or_else(|| hub_home().map(|home| home.join("hub")), Ok)?)?)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The files that make up the wanted model: the shards of one GGUF, or else what an import reads.
fn choose<'a>(paths: &[&'a str], quant: Option<&str>) -> Result<Vec<&'a str>> {
    let model =
        |path: &str| gguf::shard_name(path).map_or(path.trim_end_matches(".gguf"), |(stem, ..)| stem).to_lowercase();
    let ggufs: Vec<&str> = paths
        .iter()
        .copied()
        .filter(|path| path.ends_with(".gguf") && !path.to_lowercase().contains("mmproj"))
        .collect();
    let mut models: Vec<String> = ggufs.iter().map(|path| model(path)).collect();
    models.sort();
    models.dedup();
    let wanted = quant.unwrap_or("q4_k_m").trim_end_matches(".gguf");
    let named = |name: &&String| {
        name.strip_suffix(wanted).is_some_and(|rest| rest.is_empty() || rest.ends_with(['-', '.', '_', '/']))
    };
    let chosen = match models.iter().filter(named).collect::<Vec<_>>().as_slice() {
        [only] => *only,
        [] if quant.is_none() && models.len() == 1 => &models[0],
        [] if paths.iter().any(|path| path.ends_with(".safetensors")) => {
            quant.map(import::check_quant).transpose()?;
            let sharded = paths.iter().any(|path| path.starts_with("model") && path.ends_with(".safetensors"));
            let weights = |path: &str| {
                path.ends_with(".safetensors") && !path.contains('/') && (!sharded || path.starts_with("model"))
            };
            return Ok(paths
                .iter()
                .copied()
                .filter(|path| import::SMALL_FILES.contains(path) || weights(path))
                .collect());
        }
        _ if models.is_empty() => bail!("it has neither GGUF nor safetensors files"),
        _ => bail!("no one GGUF matches `{wanted}`; after a colon, give the end of one of: {}", models.join(", ")),
    };
    Ok(ggufs.into_iter().filter(|path| model(path) == *chosen).collect())
}

fn files_in(snapshot: PathBuf, chosen: &[&str]) -> Files {
    match chosen.iter().filter(|path| path.ends_with(".gguf")).min() {
        Some(first) => Files::Gguf(snapshot.join(first)),
        None => Files::Safetensors(snapshot),
    }
}

impl Hub {
    pub fn new(repo: &str, revision: &str) -> Result<Hub> {
        let repo = Repo::with_revision(repo.to_owned(), RepoType::Model, revision.to_owned());
        let endpoint = std::env::var("HF_ENDPOINT")
            .ok()
            .filter(|url| !url.is_empty())
            .unwrap_or_else(|| "https://huggingface.co".to_owned());
        let saved_token = || Cache::new(hub_home().ok()?.join("hub")).token();
        let agent = http::config(&endpoint)
            .accept_encoding("identity")
            .timeout_per_read(Some(Duration::from_secs(300)))
            .build()
            .into();
        Ok(Hub {
            cache: Cache::new(cache_folder()?).repo(repo.clone()),
            repo,
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: std::env::var("HF_TOKEN").ok().filter(|token| !token.is_empty()).or_else(saved_token),
            agent,
        })
    }

    /// A request for the bytes from `offset` on.
    fn get(&self, url: &str, offset: u64) -> Result<Response<ureq::Body>> {
        let mut request = self.agent.get(url);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        if offset > 0 {
            request = request.header("Range", format!("bytes={offset}-"));
        }
        request.call().with_context(|| format!("cannot reach {}", self.endpoint))
    }

    /// The commit that the revision names, and its files.
    fn list(&self) -> Result<(Option<String>, Vec<Listed>)> {
        let about = self
            .get(&format!("{}/api/{}", self.endpoint, self.repo.api_url()), 0)?
            .body_mut()
            .read_json::<serde_json::Value>()
            .ok();
        let commit = about.and_then(|about| about["sha"].as_str().filter(|sha| is_hex(sha, 40)).map(str::to_owned));
        let mut next = Some(format!(
            "{}/api/models/{}/tree/{}?recursive=true",
            self.endpoint,
            self.repo.url(),
            self.repo.url_revision()
        ));
        let mut files = Vec::new();
        while let Some(url) =
            next.filter(|url| url.starts_with(&format!("{}/", self.endpoint)) && files.len() < 100_000)
        {
            let mut page = self.get(&url, 0)?;
            ensure!(
                page.status() == 200,
                "the hub answered {}; check the name and revision, and set HF_TOKEN if the repository is gated",
                page.status()
            );
            let link = page
                .headers()
                .get("link")
                .and_then(|link| link.to_str().ok()?.split(',').find(|link| link.contains("rel=\"next\"")));
            next = link.and_then(|link| Some(link.split_once('<')?.1.split_once('>')?.0.to_owned()));
            files.extend(
                page.body_mut()
                    .read_json::<Vec<Listed>>()
                    .context("the hub's list of files is unreadable; check HF_ENDPOINT")?,
            );
        }
        files.retain(|file| {
            file.kind.as_deref() != Some("directory")
                && Path::new(&file.path).components().all(|part| matches!(part, Component::Normal(_)))
        });
        Ok((commit, files))
    }

    fn download_all(&self, commit: Option<String>, files: &[Listed], quant: Option<&str>) -> Result<Files> {
        let mut chosen = choose(&files.iter().map(|file| file.path.as_str()).collect::<Vec<_>>(), quant)?;
        // The configuration comes first, so that a model which cannot be imported is refused at once.
        chosen.sort_by_key(|path| *path != "config.json");
        let listing: Vec<_> =
            files.iter().map(|file| (&file.path, &file.oid, file.lfs.as_ref().map(|large| &large.oid))).collect();
        let commit = commit.unwrap_or_else(|| digest::id(&listing));
        let snapshot = self.cache.pointer_path(&commit);
        for file in chosen.iter().filter_map(|path| files.iter().find(|file| file.path == *path)) {
            let expected = match (&file.lfs, &file.oid) {
                (Some(large), _) if is_hex(&large.oid, 64) => Expected::Sha256(&large.oid),
                (None, Some(oid)) if is_hex(oid, 40) => Expected::GitBlob(oid),
                _ => bail!(
                    "the hub gives no hash for {}, so it cannot be verified; download it yourself and give its path",
                    file.path
                ),
            };
            let (blob, link) = (self.cache.blob_path(expected.hex()), snapshot.join(&file.path));
            let path = file.path.replace('%', "%25").replace(' ', "%20").replace('#', "%23").replace('?', "%3F");
            let url = format!("{}/{}/resolve/{}/{path}", self.endpoint, self.repo.url(), self.repo.url_revision());
            download::download(&file.path, &blob, file.size, expected, &|offset| self.get(&url, offset))?;
            if link.canonicalize().ok() != Some(blob.canonicalize()?) {
                std::fs::create_dir_all(link.parent().unwrap_or(&snapshot))?;
                let _ = std::fs::remove_file(&link);
                let up = "../".repeat(1 + Path::new(&file.path).components().count());
                std::os::unix::fs::symlink(format!("{up}blobs/{}", expected.hex()), &link)
                    .with_context(|| format!("cannot write {}", link.display()))?;
            }
            if file.path == "config.json" {
                import::check_architecture(&snapshot)?;
            }
        }
        if commit != self.repo.revision() {
            self.cache.create_ref(&commit)?;
        }
        Ok(files_in(snapshot, &chosen))
    }

    /// The model from the cache alone.
    fn cached(&self, quant: Option<&str>) -> Result<Files> {
        let revision = self.repo.revision();
        let reference = cache_folder()?.join(self.repo.folder_name()).join("refs").join(revision);
        let snapshot =
            self.cache.pointer_path(std::fs::read_to_string(reference).as_deref().unwrap_or(revision).trim());
        let paths = crate::input::files_below(&snapshot).unwrap_or_default();
        ensure!(!paths.is_empty(), "it is not in the cache");
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let chosen = choose(&paths, quant)?;
        if let Some(file) = chosen
            .first()
            .filter(|file| quant.is_none() && file.ends_with(".gguf") && !file.to_lowercase().contains("q4_k_m"))
        {
            text::warn(format_args!(
                "hf:{} is taken to mean {file}, its only cached GGUF; the hub may have others",
                self.repo.url()
            ));
        }
        for path in &chosen {
            // A large file's blob is named for its hash.
            let blob = snapshot.join(path).canonicalize()?;
            let name = blob.file_name().unwrap_or_default().to_string_lossy();
            ensure!(
                !is_hex(&name, 64) || hashes::of_file(&blob)? == name,
                "the cached {path} does not match its SHA-256"
            );
        }
        Ok(files_in(snapshot, &chosen))
    }

    pub fn fetch(&self, quant: Option<&str>, offline: bool) -> Result<Files> {
        let name = format!("hf:{}", self.repo.url());
        if offline {
            return self.cached(quant).map_err(|error| {
                anyhow::anyhow!(
                    "{name}: {error:#}, and dyno is offline; run `dyno model pull` where the hub can be reached"
                )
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantization_picks_its_own_shards_and_nothing_like_it() {
        let paths = [
            "m-BF16.gguf",
            "m-F16.gguf",
            "mmproj-F16.gguf",
            "Q4/m-Q4_K_M-00001-of-00002.gguf",
            "Q4/m-Q4_K_M-00002-of-00002.gguf",
        ];
        assert_eq!(choose(&paths, Some("f16")).unwrap(), ["m-F16.gguf"]);
        assert_eq!(choose(&paths, None).unwrap(), paths[3..]);
        assert!(choose(&paths, Some("q4_k")).unwrap_err().to_string().contains("m-bf16"));
    }
}
