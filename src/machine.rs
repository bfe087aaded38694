//! What this computer has: cores, memory, vector instructions and dyno's data folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sysinfo::{CpuRefreshKind, System};

use crate::record::Machine;

/// Physical cores that this process may use, within its affinity and container quota.
pub fn usable_cores() -> u32 {
    let physical =
        cpus_in_affinity().map_or_else(num_cpus::get_physical, |cpus| count_cores(&cpus, |_| true));
    std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(physical)
        .max(1) as u32
}

/// The usable cores without efficiency cores, as in llama.cpp: its threads go in step, at the slowest one's pace.
pub fn default_threads() -> u32 {
    let fast = cpus_in_affinity()
        .map(|cpus| count_cores(&cpus, |cpu| !cpu.is_efficient))
        .or_else(apple_fast_cores);
    fast.filter(|&count| count > 0)
        .map_or(u32::MAX, |count| count as u32)
        .min(usable_cores())
}

/// One hardware thread.
struct Cpu {
    /// The same for the siblings of one core.
    core: String,
    is_efficient: bool,
}

fn count_cores(cpus: &[Cpu], counts: impl Fn(&Cpu) -> bool) -> usize {
    cpus.iter()
        .filter(|cpu| counts(cpu))
        .map(|cpu| &cpu.core)
        .collect::<HashSet<_>>()
        .len()
}

/// Whether a list in the kernel's form, such as `0-3,8`, has this number.
#[cfg(any(target_os = "linux", test))]
fn lists(list: &str, number: usize) -> bool {
    list.trim().split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().is_ok_and(|first: usize| first <= number)
            && last.parse().is_ok_and(|last: usize| number <= last)
    })
}

#[cfg(target_os = "linux")]
fn cpus_in_affinity() -> Option<Vec<Cpu>> {
    // SAFETY: the set is plain data, and the kernel is told its true size.
    let set = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        (libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0).then_some(set)?
    };

    // Only Intel's hybrid processors have this file.
    let efficient = std::fs::read_to_string("/sys/devices/cpu_atom/cpus").unwrap_or_default();
    let describe = |cpu: usize| {
        let siblings = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        Some(Cpu {
            core: std::fs::read_to_string(siblings).ok()?,
            is_efficient: lists(&efficient, cpu),
        })
    };

    // SAFETY: the index is within the set.
    (0..libc::CPU_SETSIZE as usize)
        .filter(|&cpu| unsafe { libc::CPU_ISSET(cpu, &set) })
        .map(describe)
        .collect()
}

#[cfg(not(target_os = "linux"))]
fn cpus_in_affinity() -> Option<Vec<Cpu>> {
    None
}

#[cfg(target_os = "macos")]
fn apple_fast_cores() -> Option<usize> {
    let mut count: i32 = 0;
    let mut size = size_of_val(&count);
    let name = c"hw.perflevel0.physicalcpu";

    // SAFETY: the name ends in a zero, and the call is told the true size of the number that it fills in.
    let status = unsafe {
        libc::sysctlbyname(
            name.as_ptr(),
            (&raw mut count).cast(),
            &mut size,
            std::ptr::null_mut(),
            0,
        )
    };

    usize::try_from(count).ok().filter(|_| status == 0)
}

#[cfg(not(target_os = "macos"))]
fn apple_fast_cores() -> Option<usize> {
    None
}

/// Total and available bytes of RAM, within the limits of a container or a cluster's job.
pub fn memory() -> (u64, u64) {
    let mut system = System::new();
    system.refresh_memory();
    let mut total = system.total_memory();
    let mut available = system.available_memory();

    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    for (limit, held) in group_limits(&groups, Path::new("/sys/fs/cgroup")) {
        total = total.min(limit);
        available = available.min(limit.saturating_sub(held));
    }
    (total, available)
}

/// For this process's control group and each above it that limits memory: the limit, and what is held there
/// that cannot be paged. sysinfo reads only the topmost group, which is not a Slurm job's.
fn group_limits(groups: &str, root: &Path) -> Vec<(u64, u64)> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (top, limit_file, held_key, own) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", own] => (root.to_owned(), "memory.max", "anon ", own),
            [_, "memory", own] => (
                root.join("memory"),
                "memory.limit_in_bytes",
                "total_rss ",
                own,
            ),
            _ => continue,
        };

        let read = |group: &Path| {
            let limit = std::fs::read_to_string(top.join(group).join(limit_file))
                .ok()?
                .trim()
                .parse()
                .ok()?;
            let figures = std::fs::read_to_string(top.join(group).join("memory.stat")).ok()?;

            Some((
                limit,
                figures
                    .lines()
                    .find_map(|line| line.strip_prefix(held_key)?.parse().ok())?,
            ))
        };

        limits.extend(
            Path::new(own.trim_start_matches('/'))
                .ancestors()
                .filter_map(read),
        );
    }

    limits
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
        (
            "DOTPROD",
            std::arch::is_aarch64_feature_detected!("dotprod"),
        ),
        (
            "MATMUL_INT8",
            std::arch::is_aarch64_feature_detected!("i8mm"),
        ),
    ];

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let features: [(&str, bool); 0] = [];
    features
        .into_iter()
        .filter_map(|(name, has)| has.then_some(name))
        .collect()
}

/// The machine, without its host name.
pub fn describe() -> Machine {
    let mut system = System::new();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    Machine {
        cpu: system
            .cpus()
            .first()
            .map_or("unknown", |cpu| cpu.brand().trim())
            .to_owned(),
        cores: usable_cores(),
        memory_bytes: memory().0,
        os: System::long_os_version().unwrap_or_else(|| std::env::consts::OS.to_owned()),
        arch: std::env::consts::ARCH.to_owned(),
    }
}

/// A path from an environment variable; an empty one counts as unset.
pub fn env_path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Where imported models and the user's `models.toml` live.
pub fn data_folder() -> Result<PathBuf> {
    let folder = env_path("DYNO_HOME").or_else(|| Some(dirs::data_dir()?.join("dyno")));
    Ok(std::path::absolute(folder.context(
        "there is no home folder; set DYNO_HOME to a folder for dyno's data",
    )?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hybrid_processor_counts_its_performance_cores_once_each() {
        // A Core i9-13900K: 8 cores of two threads, and then 16 efficiency cores.
        let core = |cpu: usize| if cpu < 16 { cpu / 2 * 2 } else { cpu };
        let cpus: Vec<Cpu> = (0..32)
            .map(|cpu| Cpu {
                core: core(cpu).to_string(),
                is_efficient: lists("16-31\n", cpu),
            })
            .collect();
        assert_eq!(count_cores(&cpus, |cpu| !cpu.is_efficient), 8);
        assert_eq!(count_cores(&cpus, |_| true), 24);
        assert!(lists("0-3,8", 8) && !lists("0-3,8", 5) && !lists("", 0));
    }

    #[test]
    fn a_jobs_limit_is_found_above_the_group_of_its_task() {
        let root = tempfile::tempdir().unwrap();
        for (group, limit) in [("slurm/job_7", "4096\n"), ("slurm/job_7/task_0", "max\n")] {
            let folder = root.path().join(group);
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join("memory.max"), limit).unwrap();
            std::fs::write(
                folder.join("memory.stat"),
                "anon 1000\nfile 3000\nanon_thp 5\n",
            )
            .unwrap();
        }

        assert_eq!(
            group_limits("0::/slurm/job_7/task_0\n", root.path()),
            [(4096, 1000)]
        );
    }
}
