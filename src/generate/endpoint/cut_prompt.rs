//! Notices that a server has silently dropped a part of the prompt, as Ollama does beyond its context.

use serde_json::Value;

use crate::text;

/// No server cuts a prompt to less, so a smaller count is only a count that leaves something out.
const SMALLEST_CUT: u32 = 256;

#[derive(Debug, PartialEq)]
pub enum Suspicion {
    None,
    /// The count is what a cut would leave, and may be a coincidence.
    Possible,
    /// No tokenizer could make so few tokens of it.
    Certain,
}

pub fn texts(messages: &[Value]) -> impl Iterator<Item = &str> {
    messages
        .iter()
        .filter_map(|message| message["content"].as_str())
}

/// Each word takes a token, and more if it is longer than any token or in a script that has no spaces.
fn fewest_tokens(text: &str) -> usize {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.map(|word| word.len().div_ceil(16)).sum()
}

pub fn suspicion(messages: &[Value], counted: u32) -> Suspicion {
    let fewest: usize = texts(messages).map(fewest_tokens).sum();
    let bytes: usize = texts(messages).map(str::len).sum();
    // A cut leaves the context, or half of it, give or take the few tokens that a server keeps.
    let is_round = counted >= 1000 && (counted + 8) % 1024 <= 16;

    match counted as usize {
        _ if counted < SMALLEST_CUT => Suspicion::None,
        // A few vocabularies have tokens of several words.
        counted if counted < fewest / 2 => Suspicion::Certain,
        counted if counted < fewest || counted < bytes / 8 || (is_round && counted < bytes) => {
            Suspicion::Possible
        }
        _ => Suspicion::None,
    }
}

/// The same prompt with a hundred more words, which a server that cuts nothing must count.
pub fn lengthened(messages: &[Value]) -> (Vec<Value>, u32) {
    const WORDS: u32 = 100;
    let mut messages = messages.to_vec();
    if let Some(last) = messages.last_mut() {
        last["content"] = format!(
            "{}\n{}",
            text::join(1..=WORDS, " "),
            text::plain(&last["content"])
        )
        .into();
    }

    (messages, WORDS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::message;

    #[test]
    fn a_count_is_suspected_only_when_it_is_too_small_or_round() {
        let prose = [message(
            "user",
            &"The ferry left the harbour at seven. ".repeat(1000),
        )];
        assert_eq!(suspicion(&prose, 2050), Suspicion::Certain);
        assert_eq!(suspicion(&prose, 8194), Suspicion::Possible);
        assert_eq!(suspicion(&prose, 8400), Suspicion::None);
        assert_eq!(
            suspicion(&[message("user", &"-".repeat(38_000))], 600),
            Suspicion::Possible
        );
    }
}
