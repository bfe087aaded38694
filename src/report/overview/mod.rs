//! The answer that a report opens with: one row a model, over all the runs.

mod gate;
mod keys;
mod lines;
mod scores;
mod speeds;

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexMap;

use super::cells;
use super::chart::{self, Point};
use super::markdown::{Page, Row, escape, interval, row};
use super::need::Need;
use super::packs::trimmed;
use super::speed::{self, Doubt};
use crate::folder::Run;
use crate::text;
pub use gate::Answer;
use gate::Gate;
use lines::Line;
use scores::{Score, Yardstick};
use speeds::Timing;

fn score_cell(score: &Score) -> String {
    let figure = interval(Some(score.estimate)) + if score.flaw.is_some() { " ‡" } else { "" };
    text::join(std::iter::once(&figure).chain(&score.cut_off), ", ")
}

impl Line<'_> {
    /// `depths` are those whose speed and memory get columns.
    fn row(&self, packs: &IndexMap<&str, Yardstick>, combined: &[&str], depths: &BTreeSet<u32>) -> Row {
        let mut row = row!["model" => self.name, ">size" => self.size.map(text::bytes).unwrap_or_default()];
        for &depth in depths {
            let speeds = self.at(depth);
            let at = if depth > 0 { format!(" at {}", text::tokens(depth)) } else { String::new() };
            let shown = |timing: Option<Timing>| timing.map(|timing| timing.shown()).unwrap_or_default();
            row.extend(row![
                format!(">memory{at}") => speeds.memory().map(text::bytes).unwrap_or_default(),
                format!(">pp t/s{at}") => shown(speeds.prompt),
                format!(">tg t/s{at}") => shown(speeds.generation),
            ]);
        }

        let context = self.reach.as_ref().map(|reach| {
            let way = if reach.way.is_empty() { String::new() } else { format!(" ({})", reach.way) };
            let unconfirmed =
                (reach.finding.unconfirmed && !reach.finding.is_undecided()).then(|| "unconfirmed".to_owned());
            text::join([reach.finding.brief()].into_iter().chain(unconfirmed).chain(reach.cut_off.clone()), ", ") + &way
        });
        row.extend(row!["effective context" => context.unwrap_or_default()]);
        for (pack, yardstick) in packs {
            row.push((
                format!(">{pack}{}", yardstick.extent),
                self.scores.get(pack).map(score_cell).unwrap_or_default(),
            ));
        }

        let points = self.combined(combined).map(|(points, most)| {
            let is_cut_off = combined.iter().any(|pack| self.sound(pack).is_some_and(|score| score.cut_off.is_some()));
            format!("{}/{}{}", trimmed(points), trimmed(most), if is_cut_off { ", some cut off" } else { "" })
        });
        row.extend(row![">Combined" => points.unwrap_or_default(), "timed on" => self.timed_on]);
        row
    }
}

/// With its device, where another line has the same name.
fn full_name(line: &Line, lines: &[Line]) -> String {
    let twins = lines.iter().filter(|other| other.name == line.name).count();
    if twins > 1 && !line.timed_on.is_empty() {
        format!("{} on {}", line.name, line.timed_on)
    } else {
        line.name.clone()
    }
}

