//! A pack's heading, and its tables of scores, reliability, tiers and cost.

use super::fields::{named_row, rate};
use super::{answers, dialogue, effort, published, ranking, rubric};
use crate::jobs::cases::summary::{
    ConditionSummary, CostSummary, CostUnit, PackSummary, Reliability, ScoreSummary, Spread,
};
use crate::page::{Field, Page, Row};
use crate::{digest, text};

/// With more tiers than this, each has a row and not a column.
const MOST_TIER_COLUMNS: usize = 6;

fn beside_the_score(score: &ScoreSummary) -> String {
    let mishaps = &score.mishaps;
    let [no_call, malformed, wrong_tool, call_count, wrong_arguments] = mishaps.of_calls;
    let counts = [
        (mishaps.wrong, "wrong"),
        (no_call, "no call"),
        (malformed, "malformed call"),
        (wrong_tool, "wrong tool"),
        (call_count, "wrong number of calls"),
        (wrong_arguments, "wrong arguments"),
        (mishaps.unreadable, "unreadable"),
        (mishaps.truncated, "truncated"),
        (mishaps.loops, "in a loop"),
        (mishaps.not_extracted, "not extracted"),
        (mishaps.unanswered, "with no reply"),
        (mishaps.partial, "partial"),
        (mishaps.too_long, "too_long"),
        (mishaps.errors, "error"),
        (mishaps.pending, "pending"),
    ];

    text::join(
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, words)| format!("{count} {words}")),
        ", ",
    )
}

fn score_row(summary: &ConditionSummary) -> Row {
    let score = &summary.score;
    let mut row = named_row(summary)
        .right("pass rate", rate(score.pass_rate))
        .right("not normalized", score.plain_rate.map(Field::rate))
        .right(
            "passed",
            Field::fraction(score.passed as f64, score.scored as f64),
        )
        .right("points", Field::fraction(score.points, score.most_points));

    if let Some(repeats) = &score.repeats {
        row = row
            .right(format!("pass@{}", repeats.k), rate(repeats.pass_at_k))
            .right("every trial", rate(repeats.every_trial));
    }
    row.left("beside the score", beside_the_score(score))
}

fn reliability_row(pack: &PackSummary, summary: &ConditionSummary) -> Option<Row> {
    let field = |own: &Reliability| {
        let share = rate(own.share);
        Field {
            text: format!("{}/{} = {share}", own.taken, own.calls),
            ..share
        }
    };

    let all = summary.reliability.as_ref()?;
    let row = named_row(summary)
        .right("overall reliability", field(&all.overall))
        .right("strict reliability", field(&all.strict));
    Some(match pack.tiers.first().zip(all.first_tier.as_ref()) {
        Some((tier, own)) => row.right(format!("tier {} reliability", tier.name), field(own)),
        None => row,
    })
}

fn tier_row(pack: &PackSummary, summary: &ConditionSummary) -> Row {
    let mut row = named_row(summary);
    for (tier, own) in pack.tiers.iter().zip(&summary.tier_rates) {
        let title = format!("tier {} {}", tier.name, tier.about.unwrap_or_default());
        row = row.right(title.trim_end(), rate(*own));
    }
    row
}

fn add_tiers(page: &mut Page, pack: &PackSummary) {
    if pack.tiers.len() <= MOST_TIER_COLUMNS {
        return page.table(pack.conditions.iter().map(|own| tier_row(pack, own)));
    }

    page.table(pack.tiers.iter().enumerate().map(|(index, tier)| {
        let start = Row::new().left("tier", tier.name).left("about", tier.about);
        pack.conditions.iter().fold(start, |row, own| {
            row.right(own.cut_off.mark(&own.name), rate(own.tier_rates[index]))
        })
    }));
}

fn cost_row(summary: &ConditionSummary, cost: &CostSummary) -> Row {
    let spread = |spread: Option<Spread>, unit: CostUnit| {
        let decimals = unit.decimals();
        spread.map(|own| {
            Field::decimal(own.mean, decimals)
                .followed_by(format_args!(" / {:.decimals$}", own.median))
        })
    };

    let estimate = if cost.seconds_are_estimated {
        " (estimate)"
    } else {
        ""
    };

    let source = cost
        .money_source
        .map(|source| format!(" ({})", source.to_string().replace('_', " ")));
    let streams = text::count(cost.most_streams as usize, "stream");

    named_row(summary)
        .right("tokens", spread(cost.tokens, CostUnit::Tokens))
        .right("thinking", spread(cost.thinking_tokens, CostUnit::Tokens))
        .right(
            "seconds",
            spread(cost.seconds, CostUnit::Seconds).map(|field| field.followed_by(estimate)),
        )
        .right(
            "money",
            spread(cost.money, CostUnit::Money)
                .zip(source)
                .map(|(field, source)| field.followed_by(source)),
        )
        .right(
            "p50 latency",
            Field::decimal(cost.median_latency, 2).followed_by(format_args!(" s at {streams}")),
        )
        .right("cache hits", cost.cache_hit_rate.map(Field::percent))
        .right("tool calls", Field::count(cost.tool_calls))
}

fn add_costs(page: &mut Page, pack: &PackSummary) {
    let rows: Vec<Row> = pack
        .conditions
        .iter()
        .filter_map(|own| Some(cost_row(own, own.cost.as_ref()?)))
        .collect();
    if rows.is_empty() {
        return;
    }

    let prices = pack.prices.map(|prices| {
        format!(
            " Prices are in {}, from table {}.",
            prices.currency, prices.version
        )
    });
    page.paragraph(format!(
        "Cost of a call, mean / median, as if it ran alone.{}",
        prices.unwrap_or_default()
    ));
    page.table(rows);
}

fn add_pack(page: &mut Page, pack: &PackSummary) {
    let record = pack.record;
    page.heading(2, format!("Pack: {}", record.name));
    page.paragraph(format!(
        "Version {} ({}{}), scorers {}. Intervals are 95%, with the trials of a case as one cluster.",
        record.version,
        digest::short(&record.hash),
        if record.frozen { "" } else { ", not frozen" },
        text::join(&pack.scorer_versions, " and ")
    ));

    if let Some((drawn, all)) = pack.sample {
        page.paragraph(format!(
            "This is a seeded sample of {drawn} of its {all} cases, with each tier in proportion. \
             An interval says where the score on all of them may lie."
        ));
    }

    for tools in &pack.scored_with {
        page.paragraph(format!("Scored with {}.", tools.join("; ")));
    }

    page.table(pack.conditions.iter().map(score_row));
    published::add_expectations(page, pack);
    published::add_instructions(page, pack);
    if let Some(ranking) = &pack.ranking {
        ranking::add_finding(page, ranking);
    }
    answers::add_findings(page, pack);
    answers::add_tables(page, pack);
    if let Some(ranking) = &pack.ranking {
        ranking::add_table(page, ranking);
    }

    rubric::add(page, pack);
    dialogue::add(page, pack);
    page.table(
        pack.conditions
            .iter()
            .filter_map(|own| reliability_row(pack, own)),
    );

    if pack.tiers.len() > 1 {
        add_tiers(page, pack);
    }

    add_costs(page, pack);
    effort::add(page, pack);
}

pub fn page(packs: &[PackSummary]) -> Page {
    let mut page = Page::default();
    for pack in packs {
        add_pack(&mut page, pack);
    }
    page
}
