//! The ways to say where a model is.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::choice::Ggufs;
use crate::record::{Endpoint, JsonObject, Source};
use crate::text::pattern;

pub const DEFAULT_QUANT: &str = "q8_0";

fn endpoint(address: &str) -> Result<Endpoint> {
    let (url, model) = address.split_once('#').unwrap_or((address, ""));
    // The address is written to the run folder, and this message to the terminal.
    ensure!(
        !url.contains(['@', '?']),
        "an endpoint's address cannot hold a password or a query; name the key's variable with `api_key_env` in models.toml"
    );
    ensure!(
        url.parse::<ureq::http::Uri>()
            .is_ok_and(|uri| uri.host().is_some()),
        "`{address}` is not an endpoint; write it as http://host:port/v1#model"
    );
    let url = url
        .trim_end_matches('/')
        .trim_end_matches("/chat/completions")
        .to_owned();

    Ok(Endpoint {
        url,
        model: model.to_owned(),
        api_key_env: None,
        concurrency: 4,
        timeout_seconds: 3600.0,
        retries: 3,
        fields: JsonObject::new(),
    })
}

pub fn local_path(text: &str, base: &Path) -> PathBuf {
    text.strip_prefix("~/")
        .and_then(|rest| Some(dirs::home_dir()?.join(rest)))
        .unwrap_or_else(|| base.join(text))
}

fn repository(text: &str) -> Option<Source> {
    let found =
        pattern!(r"\A([\w-][\w.-]*/[\w-][\w.-]*)/?(?::([\w-][\w.-]*))?\z").captures(text)?;
    let quant = found.get(2).map(|quant| quant.as_str().to_lowercase());
    text.is_ascii().then(|| Source::Hub {
        repo: found[1].to_owned(),
        revision: "main".to_owned(),
        quant,
    })
}

/// `owner/repo`, as llama.cpp takes it, unless it is a path or looks like a mistyped one.
fn bare_repository(text: &str, base: &Path) -> Option<Source> {
    let name = text.split(':').next()?;
    let is_path = name.ends_with(".gguf") || base.join(name).exists();
    let is_near_path = !text.contains(':') && base.join(name.split('/').next()?).exists();
    repository(text).filter(|_| !is_path && !is_near_path)
}

/// Of a folder's files, in order and without the hidden ones.
pub fn file_names(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

/// A folder is a safetensors model, or holds GGUFs.
fn in_folder(folder: PathBuf, quant: Option<&str>) -> Result<Source> {
    let names = file_names(&folder);
    let ggufs = Ggufs::among(&names.iter().map(String::as_str).collect::<Vec<_>>());
    if ggufs.models.is_empty() || names.iter().any(|name| name.ends_with(".safetensors")) {
        return Ok(Source::Safetensors {
            folder,
            quant: quant.unwrap_or(DEFAULT_QUANT).to_lowercase(),
        });
    }

    let name = quant.map_or(Ok(ggufs.only()), |quant| ggufs.named(quant));
    let name = name.and_then(|name| name.ok_or_else(|| ggufs.no_match(quant)));
    let name = name.map_err(|error| error.context(folder.display().to_string()))?;
    Ok(Source::Gguf(folder.join(ggufs.files_of(&name)[0])))
}

/// Paths are relative to `base`.
pub fn parse(text: &str, base: &Path) -> Result<Source> {
    ensure!(
        !text.trim().is_empty(),
        "it is empty; name a GGUF, a folder, a repository or an endpoint"
    );

    let hub = pattern!(r"\A(?:hf:|(?:https?://)?(?:hf|huggingface)\.co/)");
    if let Some(prefix) = hub.find(text) {
        let Some(source) = repository(&text[prefix.end()..]) else {
            bail!("`{text}` is not a repository; write it as hf:owner/repo or hf:owner/repo:quant")
        };
        return Ok(source);
    }

    if text.starts_with("http://") || text.starts_with("https://") {
        return endpoint(text).map(Source::Endpoint);
    }
    if let Some(source) = bare_repository(text, base) {
        return Ok(source);
    }

    let (name, quant) = match text
        .rsplit_once(':')
        .filter(|_| !local_path(text, base).exists())
    {
        Some((name, quant)) => (name, Some(quant)),
        None => (text, None),
    };
    let path = std::path::absolute(local_path(name, base))?;

    if path.is_dir() {
        return in_folder(path, quant);
    }

    let mut source = Source::Gguf(path);
    quant
        .into_iter()
        .try_for_each(|quant| set_quant(&mut source, quant))?;
    Ok(source)
}

pub fn set_quant(source: &mut Source, wanted: &str) -> Result<()> {
    match source {
        Source::Hub { quant, .. } => *quant = Some(wanted.to_lowercase()),
        Source::Safetensors { quant, .. } => *quant = wanted.to_lowercase(),
        _ => bail!(
            "only a repository or a model's folder has a choice of quantization; leave `{wanted}` out"
        ),
    }

    Ok(())
}
