//! From verdicts to an effective length. The same pure function tells a run which trials are still
//! needed, and a report what was found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Options;
use crate::record::{Layout, NeedleRecord, Retrieval, Role, Task};
use crate::stats::{Estimate, upper_difference, wilson};

/// Follow-up trials come this many at a time.
pub const BATCH: u32 = 11;
/// A length holds while it keeps this share of the shortest length's recall.
const KEPT: f64 = 0.85;
/// Below this recall, a model fails at a length outright.
const FLOOR: f64 = 0.5;

/// The depth of a follow-up trial. One batch may settle a length, so each spans all the depths.
pub fn follow_up_depth(depths: &[f64], trial: u32) -> f64 {
    let (trial, batch, count) = (trial as usize, BATCH as usize, depths.len());
    depths[if count <= batch { trial } else { trial % batch * (count - 1) / (batch - 1) + trial / batch } % count]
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
        let mut records: Vec<_> =
            records.filter(|record| !matches!(record.answer, Some(crate::record::Answer::TooLong { .. }))).collect();
        records.sort_by_key(|record| record.spot.trial);
        let mut evidence = Evidence::default();
        for record in records {
            let trials = match (record.spot.role, record.spot.layout) {
                (Role::Control, _) => continue,
                (Role::Confirm, _) => &mut evidence.confirm,
                (Role::Grid, Layout::Shared) => &mut evidence.shared,
                (Role::Grid, Layout::Isolated) => &mut evidence.isolated,
            };
            trials
                .entry(record.spot.length)
                .or_default()
                .push(record.retrieval.map(|found| matches!(found, Retrieval::Hit | Retrieval::Bleed)));
        }
        evidence
    }
}

fn recall(trials: &[Option<bool>]) -> Option<Estimate> {
    let judged = trials.iter().flatten().count();
    (judged > 0).then(|| wilson(trials.iter().flatten().filter(|&&found| found).count() as f64 / judged as f64, judged))
}

/// Work that must be done before anything can be concluded.
#[derive(Debug, PartialEq)]
pub enum Need {
    IsolatedGrid(Vec<u32>),
    /// This many follow-up trials in all, at each of these lengths.
    Trials(Vec<u32>, u32),
}

#[derive(Debug, Default, PartialEq, Serialize)]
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
    cells: usize,
}

