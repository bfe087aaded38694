//! `dyno pack`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde_json::json;

use super::Status;
use super::flags::{self, Flags, Permissions};
use super::output::{Output, say};
use crate::folder::{self, Run};
use crate::pack::{Files, Pack, built_in_names, export, import, new};
use crate::plan::options::typed;
use crate::report::markdown::{Page, row};
use crate::score::Rig;
use crate::text::{count, join, tell};
use crate::{digest, report, score};

#[derive(clap::Subcommand)]
pub enum Command {
    /// The built-in packs
    List {
        #[command(flatten)]
        output: Output,
    },
    /// Write a small working pack, or a copy of another
    New {
        dir: PathBuf,
        /// The pack to copy
        #[arg(long, value_name = "PACK")]
        from: Option<String>,
    },
    /// See that references pass and rejects do not; needs no model
    Check {
        /// [default: every built-in pack that needs no toolchain or server]
        #[arg(value_name = "PACK")]
        packs: Vec<String>,
        #[command(flatten)]
        checking: Checking,
    },
    /// Lock the hashes, so that an edit needs a new version
    Freeze {
        pack: String,
        #[command(flatten)]
        checking: Checking,
    },
    /// Turn a table of past work into a pack: CSV, TSV, xlsx, JSON or JSON Lines
    Import {
        file: PathBuf,
        /// The new pack's folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// [default: number or json if every answer is one, else exact]
        #[arg(long, value_name = "KIND", value_parser = import::CHECKS)]
        check: Option<String>,
        /// [default: prompt, question, input or problem]
        #[arg(long, value_name = "NAME")]
        prompt_column: Option<String>,
        /// [default: expected, answer, target, output or label]
        #[arg(long, value_name = "NAME")]
        expected_column: Option<String>,
        /// [default: id]
        #[arg(long, value_name = "NAME")]
        id_column: Option<String>,
        /// The table's encoding, such as windows-1252 or gbk [default: UTF-8, or what a byte order mark says]
        #[arg(long, value_name = "LABEL", value_parser = crate::input::encoding_named)]
        encoding: Option<&'static encoding_rs::Encoding>,
    },
    /// One archive of a pack and its latest results, unless something in it looks private
    Export {
        pack: String,
        /// [default: NAME-VERSION.tar.gz]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Replace what looks private, instead of stopping
        #[arg(long)]
        redact: bool,
        /// The run whose results go in [default: the newest of this pack under ./runs]
        #[arg(long, value_name = "RUN")]
        run: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Checking {
    #[command(flatten)]
    flags: Flags<{ flags::CHECK }>,
    #[command(flatten)]
    permissions: Permissions,
}

impl Checking {
    fn rig(&self, pack: &Pack, offline: bool) -> Result<Rig> {
        Rig::open(&[(pack, pack.cases.iter().collect())], typed(&self.flags.0)?, &self.permissions.access(offline))
    }
}

fn open(name: &str) -> Result<Pack> {
    Pack::open(name, Path::new(""))
}

/// Prints what is wrong with the pack's own examples, and says whether it is sound.
fn check(pack: &Pack, rig: &Rig) -> Result<bool> {
    let faults = |case: &crate::pack::Case| {
        score::audit(rig.bench(pack), &case.checks)
            .into_iter()
            .map(|fault| format!("{}: {fault}", pack.files.show(&format!("checks/{}.toml", case.id))))
            .collect::<Vec<_>>()
    };
    let problems: Vec<String> = pack.cases.par_iter().flat_map_iter(faults).collect();
    let bare = pack.cases.iter().filter(|case| case.checks.reference.is_none()).count();
    if bare > 0 {
        crate::text::warn(format_args!(
            "{}: {} with no `reference`, so nothing shows that a right reply passes",
            pack.name,
            count(bare, "case")
        ));
    }
    problems.iter().try_for_each(say)?;
    say(format_args!(
        "{} {}: {}, {}",
        pack.name,
        pack.version,
        count(pack.cases.len(), "case"),
        count(problems.len(), "problem")
    ))?;
    Ok(problems.is_empty())
}

/// The results of this very version of the pack, written again with no prices and no other pack.
fn results(pack: &Pack, chosen: Option<PathBuf>) -> Result<Option<String>> {
    let began = |path: &Path| {
        folder::read_manifest(path)
            .ok()
            .filter(|manifest| manifest.packs.iter().any(|other| other.hash == pack.hash))?
            .created
            .parse::<jiff::Timestamp>()
            .ok()
    };
    if let Some(path) = &chosen {
        ensure!(began(path).is_some(), "{} is no run of this version of {}", path.display(), pack.name);
    }
    let runs = std::fs::read_dir("runs").into_iter().flatten().flatten().map(|entry| entry.path());
    let Some(path) = chosen.or_else(|| {
        Some(
            runs.filter(|path| path.join("RESULTS.md").exists())
                .filter_map(|path| Some((began(&path)?, path)))
                .max()?
                .1,
        )
    }) else {
        tell("note: no run of this version was found under ./runs, so the archive has no results; name one with --run");
        return pack.files.has("RESULTS.md").then(|| pack.files.peek("RESULTS.md")).transpose();
    };
    let mut run = Run::read(&path)?;
    run.setup.manifest.prices = None;
    run.setup.packs.retain(|other| other.hash == pack.hash);
    for reply in run.state.replies.values_mut() {
        if let crate::record::Answer::Given(completion) = &mut reply.answer {
            completion.reported_cost = None;
        }
    }
    Ok(Some(format!("# Results\n\n{}", report::results(&[run])?.render(false))))
}

fn created(pack: &Pack, dir: &Path, detail: &str) -> Result<()> {
    say(format_args!("{}: {}{detail}", dir.display(), count(pack.cases.len(), "case")))?;
    tell(format_args!("Edit it, then: dyno pack check {0} && dyno run {0}", dir.display()));
    Ok(())
}

impl Command {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        match self {
            Command::List { output } => {
                let (packs, mut page) = (
                    built_in_names().map(|name| Pack::read(Files::built_in(name))).collect::<Result<Vec<_>>>()?,
                    Page::default(),
                );
                page.table(packs.iter().map(|pack| row!["pack" => pack.name, ">version" => pack.version, ">cases" => pack.cases.len(), "about" => pack.description]));
                let row = |pack: &Pack| json!({"name": pack.name, "version": pack.version, "hash": pack.hash, "cases": pack.cases.len(), "combined": pack.combined, "description": pack.description});
                output.format.print(
                    &page,
                    &packs.iter().filter_map(|pack| row(pack).as_object().cloned()).collect::<Vec<_>>(),
                )?;
            }
            Command::New { dir, from } => {
                created(&from.map_or_else(|| new::example(&dir), |name| new::copy(&open(&name)?, &dir))?, &dir, "")?
            }
            Command::Check { packs: names, checking } => {
                let mut packs = names.iter().map(|name| open(name)).collect::<Result<Vec<_>>>()?;
                if names.is_empty() {
                    packs = built_in_names().map(open).collect::<Result<_>>()?;
                    let plain = |pack: &Pack| pack.database.is_none() && pack.needs.is_empty();
                    say(format_args!(
                        "left out, unless named: {}",
                        join(packs.iter().filter(|pack| !plain(pack)).map(|pack| &pack.name), ", ")
                    ))?;
                    packs.retain(plain);
                }
                let sound =
                    packs.iter().map(|pack| check(pack, &checking.rig(pack, offline)?)).collect::<Result<Vec<_>>>()?;
                return Ok(if sound.contains(&false) { Status::GateNotMet } else { Status::Done });
            }
            Command::Freeze { pack, checking } => {
                let pack = open(&pack)?;
                if !check(&pack, &checking.rig(&pack, offline)?)? {
                    tell("not frozen: mend the problems first");
                    return Ok(Status::GateNotMet);
                }
                pack.freeze()?;
                say(format_args!("{} {} is frozen as {}", pack.name, pack.version, digest::short(&pack.hash)))?;
            }
            Command::Import { file, out, check, prompt_column, expected_column, id_column, encoding } => {
                let (pack, kind) = import::import(
                    &file,
                    &out,
                    &import::Choices {
                        prompt: prompt_column,
                        expected: expected_column,
                        id: id_column,
                        check,
                        encoding,
                    },
                )?;
                created(&pack, &out, &format!(", checked with `{kind}`"))?;
            }
            Command::Export { pack, out, redact, run } => {
                let pack = open(&pack)?;
                let out = out.unwrap_or_else(|| {
                    format!("{}.tar.gz", new::safe_name(&format!("{}-{}", pack.name, pack.version))).into()
                });
                export::export(&pack, results(&pack, run)?, redact, &out)?
                    .iter()
                    .for_each(|find| tell(format_args!("redacted {find}")));
                say(out.display())?;
            }
        }
        Ok(Status::Done)
    }
}
