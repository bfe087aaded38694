//! Carries a plan out. Each job does only what the journal lacks, so a new run and a resumed one are the same.

mod cases;
mod cells;
mod dialogues;
pub mod dry;
mod journal;
pub mod judging;
pub mod merge;
mod needles;
pub mod prepare;
mod reply_key;
pub mod rescore;
pub mod resources;
pub mod scoring;
mod speed;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::folder::Setup;
use crate::generate::{Generator, Local, PromptOptions, Remote, SamplingRules, Update};
use crate::pack::Selection;
use crate::plan::axes::{self, Combination};
use crate::progress::Progress;
use crate::record::{EngineUse, Entry, Failure, Head, Identity, Job, ModelRecord, Note, Settings, Source, Values};
use crate::{digest, machine, model, text};
pub use journal::{Journal, stop_on_signals};
pub use prepare::Prepared;

/// One job of one model, under one combination of engine settings.
struct Subject<'a> {
    setup: &'a Setup,
    prepared: &'a Prepared,
    journal: &'a Journal,
    job: Job,
    model: &'a ModelRecord,
    /// None for an endpoint.
    identity: Option<Identity>,
    combination: Combination,
    /// The start of its results' order.
    place: [u32; 3],
    /// Its model, job and combination, each with their number, by which a shard knows its own.
    stretch: [(usize, usize); 3],
    offline: bool,
}

impl Subject<'_> {
    fn head(&self, id: String, order: &[u32]) -> Head {
        Head {
            id,
            model: self.model.label.as_str().into(),
            axes: Arc::new(self.combination.axes.clone()),
            order: [&self.place, order].concat(),
        }
    }

    /// The cases that this run has of the subject's, by their pack and index; None when it has them all. They
    /// are dealt out in the order of their prompts, so that those with one preamble stay together.
    fn cases_in_share(&self) -> Result<Option<HashSet<(&str, u32)>>> {
        let Some(shard) = self.setup.manifest.shard else { return Ok(None) };
        let (selection, mut all): (Selection, _) = (self.setup.options(Job::Case)?, Vec::new());
        for pack in &self.setup.packs {
            let mut own: Vec<_> = selection.cases(pack).collect();
            own.sort_by_cached_key(|(case, _)| (case.system.clone(), case.prompt(None)));
            all.extend(own.into_iter().map(|(_, index)| (pack.name.as_str(), index)));
        }
        let owns = |rank: usize| shard.owns(&[self.stretch.as_slice(), &[(rank, all.len())]].concat());
        Ok(Some((0..all.len()).filter(|&rank| owns(rank)).map(|rank| all[rank]).collect()))
    }

    /// A speed job and a needle sweep are never split.
    fn has_share(&self) -> Result<bool> {
        Ok(match self.job {
            Job::Case => self.cases_in_share()?.is_none_or(|cases| !cases.is_empty()),
            _ => self.setup.manifest.shard.is_none_or(|shard| shard.owns(&self.stretch)),
        })
    }

    /// Names the model, its weights and template, and the settings that vary.
    fn key(&self) -> String {
        let hashes = self.identity.as_ref().map(|identity| (&identity.weights_hash, &identity.template_hash));
        digest::id(&(&self.model.label, hashes, &self.combination.axes))
    }

    fn name(&self) -> String {
        let axes = self.combination.axes.iter().map(|(key, value)| format!(" {key}={}", text::plain(value)));
        format!("{}{}", self.model.label, axes.collect::<String>())
    }

    fn settings(&self) -> Result<(Settings, Values)> {
        let mut entry = self.model.entry.clone();
        if self.setup.manifest.defaults.uses_efficiency_cores {
            entry.engine.entry("threads").or_insert_with(|| machine::usable_cores().into());
        }
        axes::settings(&entry, &self.combination, &self.setup.manifest.devices)
    }

    fn identity(&self) -> Result<&Identity> {
        self.identity.as_ref().ok_or_else(|| anyhow::anyhow!("this job needs a local model"))
    }

    fn sampling_rules(&self) -> Result<SamplingRules> {
        SamplingRules::new(&self.setup.manifest.defaults, self.identity.as_ref())
    }

    fn local(&self) -> Result<Local> {
        let (identity, (settings, special)) = (self.identity()?, self.settings()?);
        if let Some((asked, trained)) =
            settings.ctx_size.zip(identity.trained_context).filter(|(asked, trained)| asked > trained)
        {
            self.note(format!("-c {asked} is beyond the trained context of {trained} tokens"))?;
        }
        if !special.is_empty() {
            self.note(format!("models.toml sets {} on this back end", serde_json::Value::from(special)))?;
        }
        Local::open(
            &self.model.label,
            &self.model.entry,
            identity,
            settings,
            self.setup.options(self.job)?,
            &self.setup.options(self.job)?,
            &self.prepared.workers,
        )
    }

    fn generator(&self) -> Result<Box<dyn Generator>> {
        Ok(match &self.model.entry.source {
            Source::Endpoint(endpoint) => {
                let options: PromptOptions = self.setup.options(self.job)?;
                Box::new(Remote::open(endpoint, &self.model.entry, options.max_thinking, self.offline)?)
            }
            _ => Box::new(self.local()?),
        })
    }

    fn note(&self, text: String) -> Result<()> {
        record_note(self.journal, Note { model: self.model.label.clone(), job: self.job, text })
    }

    /// Records that this subject could not do a pack, or the whole job.
    fn fail(&self, pack: Option<&str>, reason: String) -> Result<()> {
        let head = self.head(digest::id(&(self.key(), self.job, pack, &reason)), &[u32::MAX]);
        if self.journal.read(|state| state.failures.iter().any(|failure| failure.head.id == head.id)) {
            return Ok(());
        }
        self.journal.append(Entry::Failure(Failure { head, job: self.job, pack: pack.map(str::to_owned), reason }))
    }

    /// Deals with the updates that are not answers. `span` is the part of the bar that the call fills.
    fn follow(&self, update: Update, progress: &mut Progress, span: (f64, f64)) -> Result<()> {
        match update {
            Update::Progress(share) => progress.set(span.0 + share * (span.1 - span.0)),
            Update::Engine(done) => {
                let (model, axes) = (self.model.label.clone(), self.combination.axes.clone());
                self.journal.append(Entry::Engine(Box::new(EngineUse {
                    model,
                    axes,
                    job: self.job,
                    settings: done.settings,
                    wall_ns: done.wall_ns,
                    decode_ns: done.decode_ns,
                    traffic: done.traffic,
                })))?;
            }
            Update::Note(note) => self.note(note)?,
            Update::Answer { .. } => bail!("an answer went unheard"),
        }
        Ok(())
    }
}

