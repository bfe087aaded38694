//! Chooses a context that suits the device and the work, and fits in memory.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};

use super::context::{Context, Shape};
use super::model::{Load, Model};
use super::protocol::{Request, Sized, Work};
use super::reply::THINKING_SLACK;
use super::schedule::{Batching, Job, Limits, Tree};
use crate::record::{CacheLayout, Flash, Memory, Settings};
use crate::text::bytes;

/// llama.cpp's limit on sequences.
const MOST_SLOTS: usize = 256;
const PLAIN_PROMPTS: std::ops::Range<usize> = 3072..8448;
const LARGEST_OUTLINE: u32 = 1 << 19;

fn most_thinking(request: &Request) -> u32 {
    let largest = request.budgets.iter().map(|budget| budget.unwrap_or(u32::MAX)).max().unwrap_or(0);
    largest.min(request.max_thinking).min(request.context)
}

pub fn job_of(request: &Request) -> Job {
    let answer = request.sampling.max_tokens as usize + request.closer.len();
    let thinking = if request.max_thinking == 0 { 0 } else { (most_thinking(request) + THINKING_SLACK) as usize };
    let splits = request.budgets.len() > 1;
    let main = (thinking + answer).min((request.context as usize).saturating_sub(request.tokens.len()));
    Job {
        tokens: request.tokens.clone(),
        room: main + if splits { answer + 1 } else { 0 },
        splits,
        dialogue: request.dialogue,
    }
}

/// The memory that a context would take, beside what is free now.
pub fn estimate(outline: &Rc<Model>, settings: &Settings, shape: &Shape) -> Result<Memory> {
    let at = |cells: u32| Context::new(outline, settings, &Shape { cells, ..*shape }).map(|context| context.memory());
    // Even an outline keeps some bytes for each cell, so an absurd context is extrapolated to, not made.
    let most =
        (LARGEST_OUTLINE / if shape.layout == CacheLayout::Separate { shape.slots } else { 1 }).next_multiple_of(512);
    let mut memory = at(shape.cells.min(most))?;
    if shape.cells > most {
        let half = at(most / 2)?;
        let grow = |full: &mut u64, half: u64| {
            *full += (full.saturating_sub(half) as f64 * f64::from(shape.cells - most) / f64::from(most / 2)) as u64
        };
        grow(&mut memory.host_working, half.host_working);
        grow(&mut memory.device_working, half.device_working);
        grow(&mut memory.cache, half.cache);
    }
    memory.host_available = crate::machine::memory().1;
    memory.device_available = outline.gpus.iter().map(|gpu| gpu.free_bytes).sum();
    Ok(memory)
}

/// Refuses what the system would end by killing the process. Mapped weights can be paged, and a
/// GPU refuses for itself.
pub fn insist_on_room(memory: &Memory, cells: u32) -> Result<()> {
    let working = memory.host_working + if memory.shared { memory.device_working } else { 0 };
    ensure!(
        working <= memory.host_available,
        "a context of {cells} tokens needs {} of memory, but {} is available; lower -c or the lengths, or use -ctk q8_0 -ctv q8_0",
        bytes(working),
        bytes(memory.host_available)
    );
    Ok(())
}

#[derive(Clone, Copy)]
pub struct Choice {
    pub shape: Shape,
    pub limits: Limits,
    pub memory: Memory,
}

/// On the CPU, flash attention reads a prompt faster, but writes after a long one slower: it takes the
/// sequences one by one, where plain attention does one multiplication over the whole cache. That
/// pays while the work is mostly output and the cache mostly shared.
fn suits_plain_attention(work: &Work, tree: &Tree, parallel: usize) -> bool {
    let mean = |total: usize| total / work.requests.len().max(1);
    let output: usize = work.requests.iter().map(|request| request.sampling.max_tokens as usize).sum();
    let prompt = mean(work.requests.iter().map(|request| request.tokens.len()).sum());
    let unshared = (parallel - 1) * mean(tree.own_lengths().sum::<usize>() + output);
    !work.settings.quantized_values() && prompt >= 256 && output >= tree.size() && unshared <= 2 * prompt
}