/// A rate depends on the test's length, so only the lines with the commonest test are drawn.
fn quality_against_speed(page: &mut Page, lines: &[Line], pack: &str) {
    let mut drawn: Vec<(&Line, Timing, &Score)> =
        lines.iter().filter_map(|line| Some((line, line.at(0).generation?, line.sound(pack)?))).collect();
    let tests = || drawn.iter().map(|(_, timing, _)| timing);
    let standing =
        |own: &&Timing| (tests().filter(|other| other.record.test == own.record.test).count(), own.is_usual());
    let Some(test) = tests().max_by_key(standing).map(|timing| timing.record.test) else { return };
    drawn.retain(|(_, timing, _)| timing.record.test == test);

    let point = |(line, timing, score): &(&Line, Timing, &Score)| {
        let cost = timing.sound_rate()?;
        let rate = score.estimate;
        let beats = |(_, timing, other): &(&Line, Timing, &Score)| {
            let Some(speed) = timing.sound_rate() else { return false };
            let other = other.estimate;
            speed >= cost && other.value >= rate.value && (speed > cost || other.value > rate.value)
        };
        Some(Point {
            series: full_name(line, lines) + &speed::marks(&timing.doubts()),
            label: score.cut_off.clone().unwrap_or_default(),
            cost,
            rate,
            on_frontier: !drawn.iter().any(beats),
        })
    };
    if let points @ [_, _, ..] = drawn.iter().filter_map(point).collect::<Vec<_>>().as_slice() {
        let title = format!("Quality against speed on {pack}");
        page.image(
            "speed",
            &title,
            chart::quality_against(&title, &format!("generated tokens a second ({test})"), points),
        );
    }
}

/// Adds the table, and says which models meet all of `needs`.
pub fn section(page: &mut Page, runs: &[Run], needs: &[Need]) -> Result<Answer> {
    let needs = Need::together(needs);
    let depths: BTreeSet<u32> = needs.iter().map(Need::depth).chain([0]).collect();
    let all_packs = || runs.iter().flat_map(|run| &run.setup.packs);
    needs.iter().try_for_each(|need| need.check(all_packs().map(|pack| pack.name.as_str())))?;
    let mut in_order: Vec<&Run> = runs.iter().collect();
    in_order.sort_by_key(|run| run.setup.manifest.created.parse::<jiff::Timestamp>().ok());
    let (sweeps, summaries) =
        (lines::sweeps(&in_order)?, in_order.iter().flat_map(|run| cells::all(run)).collect::<Vec<_>>());
    let names: indexmap::IndexSet<&str> = summaries.iter().map(|summary| summary.cell.pack.as_str()).collect();
    let yardstick =
        |name| Some((name, Yardstick::among(summaries.iter().filter(|summary| summary.cell.pack == name))?));
    let packs: IndexMap<&str, Yardstick> = names.into_iter().filter_map(yardstick).collect();
    let combined: Vec<&str> =
        packs.keys().copied().filter(|name| all_packs().any(|pack| pack.name == *name && pack.combined)).collect();
    let lines = lines::gather(&in_order, &sweeps, &summaries, &packs);
    if !lines.is_empty() {
        page.heading(2, "Models");
        page.table(lines.iter().map(|line| line.row(&packs, &combined, &depths)));
        let sum = if combined.is_empty() {
            String::new()
        } else if lines.iter().all(|line| line.combined(&combined).is_none()) {
            format!(" No row has a Combined, which needs a comparable score on each of {}.", combined.join(", "))
        } else {
            format!(" Combined adds the points of {}.", combined.join(", "))
        };
        let scores = if packs.is_empty() { "" } else { "Scores are shares of a pack's points, with 95% intervals. " };
        page.paragraph(escape(&format!(
            "{scores}A gap is not measured. Of repeated runs the newest comparable one counts.{sum}"
        )));
        let scores =
            lines.iter().flat_map(|line| line.scores.iter().map(move |(pack, score)| (&line.name, pack, &score.flaw)));
        let notes = scores.filter_map(|(name, pack, flaw)| {
            Some(format!("‡ {name} on {pack} is not comparable: it has {}.", flaw.as_ref()?))
        });
        let timings = lines.iter().flat_map(|line| depths.iter().flat_map(|&depth| line.at(depth).timings()));
        let doubts = timings.flat_map(|timing| timing.doubts());
        page.list(notes.chain(doubts.map(Doubt::explain)).collect::<BTreeSet<_>>());
    }
    let gate = Gate { needs: &needs, packs: &packs, combined: &combined };
    let answer = if needs.is_empty() { Answer::default() } else { gate.judge(page, &lines) };
    packs.keys().for_each(|pack| quality_against_speed(page, &lines, pack));
    Ok(answer)
}
