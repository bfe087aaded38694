//! llama.cpp's spellings of flags, with one dash before a word.

use std::collections::HashSet;
use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use clap::Command;

/// llama-bench's flags that dyno cannot honour, and what to do instead.
const REFUSED: &[(&[&str], &str)] = &[
    (
        &["--numa", "-C", "--cpu-mask", "--cpu-strict"],
        "start dyno under numactl or taskset instead",
    ),
    (&["--prio"], "start dyno under nice instead"),
    (
        &["--poll"],
        "this build's threads are OpenMP's, so set OMP_WAIT_POLICY instead",
    ),
    (&["-embd", "--embeddings"], "dyno measures generation only"),
    (&["-rpc", "--rpc"], "this build has no RPC back end"),
    (
        &["-lzm", "--lazy-mode"],
        "llama.cpp's automatic mode is always used",
    ),
    (&["-dio", "--direct-io"], "use -lm dio"),
    (&["-hff", "--hf-file"], "use -m hf:owner/repo:FILE"),
    (&["-hft", "--hf-token"], "set HF_TOKEN instead"),
];

/// The long names of every subcommand's flags, and their aliases.
fn long_names(command: &Command) -> HashSet<&str> {
    let flags = command.get_subcommands().flat_map(Command::get_arguments);
    flags
        .flat_map(|flag| {
            flag.get_all_aliases()
                .unwrap_or_default()
                .into_iter()
                .chain(flag.get_long())
        })
        .collect()
}

/// The word of a flag such as `-ngl`, which clap would read as three letters.
fn word_after_one_dash(flag: &str) -> Option<&str> {
    flag.strip_prefix('-')
        .filter(|word| word.len() > 1 && word.chars().all(|c| c.is_ascii_alphabetic()))
}

/// Gives such flags their second dash.
pub fn lengthen(command: &Command, arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let known = long_names(command);
    let mut rewritten: Vec<OsString> = Vec::new();
    let mut flags_have_ended = false;

    for argument in arguments {
        flags_have_ended |= argument == "--";
        if flags_have_ended || rewritten.last().is_some_and(|last| last == "--stop") {
            rewritten.push(argument);
            continue;
        }

        let text = argument.to_string_lossy();
        let flag = text.split('=').next().unwrap_or_default();
        if let Some((_, instead)) = REFUSED.iter().find(|(names, _)| names.contains(&flag)) {
            bail!("{flag} is not supported: {instead}");
        }

        let mut lengthened = OsString::new();
        if let Some(word) = word_after_one_dash(flag) {
            ensure!(known.contains(word), "unknown flag {flag}; see --help");
            lengthened.push("-");
        }
        lengthened.push(&argument);
        rewritten.push(lengthened);
    }

    Ok(rewritten)
}
