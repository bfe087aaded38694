//! A solved question that stands before a pack's cases.

use anyhow::Result;
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::input::Table;

#[skip_serializing_none]
#[derive(Serialize)]
pub struct Example {
    /// It is only for the cases of this tier.
    pub tier: Option<String>,
    pub prompt: String,
    pub reply: String,
    /// The reply without its working, for where letters are scored.
    pub answer: Option<String>,
    /// The question and its right option as one text, for where continuations are scored.
    pub continued: Option<String>,
}

impl Example {
    pub(super) fn read(mut table: Table) -> Result<Example> {
        let example = Example {
            tier: table.take_text("tier")?,
            prompt: table.need("prompt")?,
            reply: table.need("reply")?,
            answer: table.take("answer")?,
            continued: table.take("continued")?,
        };
        table.finish()?;
        Ok(example)
    }

    pub fn short_reply(&self) -> &str {
        self.answer.as_ref().unwrap_or(&self.reply)
    }
}
