//! Rules out what cannot fit, from the headers alone.

use std::path::Path;

use anyhow::Result;

use crate::engine::Worker;
use crate::folder::Setup;
use crate::jobs::cases::FORMAT;
use crate::model;
use crate::options::Settings;
use crate::options::need::{Figure, Need};
use crate::record::{Memory, RuledOut, Test};
use crate::text::{bytes, tell, tokens};

/// With no condition on context, a model must have room for this many tokens.
pub const USUAL_CONTEXT: u32 = 4096;

struct Headers<'a> {
    path: &'a Path,
    size_bytes: u64,
    trained_context: Option<u32>,
}

/// A reason, and the share by which the model misses.
type Miss = (String, f64);

fn by_size(needs: &[Need], size_bytes: u64) -> Option<Miss> {
    let size = size_bytes as f64;
    let is_missed = |need: &&Need| match need.figure {
        Figure::Size => !need.is_met_by(size),
        // The weights alone are a part of the memory.
        Figure::Memory => !need.is_floor() && !need.is_met_by(size),
        _ => false,
    };

    let need = needs.iter().find(is_missed)?;
    Some((
        format!("its {} miss {}", bytes(size_bytes), need.text),
        (size / need.bar - 1.0).abs(),
    ))
}

fn by_memory(memory: &Memory, context: u32) -> Option<Miss> {
    let used: u64 = memory.pools().map(|pool| pool.used()).sum();
    let in_use = memory.pools().filter(|pool| pool.used() > 0);
    let free: u64 = match memory.shared_spare() {
        Some(spare) if spare < 0 => used.saturating_sub(spare.unsigned_abs()),
        _ => in_use.map(|pool| pool.free.min(pool.used())).sum(),
    };

    (!memory.fits()).then(|| {
        let reason = format!(
            "it does not fit: with a context of {} it needs {} of memory, and there is room for {}",
            tokens(context),
            bytes(used),
            bytes(free)
        );
        (reason, used as f64 / free.max(1) as f64 - 1.0)
    })
}

/// A model that llama.cpp cannot size is not ruled out here, and gets its error when it runs.
fn miss(
    needs: &[Need],
    headers: &Headers,
    mut settings: Settings,
    worker: Option<&mut Worker>,
) -> Option<Miss> {
    if let Some(miss) = by_size(needs, headers.size_bytes) {
        return Some(miss);
    }

    let longest = settings.ctx_size.or(headers.trained_context);
    let needed = Need::context(needs);
    if let Some((needed, longest)) = needed
        .zip(longest)
        .filter(|(needed, longest)| needed > longest)
    {
        let reason = format!(
            "its context is {}, and {} is needed",
            tokens(longest),
            tokens(needed)
        );
        return Some((reason, 1.0 - f64::from(longest) / f64::from(needed)));
    }

    let usual = USUAL_CONTEXT.min(longest.unwrap_or(USUAL_CONTEXT));
    let context = settings.ctx_size.or(needed).unwrap_or(usual);
    settings.ctx_size = Some(context);
    settings.offload.fit = Some(settings.offload.fits_replies());

    let test = Test {
        n_prompt: 0,
        n_gen: 1,
        n_depth: 0,
        n_streams: 1,
    };
    by_memory(&worker?.size_test(&settings, test).ok()?, context)
}

/// Says whether every combination of the model's settings is ruled out.
fn screen(setup: &mut Setup, number: usize, headers: &Headers) -> Result<bool> {
    let needs = setup
        .plan
        .choose
        .as_ref()
        .map(|own| own.needs())
        .unwrap_or_default();
    let model = setup.manifest.models[number].clone();
    let combinations = setup.combinations(&FORMAT, &model)?;
    let mut worker = Worker::open(headers.path).ok().map(|(worker, _)| worker);

    let mut ruled_out = Vec::new();
    for (combination, place) in combinations.iter().zip(0..) {
        let settings = setup.settings(&model.entry, combination)?.settings;
        if let Some((reason, shortfall)) = miss(&needs, headers, settings, worker.as_mut()) {
            ruled_out.push(RuledOut {
                model: number as u32,
                combination: place,
                axes: combination.axes.clone(),
                reason,
                shortfall,
            });
        }
    }

    let is_out = ruled_out.len() == combinations.len();
    setup
        .manifest
        .ruled_out
        .retain(|own| own.model != number as u32);
    setup.manifest.ruled_out.extend(ruled_out);
    Ok(is_out)
}

/// Screens the models on a hub before any is downloaded. Gives each model's download, in bytes.
pub fn screen_remote(setup: &mut Setup, offline: bool) -> Result<Vec<u64>> {
    let mut downloads = Vec::new();
    for number in 0..setup.manifest.models.len() {
        let preview = model::preview(&setup.manifest.models[number].entry.source, offline);
        let mut download = preview.as_ref().map_or(0, |own| own.download_bytes);

        if let Some(own) = preview.and_then(|preview| preview.stand_in) {
            let headers = Headers {
                path: &own.path,
                size_bytes: own.size_bytes,
                trained_context: own.header.trained_context,
            };

            if screen(setup, number, &headers)? {
                let model = &mut setup.manifest.models[number];
                tell(format_args!("{}: ruled out by its header", model.label));
                model.is_left_out = true;
                download = 0;
            }
        }
        downloads.push(download);
    }
    Ok(downloads)
}

/// Screens the models that are on this machine.
pub fn screen_fetched(setup: &mut Setup) -> Result<()> {
    for number in 0..setup.manifest.models.len() {
        if let Some(own) = setup.manifest.models[number].identity.clone() {
            let headers = Headers {
                path: &own.path,
                size_bytes: own.size_bytes,
                trained_context: own.trained_context,
            };
            screen(setup, number, &headers)?;
        }
    }
    Ok(())
}
