//! Measures the tests that the journal lacks.

use anyhow::Result;

use super::logits::compare_with_cpu;
use super::options::SpeedOptions;
use super::real::{self, Timer, Workload};
use super::results::{SpeedEntry, SpeedResults, Tuned};
use super::served::ServedBench;
use super::tune::{self, Search};
use crate::engine::Crash;
use crate::engine::protocol::{Bench, Call, Event};
use crate::model::reading::Reading;
use crate::options::{EngineOptions, OptionSet, Settings, is_on};
use crate::plan::combinations::ModelSettings;
use crate::progress::Progress;
use crate::record::{Agreement, Measurement, SpeedRecord, Test};
use crate::run::{Forecast, Runner, Subject, Turn};
use crate::{digest, machine, model, stats, text};

pub struct SpeedRunner {
    pub options: SpeedOptions,
    pub workload: Workload,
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
    let earlier = subject.run.earlier.filter(|_| subject.identity.is_some())?;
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
    fn measure(&self, mut pending: Vec<PendingTest>) -> Result<()> {
        let label = format!(
            "{}: speed, {}",
            self.subject.name(),
            text::count(pending.len(), "test")
        );
        let mut progress = Progress::start(label);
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
        // Random tokens are never drafted.
        let mut model = subject.settings()?;
        model.settings.speculation = Default::default();

        for PendingTest { test, number } in pending(subject, self.workload.tests.clone()) {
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

        let pending = pending(subject, self.workload.tests.clone());
        let Some(first) = pending.first() else {
            return Ok(());
        };

        let verifies = !is_on(self.options.no_verify) && subject.identity.is_some();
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
        let tests = self.workload.tests.clone();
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
        match is_on(self.options.tune) {
            true if self.tries_any_draft() => EngineOptions {
                spec_type: None,
                spec_draft_n_max: None,
                ..planned
            },
            true => tune::without_searched(planned),
            false => planned.with_baseline(),
        }
    }

    fn tries_any_draft(&self) -> bool {
        is_on(self.options.tune) && !self.workload.prompts.is_empty()
    }

    fn advance(&self, subject: &Subject, _: &Turn) -> Result<()> {
        let workload = &self.workload;
        match is_on(self.options.tune) && subject.identity.is_some() {
            true if self.tries_any_draft() => real::tune(subject, workload),
            true => self.tune(subject),
            false => {
                self.measure(subject, 0)?;
                Timer {
                    subject,
                    workload,
                    step: 0,
                }
                .time()
            }
        }
    }

    fn forecast(&self, subject: &Subject) -> Result<Vec<Forecast>> {
        let settings = subject.settings()?.settings;
        subject
            .identity
            .iter()
            .try_for_each(model::insist_on_generator)?;
        let opened = subject
            .identity
            .as_ref()
            .map(|own| subject.run.workers.open(&own.path));
        let mut worker = opened.transpose()?.map(|(worker, _)| worker);

        let repetitions = u64::from(self.options.repetitions());
        let mut deepest = 0;
        let mut forecasts = Vec::new();
        for test in self.workload.tests.clone() {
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
            if let Some(worker) = &mut worker {
                forecast.add_memory(worker.size_test(&settings, test)?);
            }
            forecasts.push(forecast);
        }

        forecasts.extend(
            Timer {
                subject,
                workload: &self.workload,
                step: 0,
            }
            .forecast()?,
        );
        Ok(forecasts)
    }
}
