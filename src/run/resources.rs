//! The cores and memory that one machine needs to run a plan, for a cluster that hands out only what is asked for.

use anyhow::Result;

use super::execute::forecast;
use super::forecast::Forecast;
use super::journal::Journal;
use super::prepare::Prepared;
use crate::options::EngineOptions;
use crate::plan::Formats;

const GIBIBYTE: u64 = 1 << 30;
/// Most nodes have this many, and generation gains little from more.
const USUAL_CORES: u32 = 8;

pub struct Resources {
    pub cores: u32,
    pub memory_bytes: u64,
}

/// Sizes the plan for the CPU, since the nodes' devices are unknown here. That is the most that the host can need.
pub fn needed(mut prepared: Prepared, formats: Formats) -> Result<Resources> {
    prepared
        .setup
        .plan
        .edit(|engine: &mut EngineOptions| *engine = engine.clone().on_the_cpu());
    let setup = &prepared.setup;

    let planned = setup
        .plan
        .jobs
        .iter()
        .filter_map(|job| job.options.find::<EngineOptions>());
    let given = planned.chain(
        setup
            .manifest
            .models
            .iter()
            .map(|model| &model.entry.engine),
    );
    let threads = given.flat_map(|engine| engine.threads.as_deref().unwrap_or_default());
    let cores = threads
        .map(|count| count.get())
        .max()
        .unwrap_or(USUAL_CORES.min(setup.manifest.machine.cores));

    let forecasts = forecast(&prepared, &Journal::in_memory(formats))?;
    let judge = setup
        .manifest
        .judge
        .iter()
        .filter_map(|judge| judge.identity.as_ref());
    let judging = judge.map(|identity| identity.size_bytes + 2 * GIBIBYTE);
    let engine = forecasts
        .iter()
        .map(engine_bytes)
        .chain(judging)
        .max()
        .unwrap_or(0);

    // A model's code may take a gibibyte on each core, and a Cassandra cluster has three heaps.
    let runs_code = setup.packs.iter().any(|pack| !pack.needs.is_empty());
    let has_database = setup.packs.iter().any(|pack| pack.database.is_some());
    let scoring = u64::from(runs_code) * u64::from(cores) + u64::from(has_database) * 5;
    Ok(Resources {
        cores,
        memory_bytes: engine + (scoring + 1) * GIBIBYTE,
    })
}

/// With room for the cache to double twice, beside a copy of what it held and the fifth that the engine leaves free.
fn engine_bytes(forecast: &Forecast) -> u64 {
    let Some(memory) = &forecast.memory else {
        return 0;
    };

    let grown = forecast
        .most_cache_bytes
        .unwrap_or(0)
        .clamp(memory.cache, 4 * memory.cache);

    let growth = if grown == memory.cache {
        0
    } else {
        grown - memory.cache + grown / 2
    };

    memory.resident() + growth + (memory.host.working + growth) / 4
}
