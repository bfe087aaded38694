//! What the supervisor's descendants use, as `/proc` tells it.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{DISK, TASKS};
use crate::process;

#[derive(Default)]
pub struct Tree {
    pub pids: Vec<i32>,
    pub tasks: usize,
    pub resident: u64,
    cpu_seconds: f64,
    /// Some thread is running, or waiting for a CPU or a disk.
    busy: bool,
}

/// The fields of a `stat` file from the state on. The name before them may hold anything.
fn stat(folder: &Path) -> Vec<String> {
    let text = std::fs::read(folder.join("stat")).unwrap_or_default();
    let after = text.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    String::from_utf8_lossy(after)
        .split_whitespace()
        .map(str::to_owned)
        .collect()
}

/// Stops counting once there are too many.
pub fn descendants() -> Tree {
    let page = process::system_figure(libc::_SC_PAGESIZE);
    let ticks = process::system_figure(libc::_SC_CLK_TCK) as f64;

    let mut tree = Tree::default();
    let mut waiting = process::children(Path::new("/proc/thread-self"));
    while let Some(pid) = waiting.pop().filter(|_| tree.tasks <= TASKS) {
        let folder = PathBuf::from(format!("/proc/{pid}"));
        let fields = stat(&folder);
        let field = |index: usize| {
            fields
                .get(index)
                .and_then(|field| field.parse::<u64>().ok())
                .unwrap_or(0)
        };

        // Its own time and that of the children that it has reaped, in user and kernel mode.
        tree.cpu_seconds += (11..=14).map(field).sum::<u64>() as f64 / ticks;
        tree.resident += field(21) * page;
        tree.pids.push(pid);
        for thread in std::fs::read_dir(folder.join("task"))
            .into_iter()
            .flatten()
            .flatten()
        {
            tree.tasks += 1;
            tree.busy = tree.busy
                || stat(&thread.path())
                    .first()
                    .is_some_and(|state| state == "R" || state == "D");
            waiting.extend(process::children(&thread.path()));
        }
    }

    tree
}

/// Bytes in the scratch folder, and in deleted files that are still open. An empty file counts as a block.
pub fn disk(scratch: &Path, pids: &[i32]) -> u64 {
    let size = |file: &std::fs::Metadata| (file.blocks() * 512).max(4096);
    let mut total = 0;
    for file in walkdir::WalkDir::new(scratch)
        .min_depth(1)
        .into_iter()
        .flatten()
        .flat_map(|entry| entry.metadata())
    {
        total += size(&file);
        if total > DISK {
            break;
        }
    }

    let mut seen = HashSet::new();
    let open = pids.iter().flat_map(|pid| {
        std::fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten()
    });

    let deleted = open
        .filter_map(|link| link.path().metadata().ok())
        .filter(|file| file.nlink() == 0);
    total
        + deleted
            .filter(|file| seen.insert((file.dev(), file.ino())))
            .map(|file| size(&file))
            .sum::<u64>()
}

/// Counts the time for which a program is to blame, so that a busy machine does not fail it.
pub struct Clock {
    begun: Instant,
    looked: Instant,
    cpu: f64,
    idle: f64,
}

impl Clock {
    pub fn start() -> Clock {
        Clock {
            begun: Instant::now(),
            looked: Instant::now(),
            cpu: 0.0,
            idle: 0.0,
        }
    }

    /// The seconds charged so far.
    pub fn charge(&mut self, tree: &Tree) -> f64 {
        // A gap much longer than a tick means that the supervisor itself was held up, or the machine asleep.
        let passed = std::mem::replace(&mut self.looked, Instant::now())
            .elapsed()
            .as_secs_f64()
            .min(0.1);

        // The total dips while a parent is reaping a child.
        self.cpu = self.cpu.max(tree.cpu_seconds);
        self.idle += if tree.busy { 0.0 } else { passed };
        self.cpu + self.idle
    }

    pub fn is_starved(&self, seconds: f64) -> bool {
        self.begun.elapsed().as_secs_f64() > 600.0 + 50.0 * seconds
    }
}