fn record_note(journal: &Journal, note: Note) -> Result<()> {
    if journal.read(|state| state.notes.contains(&note)) {
        return Ok(());
    }
    text::tell(format_args!("note: {}: {}", note.model, note.text));
    journal.append(Entry::Note(note))
}

/// Puts a model's subjects with one placement of its weights together, so that they are loaded once for all.
fn group_by_placement(subjects: &mut [Subject]) {
    let mut placements = indexmap::IndexSet::new();
    let mut rank = |subject: &Subject| {
        let offload = subject.settings().ok().map(|(settings, _)| digest::id(&settings.offload.unfitted()));
        placements.insert_full((subject.place[0], offload)).0
    };
    let ranks: HashMap<[u32; 3], usize> = subjects.iter().map(|subject| (subject.place, rank(subject))).collect();
    subjects.sort_by_key(|subject| ranks[&subject.place]);
}

/// Every subject that can run. A model that cannot gets one failure for each job.
fn subjects<'a>(prepared: &'a Prepared, journal: &'a Journal, offline: bool) -> Result<Vec<Subject<'a>>> {
    let setup = &prepared.setup;
    let mut subjects = Vec::new();
    if setup.manifest.replies_from.is_some() {
        return Ok(subjects);
    }
    for (model, number) in
        setup.manifest.models.iter().zip(0..).filter(|(model, _)| !matches!(model.entry.source, Source::Saved))
    {
        let identity = journal.read(|state| setup.identity(state, &model.label).cloned());
        for (position, (job, values)) in setup.plan.jobs.iter().enumerate() {
            let mut values = values.clone();
            // A local model that could not be had is still cut up as on the machines that have it.
            if matches!(model.entry.source, Source::Endpoint(_)) {
                values.clear();
            } else if *job == Job::Speed && setup.options::<crate::speed::Options>(*job)?.tune {
                // The search goes through these lists itself.
                crate::speed::tune::candidates(&Values::new(), 1, 1, 1)
                    .iter()
                    .for_each(|(key, _)| drop(values.shift_remove(*key)));
            }
            let mut combinations = axes::combinations(&values, &setup.manifest.devices)?;
            let count = combinations.len();
            if identity.is_none() {
                combinations.iter_mut().for_each(|combination| combination.axes.clear());
            }
            for (combination, index) in combinations.into_iter().zip(0..) {
                let subject = Subject {
                    setup,
                    prepared,
                    journal,
                    job: *job,
                    model,
                    identity: identity.clone(),
                    combination,
                    place: [number, *job as u32, index],
                    stretch: [
                        (number as usize, setup.manifest.models.len()),
                        (position, setup.plan.jobs.len()),
                        (index as usize, count),
                    ],
                    offline,
                };
                match prepared.problems.get(&model.label) {
                    _ if !subject.has_share()? => {}
                    Some(problem) => subject.fail(None, problem.clone())?,
                    None if identity.is_none() && *job != Job::Case => {
                        subject.note(format!("an endpoint cannot do the {job} job, so it was left out"))?
                    }
                    None => subjects.push(subject),
                }
            }
        }
    }
    Ok(subjects)
}

/// Does whatever the journal lacks. An error is one of the journal's: a model's are recorded in it.
pub fn execute(prepared: &Prepared, journal: &Journal, offline: bool) -> Result<()> {
    scoring::score_journal(&prepared.setup, &prepared.rig, journal, false)?;
    let mut subjects = subjects(prepared, journal, offline)?;
    group_by_placement(&mut subjects);
    // Levels that a template rejects are reported before any weights load.
    subjects.iter().filter(|subject| subject.job == Job::Case).try_for_each(cells::announce_rejections)?;
    for subject in &subjects {
        if subject.identity.is_none() {
            // An endpoint may be a server on this machine, which needs the memory.
            prepared.workers.close();
        }
        let outcome =
            subject.identity.as_ref().map_or(Ok(()), model::insist_on_generator).and_then(|()| match subject.job {
                // Even an idle server takes CPU time.
                Job::Speed => {
                    prepared.rig.rest();
                    speed::run(subject)
                }
                Job::Needle => needles::run(subject, prepared.filler()?),
                Job::Case => cases::run(subject),
            });
        if let Err(error) = outcome {
            journal.insist_on_health()?;
            subject.fail(None, format!("{error:#}"))?;
        }
    }
    prepared.workers.close();
    prepared.rig.rest();
    prepared
        .setup
        .manifest
        .judge
        .iter()
        .try_for_each(|judge| judging::run(&prepared.setup, journal, judge, offline))?;
    journal.finish()
}
