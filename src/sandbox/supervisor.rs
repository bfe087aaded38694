//! The process that watches one job: it enforces the limits, and cleans up however dyno ends.

use std::io::{PipeReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::usage::{self, Clock};
use super::{
    Assignment, DISK, Limit, MEMORY, Mechanism, OUTPUT, Ran, SCRATCH, Step, TASKS, bubblewrap,
};
use crate::process::{self, Resource};

const TICK: Duration = Duration::from_millis(10);
const DISK_TICK: Duration = Duration::from_millis(100);
/// This much of the output is kept from its start, and as much from its end.
const KEPT: usize = 4096;
/// The descriptor on which a test harness reports.
const CHANNEL: i32 = 3;

pub fn serve() -> Result<()> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    process::adopt_orphans()?;
    let ran = run(&serde_json::from_str(&line)?).map_err(|error| format!("{error:#}"));
    // With dyno gone, no one is left to tell.
    let _ = serde_json::to_writer(std::io::stdout().lock(), &ran);
    Ok(())
}

fn run(job: &Assignment) -> Result<Ran> {
    // The outer folder is out of the program's reach, so it cannot swap the scratch folder for a link.
    let outer = tempfile::Builder::new()
        .prefix("dyno-")
        .tempdir()
        .context("cannot make a scratch folder")?;
    let scratch = outer.path().canonicalize()?.join("work");
    let mut ran = Ok(Ran::default());

    for (index, step) in job.steps.iter().enumerate() {
        ran = run_step(job.mechanism, step, &scratch).map(|ran| Ran { step: index, ..ran });
        if !ran.as_ref().is_ok_and(Ran::succeeded) {
            break;
        }
    }

    if std::fs::remove_dir_all(&scratch).is_err() {
        unlock(&scratch);
    }

    ran
}

/// Lets folders that a program has locked be removed.
fn unlock(folder: &Path) {
    let _ = std::fs::set_permissions(folder, std::fs::Permissions::from_mode(0o700));
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .for_each(|entry| unlock(&entry.path()));
}

fn run_step(mechanism: Mechanism, step: &Step, scratch: &Path) -> Result<Ran> {
    std::fs::create_dir_all(scratch.join("tmp"))?;
    for (name, text) in &step.files {
        let path = scratch.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(scratch))?;
        std::fs::write(&path, text)
            .context("cannot write to the scratch folder; free some space")?;
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755))?;
    }

    // What has been read from a pipe is gone. A file could be read again, through /proc, by the model's code.
    let (input, mut to_input) = std::io::pipe()?;
    let (mut child, pipes) = start(mechanism, step, scratch, input)?;
    let text = step.input.clone();
    std::thread::spawn(move || to_input.write_all(text.as_bytes()));

    let ran = watch(&mut child, pipes, step, scratch);

    // SAFETY: the group is that of the child, which made a session of its own.
    unsafe { libc::kill(-(child.id() as i32), libc::SIGKILL) };
    process::kill_descendants();
    step.files
        .iter()
        .for_each(|(name, _)| drop(std::fs::remove_file(scratch.join(name))));
    ran
}

