//! An OpenAI-compatible `/v1/chat/completions` endpoint as a generator.

mod asking;
mod body;
mod client;
mod cut_prompt;
mod refusal;
mod reply;
mod secret;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::{Generator, Level, Request, Update, effort};
use crate::record::{Answer, EffortMapping, Endpoint, Marks, ModelEntry, Source, Values};
use crate::{digest, text};
use asking::{Asking, Lessons};
use client::Client;
use refusal::Refusal;

pub struct Remote {
    client: Client,
    model: String,
    concurrency: usize,
    fields: Values,
    effort: BTreeMap<String, EffortMapping>,
    marks: Option<Marks>,
    max_thinking: Option<u32>,
    lessons: Lessons,
    /// A reply that shows thinking is asked for again even if it is whole, so that all have one sampling.
    samples_alike: bool,
}

impl Remote {
    pub fn open(endpoint: &Endpoint, entry: &ModelEntry, max_thinking: u32, offline: bool) -> Result<Remote> {
        Ok(Remote {
            client: Client::new(endpoint, offline)?,
            model: endpoint.model.clone(),
            concurrency: endpoint.concurrency as usize,
            fields: endpoint.fields.clone(),
            effort: entry.effort.clone(),
            marks: entry.marks.clone(),
            max_thinking: Some(max_thinking),
            lessons: Lessons::default(),
            samples_alike: true,
        })
    }

    /// A judge's sampling is not what is measured, so any verdict that is whole stands.
    pub fn for_judging(self) -> Remote {
        Remote { samples_alike: false, ..self }
    }

    /// Gives an endpoint whose address names no model the only one that its server has.
    pub fn name_the_model(entry: &mut ModelEntry, offline: bool) -> Result<()> {
        let Source::Endpoint(endpoint) = &mut entry.source else { return Ok(()) };
        if !endpoint.model.is_empty() {
            return Ok(());
        }

        let listed = Client::new(endpoint, offline)?.ask("models", None, |reply, _| Ok(reply));
        let listed = listed.map_err(|fault| match fault.refusal {
            Refusal::Lasting(remedy) => anyhow!("{}; {remedy}", fault.said),
            _ => anyhow!("{}; name the model, as in http://host:port/v1#model", fault.said),
        })?;
        let names: Vec<&str> =
            listed["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str()).collect();
        endpoint.model = match names.as_slice() {
            [only] => (*only).to_owned(),
            [] => bail!("the server lists no model; load one, or name it as in http://host:port/v1#model"),
            _ => bail!(
                "the server has several models; after a `#`, name one of: {}",
                text::excerpt(&names.join(", "), 600)
            ),
        };
        Ok(())
    }
}

impl Generator for Remote {
    fn level(&self, label: Option<&str>) -> Result<Level> {
        effort::for_endpoint(label, &self.effort)
    }

    fn fingerprint(&self, level: &Level, messages: &[Value]) -> Result<String> {
        Ok(digest::id(&(level.values.iter().collect::<BTreeMap<_, _>>(), messages)))
    }

    fn limit_thinking(&mut self, most: Option<u32>) {
        self.max_thinking = most;
    }

    fn generate(&mut self, requests: Vec<Request>, listen: &mut dyn FnMut(Update) -> Result<()>) -> Result<()> {
        let streams = self.concurrency.min(requests.len());
        let (next, stop) = (&AtomicUsize::new(0), &AtomicBool::new(false));
        let (sender, answers) = std::sync::mpsc::channel();
        let (remote, requests) = (&*self, &requests);
        std::thread::scope(|scope| {
            for sender in vec![sender; streams] {
                scope.spawn(move || {
                    while let Some(index) =
                        Some(next.fetch_add(1, Relaxed)).filter(|&index| index < requests.len() && !stop.load(Relaxed))
                    {
                        let answer = Asking::new(remote, &requests[index]).and_then(|asking| asking.answer());
                        stop.fetch_or(answer.is_err(), Relaxed);
                        let _ = sender.send((index, answer));
                    }
                });
            }
            // Replies that are still on their way after a failure have been paid for, so they are kept.
            let mut outcome = Ok(());
            for (done, (request, answer)) in answers.into_iter().enumerate() {
                let heard = answer.and_then(|mut answer| {
                    if let Answer::Given(completion) = &mut answer {
                        completion.streams = Some(streams as u32);
                    }
                    listen(Update::Answer { request, budget: 0, answer })?;
                    listen(Update::Progress((done + 1) as f64 / requests.len() as f64))
                });
                stop.fetch_or(heard.is_err(), Relaxed);
                outcome = outcome.and(heard);
            }
            outcome
        })
    }
}
