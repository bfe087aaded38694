//! A row for each model, set of settings and kind of work.

use serde::Serialize;

use super::summary::{RealSummary, summaries};
use crate::folder::Run;
use crate::jobs::speed::FORMAT;
use crate::jobs::{Brief, Item, RowStart, object};
use crate::options::SpecType;
use crate::record::{Head, JsonObject, Outcome};

#[derive(Serialize)]
struct RealRow<'a> {
    #[serde(flatten)]
    start: RowStart<'a>,
    test: String,
    kind: &'a str,
    prompts: usize,
    n_streams: u32,
    effort: Option<&'a str>,
    served: bool,
    avg_ts: Option<f64>,
    median_ts: Option<f64>,
    p95_ts: Option<f64>,
    server_ts: Option<f64>,
    ttft_ms: Option<f64>,
    ttft_p95_ms: Option<f64>,
    answer_s: Option<f64>,
    answer_p95_s: Option<f64>,
    output_tokens: u32,
    cut_off_replies: usize,
    spec_type: SpecType,
    spec_draft_n_max: Option<u32>,
    draft_tokens: u32,
    accepted_tokens: u32,
    speedup: Option<f64>,
    speedup_low: Option<f64>,
    speedup_high: Option<f64>,
    extra_bytes: Option<u64>,
    changed_replies: Option<usize>,
    contended: Option<bool>,
    reason: Option<&'a str>,
}

struct RealItem<'a> {
    run: &'a Run,
    head: Head,
    summary: RealSummary<'a>,
}

pub fn items(run: &Run) -> impl Iterator<Item = Box<dyn Item + '_>> {
    summaries(run.state.results())
        .into_iter()
        .map(move |summary| {
            let mut head = summary.first().head.clone();
            head.id = crate::digest::id(&(&head.id, summary.kind));
            Box::new(RealItem { run, head, summary }) as Box<dyn Item>
        })
}

impl RealItem<'_> {
    fn outcome(&self) -> Outcome {
        if self.fault().is_some() {
            Outcome::Error
        } else {
            Outcome::Done
        }
    }

    fn test(&self) -> String {
        format!("prompts: {}", self.summary.kind)
    }
}

impl Item for RealItem<'_> {
    fn head(&self) -> &Head {
        &self.head
    }

    fn row(&self) -> JsonObject {
        let own = &self.summary;
        let first = own.first();
        let speedup = own.gain.and_then(|gain| gain.speedup);
        let interval = speedup.filter(|speedup| speedup.high.is_finite());

        object(&RealRow {
            start: RowStart::new(&self.head, &FORMAT.name, self.outcome()),
            test: self.test(),
            kind: own.kind,
            prompts: own.replies.len(),
            n_streams: first.streams,
            effort: first.effort.as_deref(),
            served: self
                .run
                .setup
                .identity(&self.run.state, &self.head.model)
                .is_none(),
            avg_ts: own.overall_rate(),
            median_ts: own.rate().map(|rate| rate.median),
            p95_ts: own.rate().map(|rate| rate.p95),
            server_ts: own.server_rate(),
            ttft_ms: own.first_token_ms().map(|time| time.median),
            ttft_p95_ms: own.first_token_ms().map(|time| time.p95),
            answer_s: own.answer_seconds().map(|time| time.median),
            answer_p95_s: own.answer_seconds().map(|time| time.p95),
            output_tokens: own.output_tokens(),
            cut_off_replies: own.cut_off(),
            spec_type: first.speculation.kind(),
            spec_draft_n_max: first.speculation.spec_draft_n_max,
            draft_tokens: own.draft_tokens(),
            accepted_tokens: own.accepted_tokens(),
            speedup: speedup.map(|speedup| speedup.value),
            speedup_low: interval.map(|speedup| speedup.low),
            speedup_high: interval.map(|speedup| speedup.high),
            extra_bytes: own.gain.and_then(|gain| gain.extra_bytes),
            changed_replies: own.gain.map(|gain| gain.changed_replies),
            contended: own.is_contended(),
            reason: self.fault(),
        })
    }

    fn brief(&self) -> Brief<'_> {
        Brief {
            reason: self.fault(),
            ..Brief::new(
                &FORMAT.name,
                self.run.title(&self.head),
                self.test(),
                self.outcome(),
            )
        }
    }

    fn fault(&self) -> Option<&str> {
        self.summary.error()
    }

    fn was_tried(&self) -> bool {
        self.summary.completions().next().is_some()
    }
}