/// Runs in the child, before its program. A limit that cannot be set stops it.
fn isolate() -> std::io::Result<()> {
    // A session of its own has no terminal to type into.
    // SAFETY: the call has no arguments, and changes only this process.
    process::checked(unsafe { libc::setsid() })?;
    process::die_with_parent()?;

    // Backstops for what could happen between two looks.
    process::limit(Resource::Data, 4 * MEMORY)?;
    process::limit(Resource::FileSize, DISK + 1)?;
    process::limit(Resource::CoreDump, 0)?;

    // Descriptors that dyno inherited are not the program's to use.
    for descriptor in CHANNEL + 1..1024 {
        // SAFETY: it only sets a flag, and fails harmlessly where the descriptor is not open.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

fn start(
    mechanism: Mechanism,
    step: &Step,
    scratch: &Path,
    input: PipeReader,
) -> Result<(Child, [PipeReader; 2])> {
    let filled = |text: &str| text.replace(SCRATCH, &scratch.to_string_lossy());
    let mut command = match mechanism {
        Mechanism::Bubblewrap => bubblewrap::command(step, scratch)?,
        _ => Command::new(filled(
            step.command.first().context("the command is empty")?,
        )),
    };

    command.args(
        step.command
            .iter()
            .skip(usize::from(mechanism != Mechanism::Bubblewrap))
            .map(|word| filled(word)),
    );

    command.env_clear().envs([
        ("PATH", "/usr/bin:/bin"),
        ("LC_ALL", "C.UTF-8"),
        ("TZ", "UTC"),
    ]);
    command
        .env("HOME", scratch)
        .env("TMPDIR", scratch.join("tmp"));
    command.envs(
        step.environment
            .iter()
            .map(|(name, value)| (name, filled(value))),
    );

    let (output, to_output) = std::io::pipe()?;
    let (channel, to_channel) = std::io::pipe()?;
    command
        .current_dir(scratch)
        .stdin(input)
        .stdout(to_output.try_clone()?)
        .stderr(to_output);

    let channel_end = to_channel.as_raw_fd();

    // SAFETY: `isolate` makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(isolate) };
    if mechanism == Mechanism::Landlock {
        #[cfg(target_os = "linux")]
        super::landlock::confine(&mut command, step, scratch)?;
        #[cfg(not(target_os = "linux"))]
        bail!("it needs Linux");
    }

    // It comes last, since the channel's number may be in use until then.
    // SAFETY: nothing in the child uses that descriptor between this and the exec.
    let open_channel = move || unsafe { process::hand_down(channel_end, CHANNEL) };
    // SAFETY: it makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(open_channel) };

    let child = command
        .spawn()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    Ok((child, [output, channel]))
}

/// Waits up to `wait` for output, and says whether any pipe had news.
fn listen(pipes: &mut [(Option<PipeReader>, Vec<u8>); 2], wait: Duration) -> Result<bool> {
    let descriptor = |index: usize| pipes[index].0.as_ref().map_or(-1, AsRawFd::as_raw_fd);
    let mut polled = [descriptor(0), descriptor(1), 0].map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });

    // SAFETY: the array is passed with its true length.
    let ready = unsafe { libc::poll(polled.as_mut_ptr(), 3, wait.as_millis() as i32) };
    if polled[2].revents != 0 {
        bail!("dyno has gone");
    }

    for ((pipe, heard), _) in pipes
        .iter_mut()
        .zip(polled)
        .filter(|(_, polled)| polled.revents != 0)
    {
        let mut buffer = [0; 1 << 16];
        match pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer))? {
            0 => *pipe = None,
            count => heard.extend(&buffer[..count]),
        }
    }

    Ok(ready > 0)
}

/// bubblewrap and shells report a child's signal as a status of 128 more.
fn stopping_signal(status: ExitStatus) -> Option<i32> {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    signal.filter(|signal| {
        [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGHUP].contains(signal)
    })
}

fn watch(child: &mut Child, pipes: [PipeReader; 2], step: &Step, scratch: &Path) -> Result<Ran> {
    let mut pipes = pipes.map(|pipe| (Some(pipe), Vec::new()));
    let mut clock = Clock::start();
    let mut looked = Instant::now();
    let mut weighed = Instant::now();
    let flooded = |pipes: &[(_, Vec<u8>); 2]| pipes.iter().any(|(_, heard)| heard.len() > OUTPUT);

    let (status, limit) = loop {
        let closed = pipes.iter().all(|(pipe, _)| pipe.is_none());
        listen(&mut pipes, if closed { TICK / 10 } else { TICK })?;
        if let Some(status) = child.try_wait()? {
            while !flooded(&pipes) && listen(&mut pipes, Duration::ZERO)? {}
            let full = !status.success() && usage::disk(scratch, &[]) > DISK;
            break (Some(status), full.then_some(Limit::Disk));
        }
        if flooded(&pipes) {
            break (None, Some(Limit::Output));
        }
        if looked.elapsed() < TICK {
            continue;
        }
        let tree = usage::descendants();
        looked = Instant::now();
        let weigh = weighed.elapsed() >= DISK_TICK;
        let exceeded = [
            (Limit::Tasks, tree.tasks > TASKS),
            (Limit::Memory, tree.resident > MEMORY),
            (
                Limit::Disk,
                weigh && usage::disk(scratch, &tree.pids) > DISK,
            ),
            (Limit::Time, clock.charge(&tree) > step.seconds),
        ];
        if let Some((limit, _)) = exceeded.into_iter().find(|(_, exceeded)| *exceeded) {
            break (None, Some(limit));
        }
        weighed = if weigh { looked } else { weighed };
        ensure!(
            !clock.is_starved(step.seconds),
            "the machine is too busy to run code; try again when it is quieter"
        );
    };

    let [(_, mut output), (_, channel)] = pipes;
    if output.len() > 2 * KEPT {
        output.splice(KEPT..output.len() - KEPT, "\n…\n".bytes());
    }

    let text = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes).replace(&format!("{}/", scratch.display()), "")
    };
    let killed_by = status.filter(|_| limit.is_none()).and_then(stopping_signal);

    Ok(Ran {
        step: 0,
        status: status.and_then(|status| status.code()),
        limit,
        killed_by,
        output: text(&output),
        channel: text(&channel),
    })
}
