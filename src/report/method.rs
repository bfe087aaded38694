//! The end of a report: what went wrong, and what the figures were made with.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::markdown::Page;
use crate::folder::Run;
use crate::plan::Kind;
use crate::plan::options::{Arity, OPTIONS};
use crate::privacy::{anonymous, without_folder};
use crate::record::{EngineUse, Job, Source};
use crate::{digest, privacy, text};

/// A model or a file as a published command names it.
pub(super) fn bare(name: &str) -> String {
    let is_repository = name.starts_with("hf:") || name.starts_with("hf.co/") || name.contains("huggingface.co/");
    match name {
        _ if is_repository => name.to_owned(),
        _ if name.contains("://") => anonymous(&privacy::label(name)),
        _ => without_folder(name),
    }
}

/// A model as `-m` takes it.
pub(super) fn model_word(run: &Run, label: &str) -> String {
    if run.is_bare_repository(label) { label.to_owned() } else { bare(label) }
}

/// The command that repeats one job. Files are named without their folders.
pub(super) fn command(run: &Run, job: Job) -> String {
    let plan = &run.setup.plan;
    let saved = run.setup.manifest.models.iter().any(|model| matches!(model.entry.source, Source::Saved));
    let mut words = vec![
        "dyno".to_owned(),
        match job {
            Job::Case if saved => "score".to_owned(),
            Job::Case => "run".to_owned(),
            other => other.to_string(),
        },
    ];
    let packs = plan.packs.iter().zip(&run.setup.manifest.packs).filter(|_| job == Job::Case);
    words.extend(packs.map(|(name, pack)| format!("{}{}", if pack.origin.is_some() { "./" } else { "" }, bare(name))));
    words.extend(plan.models.iter().flat_map(|model| match saved {
        true if model == Source::UNNAMED => vec!["REPLIES.jsonl".to_owned()],
        true => vec!["REPLIES.jsonl".to_owned(), format!("--name={model}")],
        false => vec!["-m".to_owned(), model_word(run, model)],
    }));
    for (opt, value) in OPTIONS.iter().filter_map(|opt| Some((opt, plan.job(job)?.get(opt.key)?))) {
        let shown = |value: &Value| match value {
            Value::Array(pair) => text::join(pair, ","),
            Value::Bool(flag) => u8::from(*flag).to_string(),
            Value::String(path) if matches!(opt.kind, Kind::Path) || opt.key == "judge" => bare(path),
            other => text::plain(other),
        };
        let items: Vec<String> =
            value.as_array().map_or_else(|| vec![shown(value)], |items| items.iter().map(shown).collect());
        let items = if opt.arity == Arity::Repeated { items } else { vec![items.join(",")] };
        words.extend(items.iter().map(|item| format!("--{}={item}", opt.key.replace('_', "-"))));
    }
    text::join(
        words.iter().map(|word| {
            text::quoted_for_shell(&if word.contains("huggingface.co/") { word.clone() } else { anonymous(word) })
        }),
        " ",
    )
}

/// What a run's tables were made with.
pub(super) fn caption(run: &Run) -> String {
    let (manifest, day) = (&run.setup.manifest, run.setup.manifest.created.get(..10).unwrap_or_default());
    if run.is_imported() {
        let when = if day.is_empty() { String::new() } else { format!(", {day}") };
        return format!(
            "Measured by llama-bench {} on {}{when}. Its file has no hash of the weights, and names the device that was asked for.",
            manifest.build.llama_cpp, manifest.machine.cpu
        );
    }
    let weights = manifest.models.iter().filter_map(|model| {
        Some(format!(
            "; {} {}",
            run.name(&model.label),
            digest::short(&run.setup.identity(&run.state, &model.label)?.weights_hash)
        ))
    });
    format!(
        "{}, {}; dyno {}, llama.cpp {}{}; {day}. To repeat it:",
        manifest.machine.cpu,
        text::count(manifest.machine.cores as usize, "core"),
        manifest.build.dyno,
        manifest.build.llama_cpp,
        weights.collect::<String>()
    )
}

/// A line for each model, job and set of settings, with the sequences that really ran together under them.
fn engine_lines(run: &Run) -> Vec<String> {
    let mut groups: indexmap::IndexMap<String, Vec<&EngineUse>> = Default::default();
    for used in &run.state.engine_uses {
        groups.entry(engine_line(run, used, "")).or_default().push(used);
    }
    groups.values().map(|uses| engine_line(run, uses[0], &streams(uses))).collect()
}

fn streams(uses: &[&EngineUse]) -> String {
    let most = uses.iter().map(|used| used.settings.parallel).max().unwrap_or(1);
    let batches: u64 = uses.iter().map(|used| used.traffic.output_batches).sum();
    let rows: u64 = uses.iter().map(|used| used.traffic.output_rows).sum();
    let set_aside: u32 = uses.iter().map(|used| used.traffic.set_aside).sum();

    let mut said = format!("up to {} together", text::count(most as usize, "sequence"));
    if most > 1 && batches > 0 {
        said += &format!(" ({:.1} on average)", rows as f64 / batches as f64);
    }
    if set_aside > 0 {
        said += &format!(", {set_aside} set aside for room and finished later");
    }
    said
}

