//! The tables of each pack: scores, tiers, reliability and cost.

use std::collections::BTreeSet;

use anyhow::Result;

use super::cells::{self, Item, Summary};
use super::markdown::{Page, Row, escape, figure, interval, row};
use super::{dialogues, effort, rubrics};
use crate::folder::Run;
use crate::pack::{Case, Pack};
use crate::record::{Finish, Help, Job, Outcome};
use crate::{digest, stats, text};

/// The columns that say which cell a row is, and whether its limits cut many replies off.
pub(super) fn names(summary: &Summary) -> Row {
    let cell = summary.cell;
    let effort = text::join(cell.effort.iter().chain(&cell.same_as), " = ");
    let compares_help = summary.run.setup.plan.job(Job::Case).is_some_and(|job| job.get("reference").is_some());
    let reference = cell.reference.or(compares_help.then_some(Help::None));
    row![
        "model" => summary.title,
        "effort" => effort,
        "variant" => cell.variant.as_deref().unwrap_or_default(),
        "reference" => reference.map(|help| help.to_string()).unwrap_or_default(),
        "grammar" => if cell.constrained { "constrained" } else { "" },
        "replies" => summary.cut_off().unwrap_or_default(),
    ]
}

pub(super) fn trimmed(number: f64) -> String {
    format!("{number:.2}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn scores(summary: &Summary) -> Row {
    let (points, tally) = (summary.points(), summary.tally(|_| true, |item| item.passed()));
    let caused = |cause: &str| {
        summary
            .items
            .iter()
            .filter(|item| item.verdict.is_some_and(|verdict| verdict.cause.as_deref() == Some(cause)))
            .count()
    };
    // A rubric's cause is its marks, which would hide that the reply was cut off.
    let marked_though_cut_off = summary.items.iter().filter(|item| {
        let finish = item.reply.answer.completion().and_then(|done| done.finish);
        item.verdict.is_some_and(|verdict| verdict.rubric.is_some()) && finish.is_some_and(|why| why != Finish::Stop)
    });
    let truncated = caused("truncated") + marked_though_cut_off.count();
    let counts = [Outcome::Partial, Outcome::TooLong, Outcome::Error, Outcome::Pending]
        .map(|outcome| (summary.count(outcome), outcome.to_string()));
    let faults = [
        (truncated, "truncated"),
        (caused(crate::score::LOOP), "in a loop"),
        (caused("extraction"), "not extracted"),
        (summary.unanswered_cases().len(), "with no reply"),
    ];
    let beside = faults
        .into_iter()
        .map(|(count, words)| (count, words.to_owned()))
        .chain(counts)
        .filter(|(count, _)| *count > 0)
        .map(|(count, word)| format!("{count} {word}"));
    let mut row = names(summary);
    row.extend(row![
        ">pass rate" => interval(summary.pass_rate()),
        ">passed" => format!("{}/{}", summary.count(Outcome::Pass), tally.values().map(|(_, trials)| trials).sum::<usize>()),
        ">points" => format!("{}/{}", trimmed(points.0), trimmed(points.1)),
    ]);
    if let Some(k) = tally.values().map(|&(_, trials)| trials).min().filter(|&k| k > 1) {
        let over_cases = |value: &dyn Fn(usize, usize) -> f64| {
            interval(stats::rate(&tally.values().map(|&(passes, trials)| value(passes, trials)).collect::<Vec<_>>()))
        };
        row.push((format!(">pass@{k}"), over_cases(&|passes, trials| stats::pass_at_k(trials, passes, k))));
        row.extend(row![">every trial" => over_cases(&|passes, trials| f64::from(u8::from(passes == trials)))]);
    }
    row.extend(row!["beside the score" => text::join(beside, ", ")]);
    row
}

/// Reliability is the share of calls that the consumer's parser takes.
fn reliability(summary: &Summary, first_tier: Option<&str>) -> Row {
    let taken = |item: &Item| item.score > Some(0.0);
    let of_calls = |chosen: &dyn Fn(&Case) -> bool, test: &dyn Fn(&Item) -> bool| {
        let tally = summary.tally(chosen, test);
        let (met, calls) = tally.values().fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        format!(
            "{met}/{calls} = {}",
            interval((calls > 0).then(|| stats::wilson(met as f64 / calls as f64, tally.len())))
        )
    };
    let mut row = names(summary);
    row.extend(row![
        ">overall reliability" => of_calls(&|_| true, &taken),
        ">strict reliability" => of_calls(&|_| true, &|item| taken(item) && !item.verdict.is_some_and(|verdict| verdict.recovered)),
    ]);
    row.extend(first_tier.map(|tier| {
        (format!(">tier {tier} reliability"), of_calls(&|case| case.tier.as_deref() == Some(tier), &taken))
    }));
    row
}

fn costs(summary: &Summary) -> Option<Row> {
    let both = |figures: Option<Vec<f64>>, decimals| {
        figures
            .filter(|figures| !figures.is_empty())
            .map(|figures| {
                format!("{} / {}", figure(stats::mean(&figures), decimals), figure(stats::median(&figures), decimals))
            })
            .unwrap_or_default()
    };
    let done = || summary.items.iter().filter_map(|item| item.reply.answer.completion());
    let latency = stats::median(&summary.figures(|_, done| done.latency_ns.map(|time| time as f64 / 1e9))?)?;
    let streams = done().filter_map(|done| done.streams).max().unwrap_or(1) as usize;
    let estimate = if done().any(|done| done.prompt_ns.is_some()) { " (estimate)" } else { "" };
    let money = both(summary.figures(|reply, _| cells::money(summary.run, reply).map(|(amount, _)| amount)), 6);
    let source = summary
        .items
        .iter()
        .find_map(|item| cells::money(summary.run, item.reply))
        .map(|(_, source)| source)
        .filter(|_| !money.is_empty());
    let mut row = names(summary);
    row.extend(row![
        ">tokens" => both(summary.figures(|_, done| cells::tokens(done)), 0),
        ">thinking" => both(summary.figures(|_, done| done.thinking_tokens.map(f64::from)).filter(|_| done().any(|done| done.thinking.is_some() || done.thinking_tokens > Some(0))), 0),
        ">seconds" => both(summary.figures(|_, done| cells::seconds(done)), 2) + estimate,
        ">money" => source.map(|source| format!("{money} ({})", source.replace('_', " "))).unwrap_or_default(),
        ">p50 latency" => format!("{latency:.2} s at {}", text::count(streams, "stream")),
        ">cache hits" => summary.mean(|_, done| cells::cache_hit_rate(done)).map(text::percent).unwrap_or_default(),
        ">tool calls" => done().map(|done| done.tool_calls).chain(summary.items.iter().filter_map(|item| Some(item.verdict?.trace.as_ref()?.tool_calls))).sum::<u32>(),
    ]);
    Some(row)
}

fn add_pack(page: &mut Page, run: &Run, pack: &Pack, summaries: &[&Summary], runs: &[Run]) -> Result<()> {
    let frozen = run.setup.manifest.packs.iter().any(|record| record.name == pack.name && record.frozen);
    let scorers: BTreeSet<u32> = run
        .state
        .verdicts
        .values()
        .map(|graded| graded.scorer_version)
        .chain(run.state.verdicts.is_empty().then_some(run.setup.manifest.scorer_version))
        .collect();
    page.heading(2, &format!("Pack: {}", pack.name));
    page.paragraph(escape(&format!(
        "Version {} ({}{}), scorers {}. Intervals are 95%, with the trials of a case as one cluster.",
        pack.version,
        digest::short(&pack.hash),
        if frozen { "" } else { ", not frozen" },
        text::join(scorers, " and ")
    )));
    for (_, tools) in run.state.scored_with.iter().filter(|(name, _)| *name == pack.name) {
        page.paragraph(escape(&format!("Scored with {}.", tools.join("; "))));
    }
    page.table(summaries.iter().map(|summary| scores(summary)));
    rubrics::section(page, summaries, runs)?;
    dialogues::section(page, summaries);
    let tiers: BTreeSet<&str> =
        summaries.iter().flat_map(|summary| &summary.items).filter_map(|item| item.case.tier.as_deref()).collect();
    if pack.reliability {
        page.table(summaries.iter().map(|summary| reliability(summary, tiers.first().copied())));
    }
    if tiers.len() > 1 {
        page.table(summaries.iter().map(|summary| {
            let tier = |tier: &&str| {
                (
                    format!(">tier {tier} {}", pack.tiers.get(*tier).map_or("", String::as_str)).trim().to_owned(),
                    interval(summary.rate(|case| case.tier.as_deref() == Some(tier), |item| item.passed())),
                )
            };
            names(summary).into_iter().chain(tiers.iter().map(tier)).collect()
        }));
    }
    let costs: Vec<Row> = summaries.iter().filter_map(|summary| costs(summary)).collect();
    if !costs.is_empty() {
        let prices = run
            .setup
            .manifest
            .prices
            .as_ref()
            .map(|prices| format!(" Prices are in {}, from table {}.", prices.currency, prices.version));
        page.paragraph(format!(
            "Cost of a call, mean / median, as if it ran alone.{}",
            escape(&prices.unwrap_or_default())
        ));
        page.table(costs);
    }
    effort::section(page, run, pack, summaries)
}

pub(super) fn section(page: &mut Page, run: &Run, runs: &[Run]) -> Result<()> {
    let all = cells::all(run);
    for pack in &run.setup.packs {
        let own: Vec<&Summary> = all.iter().filter(|summary| summary.cell.pack == pack.name).collect();
        if !own.is_empty() {
            add_pack(page, run, pack, &own, runs)?;
        }
    }
    Ok(())
}
