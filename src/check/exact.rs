//! The `exact` check.

use std::collections::HashSet;

use anyhow::Result;

use super::answer::option::index_of;
use super::{Fault, Judged, Keys, Reading, ReplyCheck, Unfairness, choice, quoted, require};

/// No two writers choose the same words for a text that is this long.
const PROSE_WORDS: usize = 20;

/// Whether a text is prose that cannot be made by copying or rearranging the prompt.
pub fn is_free_prose(text: &str, prompt: &str) -> bool {
    let words = |text: &str| {
        let words = text
            .split(|c: char| !c.is_alphabetic())
            .filter(|word| word.len() > 1);
        Vec::from_iter(words.map(str::to_lowercase))
    };

    let own = words(text);
    if own.len() < PROSE_WORDS {
        return false;
    }
    let known: HashSet<String> = HashSet::from_iter(words(prompt));
    5 * own.iter().filter(|word| !known.contains(*word)).count() > 2 * own.len()
}

pub(super) fn needs_the_very_words(value: &str, prompt: &str) -> Option<Unfairness> {
    let lacks_option = |index: usize| {
        index < 5 && value.starts_with(char::is_uppercase) && !choice::offers(prompt, index)
    };

    if is_free_prose(value, prompt) {
        let reason =
            "only a reply in the very words of a long text passes; use `keywords` or a `judge`";
        Some(Unfairness::Certain(reason.to_owned()))
    } else if index_of(value).is_some_and(lacks_option) && !prompt.contains("letter") {
        let reason = format!(
            "the answer is {value}, but the prompt shows no such option; list the options in it"
        );
        Some(Unfairness::Likely(reason))
    } else {
        None
    }
}

struct Exact {
    value: String,
    ignore_case: bool,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    Ok(Box::new(Exact {
        value: keys.text("value")?,
        ignore_case: keys.flag("ignore_case")?,
    }))
}

impl ReplyCheck for Exact {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        let expected = self.value.trim();
        let is_same = if self.ignore_case {
            reply.to_lowercase() == expected.to_lowercase()
        } else {
            reply == expected
        };

        require(is_same, || {
            Fault::wrong(format!(
                "expected exactly {}, but the reply is {}",
                quoted(expected),
                quoted(reply)
            ))
        })
    }

    fn unfairness(&self, prompt: &str) -> Option<Unfairness> {
        needs_the_very_words(self.value.trim(), prompt)
    }
}