fn engine_line(run: &Run, used: &EngineUse, streams: &str) -> String {
    let settings = &used.settings;
    let mode = match (settings.exact, settings.reuse) {
        (true, false) if settings.parallel == 1 => ", reference mode",
        (true, _) => ", exact",
        (false, false) => ", no reuse",
        (false, true) => "",
    };
    format!(
        "{}, {}: {}, {}, batch {}/{}, flash attention {}, {} {}/{} cache, {streams}{mode}.",
        run.title(&used.model, &used.axes),
        if used.job == Job::Case { "packs" } else { "needles" },
        settings.placement.device,
        text::count(settings.n_threads as usize, "thread"),
        settings.n_batch,
        settings.n_ubatch,
        if settings.flash_attn { "on" } else { "off" },
        settings.cache_layout,
        settings.type_k,
        settings.type_v,
    )
}

/// Each sampling that a model's replies really had, with the packs and the needles that had it.
pub(super) fn samplings<'a>(run: &'a Run, label: &str) -> BTreeMap<String, BTreeSet<&'a str>> {
    let replies =
        run.state.replies.values().filter(|reply| *reply.head.model == *label && reply.answer.completion().is_some());
    let of_packs = replies.filter_map(|reply| Some((reply.sampling.as_ref()?, reply.cell.pack.as_str())));
    let needles = run.state.needles.values().filter(|record| *record.head.model == *label);
    let of_needles =
        needles.filter_map(|record| Some((record.answer.as_ref()?.completion()?.sampling.as_ref()?, "needles")));

    let mut distinct = Vec::new();
    for used in of_packs.chain(of_needles) {
        if !distinct.contains(&used) {
            distinct.push(used);
        }
    }
    let mut all: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for (sampling, work) in distinct {
        all.entry(sampling.described()).or_default().insert(work);
    }
    all
}

/// A server may answer every name with the one model that it has loaded.
fn twin_lines(run: &Run) -> Vec<String> {
    let mut by_server: BTreeMap<(&str, String), Vec<String>> = BTreeMap::new();
    for model in &run.setup.manifest.models {
        if let (Source::Endpoint(endpoint), Some(served)) = (&model.entry.source, run.served(&model.label)) {
            let names = by_server.entry((&endpoint.url, served)).or_default();
            names.extend(Some(privacy::model_name(&endpoint.model)).filter(|name| !names.contains(name)));
        }
    }
    let twins = by_server.into_iter().filter(|(_, names)| names.len() > 1);
    twins
        .map(|((_, served), names)| {
            format!("{} are one model: the server answered each with {served}.", names.join(" and "))
        })
        .collect()
}

pub(super) fn section(page: &mut Page, run: &Run) {
    let (manifest, errors) = (&run.setup.manifest, run.errors());
    if !errors.is_empty() {
        page.heading(2, "Errors");
        page.list(errors.iter().take(50).map(|(model, reason, rows)| {
            format!("{} ({}): {}", run.name(model), text::count(*rows, "row"), anonymous(reason))
        }));
    }
    let (build, machine) = (&manifest.build, &manifest.machine);
    let mut lines: Vec<String> =
        run.state.notes.iter().map(|note| format!("{}: {}.", run.name(&note.model), anonymous(&note.text))).collect();
    let glslc = build.glslc.as_ref().map(|version| format!("; glslc {version}")).unwrap_or_default();
    lines.push(format!(
        "dyno {}, llama.cpp {} ({}; {}{glslc}).",
        build.dyno,
        build.llama_cpp,
        build.backends.join(", "),
        build.cpu_features.join(" ")
    ));
    lines.push(format!(
        "{}, {}, {}, {}; {}.",
        machine.cpu,
        text::count(machine.cores as usize, "core"),
        text::bytes(machine.memory_bytes),
        machine.os,
        manifest.created.get(..10).unwrap_or_default()
    ));
    for model in &manifest.models {
        if let Some(identity) = run.setup.identity(&run.state, &model.label) {
            let template = identity.template_hash.as_deref().map_or("none", digest::short);
            let replaced = if model.entry.template.is_some() { " (not the model's own)" } else { "" };
            lines.push(format!(
                "{}: weights {}, template {template}{replaced}.",
                run.name(&model.label),
                digest::short(&identity.weights_hash)
            ));
        } else if matches!(model.entry.source, Source::Saved) {
            lines.push(format!("{}: saved replies, generated elsewhere.", run.name(&model.label)));
        } else if let Source::Endpoint(endpoint) = &model.entry.source
            && !model.label.contains("://")
        {
            lines.push(format!(
                "{}: an endpoint's model {}.",
                run.name(&model.label),
                privacy::model_name(&endpoint.model)
            ));
        }
    }
    for model in &manifest.models {
        for (sampling, work) in samplings(run, &model.label) {
            lines.push(format!("{}, {}: {sampling}.", run.name(&model.label), text::join(work, ", ")));
        }
        let own = model.entry.vars.iter().map(|(key, value)| format!("{key} = {value}"));
        let own = Some(text::join(own, ", ")).filter(|own| !own.is_empty());
        lines.extend(own.map(|own| format!("{}: models.toml gives {}.", run.name(&model.label), anonymous(&own))));
    }
    lines.extend(twin_lines(run));
    lines.extend(
        manifest.replies_from.iter().map(|name| format!("The replies are those of the run {name}, scored again.")),
    );
    lines.extend(engine_lines(run));
    page.heading(2, "Method");
    page.list(lines);
}
