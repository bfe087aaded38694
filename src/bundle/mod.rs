//! Gathers all that a plan needs into one folder, for a machine with no network.

mod copy;
mod toolchains;

use copy::copy;
use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::folder::Setup;
use crate::model::gguf;
use crate::options::{EngineOptions, OptionSet, SpecType};
use crate::pack::Pack;
use crate::pack::new::safe_name;

use crate::record::{ModelRecord, Source};
use crate::{digest, engine, text};

/// Libraries that every Linux has its own of, and that must match its loader or its drivers.
const OWN_TO_A_SYSTEM: [&str; 7] = [
    "libc.",
    "libm.",
    "libdl.",
    "librt.",
    "libpthread.",
    "ld-",
    "libcuda.",
];

/// The binary, and the shared libraries that it has loaded, under the names by which it asks for them.
fn add_program(folder: &Path) -> Result<()> {
    copy(&std::env::current_exe()?, &folder.join("bin/dyno"))?;
    let own_libraries = engine::library_folder();
    if let Some(libraries) = own_libraries {
        copy(libraries, &folder.join(engine::LIBRARIES))?;
    }

    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    for library in maps
        .lines()
        .filter_map(|line| Some(Path::new(&line[line.find('/')?..])))
        .filter(|library| library.parent() != own_libraries)
    {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        let asked = text::pattern!(r"\A.+?\.so\.\d+")
            .find(&name)
            .filter(|_| !OWN_TO_A_SYSTEM.iter().any(|start| name.starts_with(start)));
        asked.map_or(Ok(()), |asked| {
            copy(library, &folder.join("lib").join(asked.as_str()))
        })?;
    }

    fs::write(folder.join("run"), include_str!("run.sh"))?;
    Ok(fs::set_permissions(
        folder.join("run"),
        fs::Permissions::from_mode(0o755),
    )?)
}

/// Where a model that the bundle calls `name` has the draft of this label.
fn draft_in_bundle(model: &ModelRecord, name: &str, label: &str) -> Option<String> {
    let suggested = model
        .drafts
        .get(&SpecType::of_file(label))
        .and_then(Option::as_ref);
    let draft = suggested.or_else(|| model.drafts.values().flatten().next())?;
    Some(format!(
        "models/{name}/{}",
        draft.path.file_name()?.display()
    ))
}

/// Copies a model, and gives its name in the bundle with its entry for `models.toml`.
fn add_model(
    folder: &Path,
    model: &ModelRecord,
    taken: &mut serde_json::Map<String, Value>,
) -> Result<String> {
    let entry = &model.entry;
    let mut name = safe_name(
        model
            .label
            .trim_end_matches(".gguf")
            .rsplit(['/', '#'])
            .next()
            .unwrap_or_default(),
    );

    while name.is_empty() || taken.contains_key(&name) {
        name += "x";
    }

    let levels = entry.effort.iter().map(|(level, own)| {
        (
            level.clone(),
            own.values
                .clone()
                .into_iter()
                .chain(own.budget.map(|budget| ("budget".into(), budget.into())))
                .collect::<Value>(),
        )
    });

    let mut engine = entry.engine.clone();
    let mut backends = entry.backends.clone();
    for options in backends.values_mut().chain([&mut engine]) {
        for label in options.models() {
            *label = draft_in_bundle(model, &name, label).unwrap_or(label.clone());
        }
    }

    let mut table = json!({
        "vars": entry.vars,
        "sampling": entry.sampling,
        "engine": engine,
        "backend": backends,
        "effort": levels.collect::<Value>(),
    });

    if let Source::Endpoint(endpoint) = &entry.source {
        table["source"] = format!("{}#{}", endpoint.url, endpoint.model)
            .trim_end_matches('#')
            .into();
        table["concurrency"] = endpoint.concurrency.into();
        table["timeout"] = endpoint.timeout_seconds.into();
        table["retries"] = endpoint.retries.into();
        table["fields"] = endpoint.fields.clone().into();

        endpoint
            .api_key_env
            .iter()
            .for_each(|variable| table["api_key_env"] = variable.as_str().into());
    } else {
        let first = &model
            .identity
            .as_ref()
            .with_context(|| format!("{} has no weights", model.label))?
            .path;
        let inside = |shard: &Path| {
            Path::new("models")
                .join(&name)
                .join(shard.file_name().unwrap_or_default())
        };
        text::tell(format_args!("copying {}", model.label));

        // Beside the model, a draft that was found by itself is found again.
        for weights in
            std::iter::once(first).chain(model.drafts.values().flatten().map(|draft| &draft.path))
        {
            for shard in gguf::shards(weights)? {
                copy(&shard, &folder.join(inside(&shard)))?;
            }
        }
        table["source"] = inside(first).display().to_string().into();
    }

    if let Some(marks) = &entry.marks {
        table["thinking_marks"] = json!({"open": marks.open, "close": marks.closer});
    }

    if let Some(template) = &entry.template {
        fs::create_dir_all(folder.join("models"))?;
        fs::write(folder.join(format!("models/{name}.jinja")), template)?;
        table["template"] = format!("models/{name}.jinja").into();
    }

    table.as_object_mut().into_iter().for_each(|table| {
        table.retain(|_, value| value.as_object().is_none_or(|own| !own.is_empty()))
    });
    taken.insert(name.clone(), table);
    Ok(name)
}