/// The settings for `parallel` sequences.
fn shaped(model: &Model, work: &Work, jobs: &[Job], parallel: usize) -> (Shape, Limits) {
    let (settings, sharing) = (&work.settings, work.sharing);
    let on_cpu = model.layers_offloaded == 0;
    let exact = sharing.exact || (sharing.no_reuse && sharing.parallel == Some(1));
    let batching = match exact {
        // Prompts share only whole chunks, so these are as short as the device can bear.
        true => Batching::Exact {
            grain: settings.batch_size.min(settings.ubatch_size).min(if on_cpu { 64 } else { 256 }) as usize,
        },
        false if work.timed => Batching::Timed,
        false => Batching::Mixed,
    };
    let rewinds = model.rewinds();
    let mut limits = Limits {
        parallel,
        slots: 0,
        cells: 0,
        batch: settings.batch_size as usize,
        batching,
        reuse: !sharing.no_reuse,
        rewinds,
    };
    let tree = Tree::new(jobs, (0..jobs.len()).collect(), limits.grain());
    let dialogues = jobs.iter().filter(|job| job.dialogue.is_some()).count();
    let lanes = parallel * (1 + usize::from(jobs.iter().any(|job| job.splits)));
    limits.slots = (lanes + tree.waiting_slots() + dialogues.min(4 * parallel)).min(MOST_SLOTS);

    // A dialogue's later turns must find room in the same context, or its cache is lost.
    let need = |(job, request): (&Job, &Request)| {
        (job.tokens.len() + job.room).max(if job.dialogue.is_some() { request.context.min(8192) as usize } else { 0 })
    };
    let longest =
        jobs.iter().zip(&work.requests).map(need).max().unwrap_or(1).max(settings.ctx_size.unwrap_or(0) as usize);
    let beside = |mut sizes: Vec<usize>| {
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        sizes.iter().take(parallel - 1).sum::<usize>()
    };
    // Every sequence attends over the whole of a unified cache, so long prompts take turns in it.
    let prompts = beside(tree.own_lengths().collect()).min(if on_cpu { 1024 } else { 16_384 });
    let replies = beside(jobs.iter().map(|job| job.room).collect()) + dialogues.min(4 * parallel) * longest / 4;
    let others = prompts + replies.min(if on_cpu { 32_768 } else { 65_536 });
    let layout = if exact { CacheLayout::Separate } else { settings.cache_layout.unwrap_or(CacheLayout::Unified) };
    let cells = if layout == CacheLayout::Unified { longest + others } else { longest };
    limits.cells = if layout == CacheLayout::Unified { cells } else { usize::MAX / 2 };

    let flash = match settings.flash_attn {
        Flash::Auto if exact && !settings.quantized_values() => Flash::Off,
        Flash::Auto if on_cpu && layout == CacheLayout::Unified && suits_plain_attention(work, &tree, parallel) => {
            Flash::Off
        }
        // Over a few thousand tokens a CPU reads faster without it too. Beyond that, plain attention's memory grows large.
        Flash::Auto
            if on_cpu
                && parallel == 1
                && !work.timed
                && !settings.quantized_values()
                && PLAIN_PROMPTS.contains(&longest) =>
        {
            Flash::Off
        }
        chosen => chosen,
    };
    (Shape { cells: cells.min(1 << 30) as u32, slots: limits.slots as u32, layout, flash }, limits)
}

fn usual_streams(model: &Model, work: &Work, jobs: &[Job]) -> usize {
    let unshared: usize =
        Tree::new(jobs, (0..jobs.len()).collect(), (!work.sharing.no_reuse).then_some(1)).own_lengths().sum();
    let output: usize = jobs.iter().map(|job| job.room).sum();
    match model.layers_offloaded {
        // Where the work is nearly all prompt, other sequences' cells slow a CPU more than batching helps it.
        0 if unshared > 10 * output => 1,
        _ if work.sharing.exact => 8,
        // A CPU's multiplications are at full speed by 16 rows.
        0 => 16,
        _ => 32,
    }
}

pub fn choose(outline: &Rc<Model>, work: &Work, jobs: &[Job]) -> Result<Choice> {
    if work.sharing.exact && work.settings.cache_layout == Some(CacheLayout::Unified) {
        bail!("--exact needs separate caches; leave out --cache-layout unified");
    }
    let usual = usual_streams(outline, work, jobs);
    let mut parallel = work.sharing.parallel.map_or(usual, |asked| asked as usize).min(jobs.len()).max(1);
    loop {
        let (shape, limits) = shaped(outline, work, jobs, parallel);
        let memory = estimate(outline, &work.settings, &shape)?;
        // Extra sequences are a luxury, so they leave a fifth of the memory free.
        let frugal = Memory {
            host_available: memory.host_available / 5 * 4,
            device_available: memory.device_available / 5 * 4,
            ..memory
        };
        if parallel == 1 || work.sharing.parallel.is_some() || frugal.fits() {
            return Ok(Choice { shape, limits, memory });
        }
        parallel /= 2;
    }
}

pub fn dry_run(path: &Path, work: &Work) -> Result<Sized> {
    let jobs: Vec<Job> = work.requests.iter().map(job_of).collect();
    let choice = choose(&Model::load(path, &work.settings.offload, Load::Outline)?, work, &jobs)?;
    let tree = Tree::new(&jobs, (0..jobs.len()).collect(), choice.limits.grain());
    let thinking_tokens = work.requests.iter().map(|request| u64::from(most_thinking(request))).sum();
    Ok(Sized { memory: choice.memory, prompt_tokens: tree.size() as u64, thinking_tokens })
}
