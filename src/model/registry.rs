//! `models.toml`, and the ways to name a model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::DEFAULT_QUANT;
use crate::input::{self, Table};
use crate::plan::options::{self, Group};
use crate::record::{EffortMapping, Endpoint, ModelEntry, Source, Values};
use crate::text::suggestion;

pub const STARTER: &str = "smollm2-135m";
const BACKENDS: [&str; 5] = ["cpu", "vulkan", "cuda", "rocm", "metal"];

#[derive(Default)]
pub struct Registry {
    pub entries: BTreeMap<String, ModelEntry>,
}

impl ModelEntry {
    pub fn of(source: Source) -> ModelEntry {
        let none = Values::new;
        ModelEntry {
            source,
            template: None,
            vars: none(),
            sampling: none(),
            engine: none(),
            backends: BTreeMap::new(),
            effort: BTreeMap::new(),
        }
    }
}

fn endpoint(address: &str) -> Result<Endpoint> {
    let (url, model) = address.split_once('#').unwrap_or((address, ""));
    // The address is written to the run folder, and this message to the terminal.
    ensure!(
        !url.contains(['@', '?']),
        "an endpoint's address cannot hold a password or a query; name the key's variable with `api_key_env` in models.toml"
    );
    ensure!(
        !model.is_empty() && url.parse::<ureq::http::Uri>().is_ok(),
        "`{address}` is not an endpoint; write it as http://host:port/v1#model"
    );
    let url = url.trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
    Ok(Endpoint {
        url,
        model: model.to_owned(),
        api_key_env: None,
        concurrency: 4,
        timeout_seconds: 600.0,
        retries: 3,
        fields: Values::new(),
    })
}

fn local_path(text: &str, base: &Path) -> PathBuf {
    text.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest))).unwrap_or_else(|| base.join(text))
}

fn source(text: &str, base: &Path) -> Result<Source> {
    if text.starts_with("http://") || text.starts_with("https://") {
        return endpoint(text).map(Source::Endpoint);
    }
    if let Some(rest) = text.strip_prefix("hf:") {
        let (repo, quant) =
            rest.split_once(':').map_or((rest, None), |(repo, quant)| (repo, Some(quant.to_lowercase())));
        let plain = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let valid = repo.split_once('/').is_some_and(|(owner, name)| plain(owner) && plain(name))
            && quant.as_deref().is_none_or(plain);
        ensure!(valid, "`{text}` is not a repository; write it as hf:owner/repo or hf:owner/repo:quant");
        return Ok(Source::Hub { repo: repo.to_owned(), revision: "main".to_owned(), quant });
    }
    let path = std::path::absolute(local_path(text, base))?;
    Ok(if path.is_dir() {
        Source::Safetensors { folder: path, quant: DEFAULT_QUANT.to_owned() }
    } else {
        Source::Gguf(path)
    })
}

fn set_quant(source: &mut Source, wanted: String) -> Result<()> {
    match source {
        Source::Hub { quant, .. } => *quant = Some(wanted.to_lowercase()),
        Source::Safetensors { quant, .. } => *quant = wanted.to_lowercase(),
        _ => bail!("only a repository or a safetensors folder has a choice of quantization; leave `{wanted}` out"),
    }
    Ok(())
}

/// Engine options with one value each.
fn engine_values(mut table: Table) -> Result<Values> {
    let mut values = options::take(&mut table, &[Group::Engine])?;
    table.finish()?;
    for (key, value) in &mut values {
        match value.as_array().map(Vec::as_slice) {
            Some([only]) if only != "all" => *value = only.clone(),
            _ => return Err(table.error(format_args!("`{key}` takes one value here; lists belong in a plan"))),
        }
    }
    Ok(values)
}

fn effort_mapping(value: Value) -> Result<EffortMapping> {
    let budget = |value: Value| {
        value
            .as_u64()
            .filter(|&tokens| tokens <= 1 << 24)
            .map(|tokens| tokens as u32)
            .context("expected a number of tokens, or a table")
    };
    match value {
        Value::Object(mut values) => {
            Ok(EffortMapping { budget: values.shift_remove("budget").map(budget).transpose()?, values })
        }
        other => Ok(EffortMapping { budget: Some(budget(other)?), values: Values::new() }),
    }
}

fn read_endpoint(table: &mut Table, endpoint: &mut Endpoint) -> Result<()> {
    let variable = |name: String| {
        let valid = name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        valid.then_some(name).context("give the name of an environment variable, in capitals, and not the key itself")
    };
    let within = |least: f64, most: f64| {
        move |n: f64| (least..=most).contains(&n).then_some(n).with_context(|| format!("use {least} to {most}"))
    };
    endpoint.api_key_env = table.take_with("api_key_env", variable)?.or(endpoint.api_key_env.take());
    endpoint.concurrency =
        table.take_with("concurrency", within(1.0, 256.0))?.map_or(endpoint.concurrency, |n| n as u32);
    endpoint.timeout_seconds = table.take_with("timeout", within(0.001, 86_400.0))?.unwrap_or(endpoint.timeout_seconds);
    endpoint.retries = table.take_with("retries", within(0.0, 20.0))?.map_or(endpoint.retries, |n| n as u32);
    endpoint.fields.extend(table.take::<Values>("fields")?.unwrap_or_default());
    Ok(())
}

