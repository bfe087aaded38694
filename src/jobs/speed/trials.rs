//! Times one subject's tests, in the worker or on its server.

use anyhow::Result;

use super::options::SpeedOptions;
use super::results::{SpeedEntry, SpeedResults};
use super::served::ServedBench;
use crate::engine::Crash;
use crate::engine::protocol::{Bench, Call, Event};
use crate::model::reading::Reading;
use crate::options::is_on;
use crate::plan::combinations::ModelSettings;
use crate::progress::{Load, Progress};
use crate::record::{Agreement, Measurement, SpeedRecord, Test};
use crate::run::{Pace, Subject};
use crate::{digest, text};

pub fn id(subject: &Subject, test: &Test) -> String {
    digest::id(&(subject.key(), test))
}

#[derive(Clone, Copy, PartialEq)]
pub struct PendingTest {
    pub test: Test,
    /// Its place among all the tests.
    pub number: u32,
}

/// The shallowest first, so that each depth builds on the last.
pub fn pending(subject: &Subject, tests: Vec<Test>) -> Vec<PendingTest> {
    let mut pending: Vec<_> = tests
        .into_iter()
        .zip(0..)
        .map(|(test, number)| PendingTest { test, number })
        .collect();
    subject.run.journal.results(|results: &SpeedResults| {
        pending.retain(|own| !results.records.contains_key(&id(subject, &own.test)));
    });
    pending.sort_by_key(|own| own.test.n_depth);
    pending
}

pub fn load(pending: &[PendingTest], repetitions: u32) -> Load {
    let of_test = |PendingTest { test, .. }: &PendingTest| Load {
        // A prompt is read once more, to warm up.
        read: f64::from(test.n_prompt) * f64::from(test.n_streams) * f64::from(repetitions + 1),
        written_alone: f64::from(test.n_gen) * f64::from(repetitions),
        written_together: f64::from(test.n_gen)
            * f64::from(test.n_streams - 1)
            * f64::from(repetitions),
    };

    let deepest = pending
        .iter()
        .map(|own| own.test.n_depth)
        .max()
        .unwrap_or(0);
    pending.iter().map(of_test).sum::<Load>() + Load::reading(deepest.into())
}

/// One subject's tests under one set of settings.
pub struct Trials<'a> {
    pub subject: &'a Subject<'a>,
    pub options: &'a SpeedOptions,
    pub model: ModelSettings,
    pub agreement: Option<Agreement>,
    /// Orders the settings that a search tries.
    pub step: u32,
}

/// How far one call to the worker got.
#[derive(Default)]
struct Reached {
    measured: usize,
    has_loaded: bool,
}

impl Trials<'_> {
    fn record(
        &self,
        PendingTest { test, number }: PendingTest,
        result: Result<Measurement, String>,
    ) -> Result<()> {
        let undisturbed = result
            .as_ref()
            .ok()
            .filter(|own| own.is_contended() != Some(true));
        if let Some(rate) = undisturbed.and_then(|own| own.rate(&test).mean) {
            Pace::remember(self.subject, &test, rate);
        }

        let record = SpeedRecord {
            head: self
                .subject
                .head(id(self.subject, &test), &[self.step, number]),
            test,
            settings: self.model.settings.clone(),
            overridden: self.model.overridden.clone(),
            test_time: jiff::Timestamp::now().strftime("%FT%TZ").to_string(),
            result,
            agreement: self.agreement,
        };

        self.subject
            .run
            .journal
            .add::<SpeedResults>(SpeedEntry::Speed(Box::new(record)))
    }

    fn call_worker(
        &self,
        pending: &[PendingTest],
        progress: &mut Progress,
        reached: &mut Reached,
    ) -> Result<()> {
        let bench = Bench {
            settings: self.model.settings.clone(),
            tests: pending.iter().map(|own| own.test).collect(),
            repetitions: self.options.repetitions(),
            attempts: self.options.attempts(),
            warmup: !is_on(self.options.no_warmup),
            delay_seconds: self.options.delay.map_or(0.0, |seconds| seconds.get()),
        };

        let (mut worker, _) = self
            .subject
            .run
            .workers
            .open(&self.subject.identity()?.path)?;

        // The worker knows what a token reads of the cache, and the header what it reads of the weights.
        let weights = Reading::of(&self.subject.identity()?.path)?;
        let with_weights = |mut found: Box<Measurement>, test: Test| {
            found.token_bytes = found
                .token_bytes
                .map(|cache| cache + weights.bytes_a_token(test.n_streams));
            *found
        };

        let mut listen = |event| match event {
            Event::Measured { test, result } => {
                reached.measured = test + 1;
                self.record(
                    pending[test],
                    result.map(|found| with_weights(found, pending[test].test)),
                )
            }
            Event::Note(note) => self.subject.note(note),
            Event::Progress(share) => {
                reached.has_loaded = true;
                progress.set(share);
                Ok(())
            }
            _ => Ok(()),
        };

        worker.stream(&Call::Bench(bench), &mut listen).map(drop)
    }

    fn measure_served(
        &self,
        bench: &ServedBench,
        pending: &[PendingTest],
        progress: &mut Progress,
    ) -> Result<()> {
        for (done, &own) in pending.iter().enumerate() {
            let mut show = |share| progress.set((done as f64 + share) / pending.len() as f64);
            self.record(
                own,
                bench.measure(&own.test, self.options.repetitions(), &mut show)?,
            )?;
        }
        Ok(())
    }

    /// A test that crashes the worker twice gets an error, and the rest go on.
    pub fn measure(&self, mut pending: Vec<PendingTest>) -> Result<()> {
        let label = format!(
            "{}: speed, {}",
            self.subject.name(),
            text::count(pending.len(), "test")
        );
        let mut progress = Progress::of_load(label, load(&pending, self.options.repetitions()));
        if let Some(remote) = self.subject.remote()? {
            return self.measure_served(&ServedBench::open(&remote)?, &pending, &mut progress);
        }

        let mut suspect = None;

        while !pending.is_empty() {
            let mut reached = Reached::default();
            let Err(error) = self.call_worker(&pending, &mut progress, &mut reached) else {
                break;
            };
            let crash = error.downcast::<Crash>()?;
            pending.drain(..reached.measured);

            if let Some(&next) = pending.first()
                && suspect.replace(next) == Some(next)
            {
                if !reached.has_loaded {
                    return Err(crash.into());
                }
                self.record(pending.remove(0), Err(crash.to_string()))?;
            }
        }

        Ok(())
    }
}
