//! What makes two replies the same, spelt out so that no change to another type can change an id.
//!
//! Ids are stored, and a run resumes by them. A new setting may join the key only where it differs from the value
//! that gives the earlier behaviour.

use serde_json::{Value, json};

use crate::digest;
use crate::record::{Cell, Sampling};

/// The part that all of a case's trials and thinking budgets share.
pub struct ReplyKey {
    prompt: String,
}

impl ReplyKey {
    /// `subject` names the model, its weights and template, and the engine settings that vary.
    pub fn new(subject: &str, case: &str, messages: &[Value], sampling: &Sampling, schema: Option<&str>) -> ReplyKey {
        ReplyKey { prompt: digest::id(&(subject, case, messages, sampling_key(sampling), schema)) }
    }

    pub fn id(&self, cell: &Cell, seed: u32, trial: u32) -> String {
        digest::id(&(&self.prompt, cell_key(cell), seed, trial))
    }
}

fn sampling_key(sampling: &Sampling) -> Value {
    let mut key = json!({
        "temperature": sampling.temperature,
        "top_k": sampling.top_k,
        "top_p": sampling.top_p,
        "min_p": sampling.min_p,
        "ignore_eos": sampling.ignore_eos,
        "max_tokens": sampling.max_tokens,
        "stop": sampling.stop,
    });
    if sampling.penalizes() {
        let Sampling { repeat_penalty, presence_penalty, frequency_penalty, repeat_last_n, .. } = sampling;
        key["penalties"] = json!([repeat_penalty, presence_penalty, frequency_penalty, repeat_last_n]);
    }
    if !sampling.left_to_server.is_empty() {
        key["left_to_server"] = json!(sampling.left_to_server);
    }
    key
}

fn cell_key(cell: &Cell) -> Value {
    let mut key = json!({
        "pack": cell.pack,
        "effort": cell.effort,
        "same_as": cell.same_as,
        "variant": cell.variant,
        "constrained": cell.constrained,
    });
    if let Some(reference) = cell.reference {
        key["reference"] = json!(reference);
    }
    key
}
