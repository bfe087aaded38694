//! The answer that a report opens with: one row a model, over all the runs.

mod keys;
mod lines;
mod scores;

use std::collections::BTreeSet;

use anyhow::Result;
use indexmap::IndexMap;

use super::cells;
use super::chart::{self, Point};
use super::markdown::{Page, Row, escape, figure, interval, row};
use super::need::{Figure, Need};
use super::packs::trimmed;
use super::speed::{self, Doubt};
use crate::folder::Run;
use crate::text;
use lines::Line;
use scores::{Score, Yardstick};

impl Line<'_> {
    fn rate(&self, which: usize) -> Option<f64> {
        self.speeds[which].and_then(|(record, found)| found.rate(&record.test).0)
    }

    fn doubts(&self, which: usize) -> Vec<Doubt> {
        self.speeds[which].map(|(record, found)| speed::doubts(record, found)).unwrap_or_default()
    }

    /// A device whose logits are wrong has a rate that is worth nothing.
    fn sound_rate(&self, which: usize) -> Option<f64> {
        self.rate(which).filter(|_| !self.doubts(which).contains(&Doubt::Diverges))
    }

    fn timing_doubts(&self, figure: &Figure) -> Vec<Doubt> {
        match figure {
            Figure::Prompt => self.doubts(0),
            Figure::Generation => self.doubts(1),
            _ => Vec::new(),
        }
    }

    /// None where a disturbed trial leaves it open. Contention only lowers a rate, so one that clears a floor has
    /// cleared it.
    fn meets(&self, need: &Need, combined: &[&str]) -> Option<bool> {
        let Some(value) = self.figure(&need.figure, combined) else { return Some(false) };
        let is_met = need.is_met_by(value);
        let could_change = is_met != need.is_met_by(f64::INFINITY);
        let is_contended = self.timing_doubts(&need.figure).contains(&Doubt::Contended);
        (!(is_contended && could_change)).then_some(is_met)
    }

    fn speed_caveats(&self, which: usize, name: &str) -> Vec<String> {
        let doubted = self.doubts(which).into_iter().map(|doubt| format!("a {} {name}", doubt.word()));
        self.unusual_test(which).into_iter().chain(doubted).collect()
    }

    fn unusual_test(&self, which: usize) -> Option<String> {
        self.speeds[which].filter(|(record, _)| !lines::is_usual(record)).map(|(record, _)| record.test.to_string())
    }

    fn memory(&self) -> Option<u64> {
        let peaks = self
            .speeds
            .iter()
            .flatten()
            .filter_map(|(_, found)| Some(found.peak_ram_bytes? + found.peak_vram_bytes.unwrap_or(0)));
        peaks.max()
    }

    fn timed_on(&self) -> String {
        let place = |(_, found): &lines::Timed| {
            let (placement, driver) = (&found.placement, speed::driver(found));
            format!("{}: {} {driver}", placement.backend, placement.device_description).trim_end().to_owned()
        };
        self.speeds.iter().flatten().next().map(place).unwrap_or_default()
    }

    fn sound(&self, pack: &str) -> Option<&Score> {
        self.scores.get(pack).filter(|score| score.flaw.is_none())
    }

    /// None unless it has a sound score on every one of `packs`.
    fn combined(&self, packs: &[&str]) -> Option<(f64, f64)> {
        let add = |sum: (f64, f64), pack: &&str| {
            self.sound(pack).map(|score| (sum.0 + score.points.0, sum.1 + score.points.1))
        };
        packs.iter().try_fold((0.0, 0.0), add).filter(|_| !packs.is_empty())
    }

    fn figure(&self, figure: &Figure, combined: &[&str]) -> Option<f64> {
        match figure {
            Figure::Prompt => self.sound_rate(0),
            Figure::Generation => self.sound_rate(1),
            Figure::Context => {
                let finding = self.reach.as_ref().map(|reach| reach.finding).filter(|own| !own.is_undecided());
                finding.map(|finding| f64::from(finding.held.unwrap_or(0)))
            }
            Figure::Size => self.size.map(|size| size as f64),
            Figure::Memory => self.memory().map(|size| size as f64),
            Figure::Combined => self.combined(combined).map(|(points, _)| points),
            Figure::Pack(name) => self.sound(name).map(|score| score.estimate.value),
        }
    }

    /// What makes a figure less than its name suggests.
    fn caveats(&self, figure: &Figure, packs: &IndexMap<&str, Yardstick>, combined: &[&str]) -> Vec<String> {
        let part = |pack: &str| {
            let extent = packs.get(pack).map(|yardstick| &yardstick.extent).filter(|extent| !extent.is_empty());
            extent.map(|extent| format!("{pack}{extent}"))
        };
        match figure {
            Figure::Prompt => self.speed_caveats(0, "pp"),
            Figure::Generation => self.speed_caveats(1, "tg"),
            Figure::Context => {
                let unconfirmed = self.reach.iter().filter(|reach| reach.finding.unconfirmed);
                unconfirmed.map(|_| "an unconfirmed sweep".to_owned()).collect()
            }
            Figure::Size | Figure::Memory => Vec::new(),
            Figure::Combined => combined.iter().copied().filter_map(part).collect(),
            Figure::Pack(name) => part(name).into_iter().collect(),
        }
    }

    fn row(&self, packs: &IndexMap<&str, Yardstick>, combined: &[&str]) -> Row {
        let speed = |which: usize| {
            let Some(rate) = self.rate(which) else { return String::new() };
            let test = self.unusual_test(which).map(|test| format!(" ({test})")).unwrap_or_default();
            format!("{}{test}{}", figure(Some(rate), 1), speed::marks(&self.doubts(which)))
        };
        let context = self.reach.as_ref().map(|reach| {
            let way = if reach.way.is_empty() { String::new() } else { format!(" ({})", reach.way) };
            let unconfirmed = reach.finding.unconfirmed && !reach.finding.is_undecided();
            reach.finding.brief() + if unconfirmed { ", unconfirmed" } else { "" } + &way
        });
        let mut row = row![
            "model" => self.name,
            ">size" => self.size.map(text::bytes).unwrap_or_default(),
            ">memory" => self.memory().map(text::bytes).unwrap_or_default(),
            ">pp t/s" => speed(0),
            ">tg t/s" => speed(1),
            "effective context" => context.unwrap_or_default(),
        ];
        for (pack, yardstick) in packs {
            let cell = self
                .scores
                .get(pack)
                .map(|score| interval(Some(score.estimate)) + if score.flaw.is_some() { " ‡" } else { "" });
            row.push((format!(">{pack}{}", yardstick.extent), cell.unwrap_or_default()));
        }
        let points = self.combined(combined).map(|(points, most)| format!("{}/{}", trimmed(points), trimmed(most)));
        row.extend(row![">Combined" => points.unwrap_or_default(), "timed on" => self.timed_on()]);
        row
    }
}

