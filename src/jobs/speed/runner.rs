//! Measures the tests that the journal lacks.

use anyhow::Result;

use super::logits::compare_with_cpu;
use super::options::SpeedOptions;
use super::results::{SpeedEntry, SpeedResults, Tuned};
use super::tune::{self, Search};
use crate::engine::Crash;
use crate::engine::protocol::{Bench, Call, Event};
use crate::options::{EngineOptions, OptionSet, Settings, is_on};
use crate::plan::combinations::ModelSettings;
use crate::progress::Progress;
use crate::record::{Agreement, Measurement, SpeedRecord, Test};
use crate::run::{Forecast, Runner, Subject, Turn};
use crate::{digest, machine, model, stats, text};

pub struct SpeedRunner {
    pub options: SpeedOptions,
}

fn id(subject: &Subject, test: &Test) -> String {
    digest::id(&(subject.key(), test))
}

#[derive(Clone, Copy, PartialEq)]
struct PendingTest {
    test: Test,
    /// Its place among all the tests.
    number: u32,
}

/// The shallowest first, so that each depth builds on the last.
fn pending(subject: &Subject, tests: Vec<Test>) -> Vec<PendingTest> {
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

/// The same test in an earlier run, if it was undisturbed and made on this machine and build.
fn earlier_record<'a>(
    subject: &Subject<'a>,
    settings: &Settings,
    test: Test,
    repetitions: u32,
) -> Option<&'a SpeedRecord> {
    let earlier = subject.run.earlier?;
    let then = &earlier.run.setup.manifest;
    let now = &subject.run.setup.manifest;
    if !now.has_hardware_and_engine_of(then) {
        return None;
    }

    let records = earlier.run.state.results::<SpeedResults>().in_order();
    let found = records.into_iter().find(|record| {
        let is_sound = record.result.as_ref().is_ok_and(|own| {
            own.is_contended() != Some(true) && own.samples_ns.len() == repetitions as usize
        });
        is_sound
            && record.test == test
            && record.settings == *settings
            && earlier.has_same_source(&record.head, subject)
    });
    found.filter(|_| earlier.may_be_used())
}

