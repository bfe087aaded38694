//! Times the replies that the journal lacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::Result;

use super::workload::{TimedPrompt, Workload};
use crate::generate::tools::TOOLS;
use crate::generate::{Generator, Level, Prompt, Remote, Request, Update};
use crate::jobs::speed::SpeedOptions;
use crate::jobs::speed::results::{SpeedEntry, SpeedResults};
use crate::options::{OptionSet, PromptOptions, SamplingOptions, TrialOptions, Whole};
use crate::progress::{Load, Progress};
use crate::record::{Answer, Completion, TimedReply};
use crate::run::{Forecast, ProgressSpan, Subject};
use crate::{digest, text};

/// These sort after all the tests on random tokens.
const FIRST_STEP: u32 = 1 << 20;

pub struct Timer<'a> {
    pub subject: &'a Subject<'a>,
    pub workload: &'a Workload,
    /// Orders the settings that a search tries.
    pub step: u32,
}

/// A reply with no result yet, and its request.
type Pending = (TimedReply, Request);

/// No server has seen a prompt that starts so, and so none has it in its cache.
fn never_seen(mut request: Request) -> Request {
    if let Prompt::Chat { messages, .. } = &mut request.prompt
        && let Some(first) = messages.first_mut()
    {
        first["content"] = format!(
            "[{:06}] {}",
            rand::random_range(0..1_000_000),
            text::plain(&first["content"])
        )
        .into();
    }
    request
}

