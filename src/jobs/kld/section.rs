//! The kld job's part of a report.

use super::clusters::figure;
use super::findings::{Findings, Ranked, SpeedKind};
use super::results::SourceKind;
use super::summary::{CandidateSummary, SourceSummary};
use crate::folder::Run;
use crate::page::{Chart, Field, Figure, Page, Prose, Row, Spot, TradeOff};
use crate::record::Prediction;
use crate::{stats, text};

/// With more than this many, each tier has a row and not a column.
const MOST_TIER_COLUMNS: usize = 6;
const MOST_MOVED_ROWS: usize = 10;

fn small(value: f64) -> Field {
    Field::figure(value, figure(value))
}

fn perplexity(value: f64) -> String {
    format!("{value:.3}")
}

fn named_row(candidate: &CandidateSummary) -> Row {
    let name =
        Field::from(&candidate.title).remarked((!candidate.is_whole).then_some("only in part"));
    Row::new().left("model", name)
}

fn extent(summary: &SourceSummary) -> String {
    let source = summary.source;
    match (source.kind, source.cases) {
        (SourceKind::Text, _) => format!(
            "the second halves of {}",
            text::count(summary.clusters, "chunk")
        ),
        (_, Some(all)) if summary.clusters < all => {
            format!(
                "the base's replies to {} of {all} prompts",
                summary.clusters
            )
        }
        _ => format!(
            "the base's replies to {}",
            text::count(summary.clusters, "prompt")
        ),
    }
}

fn finding(findings: &Findings) -> Option<Prose> {
    let (closest, others) = findings.ranking.split_first()?;
    let about = |own: &Ranked| match own.is_near_the_floor {
        true => "a KLD that is no more than rounding".to_owned(),
        false => format!("a KLD of {}", figure(own.divergence)),
    };

    let title = &closest.candidate.title;
    let mut prose = match others.is_empty() {
        true => Prose::strong(format!("{title} has {}.", about(closest))),
        false => Prose::strong(format!("{title} is closest to the base"))
            .plain(format!(", with {}.", about(closest))),
    };

    let smallest = others
        .iter()
        .filter(|own| own.size < closest.size)
        .min_by_key(|own| own.size);
    if let Some((own, divergence)) = smallest
        .or(others.last())
        .and_then(|own| Some((own, own.candidate.divergence?)))
    {
        let which = if smallest.is_some() {
            "smallest"
        } else {
            "furthest"
        };
        prose = prose.sentence(format!(
            "The {which}, {}, has {}, and prefers another token than the base in {:.1}% of places.",
            own.candidate.title,
            about(own),
            100.0 * (1.0 - divergence.same_top)
        ));
    }

    for own in others {
        if let Some(index) = own.beaten_by {
            prose = prose.sentence(format!(
                "{} is beaten by {}, which is closer, no larger and no slower.",
                own.candidate.title, findings.ranking[index].candidate.title
            ));
        }
    }
    Some(prose)
}

fn speed_title(kind: SpeedKind) -> &'static str {
    match kind {
        SpeedKind::Generation => "tg t/s",
        SpeedKind::Reading => "read t/s",
    }
}

fn main_row(findings: &Findings, candidate: &CandidateSummary) -> Row {
    let ranked = findings
        .ranking
        .iter()
        .find(|own| own.candidate.head.id == candidate.head.id);
    let own = candidate.divergence;
    let same_top =
        own.map(|own| Field::figure(own.same_top, format!("{:.1}%", 100.0 * own.same_top)));
    let speed = ranked
        .and_then(|own| own.speed)
        .map(|rate| Field::decimal(rate, 0));
    let flips = ranked.and_then(|own| own.flips.as_ref());

    named_row(candidate)
        .right("size", candidate.card.size_bytes.map(Field::bytes))
        .right("KLD", own.map(|own| own.mean.field()))
        .right("median", own.map(|own| small(own.median)))
        .right("99%", own.map(|own| small(own.p99)))
        .right("99.9%", own.map(|own| small(own.p999)))
        .right("same top", same_top)
        .right(
            "perplexity",
            Field::figure(
                candidate.perplexity.value,
                perplexity(candidate.perplexity.value),
            ),
        )
        .right(speed_title(findings.speed_kind), speed)
        .left(
            "flipped cases",
            flips.map(|own| format!("{} lost, {} gained", own.worse.len(), own.better.len())),
        )
}

