//! The embedded engine as a generator, with recovery from a worker's crash.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use serde_json::Value;

use super::prompter::{Rendered, Thinking};
use super::tools::{Form, Parsing, TOOLS};
use super::{Generator, Level, Prompt, Prompter, Request, Update, effort};
use crate::engine::protocol::{self, Call, CallFormat, Event, Output, Work, WorkSize};
use crate::engine::{Crash, Workers};
use crate::options::PromptOptions;
use crate::options::{Settings, Sharing};
use crate::record::{Answer, EffortMapping, Identity, JsonObject, ModelRecord};
use crate::{digest, text};

/// Tokens beyond a budget for the opening mark and for finishing a character.
const BUDGET_MARGIN: u32 = 8;
/// The most room that a budget promises the answer. A larger allowance is a limit that few replies come near.
const PROMISED_ANSWER: u32 = 512;

const TAGGED_NOTE: &str = "its template asks for calls as JSON in tags, and they are read as that; \
    llama-server finds no form of call in it, and would give them as text";

pub struct Local {
    pub prompter: Prompter,
    pub settings: Settings,
    /// The most tokens in one sequence.
    pub context: u32,
    /// See [`Work::timed`].
    pub timed: bool,
    /// See [`Work::has_stopwatch`].
    pub has_stopwatch: bool,
    draft: Option<std::path::PathBuf>,
    /// Completions are to have their tokens.
    pub keeps_tokens: bool,
    pub max_thinking: u32,
    closer: Vec<crate::record::Token>,
    pub sharing: Sharing,
    /// None until tools are first offered.
    parsing: Option<Result<Parsing, String>>,
    effort: BTreeMap<String, EffortMapping>,
}

/// A request that is ready for the worker, with the caller's index for it and for each of its budgets.
#[derive(Clone)]
struct Ready {
    index: usize,
    budgets: Vec<usize>,
    request: protocol::Request,
}

/// What a prompt lets the model do next.
struct PromptEnding {
    thinking: Thinking,
    calls: Option<CallFormat>,
}

/// What a crash left undone.
struct Interrupted {
    crash: Crash,
    in_flight: Vec<Ready>,
    waiting: Vec<Ready>,
}

impl Local {
    pub fn open(
        model: &ModelRecord,
        identity: &Identity,
        settings: Settings,
        sharing: Sharing,
        options: &PromptOptions,
        workers: &Workers,
    ) -> Result<Local> {
        let ModelRecord { label, entry, .. } = model;
        let mut prompter = Prompter::open(label, entry, identity, options, workers)?;
        let Some(context) = settings.ctx_size.or(identity.trained_context) else {
            bail!("{label} does not say how long its context is; give it with -c")
        };

        let closer = prompter.closer()?;
        Ok(Local {
            has_stopwatch: false,
            draft: model
                .draft_for(settings.speculation)
                .map(|own| own.path.clone()),
            prompter,
            settings,
            context,
            timed: false,
            keeps_tokens: false,
            max_thinking: options.max_thinking(),
            closer,
            sharing,
            parsing: None,
            effort: entry.effort.clone(),
        })
    }

    /// The tokens that a budget takes before the answer can start.
    pub fn thinking_room(&self, thinking: Thinking, budget: Option<u32>) -> u32 {
        if thinking == Thinking::Absent {
            0
        } else {
            budget.unwrap_or(self.max_thinking) + BUDGET_MARGIN + self.closer.len() as u32
        }
    }

    /// A template is probed only once.
    fn parsing(&mut self, values: &JsonObject) -> Result<Parsing> {
        let probe = || {
            self.prompter
                .parsing(values)
                .map_err(|error| format!("{error:#}"))
        };
        self.parsing
            .get_or_insert_with(probe)
            .clone()
            .map_err(anyhow::Error::msg)
    }

    /// Adds the text of a chat to `texts`.
    fn render(&mut self, prompt: &Prompt, texts: &mut Vec<Vec<String>>) -> Result<PromptEnding> {
        let (messages, values, closed) = match prompt {
            &Prompt::Tokens { thinking, .. } => {
                return Ok(PromptEnding {
                    thinking,
                    calls: None,
                });
            }
            Prompt::Chat {
                messages,
                values,
                closed,
            } => (messages, values, *closed),
        };

        let parsing = values
            .contains_key(TOOLS)
            .then(|| self.parsing(values))
            .transpose()?;
        let Rendered { parts, thinking } = self.prompter.render(messages, values, closed)?;
        texts.push(parts);
        Ok(PromptEnding {
            thinking,
            calls: parsing.and_then(|parsing| self.prompter.call_format(parsing, values, thinking)),
        })
    }

