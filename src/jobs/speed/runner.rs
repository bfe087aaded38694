//! Measures the tests that the journal lacks.

use anyhow::Result;

use super::logits::compare_with_cpu;
use super::options::SpeedOptions;
use super::real::{self, Timer, Workload};
use super::results::{SpeedEntry, SpeedResults, Tuned};
use super::trials::{self, PendingTest, Trials, id, pending};
use super::tune::{self, Search};
use crate::options::{EngineOptions, OptionSet, Settings, is_on};
use crate::progress::Load;
use crate::record::{SpeedRecord, Test};
use crate::run::{Forecast, Runner, Subject, Turn};
use crate::{machine, model, stats};

/// A search tries about so many settings.
const STEPS_OF_A_SEARCH: f64 = 10.0;

pub struct SpeedRunner {
    pub options: SpeedOptions,
    pub workload: Workload,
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

    fn load(&self, subject: &Subject) -> Load {
        let tests = pending(subject, self.workload.tests.clone());
        let timed = subject.run.journal.results(|results: &SpeedResults| {
            let replies = results.replies.values();
            replies
                .filter(|own| own.head.order.subject == subject.position)
                .count()
        });

        let prompts = self.workload.prompts.len().saturating_sub(timed);
        let once = trials::load(&tests, self.options.repetitions()) + real::load(prompts);
        once * if is_on(self.options.tune) {
            STEPS_OF_A_SEARCH
        } else {
            1.0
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
                is_output_fixed: true,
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
