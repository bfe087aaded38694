//! How a model was asked, in words, where that differs from the usual way. Results of two ways are kept apart.

use serde_json::Value;

use crate::folder::Run;
use crate::jobs::cases::summary::ReplySet;
use crate::jobs::needle::{NeedleOptions, USUAL_EFFORT};
use crate::jobs::{cases, needle};
use crate::options::{
    EngineOptions, PromptOptions, Sampling, SamplingOptions, SettingValues, SharingOptions,
};
use crate::plan::JobFormat;
use crate::privacy::{anonymous, without_folder};
use crate::record::{Completion, Condition, Defaults, Finish, Outcome};
use crate::score::ScoringOptions;
use crate::text;

/// The job's options that bear on a reply, but for the engine's and the effort.
fn reply_options(run: &Run, job: &JobFormat) -> SettingValues {
    let plan = &run.setup.plan;
    let mut prompt = PromptOptions {
        effort: None,
        ..plan.options(job)
    };
    if let Some(template) = &mut prompt.template {
        template.0 = without_folder(&template.0.to_string_lossy()).into();
    }

    let mut given = SettingValues::of(&plan.options::<SamplingOptions>(job));
    given.extend(&SettingValues::of(&plan.options::<SharingOptions>(job)));
    given.extend(&SettingValues::of(&prompt));
    given
}

fn changes(given: &SettingValues, usual: &SettingValues) -> Vec<String> {
    let in_words = |value: &Value| match value {
        Value::Array(items) => text::join(items.iter().map(text::plain), " "),
        other => text::plain(other),
    };
    let changed = given
        .iter()
        .filter(|(name, value)| !value.is_null() && usual.get(name) != Some(value));

    changed
        .map(|(name, value)| format!("{name} {}", anonymous(&in_words(value))))
        .collect()
}

/// How a set's prompts and decoding differ from what its pack asks for.
pub fn of_asking(set: &ReplySet) -> String {
    let plan = &set.run.setup.plan;
    let mut given = reply_options(set.run, &cases::FORMAT);
    given.set(
        "max_turns",
        plan.options::<ScoringOptions>(&cases::FORMAT).max_turns,
    );

    // A context size matters only where something ran into it.
    let is_cramped = set
        .replies
        .iter()
        .any(|scored| scored.outcome == Outcome::TooLong)
        || set
            .completions()
            .any(|done| done.finish == Some(Finish::Context));
    if is_cramped {
        given.set(
            "ctx_size",
            plan.options::<EngineOptions>(&cases::FORMAT).ctx_size,
        );
    }

    let sampled = set
        .replies
        .iter()
        .filter(|scored| scored.reply.sampling.is_some());
    let generated: Vec<&Completion> = sampled.filter_map(|scored| scored.completion()).collect();
    let has_thought = generated.iter().any(|done| done.has_thought());

    // The defaults for thinking are the model's own.
    let mut usual = SettingValues::of(&Sampling::default());
    let shaping = Sampling::default().shaping();
    usual.retain(|name, _| !(has_thought && shaping.has(name)));
    usual.extend(&SettingValues::of(&set.pack.decoding.sampling));

    let variant = set
        .condition
        .variant
        .clone()
        .filter(|own| Some(own.as_str()) != set.pack.variant_names().next());
    let mut parts = vec![
        Condition {
            variant,
            ..set.condition.clone()
        }
        .described(),
    ];
    parts.retain(|condition| !condition.is_empty());
    parts.extend(changes(&given, &usual));

    let had_other_defaults = set.run.setup.manifest.defaults != Defaults::default();
    if had_other_defaults && (has_thought || generated.iter().any(|done| done.is_cut_off())) {
        parts.push("earlier defaults".to_owned());
    }
    parts.join(", ")
}

/// How a run's needle sweeps differ from the usual one.
pub fn of_sweeping(run: &Run) -> String {
    let plan = &run.setup.plan;
    let mut given = reply_options(run, &needle::FORMAT);
    given.set(
        "haystack",
        plan.options::<NeedleOptions>(&needle::FORMAT)
            .unusual_haystack(),
    );
    given.set(
        "effort",
        plan.options::<PromptOptions>(&needle::FORMAT).effort,
    );

    let mut usual = SettingValues::of(&Sampling::default());
    usual.set("effort", USUAL_EFFORT);
    changes(&given, &usual).join(", ")
}
