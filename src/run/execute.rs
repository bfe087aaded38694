//! The loop over subjects and rounds, and a dry run of it.

use anyhow::Result;

use super::forecast::Forecast;
use super::journal::Journal;
use super::prepare::Prepared;
use super::rounds::{self, Referee, Round};
use super::subject::{RunContext, Subject};
use super::subjects::{Entrant, entrants, group_by_placement};
use crate::model;

fn context<'a>(prepared: &'a Prepared, journal: &'a Journal) -> RunContext<'a> {
    RunContext {
        setup: &prepared.setup,
        journal,
        workers: &prepared.workers,
        offline: prepared.offline,
    }
}

fn rest(prepared: &Prepared) {
    prepared.jobs.iter().for_each(|job| job.runner.rest());
}

fn advance(prepared: &Prepared, entrant: &Entrant, round: &Round) -> Result<()> {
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
    entrant.runner.advance(subject, round)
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

    let positions: Vec<_> = subjects().map(|subject| subject.position).collect();
    rounds::play(journal, &positions, referee, |index, round| {
        let Err(error) = advance(prepared, &entrants[index], round) else {
            return Ok(());
        };
        journal.insist_on_health()?;
        entrants[index].subject.fail(None, format!("{error:#}"))
    })?;

    prepared.workers.close();
    rest(prepared);
    prepared
        .jobs
        .iter()
        .try_for_each(|job| job.runner.finish(run))?;
    journal.finish()
}

/// The work that a plan holds, and the memory that it needs, with no weights loaded.
pub fn forecast(prepared: &Prepared, journal: &Journal) -> Result<Vec<Forecast>> {
    let mut forecasts = Vec::new();
    for Entrant { subject, runner } in entrants(prepared, context(prepared, journal))? {
        match runner.forecast(&subject) {
            Ok(own) => forecasts.extend(own),
            Err(error) => subject.fail(None, format!("{error:#}"))?,
        }
    }

    Ok(forecasts)
}
