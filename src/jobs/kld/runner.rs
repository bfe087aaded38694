//! Has the base make its reference, and then each candidate read it.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::base::Base;
use super::earlier::Earlier;
use super::options::KldOptions;
use super::passages::{self, add, unread};
use super::results::{
    Candidate, KldEntry, KldResults, Pace, Passage, Reader, Source, VocabularyId,
};
use super::sources::{Material, PlannedSource};
use crate::engine::protocol::{self, Reference};
use crate::options::{ReuseOptions, SettingValues, Settings, unusual_reply_settings};
use crate::progress::Load;
use crate::record::Entry;
use crate::run::{Forecast, RunContext, Runner, Subject, Turn};
use crate::{digest, model};

/// A dry run takes a reply to be no longer than this.
const FORECAST_REPLY: u32 = 4096;

pub struct KldRunner {
    pub planned: Vec<PlannedSource>,
}

fn base_of<'a>(subject: &Subject<'a>) -> Option<Base<'a>> {
    let record = subject.run.base()?;
    let engine = subject
        .options::<KldOptions>()
        .engine_of_base(subject.options());
    Some(Base::new(subject.helper(record, engine)))
}

fn earlier_run(subject: &Subject) -> Result<Option<Earlier>> {
    let from = subject.options::<ReuseOptions>().from;
    from.map_or(Ok(None), |folder| Earlier::read(&folder.0))
}

/// Refuses a candidate that cannot read the base's tokens.
fn vocabulary_of(subject: &Subject, base: Option<&VocabularyId>) -> Result<VocabularyId> {
    model::insist_on_generator(subject.identity()?)?;
    let own = passages::vocabulary_of(&mut subject.reader()?)?;

    if let Some((base, record)) = base.zip(subject.run.base()) {
        let difference = match own.size == base.size {
            true => "the same number of tokens, but other ones".to_owned(),
            false => format!("{} tokens against {}", own.size, base.size),
        };
        ensure!(
            own == *base,
            "{} has another vocabulary than the base {} ({difference}), so their predictions cannot be compared; \
             use quantizations of one model, or compare scores with `dyno run`",
            subject.model.label,
            record.label
        );
    }
    Ok(own)
}

fn candidate(subject: &Subject, vocabulary: &VocabularyId) -> Result<Candidate> {
    let manifest = &subject.run.setup.manifest;
    let settings = subject.settings()?.settings;
    let devices = manifest
        .devices
        .iter()
        .skip_while(|device| device.backend == "CPU");

    // The default number of threads goes with the machine, and shards run on several.
    let key = (
        &subject.model.label,
        &subject.identity()?.weights_hash,
        Settings {
            threads: 0,
            ..settings.clone()
        },
        subject.combination.axes.get("threads"),
        Vec::from_iter(devices.map(|device| (&device.description, &device.driver_version))),
        (&manifest.build.llama_commit, &manifest.build.backends),
    );

    Ok(Candidate {
        head: subject.head(digest::id(&key), &[]),
        settings: unusual_reply_settings(&SettingValues::of(&settings)),
        vocabulary: vocabulary.hash.clone(),
        earlier_card: None,
    })
}

fn journalled_sources(run: RunContext) -> Vec<Source> {
    run.journal
        .results(|results: &KldResults| results.sources_in_order().into_iter().cloned().collect())
}

fn to_size(passage: &Passage) -> protocol::Passage {
    protocol::Passage {
        prompt: passage.prompt.clone(),
        scored: passage.scored.clone(),
        reference: Reference::None,
    }
}

impl KldRunner {
    fn list_sources(&self, subject: &Subject) -> Result<()> {
        let run = subject.run;
        if !run
            .journal
            .results(|results: &KldResults| results.has_taken_over)
            && let Some(earlier) = earlier_run(subject)?
        {
            earlier.take_over(run, &self.planned)?;
            add(run, KldEntry::TakenOver)?;
        }

        for PlannedSource { source, .. } in &self.planned {
            if !run
                .journal
                .results(|results: &KldResults| results.sources.contains_key(&source.name))
            {
                add(run, KldEntry::Source(source.clone()))?;
            }
        }
        Ok(())
    }

    /// The base's work may take hours, so the candidates that could never use it are found first.
    fn make_reference(&self, base: &Base, subjects: &[&Subject]) -> Result<()> {
        let vocabulary = base.vocabulary()?;
        let mut has_candidate = false;
        for subject in subjects {
            match vocabulary_of(subject, Some(&vocabulary)) {
                Ok(_) => has_candidate = true,
                Err(error) => subject.fail(None, format!("{error:#}"))?,
            }
        }

        if has_candidate {
            base.work(&self.planned)
        } else {
            Ok(())
        }
    }

    fn make_reference_late(&self, subject: &Subject, turn: &Turn) -> Result<()> {
        if let Some(label) = turn.base.clone().filter(|_| subject.run.base().is_none()) {
            subject.run.journal.append(Entry::Base { label })?;
        }
        self.list_sources(subject)?;
        base_of(subject).map_or(Ok(()), |base| base.work(&self.planned))
    }

    /// Without a base, each vocabulary cuts the text in its own way.
    fn gather_own_passages(&self, subject: &Subject, vocabulary: &VocabularyId) -> Result<()> {
        for PlannedSource { source, material } in &self.planned {
            let is_gathered =
                |results: &KldResults| results.is_gathered(&source.name, &vocabulary.hash);
            if let Material::Text(chunking) = material
                && !subject.run.journal.results(is_gathered)
            {
                passages::gather_text(subject, source, chunking, vocabulary)?;
            }
        }
        Ok(())
    }

