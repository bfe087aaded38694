//! Heat maps and findings of needle sweeps.

use std::collections::BTreeMap;

use anyhow::Result;

use super::chart;
use super::markdown::{Page, escape, figure, interval, row};
use crate::folder::Run;
use crate::needle::Options;
use crate::needle::finding::{Evidence, Finding, assess};
use crate::record::{Answer, Completion, Job, Layout, NeedleRecord, Role, Task};
use crate::stats;
use crate::text::{self, percent, tokens};

/// The records of one model, settings and task.
pub struct Sweep<'a> {
    pub title: String,
    pub task: Task,
    pub records: Vec<&'a NeedleRecord>,
    /// None while follow-up trials are missing, or when nothing got a verdict.
    pub finding: Option<Finding>,
}

pub fn sweeps(run: &Run) -> Result<Vec<Sweep<'_>>> {
    let options: Options = run.setup.options(Job::Needle)?;
    let mut records: Vec<&NeedleRecord> = run.state.needles.values().map(Box::as_ref).collect();
    records.sort_by_key(|record| &record.head.order);
    let groups = records
        .chunk_by(|a, b| (&a.head.model, &a.head.axes, a.spot.task) == (&b.head.model, &b.head.axes, b.spot.task));
    let sweep = |records: &[&'_ NeedleRecord]| {
        let (head, task) = (&records[0].head, records[0].spot.task);
        let finding = assess(&Evidence::of(records.iter().copied()), &options, task)
            .ok()
            .flatten()
            .filter(|_| run.state.finished)
            .map(|finding| Finding { unconfirmed: options.no_confirm, ..finding });
        (run.title(&head.model, &head.axes), task, finding)
    };
    Ok(groups
        .map(|records| (sweep(records), records.to_vec()))
        .map(|((title, task, finding), records)| Sweep { title, task, records, finding })
        .collect())
}

fn mean_score<'a>(records: impl Iterator<Item = &'a &'a NeedleRecord>) -> Option<stats::Estimate> {
    stats::rate(&records.filter_map(|record| record.score).collect::<Vec<_>>())
}

/// A cell's mean score, or the word for why it has none.
fn cell(records: &[&NeedleRecord], length: u32, depth: f64) -> Result<f64, &'static str> {
    let own = || records.iter().filter(move |record| (record.spot.length, record.spot.depth) == (length, Some(depth)));
    mean_score(own()).map(|score| score.value).ok_or(match own().next().and_then(|record| record.answer.as_ref()) {
        Some(Answer::TooLong { .. }) => "too long",
        Some(_) => "error",
        None => "",
    })
}

/// Prompt tokens a second up to this length, and output tokens a second over all streams at it. The
/// first output token is left out, since its logits come from the prompt.
fn rates(done: &[&Completion]) -> (Option<f64>, Option<f64>) {
    let rate = |part: fn(&Completion) -> Option<(u32, u64)>| {
        let (count, time) = done
            .iter()
            .filter_map(|done| part(done))
            .fold((0.0, 0.0), |sum, (count, time)| (sum.0 + f64::from(count), sum.1 + time as f64));
        (time > 0.0).then(|| count * 1e9 / time)
    };
    (
        rate(|done| done.prompt_tokens.zip(done.prompt_ns)),
        rate(|done| Some(((done.output_tokens? + done.forced_tokens?).saturating_sub(1), done.generate_ns?))),
    )
}

fn heat_map(page: &mut Page, sweep: &Sweep, layout: Layout) {
    let of_role = |role| {
        sweep.records.iter().copied().filter(move |record| (record.spot.layout, record.spot.role) == (layout, role))
    };
    let grid: Vec<&NeedleRecord> = of_role(Role::Grid).collect();
    let (mut lengths, mut depths): (Vec<u32>, Vec<f64>) =
        grid.iter().filter_map(|record| Some((record.spot.length, record.spot.depth?))).unzip();
    lengths.dedup();
    depths.sort_by(f64::total_cmp);
    depths.dedup();
    if lengths.is_empty() {
        return;
    }
    let title = format!("Needles: {}, {}, {layout}", sweep.title, sweep.task);
    let cells: Vec<Vec<_>> =
        depths.iter().map(|&depth| lengths.iter().map(|&length| cell(&grid, length, depth)).collect()).collect();
    let line = |name: String, cell: &dyn Fn(usize, u32) -> String| {
        let cells =
            lengths.iter().enumerate().map(|(column, &length)| (format!(">{}", tokens(length)), cell(column, length)));
        std::iter::once(("depth".to_owned(), name)).chain(cells).collect::<Vec<_>>()
    };
    let shade = |score: f64| {
        format!("{} {:>4}", ["··", "░░", "▒▒", "▓▓", "██"][(score * 4.0).round() as usize], percent(score))
    };
    let mut rows: Vec<_> = depths
        .iter()
        .zip(&cells)
        .map(|(depth, cells)| line(format!("{depth}%"), &|column, _| cells[column].map_or_else(str::to_owned, shade)))
        .collect();
    let at = |length: u32| grid.iter().filter(move |record| record.spot.length == length);
    rows.push(line("all".into(), &|_, length| interval(mean_score(at(length)))));
    if of_role(Role::Control).next().is_some() {
        let passed = |length| {
            of_role(Role::Control)
                .filter(|record| record.spot.length == length)
                .filter_map(|record| record.score)
                .collect::<Vec<_>>()
        };
        rows.push(line("controls passed".into(), &|_, length| {
            format!("{}/{}", passed(length).iter().sum::<f64>().abs(), passed(length).len())
        }));
    }
    if layout == Layout::Shared {
        let done = |length| at(length).filter_map(|record| record.answer.as_ref()?.completion()).collect::<Vec<_>>();
        rows.push(line("prompt t/s".into(), &|_, length| figure(rates(&done(length)).0, 1)));
        rows.push(line("output t/s in all".into(), &|_, length| figure(rates(&done(length)).1, 1)));
        rows.push(line("at streams, up to".into(), &|_, length| {
            figure(done(length).iter().filter_map(|done| done.streams).max().map(f64::from), 0)
        }));
    }
    let mut verdicts = BTreeMap::new();
    grid.iter().filter_map(|record| record.retrieval).for_each(|verdict| *verdicts.entry(verdict).or_insert(0) += 1);
    page.heading(2, &title);
    page.table(rows);
    page.image("needles", &title, chart::heat_map(&title, &lengths, &depths, &cells));
    if !verdicts.is_empty() {
        page.paragraph(format!(
            "Verdicts: {}.",
            text::join(verdicts.iter().map(|(verdict, count)| format!("{count} {verdict}")), ", ")
        ));
    }
    if let Some(Answer::TooLong { reason, .. }) =
        grid.iter().filter_map(|record| record.answer.as_ref()).find(|answer| matches!(answer, Answer::TooLong { .. }))
    {
        page.paragraph(format!("Too long, and no miss: {}.", escape(reason)));
    }
}

