//! Confinement by bubblewrap: namespaces in which only the named folders exist.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{SYSTEM, Step};
use crate::process;

/// The command up to the program's own name.
pub fn command(step: &Step, scratch: &Path) -> Result<Command> {
    let mut command = Command::new(process::on_path("bwrap").context("bwrap is not on the PATH")?);
    command.args([
        "--unshare-all",
        "--die-with-parent",
        "--cap-drop",
        "ALL",
        "--hostname",
        "sandbox",
    ]);

    // Under root, the files of /proc that set up the kernel would be writable.
    command.args(["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]);
    for shared in ["/tmp", "/dev/shm"] {
        command.arg("--bind").arg(scratch.join("tmp")).arg(shared);
    }

    for path in SYSTEM
        .iter()
        .map(Path::new)
        .chain(step.readable.iter().map(|path| &**path))
    {
        command.arg("--ro-bind-try").args([path, path]);
    }

    for path in step.writable.iter().map(|path| &**path).chain([scratch]) {
        command.arg("--bind").args([path, path]);
    }

    command
        .args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir"])
        .arg(scratch)
        .arg("--");
    Ok(command)
}
