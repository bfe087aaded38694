//! What a matrix shows: where effort stops paying, the frontier, and the cheapest cell that clears a bar.

use anyhow::Result;
use serde::Deserialize;

use super::cells::{self, Summary};
use super::chart::{self, Point};
use super::markdown::{Page, escape, interval, points, row};
use crate::folder::Run;
use crate::pack::{Case, Pack, Split};
use crate::record::Job;
use crate::stats::Paired;
use crate::text::{self, percent};

#[derive(Deserialize)]
struct Gates {
    margin: Option<f64>,
    pass_bar: Option<f64>,
}

/// A level's name. A model that thinks even at `off` has run with no budget.
fn label<'a>(summary: &Summary<'a>) -> &'a str {
    let thought = summary
        .items
        .iter()
        .filter_map(|item| item.reply.answer.completion())
        .any(|done| done.thinking_tokens > Some(0));
    match summary.cell.effort.as_deref() {
        Some("off") if thought && summary.cell.same_as.iter().any(|other| other == "full") => "full",
        Some("off") if thought => "off (which still thinks)",
        other => other.unwrap_or("default"),
    }
}

/// One model's levels, cheapest first: by their own meaning where they are of one kind, else by tokens spent.
fn in_order<'a>(mut levels: Vec<&'a Summary<'a>>) -> Vec<&'a Summary<'a>> {
    let as_budget = |summary: &Summary| match label(summary) {
        "off" => Some(0),
        "full" => Some(usize::MAX),
        other => other.parse::<usize>().ok().map(|budget| budget + 1),
    };
    let as_word = |summary: &Summary| {
        ["off", "minimal", "low", "medium", "high", "xhigh", "max", "full"]
            .iter()
            .position(|word| *word == label(summary))
    };
    if levels.iter().all(|level| as_budget(level).is_some()) {
        levels.sort_by_key(|level| as_budget(level));
    } else if levels.iter().all(|level| as_word(level).is_some()) {
        levels.sort_by_key(|level| as_word(level));
    } else {
        levels.sort_by_key(|level| level.mean(|_, done| cells::tokens(done)).unwrap_or(0.0) as u64);
    }
    levels
}

/// The one line for a model. `gain(high, low)` compares two of `labels` by index.
fn finding(model: &str, labels: &[&str], margin: f64, gain: impl Fn(usize, usize) -> Option<Paired>) -> Option<String> {
    let top = labels.len() - 1;
    let above = |level: usize| (level + 1..=top).map(|higher| gain(higher, level)).collect::<Option<Vec<Paired>>>();
    // The best estimate is the lowest level that no higher one beats by the margin.
    let knee = (0..=top).find(|&level| {
        above(level).is_some_and(|gains| gains.iter().all(|paired| paired.gain.value < margin.max(1e-9)))
    })?;
    let (level, further) = (labels[knee], above(knee)?.iter().map(|paired| paired.gain.high).fold(f64::MIN, f64::max));
    let (whole, rise) = (gain(top, 0)?, (0..knee).filter_map(|lower| gain(knee, lower)).any(|paired| paired.is_gain()));
    let too_small = format!(
        "the pack is too small to tell: its {} could detect a gap of about {:.0} points",
        text::count(whole.cases, "case"),
        whole.detectable * 100.0
    );
    let falls = if whole.is_loss() {
        format!(" The top level is clearly worse: {}.", points(whole.gain))
    } else {
        String::new()
    };
    let slight = above(knee)?.iter().any(Paired::is_gain);
    Some(match (knee, further < margin) {
        (_, false) if slight => format!(
            "Best estimate, unconfirmed: effort stops paying after {level} on {model}; higher levels gain clearly, but by less than the margin."
        ),
        (0, true) if slight => format!("Effort stopped paying after {level} on {model}."),
        (0, true) if !falls.is_empty() => {
            format!("Effort is not the lever on {model}: no level gains over {level}.{falls}")
        }
        (0, true) => format!("The curve is flat on {model}: effort is not the lever."),
        (0, false) => format!("No level beats {level} on {model}, so the curve looks flat, but {too_small}.{falls}"),
        _ if knee == top && gain(top, top - 1)?.is_gain() => {
            format!("Quality still rises at the top level, {level}, on {model}.")
        }
        _ if knee == top && rise => {
            format!("Quality still rises at the top level, {level}, on {model}, though that last step is unconfirmed.")
        }
        _ if knee == top => format!("On {model} the top level, {level}, looks best, but {too_small}."),
        (_, true) => format!("Effort stopped paying after {level} on {model}."),
        _ if rise => format!(
            "Best estimate, unconfirmed: effort stops paying after {level} on {model}; a further gain of {:.0} points is not ruled out.",
            further * 100.0
        ),
        _ => format!("Best estimate, unconfirmed: effort stops paying after {level} on {model}, but {too_small}."),
    })
}

