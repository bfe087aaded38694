//! Gets one request answered, learning on the way what the server accepts and whether its model thinks.
//!
//! No server says beforehand whether a model thinks. So a level starts as one that does not, and the first reply
//! that shows thinking is asked for again, with the room and the sampling that thinking needs.

use std::sync::{Arc, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::body::{self, LIMIT, OTHER_LIMIT};
use super::client::Fault;
use super::cut_prompt::{self, Suspicion};
use super::lessons::{Habit, Known};
use super::refusal::Refusal;
use super::remote::Remote;
use super::reply::{self, Reading, Received};
use crate::digest;
use crate::generate::{Prompt, Request};
use crate::options::Sampling;
use crate::record::{Answer, Completion, Finish, JsonObject};

pub const PATH: &str = "chat/completions";

pub struct Asking<'a> {
    remote: &'a Remote,
    request: &'a Request,
    messages: &'a [Value],
    values: &'a JsonObject,
    closed: bool,
    /// Names the level among the habits.
    level: String,
}

/// One form of the request.
#[derive(Clone, Copy, Default, PartialEq)]
struct Attempt {
    thinks: bool,
    effort_none: bool,
}

impl<'a> Asking<'a> {
    pub fn new(remote: &'a Remote, request: &'a Request) -> Result<Asking<'a>> {
        let Prompt::Chat {
            messages,
            values,
            closed,
        } = &request.prompt
        else {
            bail!("an endpoint cannot take token ids")
        };

        let fields: Vec<_> = values.iter().filter(|(key, _)| *key != "tools").collect();
        let asking = Asking {
            remote,
            request,
            messages,
            values,
            closed: *closed,
            level: digest::id(&(&fields, closed)),
        };

        if !fields.is_empty() && !closed {
            asking.learn(Attempt::default(), |habit| habit.thinks = Some(true));
        }

