//! What the timed replies add up to, and what drafting gained on the same prompts.

use indexmap::IndexMap;
use serde::Serialize;

use crate::jobs::speed::SpeedResults;
use crate::options::{SettingValues, SpecType};
use crate::record::{Completion, Head, PlanPosition, Stopwatch, TimedReply};
use crate::stats::{self, Estimate};

/// The kind of the figures that cover every kind.
pub const ALL: &str = "all";

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub median: f64,
    /// Nineteen replies in twenty are no worse than this.
    pub p95: f64,
}

/// Against `none`, over the prompts that both answered.
#[derive(Clone, Copy, Serialize)]
pub struct Gain {
    pub speedup: Option<Estimate>,
    pub extra_bytes: Option<u64>,
    pub greedy_replies: usize,
    pub changed_replies: usize,
}

/// The replies of one model under one set of settings, for one kind of work.
pub struct RealSummary<'a> {
    /// Never empty.
    pub replies: Vec<&'a TimedReply>,
    pub kind: &'a str,
    pub gain: Option<Gain>,
}

fn spread(values: impl Iterator<Item = f64>, worst_share: f64) -> Option<Spread> {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);

    let place = worst_share * sorted.len().checked_sub(1)? as f64;
    let below = sorted[place.floor() as usize];
    Some(Spread {
        median: stats::median(&sorted)?,
        p95: below + place.fract() * (sorted[place.ceil() as usize] - below),
    })
}

impl<'a> RealSummary<'a> {
    pub fn first(&self) -> &'a TimedReply {
        self.replies[0]
    }

    pub fn completions(&self) -> impl Iterator<Item = &'a Completion> {
        self.replies
            .iter()
            .filter_map(|reply| reply.result.as_ref().ok())
    }

    pub fn stopwatches(&self) -> impl Iterator<Item = &'a Stopwatch> {
        self.completions()
            .filter_map(|done| done.stopwatch.as_deref())
    }

    pub fn error(&self) -> Option<&'a str> {
        self.replies
            .iter()
            .find_map(|reply| reply.result.as_ref().err())
            .map(String::as_str)
    }

    pub fn first_token_ms(&self) -> Option<Spread> {
        spread(
            self.stopwatches()
                .map(|own| own.first_token_ns as f64 / 1e6),
            0.95,
        )
    }

    /// For one stream.
    pub fn rate(&self) -> Option<Spread> {
        spread(
            self.completions().filter_map(Completion::writing_rate),
            0.05,
        )
    }

    /// All the tokens after the first ones, over all their time.
    pub fn overall_rate(&self) -> Option<f64> {
        let tokens: u32 = self
            .completions()
            .filter_map(|done| Some(done.output_tokens?.saturating_sub(1)))
            .sum();
        let nanoseconds: u64 = self.stopwatches().map(|own| own.writing_ns).sum();
        (tokens > 0 && nanoseconds > 0).then(|| f64::from(tokens) * 1e9 / nanoseconds as f64)
    }

    pub fn server_rate(&self) -> Option<f64> {
        stats::median(&Vec::from_iter(
            self.stopwatches().filter_map(|own| own.server_rate),
        ))
    }

    pub fn answer_seconds(&self) -> Option<Spread> {
        spread(
            self.completions().filter_map(Completion::latency_seconds),
            0.95,
        )
    }

    pub fn output_tokens(&self) -> u32 {
        self.completions()
            .filter_map(|done| done.output_tokens)
            .sum()
    }

    pub fn draft_tokens(&self) -> u32 {
        self.stopwatches().map(|own| own.draft_tokens).sum()
    }

    pub fn accepted_tokens(&self) -> u32 {
        self.stopwatches().map(|own| own.accepted_tokens).sum()
    }

    pub fn cut_off(&self) -> usize {
        self.completions().filter(|done| done.is_cut_off()).count()
    }

    pub fn is_contended(&self) -> Option<bool> {
        self.stopwatches().filter_map(|own| own.is_contended).max()
    }

    fn memory_bytes(&self) -> Option<u64> {
        self.stopwatches().filter_map(|own| own.memory_bytes).max()
    }

    /// Its replies beside those of another to the same prompts.
    pub fn paired_with<'b>(
        &self,
        other: &RealSummary<'b>,
    ) -> Vec<(&'a TimedReply, &'b TimedReply)> {
        let partner = |own: &&'a TimedReply| {
            Some((
                *own,
                *other
                    .replies
                    .iter()
                    .find(|reply| reply.prompt == own.prompt)?,
            ))
        };
        self.replies.iter().filter_map(partner).collect()
    }

    /// How many times as fast as another it writes, prompt by prompt.
    pub fn rate_over(&self, other: &RealSummary) -> Option<Estimate> {
        let rate = |reply: &TimedReply| reply.result.as_ref().ok()?.writing_rate();
        let ratios = self
            .paired_with(other)
            .into_iter()
            .filter_map(|(own, theirs)| Some(rate(own)? / rate(theirs)?));
        stats::mean_ratio(&Vec::from_iter(ratios))
    }

    fn gain_over(&self, baseline: &RealSummary) -> Gain {
        let pairs = self
            .paired_with(baseline)
            .into_iter()
            .filter(|(own, _)| own.is_greedy);
        let texts = pairs
            .filter_map(|(own, plain)| own.result.as_ref().ok().zip(plain.result.as_ref().ok()));
        let is_changed = Vec::from_iter(
            texts.map(|(own, plain)| own.reply != plain.reply || own.thinking != plain.thinking),
        );

        Gain {
            speedup: self.rate_over(baseline),
            extra_bytes: self
                .memory_bytes()
                .zip(baseline.memory_bytes())
                .map(|(own, plain)| own.saturating_sub(plain)),
            greedy_replies: is_changed.len(),
            changed_replies: is_changed.iter().filter(|&&changed| changed).count(),
        }
    }

    fn is_baseline_of(&self, other: &RealSummary) -> bool {
        let [own, theirs] = [self, other].map(RealSummary::first);
        own.speculation.kind() == SpecType::None
            && own.head.model == theirs.head.model
            && axes_beside_drafting(&own.head) == axes_beside_drafting(&theirs.head)
            && (own.streams, &own.effort, self.kind) == (theirs.streams, &theirs.effort, other.kind)
    }
}

