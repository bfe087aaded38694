//! `models.toml`, and what a model's name means.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::source::{self, local_path, set_quant};
use crate::input::{self, Table};
use crate::options::{
    DeviceRequest, EngineOptions, OptionSet, SamplingOptions, SettingValues, take_options,
};
use crate::record::{EffortMapping, Endpoint, JsonObject, Marks, ModelEntry, Source};
use crate::text::suggestion;

pub const STARTER: &str = "smollm2-135m";
const BACKENDS: [&str; 5] = ["cpu", "vulkan", "cuda", "rocm", "metal"];

#[derive(Default)]
pub struct Registry {
    pub entries: BTreeMap<String, ModelEntry>,
}

/// Engine options with one value each.
fn read_engine(mut table: Table) -> Result<EngineOptions> {
    let options: EngineOptions = take_options(&mut table)?;
    table.finish()?;

    let is_every_device = options.device.as_deref() == Some(&[DeviceRequest::EachInTurn]);
    let given = SettingValues::of(&options);
    match given
        .iter()
        .find(|(name, value)| value.is_array() || (*name == "device" && is_every_device))
    {
        Some((name, _)) => Err(table.error(format_args!(
            "`{name}` takes one value here; lists belong in a plan"
        ))),
        None => Ok(options),
    }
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
        Value::Object(mut values) => Ok(EffortMapping {
            budget: values.shift_remove("budget").map(budget).transpose()?,
            values,
        }),
        other => Ok(EffortMapping {
            budget: Some(budget(other)?),
            values: JsonObject::new(),
        }),
    }
}

fn read_endpoint(table: &mut Table, endpoint: &mut Endpoint) -> Result<()> {
    let variable = |name: String| {
        let valid = name
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        valid.then_some(name).context(
            "give the name of an environment variable, in capitals, and not the key itself",
        )
    };

    let within = |least: f64, most: f64| {
        move |n: f64| {
            (least..=most)
                .contains(&n)
                .then_some(n)
                .with_context(|| format!("use {least} to {most}"))
        }
    };

    endpoint.api_key_env = table
        .take_with("api_key_env", variable)?
        .or(endpoint.api_key_env.take());
    endpoint.concurrency = table
        .take_with("concurrency", within(1.0, 256.0))?
        .map_or(endpoint.concurrency, |n| n as u32);
    endpoint.timeout_seconds = table
        .take_with("timeout", within(0.001, 86_400.0))?
        .unwrap_or(endpoint.timeout_seconds);
    endpoint.retries = table
        .take_with("retries", within(0.0, 20.0))?
        .map_or(endpoint.retries, |n| n as u32);
    endpoint
        .fields
        .extend(table.take::<JsonObject>("fields")?.unwrap_or_default());
    Ok(())
}

fn read_marks(mut table: Table) -> Result<Marks> {
    let open: String = table.need("open")?;
    let close = table.need_with("close", |close: String| {
        ensure!(
            !close.trim().is_empty(),
            "give the text that ends the thinking"
        );
        Ok(close)
    })?;

    table.finish()?;
    Ok(Marks::between(&open, &close))
}

/// An entry with no `source` adds to the `earlier` one of its name.
fn read_entry(mut table: Table, earlier: Option<ModelEntry>, base: &Path) -> Result<ModelEntry> {
    let own = table.take_with("source", |text: String| source::parse(&text, base))?;
    let mut entry = table.required("source", own.map(ModelEntry::of).or(earlier))?;
    table.take_with("quant", |quant: String| {
        set_quant(&mut entry.source, &quant)
    })?;

    table.take_with("revision", |wanted: String| match &mut entry.source {
        Source::Hub { revision, .. } if !wanted.contains("..") && !wanted.starts_with('/') => {
            *revision = wanted;
            Ok(())
        }
        _ => bail!("this must be a branch, tag or commit of an hf: source"),
    })?;

    let template = table.take_with("template", |path: String| {
        input::read_text(&local_path(&path, base), input::FILE_LIMIT)
    })?;
    entry.template = template.or(entry.template);
    entry
        .vars
        .extend(table.take::<JsonObject>("vars")?.unwrap_or_default());

    if let Some(mut sampling) = table.table("sampling")? {
        entry.sampling = take_options::<SamplingOptions>(&mut sampling)?.over(&entry.sampling);
        sampling.finish()?;
    }

    if let Some(engine) = table.table("engine")? {
        entry.engine = read_engine(engine)?.over(&entry.engine);
    }

    for (backend, settings) in table.named_tables("backend")? {
        ensure!(
            BACKENDS.contains(&backend.as_str()),
            settings.error(format_args!(
                "unknown back end `{backend}`; {}",
                suggestion(&backend, BACKENDS)
            ))
        );
        let options = entry.backends.entry(backend).or_default();
        *options = read_engine(settings)?.over(options);
    }

    if let Some(mut levels) = table.table("effort")? {
        for level in levels.keys() {
            entry.effort.insert(
                level.to_lowercase(),
                levels.need_with(&level, effort_mapping)?,
            );
        }
    }

    entry.marks = table
        .table("thinking_marks")?
        .map(read_marks)
        .transpose()?
        .or(entry.marks);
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
        registry.add(
            include_str!("../../models.toml"),
            Path::new("built-in models.toml"),
        )?;

        let folders = crate::machine::data_folder()
            .into_iter()
            .chain([beside.to_owned()]);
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
        table.take_format()?;
        for (name, model) in table.named_tables("models")? {
            let entry = read_entry(
                model,
                self.entries.remove(&name),
                path.parent().unwrap_or(Path::new("")),
            )?;
            self.entries.insert(name, entry);
        }

        table.finish()
    }

    /// What the user means by a MODEL. Paths are relative to `base`.
    pub fn resolve(&self, label: &str, base: &Path) -> Result<ModelEntry> {
        if let Some(entry) = self.entries.get(label) {
            return Ok(entry.clone());
        }
        let exists = |text: &str| local_path(text, base).exists();
        let is_remote = label.starts_with("hf:") || label.contains("://");
        let (name, quant) = label
            .rsplit_once(':')
            .filter(|_| !is_remote && !exists(label))
            .unwrap_or((label, ""));

        if let Some(entry) = self.entries.get(name) {
            let mut entry = entry.clone();
            set_quant(&mut entry.source, quant).with_context(|| label.to_owned())?;
            return Ok(entry);
        }
        ensure!(
            is_remote || exists(name) || name.contains('/') || name.ends_with(".gguf"),
            "`{name}` is neither a file nor a name in models.toml; {} (see `dyno model list`)",
            suggestion(name, self.entries.keys().map(String::as_str))
        );
        source::parse(label, base).map(ModelEntry::of)
    }
}
