//! The process that owns a private server and its folder, and removes both however dyno ends.

use super::folders::{account, make_folder};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use crate::{process, text};

/// The hidden subcommand that makes this program a guard.
pub const GUARD_COMMAND: &str = "__server";

/// A server has its installation open as this descriptor, so a copy that is built for
/// `/proc/self/fd/` and this number works wherever it lies.
pub const INSTALLATION: i32 = 99;

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// What it reads, beside its own folder.
    pub installation: PathBuf,
    /// The most memory of each of its processes.
    pub memory: Option<u64>,
}

#[derive(Serialize, Deserialize)]
enum Order {
    Start(Launch),
    /// Answers whether all are still running.
    Look,
    /// Sends a signal, waits for all, and answers whether they ended well.
    Finish(i32),
}

/// Becomes `nobody`. With `reader`, it keeps the right to read, for a server installed under root's home.
#[cfg(target_os = "linux")]
fn step_down(id: u32, reader: bool) -> std::io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const DAC_READ_SEARCH: u32 = 2;

    /// The nearest that a container's usual capabilities offer.
    const DAC_OVERRIDE: u32 = 1;
    const NO_SETUID_FIXUP: libc::c_ulong = 4;

    // SAFETY: the calls take plain numbers, and sets with the layout that the kernel documents.
    let done = unsafe {
        let keep = |capability: u32| {
            let bit = 1u32 << capability;
            let raise = libc::PR_CAP_AMBIENT_RAISE as libc::c_ulong;
            let number = libc::c_ulong::from(capability);
            libc::syscall(
                libc::SYS_capset,
                [VERSION_3, 0].as_ptr(),
                [bit, bit, bit, 0, 0, 0].as_ptr(),
            ) == 0
                && libc::prctl(libc::PR_CAP_AMBIENT, raise, number, 0usize, 0usize) == 0
        };
        (!reader || libc::prctl(libc::PR_SET_SECUREBITS, NO_SETUID_FIXUP) == 0)
            && libc::setgroups(0, std::ptr::null()) == 0
            && libc::setgid(id) == 0
            && libc::setuid(id) == 0
            && (!reader || keep(DAC_READ_SEARCH) || keep(DAC_OVERRIDE))
    };

    if done {
        Ok(())
    } else {
        Err(std::io::Error::last_os_error())
    }
}

#[cfg(not(target_os = "linux"))]
fn step_down(_: u32, _: bool) -> std::io::Result<()> {
    Err(std::io::Error::other("run dyno as an ordinary user"))
}

fn spawn(launch: &Launch, folder: &Path) -> Result<Child> {
    let log = File::options()
        .create(true)
        .append(true)
        .open(folder.join("log"))?;
    let closed = |path: &Path| {
        path.metadata()
            .is_ok_and(|file| file.permissions().mode() & 0o001 == 0)
    };

    let paths = [
        &*launch.program.canonicalize()?,
        &launch.program,
        &launch.installation,
        folder.parent().unwrap_or(folder),
    ]
    .map(Path::to_owned);
    let reader = paths.iter().flat_map(|path| path.ancestors()).any(closed);
    let memory = launch.memory;
    let installation = File::open(&launch.installation)?;
    let mut command = Command::new(&launch.program);
    command
        .args(&launch.arguments)
        .current_dir(folder)
        .env_clear();
    command
        .envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C"), ("TZ", "UTC")])
        .env("HOME", folder);
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log);

    let before_exec = move || {
        // SAFETY: the guard opens far fewer descriptors than this one's number, so it is free.
        unsafe { process::hand_down(installation.as_raw_fd(), INSTALLATION) }?;
        if let Some(most) = memory {
            process::limit(process::Resource::Data, most)?;
        }
        if let Some(id) = account() {
            step_down(id, reader)?;
        }
        process::die_with_parent()
    };

    // SAFETY: this process has one thread, so its child may do anything before the exec.
    unsafe { command.pre_exec(before_exec) };

    command
        .spawn()
        .with_context(|| format!("cannot run {}", launch.program.display()))
}

fn signal(children: &mut [Child], number: i32) {
    for child in children {
        if matches!(child.try_wait(), Ok(None)) {
            // SAFETY: the pid is an unreaped child's.
            unsafe { libc::kill(child.id() as i32, number) };
        }
    }
}

