//! The scores of one set of replies.

use serde::Serialize;

use super::reply_set::{ReplySet, Scored, Tally};
use crate::pack::Case;
use crate::record::{Cause, Finish, Likelihood, OptionLikelihood, Outcome};
use crate::stats::{self, Estimate, Stopping};

#[derive(Serialize)]
pub struct ScoreSummary {
    pub pass_rate: Option<Estimate>,
    /// Of continuations, if their probabilities are not normalized by length.
    pub plain_rate: Option<Estimate>,
    pub passed: usize,
    /// The replies that have a score.
    pub scored: usize,
    pub points: f64,
    /// The points on offer among the scored replies.
    pub most_points: f64,
    /// None unless every case has several trials.
    pub repeats: Option<Repeats>,
    pub mishaps: Mishaps,
}

#[derive(Serialize)]
pub struct Repeats {
    /// The fewest trials of any case.
    pub k: usize,
    pub pass_at_k: Option<Estimate>,
    pub every_trial: Option<Estimate>,
}

/// Counts of what a pass rate alone would hide.
#[derive(Serialize)]
pub struct Mishaps {
    /// It gave an answer, and that scored 0.
    pub wrong: usize,
    /// It has no one answer to compare. Those with no code or query are counted apart.
    pub unreadable: usize,
    /// For each of [`Cause::OF_CALLS`].
    pub of_calls: [usize; 5],
    pub truncated: usize,
    pub loops: usize,
    pub not_extracted: usize,
    pub unanswered: usize,
    pub partial: usize,
    pub too_long: usize,
    pub errors: usize,
    pub pending: usize,
}

impl Repeats {
    fn of(tallies: &[Tally], stopping: Stopping) -> Option<Repeats> {
        let k = tallies
            .iter()
            .map(|tally| tally.trials)
            .min()
            .filter(|&k| k > 1)?;
        let over_cases = |value: &dyn Fn(&Tally) -> f64| {
            stopping.rate(&Vec::from_iter(tallies.iter().map(value)))
        };

        Some(Repeats {
            k,
            pass_at_k: over_cases(&|tally| stats::pass_at_k(tally.trials, tally.met, k)),
            every_trial: over_cases(&|tally| f64::from(tally.met == tally.trials)),
        })
    }
}

impl Mishaps {
    fn of(set: &ReplySet) -> Mishaps {
        let caused = |cause| set.count(|scored| scored.cause() == Some(cause));
        let ended = |outcome| set.count(|scored| scored.outcome == outcome);

        // A rubric's cause is its marks, which would hide that the reply was cut off.
        let marked_though_cut_off = set.count(|scored| {
            let finish = scored.completion().and_then(|done| done.finish);
            scored.assessment().is_some() && finish.is_some_and(|finish| finish != Finish::Stop)
        });

        let failed = |is_meant: fn(Cause) -> bool| {
            set.count(|scored| {
                scored.outcome == Outcome::Fail && scored.cause().is_some_and(is_meant)
            })
        };

        Mishaps {
            wrong: failed(|cause| {
                !cause.is_unreadable() && !cause.is_cut_off() && !Cause::OF_CALLS.contains(&cause)
            }),
            of_calls: Cause::OF_CALLS.map(caused),
            unreadable: failed(|cause| cause.is_unreadable() && cause != Cause::Extraction),
            truncated: caused(Cause::Truncated) + marked_though_cut_off,
            loops: caused(Cause::Loop),
            not_extracted: caused(Cause::Extraction),
            unanswered: set.unanswered_cases().len(),
            partial: ended(Outcome::Partial),
            too_long: ended(Outcome::TooLong),
            errors: ended(Outcome::Error),
            pending: ended(Outcome::Pending),
        }
    }
}

fn plain_rate(set: &ReplySet) -> Option<Estimate> {
    let passes = |scored: &Scored| {
        let options = scored.completion().map_or(&[][..], |done| &done.options);
        let best = OptionLikelihood::best(options, OptionLikelihood::plain);
        best.zip(scored.case.checks.choice())
            .is_some_and(|(best, choice)| choice.is_right(best))
    };

    let has_lengths = set.condition.likelihood == Some(Likelihood::Continuations);
    has_lengths.then(|| set.rate(|_| true, passes))?
}

impl ScoreSummary {
    pub fn of(set: &ReplySet) -> ScoreSummary {
        let tallies: Vec<Tally> = set.passes().into_values().collect();

        let mut points = 0.0;
        let mut most_points = 0.0;
        for scored in &set.replies {
            if let Some(score) = scored.score {
                points += score * scored.case.weight;
                most_points += scored.case.weight;
            }
        }

        ScoreSummary {
            pass_rate: set.pass_rate(),
            plain_rate: plain_rate(set),
            passed: tallies.iter().map(|tally| tally.met).sum(),
            scored: tallies.iter().map(|tally| tally.trials).sum(),
            points,
            most_points,
            repeats: Repeats::of(&tallies, set.stopping()),
            mishaps: Mishaps::of(set),
        }
    }
}

/// The share of calls that the consumer's parser takes.
#[derive(Serialize)]
pub struct Reliability {
    pub taken: usize,
    pub calls: usize,
    pub share: Option<Estimate>,
}

#[derive(Serialize)]
pub struct Reliabilities {
    pub overall: Reliability,
    /// It leaves out replies that were readable only through a recovery.
    pub strict: Reliability,
    pub first_tier: Option<Reliability>,
}

impl Reliability {
    fn of(
        set: &ReplySet,
        chosen: impl Fn(&Case) -> bool,
        is_taken: impl Fn(&Scored) -> bool,
    ) -> Reliability {
        let tallies = set.tallies(chosen, is_taken);
        let taken = tallies.values().map(|tally| tally.met).sum();
        let calls = tallies.values().map(|tally| tally.trials).sum();
        Reliability {
            taken,
            calls,
            share: (calls > 0).then(|| {
                set.stopping()
                    .share(taken as f64 / calls as f64, tallies.len())
            }),
        }
    }
}

impl Reliabilities {
    pub fn of(set: &ReplySet, first_tier: Option<&str>) -> Reliabilities {
        let is_taken = |scored: &Scored| scored.score > Some(0.0);
        let is_taken_as_it_is =
            |scored: &Scored| is_taken(scored) && !scored.verdict.is_some_and(|own| own.recovered);

        Reliabilities {
            overall: Reliability::of(set, |_| true, is_taken),
            strict: Reliability::of(set, |_| true, is_taken_as_it_is),
            first_tier: first_tier.map(|tier| {
                Reliability::of(set, |case| case.tier.as_deref() == Some(tier), is_taken)
            }),
        }
    }
}
