//! What a server means when it gives no reply. The wordings are those of llama-server, llama-swap, Ollama, vLLM,
//! LM Studio, OpenRouter, OpenAI and Azure.

use regex::Regex;
use serde_json::Value;

use crate::text::pattern;

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// Another try may work.
    Passing,
    Loading,
    /// It takes the limit only as `max_completion_tokens`.
    OtherLimitName,
    /// The limit is more than the model ever writes, which is this much if the server says.
    LimitBeyondModel(Option<u32>),
    /// The prompt and the limit exceed the context, which has this much left if the server says.
    LimitBeyondContext(Option<u32>),
    PromptTooLong,
    Filtered,
    /// No other request would fare better, and this is the remedy.
    Lasting(&'static str),
    /// Something in this request.
    Invalid,
    /// What came is of no use, and would be the same again.
    Unreadable,
}

/// The status that an error inside a 200 reply stands for.
pub fn status_of(error: &Value) -> u16 {
    let stated = [&error["code"], &error["status"]]
        .into_iter()
        .find_map(|code| crate::text::plain(code).parse().ok());
    stated
        .filter(|status| (400..600).contains(status))
        .unwrap_or(200)
}

fn number_in(pattern: &Regex, text: &str) -> Option<u32> {
    pattern
        .captures(text)?
        .iter()
        .skip(1)
        .flatten()
        .next()?
        .as_str()
        .parse()
        .ok()
}

fn about_length(text: &str) -> Option<Refusal> {
    let names_context = pattern!(
        r"context[ _](length|size|window|limit)|max_model_len|n_ctx|input tokens exceed|(prompt|input|message|request)s? (is |are )?too long"
    );
    let names_limit = pattern!(
        r"max_(completion_|new_)?tokens|(the|or) (completion|output)|(completion|output) tokens"
    );
    let too_large =
        pattern!(r"too (large|big|high)|at most|less than|greater than|exceed|range|maximum|<=");

    if !names_context.is_match(text) {
        let most =
            pattern!(r"(?:at most|or equal to|\[1,|max_tokens: \d+ >|maximum (?:is|of)) `?(\d+)");
        return (names_limit.is_match(text) && too_large.is_match(text))
            .then(|| Refusal::LimitBeyondModel(number_in(most, text)));
    }
    if !names_limit.is_match(text) {
        return Some(Refusal::PromptTooLong);
    }

    // A prompt of "at least" some length was not counted to its end.
    let context = number_in(pattern!(r"context length (?:is|of) (\d+)"), text);
    let prompt = number_in(
        pattern!(r"(\d+) (?:in the|tokens from the input) messages|has (\d+) input tokens"),
        text,
    );
    Some(match context.zip(prompt) {
        Some((context, prompt)) if prompt >= context => Refusal::PromptTooLong,
        known => Refusal::LimitBeyondContext(known.map(|(context, prompt)| context - prompt)),
    })
}

