//! Times a streamed reply from the client's side, and asks a server the small things that timing needs.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::asking::{Asking, PATH, set_limit};
use super::body::{self, LIMIT, OTHER_LIMIT};
use super::client::Fault;
use super::refusal::Refusal;
use super::{Remote, reply};
use crate::generate::ending::Ending;
use crate::generate::{Decoding, Level, Prompt, Request};
use crate::options::Sampling;
use crate::record::{Answer, Completion, JsonObject, Stopwatch};

/// No model writes this fast, so such a reply was held back and sent in one piece.
const IMPOSSIBLE_RATE: f64 = 20_000.0;
const LEAST_TOKENS_TO_TELL: u32 = 8;

pub struct Streamed {
    pub sent: Instant,
    /// When each piece of text came. Never empty.
    pub arrivals: Vec<Instant>,
    /// With the server's counts of tokens, and a stopwatch.
    pub completion: Completion,
}

fn text_of(event: &Value) -> String {
    let delta = &event["choices"][0]["delta"];
    let texts = ["reasoning_content", "reasoning", "content"]
        .into_iter()
        .filter_map(|key| delta[key].as_str());
    let calls = delta["tool_calls"].as_array().into_iter().flatten();
    texts
        .chain(calls.filter_map(|call| call["function"]["arguments"].as_str()))
        .collect()
}

fn streamed(sent: Instant, events: &[(Instant, Value)]) -> Result<Streamed, String> {
    let finish_of = |event: &Value| {
        event["choices"][0]["finish_reason"]
            .as_str()
            .map(Ending::of)
    };
    let Some((ended, Ending::Reply(finish))) = events
        .iter()
        .find_map(|(at, event)| Some((*at, finish_of(event)?)))
    else {
        return Err("the server streamed no whole reply, so it cannot be timed".to_owned());
    };

    let counted = events
        .iter()
        .rev()
        .find(|(_, event)| event["usage"].is_object());
    let mut completion = counted
        .map(|(_, event)| reply::usage(event))
        .unwrap_or_default();
    let timings = events
        .iter()
        .rev()
        .find_map(|(_, event)| event.get("timings"))
        .unwrap_or(&Value::Null);
    let count = |key: &str| timings[key].as_u64().map(|count| count as u32);
    completion.cached_tokens = completion.cached_tokens.or(count("cache_n"));
    completion.output_tokens = completion.output_tokens.or(count("predicted_n"));
    completion.prompt_tokens = completion
        .prompt_tokens
        .or(count("prompt_n").map(|read| read + count("cache_n").unwrap_or(0)));

    let Some(tokens) = completion
        .output_tokens
        .filter(|_| completion.prompt_tokens.is_some())
    else {
        return Err(
            "the server gives no counts of tokens in a stream, so it cannot be timed".to_owned(),
        );
    };

    let with_text = events
        .iter()
        .filter(|(_, event)| !text_of(event).is_empty());
    let mut arrivals = Vec::from_iter(with_text.map(|(at, _)| *at));
    arrivals.extend(arrivals.is_empty().then_some(ended));
    let writing = ended.saturating_duration_since(arrivals[0]);
    if tokens >= LEAST_TOKENS_TO_TELL && f64::from(tokens) > IMPOSSIBLE_RATE * writing.as_secs_f64()
    {
        return Err(
            "the reply came all at once, so it cannot be timed; a proxy may be buffering it"
                .to_owned(),
        );
    }

    let stopwatch = Stopwatch {
        first_token_ns: (arrivals[0] - sent).as_nanos() as u64,
        writing_ns: writing.as_nanos() as u64,
        draft_tokens: count("draft_n").unwrap_or(0),
        accepted_tokens: count("draft_n_accepted").unwrap_or(0),
        server_prompt_rate: timings["prompt_per_second"].as_f64(),
        server_rate: timings["predicted_per_second"].as_f64(),
        ..Stopwatch::default()
    };
    let completion = Completion {
        reply: events.iter().map(|(_, event)| text_of(event)).collect(),
        finish: Some(finish),
        latency_ns: Some((ended - sent).as_nanos() as u64),
        served_model: events
            .iter()
            .find_map(|(_, event)| event["model"].as_str())
            .map(Into::into),
        stopwatch: Some(Box::new(stopwatch)),
        ..completion
    };
    Ok(Streamed {
        sent,
        arrivals,
        completion,
    })
}

