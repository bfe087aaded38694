//! Turns messages into the exact tokens that a local model sees.

use anyhow::{Context, Result};

use serde_json::Value;

use super::Level;
use crate::chat::{self, Guard, Template};
use crate::engine::protocol::{Text, Vocabulary};
use crate::engine::{Worker, Workers};
use crate::model::gguf;
use crate::options::PromptOptions;
use crate::record::{Identity, JsonObject, Marks, ModelEntry, Token};

/// Where a prompt leaves the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Thinking {
    /// The template knows no thinking, or has closed it.
    Absent,
    Possible,
    Opened,
}

pub struct Rendered {
    /// To be tokenized one by one; see [`Guard`].
    pub parts: Vec<String>,
    pub thinking: Thinking,
}

pub struct Prompter {
    pub worker: Worker,
    pub guard: Guard,
    pub marks: Option<Marks>,
    vocabulary: Vocabulary,
    template: Template,
    vars: JsonObject,
}

fn overlaid(lower: &JsonObject, upper: &JsonObject) -> JsonObject {
    let mut all = lower.clone();
    all.extend(upper.clone());
    all
}

/// Where a prompt that has this `end` leaves the model. With `closed`, any thinking is closed in it.
pub(super) fn close_thinking(
    marks: &Marks,
    end: &mut String,
    values: &JsonObject,
    closed: bool,
) -> Thinking {
    let mut thinking = match (marks.is_opened_by(end), marks.is_closed_by(end)) {
        (true, _) => Thinking::Opened,
        (_, true) => Thinking::Absent,
        _ => Thinking::Possible,
    };

    // A template may name the marks only to tidy old turns, so `off` puts no block before a model
    // that may never write one. Channels have no switch, and a budget of 0 asks for the block.
    let insists =
        marks.has_no_switch() || values.get("enable_thinking") == Some(&Value::Bool(true));
    if closed && (thinking == Thinking::Opened || (thinking == Thinking::Possible && insists)) {
        end.push_str(if thinking == Thinking::Possible {
            &marks.open
        } else {
            ""
        });
        end.push_str(&marks.closer);
        thinking = Thinking::Absent;
    }

    thinking
}

impl Prompter {
    /// Loads the vocabulary, and no weights.
    pub fn open(
        label: &str,
        entry: &ModelEntry,
        identity: &Identity,
        options: &PromptOptions,
        workers: &Workers,
    ) -> Result<Prompter> {
        let source = match &entry.template {
            Some(source) => source.clone(),
            None => gguf::Header::read(&identity.path)?
                .template
                .with_context(|| {
                    format!("{label} has no chat template; give one with --template FILE")
                })?,
        };
        let template = Template::new(source, label, options.date())?;
        let (worker, vocabulary) = workers.open(&identity.path)?;
        let special = [
            ("bos_token", &vocabulary.bos_text),
            ("eos_token", &vocabulary.eos_text),
        ];
        let mut vars: JsonObject = special
            .into_iter()
            .filter_map(|(name, text)| Some((name.to_owned(), text.as_deref()?.into())))
            .collect();
        vars.extend(entry.vars.clone());

        vars.extend(
            options
                .variables()
                .iter()
                .map(|variable| (variable.name.clone(), variable.value.clone())),
        );

        let guard = Guard::new(
            &vocabulary.control,
            &vocabulary.user_defined,
            &template.source,
        )?;
        let marks = entry
            .marks
            .clone()
            .or_else(|| Marks::of_template(&template, &vars));

        Ok(Prompter {
            worker,
            guard,
            marks,
            vocabulary,
            template,
            vars,
        })
    }

    pub(super) fn source(&self) -> &str {
        &self.template.source
    }

    /// All that the template is given beside the messages.
    pub(super) fn variables(&self, values: &JsonObject) -> JsonObject {
        overlaid(&self.vars, values)
    }

    /// Whether the template has the model think at this level. One that names the marks only to tidy old turns
    /// leaves that open.
    pub fn makes_think(&self, level: &Level) -> bool {
        let render = |values: &JsonObject, closed| {
            self.render(&[chat::message("user", "Hello")], values, closed)
                .ok()
        };
        let Some(prompt) = render(&level.values, level.closed) else {
            return false;
        };
        if level.closed || prompt.thinking != Thinking::Possible {
            return prompt.thinking == Thinking::Opened;
        }

        let off = JsonObject::from_iter(
            ["enable_thinking", "thinking"].map(|switch| (switch.to_owned(), false.into())),
        );
        let is_switched_on = render(&overlaid(&level.values, &off), false)
            .is_some_and(|off| off.parts != prompt.parts);
        is_switched_on || self.marks.as_ref().is_some_and(Marks::has_no_switch)
    }

    /// With `closed`, thinking that the template's switch left open is closed in the prompt.
    pub fn render(
        &self,
        messages: &[Value],
        values: &JsonObject,
        closed: bool,
    ) -> Result<Rendered> {
        let mut parts = self
            .guard
            .render(&self.template, messages, &self.variables(values))?;
        let Some((marks, end)) = self.marks.as_ref().zip(parts.last_mut()) else {
            return Ok(Rendered {
                parts,
                thinking: Thinking::Absent,
            });
        };

        let thinking = close_thinking(marks, end, values, closed);
        Ok(Rendered { parts, thinking })
    }

    /// Tokenizes whole prompts, with one BOS where one is due, whether or not the template wrote it.
    pub fn tokenize(&mut self, prompts: Vec<Vec<String>>) -> Result<Vec<Vec<Token>>> {
        let mut prompts = self.worker.tokenize(
            prompts
                .into_iter()
                .map(|parts| Text {
                    parts,
                    continues: false,
                })
                .collect(),
        )?;

        if let Some(bos) = self.vocabulary.bos.filter(|_| self.vocabulary.add_bos) {
            prompts
                .iter_mut()
                .filter(|tokens| tokens.first() != Some(&bos))
                .for_each(|tokens| tokens.insert(0, bos));
        }

        Ok(prompts)
    }

    /// Tokenizes texts that go inside a prompt.
    pub fn tokenize_inner(&mut self, texts: Vec<Vec<String>>) -> Result<Vec<Vec<Token>>> {
        self.worker.tokenize(
            texts
                .into_iter()
                .map(|parts| Text {
                    parts,
                    continues: true,
                })
                .collect(),
        )
    }

    pub fn closer(&mut self) -> Result<Vec<Token>> {
        let parts = self
            .marks
            .iter()
            .map(|marks| marks.closer.clone())
            .collect();
        Ok(self.tokenize_inner(vec![parts])?.concat())
    }
}
