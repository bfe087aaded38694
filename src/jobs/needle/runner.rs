//! Runs the grid, and then whatever trials its finding needs.

use anyhow::{Result, ensure};

use super::finding::{BATCH, Evidence, Need, assess, follow_up_depth};
use super::haystack::Filler;
use super::options::Design;
use super::results::NeedleResults;
use super::sweep::{Sweep, store};
use crate::progress::Load;
use crate::record::{GridPoint, Layout, NeedleRecord, Role, Task};
use crate::run::{Forecast, Runner, Subject, Turn};
use crate::{model, text};

/// Running text has about this many.
const BYTES_PER_TOKEN: usize = 4;

pub struct NeedleRunner {
    pub design: Design,
    pub filler: Filler,
}

fn evidence(subject: &Subject, task: Task) -> Evidence {
    let journal = subject.run.journal;
    journal.results(|results: &NeedleResults| Evidence::of(results.of(subject.position, task)))
}

/// Brings the follow-up trials at each length up to `count`, and says whether any was lacking.
fn follow_up(sweep: &mut Sweep, task: Task, lengths: &[u32], count: u32) -> Result<bool> {
    let depths = sweep.design.depths(task);
    let purpose = format!(
        "follow-up needles at {}",
        text::join(lengths.iter().map(|&length| text::tokens(length)), " and ")
    );

    let mut asked = false;
    for first in (0..count).step_by(BATCH as usize) {
        let mut points = Vec::new();
        for &length in lengths {
            points.extend((first..count.min(first + BATCH)).map(|trial| GridPoint {
                task,
                layout: Layout::Isolated,
                role: Role::Confirm,
                length,
                depth: Some(follow_up_depth(depths, trial)),
                trial,
            }));
        }

        asked |= sweep.ask(points, &purpose)?;
    }
    Ok(asked)
}

/// Does what a finding needs, and says whether that was anything.
fn supply(sweep: &mut Sweep, task: Task, need: Need) -> Result<bool> {
    match need {
        Need::IsolatedGrid(lengths) => {
            let mut asked = false;
            for trial in 0..sweep.design.trials {
                let points = sweep.grid(task, Layout::Isolated, &lengths, trial, false);
                asked |= sweep.ask(points, "isolated needles, as the survey failed")?;
            }
            Ok(asked)
        }
        Need::Trials(mut lengths, count) => {
            lengths.dedup();
            follow_up(sweep, task, &lengths, count)
        }
    }
}

impl NeedleRunner {
    fn grid(&self, sweep: &Sweep, task: Task, lengths: &[u32], trial: u32) -> Vec<GridPoint> {
        sweep.grid(
            task,
            self.design.layout(task),
            lengths,
            trial,
            self.design.has_controls(task),
        )
    }

    /// Builds every prompt of the grid, whether or not it would fit, and journals its token ids.
    fn forecast_task(
        &self,
        sweep: &mut Sweep,
        task: Task,
        lengths: &[u32],
        has_weights: bool,
    ) -> Result<Forecast> {
        let subject = sweep.subject;
        let work = format!("{task}, {}", self.design.layout(task));
        let mut forecast = Forecast {
            has_rows: true,
            ..Forecast::empty(subject, work)
        };

        for trial in 0..self.design.trials {
            let mut requests = Vec::new();
            let mut some_are_too_long = false;
            for probe in sweep.build(&self.grid(sweep, task, lengths, trial))? {
                let too_long = sweep.too_long(&probe.point);
                match too_long {
                    Some(_) => some_are_too_long = true,
                    None => requests.push(sweep.request(&probe)),
                }

                // A vocabulary alone has no context to exceed.
                let record =
                    sweep.record(probe.point, Some(&probe), too_long.filter(|_| has_weights));
                store(
                    subject,
                    NeedleRecord {
                        token_ids: Some(probe.tokens),
                        ..record
                    },
                )?;
            }

            forecast.add_requests(
                subject,
                requests,
                sweep.respondent.local().filter(|_| has_weights),
            )?;
            if some_are_too_long {
                forecast.fits = Some(false);
                let context = sweep.context.unwrap_or_default();
                subject.note(format!("some lengths exceed the context of {context} tokens; a run would need -c for them"))?;
            }
        }

        Ok(forecast)
    }
}

impl Runner for NeedleRunner {
    fn advance(&self, subject: &Subject, _: &Turn) -> Result<()> {
        let mut sweep = Sweep::open(subject, &self.design, &self.filler)?;
        let lengths = sweep.lengths(true)?;
        if let Filler::Own(text) = &self.filler
            && lengths
                .iter()
                .any(|&length| text.len() < length as usize * BYTES_PER_TOKEN)
        {
            subject.note(
                "the haystack's text is short for these lengths, and repeats where it runs out"
                    .to_owned(),
            )?;
        }

        for &task in &self.design.tasks {
            let purpose = format!("{} needles", self.design.layout(task));
            for trial in 0..self.design.trials {
                sweep.ask(self.grid(&sweep, task, &lengths, trial), &purpose)?;
            }

            while let Err(need) = assess(&evidence(subject, task), &self.design, task) {
                let asked = supply(&mut sweep, task, need)?;
                ensure!(
                    asked,
                    "the follow-up needles could not be run; see the rows that are too_long"
                );
            }
        }

        Ok(())
    }

    fn load(&self, subject: &Subject) -> Load {
        super::load::of_sweep(subject, &self.design)
    }

    fn forecast(&self, subject: &Subject) -> Result<Vec<Forecast>> {
        // An endpoint's prompts depend on its server, which a dry run leaves alone.
        if subject.identity.is_none() {
            let lengths = self.design.lengths.clone().unwrap_or_default();
            let prompts = self
                .design
                .tasks
                .iter()
                .map(|&task| self.design.depths(task).len() as u64)
                .sum::<u64>();
            let prompts = prompts * u64::from(self.design.trials);
            return Ok(vec![Forecast {
                items: prompts * lengths.len() as u64,
                prompt_tokens: (!lengths.is_empty())
                    .then(|| prompts * lengths.iter().copied().map(u64::from).sum::<u64>()),
                ..Forecast::empty(subject, "served needles".to_owned())
            }]);
        }

        let mut sweep = Sweep::open(subject, &self.design, &self.filler)?;
        let has_weights = model::insist_on_generator(subject.identity()?).is_ok();
        let lengths = sweep.lengths(has_weights)?;

        let tasks = self.design.tasks.iter();
        tasks
            .map(|&task| self.forecast_task(&mut sweep, task, &lengths, has_weights))
            .collect()
    }
}
