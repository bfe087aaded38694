//! Sorts llama.cpp's buffers into pools of memory, and reads what the machine has and the worker holds.

use super::context::Context;
use super::devices;
use crate::engine::vocab::Vocab;
use crate::options::LoadMode;
use crate::options::Offload;
use crate::record::{DeviceKind, Memory, Pool};

/// The memory that a context and its model take, or for an outline would. What is free is not filled in.
pub fn of(context: &Context, offload: &Offload) -> Memory {
    let pool = |name: &str, kind, total| Pool {
        name: name.to_owned(),
        kind,
        total,
        free: 0,
        weights: 0,
        working: 0,
    };
    let gpus = &context.model.gpus;

    let mut memory = Memory {
        host: pool("RAM", DeviceKind::Cpu, 0),
        gpus: gpus
            .iter()
            .map(|gpu| pool(&gpu.name, gpu.kind, gpu.memory_bytes))
            .collect(),
        mapped: 0,
        cache: 0,
        overhead: 0,
        margin: 0,
    };

    let maps = match offload.load_mode {
        LoadMode::Auto => gpus.iter().all(|gpu| devices::allows_mapping(&gpu.name)),
        mode => mode == LoadMode::Mmap,
    };

    for buffer in context.buffers() {
        memory.cache += buffer.cache;
        memory.mapped += if maps && buffer.plain {
            buffer.weights
        } else {
            0
        };

        let mut holders: Vec<&mut Pool> = match &buffer.gpu {
            Some(name) if memory.gpus.iter().any(|gpu| gpu.name == *name) => memory
                .gpus
                .iter_mut()
                .filter(|gpu| gpu.name == *name)
                .collect(),
            // With `-sm tensor`, one device stands for all the GPUs.
            Some(_) if !memory.gpus.is_empty() => memory.gpus.iter_mut().collect(),
            _ => vec![&mut memory.host],
        };
        let count = holders.len() as u64;
        for holder in &mut holders {
            holder.weights += buffer.weights / count;
            holder.working += (buffer.cache + buffer.compute) / count;
        }
    }

    memory.host.working += u64::from(context.shape.logit_rows()) * logits_bytes(context);
    // Weights that are repacked are read through the mapping, whose pages then stay resident beside the copy.
    memory.overhead = if maps {
        memory.host.weights - memory.mapped
    } else {
        0
    };
    memory
}

pub fn logits_bytes(context: &Context) -> u64 {
    Vocab::of(context.model.clone()).size() as u64 * size_of::<f32>() as u64
}

/// Fills in what each pool would have free without the model. Weights that are loaded have already left it,
/// but for mapped ones, which the system counts as available all along.
pub fn find_free(memory: &mut Memory, is_loaded: bool) {
    let taken = |bytes: u64| if is_loaded { bytes } else { 0 };
    let (total, available) = crate::machine::memory();
    memory.host.total = total;
    memory.host.free = available + taken(memory.host.weights - memory.mapped);

    for gpu in &mut memory.gpus {
        gpu.free = devices::free_bytes(&gpu.name) + taken(gpu.weights);
    }
}

/// A figure in bytes from Linux's account of this process, such as `VmRSS:`.
fn status(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 = status
        .split_once(field)?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;

    Some(kibibytes << 10)
}

/// The worker's resident memory now, on Linux.
pub fn resident() -> Option<u64> {
    status("VmRSS:")
}

/// Starts the peak afresh, without what earlier work has freed and the allocator has kept.
pub fn forget_peak() {
    // SAFETY: the call takes a plain number, and frees only what is unused.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0);
    }
    let _ = std::fs::write("/proc/self/clear_refs", "5");
}

/// The peak resident memory since [`forget_peak`], on Linux; elsewhere, since the process began.
pub fn peak() -> Option<u64> {
    if cfg!(target_os = "linux") {
        return status("VmHWM:");
    }

    // SAFETY: the structure is plain data.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the call fills in the structure that it is given.
    (unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) } == 0)
        .then_some(usage.ru_maxrss as u64)
}