fn ladders(page: &mut Page, summaries: &[&Summary], margin: f64) {
    let several = summaries.iter().any(|summary| {
        (&summary.cell.variant, summary.cell.constrained, summary.cell.reference)
            != (&summaries[0].cell.variant, summaries[0].cell.constrained, summaries[0].cell.reference)
    });
    let (mut steps, mut lines) = (Vec::new(), Vec::new());
    for levels in summaries
        .chunk_by(|a, b| {
            (&a.title, &a.cell.variant, a.cell.constrained, a.cell.reference)
                == (&b.title, &b.cell.variant, b.cell.constrained, b.cell.reference)
        })
        .filter(|levels| levels.len() > 1)
    {
        let (levels, cell) = (in_order(levels.to_vec()), levels[0].cell);
        let wording = text::join(
            cell.variant
                .iter()
                .cloned()
                .chain(cell.constrained.then(|| "constrained".to_owned()))
                .chain(cell.reference.map(|help| format!("reference {help}"))),
            ", ",
        );
        let model = if several && !wording.is_empty() {
            format!("{} ({wording})", levels[0].title)
        } else {
            levels[0].title.clone()
        };
        let labels: Vec<&str> = levels.iter().map(|level| label(level)).collect();
        for (index, pair) in levels.windows(2).enumerate() {
            steps.extend(pair[1].paired_with(pair[0]).map(|paired| {
                comparison(
                    format!("{model}: {} to {}", labels[index], labels[index + 1]),
                    &paired,
                    &pair[1].gains_over(pair[0]),
                )
            }));
        }
        match levels.iter().all(|level| level.is_whole()) {
            true => lines.extend(finding(&model, &labels, margin, |high, low| levels[high].paired_with(levels[low]))),
            false => lines.push(format!("No finding for {model}: some of its rows have no score.")),
        }
        let cut_off = levels.iter().filter_map(|level| Some(format!("{} at {}", level.cut_off()?, label(level))));
        let cut_off = text::join(cut_off, ", ");
        lines.extend(
            (!cut_off.is_empty()).then(|| format!("On {model} this also measures the limits, with {cut_off}.")),
        );
    }
    // Wordings and grammars are compared with the first of their model and effort.
    for (index, summary) in summaries.iter().enumerate() {
        if let Some(first) = summaries[..index]
            .iter()
            .find(|first| (&first.title, &first.cell.effort) == (&summary.title, &summary.cell.effort))
        {
            let name = format!("{} to {}", first.name(), summary.setting());
            steps
                .extend(summary.paired_with(first).map(|paired| comparison(name, &paired, &summary.gains_over(first))));
        }
    }
    page.table(steps);
    lines.iter().for_each(|line| page.paragraph(escape(line)));
}

/// The cases that moved one way, the first few by name.
pub(super) fn moved(gains: &[(&str, f64)], sign: f64, most: usize) -> String {
    let ids: Vec<&str> = gains.iter().filter(|(_, gain)| gain * sign > 1e-12).map(|(id, _)| *id).collect();
    match ids.len() {
        0 => "0".to_owned(),
        all => format!("{all}: {}{}", ids[..all.min(most)].join(", "), if all > most { ", …" } else { "" }),
    }
}

pub(super) fn verdict(paired: &Paired) -> String {
    let word = match (paired.is_gain(), paired.is_loss()) {
        (true, _) => "clearly better",
        (_, true) => "clearly worse",
        _ => "no clear difference",
    };
    format!("{word} (p {})", if paired.p < 0.001 { "below 0.001".to_owned() } else { format!("= {:.3}", paired.p) })
}

fn comparison(name: String, paired: &Paired, gains: &[(&str, f64)]) -> super::markdown::Row {
    row!["paired by case" => name, ">gain" => points(paired.gain), "verdict" => verdict(paired), "better" => moved(gains, 1.0, 4), "worse" => moved(gains, -1.0, 4)]
}

/// The first unit in which every cell has a cost, and those costs.
fn cost_axis(run: &Run, summaries: &[&Summary]) -> Option<(String, Vec<f64>)> {
    let currency =
        run.setup.manifest.prices.as_ref().map_or("billed cost".to_owned(), |prices| prices.currency.clone());
    cells::COSTS.into_iter().find_map(|(unit, _, pick)| {
        let costs = summaries
            .iter()
            .map(|summary| summary.mean(|reply, done| pick(run, reply, done)))
            .collect::<Option<_>>()?;
        Some((if unit == "money" { currency.clone() } else { unit.to_owned() }, costs))
    })
}

