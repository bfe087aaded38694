//! What a candidate's speed tests say.

use super::field::{Candidate, Field};
use crate::jobs::speed::{FORMAT, SpeedResults, Workload, speedup_of};
use crate::options::need::Figure;
use crate::record::{Completion, Measurement, SpeedRecord};
use crate::stats;

pub struct Timed<'a> {
    records: Vec<&'a SpeedRecord>,
    /// What drafting gains on real prompts, which random tokens cannot show.
    pub speedup: Option<f64>,
}

impl<'a> Timed<'a> {
    /// None until all its tests are made.
    pub fn of(field: &Field<'a>, candidate: &Candidate) -> Option<Timed<'a>> {
        let planned = Workload::of(field.setup).ok()?;
        let results: &SpeedResults = field.state.results();
        let mut records = results.in_order();
        records.retain(|record| record.head.order.subject == candidate.position(&FORMAT));

        let position = candidate.position(&FORMAT);
        let replies = results
            .replies
            .values()
            .filter(|own| own.head.order.subject == position);
        let is_whole =
            records.len() >= planned.tests.len() && replies.count() >= planned.prompts.len();

        let planned: crate::options::PromptOptions = field.setup.plan.options(&FORMAT);
        let effort = candidate
            .conditions
            .first()
            .map_or(planned.efforts().first().copied(), |own| {
                own.effort.as_deref()
            });
        is_whole.then(|| Timed {
            records,
            speedup: speedup_of(results, position, effort),
        })
    }

    pub fn error(&self) -> Option<&'a String> {
        self.records
            .iter()
            .find_map(|record| record.result.as_ref().err())
    }

    pub fn diverges(&self) -> bool {
        self.records
            .iter()
            .any(|record| record.agreement.is_some_and(|own| own.diverges()))
    }

    fn measurements(&self) -> impl Iterator<Item = (&'a SpeedRecord, &'a Measurement)> {
        let alone = self
            .records
            .iter()
            .filter(|record| record.test.n_streams == 1);
        alone.filter_map(|&record| Some((record, record.result.as_ref().ok()?)))
    }

    pub fn is_contended(&self) -> bool {
        self.measurements()
            .any(|(_, own)| own.is_contended() == Some(true))
    }

    pub fn deepest(&self) -> Option<(&'a SpeedRecord, &'a Measurement)> {
        self.measurements()
            .max_by_key(|(record, _)| record.test.n_depth)
    }

    pub fn depth(&self) -> u32 {
        self.deepest().map_or(0, |(record, _)| record.test.n_depth)
    }

    /// pp, tg or memory.
    pub fn figure(&self, figure: &Figure, depth: u32) -> Option<f64> {
        let value = |(record, own): (&SpeedRecord, &Measurement)| match figure {
            Figure::Prompt if record.test.n_gen == 0 => own.rate(&record.test).mean,
            Figure::Generation if record.test.n_prompt == 0 => {
                Some(own.rate(&record.test).mean? * self.speedup.unwrap_or(1.0))
            }
            Figure::Memory => Some((own.peak_ram_bytes? + own.peak_vram_bytes.unwrap_or(0)) as f64),
            _ => None,
        };

        let at_depth = self
            .measurements()
            .filter(|(record, _)| record.test.n_depth == depth);
        at_depth.filter_map(value).reduce(f64::max)
    }
}

/// The mean time to a finished answer, thinking included, for one case at a time.
///
/// A local model's replies ran in batches, so its time comes from their tokens and its measured rates.
pub fn seconds_an_answer(field: &Field, candidate: &Candidate) -> Option<f64> {
    let mean = |seconds: &dyn Fn(&Completion) -> Option<f64>| {
        stats::mean(&Vec::from_iter(candidate.completions().filter_map(seconds)))
    };
    if candidate.identity.is_none() {
        return mean(&Completion::latency_seconds);
    }

    let timed = Timed::of(field, candidate)?;
    let reading = timed.figure(&Figure::Prompt, timed.depth())?;
    let writing = timed.figure(&Figure::Generation, timed.depth())?;
    mean(&|done| {
        Some(f64::from(done.prompt_tokens?) / reading + f64::from(done.output_tokens?) / writing)
    })
}