/// Whether dyno has closed the pipe, after waiting a moment for that.
fn abandoned() -> bool {
    let mut input = libc::pollfd {
        fd: 0,
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: one descriptor is passed.
    unsafe { libc::poll(&mut input, 1, 10) > 0 }
}

fn running(children: &mut [Child]) -> usize {
    children
        .iter_mut()
        .filter_map(|child| child.try_wait().ok())
        .filter(Option::is_none)
        .count()
}

fn obey(order: Order, children: &mut Vec<Child>, folder: &Path) -> Result<bool> {
    match order {
        Order::Start(launch) => children.push(spawn(&launch, folder)?),
        Order::Look => return Ok(running(children) == children.len()),
        Order::Finish(number) => {
            signal(children, number);
            while running(children) > 0 {
                anyhow::ensure!(!abandoned(), "dyno has gone");
            }
            return Ok(children
                .drain(..)
                .all(|mut child| child.wait().is_ok_and(|status| status.success())));
        }
    }

    Ok(true)
}

pub fn serve() -> Result<()> {
    process::adopt_orphans()?;
    let folder = tempfile::Builder::new()
        .prefix("dyno-db-")
        .permissions(std::fs::Permissions::from_mode(0o700))
        .tempdir()?;
    make_folder(folder.path(), true)?;

    let mut children = Vec::new();
    let mut out = std::io::stdout();
    writeln!(out, "{}", serde_json::to_string(folder.path())?)?;
    for order in std::io::stdin()
        .lines()
        .map_while(|line| serde_json::from_str(&line.ok()?).ok())
    {
        let answer =
            obey(order, &mut children, folder.path()).map_err(|error| format!("{error:#}"));
        let _ = writeln!(out, "{}", serde_json::json!(answer));
    }

    // On SIGQUIT, PostgreSQL ends at once and frees its shared memory, which a kill would leave behind.
    signal(&mut children, libc::SIGQUIT);
    let begun = Instant::now();
    while running(&mut children) > 0 && begun.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(Duration::from_millis(5));
    }

    signal(&mut children, libc::SIGKILL);
    process::kill_descendants();
    Ok(())
}

pub struct Guard {
    child: Child,
    answers: BufReader<ChildStdout>,
    /// It belongs to the servers' account.
    pub folder: PathBuf,
}

impl Guard {
    pub fn new() -> Result<Guard> {
        let mut child = process::helper(GUARD_COMMAND)?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().context("no pipe")?);
        let mut guard = Guard {
            child,
            answers,
            folder: PathBuf::new(),
        };
        guard.folder = guard
            .hear()
            .context("cannot make a folder for the server; check TMPDIR")?;
        Ok(guard)
    }

    fn hear<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line)
            .ok()
            .context("the server's guard has ended")
    }

    fn order(&mut self, order: &Order) -> Result<bool> {
        writeln!(
            self.child.stdin.as_mut().context("no pipe")?,
            "{}",
            serde_json::to_string(order)?
        )?;
        self.hear::<Result<bool, String>>()?
            .map_err(|why| anyhow!(why))
    }

    pub fn start(&mut self, launch: Launch) -> Result<()> {
        self.order(&Order::Start(launch)).map(drop)
    }

    /// Signal 0 only waits. The answer is whether all ended with status 0.
    pub fn finish(&mut self, signal: i32) -> Result<bool> {
        self.order(&Order::Finish(signal))
    }

    /// What the servers last complained of.
    pub fn complaint(&self) -> String {
        let log =
            String::from_utf8_lossy(&std::fs::read(self.folder.join("log")).unwrap_or_default())
                .into_owned();
        let grave = |line: &&str| {
            ["FATAL", "ERROR", "error", "Exception"]
                .iter()
                .any(|sign| line.contains(sign))
        };

        log.lines()
            .rfind(grave)
            .map_or_else(|| text::ending(&log, 300), |line| text::excerpt(line, 300))
    }

    /// Tries `connect` until it works, a server dies, or patience ends.
    pub fn await_ready<T>(
        &mut self,
        patience: Duration,
        mut connect: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let begun = Instant::now();
        loop {
            match connect() {
                Ok(ready) => return Ok(ready),
                Err(_) if !self.order(&Order::Look)? => bail!("it stopped: {}", self.complaint()),
                Err(error) if begun.elapsed() > patience => {
                    bail!("it did not answer in {} s: {error:#}", patience.as_secs())
                }
                Err(_) => std::thread::sleep(
                    (begun.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_secs(1)),
                ),
            }
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes the guard's input first.
        let _ = self.child.wait();
    }
}