fn cheapest(summaries: &[&Summary], unit: &str, costs: &[f64], bar: f64) -> String {
    let has = |split| summaries.iter().flat_map(|summary| &summary.items).any(|item| item.case.split == Some(split));
    let held_out = has(Split::Train) && has(Split::Test);
    let rate = |summary: &Summary, split| {
        summary.rate(|case: &Case| !held_out || case.split == Some(split), |item| item.passed())
    };
    let clears = |summary: &Summary, split| {
        summary.is_whole() && rate(summary, split).is_some_and(|rate| rate.value >= bar - 1e-9)
    };
    let (bar, scope) = (percent(bar), if held_out { " on the train split" } else { "" });
    let Some((chosen, cost)) = summaries
        .iter()
        .zip(costs)
        .filter(|(summary, _)| clears(summary, Split::Train))
        .min_by(|a, b| a.1.total_cmp(b.1))
    else {
        return format!("No cell clears the bar of {bar}{scope}.");
    };
    let check = match (held_out, clears(chosen, Split::Test)) {
        (false, _) if has(Split::Test) => {
            "It was chosen on the test split, so nothing is left to confirm it.".to_owned()
        }
        (false, _) => "No test split was run to confirm it.".to_owned(),
        (_, true) => format!("The test split confirms it: {}.", interval(rate(chosen, Split::Test))),
        (_, false) => format!("The test split does not confirm it: {}.", interval(rate(chosen, Split::Test))),
    };
    let cost = format!("{cost:.*}", if *cost < 10.0 { 6 } else { 0 });
    format!(
        "The cheapest cell that clears {bar}{scope} is {}: {} at {cost} {unit} a call. {check}",
        chosen.name(),
        chosen.marked(interval(rate(chosen, Split::Train)))
    )
}

pub(super) fn section(page: &mut Page, run: &Run, pack: &Pack, summaries: &[&Summary]) -> Result<()> {
    let gates: Gates = run.setup.options(Job::Case)?;
    ladders(page, summaries, gates.margin.unwrap_or(0.05));
    let answered: Vec<&Summary> =
        summaries.iter().copied().filter(|summary| summary.items.iter().any(|item| item.verdict.is_some())).collect();
    let Some((unit, costs)) = cost_axis(run, &answered) else { return Ok(()) };
    let rated: Vec<_> = answered
        .iter()
        .zip(&costs)
        .filter(|(summary, _)| summary.is_whole())
        .filter_map(|(summary, &cost)| Some((summary, cost, summary.pass_rate()?)))
        .collect();
    if rated.len() > 1 {
        let beaten = |cost: f64, rate: f64| {
            rated.iter().any(|(_, other, better)| {
                *other <= cost && better.value >= rate && (*other < cost || better.value > rate)
            })
        };
        let points: Vec<Point> = rated
            .iter()
            .map(|&(summary, cost, rate)| Point {
                series: summary.title.clone(),
                label: text::join(
                    [summary.setting()].into_iter().chain(summary.cut_off()).filter(|part| !part.is_empty()),
                    ", ",
                ),
                cost,
                rate,
                on_frontier: !beaten(cost, rate.value),
            })
            .collect();
        let title = format!("Quality against cost on {}", pack.name);
        page.image("cost", &title, chart::quality_against(&title, &format!("mean {unit} a case"), &points));
        let frontier = rated
            .iter()
            .zip(&points)
            .filter(|(_, point)| point.on_frontier)
            .map(|((summary, ..), _)| summary.marked(summary.name()));
        page.paragraph(escape(&format!(
            "On the frontier of pass rate against {unit}: {}.",
            text::join(frontier, "; ")
        )));
    }
    if let Some(bar) = gates.pass_bar {
        page.paragraph(escape(&cheapest(&answered, &unit, &costs, bar)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each level passes the first so many of the cases.
    fn line(cases: usize, passes: [usize; 3]) -> String {
        let passed = |level: usize, case: usize| f64::from(u8::from(case < passes[level]));
        finding("m", &["off", "128", "512"], 0.05, |high, low| {
            Paired::of(&(0..cases).map(|case| passed(high, case) - passed(low, case)).collect::<Vec<_>>())
        })
        .unwrap()
    }

    #[test]
    fn no_further_gain_is_claimed_only_when_the_interval_rules_it_out() {
        assert_eq!(line(200, [50, 150, 150]), "Effort stopped paying after 128 on m.");
        assert!(line(30, [5, 25, 25]).starts_with("Best estimate, unconfirmed: effort stops paying after 128 on m;"));
    }

    #[test]
    fn flat_rising_and_undecidable_curves_are_told_apart() {
        assert_eq!(line(200, [100, 100, 100]), "The curve is flat on m: effort is not the lever.");
        assert_eq!(line(30, [5, 10, 25]), "Quality still rises at the top level, 512, on m.");
        assert!(
            line(10, [5, 5, 6]).ends_with("too small to tell: its 10 cases could detect a gap of about 80 points.")
        );
        assert!(line(1000, [500, 520, 540]).contains("gain clearly, but by less than the margin"));
        assert!(line(200, [150, 100, 50]).contains("clearly worse"));
    }
}