fn legend(summary: &SourceSummary, base: &str) -> String {
    let first = &summary.candidates[0];
    let mut words = format!(
        "KLD is in nats, from {base}, over {} in {}. Intervals are 95%, with each {} as one cluster.",
        text::count(first.tokens, "token"),
        extent(summary),
        if summary.source.kind == SourceKind::Text {
            "chunk"
        } else {
            "prompt"
        }
    );

    if let Some(own) = first.base_perplexity {
        words += &format!(" The base's perplexity is {}.", perplexity(own.value));
    }
    if let Some(floor) = summary.noise_floor {
        words += &format!(
            " The noise floor, which is its KLD from itself in other batches, is {}.",
            figure(floor)
        );
    }
    if !summary.samplings.is_empty() {
        words += &format!(" Its sampling: {}.", text::join(&summary.samplings, "; "));
    }
    words
}

fn pair_row(pair: &[Ranked]) -> Option<Row> {
    let [closer, further] = pair else { return None };
    let step = further.step?;
    let is_rounding = further.is_near_the_floor;
    let verdict = match step.p < 0.05 {
        _ if is_rounding => "both are rounding".to_owned(),
        true if step.p < 0.001 => "clearly further (p below 0.001)".to_owned(),
        true => format!("clearly further (p = {:.3})", step.p),
        false => format!("no clear difference (p = {:.2})", step.p),
    };

    Some(
        Row::new()
            .left("paired", &further.candidate.title)
            .left("against", &closer.candidate.title)
            .right(
                "times the KLD",
                (!closer.is_near_the_floor).then(|| step.times.field()),
            )
            .left("verdict", verdict),
    )
}

fn position_row(summary: &SourceSummary, candidate: &CandidateSummary) -> Row {
    let mut row = Row::new().left("KLD by position", &candidate.title);
    for (range, mean) in summary.positions.iter().zip(&candidate.by_position) {
        row = row.right(
            format!("{}–{}", range.start, range.end - 1),
            mean.map(|own| small(own.value)),
        );
    }
    row
}

fn add_tiers(page: &mut Page, summary: &SourceSummary) {
    let tiers = Vec::from_iter(summary.candidates[0].by_tier.keys());
    let field = |candidate: &CandidateSummary, tier: &str| {
        candidate.by_tier.get(tier).map(|own| small(own.value))
    };

    if tiers.len() > MOST_TIER_COLUMNS {
        page.table(tiers.iter().map(|&&tier| {
            let start = Row::new().left("KLD by tier", tier);
            summary
                .candidates
                .iter()
                .fold(start, |row, own| row.right(&own.title, field(own, tier)))
        }));
    } else if tiers.len() > 1 {
        page.table(summary.candidates.iter().map(|own| {
            let start = Row::new().left("KLD by tier", &own.title);
            tiers
                .iter()
                .fold(start, |row, &&tier| row.right(tier, field(own, tier)))
        }));
    }
}

/// In quotes and with escapes, so that spaces and line ends show.
pub fn prediction(prediction: &Prediction) -> String {
    format!(
        "{:?} {}",
        prediction.text,
        text::percent(prediction.probability.into())
    )
}

fn add_moved(page: &mut Page, findings: &Findings) {
    let damaged = Vec::from_iter(findings.ranking.iter().filter(|own| !own.is_near_the_floor));
    let each = (MOST_MOVED_ROWS / damaged.len().max(1)).max(1);

    page.table(damaged.iter().flat_map(|own| {
        own.candidate
            .moved
            .iter()
            .take(each)
            .map(|(passage, moved)| {
                Row::new()
                    .left("moved most", &own.candidate.title)
                    .left("in", *passage)
                    .left("after", text::ending(&moved.before, 40))
                    .left("the base expects", prediction(&moved.base))
                    .left("it expects", prediction(&moved.candidate))
                    .right("KLD", small(moved.divergence.into()))
            })
    }));
}

fn add_flips(page: &mut Page, findings: &Findings) {
    let Some(from) = &findings.flips_from else {
        return;
    };

    let mut lines = Vec::new();
    for own in &findings.ranking {
        let sides = own
            .flips
            .iter()
            .flat_map(|own| [("loses", &own.worse), ("gains", &own.better)]);
        for (verb, cases) in sides.filter(|(_, cases)| !cases.is_empty()) {
            let cases = text::excerpt(&cases.join(", "), 300);
            lines.push(format!(
                "Beside {from}, {} {verb}: {cases}",
                own.candidate.title
            ));
        }
    }
    page.list(lines);
}

