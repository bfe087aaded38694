//! The turns of one case: look-ups in reference material, and an environment's feedback.

pub mod library;

use serde_json::Value;

use crate::chat::message;
use crate::check::calls::calls_of;
use crate::generate::tools::{Form, answer_to};
use crate::lisp::{Agent, Next};
use crate::record::{Call, Completion, Finish, Help, Turn, TurnKind};
use crate::text::plain;
use library::Library;
pub use library::tools;

/// Turns of looking things up, after which the model is told to answer; and the turns of grace after that.
const LOOK_UPS: usize = 6;
const GRACE: usize = 2;
/// Calls beyond these in one turn go unanswered.
const MOST_CALLS: usize = 8;

const OFFERED: &str =
    "You may look things up in the reference with the `search` and `read` tools before you answer.";
const REQUIRED: &str = "Before you answer, you must look something up in the reference with the `search` or `read` tool.";

/// The reference material of a cell, and how it is given.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub help: Help,
    pub library: &'a Library,
    /// None unless tools are offered.
    pub form: Option<Form>,
}

pub struct Dialogue<'a> {
    pub messages: Vec<Value>,
    agent: Option<Agent>,
    reference: Option<Reference<'a>>,
    /// The turns so far, and what they have cost.
    total: Completion,
}

/// Puts text before the last message of a prompt.
pub fn with_preface(mut messages: Vec<Value>, preface: Option<&str>) -> Vec<Value> {
    if let (Some(last), Some(preface)) = (messages.last_mut(), preface) {
        last["content"] = format!("{preface}\n\n{}", plain(&last["content"])).into();
    }
    messages
}

/// The last turn, with the cost of all of them. A figure that any turn lacks is not known.
fn summed(earlier: &mut Completion, mut last: Completion) -> Completion {
    fn add<T: std::ops::Add<Output = T>>(sum: &mut Option<T>, earlier: Option<T>) {
        *sum = sum.take().zip(earlier).map(|(a, b)| a + b);
    }
    if !earlier.turns.is_empty() {
        add(&mut last.prompt_tokens, earlier.prompt_tokens);
        add(&mut last.output_tokens, earlier.output_tokens);
        add(&mut last.thinking_tokens, earlier.thinking_tokens);
        add(&mut last.forced_tokens, earlier.forced_tokens);
        add(&mut last.evaluated_tokens, earlier.evaluated_tokens);
        add(&mut last.cached_tokens, earlier.cached_tokens);
        add(&mut last.latency_ns, earlier.latency_ns);
        add(&mut last.prompt_ns, earlier.prompt_ns);
        add(&mut last.generate_ns, earlier.generate_ns);
        add(&mut last.reported_cost, earlier.reported_cost);
    }

    last.budget_hit = last.budget_hit || earlier.budget_hit;
    last.streams = last.streams.max(earlier.streams);
    Completion {
        tool_calls: earlier.tool_calls,
        turns: std::mem::take(&mut earlier.turns),
        preface: earlier.preface.take(),
        ..last
    }
}

impl<'a> Dialogue<'a> {
    /// `question` is the case's own text, by which pages are chosen.
    pub fn new(
        messages: Vec<Value>,
        question: &str,
        agent: Option<Agent>,
        reference: Option<Reference<'a>>,
    ) -> Dialogue<'a> {
        let preface = reference.and_then(|reference| match reference.help {
            Help::None => None,
            Help::Tools => Some(OFFERED.to_owned()),
            Help::Forced => Some(REQUIRED.to_owned()),
            Help::Prepend => reference.library.best_pages(question),
        });
        let messages = with_preface(messages, preface.as_deref());

