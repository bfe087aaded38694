//! Runs programs that cannot be trusted, and finds the toolchains that they need.

mod bubblewrap;
pub mod install;
#[cfg(target_os = "linux")]
mod landlock;
mod supervisor;
pub mod toolchain;
mod usage;

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use crate::words::words;
use crate::{process, text};
pub use supervisor::serve;

pub const SUPERVISOR_COMMAND: &str = "__sandbox";
/// Stands for the scratch folder in a step's arguments and environment.
pub const SCRATCH: &str = "{scratch}";

const MEMORY: u64 = 1 << 30;
const DISK: u64 = 256 << 20;
const OUTPUT: usize = 4 << 20;
/// Threads and processes together.
const TASKS: usize = 256;

/// The system's programs and libraries. Settings, home folders and the rest of `/usr` stay out of sight.
const SYSTEM: [&str; 14] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/share",
    "/nix/store",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/sys/devices/system/cpu",
];

words!(Mechanism { Bubblewrap = "bubblewrap", Landlock = "landlock", Unconfined = "unconfined" });
words!(Limit { Time = "timeout", Memory = "memory", Tasks = "processes", Disk = "disk", Output = "output" });

/// One program. File descriptor 3 is a channel of its own back to dyno.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Step {
    pub command: Vec<String>,
    pub input: String,
    /// Written before this step and removed after it.
    pub files: Vec<(String, String)>,
    pub environment: Vec<(String, String)>,
    pub readable: Vec<PathBuf>,
    /// Beside the scratch folder.
    pub writable: Vec<PathBuf>,
    /// CPU time and idle time. Waiting for a busy CPU does not count.
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
struct Assignment {
    mechanism: Mechanism,
    steps: Vec<Step>,
}

/// How the last step that ran ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ran {
    pub step: usize,
    /// None after a signal.
    pub status: Option<i32>,
    pub limit: Option<Limit>,
    /// The signal that ended it, if that is one that programs are stopped with and no crash raises.
    pub killed_by: Option<i32>,
    /// The start and the end of standard output and standard error.
    pub output: String,
    pub channel: String,
}

impl Ran {
    pub fn succeeded(&self) -> bool {
        self.status == Some(0) && self.limit.is_none()
    }
}

impl Limit {
    pub fn explain(self, seconds: f64) -> String {
        match self {
            Limit::Time => format!("the time limit of {seconds} s"),
            Limit::Memory => format!("the memory limit of {} MiB", MEMORY >> 20),
            Limit::Tasks => format!("the limit of {TASKS} processes and threads"),
            Limit::Disk => format!("the disk limit of {} MiB", DISK >> 20),
            Limit::Output => format!("the output limit of {} MiB", OUTPUT >> 20),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Sandbox {
    pub mechanism: Mechanism,
}

impl Sandbox {
    /// The first mechanism that works here, of those that `DYNO_SANDBOX` allows.
    pub fn find(may_go_unconfined: bool) -> Result<Sandbox> {
        let allowed: &[Mechanism] = match std::env::var("DYNO_SANDBOX").unwrap_or_default().as_str()
        {
            "" => &[Mechanism::Bubblewrap, Mechanism::Landlock],
            "bubblewrap" => &[Mechanism::Bubblewrap],
            "landlock" => &[Mechanism::Landlock],
            "none" => &[],
            other => bail!(
                "DYNO_SANDBOX is `{other}`; set it to bubblewrap, landlock or none, or unset it"
            ),
        };

        let mut reasons = Vec::new();
        for &mechanism in allowed {
            let command = ["/bin/sh", "-c", ":"].map(str::to_owned).into();
            match (Sandbox { mechanism }).run(vec![Step {
                command,
                seconds: 30.0,
                ..Step::default()
            }]) {
                Ok(ran) if ran.succeeded() => return Ok(Sandbox { mechanism }),
                Ok(ran) => {
                    reasons.push(format!("{mechanism}: {}", text::excerpt(&ran.output, 200)))
                }
                Err(error) => reasons.push(format!("{mechanism}: {error:#}")),
            }
        }

        let why = if reasons.is_empty() {
            "DYNO_SANDBOX is none".to_owned()
        } else {
            reasons.join("; ")
        };

        if !may_go_unconfined {
            bail!(
                "code cannot be confined here ({why}); install bubblewrap, or give --unconfined to let a model's code run with your own rights"
            );
        }

        text::warn("code runs unconfined, with your own rights");
        Ok(Sandbox {
            mechanism: Mechanism::Unconfined,
        })
    }

    /// Runs steps in one scratch folder, until one fails. An error is the harness's.
    pub fn run(self, steps: Vec<Step>) -> Result<Ran> {
        let mut child = process::helper(SUPERVISOR_COMMAND)?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start the sandbox")?;

        // The pipe stays open: its closing tells the supervisor that dyno has gone.
        let (mut input, mut output) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .context("no pipe")?;
        let mut answer = String::new();
        let job = serde_json::to_string(&Assignment {
            mechanism: self.mechanism,
            steps,
        })? + "\n";
        let talked = input
            .write_all(job.as_bytes())
            .and_then(|()| output.read_to_string(&mut answer));
        drop(input);

        let status = child.wait()?;
        let ran: Option<Result<Ran, String>> =
            talked.ok().and_then(|_| serde_json::from_str(&answer).ok());
        ran.with_context(|| format!("the sandbox's supervisor ended early ({status})"))?
            .map_err(|why| anyhow!(why))
    }
}
