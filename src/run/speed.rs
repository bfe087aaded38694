//! The speed job.

use anyhow::{Result, bail};
use serde_json::json;

use super::Subject;
use crate::engine::Crash;
use crate::engine::protocol::{Bench, Call, Event, Output, Text};
use crate::generate::{PromptOptions, Prompter};
use crate::plan::axes::Combination;
use crate::plan::options::merged;
use crate::progress::Progress;
use crate::record::{Agreement, DeviceKind, Entry, Job, Settings, SpeedRecord, Test, Token, Tuned, Values};
use crate::speed::{Options, floats, tune};
use crate::{digest, machine, stats, text};

fn id(subject: &Subject, test: &Test) -> String {
    digest::id(&(subject.key(), test))
}

/// The logits are compared on this exchange, since some chat models are unstable on text outside their template.
const QUESTION: &str = "A ferry leaves at seven with 348 crates, and unloads 120 at the first island and half of the \
    rest at the second. How many are still aboard? Explain in plain words.";
const ANSWER: &str = "After the first island the ferry has 348 - 120 = 228 crates. It then unloads half of those, \
    so the other half stays on the ferry, and 114 crates are still aboard when it sails on.";

fn exchange(subject: &Subject) -> Result<Vec<Token>> {
    let identity = subject.identity()?;
    let workers = &subject.prepared.workers;
    let templated =
        Prompter::open(&subject.model.label, &subject.model.entry, identity, &PromptOptions::default(), workers)
            .and_then(|mut prompter| {
                let mut parts =
                    prompter.render(&[json!({"role": "user", "content": QUESTION})], &Values::new(), true)?.parts;
                parts.push(ANSWER.to_owned());
                Ok(prompter.tokenize(vec![parts])?.concat())
            });

    // Speed is measured on base models too, and on those whose template cannot be used.
    templated.or_else(|_| {
        let (mut worker, vocabulary) = workers.open(&identity.path)?;
        let text = Text { parts: vec![format!("{QUESTION}\n\n{ANSWER}")], continues: false };
        let start = vocabulary.bos.filter(|_| vocabulary.add_bos);
        Ok(start.into_iter().chain(worker.tokenize(vec![text])?.concat()).collect())
    })
}

/// None where the model runs on the CPU anyway.
fn compare_with_cpu(subject: &Subject, settings: &Settings, test: Test) -> Result<Option<Agreement>> {
    if settings.offload.device == "none"
        || subject.setup.manifest.devices.iter().all(|device| device.kind == DeviceKind::Cpu)
    {
        return Ok(None);
    }
    let _progress = Progress::start(format!("{}: comparing logits with the CPU's", subject.name()));
    let (mut worker, _) = subject.prepared.workers.open(&subject.identity()?.path)?;
    match exchange(subject).and_then(|tokens| worker.ask(&Call::Agree { settings: settings.clone(), test, tokens })) {
        Ok(Output::Agreement(agreement)) => Ok(Some(agreement)),
        Ok(other) => bail!("the worker gave {other:?}"),
        Err(error) => {
            subject.note(format!("its logits could not be compared with the CPU's: {error:#}")).map(|()| None)
        }
    }
}

/// Measures the tests that the journal lacks. `step` orders the settings that a search tries.
fn measure(subject: &Subject, options: &Options, step: u32) -> Result<()> {
    let (settings, overridden) = subject.settings()?;
    let mut pending: Vec<(Test, u32)> = options.tests()?.into_iter().zip(0..).collect();
    pending.retain(|(test, _)| subject.journal.read(|state| !state.speed.contains_key(&id(subject, test))));
    pending.sort_by_key(|(test, _)| test.n_depth);
    if pending.is_empty() {
        return Ok(());
    }
    let agreement = if options.no_verify { None } else { compare_with_cpu(subject, &settings, pending[0].0)? };
    let record = |(test, index): (Test, u32), result| {
        let (head, test_time) =
            (subject.head(id(subject, &test), &[step, index]), jiff::Timestamp::now().strftime("%FT%TZ").to_string());
        subject.journal.append(Entry::Speed(Box::new(SpeedRecord {
            head,
            test,
            settings: settings.clone(),
            overridden: overridden.clone(),
            test_time,
            result,
            agreement,
        })))
    };
    let mut progress = Progress::start(format!("{}: speed, {}", subject.name(), text::count(pending.len(), "test")));
    let mut crashed_on = None;
    while !pending.is_empty() {
        let tests = pending.iter().map(|&(test, _)| test).collect();
        let bench = Bench {
            settings: settings.clone(),
            tests,
            repetitions: options.repetitions(),
            attempts: options.attempts(),
            warmup: !options.no_warmup,
            delay_seconds: options.delay,
        };
        let (mut done, mut loaded) = (0, false);
        let (mut worker, _) = subject.prepared.workers.open(&subject.identity()?.path)?;
        let outcome = worker.stream(&Call::Bench(bench), &mut |event| match event {
            Event::Measured { test, result } => {
                done = test + 1;
                record(pending[test], result.map(|measurement| *measurement))
            }
            Event::Note(note) => subject.note(note),
            other => {
                if let Event::Progress(share) = other {
                    loaded = true;
                    progress.set(share);
                }
                Ok(())
            }
        });
        pending.drain(..done);
        let Err(error) = outcome else { break };
        let crash = error.downcast::<Crash>()?;
        if !pending.is_empty() && crashed_on.replace(pending[0]) == Some(pending[0]) {
            if !loaded {
                return Err(crash.into());
            }
            record(pending.remove(0), Err(crash.to_string()))?;
        }
    }
    Ok(())
}

fn search(subject: &Subject, options: &Options) -> Result<()> {
    let (tests, job) = (options.tests()?, subject.setup.plan.job(Job::Speed).cloned().unwrap_or_default());
    let longest = tests.iter().map(|test| test.n_prompt).max().unwrap_or(0);
    let mut step = 0;
    let mut contended = 0;
    let mut backend = String::new();
    let mut candidates =
        tune::candidates(&job, machine::default_threads(), subject.setup.manifest.machine.cores, longest);
    if subject.settings()?.0.quantized_values() {
        candidates.iter_mut().for_each(|(_, values)| values.retain(|value| value != "off"));
    }
    let found = tune::search(&candidates, |trial| {
        let Combination { values, axes } = &subject.combination;
        let combination = Combination { values: merged([values, trial]), axes: merged([axes, trial]) };
        let tried = Subject { combination, identity: subject.identity.clone(), ..*subject };
        step += 1;
        measure(&tried, options, step)?;
        anyhow::Ok(subject.journal.read(|state| {
            let time = |test| {
                let record = state
                    .speed
                    .get(&id(&tried, test))
                    .filter(|record| !record.agreement.is_some_and(|agreement| agreement.diverges()))?;
                let measurement = record.result.as_ref().ok()?;
                contended += u32::from(measurement.is_contended() == Some(true));
                backend = measurement.placement.backend.trim_start_matches("CPU+").to_lowercase();
                stats::median(&floats(&measurement.samples_ns))
            };
            tests.iter().map(time).sum()
        }))
    })?;
    let Some((mut best, speedup)) = found else { return Ok(()) };
    best.extend(subject.combination.values.clone().into_iter().filter(|(key, _)| key != "device"));
    subject.journal.append(Entry::Tuned(Tuned {
        model: subject.model.label.clone(),
        backend,
        best,
        speedup,
        contended,
    }))
}

pub(super) fn run(subject: &Subject) -> Result<()> {
    let options: Options = subject.setup.options(Job::Speed)?;
    if options.tune { search(subject, &options) } else { measure(subject, &options, 0) }
}