/// One subject's tests under one set of settings.
struct Trials<'a> {
    subject: &'a Subject<'a>,
    options: &'a SpeedOptions,
    model: ModelSettings,
    agreement: Option<Agreement>,
    /// Orders the settings that a search tries.
    step: u32,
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

        let mut listen = |event| match event {
            Event::Measured { test, result } => {
                reached.measured = test + 1;
                self.record(pending[test], result.map(|measurement| *measurement))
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

    /// A test that crashes the worker twice gets an error, and the rest go on.
    fn measure(&self, mut pending: Vec<PendingTest>) -> Result<()> {
        let label = format!(
            "{}: speed, {}",
            self.subject.name(),
            text::count(pending.len(), "test")
        );
        let mut progress = Progress::start(label);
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

/// What the journal says of one step of a search.
#[derive(Default)]
struct StepResult {
    /// Of all the tests together; None if one failed or diverged.
    nanoseconds: Option<f64>,
    contended: u32,
    backend: Option<String>,
}

fn step_result(subject: &Subject, tests: &[Test], results: &SpeedResults) -> StepResult {
    let sound = |test| {
        let record = results.records.get(&id(subject, test))?;
        let diverges = record
            .agreement
            .is_some_and(|agreement| agreement.diverges());
        record.result.as_ref().ok().filter(|_| !diverges)
    };

    let Some(measured) = tests.iter().map(sound).collect::<Option<Vec<_>>>() else {
        return StepResult::default();
    };

    StepResult {
        nanoseconds: measured
            .iter()
            .map(|own| stats::median(&own.sample_times()))
            .sum(),
        contended: measured
            .iter()
            .filter(|own| own.is_contended() == Some(true))
            .count() as u32,
        backend: measured.last().map(|own| {
            own.placement
                .backend
                .trim_start_matches("CPU+")
                .to_lowercase()
        }),
    }
}

impl SpeedRunner {
    fn measure(&self, subject: &Subject, step: u32) -> Result<()> {
        let model = subject.settings()?;
        for PendingTest { test, number } in pending(subject, self.options.tests()?) {
            if let Some(record) =
                earlier_record(subject, &model.settings, test, self.options.repetitions())
            {
                let taken = SpeedRecord {
                    head: subject
                        .head(id(subject, &test), &[step, number])
                        .into_reused(),
                    ..record.clone()
                };
                subject
                    .run
                    .journal
                    .add::<SpeedResults>(SpeedEntry::Speed(Box::new(taken)))?;
            }
        }

        let pending = pending(subject, self.options.tests()?);
        let Some(first) = pending.first() else {
            return Ok(());
        };

        let verifies = !is_on(self.options.no_verify);
        let agreement = if verifies {
            compare_with_cpu(subject, &model.settings, first.test)?
        } else {
            None
        };
        Trials {
            subject,
            options: &self.options,
            model,
            agreement,
            step,
        }
        .measure(pending)
    }

    fn tune(&self, subject: &Subject) -> Result<()> {
        let tests = self.options.tests()?;
        let search = Search {
            planned: subject.options(),
            usual_threads: machine::default_threads(),
            cores: subject.run.setup.manifest.machine.cores,
            longest_prompt: tests.iter().map(|test| test.n_prompt).max().unwrap_or(0),
            needs_flash: subject.settings()?.settings.quantized_values(),
        };

        let mut step = 0;
        let mut contended = 0;
        let mut backend = None;
        let best = search.run(|candidate| {
            let mut tried = subject.clone();
            tried.combination = subject.combination.varying(candidate);
            step += 1;
            self.measure(&tried, step)?;

            let result = subject
                .run
                .journal
                .results(|results| step_result(&tried, &tests, results));
            contended += result.contended;
            backend = result.backend.or(backend.take());
            Ok(result.nanoseconds)
        })?;

        let Some(best) = best else { return Ok(()) };
        let tuned = Tuned {
            model: subject.model.label.clone(),
            backend: backend.unwrap_or_default(),
            best: EngineOptions {
                device: None,
                ..best.options.over(&subject.combination.engine)
            },
            speedup: best.speedup,
            contended,
        };

        subject
            .run
            .journal
            .add::<SpeedResults>(SpeedEntry::Tuned(Box::new(tuned)))
    }
}

impl Runner for SpeedRunner {
    /// A search goes through some of the lists itself.
    fn subject_options(&self, planned: EngineOptions) -> EngineOptions {
        if is_on(self.options.tune) {
            tune::without_searched(planned)
        } else {
            planned
        }
    }

    fn advance(&self, subject: &Subject, _: &Turn) -> Result<()> {
        if is_on(self.options.tune) {
            self.tune(subject)
        } else {
            self.measure(subject, 0)
        }
    }

    fn forecast(&self, subject: &Subject) -> Result<Vec<Forecast>> {
        let settings = subject.settings()?.settings;
        model::insist_on_generator(subject.identity()?)?;
        let (mut worker, _) = subject.run.workers.open(&subject.identity()?.path)?;

        let repetitions = u64::from(self.options.repetitions());
        let mut deepest = 0;
        let mut forecasts = Vec::new();
        for test in self.options.tests()? {
            if earlier_record(subject, &settings, test, self.options.repetitions()).is_some() {
                continue;
            }
            let sequences = repetitions * u64::from(test.n_streams);
            let prefill = test.n_depth.saturating_sub(deepest);
            deepest += prefill;

            let mut forecast = Forecast {
                items: repetitions,
                streams: Some(test.n_streams),
                prompt_tokens: Some(u64::from(test.n_prompt) * sequences + u64::from(prefill)),
                most_output_tokens: u64::from(test.n_gen) * sequences,
                ..Forecast::empty(subject, test.to_string())
            };
            forecast.add_memory(worker.size_test(&settings, test)?);
            forecasts.push(forecast);
        }

        Ok(forecasts)
    }
}
