//! The findings that span all the inputs of a report.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::Serialize;

use super::backends::Backends;
use super::choice::Choice;
use super::input::Input;
use super::models::Models;
use crate::choose::Decision;
use crate::folder::Run;
use crate::jobs::speed::Timing;
use crate::options::need::Need;

pub struct Report<'a> {
    /// As they were named.
    pub inputs: &'a [Input],
    /// These two come oldest first.
    runs: Vec<&'a Run>,
    timings: Vec<Timing>,
}

/// The answer that a report opens with.
#[derive(Serialize)]
pub struct Overview<'a> {
    pub models: Models<'a>,
    /// Those at which speed and memory are asked about.
    pub depths: BTreeSet<u32>,
    /// None if nothing was asked for.
    pub choice: Option<Choice>,
    /// Of the runs that made one.
    #[serde(skip)]
    pub decisions: Vec<Decision>,
}

impl<'a> Report<'a> {
    pub fn of(inputs: &'a [Input]) -> Report<'a> {
        let mut oldest_first: Vec<&Input> = inputs.iter().collect();
        oldest_first.sort_by_cached_key(|input| input.time());

        Report {
            inputs,
            runs: oldest_first
                .iter()
                .filter_map(|input| input.run())
                .collect(),
            timings: oldest_first
                .iter()
                .flat_map(|input| input.timings())
                .collect(),
        }
    }

    pub fn backends(&self) -> Option<Backends<'_>> {
        Backends::of(&self.timings, matches!(self.inputs, [Input::Run(_)]))
    }

    /// Every speed test, even if all are of one run on one back end.
    pub fn throughput(&self) -> Option<Backends<'_>> {
        Backends::of(&self.timings, false)
    }

    pub fn overview(&self, needs: &[Need]) -> Result<Overview<'_>> {
        let needs = Need::together(needs);
        let packs = self.runs.iter().flat_map(|run| &run.setup.packs);
        let pack_names: indexmap::IndexSet<&str> = packs.map(|pack| pack.name.as_str()).collect();
        needs
            .iter()
            .try_for_each(|need| need.check(pack_names.iter().copied()))?;

        let models = Models::of(&self.timings, &self.runs);
        let decisions = self
            .runs
            .iter()
            .filter_map(|run| Decision::of(run).transpose());
        Ok(Overview {
            decisions: decisions.collect::<Result<_>>()?,
            depths: needs.iter().map(Need::depth).chain([0]).collect(),
            choice: (!needs.is_empty()).then(|| Choice::among(&models, &needs)),
            models,
        })
    }
}
