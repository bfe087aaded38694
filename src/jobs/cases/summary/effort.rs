//! Where more thinking stops paying.

use serde::Serialize;

use super::comparisons::{Difference, PairedComparison};
use super::cost::CostUnit;
use super::reply_set::ReplySet;
use crate::jobs::CutOff;
use crate::record::Condition;
use crate::stats::{Estimate, Paired};

const WORDS_BY_EFFORT: [&str; 8] = [
    "off", "minimal", "low", "medium", "high", "xhigh", "max", "full",
];

/// One model's levels of effort under one wording.
#[derive(Serialize)]
pub struct Ladder<'a> {
    pub model: String,
    /// Cheapest first.
    pub levels: Vec<Rung<'a>>,
    /// From each level to the next.
    pub steps: Vec<PairedComparison<'a>>,
    /// Every row of every level has a score.
    pub is_whole: bool,
    pub finding: Option<EffortFinding>,
}

#[derive(Serialize)]
pub struct Rung<'a> {
    pub label: &'a str,
    pub cut_off: CutOff,
}

#[derive(Debug, Serialize)]
pub struct EffortFinding {
    /// The index of the lowest level that no higher one beats by the margin.
    pub knee: usize,
    pub shape: Shape,
    /// The top level against the lowest, if it is clearly worse.
    pub loss: Option<Estimate>,
    pub cases: usize,
    /// The gap that this many cases could detect.
    pub detectable: f64,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// A gain of the margin beyond the knee is ruled out.
    StopsPaying,
    /// The same, and the knee is the lowest level.
    Flat,
    /// No level beats the lowest, but a gain is not ruled out.
    LooksFlat,
    /// Higher levels gain clearly, by what seems less than the margin.
    GainsSlightly,
    /// It rose to the knee, and this further gain is not ruled out.
    MayGainFurther(f64),
    /// Neither the rise to the knee nor its end is clear.
    LooksToStop,
    /// The last step is a clear gain.
    StillRises,
    /// The top level beats a lower one, but not clearly the one below it.
    RoseToTheTop,
    TopLooksBest,
}

impl EffortFinding {
    /// `gain(high, low)` compares two of the levels by their indices.
    fn of(
        levels: usize,
        margin: f64,
        gain: impl Fn(usize, usize) -> Option<Paired>,
    ) -> Option<EffortFinding> {
        let top = levels - 1;
        let gains_above = |level: usize| {
            (level + 1..=top)
                .map(|higher| gain(higher, level))
                .collect::<Option<Vec<_>>>()
        };
        let is_unbeaten = |gains: Vec<Paired>| {
            gains
                .iter()
                .all(|paired| paired.gain.value < margin.max(1e-9))
        };
        let knee = (0..=top).find(|&level| gains_above(level).is_some_and(is_unbeaten))?;

        let above = gains_above(knee)?;
        let most_further = above
            .iter()
            .map(|paired| paired.gain.high)
            .fold(f64::MIN, f64::max);
        let is_settled = most_further < margin;
        let gains_slightly = above.iter().any(Paired::is_gain);
        let has_risen = (0..knee)
            .filter_map(|lower| gain(knee, lower))
            .any(|paired| paired.is_gain());

        let shape = match knee {
            _ if gains_slightly && !is_settled => Shape::GainsSlightly,
            0 if gains_slightly => Shape::StopsPaying,
            0 if is_settled => Shape::Flat,
            0 => Shape::LooksFlat,
            _ if knee == top && gain(top, top - 1)?.is_gain() => Shape::StillRises,
            _ if knee == top && has_risen => Shape::RoseToTheTop,
            _ if knee == top => Shape::TopLooksBest,
            _ if is_settled => Shape::StopsPaying,
            _ if has_risen => Shape::MayGainFurther(most_further),
            _ => Shape::LooksToStop,
        };

        let whole = gain(top, 0)?;
        let loss = whole.is_loss().then_some(whole.gain);
        Some(EffortFinding {
            knee,
            shape,
            loss,
            cases: whole.cases,
            detectable: whole.detectable,
        })
    }
}

/// A level's name. A model that thinks even at `off` has run with no budget.
fn label<'a>(set: &ReplySet<'a>) -> &'a str {
    let has_thought = || set.completions().any(|done| done.thinking_tokens > Some(0));
    match set.condition.effort.as_deref() {
        Some("off")
            if has_thought() && set.condition.same_as.iter().any(|other| other == "full") =>
        {
            "full"
        }
        Some("off") if has_thought() => "off (which still thinks)",
        other => other.unwrap_or("default"),
    }
}

