//! Rubrics: each criterion's marks, who gave them, and the cap that a needle sweep puts on the overall.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::cells::Summary;
use super::markdown::{Page, Row, escape, row};
use super::needles;
use super::packs::{names, trimmed};
use crate::folder::Run;
use crate::record::{Assessment, FATAL_CAP, Grader, Layout, Reply, Retrieval, Role, Scoring, TOP_MARK};
use crate::stats;
use crate::text::{count, join, percent, tokens};

/// What needle sweeps of the same weights say of a model.
enum Sweeps {
    Absent,
    Clean,
    Fatal(String),
}

fn sweeps_of(run: &Run, reply: &Reply, runs: &[Run]) -> Result<Sweeps> {
    let weights =
        |run: &Run, label: &str| run.setup.identity(&run.state, label).map(|identity| identity.weights_hash.clone());
    let (own, mut found) = (weights(run, &reply.head.model), Sweeps::Absent);
    for other in runs.iter().filter(|_| own.is_some()) {
        for sweep in needles::sweeps(other)? {
            let head = &sweep.records[0].head;
            // A sweep under another cache type, say, is about that setting.
            let differs = head.axes.iter().any(|(key, value)| reply.head.axes.get(key).is_some_and(|own| own != value));
            let Some(finding) = sweep.finding.as_ref().filter(|_| weights(other, &head.model) == own && !differs)
            else {
                continue;
            };
            let isolated = || {
                sweep
                    .records
                    .iter()
                    .filter(|record| record.spot.layout == Layout::Isolated || record.spot.role == Role::Confirm)
            };
            if let Some(&(short, long)) = finding.cliffs.first() {
                return Ok(Sweeps::Fatal(format!("a cliff between {} and {}", tokens(short), tokens(long))));
            } else if let Some(record) = isolated().find(|record| record.retrieval == Some(Retrieval::Hallucination)) {
                return Ok(Sweeps::Fatal(format!("a hallucination at {}", tokens(record.spot.length))));
            }
            // The grid alone can confirm no cliff.
            if !finding.unconfirmed {
                found = Sweeps::Clean;
            }
        }
    }
    Ok(found)
}

/// The mean over trials; `pending` unless each has the figure.
fn mean(trials: &[&Assessment], figure: impl Fn(&Assessment) -> Option<f64>) -> String {
    let figures: Option<Vec<f64>> = trials.iter().map(|trial| figure(trial)).collect();
    figures.and_then(|figures| stats::mean(&figures)).map_or("pending".to_owned(), trimmed)
}

fn case_row(summary: &Summary, reply: &Reply, trials: &[&Assessment], runs: &[Run]) -> Result<Row> {
    let (mut row, all) = (names(summary), summary.items.iter().filter(|item| item.reply.case == reply.case).count());
    row.extend(row!["case" => reply.case, ">trials marked" => format!("{} of {all}", trials.len())]);
    let Some(first) = trials.first() else { return Ok(row) };
    for (index, criterion) in first.criteria.iter().enumerate() {
        row.push((
            format!(">{}", criterion.name),
            mean(trials, |trial| trial.criteria.get(index)?.mark().map(f64::from)),
        ));
    }
    let overall = |cap: u8| mean(trials, |trial| Some(f64::from(trial.overall()?.min(cap))));
    if first.scoring == Scoring::Total {
        row.push((
            format!(">total of {}", usize::from(TOP_MARK) * first.criteria.len()),
            mean(trials, |trial| trial.total().map(f64::from)),
        ));
    } else {
        let fatal = trials.iter().filter(|trial| trial.fatal.is_some()).count();
        row.extend(row![">overall" => overall(TOP_MARK), "fatal faults" => if fatal > 0 { fatal.to_string() } else { String::new() }]);
    }
    if first.needle_cap {
        row.extend(row!["with the needle cap" => match sweeps_of(summary.run, reply, runs)? {
            Sweeps::Absent => format!("{} (provisional: no needle sweep)", overall(TOP_MARK)),
            Sweeps::Clean => overall(TOP_MARK),
            Sweeps::Fatal(why) => format!("{} ({why})", overall(FATAL_CAP)),
        }]);
    }
    Ok(row)
}

/// For each pair of a person and a judge, how their marks of the same replies compare.
pub fn agreement(run: &Run, pack: Option<&str>) -> Vec<String> {
    let mut pairs: BTreeMap<(&str, &str), Vec<f64>> = BTreeMap::new();
    let in_pack =
        |id: &String| pack.is_none_or(|pack| run.state.replies.get(id).is_some_and(|reply| reply.cell.pack == pack));
    for (_, gradings) in run.state.gradings.iter().filter(|(id, _)| in_pack(id)) {
        let of = |by| {
            gradings
                .iter()
                .filter(move |grading| grading.by == by)
                .filter_map(|grading| Some((grading.grader.as_str(), grading.marks.as_ref().ok()?)))
        };
        for ((person, own), (judge, theirs)) in
            of(Grader::Person).flat_map(|person| of(Grader::Judge).map(move |judge| (person, judge)))
        {
            let gaps = own.iter().filter_map(|mark| {
                Some(f64::from(theirs.iter().find(|other| other.name == mark.name)?.score) - f64::from(mark.score))
            });
            pairs.entry((person, judge)).or_default().extend(gaps);
        }
    }
    let line = |((person, judge), gaps): ((&str, &str), Vec<f64>)| {
        let within =
            |most: f64| percent(gaps.iter().filter(|gap| gap.abs() <= most).count() as f64 / gaps.len() as f64);
        Some(format!(
            "Agreement of {person} with the judge {judge}, over {}: {} the same, {} within one; the judge marks {:+.2} on average.",
            count(gaps.len(), "mark"),
            within(0.0),
            within(1.0),
            stats::mean(&gaps)?
        ))
    };
    pairs.into_iter().filter_map(line).collect()
}

pub(super) fn section(page: &mut Page, summaries: &[&Summary], runs: &[Run]) -> Result<()> {
    let (mut rows, mut graders) = (Vec::new(), BTreeSet::new());
    for summary in summaries {
        let mut cases: BTreeMap<&str, (&Reply, Vec<&Assessment>)> = BTreeMap::new();
        for (item, rubric) in summary.items.iter().filter_map(|item| Some((item, item.case.checks.rubric()?))) {
            let assessment = item.verdict.and_then(|verdict| verdict.rubric.as_deref());
            let criteria = assessment.into_iter().flat_map(|own| &own.criteria);
            graders.extend(criteria.filter_map(|criterion| Some(criterion.graded.as_ref()?.1.as_str())));
            if !matches!(rubric.scoring, Scoring::Threshold(_)) {
                cases.entry(&item.reply.case).or_insert((item.reply, Vec::new())).1.extend(assessment);
            }
        }
        for (reply, trials) in cases.values() {
            rows.push(case_row(summary, reply, trials, runs)?);
        }
    }
    if !rows.is_empty() {
        page.paragraph(
            "Marks from 1 to 5. A reply that fails before the rubric has no marks, and earns no points above.",
        );
        page.table(rows);
    }
    if let Some(summary) = summaries.first().filter(|_| !graders.is_empty()) {
        let said = [format!("Graded by {}.", join(graders, " and "))]
            .into_iter()
            .chain(agreement(summary.run, Some(&summary.cell.pack)));
        page.paragraph(escape(&join(said, " ")));
    }
    Ok(())
}