pub fn axes_beside_drafting(head: &Head) -> SettingValues {
    let mut axes = (*head.axes).clone();
    axes.retain(|name, _| !name.starts_with("spec_"));
    axes
}

/// In the plan's order. With several kinds of work, the figures for all of them come first.
pub fn summaries(results: &SpeedResults) -> Vec<RealSummary<'_>> {
    let mut replies = Vec::from_iter(results.replies.values().map(Box::as_ref));
    replies.sort_by_key(|reply| &reply.head.order);
    let is_alike = |a: &&TimedReply, b: &&TimedReply| {
        a.head.has_subject_of(&b.head) && a.streams == b.streams && a.effort == b.effort
    };

    let mut all = Vec::new();
    for group in replies.chunk_by(is_alike) {
        let mut kinds: IndexMap<&str, Vec<&TimedReply>> = IndexMap::new();
        for &reply in group {
            kinds.entry(&reply.kind).or_default().push(reply);
        }

        let whole = (kinds.len() > 1).then(|| (ALL, group.to_vec()));
        all.extend(
            whole
                .into_iter()
                .chain(kinds)
                .map(|(kind, replies)| RealSummary {
                    replies,
                    kind,
                    gain: None,
                }),
        );
    }

    for index in 0..all.len() {
        let baseline = all.iter().find(|other| other.is_baseline_of(&all[index]));
        let drafts = all[index].first().speculation.kind() != SpecType::None;
        all[index].gain = baseline
            .filter(|_| drafts)
            .map(|baseline| all[index].gain_over(baseline));
    }
    all
}

/// What drafting gained for one subject, over all its prompts. None if it drafts nothing, or has no `none` beside it.
pub fn speedup_of(
    results: &SpeedResults,
    subject: PlanPosition,
    effort: Option<&str>,
) -> Option<f64> {
    let is_own = |own: &RealSummary| {
        own.first().head.order.subject == subject && own.first().effort.as_deref() == effort
    };
    Some(
        summaries(results)
            .into_iter()
            .find(is_own)?
            .gain?
            .speedup?
            .value,
    )
}