        Ok(asking)
    }

    fn known(&self) -> MutexGuard<'a, Known> {
        self.remote
            .lessons
            .known
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn habit(&self, attempt: Attempt) -> Habit {
        self.known()
            .habits
            .get(&(self.level.clone(), attempt.effort_none))
            .copied()
            .unwrap_or_default()
    }

    fn learn(&self, attempt: Attempt, change: impl FnOnce(&mut Habit)) {
        change(
            self.known()
                .habits
                .entry((self.level.clone(), attempt.effort_none))
                .or_default(),
        );
    }

    /// It is `--effort off` with no table, so the switch is dyno's guess.
    fn guesses_the_switch(&self) -> bool {
        self.closed && !self.remote.effort.contains_key("off")
    }

    fn next_attempt(&self) -> Attempt {
        let effort_none = self.guesses_the_switch() && self.known().needs_effort_none;
        let attempt = Attempt {
            thinks: false,
            effort_none,
        };
        Attempt {
            thinks: self.habit(attempt).thinks == Some(true),
            ..attempt
        }
    }

    /// An error means that the endpoint as a whole is out of reach.
    pub fn answer(&self) -> Result<Answer> {
        let answer = self
            .settled()
            .and_then(|completion| self.of_whole_prompt(completion));
        answer.or_else(Fault::into_answer)
    }

    /// The request in the form that has suited the model so far.
    pub fn usual_body(&self) -> JsonObject {
        self.body(self.next_attempt())
    }

    /// Asks until the request has had the form that suits the model.
    fn settled(&self) -> Result<Completion, Fault> {
        loop {
            let mut attempt = self.next_attempt();
            let mut completion = match self.attempt(attempt) {
                Err(fault) if self.learns_from(&fault, attempt) => continue,
                other => other?,
            };
            let shows_thinking =
                |completion: &Completion| completion.has_thought() || completion.cut_off_thinking;

            if !attempt.thinks && completion.is_cut_off() && !shows_thinking(&completion) {
                match self.with_more_room(attempt)? {
                    Some(longer) => completion = longer,
                    None if self.next_attempt() == attempt => return Ok(completion),
                    None => continue,
                }
                attempt.thinks = true;
            }
            if !shows_thinking(&completion) {
                return Ok(completion);
            }

            if self.guesses_the_switch() && attempt.effort_none {
                let why = "the model still thinks at effort `off`; give the fields that stop it in its `effort` table in models.toml";
                return Err(Fault::new(Refusal::Unreadable, why.to_owned()));
            } else if self.guesses_the_switch() {
                self.known().needs_effort_none = true;
                continue;
            }

            self.learn(attempt, |habit| habit.thinks = Some(true));
            let needs_other_sampling =
                self.remote.samples_alike && self.request.decoding.if_thinking.is_some();
            if attempt.thinks || !(completion.is_cut_off() || needs_other_sampling) {
                return Ok(completion);
            }
        }
    }

    /// Whether a refusal calls for another form of the request.
    fn learns_from(&self, fault: &Fault, attempt: Attempt) -> bool {
        let refuses = |field: &str| fault.refusal == Refusal::Invalid && fault.said.contains(field);
        let could_leave = |sampling: &Arc<Sampling>| sampling.leaves_to_server("temperature");

        if refuses("chat_template_kwargs") && self.guesses_the_switch() && !attempt.effort_none {
            self.known().needs_effort_none = true;
            return true;
        }
        // OpenAI's models that think take no temperature, and may have no reply at all if thinking fills the limit.
        let is_thinkers = refuses("Could not finish the message")
            || (refuses("temperature")
                && self
                    .request
                    .decoding
                    .if_thinking
                    .as_ref()
                    .is_some_and(could_leave));
        if is_thinkers && !attempt.thinks {
            self.learn(attempt, |habit| habit.thinks = Some(true));
            return true;
        }
        false
    }

    /// Thinking that the prompt opened and the limit cut off has no mark at all, so only more room can tell it from
    /// a long answer. That is tried once for a level. Gives the longer reply if it shows thinking.
    fn with_more_room(&self, attempt: Attempt) -> Result<Option<Completion>, Fault> {
        let _turn = self.remote.lessons.looking_further.lock();
        if self.habit(attempt).thinks.is_some() || self.request.decoding.sampling.ignore_eos {
            return Ok(None);
        }

        let longer = self.attempt(Attempt {
            thinks: true,
            ..attempt
        })?;
        let thinks = longer.has_thought();
        self.learn(attempt, |habit| {
            habit.thinks = Some(thinks || habit.thinks == Some(true))
        });
        Ok(thinks.then_some(longer))
    }

    fn sampling(&self, attempt: Attempt) -> &Sampling {
        let decoding = &self.request.decoding;
        decoding
            .if_thinking
            .as_ref()
            .filter(|_| attempt.thinks)
            .unwrap_or(&decoding.sampling)
    }

    fn body(&self, attempt: Attempt) -> JsonObject {
        let sampling = self.sampling(attempt);
        // Servers have one limit for thinking and answer.
        let thinking = match self.remote.max_thinking {
            None if !self.closed => None,
            most => Some(most.filter(|_| attempt.thinks).unwrap_or(0)),
        };

        let mut body = JsonObject::new();
        body.insert("model".to_owned(), json!(self.remote.model));
        body.insert("messages".to_owned(), json!(self.messages));
        body.insert("seed".to_owned(), json!(self.request.seed));
        body.extend(
            thinking.map(|thinking| (LIMIT.to_owned(), json!(sampling.max_tokens + thinking))),
        );
        body.extend(body::sampling_fields(sampling));
        if let Some(schema) = self
            .request
            .schema
            .as_ref()
            .and_then(|text| serde_json::from_str::<Value>(text).ok())
        {
            let format =
                json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
            body.insert("response_format".to_owned(), format);
        }

        let mut level = self.values.clone();
        if attempt.effort_none {
            level.shift_remove("chat_template_kwargs");
            level.insert("reasoning_effort".to_owned(), json!("none"));
        }
        body::overlay(&mut body, &self.remote.fields);
        body::overlay(&mut body, &level);
        body.retain(|_, value| value != "omit");

        let known = self.known();
        if known.takes_other_limit || known.most_output.is_some() {
            let limit =
                body::limit_of(&body).map(|limit| limit.min(known.most_output.unwrap_or(limit)));
            set_limit(&mut body, limit, known.takes_other_limit);
        }
        body
    }

    /// One form of the request, with its limit changed as the server demands.
    fn attempt(&self, attempt: Attempt) -> Result<Completion, Fault> {
        let sampling = self.sampling(attempt);
        let reading = Reading {
            marks: self.remote.marks.as_ref(),
            prompt_opens: self.habit(attempt).prompt_opens,
            stop: &sampling.stop,
        };
        let mut body = self.body(attempt);
        let mut has_lowered = false;
        let mut is_cramped = false;

        let Received {
            mut completion,
            prompt_opens,
        } = loop {
            let read = |reply: Value, took| reply::read(&reply, took, &reading);
            let fault = match self
                .remote
                .client
                .ask(PATH, Some(&body.clone().into()), read)
            {
                Ok(received) => break received,
                Err(fault) => fault,
            };
            let Some(limit) = body::limit_of(&body) else {
                return Err(fault);
            };
            let is_other = body.contains_key(OTHER_LIMIT);

            match fault.refusal {
                Refusal::OtherLimitName if body.contains_key(LIMIT) => {
                    self.known().takes_other_limit = true;
                    set_limit(&mut body, Some(limit), true);
                }
                Refusal::LimitBeyondModel(most) | Refusal::LimitBeyondContext(most) => {
                    // With no limit, a server gives all that it can.
                    let lower = most.filter(|&most| !has_lowered && (1..limit).contains(&most));
                    is_cramped = matches!(fault.refusal, Refusal::LimitBeyondContext(_));
                    if !is_cramped && lower.is_some() {
                        self.known().most_output = lower;
                    }
                    set_limit(&mut body, lower, is_other);
                    has_lowered = true;
                }
                _ => return Err(fault),
            }
        };

        if prompt_opens {
            self.learn(attempt, |habit| habit.prompt_opens = true);
        }
        if is_cramped && completion.finish == Some(Finish::Length) {
            completion.finish = Some(Finish::Context);
        }

        let overran =
            completion.is_cut_off() && completion.output_tokens > Some(sampling.max_tokens);
        if attempt.thinks
            && overran
            && !completion.has_thought()
            && self.habit(attempt).thinks == Some(true)
        {
            // No answer may be this long, so it is thinking that the prompt opened and that never closed.
            completion.thinking = Some(std::mem::take(&mut completion.reply));
            completion.cut_off_thinking = true;
        }

        completion.sampling = Some(body::sampling_of(&body, sampling).into());
        Ok(completion)
    }

    /// A reply to a part of the prompt says nothing of the model.
    fn of_whole_prompt(&self, completion: Completion) -> Result<Answer, Fault> {
        let counted = counted_prompt(&completion);
        let was_cut = match cut_prompt::suspicion(self.messages, counted) {
            Suspicion::None => false,
            Suspicion::Certain => true,
            Suspicion::Possible => !self.counts_a_longer_prompt(counted)?,
        };
        if !was_cut {
            return Ok(Answer::Given(Box::new(completion)));
        }

        let characters: usize = cut_prompt::texts(self.messages)
            .map(|text| text.chars().count())
            .sum();
        let reason = format!(
            "the server cut the prompt: it counted {counted} tokens for {characters} characters; raise its context length"
        );
        Ok(Answer::TooLong {
            prompt_tokens: None,
            reason,
        })
    }

    fn counts_a_longer_prompt(&self, counted: u32) -> Result<bool, Fault> {
        let (messages, more) = cut_prompt::lengthened(self.messages);
        let mut body = self.body(self.next_attempt());
        body.insert("messages".to_owned(), messages.into());
        let is_other = body.contains_key(OTHER_LIMIT);
        set_limit(&mut body, Some(1), is_other);

        match self
            .remote
            .client
            .ask(PATH, Some(&body.into()), |reply, _| {
                Ok(counted_prompt(&reply::usage(&reply)))
            }) {
            Ok(longer) => Ok(longer >= counted + more / 2),
            Err(fault) if matches!(fault.refusal, Refusal::Lasting(_) | Refusal::Passing) => {
                Err(fault)
            }
            // A server that refuses a long prompt cuts none.
            Err(_) => Ok(true),
        }
    }
}

/// Some servers leave the cached tokens out of their count.
fn counted_prompt(completion: &Completion) -> u32 {
    let prompt = completion.prompt_tokens.unwrap_or(0);
    prompt.saturating_add(
        completion
            .cached_tokens
            .filter(|&cached| cached > prompt)
            .unwrap_or(0),
    )
}

pub fn set_limit(body: &mut JsonObject, limit: Option<u32>, is_other: bool) {
    body.retain(|key, _| key != LIMIT && key != OTHER_LIMIT);
    body.extend(limit.map(|limit| {
        (
            if is_other { OTHER_LIMIT } else { LIMIT }.to_owned(),
            json!(limit),
        )
    }));
}
