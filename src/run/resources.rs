//! The cores and memory that one machine needs to run a plan, for a cluster that hands out only what is asked for.

use anyhow::Result;
use serde_json::json;

use super::{Journal, Prepared, dry};
use crate::plan::options::{self, Group};
use crate::record::{Forecast, Job, Values};

const GIBIBYTE: u64 = 1 << 30;
/// Most nodes have this many, and generation gains little from more.
const USUAL_CORES: u32 = 8;
/// The engine's options that say nothing about a node's devices.
const PORTABLE: [&str; 10] = [
    "threads",
    "ctx_size",
    "batch_size",
    "ubatch_size",
    "cache_type_k",
    "cache_type_v",
    "flash_attn",
    "cache_layout",
    "repack",
    "load_mode",
];

pub struct Resources {
    pub cores: u32,
    pub memory_bytes: u64,
}

/// Sizes the plan for the CPU, since the nodes' devices are unknown here. That is the most that the host can need.
pub fn needed(mut prepared: Prepared, offline: bool) -> Result<Resources> {
    for (_, values) in &mut prepared.setup.plan.jobs {
        let placing = options::of_groups(&[Group::Engine]).filter(|opt| !PORTABLE.contains(&opt.key));
        placing.for_each(|opt| drop(values.shift_remove(opt.key)));
        values.insert("device".to_owned(), json!(["none"]));
    }
    let setup = &prepared.setup;

    let planned = setup.plan.jobs.iter().map(|(_, values)| values);
    let given = planned.chain(setup.manifest.models.iter().map(|model| &model.entry.engine));
    let cores = given.filter_map(most_threads).max().unwrap_or(USUAL_CORES.min(setup.manifest.machine.cores));

    let forecasts = dry::forecast(&prepared, &Journal::default(), offline)?;
    let judge = setup.manifest.judge.iter().filter_map(|judge| judge.identity.as_ref());
    let judging = judge.map(|identity| identity.size_bytes + 2 * GIBIBYTE);
    let engine = forecasts.iter().map(engine_bytes).chain(judging).max().unwrap_or(0);

    // A model's code may take a gibibyte on each core, and a Cassandra cluster has three heaps.
    let runs_code = setup.packs.iter().any(|pack| !pack.needs.is_empty());
    let has_database = setup.packs.iter().any(|pack| pack.database.is_some());
    let scoring = u64::from(runs_code) * u64::from(cores) + u64::from(has_database) * 5;
    Ok(Resources { cores, memory_bytes: engine + (scoring + 1) * GIBIBYTE })
}

fn most_threads(values: &Values) -> Option<u32> {
    let threads = values.get("threads")?;
    let listed = threads.as_array().map_or(std::slice::from_ref(threads), Vec::as_slice);
    listed.iter().filter_map(|count| count.as_u64()).max().map(|count| count as u32)
}

/// With room for the cache to double twice, beside a copy of what it held and the fifth that the engine leaves free.
fn engine_bytes(forecast: &Forecast) -> u64 {
    let Some(memory) = &forecast.memory else { return 0 };
    let grown = forecast.most_cache_bytes.unwrap_or(0).clamp(memory.cache, 4 * memory.cache);
    let growth = if forecast.job == Job::Speed || grown == memory.cache { 0 } else { grown - memory.cache + grown / 2 };
    memory.resident() + growth + (memory.host.working + growth) / 4
}
