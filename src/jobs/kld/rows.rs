//! A row for each candidate and source.

use std::collections::BTreeMap;

use serde::Serialize;

use super::clusters::figure;
use super::results::{FORMAT, SourceKind};
use super::section::prediction;
use super::summary::{CandidateSummary, SourceSummary, summaries};
use crate::folder::Run;
use crate::jobs::{Brief, Item, Passage, RowStart, Transcript, object};
use crate::options::SettingValues;
use crate::record::{Head, JsonObject, Outcome};

#[derive(Serialize)]
struct KldRow<'a> {
    #[serde(flatten)]
    start: RowStart<'a>,
    source: &'a str,
    pack: Option<&'a str>,
    chunk: Option<u32>,
    base: Option<&'a str>,
    settings: &'a SettingValues,
    passages: usize,
    tokens: usize,
    kld: Option<f64>,
    kld_low: Option<f64>,
    kld_high: Option<f64>,
    kld_median: Option<f64>,
    kld_p99: Option<f64>,
    kld_p999: Option<f64>,
    same_top: Option<f64>,
    ppl: f64,
    ppl_low: Option<f64>,
    ppl_high: Option<f64>,
    base_ppl: Option<f64>,
    noise_floor: Option<f64>,
    kld_by_position: Vec<PositionRow>,
    kld_by_tier: BTreeMap<&'a str, f64>,
    size_bytes: Option<u64>,
    read_ts: Option<f64>,
}

#[derive(Serialize)]
struct PositionRow {
    first: usize,
    last: usize,
    kld: f64,
}

/// There are few, so each is made whole at once.
struct KldItem {
    head: Head,
    title: String,
    source: String,
    outcome: Outcome,
    in_words: String,
    row: JsonObject,
    moved: Vec<Passage>,
}

fn row(
    run: &Run,
    head: &Head,
    outcome: Outcome,
    summary: &SourceSummary,
    own: &CandidateSummary,
) -> JsonObject {
    let source = summary.source;
    let divergence = own.divergence;
    let interval = divergence.and_then(|own| own.mean.interval);
    let by_position = summary
        .positions
        .iter()
        .zip(&own.by_position)
        .filter_map(|(range, mean)| {
            Some(PositionRow {
                first: range.start,
                last: range.end - 1,
                kld: mean.as_ref()?.value,
            })
        });

    object(&KldRow {
        start: RowStart::new(head, &FORMAT.name, outcome),
        source: &source.name,
        pack: (source.kind == SourceKind::Pack).then_some(&source.name),
        chunk: source.chunk,
        base: run.setup.base(&run.state).map(|base| base.label.as_str()),
        settings: own.settings,
        passages: own.passages,
        tokens: own.tokens,
        kld: divergence.map(|own| own.mean.value),
        kld_low: interval.map(|(low, _)| low),
        kld_high: interval.map(|(_, high)| high),
        kld_median: divergence.map(|own| own.median),
        kld_p99: divergence.map(|own| own.p99),
        kld_p999: divergence.map(|own| own.p999),
        same_top: divergence.map(|own| own.same_top),
        ppl: own.perplexity.value,
        ppl_low: own.perplexity.interval.map(|(low, _)| low),
        ppl_high: own.perplexity.interval.map(|(_, high)| high),
        base_ppl: own.base_perplexity.map(|mean| mean.value),
        noise_floor: summary.noise_floor,
        kld_by_position: by_position.collect(),
        kld_by_tier: own
            .by_tier
            .iter()
            .map(|(tier, mean)| (*tier, mean.value))
            .collect(),
        size_bytes: own.card.size_bytes,
        read_ts: own.reading_rate,
    })
}

fn item(run: &Run, summary: &SourceSummary, own: &CandidateSummary) -> KldItem {
    let mut head = own.head.clone();
    head.id = crate::digest::id(&(&head.id, &summary.source.name));
    head.order.within = vec![summary.source.number];

    let outcome = if own.is_whole {
        Outcome::Done
    } else {
        Outcome::Pending
    };
    let moved = own.moved.iter().map(|(passage, moved)| Passage {
        title: format!("A KLD of {} in {passage}", figure(moved.divergence.into())),
        text: format!(
            "{}\n\nThe base expects {}, and it expects {}.",
            moved.before,
            prediction(&moved.base),
            prediction(&moved.candidate)
        ),
    });

    KldItem {
        title: own.title.clone(),
        source: summary.source.name.clone(),
        outcome,
        in_words: match own.divergence {
            Some(divergence) => format!("KLD {}", divergence.mean.field()),
            None => format!("perplexity {:.3}", own.perplexity.value),
        },
        row: row(run, &head, outcome, summary, own),
        moved: moved.collect(),
        head,
    }
}

pub fn items(run: &Run) -> Vec<Box<dyn Item + '_>> {
    let mut items: Vec<Box<dyn Item>> = Vec::new();
    for summary in summaries(run) {
        for own in &summary.candidates {
            items.push(Box::new(item(run, &summary, own)));
        }
    }
    items
}

impl Item for KldItem {
    fn head(&self) -> &Head {
        &self.head
    }

    fn row(&self) -> JsonObject {
        self.row.clone()
    }

    fn brief(&self) -> Brief<'_> {
        Brief {
            needs_id: true,
            reason: Some(&self.in_words),
            ..Brief::new(
                &FORMAT.name,
                self.title.clone(),
                self.source.clone(),
                self.outcome,
            )
        }
    }

    fn fault(&self) -> Option<&str> {
        None
    }

    fn transcript(&self) -> Option<Transcript<'_>> {
        (!self.moved.is_empty()).then(|| Transcript {
            prompt: self.moved.clone(),
            ..Transcript::default()
        })
    }
}
