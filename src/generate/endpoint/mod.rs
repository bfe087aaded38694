//! An OpenAI-compatible `/v1/chat/completions` endpoint as a generator.

mod asking;
mod body;
mod client;
mod cut_prompt;
mod lessons;
mod refusal;
mod remote;
mod reply;
mod secret;
mod streamed;
mod tokens;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use serde_json::Value;

use super::{Generator, Level, Request, Update, effort};
use crate::digest;
use crate::record::Answer;
use asking::Asking;
pub(super) use body::as_sent;
pub use remote::Remote;
pub use streamed::Streamed;
pub use tokens::{ServerTokens, Text};

impl Generator for Remote {
    fn level(&self, label: Option<&str>) -> Result<Level> {
        effort::for_endpoint(label, &self.effort)
    }

    fn fingerprint(&self, level: &Level, messages: &[Value]) -> Result<String> {
        Ok(digest::id(&(
            level.values.iter().collect::<BTreeMap<_, _>>(),
            messages,
        )))
    }

    fn limit_thinking(&mut self, most: Option<u32>) {
        self.max_thinking = most;
    }

    fn generate(
        &mut self,
        requests: Vec<Request>,
        listen: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<()> {
        let streams = self.concurrency.min(requests.len());
        let next = &AtomicUsize::new(0);
        let stop = &AtomicBool::new(false);
        let (sender, answers) = std::sync::mpsc::channel();
        let remote = &*self;
        let requests = &requests;

        std::thread::scope(|scope| {
            for sender in vec![sender; streams] {
                scope.spawn(move || {
                    while !stop.load(Relaxed) {
                        let index = next.fetch_add(1, Relaxed);
                        let Some(request) = requests.get(index) else {
                            break;
                        };

                        let answer =
                            Asking::new(remote, request).and_then(|asking| asking.answer());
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
                    listen(Update::Answer {
                        request,
                        budget: 0,
                        answer,
                    })?;
                    listen(Update::Progress((done + 1) as f64 / requests.len() as f64))
                });

                stop.fetch_or(heard.is_err(), Relaxed);
                outcome = outcome.and(heard);
            }

            outcome
        })
    }
}
