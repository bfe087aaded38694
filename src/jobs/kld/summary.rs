//! Each candidate's figures on each source.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::clusters::{Clusters, Mean, percentile};
use super::results::{Candidate, KldResults, Pace, Passage, Reader, Source};
use crate::folder::{ModelCard, Run};
use crate::options::SettingValues;
use crate::record::{Head, MovedToken, PassageFigures};

const MOST_MOVED: usize = 5;

#[derive(Clone, Copy, Serialize)]
pub struct Divergence {
    pub mean: Mean,
    pub median: f64,
    pub p99: f64,
    pub p999: f64,
    /// The share of places where its likeliest token is the base's.
    pub same_top: f64,
}

#[derive(Serialize)]
pub struct CandidateSummary<'a> {
    pub head: &'a Head,
    pub card: Arc<ModelCard>,
    /// With the settings that the plan varies, and any other that can change a prediction.
    pub title: String,
    pub settings: &'a SettingValues,
    pub vocabulary: &'a str,
    /// An earlier run measured it.
    pub is_reused: bool,
    /// It has read all of the source.
    pub is_whole: bool,
    pub passages: usize,
    pub tokens: usize,
    pub perplexity: Mean,
    /// The base's, on the same tokens.
    pub base_perplexity: Option<Mean>,
    pub divergence: Option<Divergence>,
    /// One for each of the source's ranges of positions.
    pub by_position: Vec<Option<Mean>>,
    pub by_tier: BTreeMap<&'a str, Mean>,
    /// Each with the name of its passage, the largest first.
    pub moved: Vec<(&'a str, &'a MovedToken)>,
    /// Tokens a second, while it read.
    pub reading_rate: Option<f64>,
    #[serde(skip)]
    pub pace: Option<&'a Pace>,
    /// Its divergences, or with no base, its negative log-probabilities.
    #[serde(skip)]
    pub losses: Clusters<'a>,
}

#[derive(Serialize)]
pub struct SourceSummary<'a> {
    #[serde(skip)]
    pub source: &'a Source,
    pub base: Option<Arc<ModelCard>>,
    /// The mean divergence of the base from itself, in another shape of batch.
    pub noise_floor: Option<f64>,
    /// The cases or chunks.
    pub clusters: usize,
    /// How the base's replies were sampled.
    pub samplings: BTreeSet<&'a str>,
    pub positions: Vec<Range<usize>>,
    /// In the plan's order, and never empty.
    pub candidates: Vec<CandidateSummary<'a>>,
}

type Read<'a> = (&'a Passage, &'a PassageFigures);

pub fn base_card(run: &Run) -> Option<Arc<ModelCard>> {
    run.setup.base(&run.state).map(|base| run.card(&base.label))
}

/// Ranges that double, or where the scored positions lie close together, four of one length.
fn position_ranges(passages: &[&Arc<Passage>]) -> Vec<Range<usize>> {
    let first = passages
        .iter()
        .map(|own| own.prompt.len())
        .min()
        .unwrap_or(0);
    let end = passages
        .iter()
        .map(|own| own.prompt.len() + own.scored.len())
        .max()
        .unwrap_or(0);

    let mut edges = vec![first];
    if end >= 8 * first.max(128) {
        let powers = (7..usize::BITS).map(|power| 1 << power);
        edges.extend(powers.filter(|edge| (first + 1..end).contains(edge)));
    } else {
        edges.extend((1..4).map(|quarter| first + quarter * (end - first) / 4));
    }
    edges.push(end);

    edges.dedup();
    edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn total(divergences: &[f32]) -> f64 {
    divergences.iter().copied().map(f64::from).sum()
}

/// Over the scored tokens at these positions.
fn divergences<'a, 'r>(
    read: impl IntoIterator<Item = &'r Read<'a>>,
    positions: &Range<usize>,
) -> Clusters<'a>
where
    'a: 'r,
{
    let mut clusters = Clusters::default();
    for (passage, figures) in read {
        let index = |position: usize| {
            position
                .saturating_sub(passage.prompt.len())
                .min(figures.divergences.len())
        };
        let own = &figures.divergences[index(positions.start)..index(positions.end)];
        if !own.is_empty() {
            clusters.add(&passage.name, total(own), own.len());
        }
    }
    clusters
}

const ANYWHERE: Range<usize> = 0..usize::MAX;

fn surprises<'a>(read: &[Read<'a>]) -> Clusters<'a> {
    let mut clusters = Clusters::default();
    for (passage, figures) in read {
        clusters.add(
            &passage.name,
            -figures.log_probability,
            passage.scored.len(),
        );
    }
    clusters
}

fn divergence(read: &[Read]) -> Option<Divergence> {
    let mean = divergences(read, &ANYWHERE).mean()?;
    let mut sorted: Vec<f32> = read
        .iter()
        .flat_map(|(_, own)| &own.divergences)
        .copied()
        .collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let same_top: f64 = read.iter().map(|(_, own)| f64::from(own.same_top)).sum();

    Some(Divergence {
        mean,
        median: percentile(&sorted, 0.5),
        p99: percentile(&sorted, 0.99),
        p999: percentile(&sorted, 0.999),
        same_top: same_top / sorted.len() as f64,
    })
}

