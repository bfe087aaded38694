//! `dyno score`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::Status;
use super::flags::{self, Flags, ModelsFile, Permissions};
use super::output::{Ending, Output};
use crate::folder::{MANIFEST, Run, Setup};
use crate::generate::saved;
use crate::pack::{Files, Pack, Selection};
use crate::plan::Plan;
use crate::record::{Entry, Job, ModelEntry, ModelRecord, Source, Values};
use crate::run::{Journal, judging, prepare, rescore, scoring};
use crate::score::{Access, Rig};
use crate::{digest, text};

#[derive(clap::Args)]
pub struct Args {
    /// A pack, or a run folder to score again
    #[arg(value_name = "PACK|RUN")]
    target: String,
    /// One reply a line, as {"case": ID, "reply": TEXT}; or a run, to score its replies under this pack as a new run
    #[arg(value_name = "REPLIES.jsonl|RUN")]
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

/// Says which copy of each pack is used, since a user who has edited one expects the edit to count.
fn tell_of_copies(setup: &Setup, folder: &Path) {
    for (record, copy) in setup.manifest.packs.iter().zip(&setup.packs) {
        let hash = digest::short(&record.hash);
        text::tell(format_args!("scoring with the run's own copy of {} {} ({hash})", record.name, record.version));

        let (name, now) = match &record.origin {
            Some(origin) if origin.exists() => {
                (origin.display().to_string(), Files::in_folder(origin).and_then(Pack::read))
            }
            Some(_) => continue,
            None => (record.name.clone(), Pack::read(Files::built_in(&record.name))),
        };
        let changes = match now {
            Ok(pack) if pack.hash == record.hash => continue,
            Ok(pack) => pack.changes_from(&copy.file_hashes()),
            Err(error) => format!("{error:#}"),
        };
        let [name, folder] = [name, folder.display().to_string()].map(|word| text::quoted_for_shell(&word));
        text::warn(format_args!(
            "{} has changed since the run ({changes}), which does not count here; to use it: dyno score {name} {folder}",
            record.name
        ));
    }
}

struct Scoring {
    access: Access,
    judge: Option<ModelRecord>,
}

impl Scoring {
    fn settle(&self, setup: &Setup, rig: Rig, journal: &Journal, again: bool) -> Result<()> {
        scoring::score_journal(setup, &rig, journal, again)?;
        drop(rig);
        self.judge.iter().try_for_each(|judge| judging::run(setup, journal, judge, self.access.offline))
    }
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let here = Path::new("");
        let engage = |label: &String| judging::engage(label, here, &self.models.load(here)?, offline);
        let scoring =
            Scoring { access: self.permissions.access(offline), judge: self.judge.as_ref().map(engage).transpose()? };
        let Some(path) = &self.replies else { return self.score_again(&scoring) };

        self.out.as_deref().map(Journal::check_vacant).transpose()?;
        let pack = Pack::open(&self.target, here)?;
        let (mut setup, mut entries) = if path.is_dir() {
            ensure!(self.name.is_none(), "a run names its own models; leave out --name");
            rescore::under(pack, &self.target, &Run::read(path)?)?
        } else {
            self.adopt(pack, path)?
        };
        setup.apply_gates(&self.flags.0)?;
        setup.plan.override_with(&self.flags.0)?;

        let selection: Selection = setup.options(Job::Case)?;
        selection.check(&setup.packs)?;
        let pack = &setup.packs[0];
        let mut cases: indexmap::IndexMap<&str, _> = selection.cases(pack).map(|(case, _)| (&*case.id, case)).collect();
        entries.retain(|entry| !matches!(entry, Entry::Reply(reply) if !cases.contains_key(&*reply.case)));
        let answered: std::collections::HashSet<&str> = entries
            .iter()
            .filter_map(|entry| if let Entry::Reply(reply) = entry { Some(&*reply.case) } else { None })
            .collect();
        ensure!(!answered.is_empty(), "no reply is to a case that --case or --split chooses");
        cases.retain(|id, _| answered.contains(id));

        let rig = Rig::rehearsed(&[(pack, cases.into_values().collect())], setup.options(Job::Case)?, &scoring.access)?;
        let journal = Journal::create(self.out.as_deref(), &setup)?;
        let kept = entries.into_iter().try_for_each(|entry| journal.append(entry));
        let worked = kept.and_then(|()| scoring.settle(&setup, rig, &journal, false)).and_then(|()| journal.finish());
        Ok(Ending::of(self.output).conclude(setup, &journal, worked))
    }

    /// The setup and the first entries of a run of saved replies.
    fn adopt(&self, pack: Pack, path: &Path) -> Result<(Setup, Vec<Entry>)> {
        let label = self.name.as_deref().unwrap_or(Source::UNNAMED);
        let marks = match &self.name {
            Some(name) => self.models.load(Path::new(""))?.entries.remove(name).and_then(|entry| entry.marks),
            None => None,
        };
        let replies = scoring::adopt(&pack, label, saved::read(path, marks.as_ref())?)?;

        let mut plan = Plan {
            models: vec![label.to_owned()],
            packs: vec![self.target.clone()],
            jobs: vec![(Job::Case, Values::new())],
        };
        plan.override_with(&self.flags.0)?;
        let mut setup = prepare::setup(plan, vec![pack])?;
        let entry = ModelEntry { marks, ..ModelEntry::of(Source::Saved) };
        setup.manifest.models.push(ModelRecord { label: label.to_owned(), entry, identity: None });
        Ok((setup, replies.into_iter().map(Entry::Reply).collect()))
    }

    fn score_again(&self, scoring: &Scoring) -> Result<Status> {
        let folder = Path::new(&self.target);
        ensure!(
            folder.join(MANIFEST).exists(),
            "{} is not a run folder; to score a pack, give a file of replies or a run after it",
            self.target
        );
        let mut setup = Setup::read(folder)?;
        let journal = Journal::reopen(folder)?;
        if let Some(key) =
            ["max_turns", "db_scale", "case", "split"].into_iter().find(|key| self.flags.0.contains_key(*key))
        {
            return Err(anyhow!("--{} is fixed when a run begins; leave it out", key.replace('_', "-")));
        }
        setup.apply_gates(&self.flags.0)?;
        tell_of_copies(&setup, folder);

        // A judge only settles what is pending, so its machine needs none of the run's toolchains.
        let again = scoring.judge.is_none();
        let rig = journal.read(|state| scoring::rig_for(&setup, state, again, &scoring.access))?;
        let worked = scoring.settle(&setup, rig, &journal, again);
        Ok(Ending::of(self.output).conclude(setup, &journal, worked))
    }
}
