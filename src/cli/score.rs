//! `dyno score`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::Status;
use super::ending::Ending;
use super::flags::{Given, ModelsFile, Permissions, Takes};
use super::output::Output;
use crate::folder::{MANIFEST, Setup};
use crate::generate::saved;
use crate::jobs::cases::rescore::{self, Rescoring};
use crate::jobs::cases::scoring::{self, Which};
use crate::jobs::cases::{CaseOptions, FORMAT, GateOptions, Selection, judging};
use crate::options::Options;
use crate::pack::{Files, Pack};
use crate::plan::Plan;
use crate::record::{ModelEntry, ModelRecord, Source};
use crate::run::{Journal, prepare};
use crate::score::{Access, Rig, ScoringOptions};
use crate::{digest, jobs, text};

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
    flags: Given<Args>,
    /// The model that marks the rubrics that are pending
    #[arg(long, value_name = "MODEL")]
    judge: Option<String>,
    #[command(flatten)]
    models: ModelsFile,
    #[command(flatten)]
    permissions: Permissions,
}

impl Takes for Args {
    fn sets() -> Options {
        Options::default()
            .with::<CaseOptions>()
            .with::<ScoringOptions>()
            .with::<GateOptions>()
    }
}

/// Says which copy of each pack is used, since a user who has edited one expects the edit to count.
fn tell_of_copies(setup: &Setup, folder: &Path) {
    for (record, copy) in setup.manifest.packs.iter().zip(&setup.packs) {
        let hash = digest::short(&record.hash);
        text::tell(format_args!(
            "scoring with the run's own copy of {} {} ({hash})",
            record.name, record.version
        ));

        let (name, now) = match &record.origin {
            Some(origin) if origin.exists() => (
                origin.display().to_string(),
                Files::in_folder(origin).and_then(Pack::read),
            ),
            Some(_) => continue,
            None => (
                record.name.clone(),
                Pack::read(Files::built_in(&record.name)),
            ),
        };

        let changes = match now {
            Ok(pack) if pack.hash == record.hash => continue,
            Ok(pack) => pack.changes_from(&copy.file_hashes()),
            Err(error) => format!("{error:#}"),
        };
        let [name, folder] =
            [name, folder.display().to_string()].map(|word| text::quoted_for_shell(&word));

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
    fn settle(&self, setup: &Setup, rig: Rig, journal: &Journal, which: Which) -> Result<()> {
        scoring::score_journal(setup, &rig, journal, which)?;
        drop(rig);
        self.judge
            .iter()
            .try_for_each(|judge| judging::run(setup, journal, judge, self.access.offline))
    }
}

/// Keeps the replies to the chosen cases, and opens a rig for those.
fn narrow(rescoring: &mut Rescoring, access: &Access) -> Result<Rig> {
    let setup = &rescoring.setup;
    let pack = &setup.packs[0];
    let selection = Selection::of(setup);
    selection.check(&[pack])?;

    let mut cases: Vec<_> = selection.cases(pack).map(|chosen| chosen.case).collect();
    let chosen: HashSet<&str> = cases.iter().map(|case| &*case.id).collect();
    rescoring
        .replies
        .retain(|reply| chosen.contains(&*reply.case));
    ensure!(
        !rescoring.replies.is_empty(),
        "no reply is to a case that --case or --split chooses"
    );

    let answered: HashSet<&str> = rescoring.replies.iter().map(|reply| &*reply.case).collect();
    cases.retain(|case| answered.contains(&*case.id));
    Rig::rehearsed(&[(pack, cases)], &setup.plan.options(&FORMAT), access)
}

impl Args {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let here = Path::new("");
        let engage =
            |label: &String| judging::engage(label, here, &self.models.load(here)?, offline);
        let judge = self.judge.as_ref().map(engage).transpose()?;
        let scoring = Scoring {
            access: self.permissions.access(offline),
            judge,
        };

        match &self.replies {
            Some(path) => self.score_as_new_run(path, &scoring),
            None => self.score_again(&scoring),
        }
    }

    fn score_as_new_run(&self, path: &Path, scoring: &Scoring) -> Result<Status> {
        self.out.as_deref().map(Journal::check_vacant).transpose()?;
        let pack = Pack::open(&self.target, Path::new(""))?;
        let mut rescoring = if path.is_dir() {
            ensure!(
                self.name.is_none(),
                "a run names its own models; leave out --name"
            );
            rescore::under(pack, &self.target, &jobs::read_run(path)?)?
        } else {
            self.adopt(pack, path)?
        };

        self.flags
            .0
            .get::<GateOptions>()
            .apply_to(&mut rescoring.setup)?;
        rescoring.setup.plan.override_with(&self.flags.0)?;
        let rig = narrow(&mut rescoring, &scoring.access)?;

        let journal = Journal::create(self.out.as_deref(), &rescoring.setup, &jobs::formats())?;
        let worked = rescoring
            .fill(&journal)
            .and_then(|()| scoring.settle(&rescoring.setup, rig, &journal, Which::Unscored))
            .and_then(|()| journal.finish());
        Ok(Ending::of(self.output).conclude(rescoring.setup, &journal, worked))
    }

    /// A run of saved replies.
    fn adopt(&self, pack: Pack, path: &Path) -> Result<Rescoring> {
        let label = self.name.as_deref().unwrap_or(Source::UNNAMED);
        let marks = match &self.name {
            Some(name) => self
                .models
                .load(Path::new(""))?
                .entries
                .remove(name)
                .and_then(|entry| entry.marks),
            None => None,
        };
        let replies = scoring::adopt(&pack, label, saved::read(path, marks.as_ref())?)?;

        let plan = Plan {
            models: vec![label.to_owned()],
            ..Plan::of_one_job(&FORMAT, vec![self.target.clone()])
        };
        let mut setup = prepare::setup(plan, vec![pack])?;
        let entry = ModelEntry {
            marks,
            ..ModelEntry::of(Source::Saved)
        };
        setup.manifest.models.push(ModelRecord {
            is_left_out: false,
            drafts: Default::default(),
            label: label.to_owned(),
            entry,
            identity: None,
        });

        Ok(Rescoring {
            setup,
            replies,
            gradings: Vec::new(),
            entries: Vec::new(),
        })
    }

    fn refuse_fixed_options(&self) -> Result<()> {
        let cases: CaseOptions = self.flags.0.get();
        let scoring: ScoringOptions = self.flags.0.get();
        let fixed = [
            ("--max-turns", scoring.max_turns.is_some()),
            ("--db-scale", scoring.db_scale.is_some()),
            ("--case", cases.case.is_some()),
            ("--limit", cases.limit.is_some()),
            ("--split", cases.split.is_some()),
        ];

        match fixed.into_iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => bail!("{flag} is fixed when a run begins; leave it out"),
            None => Ok(()),
        }
    }

    fn score_again(&self, scoring: &Scoring) -> Result<Status> {
        let folder = Path::new(&self.target);
        ensure!(
            folder.join(MANIFEST).exists(),
            "{} is not a run folder; to score a pack, give a file of replies or a run after it",
            self.target
        );
        let mut setup = Setup::read(folder, &jobs::formats())?;
        let journal = Journal::reopen(folder, &jobs::formats())?;

        self.refuse_fixed_options()?;
        self.flags.0.get::<GateOptions>().apply_to(&mut setup)?;
        setup.plan.override_with(&self.flags.0)?;
        tell_of_copies(&setup, folder);

        // A judge only settles what is pending, so its machine needs none of the run's toolchains.
        let which = if scoring.judge.is_some() {
            Which::Unscored
        } else {
            Which::All
        };
        let rig = scoring::rig_for(&setup, &journal, which, &scoring.access)?;
        let worked = scoring.settle(&setup, rig, &journal, which);
        Ok(Ending::of(self.output).conclude(setup, &journal, worked))
    }
}