/// An entry with no `source` adds to the `earlier` one of its name.
fn read_entry(mut table: Table, earlier: Option<ModelEntry>, base: &Path) -> Result<ModelEntry> {
    let own = table.take_with("source", |text: String| source(&text, base))?;
    let mut entry = table.required("source", own.map(ModelEntry::of).or(earlier))?;
    table.take_with("quant", |quant| set_quant(&mut entry.source, quant))?;
    table.take_with("revision", |wanted: String| match &mut entry.source {
        Source::Hub { revision, .. } if !wanted.contains("..") && !wanted.starts_with('/') => {
            *revision = wanted;
            Ok(())
        }
        _ => bail!("this must be a branch, tag or commit of an hf: source"),
    })?;
    let template =
        table.take_with("template", |path: String| input::read_text(&local_path(&path, base), input::FILE_LIMIT))?;
    entry.template = template.or(entry.template);
    entry.vars.extend(table.take::<Values>("vars")?.unwrap_or_default());
    if let Some(mut sampling) = table.table("sampling")? {
        entry.sampling.extend(options::take(&mut sampling, &[Group::Sampling])?);
        sampling.finish()?;
    }
    entry.engine.extend(table.table("engine")?.map(engine_values).transpose()?.unwrap_or_default());
    for (backend, settings) in table.named_tables("backend")? {
        ensure!(
            BACKENDS.contains(&backend.as_str()),
            settings.error(format_args!("unknown back end `{backend}`; {}", suggestion(&backend, BACKENDS)))
        );
        entry.backends.entry(backend).or_default().extend(engine_values(settings)?);
    }
    if let Some(mut levels) = table.table("effort")? {
        for level in levels.keys() {
            entry.effort.insert(level.to_lowercase(), levels.need_with(&level, effort_mapping)?);
        }
    }
    if let Source::Endpoint(endpoint) = &mut entry.source {
        read_endpoint(&mut table, endpoint)?;
    }
    table.finish()?;
    Ok(entry)
}

impl Registry {
    /// The built-in models, then those of the data folder, of `beside`, and of `extra`.
    pub fn load(beside: &Path, extra: Option<&Path>) -> Result<Registry> {
        let mut registry = Registry::default();
        registry.add(include_str!("../../models.toml"), Path::new("built-in models.toml"))?;
        let folders = crate::machine::data_folder().into_iter().chain([beside.to_owned()]);
        for path in folders
            .map(|folder| folder.join("models.toml"))
            .filter(|path| path.is_file())
            .chain(extra.map(Path::to_owned))
        {
            registry.add(&input::read_text(&path, input::FILE_LIMIT)?, &path)?;
        }
        Ok(registry)
    }

    fn add(&mut self, text: &str, path: &Path) -> Result<()> {
        let mut table = Table::parse(text, &path.display().to_string())?;
        crate::plan::take_format(&mut table)?;
        for (name, model) in table.named_tables("models")? {
            let entry = read_entry(model, self.entries.remove(&name), path.parent().unwrap_or(Path::new("")))?;
            self.entries.insert(name, entry);
        }
        table.finish()
    }

    /// What the user means by a MODEL. Paths are relative to `base`.
    pub fn resolve(&self, label: &str, base: &Path) -> Result<ModelEntry> {
        let exists = |text: &str| local_path(text, base).exists();
        if let Some(entry) = self.entries.get(label) {
            return Ok(entry.clone());
        }
        let remote = ["hf:", "http://", "https://"].iter().any(|scheme| label.starts_with(scheme));
        let (name, quant) = label
            .rsplit_once(':')
            .filter(|_| !remote && !exists(label))
            .map_or((label, None), |(name, quant)| (name, Some(quant)));
        let mut entry = match self.entries.get(name) {
            Some(entry) => entry.clone(),
            None if remote || exists(name) || name.contains('/') || name.ends_with(".gguf") => {
                ModelEntry::of(source(name, base)?)
            }
            None => bail!(
                "`{name}` is neither a file nor a name in models.toml; {} (see `dyno model list`)",
                suggestion(name, self.entries.keys().map(String::as_str))
            ),
        };
        if let Some(quant) = quant {
            set_quant(&mut entry.source, quant.to_owned()).with_context(|| label.to_owned())?;
        }
        Ok(entry)
    }
}