    /// Renders and tokenizes, and answers at once whatever cannot run.
    fn prepare(
        &mut self,
        requests: Vec<Request>,
        listen: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<Vec<Ready>> {
        let mut texts = Vec::new();
        let mut rendered = Vec::new();
        for (index, request) in requests.into_iter().enumerate() {
            match self.render(&request.prompt, &mut texts) {
                Ok(ending) => rendered.push((index, request, ending)),
                Err(error) => (0..request.budgets.len()).try_for_each(|budget| {
                    listen(Update::Answer {
                        request: index,
                        budget,
                        answer: Answer::Error(format!("{error:#}")),
                    })
                })?,
            }
        }

        let mut tokenized = self.prompter.tokenize(texts)?.into_iter();
        let mut ready = Vec::new();
        for (index, request, PromptEnding { thinking, calls }) in rendered {
            let tokens = match request.prompt {
                Prompt::Tokens { tokens, .. } => tokens,
                Prompt::Chat { .. } => tokenized.next().unwrap_or_default(),
            };
            let length = tokens.len() as u32;
            let mut budgets = Vec::new();

            for (budget, &limit) in request.budgets.iter().enumerate() {
                // A budget promises room for the answer; with none, a reply may run into the context's end.
                let answer = request.decoding.sampling.max_tokens.min(PROMISED_ANSWER);
                let room = if limit.is_some() {
                    self.thinking_room(thinking, limit) + answer
                } else {
                    1
                };

                if length + room <= self.context {
                    budgets.push(budget);
                    continue;
                }

                let reason = format!(
                    "the prompt's {length} tokens and {room} for the reply exceed the context of {}; raise -c",
                    self.context
                );

                listen(Update::Answer {
                    request: index,
                    budget,
                    answer: Answer::TooLong {
                        prompt_tokens: Some(length),
                        reason,
                    },
                })?;
            }

            let limits: Vec<Option<u32>> = budgets
                .iter()
                .map(|&budget| request.budgets[budget])
                .collect();
            let largest = limits
                .iter()
                .flatten()
                .max()
                .map_or(0, |budget| budget + BUDGET_MARGIN);

            let request = protocol::Request {
                tokens,
                sampling: (*request.decoding.sampling).clone(),
                if_thinking: request
                    .decoding
                    .if_thinking
                    .as_deref()
                    .filter(|_| thinking != Thinking::Absent)
                    .cloned(),
                seed: request.seed,
                context: self.context,
                marks: self.prompter.marks.clone().unwrap_or_default(),
                opened: thinking == Thinking::Opened,
                budgets: limits,
                max_thinking: if thinking == Thinking::Absent {
                    0
                } else {
                    self.max_thinking.max(largest)
                },
                closer: self.closer.clone(),
                schema: request.schema,
                dialogue: request.dialogue,
                keeps_tokens: self.keeps_tokens,
                calls,
            };

            ready.extend((!budgets.is_empty()).then_some(Ready {
                index,
                budgets,
                request,
            }));
        }

        Ok(ready)
    }

    fn work(&self, ready: &[Ready]) -> Work {
        Work {
            settings: self.settings.clone(),
            sharing: self.sharing,
            timed: self.timed,
            has_stopwatch: self.has_stopwatch,
            draft: self.draft.clone(),
            requests: ready.iter().map(|ready| ready.request.clone()).collect(),
        }
    }

    /// The prompt tokens and memory that `requests` would take; None if none of them fits the context.
    pub fn size(&mut self, requests: Vec<Request>) -> Result<Option<WorkSize>> {
        let ready = self.prepare(requests, &mut |_| Ok(()))?;
        if ready.is_empty() {
            return Ok(None);
        }

        let call = Call::Size(self.work(&ready));
        match self.prompter.worker.ask(&call)? {
            Output::WorkSize(sized) => Ok(Some(*sized)),
            other => bail!("the worker gave {other:?}"),
        }
    }

    /// Runs `ready` once.
    fn attempt(
        &mut self,
        ready: Vec<Ready>,
        listen: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<Option<Interrupted>> {
        let mut started = HashSet::new();
        let mut answered = HashSet::new();
        let call = Call::Generate(self.work(&ready));
        let result = self.prompter.worker.stream(&call, &mut |event| {
            let (at, budgets, answer) = match event {
                Event::Progress(share) => return listen(Update::Progress(share)),
                Event::Generated(generated) => return listen(Update::Engine(generated)),
                Event::Note(note) => return listen(Update::Note(note)),
                Event::Completed {
                    request,
                    budget,
                    completion,
                } => (request, budget..budget + 1, Answer::Given(completion)),
                Event::Rejected { request, reason } => (
                    request,
                    0..ready[request].budgets.len(),
                    Answer::Error(reason),
                ),
                Event::Started(requests) => {
                    started.extend(requests);
                    return Ok(());
                }
                _ => return Ok(()),
            };

            let mut fresh = budgets.filter(|&budget| answered.insert((at, budget)));
            fresh.try_for_each(|budget| {
                listen(Update::Answer {
                    request: ready[at].index,
                    budget: ready[at].budgets[budget],
                    answer: answer.clone(),
                })
            })
        });

        let crash = match result {
            Ok(_) => return Ok(None),
            Err(error) => error.downcast::<Crash>()?,
        };
        let mut in_flight = Vec::new();
        let mut waiting = Vec::new();

        for (at, mut left) in ready.into_iter().enumerate() {
            let open = (0..left.budgets.len()).filter(|&budget| !answered.contains(&(at, budget)));
            (left.budgets, left.request.budgets) = open
                .map(|budget| (left.budgets[budget], left.request.budgets[budget]))
                .unzip();

            if !left.budgets.is_empty() {
                (if started.contains(&at) {
                    &mut in_flight
                } else {
                    &mut waiting
                })
                .push(left);
            }
        }

        Ok(Some(Interrupted {
            crash,
            in_flight,
            waiting,
        }))
    }
}

impl Generator for Local {
    fn level(&self, label: Option<&str>) -> Result<Level> {
        let level = effort::for_template(label, &self.effort)?;
        Ok(Level {
            thinks: self.prompter.makes_think(&level),
            ..level
        })
    }

    fn fingerprint(&self, level: &Level, messages: &[Value]) -> Result<String> {
        let prompt = self
            .prompter
            .render(messages, &level.values, level.closed)?;
        Ok(digest::id(&(
            prompt.parts,
            level.budget.filter(|_| prompt.thinking != Thinking::Absent),
        )))
    }

    fn limit_thinking(&mut self, most: Option<u32>) {
        self.max_thinking = most.unwrap_or(self.context);
    }

    fn call_form(&self, level: &Level) -> Result<Form> {
        self.prompter.form(&level.values)
    }

    fn generate(
        &mut self,
        requests: Vec<Request>,
        listen: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<()> {
        let mut ready = self.prepare(requests, listen)?;
        if self.parsing == Some(Ok(Parsing::Tagged)) {
            listen(Update::Note(TAGGED_NOTE.to_owned()))?;
        }

        let mut crashed_idle = false;
        while !ready.is_empty() {
            let Some(Interrupted {
                crash,
                in_flight,
                waiting,
            }) = self.attempt(ready, listen)?
            else {
                break;
            };

            // Twice with nothing in flight, it is the model that cannot be loaded.
            if in_flight.is_empty() && std::mem::replace(&mut crashed_idle, true) {
                return Err(crash.into());
            }

            if !in_flight.is_empty() {
                text::warn(format_args!(
                    "running {} again, one at a time, since {crash}",
                    text::count(in_flight.len(), "request")
                ));
            }

            for suspect in in_flight {
                let Some(Interrupted {
                    crash,
                    in_flight,
                    waiting,
                }) = self.attempt(vec![suspect], listen)?
                else {
                    continue;
                };

                for Ready { index, budgets, .. } in in_flight.into_iter().chain(waiting) {
                    budgets.into_iter().try_for_each(|budget| {
                        listen(Update::Answer {
                            request: index,
                            budget,
                            answer: Answer::Error(crash.to_string()),
                        })
                    })?;
                }
            }

            ready = waiting;
        }

        Ok(())
    }
}
