//! The answer that a report opens with: one row a model, over all the runs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::cells::{self, Summary};
use super::chart::{self, Point};
use super::markdown::{Page, Row, escape, figure, interval, row};
use super::need::{Figure, Need};
use super::packs::trimmed;
use super::{needles, speed};
use crate::folder::Run;
use crate::needle::finding::Finding;
use crate::record::{Job, Measurement, SpeedRecord, Task};
use crate::stats::{self, Estimate};
use crate::{digest, text};

/// A model's result on one pack.
struct Score {
    estimate: Estimate,
    /// For one trial of each case.
    points: (f64, f64),
    /// Why it cannot stand beside the others in its column.
    flaw: Option<String>,
}

#[derive(Default)]
struct Line<'a> {
    name: String,
    size: Option<u64>,
    /// The prompt test and the generation test.
    speeds: [Option<(&'a Run, &'a SpeedRecord, &'a Measurement)>; 2],
    finding: Option<Finding>,
    scores: BTreeMap<&'a str, Score>,
}

/// Models are told apart by their weights, then by the settings that vary.
type Key = (String, String);

/// All that must be equal for two scores to be compared, each part with its name.
fn terms(summary: &Summary) -> [(&'static str, String); 5] {
    let (run, pack) = (summary.run, summary.cell.pack.as_str());
    let option = |key: &str| run.setup.plan.job(Job::Case).and_then(|values| values.get(key).cloned());
    let cases: BTreeSet<&str> = summary.items.iter().map(|item| &*item.case.id).collect();
    let verdicts = summary.items.iter().filter_map(|item| run.state.verdicts.get(&item.reply.head.id));
    let criteria = verdicts.clone().flat_map(|graded| &graded.verdict.rubric).flat_map(|rubric| &rubric.criteria);
    let graders: BTreeSet<&str> =
        criteria.filter_map(|criterion| Some(criterion.graded.as_ref()?.1.as_str())).collect();
    let own = run.setup.pack(pack);
    let scale = option("db_scale")
        .and_then(|scale| scale.as_f64())
        .filter(|&scale| scale != 1.0 && own.is_some_and(|pack| pack.database.is_some()));
    [
        ("version of the pack", own.map(|pack| pack.hash.clone()).unwrap_or_default()),
        ("choice of cases", digest::id(&cases)),
        ("scale or limit", digest::id(&(scale, option("max_tokens"), option("max_turns")))),
        (
            "version of the scorers",
            digest::id(
                &verdicts.map(|graded| graded.scorer_version).max().unwrap_or(run.setup.manifest.scorer_version),
            ),
        ),
        ("grader", digest::id(&graders)),
    ]
}

fn case_count(summary: &Summary) -> usize {
    summary.items.iter().map(|item| &*item.case.id).collect::<BTreeSet<_>>().len()
}

/// The share of points, with Wilson's interval over the cases.
fn score(summary: &Summary, flaw: Option<String>) -> Option<Score> {
    let mut cases: BTreeMap<&str, (f64, Vec<f64>)> = BTreeMap::new();
    for item in &summary.items {
        cases.entry(&item.case.id).or_insert((item.case.weight, Vec::new())).1.extend(item.score);
    }
    let scored: Vec<(f64, f64)> =
        cases.values().filter_map(|(weight, scores)| Some((weight * stats::mean(scores)?, *weight))).collect();
    let points = scored.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
    (!scored.is_empty()).then(|| Score { estimate: stats::wilson(points.0 / points.1, scored.len()), points, flaw })
}

#[derive(Default)]
struct Board<'a> {
    lines: Vec<(Key, Line<'a>)>,
    packs: Vec<&'a str>,
    combined: BTreeSet<&'a str>,
}

impl<'a> Board<'a> {
    fn line(&mut self, run: &Run, label: &str, title: String, setting: &str) -> &mut Line<'a> {
        let identity = run.setup.identity(&run.state, label);
        // Saved replies have no weights to tell them by, so each file of them is a model.
        let unknown = || if label == "saved" { run.setup.manifest.created.clone() } else { label.to_owned() };
        let varies = format!("{}{setting}", title.strip_prefix(&run.name(label)).unwrap_or_default());
        let key = (identity.map_or_else(unknown, |identity| identity.weights_hash.clone()), varies);
        let at = self.lines.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
            let mut name = format!("{title}{setting}");
            if self.lines.iter().any(|(_, line)| line.name == name) {
                name += &format!(
                    " {}",
                    identity.map_or_else(
                        || run.title_of_folder(),
                        |identity| digest::short(&identity.weights_hash).to_owned()
                    )
                );
            }
            let size = identity.map(|identity| identity.size_bytes).filter(|&size| size > 0);
            self.lines.push((key, Line { name, size, ..Line::default() }));
            self.lines.len() - 1
        });
        &mut self.lines[at].1
    }

    /// Runs come oldest first, so that the newest result stays.
    fn add_speed_and_needles(&mut self, run: &'a Run) -> Result<()> {
        for (record, found) in speed::measured(run) {
            let test = record.test;
            if test.n_depth == 0 && test.n_streams == 1 && (test.n_prompt == 0 || test.n_gen == 0) {
                let title = run.title(&record.head.model, &record.head.axes);
                let slot = &mut self.line(run, &record.head.model, title, "").speeds[usize::from(test.n_prompt == 0)];
                if is_usual(record) || !slot.is_some_and(|(_, old, _)| is_usual(old)) {
                    *slot = Some((run, record, found));
                }
            }
        }
        for sweep in
            needles::sweeps(run)?.into_iter().filter(|sweep| sweep.task == Task::Key && sweep.finding.is_some())
        {
            let unconfirmed = sweep.finding.as_ref().is_some_and(|finding| finding.unconfirmed);
            let line = self.line(run, &sweep.records[0].head.model, sweep.title, "");
            if !unconfirmed || line.finding.as_ref().is_none_or(|old| old.unconfirmed) {
                line.finding = sweep.finding;
            }
        }
        Ok(())
    }

    fn add_packs(&mut self, summaries: &[Summary<'a>]) {
        let all: Vec<_> = summaries.iter().map(|summary| (summary, terms(summary))).collect();
        for (summary, own) in &all {
            let pack = summary.cell.pack.as_str();
            // The yardstick is the newest of the fullest results.
            let rivals = all.iter().filter(|(other, _)| other.cell.pack == pack);
            let Some((_, usual)) = rivals.max_by_key(|(other, _)| (other.is_whole(), case_count(other))) else {
                continue;
            };
            let differs = own.iter().zip(usual).find(|(a, b)| a != b).map(|((what, _), _)| format!("another {what}"));
            let flaw =
                if summary.is_whole() { differs } else { Some("rows with no score, or an unfinished run".to_owned()) };
            let Some(score) = score(summary, flaw) else { continue };
            self.packs.extend((!self.packs.contains(&pack)).then_some(pack));
            self.combined.extend(summary.run.setup.pack(pack).filter(|pack| pack.combined).map(|_| pack));
            // A pack's first variant is its usual wording, and needs no row of its own.
            let first = summary.run.setup.pack(pack).and_then(|pack| pack.variants.first()).map(|(name, _)| name);
            let cell = crate::record::Cell {
                variant: summary.cell.variant.clone().filter(|own| Some(own) != first),
                ..summary.cell.clone()
            };
            let setting = Some(cells::setting(&cell))
                .filter(|setting| !setting.is_empty())
                .map(|setting| format!(" ({setting})"));
            let line = self.line(
                summary.run,
                &summary.items[0].reply.head.model,
                summary.title.clone(),
                &setting.unwrap_or_default(),
            );
            if score.flaw.is_none() || line.scores.get(pack).is_none_or(|old| old.flaw.is_some()) {
                line.scores.insert(pack, score);
            }
        }
    }

    /// The row that has this row's speed and context: its own, or that of the same weights with nothing varied.
    fn base(&self, key: &Key, has: impl Fn(&Line) -> bool) -> Option<&Line<'a>> {
        let engine = key.1.split(" (").next().unwrap_or_default();
        let of =
            |varies: &str| self.lines.iter().find(|(other, line)| other.0 == key.0 && other.1 == varies && has(line));
        of(&key.1).or(of(engine)).map(|(_, line)| line)
    }

    fn speed(&self, key: &Key, which: usize) -> Option<(&'a Run, &'a SpeedRecord, &'a Measurement)> {
        self.base(key, |line| line.speeds[which].is_some())?.speeds[which]
    }

    fn rate(&self, key: &Key, which: usize) -> Option<f64> {
        self.speed(key, which).and_then(|(_, record, found)| found.rate(&record.test).0)
    }

    fn finding(&self, key: &Key) -> Option<&Finding> {
        self.base(key, |line| line.finding.is_some())?.finding.as_ref()
    }

    fn memory(&self, key: &Key) -> Option<u64> {
        let peak = |(_, _, found): (&Run, &SpeedRecord, &Measurement)| {
            Some(found.peak_ram_bytes? + found.peak_vram_bytes.unwrap_or(0))
        };
        [0, 1].into_iter().filter_map(|which| peak(self.speed(key, which)?)).max()
    }

    /// None unless the model has a sound score on every pack that counts.
    fn combined(&self, line: &Line) -> Option<(f64, f64)> {
        let add = |sum: (f64, f64), pack| {
            line.scores
                .get(pack)
                .filter(|score| score.flaw.is_none())
                .map(|score| (sum.0 + score.points.0, sum.1 + score.points.1))
        };
        self.combined.iter().try_fold((0.0, 0.0), add).filter(|_| !self.combined.is_empty())
    }

    fn figure(&self, (key, line): &(Key, Line), figure: &Figure) -> Option<f64> {
        match figure {
            Figure::Prompt => self.rate(key, 0),
            Figure::Generation => self.rate(key, 1),
            Figure::Context => self.finding(key).map(|finding| f64::from(finding.held.unwrap_or(0))),
            Figure::Size => line.size.map(|size| size as f64),
            Figure::Memory => self.memory(key).map(|size| size as f64),
            Figure::Combined => self.combined(line).map(|(points, _)| points),
            Figure::Pack(name) => {
                line.scores.get(name.as_str()).filter(|score| score.flaw.is_none()).map(|score| score.estimate.value)
            }
        }
    }

    fn row(&self, (key, line): &(Key, Line), notes: &mut BTreeSet<String>) -> Row {
        let speed = |which| {
            let Some((_, record, found)) = self.speed(key, which) else { return String::new() };
            let test = if is_usual(record) { String::new() } else { format!(" ({})", record.test) };
            let diverges = if speed::doubts(record, found).contains(&"DIVERGES") { " DIVERGES" } else { "" };
            format!("{}{test}{diverges}", figure(self.rate(key, which), 1))
        };
        let device = |(.., found): (&Run, &SpeedRecord, &Measurement)| {
            format!("{}: {}", found.placement.backend, found.placement.device_description)
        };
        let devices: BTreeSet<String> =
            [0, 1].into_iter().filter_map(|which| self.speed(key, which).map(device)).collect();
        let context =
            self.finding(key).map(|finding| finding.brief() + if finding.unconfirmed { ", unconfirmed" } else { "" });
        let mut row = row![
            "model" => line.name,
            ">size" => line.size.map(text::bytes).unwrap_or_default(),
            ">memory" => self.memory(key).map(text::bytes).unwrap_or_default(),
            ">pp t/s" => speed(0),
            ">tg t/s" => speed(1),
            "timed on" => text::join(devices, "; "),
            "effective context" => context.unwrap_or_default(),
        ];
        for pack in &self.packs {
            let score = line.scores.get(pack);
            let flaw = score.and_then(|score| score.flaw.as_ref());
            notes.extend(flaw.map(|flaw| format!("‡ {} on {pack} is not comparable: it has {flaw}.", line.name)));
            let cell = score.map(|score| interval(Some(score.estimate)) + if flaw.is_some() { " ‡" } else { "" });
            row.push((format!(">{pack}"), cell.unwrap_or_default()));
        }
        row.extend(row![">Combined" => self.combined(line).map(|(points, most)| format!("{}/{}", trimmed(points), trimmed(most))).unwrap_or_default()]);
        row
    }

    fn chart(&self, page: &mut Page) {
        for pack in &self.packs {
            let point = |(key, line): &(Key, Line)| {
                let score = line.scores.get(pack).filter(|score| score.flaw.is_none())?;
                Some(Point {
                    series: line.name.clone(),
                    label: String::new(),
                    cost: self.rate(key, 1)?,
                    rate: score.estimate,
                    on_frontier: false,
                })
            };
            let mut points: Vec<Point> = self.lines.iter().filter_map(point).collect();
            let spots: Vec<(f64, f64)> = points.iter().map(|point| (point.cost, point.rate.value)).collect();
            for (point, own) in points.iter_mut().zip(&spots) {
                point.on_frontier = !spots.iter().any(|other| other != own && other.0 >= own.0 && other.1 >= own.1);
            }
            if points.len() > 1 {
                let title = format!("Quality against speed on {pack}");
                page.image("speed", &title, chart::quality_against(&title, "generated tokens a second", &points));
            }
        }
    }
}

