//! A subject: one job of one model, under one combination of engine settings.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::journal::Journal;
use crate::digest;
use crate::engine::Workers;
use crate::folder::Setup;
use crate::generate::{Generator, Local, Prompter, Reader, Remote, SamplingRules, Update};
use crate::options::{EngineOptions, OptionSet, PromptOptions, SettingValues, SharingOptions};
use crate::plan::PlannedJob;
use crate::plan::combinations::{Combination, ModelSettings};
use crate::progress::Progress;
use crate::record::{
    EngineUse, Entry, Failure, Head, Identity, ModelRecord, Note, Order, PlanPosition, Rank, Source,
};

/// What all the subjects of a run have in common.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub setup: &'a Setup,
    pub journal: &'a Journal,
    pub workers: &'a Workers,
    pub offline: bool,
    pub earlier: Option<&'a super::Earlier>,
}

impl<'a> RunContext<'a> {
    pub fn base(&self) -> Option<&'a ModelRecord> {
        self.journal.read(|state| self.setup.base(state))
    }
}

/// A subject's rank at each level of the plan, by which a shard knows its own.
#[derive(Clone, Copy)]
pub(super) struct Ranks {
    pub model: Rank,
    pub job: Rank,
    pub combination: Rank,
}

/// The part of a progress bar that some work fills.
#[derive(Clone, Copy)]
pub struct ProgressSpan {
    pub start: f64,
    pub end: f64,
}

impl ProgressSpan {
    pub const WHOLE: ProgressSpan = ProgressSpan {
        start: 0.0,
        end: 1.0,
    };

    /// The place on the bar when this share of the work is done.
    pub fn at(self, share: f64) -> f64 {
        self.start + share * (self.end - self.start)
    }
}

#[derive(Clone)]
pub struct Subject<'a> {
    pub run: RunContext<'a>,
    pub job: &'a PlannedJob,
    pub model: &'a ModelRecord,
    /// None for an endpoint.
    pub identity: Option<Identity>,
    pub combination: Combination,
    pub position: PlanPosition,
    pub(super) ranks: Ranks,
}

impl<'a> Subject<'a> {
    /// A model that is no subject of the plan, doing some of this one's job.
    pub fn helper(&self, model: &'a ModelRecord, engine: EngineOptions) -> Subject<'a> {
        Subject {
            model,
            identity: model.identity.clone(),
            combination: Combination {
                engine,
                axes: SettingValues::default(),
            },
            ..self.clone()
        }
    }

    /// One of its job's sets of options.
    pub fn options<T: OptionSet>(&self) -> T {
        self.job.options.get()
    }

    /// `within` sorts a result among the subject's others.
    pub fn head(&self, id: String, within: &[u32]) -> Head {
        Head {
            id,
            reused: false,
            model: self.model.label.as_str().into(),
            axes: Arc::new(self.combination.axes.clone()),
            order: Order {
                subject: self.position,
                within: within.to_vec(),
            },
        }
    }

    /// Whether this run has the subject, or one `item` of its work. Only a shard lacks any.
    pub fn is_in_share(&self, item: Option<Rank>) -> bool {
        let Ranks {
            model,
            job,
            combination,
        } = self.ranks;
        let ranks: Vec<Rank> = [model, job, combination].into_iter().chain(item).collect();

        self.run
            .setup
            .manifest
            .shard
            .is_none_or(|shard| shard.owns(&ranks))
    }

    /// Names the model, its weights and template, and the settings that vary.
    pub fn key(&self) -> String {
        let hashes = self
            .identity
            .as_ref()
            .map(|identity| (&identity.weights_hash, &identity.template_hash));
        digest::id(&(&self.model.label, hashes, &self.combination.axes))
    }

    pub fn name(&self) -> String {
        format!("{}{}", self.model.label, self.combination.axes)
    }

    pub fn settings(&self) -> Result<ModelSettings> {
        self.run
            .setup
            .settings(&self.model.entry, &self.combination)
    }

    pub fn identity(&self) -> Result<&Identity> {
        self.identity
            .as_ref()
            .context("this job needs a local model")
    }

    pub fn sampling_rules(&self) -> Result<SamplingRules> {
        SamplingRules::new(&self.run.setup.manifest.defaults, self.identity.as_ref())
    }

    pub fn prompter(&self) -> Result<Prompter> {
        Prompter::open(
            &self.model.label,
            &self.model.entry,
            self.identity()?,
            &self.options(),
            self.run.workers,
        )
    }

    pub fn local(&self) -> Result<Local> {
        let identity = self.identity()?;
        let ModelSettings {
            settings,
            overridden,
        } = self.settings()?;

        if let (Some(asked), Some(trained)) = (settings.ctx_size, identity.trained_context)
            && asked > trained
        {
            self.note(format!(
                "-c {asked} is beyond the trained context of {trained} tokens"
            ))?;
        }
        let overridden = SettingValues::of(&overridden);
        if !overridden.is_empty() {
            self.note(format!("models.toml sets{overridden} on this back end"))?;
        }

        let sharing = self.options::<SharingOptions>().sharing();
        Local::open(
            self.model,
            identity,
            settings,
            sharing,
            &self.options(),
            self.run.workers,
        )
    }

    pub fn reader(&self) -> Result<Reader> {
        Reader::open(
            self.identity()?,
            self.settings()?.settings,
            self.options::<SharingOptions>().sharing(),
            self.run.workers,
        )
    }

    pub fn generator(&self) -> Result<Box<dyn Generator>> {
        Ok(match self.remote()? {
            Some(remote) => Box::new(remote),
            None => Box::new(self.local()?),
        })
    }

    /// None for a local model.
    pub fn remote(&self) -> Result<Option<Remote>> {
        let Source::Endpoint(endpoint) = &self.model.entry.source else {
            return Ok(None);
        };

        let max_thinking = self.options::<PromptOptions>().max_thinking();
        Remote::open(endpoint, &self.model.entry, max_thinking, self.run.offline).map(Some)
    }

    pub fn note(&self, text: String) -> Result<()> {
        let job = Some(self.job.format.name.clone());
        self.run.journal.announce(Note {
            model: self.model.label.clone(),
            job,
            text,
        })
    }

    /// Records that this subject could not do a pack, or the whole job.
    pub fn fail(&self, pack: Option<&str>, reason: String) -> Result<()> {
        let job = self.job.format.name.clone();
        let head = self.head(digest::id(&(self.key(), &job, pack, &reason)), &[u32::MAX]);

        let journal = self.run.journal;
        if journal.read(|state| {
            state
                .failures
                .iter()
                .any(|failure| failure.head.id == head.id)
        }) {
            return Ok(());
        }
        journal.append(Entry::Failure(Failure {
            head,
            job,
            pack: pack.map(str::to_owned),
            reason,
        }))
    }

    /// Deals with a generator's updates that are not answers.
    pub fn follow(
        &self,
        update: Update,
        progress: &mut Progress,
        span: ProgressSpan,
    ) -> Result<()> {
        match update {
            Update::Progress(share) => {
                progress.set(span.at(share));
                Ok(())
            }
            Update::Engine(done) => self.run.journal.append(Entry::Engine(Box::new(EngineUse {
                model: self.model.label.clone(),
                axes: self.combination.axes.clone(),
                job: self.job.format.name.clone(),
                settings: done.settings,
                wall_ns: done.wall_ns,
                decode_ns: done.decode_ns,
                traffic: done.traffic,
            }))),
            Update::Note(note) => self.note(note),
            Update::Answer { .. } => bail!("an answer went unheard"),
        }
    }
}