impl Request {
    /// One greedy answer to one message.
    pub fn of_text(text: &str, level: &Level, sampling: Sampling) -> Request {
        Request {
            prompt: Prompt::Chat {
                messages: vec![crate::chat::message("user", text)],
                values: level.values.clone(),
                closed: level.closed,
            },
            decoding: Decoding {
                sampling: Arc::new(sampling),
                if_thinking: None,
            },
            seed: 0,
            budgets: vec![None],
            schema: None,
            dialogue: None,
        }
    }
}

impl Remote {
    /// Sends `body`, with the changes that the server's refusals call for. `limit` replaces its own.
    fn send_adapted<T>(
        &self,
        mut body: JsonObject,
        limit: Option<u32>,
        send: impl Fn(&Value) -> Result<T, Fault>,
    ) -> Result<Result<T, String>> {
        let limit = limit.or(body::limit_of(&body));
        let is_other = body.contains_key(OTHER_LIMIT);
        set_limit(&mut body, limit, is_other);

        loop {
            let fault = match send(&body.clone().into()) {
                Ok(found) => return Ok(Ok(found)),
                Err(fault) => fault,
            };

            let has_limit = body::limit_of(&body).is_some();
            match fault.refusal {
                Refusal::OtherLimitName if body.contains_key(LIMIT) => {
                    set_limit(&mut body, limit, true)
                }
                Refusal::LimitBeyondModel(_) | Refusal::LimitBeyondContext(_) if has_limit => {
                    set_limit(&mut body, None, false)
                }
                Refusal::Invalid if body.shift_remove("ignore_eos").is_some() => {}
                _ => {
                    return Ok(Err(fault
                        .into_answer()?
                        .reason()
                        .unwrap_or_default()
                        .to_owned()));
                }
            }
        }
    }

    /// The outer error means that the endpoint is out of reach, and the inner one that this reply has no time.
    pub fn time(&self, request: &Request, limit: Option<u32>) -> Result<Result<Streamed, String>> {
        let mut body = Asking::new(self, request)?.usual_body();
        body.insert("stream".to_owned(), true.into());
        body.insert("stream_options".to_owned(), json!({"include_usage": true}));

        let events =
            self.send_adapted(body, limit, |body| self.client.ask_for_events(PATH, body))?;
        Ok(events.and_then(|(sent, events)| streamed(sent, &events)))
    }

    /// What the server says of a message to which it writes one token: its counts, and the model that answered.
    pub fn glance(&self, text: &str, level: &Level) -> Result<Completion> {
        let request = Request::of_text(text, level, Sampling::default());
        let body = Asking::new(self, &request)?.usual_body();
        let read = |reply: Value, _| {
            let served_model = reply["model"]
                .as_str()
                .filter(|name| !name.is_empty())
                .map(Into::into);
            Ok(Completion {
                served_model,
                ..reply::usage(&reply)
            })
        };

        let found = self.send_adapted(body, Some(1), |body| {
            self.client.ask(PATH, Some(body), read)
        })?;
        found.or_else(|reason| bail!(reason))
    }

    /// Has the server load its model, and learns whether that thinks.
    pub fn warm_up(&self, request: &Request) -> Result<Answer> {
        Asking::new(self, request)?.answer()
    }

    pub fn one_at_a_time(self) -> Remote {
        Remote {
            concurrency: 1,
            ..self
        }
    }

    /// The longest sequence that the server says its model takes, where its list of models has that.
    pub fn listed_context(&self) -> Option<u32> {
        let listed = self.client.ask("models", None, |reply, _| Ok(reply)).ok()?;
        let own = listed["data"]
            .as_array()?
            .iter()
            .find(|own| own["id"] == self.model.as_str())?;
        let length = ["max_model_len", "context_length"]
            .into_iter()
            .find_map(|key| own[key].as_u64());
        length.and_then(|length| u32::try_from(length).ok())
    }
}
