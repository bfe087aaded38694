//! Talks HTTP to one server: it waits while a model loads, and tries again where that can help.

use std::io::{BufRead, BufReader, Read};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;
use ureq::http::{Response, Uri};

use super::refusal::{self, Refusal};
use super::secret::Key;
use crate::record::{Answer, Endpoint};
use crate::text::{count, excerpt, pattern};
use crate::{http, text};

/// A server that asks for a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const LONGEST_LOADING: Duration = Duration::from_secs(1800);
const LOADING_TICK: Duration = Duration::from_millis(500);
const BODY_LIMIT: u64 = 64 << 20;

/// Why there is no reply.
pub struct Fault {
    pub refusal: Refusal,
    pub said: String,
    wait: Option<Duration>,
}

impl Fault {
    pub fn new(refusal: Refusal, said: String) -> Fault {
        Fault {
            refusal,
            said,
            wait: None,
        }
    }

    /// An error means that the endpoint as a whole is out of reach.
    pub fn into_answer(self) -> Result<Answer> {
        let Fault { refusal, said, .. } = self;
        Ok(match refusal {
            Refusal::Lasting(remedy) => anyhow::bail!("{said}; {remedy}"),
            Refusal::PromptTooLong | Refusal::LimitBeyondContext(_) => Answer::TooLong {
                prompt_tokens: None,
                reason: said,
            },
            Refusal::Filtered => Answer::Filtered(said),
            Refusal::Invalid => Answer::Error(format!(
                "{said}; a field that it refuses can be set to \"omit\" in models.toml"
            )),
            _ => Answer::Error(said),
        })
    }

    /// For an error inside a reply whose status is 200.
    pub fn inside(error: &Value) -> Fault {
        let text = error.to_string();
        let refusal = Refusal::of(refusal::status_of(error), &text, false);
        Fault::new(
            refusal,
            format!("the endpoint's reply is an error: {}", excerpt(&text, 300)),
        )
    }
}

pub struct Client {
    url: String,
    key: Option<Key>,
    agent: ureq::Agent,
    timeout: Duration,
    retries: u32,
    has_told_of_loading: Once,
    has_answered: AtomicBool,
}

fn retry_after(header: &str) -> Option<Duration> {
    if let Ok(seconds) = header.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }

    let until = jiff::fmt::rfc2822::DateTimeParser::new()
        .parse_timestamp(header)
        .ok()?;
    Some(
        until
            .duration_since(jiff::Timestamp::now())
            .try_into()
            .unwrap_or_default(),
    )
}

impl Client {
    pub fn new(endpoint: &Endpoint, offline: bool) -> Result<Client> {
        let url = endpoint.url.clone();
        ensure!(
            !offline || http::is_loopback(&url),
            "--offline allows only loopback endpoints, not {url}"
        );

        let timeout = Duration::from_secs_f64(endpoint.timeout_seconds);
        // A redirect could carry the request off this machine.
        let agent = http::config(&url)
            .max_redirects(0)
            .timeout_global(Some(timeout))
            .build()
            .into();
        let key = endpoint
            .api_key_env
            .as_deref()
            .map(Key::from_environment)
            .transpose()?;

        Ok(Client {
            url,
            key,
            agent,
            timeout,
            retries: endpoint.retries,
            has_told_of_loading: Once::new(),
            has_answered: AtomicBool::new(false),
        })
    }

    /// Posts `body`, or gets `path` if there is none. `read` is also given the time that the reply took.
    pub fn ask<T>(
        &self,
        path: &str,
        body: Option<&Value>,
        read: impl Fn(Value, Duration) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.retrying(|| {
            let begun = Instant::now();
            read(self.exchange(path, body)?, begun.elapsed())
        })
    }

    /// Posts `body`, and gives the time at which it was sent, and each server-sent event with the time of its arrival.
    pub fn ask_for_events(
        &self,
        path: &str,
        body: &Value,
    ) -> Result<(Instant, Vec<(Instant, Value)>), Fault> {
        let url = format!("{}/{path}", self.url);
        self.retrying(|| {
            let sent = Instant::now();
            let response = self
                .send(&url, Some(body))
                .map_err(|error| self.broken(&url, error))?;
            if response.status() != 200 {
                return self.whole_reply(&url, response).map(|_| (sent, Vec::new()));
            }

            let mut events = Vec::new();
            for line in
                BufReader::new(response.into_body().into_reader().take(BODY_LIMIT)).split(b'\n')
            {
                let line = line.map_err(|error| self.broken(&url, error.into()))?;
                let arrived = Instant::now();
                let data = line
                    .strip_prefix(b"data:")
                    .and_then(|data| serde_json::from_slice::<Value>(data).ok());
                match data {
                    Some(event) if !event["error"].is_null() => {
                        return Err(Fault::inside(&event["error"]));
                    }
                    event => events.extend(event.map(|event| (arrived, event))),
                }
            }
            Ok((sent, events))
        })
    }

