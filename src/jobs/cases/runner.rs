//! Generates the replies that the journal lacks, and has them scored meanwhile.

use anyhow::Result;

use super::earlier::Inheritance;
use super::pending::{Pending, cases_in_share};
use super::references::References;
use super::results::FORMAT;
use super::selection::Selection;
use super::sitting::{Sitting, limit_thinking};
use super::{judging, load, scoring};
use crate::options::PromptOptions;
use crate::progress::Load;
use crate::record::Help;
use crate::run::{Forecast, RunContext, Runner, Subject, Turn};
use crate::score::Rig;
use crate::{model, text};

pub struct CaseRunner {
    pub selection: Selection,
    pub rig: Rig,
    pub references: References,
}

impl CaseRunner {
    fn sittings<'a>(&'a self, subject: &'a Subject<'a>) -> impl Iterator<Item = Sitting<'a>> {
        subject
            .run
            .setup
            .packs_of(&FORMAT)
            .into_iter()
            .zip(0..)
            .map(move |(pack, number)| Sitting {
                runner: self,
                subject,
                pack,
                number,
            })
    }

    /// Reports the levels and the ways to help that a model rejects, before any weights load.
    fn announce_rejections(&self, subject: &Subject) -> Result<()> {
        if subject.options::<PromptOptions>().effort.is_none()
            && self.selection.helps == [Help::None]
        {
            return Ok(());
        }
        // A model that cannot be opened at all is dealt with in its turn.
        let Ok(generator) = subject.generator() else {
            return Ok(());
        };

        let journal = subject.run.journal;
        let known = journal.read(|state| state.failures.len());
        for sitting in self.sittings(subject) {
            sitting.askings(generator.as_ref())?;
        }

        for failure in journal.read(|state| state.failures[known..].to_vec()) {
            text::warn(format_args!("{}: {}", subject.name(), failure.reason));
        }
        Ok(())
    }
}

impl Runner for CaseRunner {
    fn has_share(&self, subject: &Subject) -> bool {
        cases_in_share(subject, &self.selection)
            .iter()
            .any(|cases| !cases.is_empty())
    }

    fn begin(&self, run: RunContext, subjects: &[&Subject]) -> Result<()> {
        scoring::score_journal(run.setup, &self.rig, run.journal, scoring::Which::Unscored)?;
        subjects
            .iter()
            .try_for_each(|subject| self.announce_rejections(subject))
    }

    fn advance(&self, subject: &Subject, turn: &Turn) -> Result<()> {
        let in_share = cases_in_share(subject, &self.selection);
        let mut work: Vec<_> = self.sittings(subject).zip(in_share).collect();
        if let Some(places) = &turn.cases {
            for (sitting, cases) in &mut work {
                cases.retain(|own| places.contains(&(sitting.number, own.index)));
            }
        }

        for (sitting, cases) in &work {
            sitting.by_likelihood().advance(cases)?;
        }
        if !self.selection.generates() {
            return Ok(());
        }

        let mut generator = subject.generator()?;
        for (sitting, cases) in work {
            let mut askings = sitting.askings(generator.as_ref())?;
            if let Some(conditions) = &turn.conditions {
                askings.retain(|asking| conditions.contains(&asking.condition));
            }
            sitting.work(generator.as_mut(), &askings, &cases)?;
        }

        Ok(())
    }

    fn load(&self, subject: &Subject) -> Load {
        let work = self
            .sittings(subject)
            .zip(cases_in_share(subject, &self.selection));
        work.map(|(sitting, cases)| load::of_cases(subject, &self.selection, sitting.pack, &cases))
            .sum()
    }

    fn forecast(&self, subject: &Subject) -> Result<Vec<Forecast>> {
        let work: Vec<_> = self
            .sittings(subject)
            .zip(cases_in_share(subject, &self.selection))
            .collect();
        let mut forecasts = Vec::new();
        for (sitting, cases) in &work {
            forecasts.extend(sitting.by_likelihood().forecast(cases)?);
        }
        if !self.selection.generates() {
            return Ok(forecasts);
        }

        let generator = subject.generator()?;
        let mut local = match &subject.identity {
            Some(identity) => {
                Some(model::insist_on_generator(identity).and_then(|()| subject.local())?)
            }
            None => None,
        };

        for (sitting, cases) in work {
            let askings = sitting.askings(generator.as_ref())?;
            if let Some(local) = &mut local {
                limit_thinking(subject, local, sitting.pack);
            }

            let mut forecast = Forecast::empty(subject, sitting.pack.name.clone());
            let inheritance = Inheritance::of(subject, sitting.pack);
            Pending::new(subject, sitting.pack, &askings)?.each_window(
                &cases,
                |mut window, _| {
                    if let Some(inheritance) = &inheritance {
                        window.drop_replies(|request, awaited, reply| {
                            Ok(inheritance.find(&awaited.wanted(request, reply)).is_some())
                        })?;
                    }
                    if window.requests.is_empty() {
                        return Ok(());
                    }
                    forecast.add_requests(subject, sitting.first_turns(window), local.as_mut())
                },
            )?;
            forecasts.push(forecast);
        }

        Ok(forecasts)
    }

    fn rest(&self) {
        self.rig.rest();
    }

    fn end_round(&self, run: RunContext) -> Result<()> {
        let Some(judge) = &run.setup.manifest.judge else {
            return Ok(());
        };

        run.workers.close();
        self.rest();
        judging::run(run.setup, run.journal, judge, run.offline)
    }
}
