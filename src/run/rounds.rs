//! Work goes in rounds across the subjects, and a referee may end it between them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::journal::Journal;
use crate::progress::{Part, WholePlan};
use crate::record::{Condition, PlanPosition, State};

/// A pack's place among its job's, and a case's place in that pack.
pub type CasePlace = (u32, u32);

/// What one subject does in a round. By default that is all of its work.
#[derive(Clone, Default, PartialEq)]
pub struct Turn {
    pub cases: Option<Arc<HashSet<CasePlace>>>,
    pub conditions: Option<Vec<Arc<Condition>>>,
    /// The label of the model that it is compared with, where the plan names none.
    pub base: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum Round {
    Everything,
    /// All the work of every job but the one of this number.
    AllBut(u32),
    Only(HashMap<PlanPosition, Turn>),
}

pub trait Referee {
    /// None ends the work.
    fn next_round(&mut self, state: &State) -> Option<Round>;

    /// Hears how long a turn took, and says whether the round may go on.
    fn after_turn(&mut self, _subject: PlanPosition, _took: Duration) -> bool {
        true
    }
}

/// Has each subject do all its work in one turn, so that its weights load once.
pub struct OneRound;

impl Referee for OneRound {
    fn next_round(&mut self, _: &State) -> Option<Round> {
        Some(Round::Everything)
    }
}

/// Those who take the turns, by their indices.
pub trait Players {
    fn positions(&self) -> Vec<PlanPosition>;
    /// What is left of its whole work, for each of these.
    fn parts(&self, indices: &[usize]) -> Vec<Part>;
    fn take_turn(&self, index: usize, turn: &Turn) -> Result<()>;
    fn end_round(&self) -> Result<()>;
}

/// A subject that has failed gets no more turns. A round that is asked for twice running has nothing more to give.
pub fn play(journal: &Journal, players: &dyn Players, referee: &mut dyn Referee) -> Result<()> {
    let has_failed = |state: &State, position: PlanPosition| {
        let mut failures = state.failures.iter();
        failures.any(|failure| failure.pack.is_none() && failure.head.order.subject == position)
    };
    let whole = Turn::default();
    let mut last = None;

    while let Some(round) = journal.read(|state| referee.next_round(state))
        && last.as_ref() != Some(&round)
    {
        let positions = players.positions();
        let turn_of = |index: usize| match &round {
            Round::Everything => Some(&whole),
            Round::AllBut(job) => (positions[index].job != *job).then_some(&whole),
            Round::Only(turns) => turns.get(&positions[index]),
        };
        let indices =
            Vec::from_iter((0..positions.len()).filter(|&index| turn_of(index).is_some()));

        // No one knows how long a race will last, so its stages are shown one by one.
        let plan = WholePlan::start(match round {
            Round::Only(_) => Vec::new(),
            _ => players.parts(&indices),
        });

        for (place, &index) in indices.iter().enumerate() {
            let position = positions[index];
            let Some(turn) =
                turn_of(index).filter(|_| !journal.read(|state| has_failed(state, position)))
            else {
                continue;
            };

            let begun = Instant::now();
            plan.during_part(place, || players.take_turn(index, turn))?;
            if !referee.after_turn(position, begun.elapsed()) {
                break;
            }
        }

        drop(plan);
        players.end_round()?;
        last = Some(round);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    fn position(model: u32) -> PlanPosition {
        PlanPosition {
            model,
            ..PlanPosition::default()
        }
    }

    /// It writes down each turn's subject, and a bar for the end of a round.
    #[derive(Default)]
    struct Three(RefCell<String>);

    impl Players for Three {
        fn positions(&self) -> Vec<PlanPosition> {
            [0, 1, 2].map(position).to_vec()
        }

        fn parts(&self, _: &[usize]) -> Vec<Part> {
            Vec::new()
        }

        fn take_turn(&self, index: usize, _: &Turn) -> Result<()> {
            *self.0.borrow_mut() += &index.to_string();
            Ok(())
        }

        fn end_round(&self) -> Result<()> {
            self.0.borrow_mut().push('|');
            Ok(())
        }
    }

    /// The rounds' subjects, from the last round to the first.
    struct Scripted(Vec<Vec<u32>>);

    impl Referee for Scripted {
        fn next_round(&mut self, _: &State) -> Option<Round> {
            let turns = self
                .0
                .pop()?
                .into_iter()
                .map(|model| (position(model), Turn::default()));
            Some(Round::Only(turns.collect()))
        }
    }

    fn turns(referee: &mut dyn Referee) -> String {
        let players = Three::default();
        play(&Journal::in_memory(&[]), &players, referee).unwrap();
        players.0.take()
    }

    #[test]
    fn by_default_each_subject_has_one_whole_turn() {
        assert_eq!(turns(&mut OneRound), "012|");
    }

    #[test]
    fn a_referee_picks_the_subjects_and_a_repeated_round_ends_the_work() {
        let rounds = vec![vec![0], vec![2], vec![2], vec![2, 1]];
        assert_eq!(turns(&mut Scripted(rounds)), "12|2|");
    }
}