fn is_usual(record: &SpeedRecord) -> bool {
    matches!((record.test.n_prompt, record.test.n_gen), (512, 0) | (0, 128))
}

/// Adds the table, and gives the names of the models that meet all of `needs`.
pub fn section(page: &mut Page, runs: &[Run], needs: &[Need]) -> Result<Vec<String>> {
    let (mut board, mut in_order) = (Board::default(), runs.iter().collect::<Vec<_>>());
    in_order.sort_by_key(|run| run.setup.manifest.created.parse::<jiff::Timestamp>().ok());
    in_order.iter().try_for_each(|run| board.add_speed_and_needles(run))?;
    board.add_packs(&in_order.into_iter().flat_map(cells::all).collect::<Vec<_>>());
    needs
        .iter()
        .try_for_each(|need| need.check(runs.iter().flat_map(|run| &run.setup.packs).map(|pack| pack.name.as_str())))?;
    let meets = |line: &&(Key, Line)| {
        needs.iter().all(|need| board.figure(line, &need.figure).is_some_and(|value| need.is_met_by(value)))
    };
    let qualified: Vec<String> = board.lines.iter().filter(meets).map(|(_, line)| line.name.clone()).collect();
    if !board.lines.is_empty() {
        let mut notes = BTreeSet::new();
        page.heading(2, "Models");
        page.table(board.lines.iter().map(|line| board.row(line, &mut notes)).collect::<Vec<_>>());
        let combined = (!board.combined.is_empty())
            .then(|| format!(" Combined adds the points of {}.", text::join(&board.combined, ", ")));
        let scores =
            if board.packs.is_empty() { "" } else { "Scores are shares of a pack's points, with 95% intervals. " };
        page.paragraph(escape(&format!(
            "{scores}A gap is not measured. Of repeated runs the newest comparable one counts.{}",
            combined.unwrap_or_default()
        )));
        page.list(notes);
    }
    if !needs.is_empty() {
        let asked = escape(&text::join(needs.iter().map(|need| &need.text), ", "));
        page.paragraph(match qualified.as_slice() {
            [] => format!("**No model meets {asked}.** A figure that was not measured meets nothing."),
            names => format!("**Meeting {asked}:** {}.", escape(&names.join("; "))),
        });
    }
    board.chart(page);
    Ok(qualified)
}
