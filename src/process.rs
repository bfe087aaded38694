//! Starting other processes: programs on the PATH, and helpers that are this same binary.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// This binary in one of its hidden roles. Ctrl-C is for the parent: a helper ends when its input closes.
pub fn helper(role: &str) -> Result<Command> {
    // On Linux this name still works after the binary has been rebuilt under a long run.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0("dyno").arg(role).process_group(0);
    Ok(command)
}

/// Lets a helper live through a signal to the whole process tree, as from Slurm or systemd, so that it can clean up
/// once the parent has gone. Unlike ignoring a signal, catching it is not handed down to other programs.
pub fn outlast_signals() -> Result<()> {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        signal_hook::flag::register(signal, std::sync::Arc::default())?;
    }
    Ok(())
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Every program of that name on the PATH, in order.
pub fn all_on_path(name: &str) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).filter(|program| is_program(program)).collect()
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    all_on_path(name).into_iter().next()
}

/// What a trusted program prints. If it fails, the error has its last words.
pub fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let done = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    let [out, errors] = [&done.stdout, &done.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let last = if errors.trim().is_empty() { &out } else { &errors };
    ensure!(done.status.success(), "{name} failed: {}", crate::text::ending(last, 400));
    Ok(if out.trim().is_empty() { errors } else { out })
}

/// Has the kernel kill this process when its parent's thread ends. It is safe between fork and exec.
pub fn die_with_parent() {
    // SAFETY: the call takes plain numbers.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
}

/// Makes this process the parent of its descendants' orphans, so that none can slip away.
pub fn adopt_orphans() {
    // SAFETY: the call takes plain numbers.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
    }
}

/// The children of one thread of a process.
pub fn children(thread: &Path) -> Vec<i32> {
    let listed = std::fs::read_to_string(thread.join("children")).unwrap_or_default();
    listed.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

/// Kills and reaps every descendant of a helper that has called [`adopt_orphans`].
pub fn kill_descendants() {
    // SAFETY: the calls take plain numbers, and each pid is an unreaped child's.
    unsafe {
        loop {
            let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
            threads.flat_map(|thread| children(&thread.path())).for_each(|pid| {
                libc::kill(pid, libc::SIGKILL);
            });
            match libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) {
                ..0 => return,
                0 => std::thread::sleep(std::time::Duration::from_millis(1)),
                _ => while libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) > 0 {},
            }
        }
    }
}
