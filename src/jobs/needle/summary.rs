//! What each of a run's needle sweeps found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::finding::{Evidence, Finding, assess};
use super::options::Design;
use super::results::{NeedleResults, design};
use crate::folder::Run;
use crate::jobs::CutOff;
use crate::page::Square;
use crate::record::{Answer, Completion, Head, Layout, NeedleRecord, Retrieval, Role, Task};
use crate::stats::{self, Estimate};

/// Of one model, settings and task.
#[derive(Serialize)]
pub struct SweepSummary<'a> {
    /// That of its first record.
    pub head: &'a Head,
    pub title: String,
    pub task: Task,
    pub grids: Vec<Grid<'a>>,
    pub follow_ups: Vec<FollowUps>,
    /// None while follow-up trials are missing, or when nothing got a verdict.
    pub finding: Option<Finding>,
    /// A reply that has given its answer when it is cut off costs nothing, and does not count.
    pub cut_off: CutOff,
    /// The longest length that got a score.
    pub longest: u32,
    /// The first length at which the model made a value up in a prompt with one needle.
    pub hallucinated_at: Option<u32>,
}

#[derive(Serialize)]
pub struct Grid<'a> {
    pub layout: Layout,
    pub depths: Vec<f64>,
    pub columns: Vec<GridColumn>,
    pub verdicts: BTreeMap<Retrieval, usize>,
    /// Why some of its prompts did not fit.
    pub too_long: Option<&'a str>,
    pub has_controls: bool,
}

/// The results at one length.
#[derive(Serialize)]
pub struct GridColumn {
    pub length: u32,
    /// One for each depth.
    pub squares: Vec<Square>,
    pub score: Option<Estimate>,
    pub controls_passed: f64,
    pub controls: usize,
    /// Prompt tokens a second up to this length.
    pub prompt_rate: Option<f64>,
    /// Over all streams. It leaves out each reply's first token, whose logits come from the prompt.
    pub output_rate: Option<f64>,
    pub most_streams: Option<u32>,
}

#[derive(Serialize)]
pub struct FollowUps {
    pub length: u32,
    pub trials: usize,
    pub score: Option<Estimate>,
}

type Records<'a> = Vec<&'a NeedleRecord>;

fn only<'a>(records: &[&'a NeedleRecord], keep: impl Fn(&NeedleRecord) -> bool) -> Records<'a> {
    records
        .iter()
        .copied()
        .filter(|record| keep(record))
        .collect()
}

fn scores(records: &[&NeedleRecord]) -> Vec<f64> {
    records.iter().filter_map(|record| record.score).collect()
}

fn square(records: &[&NeedleRecord]) -> Square {
    match (
        stats::mean(&scores(records)),
        records.first().and_then(|record| record.answer.as_ref()),
    ) {
        (Some(score), _) => Square::Score(score),
        (None, Some(Answer::TooLong { .. })) => Square::Blank("too long"),
        (None, Some(_)) => Square::Blank("error"),
        (None, None) => Square::Blank(""),
    }
}

/// From each reply's tokens and nanoseconds.
fn tokens_a_second(parts: impl Iterator<Item = (u32, u64)>) -> Option<f64> {
    let mut tokens = 0.0;
    let mut nanoseconds = 0.0;
    for (own_tokens, own_time) in parts {
        tokens += f64::from(own_tokens);
        nanoseconds += own_time as f64;
    }
    (nanoseconds > 0.0).then(|| tokens * 1e9 / nanoseconds)
}

fn column(records: &[&NeedleRecord], depths: &[f64], controls: &[&NeedleRecord]) -> GridColumn {
    let length = records[0].point.length;
    let at_depth =
        |&depth: &f64| square(&only(records, |record| record.point.depth == Some(depth)));
    let controls = scores(&only(controls, |record| record.point.length == length));

    let replies = || {
        records
            .iter()
            .filter_map(|record| record.answer.as_ref()?.completion())
    };
    let output = |done: &Completion| {
        Some((
            (done.output_tokens? + done.forced_tokens?).saturating_sub(1),
            done.generate_ns?,
        ))
    };

    GridColumn {
        length,
        squares: depths.iter().map(at_depth).collect(),
        score: stats::rate(&scores(records)),
        controls_passed: controls.iter().fold(0.0, |sum, score| sum + score),
        controls: controls.len(),
        prompt_rate: tokens_a_second(
            replies().filter_map(|done| done.prompt_tokens.zip(done.prompt_ns)),
        ),
        output_rate: tokens_a_second(replies().filter_map(output)),
        most_streams: replies().filter_map(|done| done.streams).max(),
    }
}

