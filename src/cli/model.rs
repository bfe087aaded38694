//! `dyno model`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::Status;
use super::flags::ModelsFile;
use super::output::{Output, say};
use crate::jobs::object;
use crate::model::discover::{self, Found};
use crate::model::{self, Files, import};
use crate::page::{Field, Page, Row};
use crate::record::{ModelEntry, Source};
use crate::text;

#[derive(clap::Subcommand)]
pub enum Command {
    /// The names in models.toml, and the GGUFs that are already on this machine
    List {
        #[command(flatten)]
        file: ModelsFile,
        #[command(flatten)]
        output: Output,
    },
    /// A model's source, settings, size and hashes; downloads nothing
    Show {
        model: String,
        #[command(flatten)]
        file: ModelsFile,
        #[command(flatten)]
        output: Output,
    },
    /// Download and import models now, and print their paths
    Pull {
        #[arg(required = true, value_name = "MODEL")]
        names: Vec<String>,
        #[command(flatten)]
        file: ModelsFile,
    },
    /// Convert a safetensors model to GGUF
    Import {
        /// A folder, hf:owner/repo, or a name in models.toml
        source: String,
        /// A quantization, such as q4_k_m [default: the model's own, else q8_0]
        #[arg(long, value_name = "TYPE")]
        quant: Option<String>,
        /// The file to write [default: in the data folder]
        #[arg(long, value_name = "FILE.gguf")]
        out: Option<PathBuf>,
        #[command(flatten)]
        file: ModelsFile,
    },
}

fn resolve(file: &ModelsFile, name: &str) -> Result<ModelEntry> {
    file.load(Path::new(""))?.resolve(name, Path::new(""))
}

fn describe(source: &Source) -> String {
    match source {
        Source::Gguf(path) | Source::Safetensors { folder: path, .. } => path.display().to_string(),
        Source::Hub { repo, quant, .. } => {
            format!(
                "hf:{repo}{}",
                quant
                    .as_ref()
                    .map(|quant| format!(":{quant}"))
                    .unwrap_or_default()
            )
        }
        Source::Endpoint(endpoint) => format!("{}#{}", endpoint.url, endpoint.model),
        Source::Saved => "saved replies".to_owned(),
    }
}

fn list(file: &ModelsFile, output: Output) -> Result<()> {
    let named = |(name, entry): (String, ModelEntry)| match model::ready(&entry.source) {
        Some(path) => discover::describe(name, "models.toml", path),
        None => Found {
            name,
            origin: "models.toml",
            path: None,
            size_bytes: None,
            note: Some(describe(&entry.source)),
        },
    };

    let mut found: Vec<Found> = file
        .load(Path::new(""))?
        .entries
        .into_iter()
        .map(named)
        .collect();

    let others: Vec<Found> = discover::all()
        .into_iter()
        .filter(|other| found.iter().all(|known| known.path != other.path))
        .collect();
    found.extend(others);

    let mut page = Page::default();
    page.table(found.iter().map(|one| {
        let place = one
            .note
            .clone()
            .or(one.path.as_ref().map(|path| path.display().to_string()))
            .unwrap_or_default();
        Row::new()
            .left("name", &one.name)
            .left("from", one.origin)
            .right("size", one.size_bytes.map(Field::bytes))
            .left("where", place)
    }));

    output
        .format
        .print(&page, &Vec::from_iter(found.iter().map(object)))
}

fn show(name: &str, file: &ModelsFile, output: Output) -> Result<()> {
    let entry = resolve(file, name)?;
    let mut facts = json!({
        "name": name,
        "source": describe(&entry.source),
        "sampling": entry.sampling,
        "engine": entry.engine,
        "backend": entry.backends,
        "effort": entry.effort,
    });

    if let Source::Hub { revision, .. } = &entry.source {
        facts["revision"] = json!(revision);
    }

    let path = match &entry.source {
        Source::Gguf(path) => Some(path.clone()),
        source => model::ready(source).or_else(|| {
            if let Ok(Files::Gguf(path)) = model::fetch(source, true) {
                Some(path)
            } else {
                None
            }
        }),
    };

    let mut facts = object(&facts);
    if let Some(path) = path {
        facts.extend(object(&model::identify(&path, &entry)?));
    }

    let mut page = Page::default();
    page.list(
        facts
            .iter()
            .filter(|(_, value)| **value != json!({}))
            .map(|(key, value)| format!("{key}: {}", text::plain(value))),
    );

    output.format.print(&page, &[facts])
}

fn convert(
    name: &str,
    quant: Option<String>,
    out: Option<PathBuf>,
    file: &ModelsFile,
    offline: bool,
) -> Result<PathBuf> {
    let mut source = resolve(file, name)?.source;
    let quant = match &mut source {
        Source::Hub { quant: own, .. } => own.insert(
            quant
                .or(own.clone())
                .unwrap_or_else(|| model::DEFAULT_QUANT.to_owned()),
        ),
        Source::Safetensors { quant: own, .. } => {
            *own = quant.unwrap_or_else(|| own.clone());
            own
        }
        _ => bail!(
            "{name} is not a folder of safetensors; name the folder that holds config.json, or use a GGUF as it is with -m"
        ),
    };

    quant.make_ascii_lowercase();
    let quant = quant.clone();
    import::check_quant(&quant)?;

    let Some(out) = out else {
        return model::provide(&source, offline);
    };

    ensure!(
        !out.exists(),
        "{} already exists; remove it, or choose another --out",
        out.display()
    );
    let Files::Safetensors(folder) = model::fetch(&source, offline)? else {
        bail!("{name} is published as GGUF already; use `dyno model pull`")
    };

    let title = if let Source::Hub { repo, .. } = source {
        repo
    } else {
        folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };

    out.parent()
        .map(std::fs::create_dir_all)
        .transpose()
        .with_context(|| format!("cannot write {}", out.display()))?;
    import::import(&folder, &title, &quant, &out).map(|()| out)
}

impl Command {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        match self {
            Command::List { file, output } => list(&file, output)?,
            Command::Show {
                model,
                file,
                output,
            } => show(&model, &file, output)?,
            Command::Import {
                source,
                quant,
                out,
                file,
            } => say(convert(&source, quant, out, &file, offline)?.display())?,
            Command::Pull { names, file } => {
                for name in names {
                    let entry = resolve(&file, &name)?;
                    say(
                        model::identify(&model::provide(&entry.source, offline)?, &entry)?
                            .path
                            .display(),
                    )?;
                }
            }
        }

        Ok(Status::Done)
    }
}
