//! An OpenAI-compatible `/v1/chat/completions` endpoint as a generator.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{Generator, Level, Prompt, Request, Update, effort};
use crate::chat::thinking::read_whole;
use crate::record::{Answer, Call, Completion, EffortMapping, Endpoint, Finish};
use crate::text::excerpt;
use crate::{digest, http};

/// A server that asks for a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const BODY_LIMIT: u64 = 64 << 20;

pub struct Remote {
    endpoint: Endpoint,
    key: Option<String>,
    agent: ureq::Agent,
    effort: BTreeMap<String, EffortMapping>,
    max_thinking: Option<u32>,
}

enum Fault {
    /// Worth another try, after the wait that the server named, if it named one.
    Passing(String, Option<Duration>),
    Final(Answer),
    /// No other request would fare better.
    Unreachable(String),
}

fn retry_after(header: &str) -> Option<Duration> {
    if let Ok(seconds) = header.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let until = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
    Some(until.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
}

impl Remote {
    pub fn open(
        endpoint: &Endpoint,
        effort: &BTreeMap<String, EffortMapping>,
        max_thinking: u32,
        offline: bool,
    ) -> Result<Remote> {
        ensure!(
            !offline || http::is_loopback(&endpoint.url),
            "--offline allows only loopback endpoints, not {}",
            endpoint.url
        );
        let read_key = |name: &String| {
            let key = std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
            key.with_context(|| format!("the key's environment variable {name} is not set; export it"))
        };
        // A redirect could carry the request off this machine.
        let config = http::config(&endpoint.url)
            .max_redirects(0)
            .timeout_global(Some(Duration::from_secs_f64(endpoint.timeout_seconds)));
        let key = endpoint.api_key_env.as_ref().map(read_key).transpose()?;
        Ok(Remote {
            endpoint: endpoint.clone(),
            key,
            agent: config.build().into(),
            effort: effort.clone(),
            max_thinking: Some(max_thinking),
        })
    }

    fn body(&self, request: &Request) -> Result<Value> {
        let Prompt::Chat { messages, values, closed } = &request.prompt else {
            return Err(anyhow!("an endpoint cannot take token ids"));
        };
        let sampling = &request.sampling;
        // Servers have one limit for thinking and answer, so a level that thinks needs room for both.
        let thinks = values.keys().any(|key| key != "tools") && !closed;
        let max_tokens = match self.max_thinking {
            None if !closed => json!("omit"),
            most => json!(sampling.max_tokens + most.filter(|_| thinks).unwrap_or(0)),
        };
        let mut body = json!({"model": self.endpoint.model, "messages": messages, "temperature": sampling.temperature, "max_tokens": max_tokens, "seed": request.seed});
        if sampling.temperature > 0.0 {
            (body["top_p"], body["top_k"], body["min_p"]) =
                (json!(sampling.top_p), json!(sampling.top_k), json!(sampling.min_p));
        }
        if sampling.ignore_eos {
            body["ignore_eos"] = json!(true);
        }
        if let Some(schema) = &request.schema {
            body["response_format"] = json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": serde_json::from_str::<Value>(schema)?}});
        }
        let fields = body.as_object_mut().context("the body is an object")?;
        fields.extend(self.endpoint.fields.clone().into_iter().chain((**values).clone()));
        fields.retain(|_, value| value != "omit");
        Ok(body)
    }

    fn post(&self, body: &Value) -> Result<(Value, Duration), Fault> {
        let url = format!("{}/chat/completions", self.endpoint.url);
        let mut post = self.agent.post(&url);
        if let Some(key) = &self.key {
            post = post.header("Authorization", format!("Bearer {key}"));
        }
        let broken = |error: ureq::Error| match error {
            ureq::Error::Timeout(_) => Fault::Passing(
                format!("no reply in {} s; raise `timeout` in models.toml", self.endpoint.timeout_seconds),
                None,
            ),
            ureq::Error::Io(io) if io.kind() == std::io::ErrorKind::ConnectionRefused => {
                Fault::Unreachable(format!("nothing listens at {url}; start the server"))
            }
            other => Fault::Passing(format!("{url}: {other}"), None),
        };
        let begun = Instant::now();
        let mut response = post.send_json(body).map_err(broken)?;
        let text =
            response.body_mut().with_config().limit(BODY_LIMIT).lossy_utf8(true).read_to_string().map_err(broken)?;
        // A server may repeat the key in an error.
        let text = self
            .key
            .as_ref()
            .filter(|key| key.len() >= 8)
            .map_or_else(|| text.clone(), |key| text.replace(key, "[key]"));
        let status = response.status().as_u16();
        let said = || format!("the endpoint answered {status}: {}", excerpt(&text, 200));
        let too_long = ["context length", "context size", "context_length", "context window", "too long"];
        Err(match status {
            200 => match serde_json::from_str(&text) {
                Ok(reply) => return Ok((reply, begun.elapsed())),
                Err(_) => Fault::Passing(format!("{}, which is not JSON", said()), None),
            },
            408 | 409 | 429 | 500.. => Fault::Passing(
                said(),
                response.headers().get("retry-after").and_then(|header| retry_after(header.to_str().ok()?)),
            ),
            400 | 413 if too_long.iter().any(|sign| text.to_lowercase().contains(sign)) => {
                Fault::Final(Answer::TooLong { prompt_tokens: None, reason: said() })
            }
            401 | 403 => Fault::Unreachable(format!("{}; check the key that `api_key_env` names", said())),
            300..=399 | 404 => Fault::Unreachable(format!("{}; check the address and the model's name", said())),
            _ => Fault::Final(Answer::Error(format!(
                "{}; a field that it refuses can be set to \"omit\" in models.toml",
                said()
            ))),
        })
    }

    /// An error means that the endpoint as a whole is out of reach.
    fn answer(&self, request: &Request) -> Result<Answer> {
        let body = self.body(request)?;
        let mut attempt = 0;
        loop {
            let (reason, wait) = match self.post(&body) {
                Ok((reply, took)) => {
                    return Ok(completion(&reply, took, request)
                        .map_or_else(Answer::Error, |completion| Answer::Given(Box::new(completion))));
                }
                Err(Fault::Final(answer)) => return Ok(answer),
                Err(Fault::Unreachable(reason)) => return Err(anyhow!(reason)),
                Err(Fault::Passing(reason, wait)) => {
                    (reason, wait.unwrap_or(Duration::from_millis(500 << attempt.min(6))))
                }
            };
            attempt += 1;
            if attempt > self.endpoint.retries || wait > LONGEST_WAIT {
                return Ok(Answer::Error(format!(
                    "{reason} (after {})",
                    crate::text::count(attempt as usize, "attempt")
                )));
            }
            std::thread::sleep(wait);
        }
    }
}

/// Arguments that are not JSON stay text.
fn call(call: &Value) -> Call {
    let (text, given) = (|value: &Value| value.as_str().unwrap_or_default().to_owned(), &call["function"]["arguments"]);
    let arguments = given.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| given.clone());
    Call { id: text(&call["id"]), name: text(&call["function"]["name"]), arguments }
}

