//! Flags made from the table of options, with llama.cpp's spellings.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::model::{Registry, STARTER};
use crate::plan::options::{self, Arity, Group, OPTIONS, Opt};
use crate::plan::{NEEDLE_GROUPS, RUN_GROUPS, SPEED_GROUPS};
use crate::record::Values;
use crate::score::Access;

/// llama-bench's flags that dyno cannot honour, and what to do instead.
const REFUSED: &[(&[&str], &str)] = &[
    (&["--numa", "-C", "--cpu-mask", "--cpu-strict"], "start dyno under numactl or taskset instead"),
    (&["--prio"], "start dyno under nice instead"),
    (&["--poll"], "this build's threads are OpenMP's, so set OMP_WAIT_POLICY instead"),
    (&["-embd", "--embeddings"], "dyno measures generation only"),
    (&["-rpc", "--rpc"], "this build has no RPC back end"),
    (&["-lzm", "--lazy-mode"], "llama.cpp's automatic mode is always used"),
    (&["-dio", "--direct-io"], "use -lm dio"),
    (&["-hff", "--hf-file"], "use -m hf:owner/repo:FILE"),
    (&["-hft", "--hf-token"], "set HF_TOKEN instead"),
];

fn long(key: &str) -> String {
    key.replace('_', "-")
}

