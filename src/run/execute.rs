//! The loop over subjects and rounds, and a dry run of it.

use anyhow::Result;

use super::forecast::Forecast;
use super::journal::Journal;
use super::pace::{self, Pace};
use super::prepare::Prepared;
use super::rounds::{self, Players, Referee, Turn};
use super::subject::{RunContext, Subject};
use super::subjects::{Entrant, entrants, group_by_placement};
use crate::model;
use crate::progress::Part;
use crate::record::PlanPosition;

fn context<'a>(prepared: &'a Prepared, journal: &'a Journal) -> RunContext<'a> {
    RunContext {
        setup: &prepared.setup,
        journal,
        workers: &prepared.workers,
        offline: prepared.offline,
        earlier: prepared.earlier.as_ref(),
    }
}

fn rest(prepared: &Prepared) {
    prepared.jobs.iter().for_each(|job| job.runner.rest());
}

fn advance(prepared: &Prepared, entrant: &Entrant, turn: &Turn) -> Result<()> {
    let subject = &entrant.subject;
    match &subject.identity {
        Some(identity) => model::insist_on_generator(identity)?,
        // An endpoint may be a server on this machine, which needs the memory.
        None => prepared.workers.close(),
    }

    // Even an idle server takes CPU time.
    if subject.job.format.is_timed {
        rest(prepared);
    }
    entrant.runner.advance(subject, turn)
}

struct Entrants<'a> {
    prepared: &'a Prepared,
    run: RunContext<'a>,
    all: &'a [Entrant<'a>],
}

impl Players for Entrants<'_> {
    fn positions(&self) -> Vec<PlanPosition> {
        self.all.iter().map(|own| own.subject.position).collect()
    }

    fn parts(&self, indices: &[usize]) -> Vec<Part> {
        let entrants = indices.iter().map(|&index| &self.all[index]);
        pace::parts(&Vec::from_iter(
            entrants.map(|own| (&own.subject, own.runner.load(&own.subject))),
        ))
    }

    fn take_turn(&self, index: usize, turn: &Turn) -> Result<()> {
        let Err(error) = advance(self.prepared, &self.all[index], turn) else {
            return Ok(());
        };
        self.run.journal.insist_on_health()?;
        self.all[index].subject.fail(None, format!("{error:#}"))
    }

    fn end_round(&self) -> Result<()> {
        let mut jobs = self.prepared.jobs.iter();
        jobs.try_for_each(|job| job.runner.end_round(self.run))
    }
}

/// Does whatever the journal lacks. An error is one of the journal's: a model's are recorded in it.
pub fn execute(prepared: &Prepared, journal: &Journal, referee: &mut dyn Referee) -> Result<()> {
    let run = context(prepared, journal);
    let mut entrants = entrants(prepared, run)?;
    group_by_placement(&mut entrants);

    let subjects = || entrants.iter().map(|entrant| &entrant.subject);
    for job in &prepared.jobs {
        let own: Vec<&Subject> = subjects()
            .filter(|subject| subject.position.job == job.number)
            .collect();
        job.runner.begin(run, &own)?;
    }

    let players = Entrants {
        prepared,
        run,
        all: &entrants,
    };
    rounds::play(journal, &players, referee)?;

    prepared.workers.close();
    rest(prepared);
    journal.finish()
}

/// The work that a plan holds, and the memory that it needs, with no weights loaded.
pub fn forecast(prepared: &Prepared, journal: &Journal) -> Result<Vec<Forecast>> {
    let mut forecasts = Vec::new();
    for Entrant { subject, runner } in entrants(prepared, context(prepared, journal))? {
        match runner.forecast(&subject) {
            Ok(own) => {
                let pace = Pace::remembered(&subject);
                forecasts.extend(own.into_iter().map(|own| Forecast { pace, ..own }));
            }
            Err(error) => subject.fail(None, format!("{error:#}"))?,
        }
    }

    Ok(forecasts)
}
