//! Work goes in rounds across the subjects, and a referee may end it between them.

use std::collections::HashSet;

use anyhow::Result;

use super::journal::Journal;
use crate::record::{PlanPosition, State};

#[derive(Default)]
pub struct Round {
    /// How many of its cases a subject has done when the round ends; None is all of them. A job whose work is
    /// not a list of like items does all of it in its first round.
    pub cases: Option<usize>,
    /// The subjects that take no part.
    pub withdrawn: HashSet<PlanPosition>,
}

pub trait Referee {
    /// None ends the work.
    fn next_round(&mut self, state: &State) -> Option<Round>;
}

/// Has each subject do all its work in one turn, so that its weights load once.
#[derive(Default)]
pub struct OneRound {
    is_over: bool,
}

impl Referee for OneRound {
    fn next_round(&mut self, _: &State) -> Option<Round> {
        (!std::mem::replace(&mut self.is_over, true)).then(Round::default)
    }
}

/// Gives each subject a turn in each round, by its index in `positions`. One that has failed gets no more.
pub fn play(
    journal: &Journal,
    positions: &[PlanPosition],
    referee: &mut dyn Referee,
    mut take_turn: impl FnMut(usize, &Round) -> Result<()>,
) -> Result<()> {
    let has_failed = |state: &State, position: &PlanPosition| {
        state
            .failures
            .iter()
            .any(|failure| failure.pack.is_none() && failure.head.order.subject == *position)
    };

    while let Some(round) = journal.read(|state| referee.next_round(state)) {
        for (index, position) in positions.iter().enumerate() {
            if !round.withdrawn.contains(position)
                && !journal.read(|state| has_failed(state, position))
            {
                take_turn(index, &round)?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Entry, Failure, Head, JobName, Order};

    fn position(model: u32) -> PlanPosition {
        PlanPosition {
            model,
            ..PlanPosition::default()
        }
    }

    fn failure(model: u32) -> Entry {
        let order = Order {
            subject: position(model),
            within: Vec::new(),
        };

        let head = Head {
            id: String::new(),
            model: "m".into(),
            axes: Default::default(),
            order,
        };

        Entry::Failure(Failure {
            head,
            job: JobName::new("job"),
            pack: None,
            reason: String::new(),
        })
    }

    /// Doubles the cases up to eight, and withdraws the first subject after two.
    struct Doubling(usize);

    impl Referee for Doubling {
        fn next_round(&mut self, _: &State) -> Option<Round> {
            self.0 *= 2;
            let withdrawn = HashSet::from_iter((self.0 > 2).then(|| position(0)));
            (self.0 <= 8).then_some(Round {
                cases: Some(self.0),
                withdrawn,
            })
        }
    }

    /// Each turn's subject and cases. The second subject fails at four cases.
    fn turns(referee: &mut dyn Referee) -> Vec<(usize, Option<usize>)> {
        let journal = Journal::in_memory(&[]);
        let mut turns = Vec::new();
        let take_turn = |index, round: &Round| {
            turns.push((index, round.cases));
            if index == 1 && round.cases == Some(4) {
                journal.append(failure(1))
            } else {
                Ok(())
            }
        };

        play(&journal, &[0, 1, 2].map(position), referee, take_turn).unwrap();
        turns
    }

    #[test]
    fn by_default_each_subject_has_one_whole_turn() {
        assert_eq!(
            turns(&mut OneRound::default()),
            [(0, None), (1, None), (2, None)]
        );
    }

    #[test]
    fn withdrawn_and_failed_subjects_sit_out_and_the_referee_ends_the_work() {
        let expected = [(0, 2), (1, 2), (2, 2), (1, 4), (2, 4), (2, 8)]
            .map(|(index, cases)| (index, Some(cases)));
        assert_eq!(turns(&mut Doubling(1)), expected);
    }
}
