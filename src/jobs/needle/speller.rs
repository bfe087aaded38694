//! What building a needle prompt needs of a vocabulary and a template, wherever those are.

use anyhow::{Context, Result};
use indexmap::IndexSet;

use crate::chat;
use crate::generate::{Level, Prompter, ServerTokens, Text, Thinking};
use crate::record::Token;
use crate::text::pattern;

/// Stands for the haystack while the template is rendered.
pub const PLACEHOLDER: &str = "HAYSTACKGOESHERE";

/// What comes before and after the haystack.
pub struct Frame {
    pub head: Vec<Token>,
    pub tail: Vec<Token>,
    pub thinking: Thinking,
}

/// How a speller's tokens go into the model's.
#[derive(Clone, Copy)]
pub struct Gauge {
    /// The model's tokens that a server's template adds to a frame.
    pub overhead: u32,
    /// The speller's tokens for one of the model's.
    pub scale: f64,
}

impl Gauge {
    pub const EXACT: Gauge = Gauge {
        overhead: 0,
        scale: 1.0,
    };

    /// The speller's tokens in a prompt of `length`.
    pub fn tokens_in(self, length: u32) -> usize {
        (f64::from(length.saturating_sub(self.overhead)) * self.scale).round() as usize
    }
}

pub trait Speller {
    /// `content` is a user's message with the placeholder in it.
    fn frame(&mut self, content: &str, level: &Level) -> Result<Frame>;

    /// For texts that go inside a prompt. The spelling of a control token stays text.
    fn tokenize_plain(&mut self, texts: &[String]) -> Result<Vec<Vec<Token>>>;

    fn spell(&mut self, tokens: Vec<Token>) -> Result<Vec<Vec<u8>>>;

    fn gauge(&self) -> Gauge {
        Gauge::EXACT
    }
}

fn around_the_haystack(text: &str) -> Result<(&str, &str)> {
    let parts = text
        .split_once(PLACEHOLDER)
        .filter(|(_, tail)| !tail.contains(PLACEHOLDER));
    parts.context("the chat template does not show the user's message once, as it is; give another with --template FILE")
}

impl Speller for Prompter {
    fn frame(&mut self, content: &str, level: &Level) -> Result<Frame> {
        let rendered = self.render(
            &[chat::message("user", content)],
            &level.values,
            level.closed,
        )?;
        let text = rendered.parts.concat();
        let (head, tail) = around_the_haystack(&text)?;

        Ok(Frame {
            head: self.tokenize(vec![vec![head.to_owned()]])?.concat(),
            tail: self.tokenize_inner(vec![vec![tail.to_owned()]])?.concat(),
            thinking: rendered.thinking,
        })
    }

    fn tokenize_plain(&mut self, texts: &[String]) -> Result<Vec<Vec<Token>>> {
        self.tokenize_inner(texts.iter().map(|text| self.guard.parts(text)).collect())
    }

    fn spell(&mut self, tokens: Vec<Token>) -> Result<Vec<Vec<u8>>> {
        self.worker.spell(tokens)
    }
}

impl Speller for ServerTokens {
    fn frame(&mut self, content: &str, level: &Level) -> Result<Frame> {
        let (text, thinking) = self.render(content, level)?;
        let (head, tail) = around_the_haystack(&text)?;

        Ok(Frame {
            head: self.tokenize(head, Text::Start)?,
            tail: self.tokenize(tail, Text::Template)?,
            thinking,
        })
    }

    fn tokenize_plain(&mut self, texts: &[String]) -> Result<Vec<Vec<Token>>> {
        texts
            .iter()
            .map(|text| self.tokenize(text, Text::Plain))
            .collect()
    }

    fn spell(&mut self, tokens: Vec<Token>) -> Result<Vec<Vec<u8>>> {
        Ok(tokens.into_iter().map(|token| self.piece(token)).collect())
    }
}

enum Vocabulary {
    /// From `--tokenizer`.
    Named(crate::engine::Worker),
    /// Words and marks stand in for tokens, each numbered as it is first seen.
    Words(IndexSet<String>),
}

/// Builds a message for a server that applies its own template, and takes only text.
pub struct MessageSpeller {
    vocabulary: Vocabulary,
    pub gauge: Gauge,
}

impl MessageSpeller {
    pub fn new(worker: Option<crate::engine::Worker>) -> MessageSpeller {
        MessageSpeller {
            vocabulary: worker
                .map_or_else(|| Vocabulary::Words(IndexSet::new()), Vocabulary::Named),
            gauge: Gauge::EXACT,
        }
    }

    pub fn has_true_tokens(&self) -> bool {
        matches!(self.vocabulary, Vocabulary::Named(_))
    }

    pub fn text_of(&mut self, tokens: &[Token]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.spell(tokens.to_vec())?.concat()).into_owned())
    }
}

impl Speller for MessageSpeller {
    fn frame(&mut self, content: &str, _: &Level) -> Result<Frame> {
        let (head, tail) = around_the_haystack(content)?;
        Ok(Frame {
            head: self.tokenize_plain(&[head.to_owned()])?.concat(),
            tail: self.tokenize_plain(&[tail.to_owned()])?.concat(),
            thinking: Thinking::Absent,
        })
    }

    fn tokenize_plain(&mut self, texts: &[String]) -> Result<Vec<Vec<Token>>> {
        match &mut self.vocabulary {
            Vocabulary::Named(worker) => {
                let inner = |text: &String| crate::engine::protocol::Text {
                    parts: vec![text.clone()],
                    continues: true,
                };
                worker.tokenize_plain(texts.iter().map(inner).collect())
            }
            Vocabulary::Words(known) => {
                let mut tokens_of = |text: &String| {
                    let words = pattern!(r" ?[A-Za-z]{1,10}| ?[^\sA-Za-z]|\s").find_iter(text);
                    words
                        .map(|word| known.insert_full(word.as_str().to_owned()).0 as Token)
                        .collect()
                };
                Ok(texts.iter().map(&mut tokens_of).collect())
            }
        }
    }

    fn spell(&mut self, tokens: Vec<Token>) -> Result<Vec<Vec<u8>>> {
        match &mut self.vocabulary {
            Vocabulary::Named(worker) => worker.spell(tokens),
            Vocabulary::Words(known) => Ok(tokens
                .iter()
                .map(|&token| known[token as usize].clone().into_bytes())
                .collect()),
        }
    }

    fn gauge(&self) -> Gauge {
        self.gauge
    }
}