    fn retrying<T>(&self, attempt: impl Fn() -> Result<T, Fault>) -> Result<T, Fault> {
        let first_try = Instant::now();
        let mut attempts = 0;
        loop {
            let fault = match attempt() {
                Ok(found) => {
                    self.has_answered.store(true, Relaxed);
                    return Ok(found);
                }
                Err(fault) => self.without_secrets(fault),
            };

            match fault.refusal {
                Refusal::Loading if first_try.elapsed() < self.timeout.min(LONGEST_LOADING) => {
                    self.has_told_of_loading
                        .call_once(|| text::tell("waiting for the server to load its model"));
                    std::thread::sleep(LOADING_TICK);
                }
                Refusal::Loading => {
                    return Err(Fault::new(
                        Refusal::Lasting("resume the run once it has loaded"),
                        fault.said,
                    ));
                }
                Refusal::Passing => {
                    let wait = fault
                        .wait
                        .unwrap_or(Duration::from_millis(500 << attempts.min(6)));
                    attempts += 1;

                    if attempts > self.retries || wait > LONGEST_WAIT {
                        let said = format!(
                            "{} (after {})",
                            fault.said,
                            count(attempts as usize, "attempt")
                        );
                        return Err(Fault { said, ..fault });
                    }

                    std::thread::sleep(wait);
                }
                _ => return Err(fault),
            }
        }
    }

    /// A server's words end up in reports, and may name its own host or those behind it. A whole address stays for
    /// the user to read, since a report finds the host in it.
    fn without_secrets(&self, fault: Fault) -> Fault {
        let uri = self.url.parse::<Uri>().unwrap_or_default();
        let own = uri.host().unwrap_or_default();
        let hide = |word: &regex::Captures| {
            let is_address =
                pattern!(r"\A(\d{1,3}(\.\d{1,3}){3}(:\d+)?|[A-Za-z][\w.-]*:\d{4,5})\.?\z")
                    .is_match(&word[0]);
            let is_own = word[0]
                .split(':')
                .next()
                .is_some_and(|name| name.trim_end_matches('.') == own);

            if is_address || is_own {
                "HOST".to_owned()
            } else {
                word[0].to_owned()
            }
        };

        let said = pattern!(r"https?://[^\s/]+|[\w.-]+(:\d+)?").replace_all(&fault.said, hide);
        let said = self
            .key
            .as_ref()
            .map_or_else(|| said.to_string(), |key| key.parts_hidden_in(&said));
        Fault { said, ..fault }
    }

    fn send(&self, url: &str, body: Option<&Value>) -> Result<Response<ureq::Body>, ureq::Error> {
        fn signed<B>(
            request: ureq::RequestBuilder<B>,
            key: Option<&Key>,
        ) -> ureq::RequestBuilder<B> {
            key.into_iter().fold(request, |request, key| {
                request.header("Authorization", key.header())
            })
        }

        match body {
            Some(body) => signed(self.agent.post(url), self.key.as_ref()).send_json(body),
            None => signed(self.agent.get(url), self.key.as_ref()).call(),
        }
    }

    fn exchange(&self, path: &str, body: Option<&Value>) -> Result<Value, Fault> {
        let url = format!("{}/{path}", self.url);
        let response = self
            .send(&url, body)
            .map_err(|error| self.broken(&url, error))?;
        self.whole_reply(&url, response)
    }

    fn whole_reply(&self, url: &str, mut response: Response<ureq::Body>) -> Result<Value, Fault> {
        let text = response
            .body_mut()
            .with_config()
            .limit(BODY_LIMIT)
            .lossy_utf8(true)
            .read_to_string();
        let text = text.map_err(|error| self.broken(url, error))?;
        let text = self
            .key
            .as_ref()
            .map_or(text.as_str().into(), |key| key.hidden_in(&text));

        let status = response.status().as_u16();
        let said = || format!("the endpoint answered {status}: {}", excerpt(&text, 300));
        if status != 200 {
            let wait = response
                .headers()
                .get("retry-after")
                .and_then(|header| retry_after(header.to_str().ok()?));

            let refusal = match Refusal::of(status, &text, wait.is_some()) {
                // The key has worked, so it is this prompt that is forbidden.
                Refusal::Lasting(_) if status == 403 && self.has_answered.load(Relaxed) => {
                    Refusal::Unreadable
                }
                other => other,
            };

            return Err(Fault {
                refusal,
                said: said(),
                wait,
            });
        }

        let not_json = |_| Fault::new(Refusal::Passing, format!("{}, which is not JSON", said()));
        let reply: Value = serde_json::from_str(&text).map_err(not_json)?;
        match &reply["error"] {
            Value::Null if reply["object"] == "error" => Err(Fault::inside(&reply)),
            Value::Null => Ok(reply),
            error => Err(Fault::inside(error)),
        }
    }

    fn broken(&self, url: &str, error: ureq::Error) -> Fault {
        match error {
            ureq::Error::Timeout(_) => {
                let said = format!(
                    "no reply in {} s; raise `timeout` in models.toml",
                    self.timeout.as_secs_f64()
                );
                Fault::new(Refusal::Passing, said)
            }
            ureq::Error::Io(io) if io.kind() == std::io::ErrorKind::ConnectionRefused => {
                Fault::new(
                    Refusal::Lasting("start the server"),
                    format!("nothing listens at {url}"),
                )
            }
            other => Fault::new(Refusal::Passing, format!("{url}: {other}")),
        }
    }
}
