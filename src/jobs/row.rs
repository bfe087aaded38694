//! The parts that the rows of several jobs share.

use serde::Serialize;
use serde_json::Value;

use crate::options::SettingValues;
use crate::record::{Answer, Finish, Head, JobName, JsonObject, Outcome};

/// A row's fields in their order, ready for any format.
pub fn object(row: &impl Serialize) -> JsonObject {
    match serde_json::to_value(row) {
        Ok(Value::Object(fields)) => fields,
        _ => JsonObject::new(),
    }
}

/// The fields that every row has.
#[derive(Serialize)]
pub struct RowStart<'a> {
    pub id: &'a str,
    pub job: &'a JobName,
    pub model: &'a str,
    pub outcome: Outcome,
    /// The settings that the plan varies: the engine's, and then the job's own.
    pub axes: SettingValues,
    pub reused: bool,
}

impl<'a> RowStart<'a> {
    pub fn new(head: &'a Head, job: &'a JobName, outcome: Outcome) -> RowStart<'a> {
        RowStart {
            id: &head.id,
            job,
            model: &head.model,
            outcome,
            axes: (*head.axes).clone(),
            reused: head.reused,
        }
    }

    pub fn with_axes(mut self, own: &SettingValues) -> RowStart<'a> {
        self.axes.extend(own);
        self
    }
}

/// The fields of a row that has a reply.
#[derive(Default, Serialize)]
pub struct CompletionRow<'a> {
    reply: Option<&'a str>,
    thinking: Option<&'a str>,
    finish: Option<Finish>,
    pub prompt_tokens: Option<u32>,
    evaluated_tokens: Option<u32>,
    output_tokens: Option<u32>,
    thinking_tokens: Option<u32>,
    forced_tokens: Option<u32>,
    budget_hit: Option<bool>,
    latency_ms: Option<f64>,
    streams: Option<u32>,
    draft_tokens: Option<u32>,
    accepted_tokens: Option<u32>,
}

impl<'a> CompletionRow<'a> {
    pub fn of(answer: Option<&'a Answer>) -> CompletionRow<'a> {
        match answer {
            Some(Answer::Given(done)) => CompletionRow {
                reply: Some(&done.reply),
                thinking: done.thinking.as_deref(),
                finish: done.finish,
                prompt_tokens: done.prompt_tokens,
                evaluated_tokens: done.evaluated_tokens,
                output_tokens: done.output_tokens,
                thinking_tokens: done.thinking_tokens,
                forced_tokens: done.forced_tokens,
                budget_hit: Some(done.budget_hit),
                latency_ms: done.latency_ns.map(|time| time as f64 / 1e6),
                streams: done.streams,
                draft_tokens: done.stopwatch.as_ref().map(|own| own.draft_tokens),
                accepted_tokens: done.stopwatch.as_ref().map(|own| own.accepted_tokens),
            },
            Some(&Answer::TooLong { prompt_tokens, .. }) => CompletionRow {
                prompt_tokens,
                ..CompletionRow::default()
            },
            _ => CompletionRow::default(),
        }
    }
}