fn by_tier<'a>(read: &[Read<'a>]) -> BTreeMap<&'a str, Mean> {
    let tiers: BTreeSet<&str> = read
        .iter()
        .filter_map(|(passage, _)| passage.tier.as_deref())
        .collect();
    let mean = |tier: &'a str| {
        let own = read
            .iter()
            .filter(|(passage, _)| passage.tier.as_deref() == Some(tier));
        Some((tier, divergences(own, &ANYWHERE).mean()?))
    };
    tiers.into_iter().filter_map(mean).collect()
}

fn moved_most<'a>(read: &[Read<'a>]) -> Vec<(&'a str, &'a MovedToken)> {
    let moved = |&(passage, figures): &Read<'a>| {
        Some((passage.name.as_str(), figures.moved_most.as_ref()?))
    };
    let mut all: Vec<_> = read.iter().filter_map(moved).collect();
    all.sort_by(|(_, a), (_, b)| b.divergence.total_cmp(&a.divergence));
    all.truncate(MOST_MOVED);
    all
}

/// One source in one run.
struct Figures<'a> {
    run: &'a Run,
    results: &'a KldResults,
    source: &'a Source,
}

impl<'a> Figures<'a> {
    fn read_by(
        &self,
        reader: &Reader,
        passages: impl IntoIterator<Item = &'a Passage>,
    ) -> Vec<Read<'a>> {
        let read = |passage| Some((passage, self.results.reading(reader, passage)?));
        passages.into_iter().filter_map(read).collect()
    }

    /// None if it has read nothing of the source.
    fn candidate(
        &self,
        candidate: &'a Candidate,
        positions: &[Range<usize>],
    ) -> Option<CandidateSummary<'a>> {
        let Candidate {
            head, vocabulary, ..
        } = candidate;
        let passages = self.results.passages_of(&self.source.name, vocabulary);
        let read = self.read_by(
            &Reader::Candidate(head.id.clone()),
            passages.iter().map(|&own| own.as_ref()),
        );
        let by_base = self.read_by(&Reader::Base, read.iter().map(|(passage, _)| *passage));

        let paces = self.results.paces.iter();
        let paces = Vec::from_iter(
            paces.filter(|own| own.candidate == head.id && own.source == self.source.name),
        );
        let evaluated: u64 = paces.iter().map(|pace| pace.tokens).sum();
        let nanoseconds: u64 = paces.iter().map(|pace| pace.decode_ns).sum();

        let card = candidate
            .earlier_card
            .clone()
            .unwrap_or_else(|| self.run.card(&head.model));
        let mut named = (*head.axes).clone();
        named.extend(&candidate.settings);

        let surprises_of_own = surprises(&read);
        let divergence = divergence(&read);
        Some(CandidateSummary {
            head,
            title: format!("{}{named}", card.name),
            card,
            settings: &candidate.settings,
            vocabulary,
            is_reused: candidate.earlier_card.is_some(),
            is_whole: read.len() == passages.len()
                && self.results.is_gathered(&self.source.name, vocabulary)
                && self.run.setup.manifest.shard.is_none(),
            passages: read.len(),
            tokens: surprises_of_own.tokens(),
            perplexity: surprises_of_own.mean()?.map(f64::exp),
            base_perplexity: surprises(&by_base).mean().map(|mean| mean.map(f64::exp)),
            divergence,
            by_position: positions
                .iter()
                .map(|range| divergences(&read, range).mean())
                .collect(),
            by_tier: by_tier(&read),
            moved: moved_most(&read),
            reading_rate: (nanoseconds > 0).then(|| evaluated as f64 * 1e9 / nanoseconds as f64),
            pace: paces.last().copied(),
            losses: divergence.map_or(surprises_of_own, |_| divergences(&read, &ANYWHERE)),
        })
    }

    fn summary(&self) -> Option<SourceSummary<'a>> {
        let mut candidates = Vec::from_iter(self.results.candidates.values());
        candidates.sort_by_key(|own| (&own.head.order, &own.head.id));

        let passages = self
            .results
            .passages_of(&self.source.name, &candidates.first()?.vocabulary);
        let each = || passages.iter().map(|&own| own.as_ref());
        let positions = position_ranges(&passages);
        let noise = divergences(&self.read_by(&Reader::BaseAgain, each()), &ANYWHERE);

        let mut candidates: Vec<_> = candidates
            .into_iter()
            .filter_map(|own| self.candidate(own, &positions))
            .collect();
        let current: BTreeSet<String> = candidates
            .iter()
            .filter(|own| !own.is_reused)
            .map(|own| own.title.clone())
            .collect();
        for own in candidates
            .iter_mut()
            .filter(|own| own.is_reused && current.contains(&own.title))
        {
            own.title += &format!(" (from {})", own.card.found_in);
        }

        (!candidates.is_empty()).then(|| SourceSummary {
            source: self.source,
            base: base_card(self.run),
            noise_floor: noise.mean().map(|mean| mean.value),
            clusters: BTreeSet::from_iter(each().map(|own| &own.name)).len(),
            samplings: each().filter_map(|own| own.sampling.as_deref()).collect(),
            positions,
            candidates,
        })
    }
}

/// For each source that some candidate has read.
pub fn summaries(run: &Run) -> Vec<SourceSummary<'_>> {
    let results: &KldResults = run.state.results();
    let sources = results.sources_in_order().into_iter();
    sources
        .filter_map(|source| {
            Figures {
                run,
                results,
                source,
            }
            .summary()
        })
        .collect()
}
