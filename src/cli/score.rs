//! `dyno score`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::Status;
use super::flags::{self, Flags, ModelsFile, Permissions};
use super::output::{Ending, Output};
use crate::folder::{MANIFEST, Setup};
use crate::generate::saved;
use crate::pack::Pack;
use crate::plan::Plan;
use crate::record::{Entry, Job, ModelEntry, ModelRecord, Source, Values};
use crate::run::{Journal, judging, prepare, scoring};
use crate::score::Rig;

#[derive(clap::Args)]
pub struct Args {
    /// A pack, or a run folder to score again
    #[arg(value_name = "PACK|RUN")]
    target: String,
    /// One reply a line: {"case": ID, "reply": TEXT}
    #[arg(value_name = "REPLIES.jsonl")]
    replies: Option<PathBuf>,
    /// The run folder [default: runs/<timestamp>]
    #[arg(long, value_name = "DIR", requires = "replies")]
    out: Option<PathBuf>,
    /// The model that wrote the replies; a report joins runs of one name [default: saved]
    #[arg(long, value_name = "NAME", requires = "replies", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags<{ flags::SCORE }>,
    /// The model that marks the rubrics that are pending
    #[arg(long, value_name = "MODEL")]
    judge: Option<String>,
    #[command(flatten)]
    models: ModelsFile,
    #[command(flatten)]
    permissions: Permissions,
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let (access, here) = (self.permissions.access(offline), Path::new(""));
        let judge = self
            .judge
            .as_ref()
            .map(|label| judging::engage(label, here, &self.models.load(here)?, offline))
            .transpose()?;
        let settle = |setup: &Setup, rig: Rig, journal: &Journal, again: bool| {
            scoring::score_journal(setup, &rig, journal, again)?;
            drop(rig);
            judge.iter().try_for_each(|judge| judging::run(setup, journal, judge, offline))
        };
        let Some(path) = &self.replies else {
            let folder = Path::new(&self.target);
            ensure!(
                folder.join(MANIFEST).exists(),
                "{} is not a run folder; to score a pack, give a file of replies after it",
                self.target
            );
            let (mut setup, journal) = (Setup::read(folder)?, Journal::reopen(folder)?);
            let fixed = ["max_turns", "db_scale"].into_iter().find(|key| self.flags.0.contains_key(*key));
            fixed.map_or(Ok(()), |key| {
                Err(anyhow!("--{} is fixed when a run begins; leave it out", key.replace('_', "-")))
            })?;
            setup.apply_gates(&self.flags.0)?;
            // A judge only settles what is pending, so its machine needs none of the run's toolchains.
            let rig = journal.read(|state| scoring::rig_for(&setup, state, judge.is_none(), &access))?;
            let worked = settle(&setup, rig, &journal, judge.is_none());
            return Ok(Ending::of(self.output).conclude(setup, &journal, worked));
        };
        self.out.as_deref().map(Journal::check_vacant).transpose()?;
        let (pack, label) = (Pack::open(&self.target, Path::new(""))?, self.name.as_deref().unwrap_or(Source::UNNAMED));
        let replies = scoring::adopt(&pack, label, saved::read(path)?)?;
        let mut plan =
            Plan { models: vec![label.to_owned()], packs: vec![self.target], jobs: vec![(Job::Case, Values::new())] };
        plan.override_with(&self.flags.0)?;
        let mut setup = prepare::setup(plan, vec![pack])?;
        setup.manifest.models.push(ModelRecord {
            label: label.to_owned(),
            entry: ModelEntry::of(Source::Saved),
            identity: None,
        });
        let (answered, pack): (HashSet<&str>, _) =
            (replies.iter().map(|reply| &*reply.case).collect(), &setup.packs[0]);
        let cases = pack.cases.iter().filter(|case| answered.contains(&*case.id)).collect();
        let rig = Rig::rehearsed(&[(pack, cases)], setup.options(Job::Case)?, &access)?;
        let journal = Journal::create(self.out.as_deref(), &setup)?;
        let kept = replies.into_iter().try_for_each(|reply| journal.append(Entry::Reply(reply)));
        let worked = kept.and_then(|()| settle(&setup, rig, &journal, false)).and_then(|()| journal.finish());
        Ok(Ending::of(self.output).conclude(setup, &journal, worked))
    }
}