impl Refusal {
    /// `names_a_wait` is whether it came with `Retry-After`.
    pub fn of(status: u16, body: &str, names_a_wait: bool) -> Refusal {
        let text = body.to_lowercase();
        let is_filtered = pattern!(
            r"moderation|flagged|content[ _](filter|policy|management policy)|request blocked|.refusal.,|.refusal.\}"
        );
        let is_unpaid = pattern!(r"insufficient_quota|credit_balance_exhausted");

        // llama-server's context is "exceeded" when other requests have filled the cache that they share.
        let is_strained = pattern!(
            r"took too long|timed? ?out|overloaded|try again later|out of memory|allocate|has been exceeded"
        );
        let is_loading = pattern!(r"\bloading\b").is_match(&text)
            && !pattern!(r"(error|fail\w*)[a-z ]* load").is_match(&text);
        let length = about_length(&text);

        match status {
            402 if names_a_wait => Refusal::Passing,
            _ if status == 402 || is_unpaid.is_match(&text) => {
                Refusal::Lasting("add credit, and resume the run")
            }
            200 | 400 | 403 | 451 if is_filtered.is_match(&text) => Refusal::Filtered,
            401 | 403 => Refusal::Lasting("check the key that `api_key_env` names"),
            200 | 425 | 500.. if is_loading => Refusal::Loading,
            // A proxy may pass this on as a fault of its own.
            500.. if matches!(length, Some(Refusal::LimitBeyondModel(Some(_)))) => {
                length.unwrap_or(Refusal::Passing)
            }
            408 | 409 | 425 | 429 | 500.. => Refusal::Passing,
            _ if (300..400).contains(&status)
                || status == 404
                || text.contains("unexpected endpoint") =>
            {
                Refusal::Lasting("check the address and the model's name")
            }
            _ if pattern!(r"(use|supported).{0,60}max_completion_tokens").is_match(&text) => {
                Refusal::OtherLimitName
            }
            _ if is_strained.is_match(&text) => Refusal::Passing,
            _ => length.unwrap_or(match status {
                413 => Refusal::PromptTooLong,
                200 => Refusal::Passing,
                _ => Refusal::Invalid,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Refusal::*;
    use super::*;

    #[test]
    fn a_limit_that_is_too_large_is_told_from_a_prompt_that_is() {
        for (text, meaning) in [
            (
                "request (9000 tokens) exceeds the available context size (4096 tokens)",
                PromptTooLong,
            ),
            (
                "maximum context length is 4096 tokens. You requested 20600 tokens (120 in the messages, 20480 in the completion)",
                LimitBeyondContext(Some(3976)),
            ),
            (
                "maximum context length is 4096 tokens. You requested 9100 tokens (9000 in the messages, 100 in the completion)",
                PromptTooLong,
            ),
            (
                "'max_tokens' or 'max_completion_tokens' is too large: 5000. The maximum context length is 4096 tokens and your request has 96 input tokens",
                LimitBeyondContext(Some(4000)),
            ),
            (
                "maximum context length is 4096 tokens, you requested 4000 output tokens and your prompt contains at least 97 input tokens",
                LimitBeyondContext(None),
            ),
            (
                "max_tokens=20480 cannot be greater than max_model_len=8192",
                LimitBeyondContext(None),
            ),
            (
                "max_tokens is too large: 20480. This model supports at most 16384 completion tokens",
                LimitBeyondModel(Some(16384)),
            ),
            (
                "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
                OtherLimitName,
            ),
            (
                "context length of 4096 tokens: 20 tokens from the input messages and 4096 tokens for the completion",
                LimitBeyondContext(Some(4076)),
            ),
            (
                "Requested output tokens (4096) exceed the context window of 4096",
                LimitBeyondContext(None),
            ),
            (
                "`inputs` tokens + `max_new_tokens` must be <= 4096",
                LimitBeyondModel(None),
            ),
            ("the request took too long", Passing),
            ("failed to allocate the cache for n_ctx=8192", Passing),
            ("Context size has been exceeded.", Passing),
            ("Unknown parameter: 'top_k'.", Invalid),
        ] {
            assert_eq!(Refusal::of(400, text, false), meaning, "{text}");
        }
    }

    #[test]
    fn only_what_every_request_would_meet_is_lasting() {
        let is_lasting = |status, text| matches!(Refusal::of(status, text, false), Lasting(_));
        assert!(
            is_lasting(402, "")
                && is_lasting(429, "insufficient_quota")
                && is_lasting(403, "Forbidden")
        );
        assert_eq!(Refusal::of(403, "Your input was flagged", false), Filtered);
        assert_eq!(
            Refusal::of(403, r#"{"metadata":{"error_type":"refusal"}}"#, false),
            Filtered
        );
        assert_eq!(
            Refusal::of(503, "error loading model: the file is damaged", false),
            Passing
        );
        assert_eq!(Refusal::of(402, "", true), Passing);
        assert_eq!(Refusal::of(503, "Loading model", false), Loading);
    }
}
