//! What a plan asks to have read: replies to packs or to the built-in prompts, and a text.

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::Value;

use super::options::KldOptions;
use super::results::{FORMAT, Source, SourceKind};
use crate::folder::Setup;
use crate::jobs::cases::{CaseOptions, ChosenCase, Selection};
use crate::options::{PromptOptions, SamplingOptions, SettingValues, TrialOptions, Whole};
use crate::pack::{DecodingOptions, Pack};
use crate::{chat, digest, input, privacy, text};

const BUILT_IN: &str = include_str!("prompts.toml");
/// Many short replies give a narrower interval than a few long ones.
const BUILT_IN_ANSWER: u32 = 100;
const BUILT_IN_THINKING: u32 = 200;
/// A few thousand tokens tell quantizations apart, and the base may be far too large to answer a whole pack.
const USUAL_CASES: usize = 100;

pub struct Prompt {
    pub name: String,
    pub tier: Option<String>,
    pub messages: Vec<Value>,
    pub tools: Option<Arc<Value>>,
    /// What its case and its pack ask for.
    pub decoding: DecodingOptions,
    /// For thinking, where the plan gives no effort.
    pub budget: Option<u32>,
}

pub enum Material {
    Prompts(Vec<Prompt>),
    Text(Chunking),
}

pub struct Chunking {
    pub text: Arc<str>,
    pub length: usize,
    pub most_chunks: usize,
}

pub struct PlannedSource {
    pub source: Source,
    pub material: Material,
}

/// The options that bear on which replies the base writes.
pub fn given_for_replies(setup: &Setup) -> SettingValues {
    let plan = &setup.plan;
    let mut prompt: PromptOptions = plan.options(&FORMAT);
    if let Some(template) = &mut prompt.template {
        template.0 = privacy::without_folder(&template.0.to_string_lossy()).into();
    }

    let mut given = SettingValues::of(&prompt);
    given.extend(&SettingValues::of(
        &plan.options::<SamplingOptions>(&FORMAT),
    ));
    given.extend(&SettingValues::of(&plan.options::<TrialOptions>(&FORMAT)));
    given.extend(&SettingValues::of(&plan.options::<CaseOptions>(&FORMAT)));
    given
}

fn of_prompts(setup: &Setup, name: &str, kind: SourceKind, hash: String, cases: usize) -> Source {
    Source {
        name: name.to_owned(),
        kind,
        number: 0,
        hash,
        chunk: None,
        cases: Some(cases),
        given: given_for_replies(setup),
    }
}

fn of_pack(setup: &Setup, selection: &Selection, pack: &Pack) -> PlannedSource {
    let variant = pack.variant_names().next();
    let prompt = |ChosenCase { case, .. }| Prompt {
        name: case.id.to_string(),
        tier: case.tier.clone(),
        messages: pack.messages(case, variant),
        tools: case.tools.clone(),
        decoding: case
            .decoding
            .as_deref()
            .cloned()
            .unwrap_or_default()
            .over(&pack.decoding),
        budget: None,
    };

    let limit = selection.limit.unwrap_or(USUAL_CASES);
    let cases = selection.sample(selection.population(pack), Some(limit));
    PlannedSource {
        source: of_prompts(
            setup,
            &pack.name,
            SourceKind::Pack,
            pack.hash.clone(),
            pack.cases.len(),
        ),
        material: Material::Prompts(cases.into_iter().map(prompt).collect()),
    }
}

fn built_in(setup: &Setup, selection: &Selection) -> Result<PlannedSource> {
    let kinds: IndexMap<String, Vec<String>> = toml::from_str(BUILT_IN)?;
    let sampling = SamplingOptions {
        max_tokens: Some(Whole::new(BUILT_IN_ANSWER)),
        ..SamplingOptions::default()
    };

    // The kinds take turns, so that a limit leaves some of each.
    let mut prompts = Vec::new();
    for index in 0..kinds.values().map(Vec::len).max().unwrap_or(0) {
        for (kind, texts) in &kinds {
            prompts.extend(texts.get(index).map(|text| Prompt {
                name: format!("{kind}-{}", index + 1),
                tier: Some(kind.clone()),
                messages: vec![chat::message("user", text.trim())],
                tools: None,
                decoding: DecodingOptions {
                    sampling: sampling.clone(),
                    ..DecodingOptions::default()
                },
                budget: Some(BUILT_IN_THINKING),
            }));
        }
    }

    let hash = digest::sha256(BUILT_IN);
    let source = of_prompts(
        setup,
        "the built-in prompts",
        SourceKind::BuiltIn,
        hash,
        prompts.len(),
    );
    prompts.truncate(selection.limit.unwrap_or(usize::MAX));
    Ok(PlannedSource {
        source,
        material: Material::Prompts(prompts),
    })
}

fn of_text(setup: &Setup) -> Result<Vec<PlannedSource>> {
    let options: KldOptions = setup.plan.options(&FORMAT);
    let Some(path) = &options.text else {
        return Ok(Vec::new());
    };

    // llama-perplexity drops one line end, too.
    let whole = input::read_text(&path.0, input::DATA_LIMIT)?;
    let whole: Arc<str> = whole.strip_suffix('\n').unwrap_or(&whole).into();
    let hash = digest::sha256(whole.as_bytes());
    let file = privacy::without_folder(&path.0.to_string_lossy());

    let mut given = SettingValues::default();
    if let Some(chunks) = options.chunks {
        given.set("chunks", chunks);
    }

    let planned = |length: u32| PlannedSource {
        source: Source {
            name: format!("{file} in chunks of {}", text::tokens(length)),
            kind: SourceKind::Text,
            number: 0,
            hash: hash.clone(),
            chunk: Some(length),
            cases: None,
            given: given.clone(),
        },
        material: Material::Text(Chunking {
            text: whole.clone(),
            length: length as usize,
            most_chunks: options
                .chunks
                .map_or(usize::MAX, |count| count.get() as usize),
        }),
    };
    let lengths = options.chunk_lengths(&setup.plan.options(&FORMAT));
    Ok(lengths.into_iter().map(planned).collect())
}

/// With nothing named, that is the built-in prompts, unless an earlier run gives the sources.
pub fn planned(setup: &Setup, has_earlier_run: bool) -> Result<Vec<PlannedSource>> {
    let selection = Selection::of_job(setup, &FORMAT);
    let packs = setup.packs_of(&FORMAT).into_iter();
    let mut all: Vec<PlannedSource> = packs.map(|pack| of_pack(setup, &selection, pack)).collect();
    all.extend(of_text(setup)?);

    if all.is_empty() && !has_earlier_run {
        all.push(built_in(setup, &selection)?);
    }
    for (own, number) in all.iter_mut().zip(0..) {
        own.source.number = number;
    }
    Ok(all)
}