    /// The base's own work on a source, and the passages that it may come to.
    fn forecast_base(
        &self,
        base: &Base,
        planned: &PlannedSource,
    ) -> Result<(Forecast, Vec<Arc<Passage>>)> {
        let subject = &base.subject;
        let source = &planned.source;
        let mut forecast = Forecast::empty(subject, format!("the reference for {}", source.name));

        let passages = match &planned.material {
            Material::Text(chunking) => {
                passages::cut(subject, source, chunking, &base.vocabulary()?)?
            }
            Material::Prompts(prompts) => {
                let mut local = subject.local()?;
                let unanswered = base.unanswered(&mut local, source, &base.in_share(prompts))?;
                let requests = unanswered.iter().map(|own| own.request.clone()).collect();
                forecast.add_requests(subject, requests, Some(&mut local))?;

                let reply = (forecast.most_output_tokens / forecast.items.max(1))
                    .clamp(1, FORECAST_REPLY.into());
                let answered = unanswered.into_iter().map(|own| Passage {
                    scored: vec![0; reply as usize],
                    ..own.passage
                });
                answered.collect()
            }
        };
        Ok((forecast, passages.into_iter().map(Arc::new).collect()))
    }
}

fn add_reading(
    forecast: &mut Forecast,
    subject: &Subject,
    passages: &[Arc<Passage>],
) -> Result<()> {
    forecast.items = passages.len() as u64;
    if passages.is_empty() {
        return Ok(());
    }
    let size = subject
        .reader()?
        .size(passages.iter().map(|own| to_size(own)).collect())?;
    forecast.add_size(subject, size)
}

impl Runner for KldRunner {
    /// A shard has some of the passages, for every candidate.
    fn has_share(&self, _: &Subject) -> bool {
        true
    }

    fn begin(&self, run: RunContext, subjects: &[&Subject]) -> Result<()> {
        // A choice may never need the reference.
        let Some(first) = subjects.first().filter(|_| run.setup.plan.choose.is_none()) else {
            return Ok(());
        };
        self.list_sources(first)?;

        let Some(base) = base_of(first) else {
            return Ok(());
        };
        if let Err(error) = self.make_reference(&base, subjects) {
            run.journal.insist_on_health()?;
            let reason = format!("the base {}: {error:#}", base.subject.model.label);
            subjects
                .iter()
                .try_for_each(|subject| subject.fail(None, reason.clone()))?;
        }

        run.workers.close();
        Ok(())
    }

    fn advance(&self, subject: &Subject, turn: &Turn) -> Result<()> {
        let run = subject.run;
        if run.setup.plan.choose.is_some() {
            self.make_reference_late(subject, turn)?;
        }

        let of_base = run
            .journal
            .results(|results: &KldResults| results.base_vocabulary.clone());
        let vocabulary = vocabulary_of(subject, of_base.as_ref())?;
        if of_base.is_none() {
            self.gather_own_passages(subject, &vocabulary)?;
        }

        let candidate = candidate(subject, &vocabulary)?;
        let id = candidate.head.id.clone();
        let reader = Reader::Candidate(id.clone());
        add(run, KldEntry::Candidate(candidate))?;

        for source in journalled_sources(run) {
            let passages = unread(run, &source, &vocabulary, &reader);
            if passages.is_empty() {
                continue;
            }

            let label = passages::label(subject, "reading", &source, &passages);
            let effort =
                passages::read(subject, &mut subject.reader()?, &reader, &passages, label)?;
            let pace = Pace {
                candidate: id.clone(),
                source: source.name,
                placement: effort.placement,
                llama_cpp: run.setup.manifest.build.llama_cpp.clone(),
                tokens: effort.tokens,
                decode_ns: effort.decode_ns,
            };
            add(run, KldEntry::Pace(pace))?;
        }
        Ok(())
    }

    fn load(&self, subject: &Subject) -> Load {
        subject.run.journal.results(|results: &KldResults| {
            let tokens: usize = results
                .passages
                .values()
                .map(|own| passages::length(own))
                .sum();
            let is_read = results
                .candidates
                .values()
                .any(|own| own.head.order.subject == subject.position);
            Load::reading(if is_read { 0.0 } else { tokens as f64 })
        })
    }

    fn forecast(&self, subject: &Subject) -> Result<Vec<Forecast>> {
        let base = base_of(subject);
        let mut forecasts = Vec::new();
        let mut work: Vec<(String, Vec<Arc<Passage>>)> = Vec::new();

        let earlier = earlier_run(subject)?;
        if let Some(earlier) = &earlier {
            earlier.lend_vocabulary(subject.run)?;
            for source in earlier.sources(subject.run.setup, &self.planned)? {
                work.push((source.name.clone(), earlier.passages(subject.run, &source)));
            }
        }

        let of_base = base.as_ref().map(Base::vocabulary).transpose()?;
        let vocabulary = vocabulary_of(subject, of_base.as_ref())?;
        for planned in &self.planned {
            let name = planned.source.name.clone();
            match (&base, &planned.material) {
                _ if work.iter().any(|(taken, _)| *taken == name) => {}
                (Some(base), _) => {
                    let (mut own, passages) = self.forecast_base(base, planned)?;
                    if subject.position.model == 0 && subject.position.combination == 0 {
                        add_reading(&mut own, &base.subject, &passages)?;
                        forecasts.push(own);
                    }
                    work.push((name, passages));
                }
                (None, Material::Text(chunking)) => {
                    let passages = passages::cut(subject, &planned.source, chunking, &vocabulary)?;
                    work.push((name, passages.into_iter().map(Arc::new).collect()));
                }
                (None, Material::Prompts(_)) => {}
            }
        }

        for (name, passages) in work {
            let mut forecast = Forecast::empty(subject, format!("reading {name}"));
            add_reading(&mut forecast, subject, &passages)?;
            forecasts.push(forecast);
        }
        Ok(forecasts)
    }
}
