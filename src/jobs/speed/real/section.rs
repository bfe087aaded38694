//! Lays out the speed of real replies.

use super::summary::{ALL, RealSummary, Spread, axes_beside_drafting, summaries};
use crate::folder::Run;
use crate::jobs::speed::Doubt;
use crate::page::{Field, Page, Prose, Row};
use crate::stats::Estimate;
use crate::text;

fn spread(spread: Option<Spread>, decimals: usize) -> Option<Field> {
    spread.map(|own| {
        Field::decimal(own.median, decimals).followed_by(format_args!(" / {:.decimals$}", own.p95))
    })
}

pub fn times(ratio: Estimate) -> Field {
    let interval = ratio
        .high
        .is_finite()
        .then(|| format!(" ({:.2}–{:.2})", ratio.low, ratio.high));
    Field::decimal(ratio.value, 2).followed_by(interval.unwrap_or_default())
}

pub fn method(own: &RealSummary) -> String {
    let speculation = own.first().speculation;
    let length = speculation
        .spec_draft_n_max
        .map(|length| format!(", up to {length}"));
    format!("{}{}", speculation.kind(), length.unwrap_or_default())
}

fn name(run: &Run, own: &RealSummary) -> String {
    let head = &own.first().head;
    format!("{}{}", run.name(&head.model), axes_beside_drafting(head))
}

fn start(run: &Run, own: &RealSummary, shows_method: bool) -> Row {
    Row::new()
        .left("model", name(run, own))
        .left("effort", own.first().effort.as_ref())
        .right(
            "streams",
            (own.first().streams > 1).then(|| Field::count(own.first().streams)),
        )
        .left("drafting", shows_method.then(|| method(own)))
        .left("work", own.kind)
}

fn notes(run: &Run, own: &RealSummary) -> String {
    let is_served = run
        .setup
        .identity(&run.state, &own.first().head.model)
        .is_none();
    let notes = [
        is_served.then(|| "served".to_owned()),
        (own.is_contended() == Some(true)).then(|| Doubt::Contended.to_string()),
        (own.cut_off() > 0).then(|| format!("{} of {} cut off", own.cut_off(), own.replies.len())),
        own.error().map(|_| "errors".to_owned()),
    ];
    text::join(notes.into_iter().flatten(), ", ")
}

fn drafting_row(run: &Run, own: &RealSummary) -> Row {
    let drafted = own.draft_tokens();
    let accepted = Field::count(own.accepted_tokens());
    let share = (drafted > 0).then(|| {
        format!(
            " ({})",
            text::percent(f64::from(own.accepted_tokens()) / f64::from(drafted))
        )
    });
    let changed = own.gain.filter(|gain| gain.greedy_replies > 0);

    start(run, own, own.first().speculation.spec_type.is_some())
        .right(
            "times as fast",
            own.gain.and_then(|gain| gain.speedup).map(times),
        )
        .right("drafted", Field::count(drafted))
        .right("accepted", accepted.followed_by(share.unwrap_or_default()))
        .right(
            "extra memory",
            own.gain.and_then(|gain| gain.extra_bytes).map(Field::bytes),
        )
        .right(
            "greedy replies changed",
            changed.map(|gain| {
                Field::fraction(gain.changed_replies as f64, gain.greedy_replies as f64)
            }),
        )
}

fn finding(run: &Run, own: &RealSummary) -> Option<Prose> {
    let speedup = own.gain?.speedup?;
    let verdict = match speedup {
        Estimate { low, .. } if low > 1.0 => "is faster",
        Estimate { high, .. } if high < 1.0 => "is slower",
        _ => "makes no clear difference",
    };

    let start = Prose::strong(format!(
        "For {}, {} {verdict}:",
        name(run, own),
        method(own)
    ));
    Some(start.sentence(format!(
        "it writes {} times as fast as with no drafts.",
        times(speedup)
    )))
}

pub fn page(run: &Run) -> Page {
    let mut page = Page::default();
    let all = summaries(run.state.results());
    if all.is_empty() {
        return page;
    }

    page.heading(2, "Speed on real prompts");
    let has_kinds = all.iter().any(|own| own.kind == ALL);
    let wholes = all.iter().filter(|own| own.kind == ALL || !has_kinds);
    wholes
        .filter_map(|own| finding(run, own))
        .for_each(|finding| page.paragraph(finding));

    let drafts = |own: &&RealSummary| own.first().speculation.spec_type.is_some();
    let shows_method = all.iter().any(|own| drafts(&own));
    page.table(all.iter().map(|own| {
        start(run, own, shows_method)
            .right("first token, ms", spread(own.first_token_ms(), 0))
            .right("t/s", spread(own.rate(), 1))
            .right(
                "server's t/s",
                own.server_rate().map(|rate| Field::decimal(rate, 1)),
            )
            .right("answer, s", spread(own.answer_seconds(), 1))
            .right("tokens", Field::count(own.output_tokens()))
            .left("note", notes(run, own))
    }));
    page.paragraph(
        "Each figure is the median over the prompts, and then the 95th percentile, which for t/s is the slow end. \
         A rate is one stream's, and an answer's time includes its thinking.",
    );

    page.table(
        all.iter()
            .filter(|own| drafts(own) || own.draft_tokens() > 0)
            .map(|own| drafting_row(run, own)),
    );
    page.list(
        all.iter()
            .any(|own| own.is_contended() == Some(true))
            .then(|| Doubt::Contended.explain()),
    );
    page
}
