//! An API key, and keeping it out of whatever a server sends back.

use std::borrow::Cow;

use anyhow::{Context, Result};
use regex::Regex;

/// A shorter key is a placeholder such as `EMPTY`, which a reply may hold by chance.
const SHORTEST_SECRET: usize = 8;

/// So much of a key, as a server may echo it cut short, gives too much away.
const LONGEST_PART: usize = 12;

pub struct Key {
    text: String,
    spellings: Regex,
}

/// A character as JSON, a URL or HTML may spell it, once or several times over.
fn any_spelling(c: char) -> String {
    let code = u32::from(c);
    let slashes = if c.is_alphanumeric() { "" } else { r"\\*" };
    let plain = regex::escape(&c.to_string());
    format!(
        r"(?:{slashes}{plain}|(?i:%(?:25)*{code:02x}|\\+u{code:04x}|&#x0*{code:x};)|&#0*{code};)"
    )
}

impl Key {
    pub fn from_environment(variable: &str) -> Result<Key> {
        let text = std::env::var(variable)
            .ok()
            .filter(|key| !key.trim().is_empty());
        Key::new(
            text.with_context(|| {
                format!("the key's environment variable {variable} is not set; export it")
            })?
            .trim(),
        )
    }

    fn new(text: &str) -> Result<Key> {
        let pattern: String = text.chars().map(any_spelling).collect();
        // The error would quote the pattern, and so the key.
        let spellings = Regex::new(&pattern).ok().context("the key is too long")?;
        Ok(Key {
            text: text.to_owned(),
            spellings,
        })
    }

    pub fn header(&self) -> String {
        format!("Bearer {}", self.text)
    }

    /// For an error's text, where a word that has a part of the key can go as a whole.
    pub fn parts_hidden_in(&self, text: &str) -> String {
        let has_part = |word: &[u8]| {
            word.windows(LONGEST_PART).any(|part| {
                self.text
                    .as_bytes()
                    .windows(LONGEST_PART)
                    .any(|own| own == part)
            })
        };

        let hide = |word: &regex::Captures| {
            if has_part(word[0].as_bytes()) {
                "[key]".to_owned()
            } else {
                word[0].to_owned()
            }
        };

        crate::text::pattern!(r"[\w./+=%\\-]+")
            .replace_all(text, hide)
            .into_owned()
    }

    pub fn hidden_in<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.text.len() < SHORTEST_SECRET {
            text.into()
        } else {
            self.spellings.replace_all(text, "[key]")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_cut_short_is_hidden_too() {
        assert_eq!(
            Key::new("sk-0123456789abcdef")
                .unwrap()
                .parts_hidden_in("bad: sk-0123456789ab..."),
            "bad: [key]"
        );
    }

    #[test]
    fn a_key_is_hidden_however_it_is_escaped() {
        let key = Key::new("ab/cd+ef=").unwrap();
        for echo in [
            "ab/cd+ef=",
            r"ab\/cd+ef=",
            r"ab\\\/cd\u002Bef\u003d",
            "ab%2Fcd%2bef%3D",
            "ab%252Fcd+ef=",
            "ab&#x2F;cd&#43;ef=",
        ] {
            assert_eq!(
                key.hidden_in(&format!("bad key {echo}.")),
                "bad key [key].",
                "{echo}"
            );
        }
    }
}