/// Cheapest first: by their own meaning where the levels are of one kind, else by tokens spent.
fn sort_by_effort(levels: &mut [&ReplySet]) {
    let as_budget = |set: &ReplySet| match label(set) {
        "off" => Some(0),
        "full" => Some(usize::MAX),
        other => other.parse::<usize>().ok().map(|budget| budget + 1),
    };
    let as_word = |set: &ReplySet| WORDS_BY_EFFORT.iter().position(|word| *word == label(set));

    if levels.iter().all(|level| as_budget(level).is_some()) {
        levels.sort_by_cached_key(|level| as_budget(level));
    } else if levels.iter().all(|level| as_word(level).is_some()) {
        levels.sort_by_cached_key(|level| as_word(level));
    } else {
        levels.sort_by_cached_key(|level| CostUnit::Tokens.mean(level).unwrap_or(0.0) as u64);
    }
}

impl<'a> Ladder<'a> {
    fn of(mut sets: Vec<&ReplySet<'a>>, names_wording: bool, margin: f64) -> Ladder<'a> {
        sort_by_effort(&mut sets);
        let wording = Condition {
            effort: None,
            ..sets[0].condition.clone()
        }
        .described();
        let title = &sets[0].title;

        let model = if names_wording && !wording.is_empty() {
            format!("{title} ({wording})")
        } else {
            title.clone()
        };

        let step = |pair: &[&ReplySet<'a>]| {
            let name = format!("{model}: {} to {}", label(pair[0]), label(pair[1]));
            Some(PairedComparison {
                name,
                difference: Difference::between(pair[0], pair[1])?,
            })
        };

        let gain = |high: usize, low: usize| {
            Difference::between(sets[low], sets[high]).map(|own| own.paired)
        };
        let is_whole = sets.iter().all(|set| set.is_whole());

        Ladder {
            levels: sets
                .iter()
                .map(|set| Rung {
                    label: label(set),
                    cut_off: set.cut_off(),
                })
                .collect(),
            steps: sets.windows(2).filter_map(step).collect(),
            finding: if is_whole {
                EffortFinding::of(sets.len(), margin, gain)
            } else {
                None
            },
            is_whole,
            model,
        }
    }

    /// One for each model and wording that ran at several levels.
    pub fn all(sets: &[&ReplySet<'a>], margin: f64) -> Vec<Ladder<'a>> {
        let wordings_differ = sets
            .iter()
            .any(|set| !set.condition.has_wording_of(sets[0].condition));
        let groups =
            sets.chunk_by(|a, b| a.title == b.title && a.condition.has_wording_of(b.condition));
        groups
            .filter(|levels| levels.len() > 1)
            .map(|levels| Ladder::of(levels.to_vec(), wordings_differ, margin))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each level passes the first so many of the cases.
    fn finding(cases: usize, passes: [usize; 3]) -> EffortFinding {
        let passed = |level: usize, case: usize| f64::from(case < passes[level]);
        let gain = |high, low| {
            Paired::of(&Vec::from_iter(
                (0..cases).map(|case| passed(high, case) - passed(low, case)),
            ))
        };
        EffortFinding::of(3, 0.05, gain).unwrap()
    }

    #[test]
    fn no_further_gain_is_claimed_only_when_the_interval_rules_it_out() {
        let large = finding(200, [50, 150, 150]);
        let small = finding(30, [5, 25, 25]);

        assert_eq!((large.knee, large.shape), (1, Shape::StopsPaying));
        assert!(matches!(
            (small.knee, small.shape),
            (1, Shape::MayGainFurther(_))
        ));
    }

    #[test]
    fn flat_rising_and_undecidable_curves_are_told_apart() {
        assert_eq!(finding(200, [100, 100, 100]).shape, Shape::Flat);
        assert_eq!(finding(30, [5, 10, 25]).shape, Shape::StillRises);
        assert_eq!(finding(1000, [500, 520, 540]).shape, Shape::GainsSlightly);
        assert_eq!(
            finding(200, [150, 100, 50]).loss.map(|loss| loss.value),
            Some(-0.5)
        );

        let too_small = finding(10, [5, 5, 6]);
        assert_eq!(
            (too_small.shape, too_small.detectable),
            (Shape::TopLooksBest, 0.8)
        );
    }
}
