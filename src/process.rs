//! Starting other processes: programs on the PATH, and helpers that are this same binary.

use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// This binary in one of its hidden roles. Ctrl-C is for the parent: a helper ends when its input closes.
pub fn helper(role: &str) -> Result<Command> {
    // On Linux this name still works after the binary has been rebuilt under a long run.
    let program = if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe()?
    };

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
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Every program of that name in the PATH's absolute folders, in order. A relative one could be a pack's.
pub fn all_on_path(name: &str) -> Vec<PathBuf> {
    which::which_all_global(name)
        .into_iter()
        .flatten()
        .filter(|program| program.is_absolute())
        .collect()
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    all_on_path(name).into_iter().next()
}

/// What a trusted program prints. If it fails, the error has its last words.
pub fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let done = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    let [out, errors] =
        [&done.stdout, &done.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());

    let last = if errors.trim().is_empty() {
        &out
    } else {
        &errors
    };

    ensure!(
        done.status.success(),
        "{name} failed: {}",
        crate::text::ending(last, 400)
    );
    Ok(if out.trim().is_empty() { errors } else { out })
}

/// Turns the result of a system call that gives -1 on failure into an error.
pub fn checked(status: libc::c_int) -> io::Result<libc::c_int> {
    if status == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(status)
    }
}

pub fn system_figure(name: libc::c_int) -> u64 {
    // SAFETY: the call takes a number, and gives -1 for one that it does not know.
    u64::try_from(unsafe { libc::sysconf(name) }).unwrap_or(1)
}

#[derive(Clone, Copy)]
pub enum Resource {
    Data,
    FileSize,
    CoreDump,
}

/// Lowers a limit for good. One that is already lower stays. It is safe between fork and exec.
pub fn limit(resource: Resource, most: u64) -> io::Result<()> {
    let resource = match resource {
        Resource::Data => libc::RLIMIT_DATA,
        Resource::FileSize => libc::RLIMIT_FSIZE,
        Resource::CoreDump => libc::RLIMIT_CORE,
    };

    let mut limits = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call only fills in the structure that it is given.
    checked(unsafe { libc::getrlimit(resource, &mut limits) })?;

    let most = most.min(limits.rlim_max);
    // SAFETY: the call only reads the structure that it is given.
    checked(unsafe {
        libc::setrlimit(
            resource,
            &libc::rlimit {
                rlim_cur: most,
                rlim_max: most,
            },
        )
    })
    .map(drop)
}

/// Makes `source` the descriptor `number` too, and keeps that open across an exec.
///
/// # Safety
///
/// Whatever has that number is closed, so nothing may go on using it as before.
pub unsafe fn hand_down(source: RawFd, number: RawFd) -> io::Result<()> {
    // SAFETY: the caller gives up `number`.
    checked(unsafe { libc::dup2(source, number) })?;
    // SAFETY: the call only clears a flag, which `dup2` leaves set when the two are one descriptor.
    checked(unsafe { libc::fcntl(number, libc::F_SETFD, 0) }).map(drop)
}

/// Has the kernel kill this process when its parent's thread ends. It is safe between fork and exec.
pub fn die_with_parent() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    // SAFETY: the option takes a signal's number, and no pointer.
    checked(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) })?;
    Ok(())
}

/// Makes this process the parent of its descendants' orphans, so that none can slip away.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    // SAFETY: the option takes a truth value, and no pointer.
    checked(unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) })?;
    Ok(())
}

/// The children of one thread of a process.
pub fn children(thread: &Path) -> Vec<i32> {
    let listed = std::fs::read_to_string(thread.join("children")).unwrap_or_default();
    listed
        .split_whitespace()
        .filter_map(|pid| pid.parse().ok())
        .collect()
}

/// Kills and reaps every descendant of a helper that has called [`adopt_orphans`].
pub fn kill_descendants() {
    // SAFETY: a null pointer asks for no status, and the call does not wait.
    let reap = || unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) };

    loop {
        let threads = std::fs::read_dir("/proc/self/task")
            .into_iter()
            .flatten()
            .flatten();
        for pid in threads.flat_map(|thread| children(&thread.path())) {
            // SAFETY: the pid is an unreaped child's, so it cannot have passed to another process.
            unsafe { libc::kill(pid, libc::SIGKILL) };
        }

        match reap() {
            ..0 => return,
            0 => std::thread::sleep(std::time::Duration::from_millis(1)),
            _ => while reap() > 0 {},
        }
    }
}