fn completion(reply: &Value, took: Duration, request: &Request) -> Result<Completion, String> {
    let (choice, usage) = (&reply["choices"][0], &reply["usage"]);
    let message = &choice["message"];
    if !message.is_object() || choice["finish_reason"] == "error" {
        return Err(format!("the endpoint's reply has no message: {}", excerpt(&reply.to_string(), 200)));
    }
    let content = match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().or(message["refusal"].as_str()).unwrap_or_default().to_owned(),
    };
    let apart = ["reasoning_content", "reasoning"]
        .iter()
        .find_map(|field| message[field].as_str().filter(|text| !text.is_empty()));
    // Servers apply stop strings to the thinking too, so they are applied here instead.
    let mut reader = read_whole(if apart.is_some() { content.trim_start() } else { &content });
    let stopped = reader.cut_at_stop(&request.sampling.stop, content.len());
    let (inline, answer) = reader.parts();

    let cut = choice["finish_reason"] == "length" && !stopped;
    let count = |value: &Value| value.as_u64().and_then(|count| u32::try_from(count).ok());
    let (prompt_tokens, output_tokens) = (count(&usage["prompt_tokens"]), count(&usage["completion_tokens"]));
    let cached_tokens = count(&usage["prompt_tokens_details"]["cached_tokens"]).or(count(&reply["timings"]["cache_n"]));
    let thinking_tokens = count(&usage["completion_tokens_details"]["reasoning_tokens"]);
    let thought = apart.is_some() || thinking_tokens > Some(0);
    Ok(Completion {
        cut_off_thinking: reader.is_thinking() || (cut && thought && answer.is_empty()),
        thinking: apart.map(str::to_owned).or(inline),
        reply: answer,
        finish: Some(if cut { Finish::Length } else { Finish::Stop }),
        prompt_tokens,
        output_tokens,
        thinking_tokens,
        cached_tokens,
        evaluated_tokens: (|| prompt_tokens?.saturating_sub(cached_tokens?).checked_add(output_tokens?))(),
        latency_ns: Some(took.as_nanos() as u64),
        tool_calls: message["tool_calls"].as_array().map_or(0, |calls| calls.len() as u32),
        calls: message["tool_calls"].as_array().into_iter().flatten().map(call).collect(),
        reported_cost: usage["cost"].as_f64(),
        ..Completion::default()
    })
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
        let streams = (self.endpoint.concurrency as usize).min(requests.len());
        let (next, stop) = (&AtomicUsize::new(0), &AtomicBool::new(false));
        let (sender, answers) = std::sync::mpsc::channel();
        let (remote, requests) = (&*self, &requests);
        std::thread::scope(|scope| {
            for sender in vec![sender; streams] {
                scope.spawn(move || {
                    while let Some(index) =
                        Some(next.fetch_add(1, Relaxed)).filter(|&index| index < requests.len() && !stop.load(Relaxed))
                    {
                        let answer = remote.answer(&requests[index]);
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
