//! `--from`: takes over an earlier run's reference, and the figures of its candidates.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::passages::{add, is_in_share, mark_gathered};
use super::results::{
    Candidate, KldEntry, KldResults, Pace, Passage, Reader, Reading, Source, SourceKind,
};
use super::sources::{PlannedSource, given_for_replies};
use crate::folder::{Run, Setup, share_file};
use crate::options::SettingValues;
use crate::record::ModelRecord;
use crate::run::RunContext;
use crate::text::plain;

pub struct Earlier(Run);

/// An option that is given now, and had another value or none then.
fn conflict(now: &SettingValues, then: &SettingValues) -> Option<String> {
    let (name, value) = now
        .iter()
        .find(|(name, value)| then.get(name) != Some(value))?;
    Some(format!("--{} {}", name.replace('_', "-"), plain(value)))
}

impl Earlier {
    /// None if that run compared nothing with a base.
    pub fn read(folder: &Path) -> Result<Option<Earlier>> {
        let run = crate::jobs::read_run(folder).context("--from")?;
        if run.setup.base(&run.state).is_none() {
            return Ok(None);
        }

        let name = folder.display();
        ensure!(
            run.state.finished,
            "--from: {name} is unfinished; go on with: dyno resume {name}"
        );
        ensure!(
            run.setup.manifest.shard.is_none(),
            "--from: {name} is a shard; join the shards with `dyno merge`, and name that run"
        );
        Ok(Some(Earlier(run)))
    }

    pub fn base(&self) -> Option<&ModelRecord> {
        self.0.setup.base(&self.0.state)
    }

    fn results(&self) -> &KldResults {
        self.0.state.results()
    }

    /// Whether every passage of it has its reference.
    fn is_whole(&self, source: &Source) -> bool {
        let results = self.results();
        results.base_vocabulary.as_ref().is_some_and(|vocabulary| {
            let passages = results.passages_of(&source.name, &vocabulary.hash);
            results.is_gathered(&source.name, &vocabulary.hash)
                && passages
                    .iter()
                    .all(|own| results.reading(&Reader::Base, own).is_some())
        })
    }

    /// Those of the planned sources that it has, or with none planned, all that it has.
    pub fn sources(&self, setup: &Setup, planned: &[PlannedSource]) -> Result<Vec<Source>> {
        let own = self.results().sources_in_order().into_iter();
        let own: Vec<&Source> = own.filter(|source| self.is_whole(source)).collect();

        if !planned.is_empty() {
            let taken = |PlannedSource { source, .. }: &PlannedSource| {
                let same = own
                    .iter()
                    .find(|own| own.name == source.name && own.hash == source.hash)?;
                conflict(&source.given, &same.given)
                    .is_none()
                    .then(|| Source {
                        number: source.number,
                        ..(*same).clone()
                    })
            };
            return Ok(planned.iter().filter_map(taken).collect());
        }

        let name = self.0.path.display();
        ensure!(
            !own.is_empty(),
            "--from: {name} has no whole reference; go on with: dyno resume {name}"
        );
        let given = given_for_replies(setup);
        for source in own.iter().filter(|source| source.kind != SourceKind::Text) {
            if let Some(option) = conflict(&given, &source.given) {
                bail!(
                    "--from: the reference in {name} was not made with {option}; leave out one of the two"
                );
            }
        }
        Ok(own.into_iter().cloned().collect())
    }

    pub fn lend_vocabulary(&self, run: RunContext) -> Result<()> {
        let vocabulary = self.results().base_vocabulary.clone();
        vocabulary.map_or(Ok(()), |own| add(run, KldEntry::BaseVocabulary(own)))
    }

    /// Those that are in the new run's share.
    pub fn passages(&self, run: RunContext, source: &Source) -> Vec<Arc<Passage>> {
        let results = self.results();
        let all = results
            .base_vocabulary
            .iter()
            .flat_map(|own| results.passages_of(&source.name, &own.hash));
        all.filter(|own| is_in_share(run, own.number))
            .cloned()
            .collect()
    }

    fn take_over_source(&self, run: RunContext, source: Source) -> Result<()> {
        let results = self.results();
        for passage in &self.passages(run, &source) {
            share_file(
                &passage.reference(&self.0.path),
                &passage.reference(&run.journal.folder),
            )?;
            add(run, KldEntry::Passage(passage.clone()))?;

            for reader in results.readings.keys() {
                if let Some(figures) = results.reading(reader, passage) {
                    let reading = Reading {
                        reader: reader.clone(),
                        passage: passage.id.clone(),
                        figures: figures.clone(),
                    };
                    add(run, KldEntry::Reading(reading))?;
                }
            }
        }

        if let Some(vocabulary) = &results.base_vocabulary {
            mark_gathered(run, &source, vocabulary)?;
        }
        add(run, KldEntry::Source(source))
    }

    /// They come after this run's own models. One that this run names again gets its place in its turn.
    fn take_over_candidates(&self, run: RunContext, sources: &HashSet<String>) -> Result<()> {
        let results = self.results();
        for candidate in results.candidates.values() {
            let mut head = candidate.head.clone().into_reused();
            head.order.subject.model += run.setup.manifest.models.len() as u32;
            let card = candidate.earlier_card.clone();

            let taken = Candidate {
                earlier_card: card.or_else(|| Some(self.0.card(&head.model))),
                head,
                ..candidate.clone()
            };
            add(run, KldEntry::Candidate(taken))?;
        }

        let [then, now] = [&self.0.setup.manifest, &run.setup.manifest];
        let is_same_machine = then.machine == now.machine && then.build == now.build;
        for pace in results
            .paces
            .iter()
            .filter(|pace| sources.contains(&pace.source))
        {
            let pace = match is_same_machine {
                true => pace.clone(),
                false => Pace {
                    tokens: 0,
                    decode_ns: 0,
                    ..pace.clone()
                },
            };
            add(run, KldEntry::Pace(pace))?;
        }
        Ok(())
    }

    pub fn take_over(&self, run: RunContext, planned: &[PlannedSource]) -> Result<()> {
        self.lend_vocabulary(run)?;

        let sources = self.sources(run.setup, planned)?;
        let names = sources.iter().map(|source| source.name.clone()).collect();
        for source in sources {
            self.take_over_source(run, source)?;
        }
        self.take_over_candidates(run, &names)
    }
}