/// Rewrites flags such as `-ngl`, which clap would read as three letters.
pub fn lengthen(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let (mut rewritten, mut literal) = (Vec::<OsString>::new(), false);
    for argument in arguments {
        let text = argument.to_string_lossy();
        let (flag, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        literal |= text == "--";
        let is_word = flag.len() > 2
            && flag.strip_prefix('-').is_some_and(|letters| letters.chars().all(|c| c.is_ascii_alphabetic()));
        let known = OPTIONS.iter().find(|opt| opt.aliases.contains(&flag)).map(|opt| long(opt.key));
        let name = match (REFUSED.iter().find(|(names, _)| names.contains(&flag)), flag) {
            _ if literal || rewritten.last().is_some_and(|last| last == "--stop") => None,
            (Some((_, instead)), _) => bail!("{flag} is not supported: {instead}"),
            (_, "-oe") => Some("output-err".to_owned()),
            (_, "-hf" | "-hfr") => Some("hf-repo".to_owned()),
            _ if is_word && known.is_none() => bail!("unknown flag {flag}; see --help"),
            _ => known.filter(|_| is_word),
        };
        rewritten.push(name.map_or_else(|| argument.clone(), |name| format!("--{name}{value}").into()));
    }
    Ok(rewritten)
}

pub const SWEEP: usize = 0;
pub const SPEED: usize = 1;
pub const NEEDLE: usize = 2;
pub const RUN: usize = 3;
pub const GATES: usize = 4;
pub const PROMPT: usize = 5;
pub const SCORE: usize = 6;
pub const CHECK: usize = 7;

const SETS: [&[Group]; 8] = {
    use Group::*;
    [
        &[Speed, Needle, Packs, Cases, Scoring, Gates, Trials, Prompt, Sampling, Sharing, Engine],
        SPEED_GROUPS,
        NEEDLE_GROUPS,
        RUN_GROUPS,
        &[Gates],
        &[Prompt],
        &[Cases, Scoring, Gates],
        &[Scoring],
    ]
};

/// The options of one of the sets above that were given.
pub struct Flags<const SET: usize>(pub Values);

fn argument(opt: &'static Opt, groups: &[Group]) -> Arg {
    // Where both are in reach, --parallel is the scheduler's.
    let aliases = if opt.key == "streams" && groups.contains(&Group::Sharing) { &[] } else { opt.aliases };
    let heading = match opt.group {
        Group::Engine => "Engine (a comma list makes an axis)",
        Group::Sampling | Group::Trials => "Sampling",
        Group::Sharing => "Scheduler",
        Group::Prompt => "Prompt",
        Group::Speed => "Speed (lists and ranges, such as 512-4096*2)",
        Group::Needle => "Needles",
        Group::Packs | Group::Cases | Group::Scoring | Group::Gates => "Packs",
    };
    let mut arg = Arg::new(opt.key)
        .long(&*long(opt.key).leak())
        .help(opt.help)
        .help_heading(heading)
        .value_name(if opt.arity == Arity::List { "LIST" } else { "VALUE" });
    for alias in aliases {
        arg = match alias.strip_prefix('-').map(|letters| letters.chars().collect::<Vec<_>>()).as_deref() {
            Some(&[letter]) => arg.short(letter),
            Some(_) => arg.help(format!("{alias}: {}", opt.help)),
            None if alias.starts_with("n_") || alias.starts_with("type_") => arg.alias(&*long(alias).leak()),
            None => arg.visible_alias(*alias),
        };
    }
    match (opt.arity, opt.key) {
        (Arity::Switch, _) | (_, "constrain") => arg
            .action(ArgAction::Append)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("1")
            .value_name("0|1"),
        _ => arg
            .action(ArgAction::Append)
            .allow_negative_numbers(true)
            .allow_hyphen_values(["stop", "n_gpu_layers"].contains(&opt.key)),
    }
}

impl<const SET: usize> clap::Args for Flags<SET> {
    fn augment_args(command: Command) -> Command {
        command.args(options::of_groups(SETS[SET]).map(|opt| argument(opt, SETS[SET])))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const SET: usize> clap::FromArgMatches for Flags<SET> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut values = Values::new();
        for opt in options::of_groups(SETS[SET]) {
            let Some(given) = matches.get_many::<String>(opt.key) else { continue };
            let given: Vec<String> = given.cloned().collect();
            // Of a flag that takes one value, the last counts.
            let kept = if matches!(opt.arity, Arity::One | Arity::Switch) { &given[given.len() - 1..] } else { &given };
            let short = opt
                .aliases
                .iter()
                .find(|alias| alias.starts_with('-'))
                .map(|alias| format!(" ({alias})"))
                .unwrap_or_default();
            let value = opt.read(kept).map_err(|error| {
                clap::Error::raw(
                    ErrorKind::InvalidValue,
                    crate::text::printable(&format!("--{}{short}: {error:#}", long(opt.key))),
                )
            })?;
            values.insert(opt.key.to_owned(), value);
        }
        Ok(Flags(values))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[derive(clap::Args)]
pub struct ModelsFile {
    /// A models.toml to add to the usual ones
    #[arg(long = "models", value_name = "FILE")]
    pub path: Option<PathBuf>,
}

impl ModelsFile {
    pub fn load(&self, beside: &Path) -> Result<Registry> {
        Registry::load(beside, self.path.as_deref())
    }
}

#[derive(clap::Args)]
pub struct Models {
    /// A name in models.toml, a GGUF, a model's folder, hf:owner/repo[:quant], or http://host/v1[#model]
    #[arg(short, long, value_name = "MODEL")]
    model: Vec<String>,
    #[arg(long, hide = true, value_delimiter = ',')]
    hf_repo: Vec<String>,
    #[command(flatten)]
    pub file: ModelsFile,
}

impl Models {
    /// A comma separates models, as in llama-bench, unless it is part of a file's name.
    pub fn named(&self) -> Vec<String> {
        let split = |text: &String| {
            if Path::new(text).exists() { vec![text.clone()] } else { text.split(',').map(str::to_owned).collect() }
        };
        self.model.iter().flat_map(split).chain(self.hf_repo.iter().map(|repo| format!("hf:{repo}"))).collect()
    }

    pub fn named_or_starter(&self) -> Vec<String> {
        Some(self.named()).filter(|names| !names.is_empty()).unwrap_or_else(|| vec![STARTER.to_owned()])
    }
}

/// What only the person at the command line may allow.
#[derive(clap::Args)]
pub struct Permissions {
    /// Where there is no sandbox, run a model's code with your own rights
    #[arg(long, help_heading = "Packs")]
    unconfined: bool,
    /// A scratch server to use: postgres://USER:PASSWORD@HOST:PORT, or cassandra://... [default: $DYNO_DATABASE]
    #[arg(long, value_name = "URL", help_heading = "Packs")]
    database: Vec<String>,
}

impl Permissions {
    pub fn access(&self, offline: bool) -> Access {
        let named = std::env::var("DYNO_DATABASE").unwrap_or_default();
        let databases = named.split_whitespace().map(str::to_owned).chain(self.database.clone()).collect();
        Access { offline, unconfined: self.unconfined, databases }
    }
}
