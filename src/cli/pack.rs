//! `dyno pack`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde_json::json;

use super::Status;
use super::flags::{Given, Permissions, Takes};
use super::output::{Output, say};
use crate::check::Unfairness;
use crate::folder::{self, RESULTS};
use crate::jobs::cases::CaseResults;
use crate::jobs::{self, object};
use crate::options::Options;
use crate::pack::import::Recipe;
use crate::pack::{Files, Pack, built_in_names, export, new};
use crate::page::{Field, Page, Prose, Row};
use crate::record::Answer;
use crate::render::{markdown, pages};
use crate::score::{Rig, ScoringOptions};
use crate::summary::Report;
use crate::text::{count, join, tell};
use crate::{digest, score};

#[derive(clap::Subcommand)]
pub enum Command {
    /// The built-in packs, and the benchmarks that can be imported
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
        /// Folders or names [default: every built-in pack that needs no toolchain or server]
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
    /// Turn a table of past work, or a benchmark's file, into a pack
    Import(super::import::Args),
    /// One archive of a pack and its latest results, unless something in it looks private
    Export {
        pack: String,
        /// The archive to write [default: NAME-VERSION.tar.gz]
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
    flags: Given<Checking>,
    #[command(flatten)]
    permissions: Permissions,
}

impl Takes for Checking {
    fn sets() -> Options {
        Options::default().with::<ScoringOptions>()
    }
}

impl Checking {
    fn rig(&self, pack: &Pack, offline: bool) -> Result<Rig> {
        Rig::open(
            &[(pack, pack.cases.iter().collect())],
            &self.flags.0.get(),
            &self.permissions.access(offline),
        )
    }
}

fn open(name: &str) -> Result<Pack> {
    Pack::open(name, Path::new(""))
}

/// Those that no reply could fairly pass. It warns of the ones that only look so.
fn unfair_cases(pack: &Pack) -> Vec<String> {
    const MOST_WARNINGS: usize = 10;

    let mut certain = Vec::new();
    let mut likely = Vec::new();
    for (case, unfairness) in pack.unfair_cases() {
        let place = pack.files.show(&format!("cases/{}.md", case.id));
        match unfairness {
            Unfairness::Certain(reason) => {
                certain.push(format!("{place}: no reply could fairly pass: {reason}"))
            }
            Unfairness::Likely(reason) => {
                likely.push(format!("{place}: it may be unfair: {reason}"))
            }
        }
    }

    likely
        .iter()
        .take(MOST_WARNINGS)
        .for_each(crate::text::warn);
    if likely.len() > MOST_WARNINGS {
        crate::text::warn(format_args!(
            "{} more may be unfair",
            likely.len() - MOST_WARNINGS
        ));
    }
    certain
}

/// Prints what is wrong with the pack's own examples, and says whether it is sound.
fn check(pack: &Pack, rig: &Rig) -> Result<bool> {
    let faults = |case: &crate::pack::Case| {
        score::audit(rig.bench(pack), case)
            .into_iter()
            .map(|fault| {
                format!(
                    "{}: {fault}",
                    pack.files.show(&format!("checks/{}.toml", case.id))
                )
            })
            .collect::<Vec<_>>()
    };

    let mut problems: Vec<String> = pack.cases.par_iter().flat_map_iter(faults).collect();
    problems.extend(unfair_cases(pack));

    let bare = pack
        .cases
        .iter()
        .filter(|case| case.checks.reference.is_none())
        .count();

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

/// When a run of this very version of the pack began; None for any other folder.
fn began(pack: &Pack, run: &Path) -> Option<jiff::Timestamp> {
    let manifest = folder::read_manifest(run).ok()?;
    manifest
        .packs
        .iter()
        .find(|other| other.hash == pack.hash)?;
    manifest.created.parse().ok()
}

fn newest_run(pack: &Pack) -> Option<PathBuf> {
    let runs = std::fs::read_dir("runs")
        .ok()?
        .flatten()
        .map(|entry| entry.path());
    let reported = runs.filter(|path| path.join(RESULTS).exists());
    reported
        .filter_map(|path| Some((began(pack, &path)?, path)))
        .max()
        .map(|(_, path)| path)
}

/// The results of this version of the pack, written again with no prices and no other pack.
fn results(pack: &Pack, chosen: Option<PathBuf>) -> Result<Option<String>> {
    if let Some(path) = &chosen {
        ensure!(
            began(pack, path).is_some(),
            "{} is no run of this version of {}",
            path.display(),
            pack.name
        );
    }
    let Some(path) = chosen.or_else(|| newest_run(pack)) else {
        tell(
            "note: no run of this version was found under ./runs, so the archive has no results; name one with --run",
        );
        return pack
            .files
            .has(RESULTS)
            .then(|| pack.files.peek(RESULTS))
            .transpose();
    };

    let mut run = jobs::read_run(&path)?;
    run.setup.manifest.prices = None;
    // Its tables quote replies, which may be to other packs.
    *run.state.results_mut() = jobs::kld::KldResults::default();
    run.setup.packs.retain(|other| other.hash == pack.hash);
    for reply in run.state.results_mut::<CaseResults>().replies.values_mut() {
        if let Answer::Given(completion) = &mut reply.answer {
            completion.reported_cost = None;
        }
    }

    let page = pages::report::details(&Report::of(&[run.into()]));
    Ok(Some(format!("# Results\n\n{}", markdown::text(&page))))
}

fn created(pack: &Pack, dir: &Path) -> Result<()> {
    say(format_args!(
        "{}: {}",
        dir.display(),
        count(pack.cases.len(), "case")
    ))?;
    tell(format_args!(
        "Edit it, then: dyno pack check {0} && dyno run {0}",
        dir.display()
    ));
    Ok(())
}

fn list(output: Output) -> Result<()> {
    let packs = built_in_names()
        .map(|name| Pack::read(Files::built_in(name)))
        .collect::<Result<Vec<_>>>()?;

    let mut page = Page::default();
    page.table(packs.iter().map(|pack| {
        Row::new()
            .left("pack", &pack.name)
            .right("version", &pack.version)
            .right("cases", Field::count(pack.cases.len()))
            .left("about", &pack.description)
    }));

    page.paragraph(
        Prose::from("These benchmarks become packs with ")
            .code("dyno pack import DATA --out DIR")
            .plain("."),
    );
    page.table(Recipe::built_in()?.iter().map(|recipe| {
        Row::new()
            .left("recipe", &recipe.name)
            .left("about", &recipe.about)
            .left("data", recipe.data.as_deref().unwrap_or_default())
    }));

    let row = |pack: &Pack| {
        object(&json!({
            "name": pack.name,
            "version": pack.version,
            "hash": pack.hash,
            "cases": pack.cases.len(),
            "combined": pack.combined,
            "description": pack.description,
        }))
    };
    output
        .format
        .print(&page, &Vec::from_iter(packs.iter().map(row)))
}

/// The built-in packs that need no toolchain or server.
fn plain_packs() -> Result<Vec<Pack>> {
    let all = built_in_names().map(open).collect::<Result<Vec<_>>>()?;
    let (plain, others): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|pack| pack.database.is_none() && pack.needs.is_empty());

    say(format_args!(
        "left out, unless named: {}",
        join(others.iter().map(|pack| &pack.name), ", ")
    ))?;
    Ok(plain)
}

fn check_all(names: &[String], checking: &Checking, offline: bool) -> Result<Status> {
    let packs = if names.is_empty() {
        plain_packs()?
    } else {
        names.iter().map(|name| open(name)).collect::<Result<_>>()?
    };

    let mut status = Status::Done;
    for pack in &packs {
        if !check(pack, &checking.rig(pack, offline)?)? {
            status = Status::GateNotMet;
        }
    }
    Ok(status)
}

fn freeze(pack: &Pack, checking: &Checking, offline: bool) -> Result<Status> {
    if !check(pack, &checking.rig(pack, offline)?)? {
        tell("not frozen: mend the problems first");
        return Ok(Status::GateNotMet);
    }

    pack.freeze()?;
    say(format_args!(
        "{} {} is frozen as {}",
        pack.name,
        pack.version,
        digest::short(&pack.hash)
    ))?;
    Ok(Status::Done)
}

fn export(pack: &Pack, out: Option<PathBuf>, redact: bool, run: Option<PathBuf>) -> Result<()> {
    let name = new::safe_name(&format!("{}-{}", pack.name, pack.version));
    let out = out.unwrap_or_else(|| format!("{name}.tar.gz").into());

    for find in export::export(pack, results(pack, run)?, redact, &out)? {
        tell(format_args!("redacted {find}"));
    }
    say(out.display())
}

impl Command {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        match self {
            Command::List { output } => list(output)?,
            Command::New { dir, from: None } => created(&new::example(&dir)?, &dir)?,
            Command::New {
                dir,
                from: Some(name),
            } => created(&new::copy(&open(&name)?, &dir)?, &dir)?,
            Command::Check { packs, checking } => return check_all(&packs, &checking, offline),
            Command::Freeze { pack, checking } => return freeze(&open(&pack)?, &checking, offline),
            Command::Import(import) => import.run(offline)?,
            Command::Export {
                pack,
                out,
                redact,
                run,
            } => export(&open(&pack)?, out, redact, run)?,
        }

        Ok(Status::Done)
    }
}
