//! Confinement without namespaces: Landlock for files, and seccomp for what Landlock leaves open.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};
use libc::*;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{SYSTEM, Step};

const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/urandom", "/dev/random"];

/// The network, other processes, and objects that would outlive the case.
const REFUSED: &[c_long] = &[
    SYS_socket,
    SYS_connect,
    SYS_bind,
    SYS_io_uring_setup,
    SYS_ptrace,
    SYS_process_vm_readv,
    SYS_process_vm_writev,
    SYS_pidfd_getfd,
    SYS_unshare,
    SYS_setns,
    SYS_bpf,
    SYS_perf_event_open,
    SYS_keyctl,
    SYS_add_key,
    SYS_request_key,
    SYS_shmget,
    SYS_shmat,
    SYS_shmctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_semget,
    SYS_semctl,
    SYS_semop,
    SYS_semtimedop,
    SYS_mq_open,
    SYS_mq_unlink,
    SYS_truncate,
    SYS_setpriority,
    SYS_ioprio_set,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
    // setxattrat, removexattrat and file_setattr, which have these numbers on every architecture.
    463,
    466,
    469,
];

/// Landlock does not guard a file's mode, owner or times, and a new process group would slip the kill.
/// Ordinary tools make these calls, so they succeed and do nothing.
const IGNORED: &[c_long] = &[
    SYS_setsid,
    SYS_setpgid,
    SYS_fchmod,
    SYS_fchmodat,
    // fchmodat2.
    452,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
];

#[cfg(target_arch = "x86_64")]
const IGNORED_HERE: &[c_long] = &[
    SYS_chmod,
    SYS_chown,
    SYS_lchown,
    SYS_utime,
    SYS_utimes,
    SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
const IGNORED_HERE: &[c_long] = &[];

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

fn when(conditions: &[(u8, SeccompCmpOp, u64)]) -> Result<Vec<SeccompRule>> {
    let condition = |(argument, test, value)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)
    };
    Ok(vec![SeccompRule::new(
        conditions
            .iter()
            .cloned()
            .map(condition)
            .collect::<Result<_, _>>()?,
    )?])
}

fn filter(mut rules: Rules, errno: c_int) -> Result<BpfProgram> {
    if cfg!(target_arch = "x86_64") {
        // The x32 interface has the same calls under other numbers.
        rules.extend(
            rules
                .clone()
                .into_iter()
                .map(|(call, rules)| (call | 0x4000_0000, rules)),
        );
    }

    let matched = SeccompAction::Errno(errno as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, matched, architecture)?.try_into()?)
}

fn filters(signals_are_scoped: bool) -> Result<[BpfProgram; 2]> {
    let always = |calls: &[c_long]| {
        calls
            .iter()
            .map(|&call| (call, Vec::new()))
            .collect::<Rules>()
    };
    let mut refused = always(REFUSED);

    // Of a pair of sockets, only the datagram kind can send to an address.
    refused.insert(SYS_socketpair, when(&[(1, MaskedEq(2), 2)])?);
    for call in [
        SYS_prlimit64,
        SYS_sched_setaffinity,
        SYS_sched_setscheduler,
        SYS_sched_setattr,
    ] {
        refused.insert(call, when(&[(0, Ne, 0)])?);
    }

    if !signals_are_scoped {
        refused.extend(always(&[
            SYS_tkill,
            SYS_rt_sigqueueinfo,
            SYS_rt_tgsigqueueinfo,
            SYS_pidfd_send_signal,
        ]));

        refused.insert(SYS_kill, when(&[(0, Ne, 0), (1, Ne, 0)])?);
        // Go's scheduler needs SIGURG, which other programs ignore.
        refused.insert(SYS_tgkill, when(&[(2, Ne, SIGURG as u64), (2, Ne, 0)])?);

        // F_SETOWN and F_SETOWN_EX, which aim a descriptor's signals at a process.
        refused.insert(
            SYS_fcntl,
            [when(&[(1, Eq, 8)])?, when(&[(1, Eq, 15)])?].concat(),
        );
    }

    Ok([
        filter(refused, EPERM)?,
        filter(always(&[IGNORED, IGNORED_HERE].concat()), 0)?,
    ])
}

/// Even root then has no capabilities, before or after an exec.
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    // SAFETY: the header and the two empty sets have the layout that the kernel documents.
    let status = unsafe { syscall(SYS_capset, [VERSION_3, 0].as_ptr(), [0u32; 6].as_ptr()) };
    if status == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

pub fn confine(command: &mut Command, step: &Step, scratch: &Path) -> Result<()> {
    ensure!(
        Path::new("/proc/thread-self/children").exists(),
        "this kernel does not list a process's children"
    );
    let required = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let signals_are_scoped = required().scope(Scope::Signal).is_ok();
    let readable = SYSTEM
        .iter()
        .map(Path::new)
        .chain(step.readable.iter().map(|path| &**path));
    let writable = DEVICES
        .iter()
        .map(Path::new)
        .chain(step.writable.iter().map(|path| &**path))
        .chain([scratch]);

    let ruleset = required()
        .handle_access(AccessFs::from_all(ABI::V3))
        .ok()
        .context("it needs Linux 6.2 or later, with Landlock turned on")?
        .set_compatibility(CompatLevel::BestEffort)
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V3)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(ABI::V3)))?;

    let mut ruleset = Some(ruleset);
    let filters = filters(signals_are_scoped)?;

    // SAFETY: the supervisor has one thread, so its child may allocate before the exec.
    unsafe {
        command.pre_exec(move || {
            ruleset
                .take()
                .ok_or(io::ErrorKind::Other)?
                .restrict_self()
                .map_err(io::Error::other)?;
            drop_capabilities()?;
            filters
                .iter()
                .try_for_each(|filter| seccompiler::apply_filter(filter).map_err(io::Error::other))
        });
    }

    Ok(())
}