impl Inquiry<'_> {
    /// Recall over the first `count` follow-ups at two lengths. They are fresh trials, so the luck that
    /// made the grid look bad does not count twice.
    fn pair(&self, short: u32, long: u32, count: u32) -> Result<Option<(Estimate, Estimate)>, Need> {
        let first = |length| self.evidence.confirm.get(&length).and_then(|trials| trials.get(..count as usize));
        let (short, long) = first(short).zip(first(long)).ok_or_else(|| Need::Trials(vec![short, long], count))?;
        Ok(recall(short).zip(recall(long)))
    }

    fn counts(&self) -> impl Iterator<Item = u32> {
        (1..=self.cap.div_ceil(BATCH)).map(|batches| (batches * BATCH).min(self.cap))
    }

    fn standing(&self, shortest: u32, length: u32) -> Result<Standing, Need> {
        for count in self.counts() {
            match self.pair(shortest, length, count)? {
                Some((base, here)) if upper_difference(here, base, KEPT) < 0.0 => return Ok(Standing::Failed),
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
            let Some((before, after)) = self.pair(short, long, count)? else { continue };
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
        let whole = lengths
            .iter()
            .all(|length| self.evidence.isolated.get(length).is_some_and(|trials| trials.len() >= self.cells));
        if whole { Ok(()) } else { Err(Need::IsolatedGrid(lengths.to_vec())) }
    }
}

fn recalls(trials: &Trials) -> Vec<(u32, f64)> {
    trials.iter().filter_map(|(&length, trials)| Some((length, recall(trials)?.value))).collect()
}

/// None when no prompt got a verdict.
pub fn assess(evidence: &Evidence, options: &Options, task: Task) -> Result<Option<Finding>, Need> {
    let shared = options.layout(task) == Layout::Shared;
    let mut grid = recalls(if shared { &evidence.shared } else { &evidence.isolated });
    let Some(&(shortest, mut base)) = grid.first() else { return Ok(None) };
    let mut finding = Finding { shortest, survey_failed: shared && base < FLOOR, ..Finding::default() };
    if options.no_confirm {
        let drop = grid.iter().position(|&(_, recall)| recall < KEPT * base).unwrap_or(grid.len());
        if base >= FLOOR {
            (finding.held, finding.unresolved) = (
                Some(grid[drop - 1].0),
                grid[drop..].iter().filter(|(_, recall)| *recall < KEPT * base).map(|&(length, _)| length).collect(),
            );
        }
        return Ok(Some(finding));
    }

    let inquiry =
        Inquiry { evidence, cap: options.confirm_cap, cells: options.depths(task).len() * options.trials as usize };
    if finding.survey_failed {
        inquiry.insist_on_grid(&[shortest])?;
        base = recall(&evidence.isolated[&shortest]).map_or(0.0, |recall| recall.value);
    }
    if base < FLOOR {
        base = inquiry.pair(shortest, shortest, BATCH)?.map_or(0.0, |(fresh, _)| fresh.value);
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
        let mut suspects = Vec::from_iter((before > 0.0 && here <= before / 2.0).then_some((previous, length)));
        if finding.failed.is_none() {
            match if here >= KEPT * base { Standing::Held } else { inquiry.standing(shortest, length)? } {
                Standing::Held => (held, finding.unresolved) = (length, Vec::new()),
                Standing::Unresolved => finding.unresolved.push(length),
                Standing::Failed => {
                    // Both ends of a bracket come from isolated trials, so the shorter lengths are tried in turn.
                    (held, finding.failed, finding.unresolved, suspects) =
                        (shortest, Some(length), Vec::new(), vec![(previous, length)]);
                    for step in grid[..=index].windows(2).rev() {
                        match inquiry.standing(shortest, step[1].0)? {
                            Standing::Unresolved => finding.unresolved.insert(0, step[1].0),
                            Standing::Failed => {
                                (finding.failed, finding.unresolved) = (Some(step[1].0), Vec::new());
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
    while let Some(failed) = finding.failed.filter(|&failed| options.find_cliff && failed - held > (held / 8).max(128))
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
    finding.unresolved.retain(|&length| length > held && finding.failed.is_none_or(|failed| length < failed));
    Ok(Some(Finding { held: Some(held), ..finding }))
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    /// A whole sweep from 1k to 256k, on a model whose recall is a function of layout and length.
    fn sweep(seed: u32, options: &Options, recall: impl Fn(Layout, u32) -> f64) -> Finding {
        let mut rng = crate::digest::rng(&seed);
        let mut fill = |trials: &mut Trials, layout, lengths: &[u32], count: u32| {
            for &length in lengths {
                let list = trials.entry(length).or_default();
                list.resize_with(list.len().max(count as usize), || Some(rng.random_bool(recall(layout, length))));
            }
        };
        let mut evidence = Evidence::default();
        fill(&mut evidence.shared, Layout::Shared, &(10..=18).map(|power| 1 << power).collect::<Vec<_>>(), 11);
        loop {
            match assess(&evidence, options, Task::Key) {
                Ok(finding) => return finding.unwrap(),
                Err(Need::IsolatedGrid(lengths)) => fill(&mut evidence.isolated, Layout::Isolated, &lengths, 11),
                Err(Need::Trials(lengths, count)) => {
                    assert!(count <= options.confirm_cap);
                    fill(&mut evidence.confirm, Layout::Isolated, &lengths, count);
                }
            }
        }
    }

    fn share(recall: impl Fn(Layout, u32) -> f64, test: impl Fn(&Finding) -> bool) -> f64 {
        (0..4000).filter(|&seed| test(&sweep(seed, &Options::default(), &recall))).count() as f64 / 4000.0
    }

    #[test]
    fn a_model_that_is_flat_at_90_percent_rarely_gets_a_cliff_or_a_limit() {
        let alarms = share(
            |_, _| 0.9,
            |finding| finding.failed.is_some() || finding.held.is_none() || !finding.cliffs.is_empty(),
        );
        let short = share(|_, _| 0.9, |finding| finding.held != Some(1 << 18) || !finding.cliffs.is_empty());
        println!("false cliff or limit: {alarms}; those and any other sweep that does not hold to the end: {short}");
        assert!(alarms < 0.01 && short < 0.05);
    }

    #[test]
    fn a_real_cliff_is_bracketed() {
        let exact = |finding: &Finding| {
            finding.held == Some(32_768) && finding.failed == Some(65_536) && finding.cliffs.contains(&(32_768, 65_536))
        };
        let found = share(|_, length| if length > 50_000 { 0.2 } else { 0.95 }, exact);
        println!("bracketed with its cliff: {found}");
        assert!(found > 0.95);
    }

    #[test]
    fn the_first_batch_of_follow_ups_reaches_every_part_of_the_haystack() {
        let depths: Vec<f64> = (0..=100).map(f64::from).collect();
        let batch: Vec<f64> = (0..BATCH).map(|trial| follow_up_depth(&depths, trial)).collect();
        assert_eq!(batch, [0.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 100.0]);
    }

    #[test]
    fn bisection_narrows_the_bracket() {
        let finding = sweep(0, &Options { find_cliff: true, ..Options::default() }, |_, length| {
            f64::from(u8::from(length <= 50_000))
        });
        assert_eq!((finding.held, finding.failed), (Some(49_152), Some(53_248)));
    }

    #[test]
    fn a_failed_survey_gives_way_to_isolated_prompts() {
        let finding = sweep(0, &Options::default(), |layout, length| {
            f64::from(u8::from(layout == Layout::Isolated && length <= 4096))
        });
        assert_eq!((finding.survey_failed, finding.held, finding.failed), (true, Some(4096), Some(8192)));
        assert_eq!(sweep(0, &Options::default(), |_, _| 0.0).held, None);
    }
}
