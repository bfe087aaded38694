//! The prompts whose replies are timed.

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::Value;

use crate::chat;
use crate::folder::Setup;
use crate::jobs::cases::Selection;
use crate::jobs::speed::{FORMAT, SpeedOptions};
use crate::options::{EngineOptions, OptionSet, SamplingOptions};
use crate::record::Test;

/// Of a pack's cases, unless `--limit` says otherwise.
const USUAL_SAMPLE: usize = 20;

pub struct TimedPrompt {
    /// The kind of work, or the pack.
    pub kind: String,
    pub name: String,
    pub messages: Vec<Value>,
    pub tools: Option<Value>,
    /// What its case and its pack set.
    pub sampling: SamplingOptions,
}

/// What a speed job measures.
pub struct Workload {
    /// On random tokens.
    pub tests: Vec<Test>,
    pub prompts: Vec<TimedPrompt>,
}

fn built_in() -> Result<Vec<TimedPrompt>> {
    let kinds: IndexMap<String, Vec<String>> = toml::from_str(include_str!("prompts.toml"))?;

    let mut prompts = Vec::new();
    for (kind, texts) in kinds {
        prompts.extend(texts.iter().zip(1..).map(|(text, number)| TimedPrompt {
            name: format!("{kind}-{number}"),
            kind: kind.clone(),
            messages: vec![chat::message("user", text)],
            tools: None,
            sampling: SamplingOptions::default(),
        }));
    }
    Ok(prompts)
}

fn prompts(setup: &Setup) -> Result<Vec<TimedPrompt>> {
    let packs = setup.packs_of(&FORMAT);
    let Some(&pack) = packs.first() else {
        return built_in();
    };

    let selection = Selection::of_job(setup, &FORMAT);
    let sample = selection.sample(
        selection.population(pack),
        selection.limit.or(Some(USUAL_SAMPLE)),
    );
    let prompts = sample.into_iter().map(|own| {
        let sampling = own
            .case
            .decoding
            .as_ref()
            .map(|decoding| decoding.sampling.clone());
        TimedPrompt {
            kind: pack.name.clone(),
            name: own.case.id.to_string(),
            messages: pack.messages(own.case, pack.variant_names().next()),
            tools: own.case.tools.as_deref().cloned(),
            sampling: sampling.unwrap_or_default().over(&pack.decoding.sampling),
        }
    });
    Ok(prompts.collect())
}

impl Workload {
    /// Random tokens cannot be drafted, so a method of speculation alone means real prompts. Beside those, the tests
    /// on random tokens are made only if one of their own flags is given.
    pub fn of(setup: &Setup) -> Result<Workload> {
        let options: SpeedOptions = setup.plan.options(&FORMAT);
        let has_prompts =
            options.prompts.is_some() || setup.plan.options::<EngineOptions>(&FORMAT).speculates();
        let has_tests = !has_prompts
            || options.n_prompt.is_some()
            || options.pg.is_some()
            || options.n_depth.is_some();

        Ok(Workload {
            tests: if has_tests {
                options.tests()?
            } else {
                Vec::new()
            },
            prompts: if has_prompts {
                prompts(setup)?
            } else {
                Vec::new()
            },
        })
    }
}
