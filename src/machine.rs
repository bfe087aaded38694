//! What this computer has: cores, memory, vector instructions and dyno's data folder.

use std::path::PathBuf;

use anyhow::{Context, Result};
use sysinfo::{CpuRefreshKind, System};

use crate::record::Machine;

/// Physical cores that this process may use, within its affinity and container quota.
pub fn usable_cores() -> u32 {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    allowed.min(cores_in_affinity().unwrap_or_else(num_cpus::get_physical)).max(1) as u32
}

/// Counts the siblings of one core once.
#[cfg(target_os = "linux")]
fn cores_in_affinity() -> Option<usize> {
    // SAFETY: the set is plain data, and the kernel is told its true size.
    let set = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        (libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0).then_some(set)?
    };
    let cores: Option<std::collections::HashSet<String>> = (0..libc::CPU_SETSIZE as usize)
        // SAFETY: the index is within the set.
        .filter(|&cpu| unsafe { libc::CPU_ISSET(cpu, &set) })
        .map(|cpu| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            std::fs::read_to_string(path).ok()
        })
        .collect();
    cores.map(|cores| cores.len())
}

#[cfg(not(target_os = "linux"))]
fn cores_in_affinity() -> Option<usize> {
    None
}

/// Total and available bytes of RAM, within a container's limit.
pub fn memory() -> (u64, u64) {
    let mut system = System::new();
    system.refresh_memory();
    let (total, available) = (system.total_memory(), system.available_memory());
    match system.cgroup_limits() {
        Some(limit) if limit.total_memory < total => {
            (limit.total_memory, available.min(limit.total_memory.saturating_sub(limit.rss)))
        }
        _ => (total, available),
    }
}

/// The vector instructions of this CPU that llama.cpp can use, under llama.cpp's names.
pub fn cpu_features() -> Vec<&'static str> {
    #[cfg(target_arch = "x86_64")]
    let features = [
        ("AVX", is_x86_feature_detected!("avx")),
        ("AVX2", is_x86_feature_detected!("avx2")),
        ("FMA", is_x86_feature_detected!("fma")),
        ("F16C", is_x86_feature_detected!("f16c")),
        ("AVX_VNNI", is_x86_feature_detected!("avxvnni")),
        ("AVX512", is_x86_feature_detected!("avx512f")),
        ("AVX512_VNNI", is_x86_feature_detected!("avx512vnni")),
        ("AVX512_BF16", is_x86_feature_detected!("avx512bf16")),
    ];
    #[cfg(target_arch = "aarch64")]
    let features = [
        ("NEON", std::arch::is_aarch64_feature_detected!("neon")),
        ("DOTPROD", std::arch::is_aarch64_feature_detected!("dotprod")),
        ("MATMUL_INT8", std::arch::is_aarch64_feature_detected!("i8mm")),
    ];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let features: [(&str, bool); 0] = [];
    features.into_iter().filter_map(|(name, has)| has.then_some(name)).collect()
}

/// The machine, without its host name.
pub fn describe() -> Machine {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    Machine {
        cpu: system.cpus().first().map_or("unknown", |cpu| cpu.brand().trim()).to_owned(),
        cores: usable_cores(),
        memory_bytes: memory().0,
        os: System::long_os_version().unwrap_or_else(|| std::env::consts::OS.to_owned()),
        arch: std::env::consts::ARCH.to_owned(),
    }
}

/// A path from an environment variable; an empty one counts as unset.
pub fn env_path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Where imported models and the user's `models.toml` live.
pub fn data_folder() -> Result<PathBuf> {
    let folder = env_path("DYNO_HOME").or_else(|| Some(dirs::data_dir()?.join("dyno")));
    Ok(std::path::absolute(folder.context("there is no home folder; set DYNO_HOME to a folder for dyno's data")?)?)
}