        Dialogue {
            messages,
            agent,
            reference,
            total: Completion {
                preface,
                ..Completion::default()
            },
        }
    }

    /// Whether it may take another turn after the next, so that its cache is worth keeping.
    pub fn is_open_ended(&self) -> bool {
        self.agent.is_some()
            || self
                .reference
                .is_some_and(|reference| reference.form.is_some())
    }

    fn count(&self, kinds: &[TurnKind]) -> usize {
        self.total
            .turns
            .iter()
            .filter(|turn| kinds.contains(&turn.kind))
            .count()
    }

    fn record(&mut self, kind: TurnKind, calls: Vec<Call>, feedback: String) {
        let reply = self.total.reply.clone();
        let thinking = self.total.thinking.clone();
        self.total.turns.push(Turn {
            kind,
            reply,
            thinking,
            calls,
            feedback: Some(feedback),
        });
    }

    fn say(&mut self, kind: TurnKind, kept: &str, feedback: String) {
        // Some servers refuse an empty message.
        let kept = if kept.trim().is_empty() { "…" } else { kept };
        self.messages
            .extend([message("assistant", kept), message("user", &feedback)]);
        self.record(kind, Vec::new(), feedback);
    }

    /// Deals with a turn that is about the tools, and says whether it was.
    fn look_up(&mut self, library: &Library, form: Form, help: Help) -> bool {
        let spent = self.count(&[TurnKind::LookUp, TurnKind::BrokenCall]);
        let reply = self.total.reply.clone();
        match calls_of(&self.total) {
            Some(_) if spent >= LOOK_UPS + GRACE => return false,
            Some(Ok(calls)) => {
                let mut calls = Vec::from_iter(calls.iter().take(MOST_CALLS).cloned());
                calls
                    .iter_mut()
                    .enumerate()
                    .filter(|(_, call)| call.id.is_empty())
                    .for_each(|(at, call)| call.id = format!("call{spent:02}{at:03}"));

                let answer = |call| {
                    if spent < LOOK_UPS {
                        library.answer(call)
                    } else {
                        "No look-ups are left. Answer now.".to_owned()
                    }
                };
                let answers: Vec<String> = calls.iter().map(answer).collect();
                self.messages.push(form.assistant(&self.total, &calls));

                let told = |(call, answer): (&Call, &String)| answer_to(call, answer);
                self.messages.extend(calls.iter().zip(&answers).map(told));
                self.total.tool_calls += calls.len() as u32;

                let worked = calls.iter().any(Library::understands);
                self.record(
                    if worked {
                        TurnKind::LookUp
                    } else {
                        TurnKind::BrokenCall
                    },
                    calls,
                    answers.join("\n\n"),
                );
            }
            Some(Err(why)) => self.say(
                TurnKind::BrokenCall,
                &reply,
                format!("The tool call cannot be read: {why}. Call again, or answer."),
            ),
            None if help == Help::Forced
                && self.count(&[TurnKind::LookUp, TurnKind::Premature]) == 0 =>
            {
                self.say(
                    TurnKind::Premature,
                    &reply,
                    format!("That answer does not count yet. {REQUIRED}"),
                );
            }
            None => return false,
        }

        true
    }

    /// Takes the model's turn. Gives the whole dialogue when that ends it; otherwise `messages` is the next prompt.
    pub fn hear(&mut self, turn: Completion) -> Option<Completion> {
        self.total = summed(&mut self.total, turn);
        if self.total.finish != Some(Finish::Context) {
            if let Some(Reference {
                help,
                library,
                form: Some(form),
            }) = self.reference
                && self.look_up(library, form, help)
            {
                return None;
            }

            if let Some(turn) = self
                .agent
                .as_mut()
                .map(|agent| agent.turn(&self.total.reply))
                && let Next::Feedback(feedback) = turn.next
            {
                self.say(TurnKind::Attempt, &turn.kept, feedback);
                return None;
            }
        }

        Some(self.end())
    }

    fn end(&mut self) -> Completion {
        let forced = self
            .reference
            .is_some_and(|reference| reference.help == Help::Forced);
        Completion {
            skipped_look_up: forced && self.count(&[TurnKind::LookUp]) == 0,
            ..std::mem::take(&mut self.total)
        }
    }

    /// The dialogue up to its last reply, for when the next prompt does not fit. None before the first reply.
    pub fn cut_short(&mut self) -> Option<Completion> {
        self.total.turns.pop()?;
        Some(Completion {
            finish: Some(Finish::Context),
            ..self.end()
        })
    }
}