impl Finding {
    /// The survey failed, and no isolated prompts were tried in its place.
    pub(super) fn is_undecided(&self) -> bool {
        self.held.is_none() && self.survey_failed && self.unconfirmed
    }

    pub(super) fn brief(&self) -> String {
        match (self.held, self.failed) {
            _ if self.is_undecided() => "undecided".to_owned(),
            (None, _) => "none".to_owned(),
            (Some(held), None) => format!("at least {}", tokens(held)),
            (Some(held), Some(failed)) => format!("between {} and {}", tokens(held), tokens(failed)),
        }
    }

    fn sentences(&self, options: &Options) -> String {
        let shortest = tokens(self.shortest);
        let mut said = Vec::new();
        if self.survey_failed {
            let next =
                if options.no_confirm { "try --layout isolated" } else { "the finding comes from isolated prompts" };
            said.push(format!("The model fails the shared survey even at {shortest}, so {next}."));
        }
        match (self.held, self.failed) {
            _ if self.is_undecided() => {}
            (None, _) if options.no_confirm => said.push(format!("The grid suggests no effective length: the model fails isolated prompts even at {shortest}.")),
            (None, _) => said.push(format!("The model has no effective length: it fails isolated prompts even at {shortest}.")),
            (Some(held), _) if options.no_confirm => said.push(format!("The grid alone, unconfirmed, holds up to {}.", tokens(held))),
            (Some(_), None) => said.push(format!("Effective length: {}, where it keeps 85% of its recall at {shortest}.", self.brief())),
            (Some(_), Some(_)) => said.push(format!("Effective length: {}; the first kept 85% of its recall at {shortest}, and the second was confirmed not to.", self.brief())),
        }
        if !self.unresolved.is_empty() {
            let remedy = if options.no_confirm { "`dyno needle` adds trials" } else { "raise --confirm-cap" };
            said.push(format!(
                "It looks worse at {}, but the trials are too few to tell; {remedy}.",
                text::join(self.unresolved.iter().map(|&length| tokens(length)), ", ")
            ));
        }
        said.extend(self.cliffs.iter().map(|&(short, long)| {
            format!("Cliff: recall at least halves between {} and {}.", tokens(short), tokens(long))
        }));
        said.join(" ")
    }
}

impl Sweep<'_> {
    /// A reply that has given its answer when it is cut off costs nothing, and does not count.
    pub(super) fn cut_off(&self) -> Option<String> {
        let verdicts = || self.records.iter().filter_map(|record| record.retrieval);
        let truncated = verdicts().filter(|&verdict| verdict == crate::record::Retrieval::Truncated).count();
        super::cells::cut_off_words(truncated as f64 / verdicts().count().max(1) as f64)
    }
}

pub(super) fn section(page: &mut Page, run: &Run) -> Result<()> {
    let options: Options = run.setup.options(Job::Needle)?;
    for sweep in sweeps(run)? {
        heat_map(page, &sweep, Layout::Shared);
        heat_map(page, &sweep, Layout::Isolated);
        let follow_ups: Vec<&NeedleRecord> =
            sweep.records.iter().copied().filter(|record| record.spot.role == Role::Confirm).collect();
        let lengths = follow_ups.chunk_by(|a, b| a.spot.length == b.spot.length);
        page.table(lengths.map(|trials| row![">length" => tokens(trials[0].spot.length), ">isolated follow-ups" => trials.len(), ">score" => interval(mean_score(trials.iter()))]));
        if let Some(finding) = &sweep.finding {
            page.paragraph(finding.sentences(&options));
        }
        if let Some(share) = sweep.cut_off() {
            page.paragraph(format!(
                "This also measures the limits, with {share}; raise --max-tokens, or set --effort."
            ));
        }
    }
    Ok(())
}
