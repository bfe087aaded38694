//! What a choice could cost, before any of it is downloaded or run.

use anyhow::Result;
use serde::Serialize;

use super::course::Course;
use super::field::Field;
use super::screening::{screen_fetched, screen_remote};
use crate::folder::Setup;
use crate::jobs;
use crate::model::{self, Files};
use crate::options::{PromptOptions, SamplingOptions, SettingValues};
use crate::plan::empty_state;
use crate::record::Source;

#[derive(Serialize)]
pub struct Prospect {
    pub model: String,
    pub settings: SettingValues,
    pub size_bytes: Option<u64>,
    /// A model's download stands at its first candidate that is not ruled out.
    pub download_bytes: u64,
    pub ruled_out: Option<String>,
    pub most_replies: usize,
}

#[derive(Serialize)]
pub struct Outlook {
    pub candidates: Vec<Prospect>,
    pub download_bytes: u64,
    pub most_replies: usize,
    /// For one reply: its answer, and its thinking if it thinks.
    pub most_answer_tokens: u32,
    pub most_thinking_tokens: u32,
}

/// A GGUF that needs no download or import.
fn on_this_machine(source: &Source) -> Option<std::path::PathBuf> {
    model::ready(source).or_else(|| match model::fetch(source, true).ok()? {
        Files::Gguf(path) => Some(path),
        Files::Safetensors(_) => None,
    })
}

fn most_answer_tokens(setup: &Setup) -> u32 {
    let limit = |options: &SamplingOptions| options.max_tokens.map(|tokens| tokens.get());
    let of_packs = setup.packs.iter().flat_map(|pack| {
        pack.cases.iter().map(|case| {
            let own = case.decoding.as_ref().and_then(|own| limit(&own.sampling));
            own.or(limit(&pack.decoding.sampling))
                .unwrap_or(setup.manifest.defaults.max_tokens)
        })
    });
    limit(&setup.plan.options(&jobs::cases::FORMAT))
        .or(of_packs.max())
        .unwrap_or(0)
}

impl Outlook {
    pub fn of(mut setup: Setup, offline: bool) -> Result<Outlook> {
        let mut downloads = screen_remote(&mut setup, offline)?;
        for (model, _) in setup
            .manifest
            .models
            .iter_mut()
            .zip(&downloads)
            .filter(|(_, bytes)| **bytes == 0)
        {
            let path = on_this_machine(&model.entry.source);
            model.identity = path
                .map(|path| model::identify(&path, &model.entry))
                .transpose()?;
        }
        screen_fetched(&mut setup)?;

        let state = empty_state(&jobs::formats());
        let course = Course::of(&setup);
        let field = Field::of(&setup, &state, &course)?;

        let mut candidates = Vec::new();
        for own in &field.candidates {
            let ruled_out = field.ruled_out(own).map(|own| own.reason.clone());
            let download = &mut downloads[own.position(&jobs::cases::FORMAT).model as usize];

            candidates.push(Prospect {
                model: own.model.label.clone(),
                settings: own.combination.axes.clone(),
                size_bytes: own.size_bytes(),
                download_bytes: if ruled_out.is_none() {
                    std::mem::take(download)
                } else {
                    0
                },
                most_replies: if ruled_out.is_none() {
                    field.ways_of(own) * course.replies
                } else {
                    0
                },
                ruled_out,
            });
        }

        Ok(Outlook {
            download_bytes: candidates.iter().map(|own| own.download_bytes).sum(),
            most_replies: candidates.iter().map(|own| own.most_replies).sum(),
            most_answer_tokens: most_answer_tokens(&setup),
            most_thinking_tokens: setup
                .plan
                .options::<PromptOptions>(&jobs::cases::FORMAT)
                .max_thinking(),
            candidates,
        })
    }
}