impl Timer<'_> {
    fn request(&self, prompt: &TimedPrompt, level: &Level) -> Result<Request> {
        let subject = self.subject;
        let mut asked: SamplingOptions = subject.options();
        // With no test on random tokens, -n has only the replies to limit.
        let length = subject
            .options::<SpeedOptions>()
            .n_gen
            .filter(|_| self.workload.tests.is_empty());
        asked.max_tokens = asked
            .max_tokens
            .or(length.map(|axis| Whole::new(axis.first().get().max(1))));
        let asked = asked
            .over(&prompt.sampling)
            .over(&subject.model.entry.sampling);

        let mut values = level.values.clone();
        if let Some(tools) = &prompt.tools {
            Arc::make_mut(&mut values).insert(TOOLS.into(), tools.clone());
        }
        Ok(Request {
            prompt: Prompt::Chat {
                messages: prompt.messages.clone(),
                values,
                closed: level.closed,
            },
            decoding: subject.sampling_rules()?.apply(&asked, level),
            seed: digest::seed(&(subject.options::<TrialOptions>().seed(), &prompt.name)),
            budgets: vec![level.budget],
            schema: None,
            dialogue: None,
        })
    }

    /// For each number of streams and each effort.
    fn pending(&self, generator: &dyn Generator) -> Result<Vec<Vec<Pending>>> {
        let subject = self.subject;
        let options: PromptOptions = subject.options();
        let mut efforts = Vec::from_iter(options.efforts().into_iter().map(Some));
        efforts.resize(efforts.len().max(1), None);
        let speculation = subject.settings()?.settings.speculation;

        let mut groups = Vec::new();
        for streams in subject.options::<SpeedOptions>().streams() {
            for &effort in &efforts {
                let level = generator.level(effort)?;
                let mut group = Vec::new();
                for (prompt, number) in self.workload.prompts.iter().zip(0..) {
                    let id = digest::id(&(subject.key(), "reply", &prompt.name, streams, effort));
                    if subject
                        .run
                        .journal
                        .results(|results: &SpeedResults| results.replies.contains_key(&id))
                    {
                        continue;
                    }

                    let request = self.request(prompt, &level)?;
                    let reply = TimedReply {
                        head: subject
                            .head(id, &[FIRST_STEP + self.step, groups.len() as u32, number]),
                        kind: prompt.kind.clone(),
                        prompt: prompt.name.clone(),
                        streams,
                        effort: level.label.clone(),
                        speculation,
                        is_greedy: request.decoding.sampling.temperature == 0.0,
                        result: Err(String::new()),
                    };
                    group.push((reply, request));
                }
                groups.push(group);
            }
        }

        groups.retain(|group| !group.is_empty());
        Ok(groups)
    }

    fn progress(&self, group: &[Pending]) -> Progress {
        let label = format!(
            "{}: timing {}",
            self.subject.name(),
            text::count(group.len(), "prompt")
        );
        Progress::of_load(label, load(group.len()))
    }

    fn store(&self, blank: &TimedReply, result: Result<Completion, String>) -> Result<()> {
        let changed = result.as_ref().ok().and_then(|done| done.sampling.as_ref());
        let reply = TimedReply {
            is_greedy: changed.map_or(blank.is_greedy, |sampling| sampling.temperature == 0.0),
            result,
            ..blank.clone()
        };
        self.subject
            .run
            .journal
            .add::<SpeedResults>(SpeedEntry::TimedReply(Box::new(reply)))
    }

    fn time_locally(&self) -> Result<()> {
        let mut local = self.subject.local()?;
        local.has_stopwatch = true;

        for group in self.pending(&local)? {
            local.sharing.parallel = Some(group[0].0.streams);
            let mut progress = self.progress(&group);
            let (blanks, requests): (Vec<_>, Vec<_>) = group.into_iter().unzip();

            local.generate(requests, &mut |update| match update {
                Update::Answer {
                    request,
                    answer: Answer::Given(done),
                    ..
                } => self.store(&blanks[request], Ok(*done)),
                Update::Answer {
                    request, answer, ..
                } => self.store(
                    &blanks[request],
                    Err(answer.reason().unwrap_or_default().to_owned()),
                ),
                other => self
                    .subject
                    .follow(other, &mut progress, ProgressSpan::WHOLE),
            })?;
        }
        Ok(())
    }

    fn time_served(&self, remote: &Remote, group: &[Pending]) -> Result<()> {
        let mut progress = self.progress(group);
        remote.warm_up(&never_seen(group[0].1.clone()))?;

        let next = &AtomicUsize::new(0);
        let (sender, timings) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            for sender in vec![sender; group[0].0.streams as usize] {
                scope.spawn(move || {
                    while let Some((blank, request)) = group.get(next.fetch_add(1, Relaxed))
                        && sender
                            .send((blank, remote.time(&never_seen(request.clone()), None)))
                            .is_ok()
                    {}
                });
            }

            for ((blank, timed), done) in timings.into_iter().zip(1..) {
                self.store(blank, timed?.map(|streamed| streamed.completion))?;
                progress.set(f64::from(done) / group.len() as f64);
            }
            Ok(())
        })
    }

    pub fn time(&self) -> Result<()> {
        match self.subject.remote()? {
            _ if self.workload.prompts.is_empty() => Ok(()),
            Some(remote) => self
                .pending(&remote)?
                .iter()
                .try_for_each(|group| self.time_served(&remote, group)),
            None => self.time_locally(),
        }
    }

    pub fn forecast(&self) -> Result<Option<Forecast>> {
        if self.workload.prompts.is_empty() {
            return Ok(None);
        }

        let subject = self.subject;
        let mut local = subject
            .identity
            .as_ref()
            .map(|_| subject.local())
            .transpose()?;
        let mut forecast = Forecast::empty(subject, "real prompts".to_owned());
        for group in self.pending(subject.generator()?.as_ref())? {
            local
                .iter_mut()
                .for_each(|local| local.sharing.parallel = Some(group[0].0.streams));
            forecast.add_requests(
                subject,
                group.into_iter().map(|(_, request)| request).collect(),
                local.as_mut(),
            )?;
        }
        Ok(Some(forecast))
    }
}

/// A guess at the work of timing so many prompts.
pub fn load(prompts: usize) -> Load {
    let one = Load {
        read: 200.0,
        written_alone: crate::run::USUAL_REPLY_TOKENS as f64,
        ..Load::default()
    };
    one * prompts as f64
}
