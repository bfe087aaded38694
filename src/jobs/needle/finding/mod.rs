//! From verdicts to an effective length. The same pure function tells a run which trials are still
//! needed, and a report what was found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::options::Design;
use crate::record::{Layout, NeedleRecord, Retrieval, Role, Task};
use crate::stats::{Estimate, upper_difference, wilson};
use crate::text::tokens;

/// Follow-up trials come this many at a time.
pub const BATCH: u32 = 11;
/// A length holds while it keeps this share of the shortest length's recall.
const KEPT: f64 = 0.85;
/// Below this recall, a model fails at a length outright.
const FLOOR: f64 = 0.5;

/// The depth of a follow-up trial. One batch may settle a length, so each spans all the depths.
pub fn follow_up_depth(depths: &[f64], trial: u32) -> f64 {
    let trial = trial as usize;
    let batch = BATCH as usize;
    let count = depths.len();
    depths[if count <= batch {
        trial
    } else {
        trial % batch * (count - 1) / (batch - 1) + trial / batch
    } % count]
}

/// For each length, whether each trial found the value; None for one that gave no verdict.
type Trials = BTreeMap<u32, Vec<Option<bool>>>;

#[derive(Default)]
pub struct Evidence {
    shared: Trials,
    isolated: Trials,
    confirm: Trials,
}

impl Evidence {
    /// From the records of one model, settings and task. A bleed counts as found.
    pub fn of<'a>(records: impl Iterator<Item = &'a NeedleRecord>) -> Evidence {
        let mut records: Vec<_> = records
            .filter(|record| !matches!(record.answer, Some(crate::record::Answer::TooLong { .. })))
            .collect();
        records.sort_by_key(|record| record.point.trial);

        let mut evidence = Evidence::default();
        for record in records {
            let trials = match (record.point.role, record.point.layout) {
                (Role::Control, _) => continue,
                (Role::Confirm, _) => &mut evidence.confirm,
                (Role::Grid, Layout::Shared) => &mut evidence.shared,
                (Role::Grid, Layout::Isolated) => &mut evidence.isolated,
            };

            trials.entry(record.point.length).or_default().push(
                record
                    .retrieval
                    .map(|found| matches!(found, Retrieval::Hit | Retrieval::Bleed)),
            );
        }

        evidence
    }
}

fn recall(trials: &[Option<bool>]) -> Option<Estimate> {
    let judged = trials.iter().flatten().count();
    (judged > 0).then(|| {
        wilson(
            trials.iter().flatten().filter(|&&found| found).count() as f64 / judged as f64,
            judged,
        )
    })
}

/// Work that must be done before anything can be concluded.
#[derive(Debug, PartialEq)]
pub enum Need {
    IsolatedGrid(Vec<u32>),
    /// This many follow-up trials in all, at each of these lengths.
    Trials(Vec<u32>, u32),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Finding {
    pub shortest: u32,
    /// The shared survey failed at the shortest length, so the rest comes from isolated prompts.
    pub survey_failed: bool,
    /// The longest length that held; None when there is no effective length.
    pub held: Option<u32>,
    /// The shortest length that follow-up trials confirmed to fail.
    pub failed: Option<u32>,
    /// Lengths beyond `held` that look worse, with too few trials to tell.
    pub unresolved: Vec<u32>,
    /// Neighbouring lengths between which recall at least halves.
    pub cliffs: Vec<(u32, u32)>,
    /// It comes from the grid alone.
    #[serde(skip)]
    pub unconfirmed: bool,
}

impl Finding {
    /// The survey failed, and no isolated prompts were tried in its place.
    pub fn is_undecided(&self) -> bool {
        self.held.is_none() && self.survey_failed && self.unconfirmed
    }

    pub fn brief(&self) -> String {
        match (self.held, self.failed) {
            _ if self.is_undecided() => "undecided".to_owned(),
            (None, _) => "none".to_owned(),
            (Some(held), None) => format!("at least {}", tokens(held)),
            (Some(held), Some(failed)) => {
                format!("between {} and {}", tokens(held), tokens(failed))
            }
        }
    }
}

#[derive(PartialEq)]
enum Standing {
    Held,
    Failed,
    Unresolved,
}

struct Inquiry<'a> {
    evidence: &'a Evidence,
    cap: u32,
    /// The trials in a full grid at one length.
    grid_points: usize,
}

