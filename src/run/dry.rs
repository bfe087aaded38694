//! `--dry-run`: the work that a plan holds, and the memory that it needs, with no weights loaded.

use anyhow::Result;

use super::needles::Sweep;
use super::{Journal, Prepared, Subject, cases, cells, subjects};
use crate::generate::{Local, Request};
use crate::needle::Filler;
use crate::record::{Entry, Forecast, Job, Memory, NeedleRecord};
use crate::{digest, model, speed};

impl Forecast {
    fn need(&mut self, memory: Memory) {
        self.fits = Some(self.fits.unwrap_or(true) && memory.fits());
        let total = |memory: &Memory| memory.resident() + memory.on_gpus();
        if self.memory.as_ref().is_none_or(|most| total(most) < total(&memory)) {
            self.memory = Some(memory);
        }
    }

    /// `local` is None where there are no weights to size.
    fn add(&mut self, subject: &Subject, requests: Vec<Request>, local: Option<&mut Local>) -> Result<()> {
        for request in &requests {
            self.items += request.budgets.len() as u64;
            self.most_output_tokens += request.budgets.len() as u64 * u64::from(request.decoding.sampling.max_tokens);
        }
        match local.map(|local| local.size(requests)).transpose()? {
            Some(Some(sized)) => {
                *self.prompt_tokens.get_or_insert(0) += sized.prompt_tokens;
                self.most_output_tokens += sized.thinking_tokens;
                self.most_cache_bytes = self.most_cache_bytes.max(Some(sized.most_cache_bytes));
                self.streams = self.streams.max(Some(sized.streams));
                self.need(sized.memory);
                sized.whereabouts.into_iter().try_for_each(|note| subject.note(note))?;
            }
            Some(None) => self.fits = Some(false),
            None => {}
        }
        Ok(())
    }
}

fn blank(subject: &Subject, work: String) -> Forecast {
    let head = subject.head(digest::id(&(subject.key(), &work)), &[]);
    Forecast {
        head,
        job: subject.job,
        work,
        items: 0,
        prompt_tokens: None,
        most_output_tokens: 0,
        memory: None,
        most_cache_bytes: None,
        streams: None,
        fits: None,
    }
}

fn speed(subject: &Subject) -> Result<Vec<Forecast>> {
    let (options, (settings, _)): (speed::Options, _) = (subject.setup.options(Job::Speed)?, subject.settings()?);
    model::insist_on_generator(subject.identity()?)?;
    let (mut worker, _) = subject.prepared.workers.open(&subject.identity()?.path)?;
    let mut deepest = 0;
    let forecast = |test: crate::record::Test| {
        let times = u64::from(options.repetitions()) * u64::from(test.n_streams);
        let prefill = test.n_depth.saturating_sub(deepest);
        deepest += prefill;
        let prompt_tokens = Some(u64::from(test.n_prompt) * times + u64::from(prefill));
        let mut forecast = Forecast {
            items: options.repetitions().into(),
            streams: Some(test.n_streams),
            prompt_tokens,
            most_output_tokens: u64::from(test.n_gen) * times,
            ..blank(subject, test.to_string())
        };
        forecast.need(worker.size_test(&settings, test)?);
        Ok(forecast)
    };
    options.tests()?.into_iter().map(forecast).collect()
}

/// Builds every prompt of the grid, whether or not it would fit, and journals its token ids.
fn needles(subject: &Subject, filler: &Filler) -> Result<Vec<Forecast>> {
    let (mut sweep, mut forecasts) = (Sweep::open(subject, filler)?, Vec::new());
    let has_weights = model::insist_on_generator(subject.identity()?).is_ok();
    let lengths = sweep.lengths(has_weights)?;
    for task in sweep.options.task.clone() {
        let layout = sweep.options.layout(task);
        let mut forecast = blank(subject, format!("{task}, {layout}"));
        for trial in 0..sweep.options.trials {
            let (mut requests, mut left_out) = (Vec::new(), false);
            for probe in sweep.build(&sweep.grid(
                task,
                layout,
                &lengths,
                trial,
                task.is_single() && !sweep.options.no_confirm,
            ))? {
                let too_long = sweep.too_long(&probe.spot)?;
                left_out |= too_long.is_some();
                requests.extend(too_long.is_none().then(|| sweep.request(&probe)).transpose()?);
                // A vocabulary alone has no context to exceed.
                let record = sweep.record(probe.spot, Some(&probe), too_long.filter(|_| has_weights));
                subject
                    .journal
                    .append(Entry::Needle(Box::new(NeedleRecord { token_ids: Some(probe.tokens), ..record })))?;
            }
            forecast.add(subject, requests, has_weights.then_some(&mut sweep.local))?;
            if left_out {
                forecast.fits = Some(false);
                subject.note(format!(
                    "some lengths exceed the context of {} tokens; a run would need -c for them",
                    sweep.local.context
                ))?;
            }
        }
        forecasts.push(forecast);
    }
    Ok(forecasts)
}

fn packs(subject: &Subject) -> Result<Vec<Forecast>> {
    let (selection, generator) = (subject.setup.options(Job::Case)?, subject.generator()?);
    let mut local = subject
        .identity
        .as_ref()
        .map(|identity| model::insist_on_generator(identity).and_then(|()| subject.local()))
        .transpose()?;
    let forecast = |pack| {
        let columns = cells::columns(subject, generator.as_ref(), pack, &selection)?;
        let mut forecast = blank(subject, pack.name.clone());
        local.iter_mut().try_for_each(|local| cases::limit_thinking(subject, local, pack))?;
        cases::pending(subject, pack, &selection, &columns, &mut |requests, slips, _| {
            // Of a dialogue, only the first turn is known.
            let first_turns = |(request, slip)| match cases::talks(subject, pack, 0, &request, slip) {
                own if own.is_empty() => vec![request],
                own => own
                    .iter()
                    .map(|talk| Request {
                        dialogue: talk.dialogue.is_open_ended().then(rand::random),
                        ..talk.next_request(0)
                    })
                    .collect(),
            };
            forecast.add(subject, requests.into_iter().zip(&slips).flat_map(first_turns).collect(), local.as_mut())
        })?;
        Ok(forecast)
    };
    subject.setup.packs.iter().map(forecast).collect()
}

pub fn forecast(prepared: &Prepared, journal: &Journal, offline: bool) -> Result<Vec<Forecast>> {
    let mut forecasts = Vec::new();
    for subject in subjects(prepared, journal, offline)? {
        let outcome = match subject.job {
            Job::Speed => speed(&subject),
            Job::Needle => needles(&subject, prepared.filler()?),
            Job::Case => packs(&subject),
        };
        match outcome {
            Ok(found) => forecasts.extend(found),
            Err(error) => subject.fail(None, format!("{error:#}"))?,
        }
    }
    Ok(forecasts)
}
