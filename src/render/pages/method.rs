//! The end of a run's report: what went wrong, and what the figures were made with.

use crate::jobs;
use crate::page::Page;
use crate::privacy::{self, anonymous};
use crate::record::{Manifest, Source};
use crate::summary::method::{EngineSetup, Method, ModelUse, SharingMode, Streams};
use crate::{digest, text};

const MOST_ERRORS: usize = 50;

fn day(manifest: &Manifest) -> &str {
    manifest.created.get(..10).unwrap_or_default()
}

fn processor(manifest: &Manifest) -> String {
    format!(
        "{}, {}",
        manifest.machine.cpu,
        text::count(manifest.machine.cores as usize, "core")
    )
}

/// For under a job's tables, before the command that repeats it.
pub fn caption(
    Method {
        manifest, models, ..
    }: &Method,
) -> String {
    let weights = |model: &ModelUse| {
        Some(format!(
            "; {} {}",
            model.card.name,
            digest::short(&model.identity?.weights_hash)
        ))
    };

    format!(
        "{}; dyno {}, llama.cpp {}{}; {}. To repeat it:",
        processor(manifest),
        manifest.build.dyno,
        manifest.build.llama_cpp,
        models.iter().filter_map(weights).collect::<String>(),
        day(manifest)
    )
}

fn build_and_machine(manifest: &Manifest) -> [String; 2] {
    let Manifest { build, machine, .. } = manifest;
    let glslc = build
        .glslc
        .as_ref()
        .map(|version| format!("; glslc {version}"))
        .unwrap_or_default();
    let unavailable: String = build
        .unavailable
        .iter()
        .map(|backend| format!("; {}", crate::privacy::anonymous(&backend.to_string())))
        .collect();
    let parts = format!(
        "{}; {}{glslc}{unavailable}",
        build.backends.join(", "),
        build.cpu_features.join(" ")
    );

    [
        format!(
            "dyno {}, llama.cpp {} ({parts}).",
            build.dyno, build.llama_cpp
        ),
        format!(
            "{}, {}, {}; {}.",
            processor(manifest),
            text::bytes(machine.memory_bytes),
            machine.os,
            day(manifest)
        ),
    ]
}

fn source_line(
    ModelUse {
        card,
        record,
        identity,
        ..
    }: &ModelUse,
) -> Option<String> {
    let what = match (identity, &record.entry.source) {
        (Some(identity), _) => {
            let template = identity
                .template_hash
                .as_deref()
                .map_or("none", digest::short);

            let replaced = if record.entry.template.is_some() {
                " (not the model's own)"
            } else {
                ""
            };

            format!(
                "weights {}, template {template}{replaced}",
                digest::short(&identity.weights_hash)
            )
        }
        (_, Source::Saved) => "saved replies, generated elsewhere".to_owned(),
        // An address has the model in its name already.
        (_, Source::Endpoint(endpoint)) if !record.label.contains("://") => {
            format!(
                "an endpoint's model {}",
                privacy::model_name(&endpoint.model)
            )
        }
        _ => return None,
    };

    Some(format!("{}: {what}.", card.name))
}

fn asking_lines(
    ModelUse {
        card,
        record,
        samplings,
        ..
    }: &ModelUse,
) -> Vec<String> {
    let line = |(sampling, work)| format!("{}, {}: {sampling}.", card.name, text::join(work, ", "));
    let mut lines: Vec<String> = samplings.iter().map(line).collect();

    let variables = text::join(
        record
            .entry
            .vars
            .iter()
            .map(|(name, value)| format!("{name} = {value}")),
        ", ",
    );
    if !variables.is_empty() {
        lines.push(format!(
            "{}: models.toml gives {}.",
            card.name,
            anonymous(&variables)
        ));
    }
    lines
}

fn streams_in_words(streams: &Streams) -> String {
    let mut words = format!(
        "up to {} together",
        text::count(streams.most as usize, "sequence")
    );
    if let Some(mean) = streams.mean() {
        words += &format!(" ({mean:.1} on average)");
    }

    if streams.set_aside > 0 {
        words += &format!(
            ", {} set aside for room and finished later",
            streams.set_aside
        );
    }

    words
}

fn engine_line((setup, streams): &(EngineSetup, Streams)) -> String {
    let EngineSetup {
        title,
        device,
        batch,
        micro_batch,
        layout,
        type_k,
        type_v,
        ..
    } = setup;

    let job = jobs::ALL.iter().find(|job| job.format().name == *setup.job);
    let mode = match setup.mode {
        SharingMode::Usual => "",
        SharingMode::NoReuse => ", no reuse",
        SharingMode::Exact => ", exact",
        SharingMode::Reference => ", reference mode",
    };

    format!(
        "{title}, {}: {device}, {}, batch {batch}/{micro_batch}, flash attention {}, \
         {layout} {type_k}/{type_v} cache, {}{mode}.",
        job.map_or("other work", |job| job.usage().work),
        text::count(setup.threads as usize, "thread"),
        if setup.flash_attention { "on" } else { "off" },
        streams_in_words(streams)
    )
}

pub fn add(page: &mut Page, method: &Method) {
    if !method.errors.is_empty() {
        page.heading(2, "Errors");
        page.list(method.errors.iter().take(MOST_ERRORS).map(|error| {
            format!(
                "{} ({}): {}",
                error.model,
                text::count(error.rows, "row"),
                anonymous(&error.reason)
            )
        }));
    }

    let mut lines: Vec<String> = method
        .remarks
        .iter()
        .map(|own| format!("{}: {}.", own.model, anonymous(&own.text)))
        .collect();
    lines.extend(build_and_machine(method.manifest));
    lines.extend(method.models.iter().filter_map(source_line));
    lines.extend(method.models.iter().flat_map(asking_lines));

    for aliases in &method.aliases {
        let names = aliases.asked_for.join(" and ");
        lines.push(format!(
            "{names} are one model: the server answered each with {}.",
            aliases.served
        ));
    }
    if let Some(name) = &method.manifest.replies_from {
        lines.push(format!(
            "The replies are those of the run {name}, scored again."
        ));
    }
    lines.extend(method.engines.iter().map(engine_line));

    page.heading(2, "Method");
    page.list(lines);
}