fn grid<'a>(all: &[&'a NeedleRecord], layout: Layout) -> Option<Grid<'a>> {
    let in_role = |role| {
        only(all, |record| {
            record.point.layout == layout && record.point.role == role
        })
    };
    let records = Some(in_role(Role::Grid)).filter(|records| !records.is_empty())?;
    let controls = in_role(Role::Control);

    let mut depths: Vec<f64> = records
        .iter()
        .filter_map(|record| record.point.depth)
        .collect();
    depths.sort_by(f64::total_cmp);
    depths.dedup();

    let mut verdicts = BTreeMap::new();
    for verdict in records.iter().filter_map(|record| record.retrieval) {
        *verdicts.entry(verdict).or_default() += 1;
    }

    let too_long = records.iter().find_map(|record| match &record.answer {
        Some(Answer::TooLong { reason, .. }) => Some(reason.as_str()),
        _ => None,
    });
    let by_length = records.chunk_by(|a, b| a.point.length == b.point.length);
    let columns = by_length
        .map(|own| column(own, &depths, &controls))
        .collect();
    Some(Grid {
        layout,
        depths,
        columns,
        verdicts,
        too_long,
        has_controls: !controls.is_empty(),
    })
}

fn follow_ups(all: &[&NeedleRecord]) -> Vec<FollowUps> {
    let records = only(all, |record| record.point.role == Role::Confirm);
    let at_length = |trials: &[&NeedleRecord]| FollowUps {
        length: trials[0].point.length,
        trials: trials.len(),
        score: stats::rate(&scores(trials)),
    };

    records
        .chunk_by(|a, b| a.point.length == b.point.length)
        .map(at_length)
        .collect()
}

fn summary<'a>(run: &Run, design: &Design, records: &[&'a NeedleRecord]) -> SweepSummary<'a> {
    let NeedleRecord { head, point, .. } = records[0];
    let finding = assess(&Evidence::of(records.iter().copied()), design, point.task)
        .ok()
        .flatten();

    let judged = only(records, |record| record.retrieval.is_some());
    let truncated = only(&judged, |record| {
        record.retrieval == Some(Retrieval::Truncated)
    });
    let made_up = only(&judged, |record| {
        record.point.layout == Layout::Isolated
            && record.retrieval == Some(Retrieval::Hallucination)
    });

    SweepSummary {
        head,
        title: run.title(head),
        task: point.task,
        grids: [Layout::Shared, Layout::Isolated]
            .into_iter()
            .filter_map(|layout| grid(records, layout))
            .collect(),
        follow_ups: follow_ups(records),
        finding: finding.filter(|_| run.state.finished).map(|found| Finding {
            unconfirmed: design.no_confirm,
            ..found
        }),
        cut_off: CutOff {
            stopped_early: false,
            replies: truncated.len() as f64 / judged.len().max(1) as f64,
            too_long: 0.0,
        },
        longest: judged
            .iter()
            .map(|record| record.point.length)
            .max()
            .unwrap_or(0),
        hallucinated_at: made_up.first().map(|record| record.point.length),
    }
}

pub fn sweeps(run: &Run) -> Vec<SweepSummary<'_>> {
    let design = design(&run.setup);
    let mut records: Records = run
        .state
        .results::<NeedleResults>()
        .records
        .values()
        .map(Box::as_ref)
        .collect();
    records.sort_by_key(|record| &record.head.order);

    let groups =
        records.chunk_by(|a, b| a.head.has_subject_of(&b.head) && a.point.task == b.point.task);
    groups
        .map(|records| summary(run, &design, records))
        .collect()
}
