//! What the finish reasons of servers, and of replies saved from them, mean.

use crate::record::Finish;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Reply(Finish),
    Filtered,
    /// The server broke off, as with `abort`, or gave a reason that says nothing of the model.
    Broken,
}

impl Ending {
    pub fn of(reason: &str) -> Ending {
        match reason.trim().to_lowercase().as_str() {
            "stop" | "eos" | "eos_token" | "end_turn" | "stop_sequence" | "tool_calls"
            | "tool_use" | "function_call" => Ending::Reply(Finish::Stop),
            "length" | "max_tokens" | "max_output_tokens" => Ending::Reply(Finish::Length),
            "context" | "model_length" | "model_context_window_exceeded" => {
                Ending::Reply(Finish::Context)
            }
            "loop" | "repetition" => Ending::Reply(Finish::Loop),
            "content_filter" | "safety" | "recitation" => Ending::Filtered,
            _ => Ending::Broken,
        }
    }
}