/// Gives the pack's path in the bundle.
fn add_pack(folder: &Path, pack: &Pack) -> Result<String> {
    let inside = format!("packs/{}", pack.name);
    pack.files.copy_to(&folder.join(&inside))?;
    if pack.frozen {
        fs::write(folder.join(&inside).join("pack.lock"), pack.lock_text()?)?;
    }
    Ok(inside)
}

/// The plan, with its models, its packs and the files that it names.
fn add_plan(folder: &Path, setup: &Setup) -> Result<()> {
    let mut plan = setup.plan.clone();
    let mut models = serde_json::Map::new();
    plan.models = setup
        .manifest
        .models
        .iter()
        .map(|model| add_model(folder, model, &mut models))
        .collect::<Result<_>>()?;

    let mut moved_packs = HashMap::new();
    for (name, pack) in setup.plan.packs().into_iter().zip(&setup.packs) {
        if pack.files.folder().is_some() {
            moved_packs.insert(name, add_pack(folder, pack)?);
        }
    }

    let manifest = &setup.manifest;
    for job in &mut plan.jobs {
        for name in &mut job.packs {
            if let Some(inside) = moved_packs.get(name) {
                name.clone_from(inside);
            }
        }

        let draft = job
            .options
            .find::<EngineOptions>()
            .and_then(|own| own.model_draft.clone());
        for label in job.options.models() {
            let mut helpers = manifest.judge.iter().chain(&manifest.base);
            let mut named = manifest.models.iter().zip(&plan.models);

            if draft.as_ref().is_some_and(|own| own.0 == *label)
                && let Some(inside) =
                    named.find_map(|(model, name)| draft_in_bundle(model, name, label))
            {
                *label = inside;
            } else if let Some(index) = setup.plan.models.iter().position(|own| own == label) {
                label.clone_from(&plan.models[index]);
            } else if let Some(helper) = helpers.find(|model| model.label == *label) {
                *label = add_model(folder, helper, &mut models)?;
            }
        }

        for (option, path) in job.options.paths() {
            let inside = Path::new("files")
                .join(option)
                .join(path.file_name().unwrap_or_default());
            copy(path, &folder.join(&inside))?;
            *path = inside;
        }
    }

    fs::write(folder.join("plan.toml"), plan.to_toml()?)?;
    Ok(fs::write(
        folder.join("models.toml"),
        toml::to_string(&json!({"models": models}))?,
    )?)
}

/// Every file, hidden ones too. A link to a file is listed, so that its loss is noticed.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    // Python writes its compiled modules again after a move.
    let entries = WalkDir::new(folder)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != "__pycache__");
    let mut paths = entries
        .map(|entry| Ok(entry?.into_path()))
        .collect::<Result<Vec<_>>>()?;

    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

/// Writes the checksums, as `sha256sum` reads them, and gives the bytes that they cover.
fn seal(folder: &Path) -> Result<u64> {
    let all = files(folder)?;
    let line = |path: &PathBuf| {
        let name = path.strip_prefix(folder)?.display().to_string();
        ensure!(
            !name.contains(['\n', '\\']),
            "{name} has a line break or a backslash in its name; rename it"
        );
        Ok(format!(
            "{}  {name}\n",
            digest::sha256_of_reader(fs::File::open(path)?)?
        ))
    };

    fs::write(
        folder.join("SHA256SUMS"),
        all.par_iter().map(line).collect::<Result<String>>()?,
    )?;
    Ok(all
        .iter()
        .filter_map(|path| path.symlink_metadata().ok())
        .map(|file| file.len())
        .sum())
}

/// Makes the folder `out` whole or not at all, and gives its size.
pub fn gather(setup: &Setup, out: &Path, offline: bool) -> Result<u64> {
    let out = std::path::absolute(out)?;
    let parent = out.parent().context("give the bundle's folder a name")?;
    fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;

    let scratch = tempfile::Builder::new()
        .prefix(".dyno-")
        .tempdir_in(parent)?;
    let draft = scratch.path().join("bundle");
    add_program(&draft)?;
    toolchains::add(&draft.join("home/toolchains"), &setup.packs, offline)?;
    add_plan(&draft, setup)?;

    let size = seal(&draft)?;
    fs::rename(&draft, &out).with_context(|| format!("cannot write {}", out.display()))?;
    Ok(size)
}
