//! `dyno score`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Status;
use super::flags::{self, Flags};
use super::output::{Ending, Output};
use crate::folder::{MANIFEST, Setup};
use crate::generate::saved;
use crate::pack::Pack;
use crate::plan::Plan;
use crate::record::{Entry, Job, ModelEntry, ModelRecord, Source, Values};
use crate::run::{Journal, prepare, scoring};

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
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Flags<{ flags::GATES }>,
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let Some(path) = &self.replies else {
            let folder = Path::new(&self.target);
            ensure!(
                folder.join(MANIFEST).exists(),
                "{} is not a run folder; to score a pack, give a file of replies after it",
                self.target
            );
            let (mut setup, journal) = (Setup::read(folder)?, Journal::reopen(folder)?);
            setup.apply_gates(&self.flags.0)?;
            let worked = scoring::score_journal(&setup, &journal, true);
            return Ok(Ending::of(self.output).conclude(setup, &journal, worked));
        };
        self.out.as_deref().map(Journal::check_vacant).transpose()?;
        let (pack, label) = (Pack::open(&self.target, Path::new(""))?, "saved");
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
        let journal = Journal::create(self.out.as_deref(), &setup)?;
        let kept = replies.into_iter().try_for_each(|reply| journal.append(Entry::Reply(reply)));
        let worked =
            kept.and_then(|()| scoring::score_journal(&setup, &journal, false)).and_then(|()| journal.finish());
        Ok(Ending::of(self.output).conclude(setup, &journal, worked))
    }
}