/// `merit` says whether more across is better, as 1, or worse, as -1.
fn chart(title: String, axis: &str, merit: f64, points: Vec<(&Ranked, f64)>) -> Chart {
    let merits = Vec::from_iter(
        points
            .iter()
            .map(|(own, across)| (merit * across, -own.divergence)),
    );
    let spot = |((own, across), on_frontier): ((&Ranked, f64), bool)| {
        Some(Spot {
            series: own.candidate.title.clone(),
            label: String::new(),
            across,
            score: own.candidate.divergence?.mean.estimate(),
            on_frontier,
        })
    };

    Chart {
        stem: "kld",
        title,
        figure: Figure::Divergence(TradeOff {
            axis: axis.to_owned(),
            spots: points
                .into_iter()
                .zip(stats::frontier(&merits))
                .filter_map(spot)
                .collect(),
        }),
    }
}

fn add_charts(page: &mut Page, name: &str, findings: &Findings) {
    // One that equals the base would stretch the scale over nothing.
    let shown = || findings.ranking.iter().filter(|own| !own.is_near_the_floor);
    let is_large = shown().any(|own| own.size >= 4 << 30);
    let (axis, unit) = if is_large {
        ("size in GiB", 1 << 30)
    } else {
        ("size in MiB", 1 << 20)
    };

    if shown().any(|own| shown().any(|other| other.size != own.size)) {
        let sizes = shown().map(|own| (own, own.size as f64 / f64::from(unit)));
        page.chart(chart(
            format!("KLD against size on {name}"),
            axis,
            -1.0,
            sizes.collect(),
        ));
    }

    let speeds = Vec::from_iter(shown().filter_map(|own| Some((own, own.speed?))));
    if speeds.len() > 1 {
        let axis = match findings.speed_kind {
            SpeedKind::Generation => "generated tokens a second",
            SpeedKind::Reading => "tokens read a second",
        };
        page.chart(chart(
            format!("KLD against speed on {name}"),
            axis,
            1.0,
            speeds,
        ));
    }
}

fn add_divergences(page: &mut Page, run: &Run, summary: &SourceSummary, base: &str) {
    let findings = Findings::of(run, summary);
    page.heading(2, format!("KL divergence on {}", summary.source.name));
    if let Some(prose) = finding(&findings) {
        page.paragraph(prose);
    }

    page.table(
        summary
            .candidates
            .iter()
            .map(|own| main_row(&findings, own)),
    );
    page.paragraph(legend(summary, base));
    add_flips(page, &findings);
    page.table(findings.ranking.windows(2).filter_map(pair_row));
    add_charts(page, &summary.source.name, &findings);

    page.table(
        summary
            .candidates
            .iter()
            .map(|own| position_row(summary, own)),
    );
    add_tiers(page, summary);
    add_moved(page, &findings);
}

fn add_perplexities(page: &mut Page, summary: &SourceSummary) {
    page.heading(2, format!("Perplexity on {}", summary.source.name));
    page.table(summary.candidates.iter().map(|own| {
        named_row(own)
            .right("size", own.card.size_bytes.map(Field::bytes))
            .right("perplexity", own.perplexity.shown(perplexity))
            .right("chunks", Field::count(own.passages))
            .right("tokens", Field::count(own.tokens))
    }));

    let mut prose = Prose::from(
        "The second half of each chunk is scored. Intervals are 95%, with each chunk as one cluster.",
    );
    if summary
        .candidates
        .iter()
        .any(|own| own.vocabulary != summary.candidates[0].vocabulary)
    {
        prose = prose.sentence(
            "These models have different vocabularies, so their perplexities cannot be compared.",
        );
    }
    page.paragraph(prose);
}

pub fn page(run: &Run, summaries: &[SourceSummary]) -> Page {
    let mut page = Page::default();
    for summary in summaries {
        match &summary.base {
            Some(base) => add_divergences(&mut page, run, summary, &base.name),
            None => add_perplexities(&mut page, summary),
        }
    }
    page
}