/// With its device, where another line has the same name.
fn full_name(line: &Line, lines: &[Line]) -> String {
    let twins = lines.iter().filter(|other| other.name == line.name).count();
    if twins > 1 { format!("{} on {}", line.name, line.timed_on()) } else { line.name.clone() }
}

fn quality_against_speed(page: &mut Page, lines: &[Line], pack: &str) {
    let spot = |line: &Line| Some((line.sound_rate(1)?, line.sound(pack)?.estimate));
    let point = |line: &Line| {
        let (cost, rate) = spot(line)?;
        let beaten = lines.iter().filter_map(spot).any(|(speed, other)| {
            speed >= cost && other.value >= rate.value && (speed > cost || other.value > rate.value)
        });
        Some(Point {
            series: full_name(line, lines) + &speed::marks(&line.doubts(1)),
            label: String::new(),
            cost,
            rate,
            on_frontier: !beaten,
        })
    };
    if let points @ [_, _, ..] = lines.iter().filter_map(point).collect::<Vec<_>>().as_slice() {
        let title = format!("Quality against speed on {pack}");
        page.image("speed", &title, chart::quality_against(&title, "generated tokens a second", points));
    }
}

/// Adds the table, and gives the names of the models that meet all of `needs`.
pub fn section(page: &mut Page, runs: &[Run], needs: &[Need]) -> Result<Vec<String>> {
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
        page.table(lines.iter().map(|line| line.row(&packs, &combined)));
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
        let doubts = lines.iter().flat_map(|line| [line.doubts(0), line.doubts(1)].concat());
        page.list(notes.chain(doubts.map(Doubt::explain)).collect::<BTreeSet<_>>());
    }
    let meets = |line: &&Line| needs.iter().all(|need| line.meets(need, &combined) == Some(true));
    let may_meet = |line: &&Line| needs.iter().all(|need| line.meets(need, &combined) != Some(false));
    let named = |line: &Line| {
        let caveats: indexmap::IndexSet<String> =
            needs.iter().flat_map(|need| line.caveats(&need.figure, &packs, &combined)).collect();
        let going_by = if caveats.is_empty() { "" } else { ", going by " };
        format!("{}{going_by}{}", full_name(line, &lines), text::join(caveats, " and "))
    };
    let qualified: Vec<String> = lines.iter().filter(meets).map(named).collect();
    if !needs.is_empty() {
        let asked = escape(&text::join(needs.iter().map(|need| &need.text), ", "));
        page.paragraph(match qualified.as_slice() {
            [] => format!("**No model meets {asked}.** A figure that was not measured meets nothing."),
            names => format!("**Meeting {asked}:** {}.", escape(&names.join("; "))),
        });
        let undecided = lines.iter().filter(|line| may_meet(line) && !meets(line));
        let undecided = text::join(undecided.map(|line| full_name(line, &lines)), "; ");
        if !undecided.is_empty() {
            page.paragraph(format!(
                "**Undecided:** {}. The speed was contended, so measure it again on a quiet machine.",
                escape(&undecided)
            ));
        }
    }
    packs.keys().for_each(|pack| quality_against_speed(page, &lines, pack));
    Ok(qualified)
}
