//! What a generator is asked, and what it gives back.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::tools::Form;
use super::{Decoding, Level, Thinking};
use crate::record::{Answer, JsonObject, Token};

#[derive(Clone)]
pub enum Prompt {
    /// `values` are the effort level's template variables or request fields.
    Chat {
        messages: Vec<Value>,
        values: Arc<JsonObject>,
        closed: bool,
    },
    Tokens {
        tokens: Vec<Token>,
        thinking: Thinking,
    },
}

#[derive(Clone)]
pub struct Request {
    pub prompt: Prompt,
    pub decoding: Decoding,
    pub seed: u32,
    /// Thinking budgets in rising order, with None (no budget) last. Each gets one answer.
    pub budgets: Vec<Option<u32>>,
    /// A JSON schema to decode the answer under.
    pub schema: Option<String>,
    /// Turns with the same number keep one cache, as long as each call has a turn of every open dialogue.
    pub dialogue: Option<u64>,
}

pub enum Update {
    Progress(f64),
    Answer {
        request: usize,
        budget: usize,
        answer: Answer,
    },
    Engine(Box<crate::engine::protocol::Generated>),
    /// Something that a reader of the results must know.
    Note(String),
}

pub trait Generator {
    /// What an effort level means here; an error if it means nothing.
    fn level(&self, label: Option<&str>) -> Result<Level>;

    /// Equal for two levels that would be given the same prompt and settings.
    fn fingerprint(&self, level: &Level, messages: &[Value]) -> Result<String>;

    /// Sets where thinking with no budget is cut off; None is the end of the context.
    fn limit_thinking(&mut self, most: Option<u32>);

    /// How its calls go back into its history. An error says why it cannot use tools.
    fn call_form(&self, _level: &Level) -> Result<Form> {
        Ok(Form::Endpoint)
    }

    /// Gives each request one answer for each of its budgets, in any order. An error means that the
    /// model as a whole cannot go on.
    ///
    /// If all the requests are turns of dialogues, it may return once some are answered. The next call must then
    /// have the others again, and they go on from where they were.
    fn generate(
        &mut self,
        requests: Vec<Request>,
        listen: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<()>;
}
