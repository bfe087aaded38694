//! The end of a report: what went wrong, and what the figures were made with.

use super::markdown::Page;
use crate::folder::Run;
use crate::record::{EngineUse, Job, Source};
use crate::{digest, text};

/// Reports get published, and a home folder names its owner.
pub fn without_home(text: &str) -> String {
    let home = dirs::home_dir().map(|home| format!("{}/", home.display())).filter(|home| home.len() > 2);
    home.map_or_else(|| text.to_owned(), |home| text.replace(&home, "~/"))
}

fn engine_line(run: &Run, used: &EngineUse) -> String {
    let settings = &used.settings;
    let mode = match (settings.exact, settings.reuse) {
        (true, false) if settings.parallel == 1 => ", reference mode",
        (true, _) => ", exact",
        (false, false) => ", no reuse",
        (false, true) => "",
    };
    format!(
        "{}, {}: {}, {}, batch {}/{}, flash attention {}, {} {}/{} cache, up to {} together{mode}.",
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
        text::count(settings.parallel as usize, "sequence"),
    )
}

pub(super) fn section(page: &mut Page, run: &Run) {
    let (manifest, errors) = (&run.setup.manifest, run.errors());
    if !errors.is_empty() {
        page.heading(2, "Errors");
        page.list(errors.iter().take(50).map(|(model, reason, rows)| {
            format!("{} ({}): {}", run.name(model), text::count(*rows, "row"), without_home(reason))
        }));
    }
    let (build, machine) = (&manifest.build, &manifest.machine);
    let mut lines: Vec<String> = run
        .state
        .notes
        .iter()
        .map(|note| format!("{}: {}.", run.name(&note.model), without_home(&note.text)))
        .collect();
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
        }
    }
    for line in run.state.engine_uses.iter().map(|used| engine_line(run, used)) {
        lines.extend((!lines.contains(&line)).then_some(line));
    }
    page.heading(2, "Method");
    page.list(lines);
}
