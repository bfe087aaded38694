//! Lists and downloads a repository's files on a Hugging Face hub, into the cache that other tools share.

mod dataset;
mod preview;
mod weights;

use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::{Cache, CacheRepo, Repo, RepoType};
use serde::Deserialize;
use ureq::http::Response;
use url::Url;

use super::download::{self, Expected};
use super::hashes;
use crate::machine::env_path;
use crate::{digest, http};
pub use dataset::data_file;
pub use preview::Preview;
pub use weights::Files;

const MOST_REDIRECTS: usize = 10;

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
    env_path("HF_HOME")
        .or_else(|| Some(cache()?.join("huggingface")))
        .context("there is no home folder; set HF_HOME")
}

pub fn cache_folder() -> Result<PathBuf> {
    Ok(std::path::absolute(env_path("HF_HUB_CACHE").map_or_else(
        || hub_home().map(|home| home.join("hub")),
        Ok,
    )?)?)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Hub {
    pub fn new(repo: &str, revision: &str) -> Result<Hub> {
        Hub::of(Repo::with_revision(
            repo.to_owned(),
            RepoType::Model,
            revision.to_owned(),
        ))
    }

    fn of(repo: Repo) -> Result<Hub> {
        let endpoint = std::env::var("HF_ENDPOINT")
            .ok()
            .filter(|url| !url.is_empty())
            .unwrap_or_else(|| "https://huggingface.co".to_owned());
        let saved_token = || Cache::new(hub_home().ok()?.join("hub")).token();

        let agent = http::config(&endpoint)
            .max_redirects(0)
            .accept_encoding("identity")
            .timeout_per_read(Some(Duration::from_secs(300)))
            .build()
            .into();

        Ok(Hub {
            cache: Cache::new(cache_folder()?).repo(repo.clone()),
            repo,
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: std::env::var("HF_TOKEN")
                .ok()
                .filter(|token| !token.is_empty())
                .or_else(saved_token),
            agent,
        })
    }

    /// Follows redirects itself, since the token must follow those within the hub, as for a renamed repository, and
    /// ureq would also hand it to another port of the same host.
    fn get(&self, url: &str, range: Option<Range<u64>>) -> Result<Response<ureq::Body>> {
        let mut url = Url::parse(url).context("HF_ENDPOINT is not an address")?;
        let hub = url.origin();
        for _ in 0..MOST_REDIRECTS {
            let mut request = self.agent.get(url.as_str());
            if let Some(token) = self.token.as_ref().filter(|_| url.origin() == hub) {
                request = request.header("Authorization", format!("Bearer {}", token.trim()));
            }

            if let Some(range) = &range {
                request =
                    request.header("Range", format!("bytes={}-{}", range.start, range.end - 1));
            }

            let response = request
                .call()
                .with_context(|| format!("cannot reach {}", self.endpoint))?;
            match response
                .headers()
                .get("location")
                .filter(|_| response.status().is_redirection())
            {
                Some(location) => {
                    url = url
                        .join(location.to_str()?)
                        .context("the hub redirects to no address")?
                }
                None => return Ok(response),
            }
        }

        bail!("{} redirects without end; check HF_ENDPOINT", self.endpoint)
    }

    /// Why the hub refused, and the remedy.
    fn refusal(&self, response: &Response<ureq::Body>, is_listed: bool) -> anyhow::Error {
        let status = response.status().as_u16();
        let is_denied = [401, 403].contains(&status);
        let says_gated = response
            .headers()
            .get("x-error-code")
            .is_some_and(|code| code == "GatedRepo");
        let remedy = match self.token {
            Some(_) => "accept its terms on its page, with the account of your token",
            None => "accept its terms on its page, and set HF_TOKEN",
        };

        match says_gated || (is_denied && is_listed) {
            true => anyhow!("the repository is gated (the hub answered {status}); {remedy}"),
            false => anyhow!(
                "the hub answered {status}; check the name and revision, and set HF_TOKEN if the repository is private"
            ),
        }
    }

    /// The commit that the revision names, and its files.
    fn list(&self) -> Result<(Option<String>, Vec<Listed>)> {
        let about = self
            .get(
                &format!("{}/api/{}", self.endpoint, self.repo.api_url()),
                None,
            )?
            .body_mut()
            .read_json::<serde_json::Value>()
            .ok();

        let commit = about.and_then(|about| {
            about["sha"]
                .as_str()
                .filter(|sha| is_hex(sha, 40))
                .map(str::to_owned)
        });

        let revision = self.repo.api_url();
        let (repository, _) = revision.rsplit_once("/revision/").unwrap_or_default();
        let mut next = Some(format!(
            "{}/api/{repository}/tree/{}?recursive=true",
            self.endpoint,
            self.repo.url_revision()
        ));
        let mut files = Vec::new();

        while let Some(url) = next
            .filter(|url| url.starts_with(&format!("{}/", self.endpoint)) && files.len() < 100_000)
        {
            let mut page = self.get(&url, None)?;
            if page.status() != 200 {
                return Err(self.refusal(&page, false));
            }

            let link = page.headers().get("link").and_then(|link| {
                link.to_str()
                    .ok()?
                    .split(',')
                    .find(|link| link.contains("rel=\"next\""))
            });

            next =
                link.and_then(|link| Some(link.split_once('<')?.1.split_once('>')?.0.to_owned()));
            files.extend(
                page.body_mut()
                    .read_json::<Vec<Listed>>()
                    .context("the hub's list of files is unreadable; check HF_ENDPOINT")?,
            );
        }

        files.retain(|file| {
            file.kind.as_deref() != Some("directory")
                && Path::new(&file.path)
                    .components()
                    .all(|part| matches!(part, Component::Normal(_)))
        });

        Ok((commit, files))
    }

    /// The cache's folder for the revision, and the files in it.
    fn cached_snapshot(&self) -> Result<(PathBuf, Vec<String>)> {
        let revision = self.repo.revision();
        let reference = cache_folder()?
            .join(self.repo.folder_name())
            .join("refs")
            .join(revision);

        let snapshot = self.cache.pointer_path(
            std::fs::read_to_string(reference)
                .as_deref()
                .unwrap_or(revision)
                .trim(),
        );
        let paths = crate::input::files_below(&snapshot).unwrap_or_default();
        ensure!(!paths.is_empty(), "it is not in the cache");
        Ok((snapshot, paths))
    }

    /// Those of the repository's files, or offline, of the cached ones.
    pub fn paths(&self, offline: bool) -> Result<Vec<String>> {
        if offline {
            return Ok(self.cached_snapshot()?.1);
        }
        Ok(self.list()?.1.into_iter().map(|file| file.path).collect())
    }

    fn address_of(&self, file: &Listed) -> String {
        let path = file
            .path
            .replace('%', "%25")
            .replace(' ', "%20")
            .replace('#', "%23")
            .replace('?', "%3F");

        format!(
            "{}/{}/resolve/{}/{path}",
            self.endpoint,
            self.repo.url(),
            self.repo.url_revision()
        )
    }

    /// A hub that names no commit gets a name from what it lists.
    fn snapshot_name(commit: Option<String>, files: &[Listed]) -> String {
        let listing = files.iter().map(|file| {
            (
                &file.path,
                &file.oid,
                file.lfs.as_ref().map(|large| &large.oid),
            )
        });
        commit.unwrap_or_else(|| digest::id(&Vec::from_iter(listing)))
    }

    /// Downloads and verifies it, unless the cache has it, and links it into the snapshot.
    fn download(&self, file: &Listed, snapshot: &Path) -> Result<()> {
        let expected = match (&file.lfs, &file.oid) {
            (Some(large), _) if is_hex(&large.oid, 64) => Expected::Sha256(&large.oid),
            (None, Some(oid)) if is_hex(oid, 40) => Expected::GitBlob(oid),
            _ => bail!(
                "the hub gives no hash for {}, so it cannot be verified; download it yourself and give its path",
                file.path
            ),
        };
        let blob = self.cache.blob_path(expected.hex());
        let link = snapshot.join(&file.path);

        let url = self.address_of(file);
        let remote = download::Remote {
            get: &|range| self.get(&url, Some(range)),
            refusal: &|response| self.refusal(response, true),
        };
        download::download(&file.path, &blob, file.size, expected, &remote)?;

        if link.canonicalize().ok() != Some(blob.canonicalize()?) {
            std::fs::create_dir_all(link.parent().unwrap_or(snapshot))?;
            let _ = std::fs::remove_file(&link);
            let up = "../".repeat(1 + Path::new(&file.path).components().count());
            std::os::unix::fs::symlink(format!("{up}blobs/{}", expected.hex()), &link)
                .with_context(|| format!("cannot write {}", link.display()))?;
        }

        Ok(())
    }

    /// Lets the revision be found with no hub.
    fn remember(&self, commit: &str) -> Result<()> {
        if commit != self.repo.revision() {
            self.cache.create_ref(commit)?;
        }
        Ok(())
    }

    /// A large file's blob is named for its hash.
    fn verify_cached(snapshot: &Path, path: &str) -> Result<()> {
        let blob = snapshot.join(path).canonicalize()?;
        let name = blob.file_name().unwrap_or_default().to_string_lossy();
        ensure!(
            !is_hex(&name, 64) || hashes::of_file(&blob)? == name,
            "the cached {path} does not match its SHA-256"
        );
        Ok(())
    }
}