impl Inquiry<'_> {
    /// Recall over the first `count` follow-ups at two lengths. They are fresh trials, so the luck that
    /// made the grid look bad does not count twice.
    fn pair(
        &self,
        short: u32,
        long: u32,
        count: u32,
    ) -> Result<Option<(Estimate, Estimate)>, Need> {
        let first = |length| {
            self.evidence
                .confirm
                .get(&length)
                .and_then(|trials| trials.get(..count as usize))
        };

        let (short, long) = first(short)
            .zip(first(long))
            .ok_or_else(|| Need::Trials(vec![short, long], count))?;
        Ok(recall(short).zip(recall(long)))
    }

    fn counts(&self) -> impl Iterator<Item = u32> {
        (1..=self.cap.div_ceil(BATCH)).map(|batches| (batches * BATCH).min(self.cap))
    }

    fn standing(&self, shortest: u32, length: u32) -> Result<Standing, Need> {
        for count in self.counts() {
            match self.pair(shortest, length, count)? {
                Some((base, here)) if upper_difference(here, base, KEPT) < 0.0 => {
                    return Ok(Standing::Failed);
                }
                Some((base, here)) if here.value >= KEPT * base.value && base.value >= FLOOR => {
                    return Ok(Standing::Held);
                }
                _ => {}
            }
        }

        Ok(Standing::Unresolved)
    }

    fn is_cliff(&self, short: u32, long: u32) -> Result<bool, Need> {
        for count in self.counts() {
            let Some((before, after)) = self.pair(short, long, count)? else {
                continue;
            };

            let halved = after.value <= before.value / 2.0;
            if upper_difference(after, before, 0.5) < 0.0
                || (count == self.cap && halved && upper_difference(after, before, KEPT) < 0.0)
            {
                return Ok(true);
            } else if after.value >= KEPT * before.value {
                break;
            }
        }

        Ok(false)
    }

    fn insist_on_grid(&self, lengths: &[u32]) -> Result<(), Need> {
        let whole = lengths.iter().all(|length| {
            self.evidence
                .isolated
                .get(length)
                .is_some_and(|trials| trials.len() >= self.grid_points)
        });

        if whole {
            Ok(())
        } else {
            Err(Need::IsolatedGrid(lengths.to_vec()))
        }
    }
}

fn recalls(trials: &Trials) -> Vec<(u32, f64)> {
    trials
        .iter()
        .filter_map(|(&length, trials)| Some((length, recall(trials)?.value)))
        .collect()
}

/// None when no prompt got a verdict.
pub fn assess(evidence: &Evidence, design: &Design, task: Task) -> Result<Option<Finding>, Need> {
    let shared = design.layout(task) == Layout::Shared;
    let mut grid = recalls(if shared {
        &evidence.shared
    } else {
        &evidence.isolated
    });
    let Some(&(shortest, mut base)) = grid.first() else {
        return Ok(None);
    };

    let mut finding = Finding {
        shortest,
        survey_failed: shared && base < FLOOR,
        ..Finding::default()
    };

    if design.no_confirm {
        let drop = grid
            .iter()
            .position(|&(_, recall)| recall < KEPT * base)
            .unwrap_or(grid.len());

        if base >= FLOOR {
            finding.held = Some(grid[drop - 1].0);
            finding.unresolved = grid[drop..]
                .iter()
                .filter(|(_, recall)| *recall < KEPT * base)
                .map(|&(length, _)| length)
                .collect();
        }

        return Ok(Some(finding));
    }

    let inquiry = Inquiry {
        evidence,
        cap: design.confirm_cap,
        grid_points: design.depths(task).len() * design.trials as usize,
    };
    if finding.survey_failed {
        inquiry.insist_on_grid(&[shortest])?;
        base = recall(&evidence.isolated[&shortest]).map_or(0.0, |recall| recall.value);
    }

    if base < FLOOR {
        base = inquiry
            .pair(shortest, shortest, BATCH)?
            .map_or(0.0, |(fresh, _)| fresh.value);
        if base < FLOOR {
            return Ok(Some(finding));
        }
    }

    if finding.survey_failed {
        inquiry.insist_on_grid(&grid.iter().map(|&(length, _)| length).collect::<Vec<_>>())?;
        grid = recalls(&evidence.isolated);
    }

    let mut held = shortest;
    for (index, pair) in grid.windows(2).enumerate() {
        let [(previous, before), (length, here)] = [pair[0], pair[1]];
        let mut suspects =
            Vec::from_iter((before > 0.0 && here <= before / 2.0).then_some((previous, length)));
        if finding.failed.is_none() {
            match if here >= KEPT * base {
                Standing::Held
            } else {
                inquiry.standing(shortest, length)?
            } {
                Standing::Held => (held, finding.unresolved) = (length, Vec::new()),
                Standing::Unresolved => finding.unresolved.push(length),
                Standing::Failed => {
                    // Both ends of a bracket come from isolated trials, so the shorter lengths are tried in turn.
                    held = shortest;
                    finding.failed = Some(length);
                    finding.unresolved = Vec::new();
                    suspects = vec![(previous, length)];

                    for step in grid[..=index].windows(2).rev() {
                        match inquiry.standing(shortest, step[1].0)? {
                            Standing::Unresolved => finding.unresolved.insert(0, step[1].0),
                            Standing::Failed => {
                                finding.failed = Some(step[1].0);
                                finding.unresolved = Vec::new();
                                suspects.insert(0, (step[0].0, step[1].0));
                            }
                            Standing::Held => {
                                held = step[1].0;
                                break;
                            }
                        }
                    }
                }
            }
        }

        for (short, long) in suspects {
            if !finding.cliffs.contains(&(short, long)) && inquiry.is_cliff(short, long)? {
                finding.cliffs.push((short, long));
            }
        }
    }

    while let Some(failed) = finding
        .failed
        .filter(|&failed| design.find_cliff && failed - held > (held / 8).max(128))
    {
        let middle = (held + failed) / 2 / 64 * 64;
        match inquiry.standing(shortest, middle)? {
            Standing::Held => held = middle,
            Standing::Failed => finding.failed = Some(middle),
            Standing::Unresolved => {
                finding.unresolved.push(middle);
                break;
            }
        }
    }

    finding.unresolved.sort_unstable();
    finding.unresolved.dedup();
    finding
        .unresolved
        .retain(|&length| length > held && finding.failed.is_none_or(|failed| length < failed));
    Ok(Some(Finding {
        held: Some(held),
        ..finding
    }))
}

#[cfg(test)]
mod tests;
