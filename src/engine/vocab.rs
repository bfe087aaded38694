//! Tokenizing, and the spelling of tokens.

use std::marker::PhantomData;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use llama_cpp_sys_2 as sys;
use rayon::prelude::*;

use super::log::owned;
use super::model::Model;
use super::protocol::{Text, Vocabulary};
use crate::record::Token;

#[derive(Clone)]
pub struct Vocab {
    /// Valid for as long as the model is held.
    raw: *const sys::llama_vocab,
    _model: Rc<Model>,
    size: i32,
}

/// What becomes of text that spells a control token.
#[derive(Clone, Copy, PartialEq)]
pub enum ControlTokens {
    Read,
    LeftAsText,
}

/// The tokenizer alone, which unlike the model's handle can be shared between threads.
#[derive(Clone, Copy)]
struct Tokenizer<'a> {
    raw: *const sys::llama_vocab,
    size: i32,
    control_tokens: ControlTokens,
    vocab: PhantomData<&'a ()>,
}

// SAFETY: llama.cpp's tokenizer is thread-safe, and the borrow keeps the vocabulary alive.
unsafe impl Sync for Tokenizer<'_> {}

impl Vocab {
    pub fn of(model: Rc<Model>) -> Vocab {
        // SAFETY: the model is loaded.
        let raw = unsafe { sys::llama_model_get_vocab(model.raw.as_ptr()) };
        // SAFETY: every loaded model has a vocabulary, though it may be empty.
        let size = unsafe { sys::llama_vocab_n_tokens(raw) };
        Vocab {
            raw,
            _model: model,
            size,
        }
    }

    pub(super) fn raw(&self) -> *const sys::llama_vocab {
        self.raw
    }

    pub fn size(&self) -> i32 {
        self.size
    }

    pub fn has(&self, token: Token) -> bool {
        (0..self.size).contains(&token)
    }

    fn tokenizer(&self) -> Tokenizer<'_> {
        Tokenizer {
            raw: self.raw,
            size: self.size,
            control_tokens: ControlTokens::Read,
            vocab: PhantomData,
        }
    }

    /// llama.cpp aborts on an id outside the vocabulary.
    pub fn check(&self, tokens: &[Token]) -> Result<()> {
        ensure!(
            tokens.iter().all(|&token| self.has(token)),
            "a token id is outside the vocabulary"
        );
        Ok(())
    }

    /// The trials of a case come side by side, and are tokenized once.
    pub fn tokenize_all(
        &self,
        texts: &[Text],
        control_tokens: ControlTokens,
    ) -> Result<Vec<Vec<Token>>> {
        let tokenizer = &Tokenizer {
            control_tokens,
            ..self.tokenizer()
        };
        let runs = texts
            .par_chunk_by(|a, b| a == b)
            .map(|same| Ok(vec![tokenizer.tokenize(&same[0])?; same.len()]));
        Ok(runs
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Empty for an id outside the vocabulary.
    pub fn piece(&self, token: Token) -> Vec<u8> {
        self.tokenizer().piece(token)
    }

    pub fn ends_generation(&self, token: Token) -> bool {
        // SAFETY: the vocabulary is alive, and the call only looks the id up in a set.
        unsafe { sys::llama_vocab_is_eog(self.raw, token) }
    }

    /// False for an id outside the vocabulary.
    fn has_attribute(&self, token: Token, attribute: sys::llama_token_attr) -> bool {
        // SAFETY: the id has just been found to be within the vocabulary's table.
        self.has(token) && unsafe { sys::llama_vocab_get_attr(self.raw, token) } & attribute != 0
    }

    pub fn is_control(&self, token: Token) -> bool {
        self.has_attribute(token, sys::LLAMA_TOKEN_ATTR_CONTROL)
    }

    fn text(&self, token: Token) -> Option<String> {
        // SAFETY: the id is within the table, whose texts are C strings that live as long as the vocabulary.
        self.has(token)
            .then(|| unsafe { owned(sys::llama_vocab_get_text(self.raw, token)) })
    }

    /// Tokens that the model's makers say must never be sampled.
    pub fn suppressed(&self) -> Vec<Token> {
        let mut count = 0;
        // SAFETY: the vocabulary is alive, and the call fills in the count.
        let first = unsafe { sys::llama_vocab_get_suppress_tokens(self.raw, &mut count) };
        if first.is_null() {
            return Vec::new();
        }

        // SAFETY: the list has that many tokens, and lives as long as the vocabulary.
        let tokens = unsafe { std::slice::from_raw_parts(first, count.max(0) as usize) };
        tokens
            .iter()
            .copied()
            .filter(|&token| self.has(token))
            .collect()
    }

    fn bos(&self) -> Option<Token> {
        // SAFETY: the vocabulary is alive. The id is -1 if there is none.
        Some(unsafe { sys::llama_vocab_bos(self.raw) }).filter(|&token| self.has(token))
    }

    /// The token that must start a prompt, if one must.
    pub fn due_bos(&self) -> Option<Token> {
        // SAFETY: the vocabulary is alive, and the call reads one flag.
        self.bos()
            .filter(|_| unsafe { sys::llama_vocab_get_add_bos(self.raw) })
    }

    /// Of the ordinary tokens and their ids. Conversions of one model may name and class the special ones differently.
    pub fn hash(&self) -> String {
        let ordinary = sys::LLAMA_TOKEN_ATTR_NORMAL | sys::LLAMA_TOKEN_ATTR_BYTE;
        let text = |token| {
            self.text(token)
                .filter(|_| self.has_attribute(token, ordinary))
        };
        crate::digest::id(&Vec::from_iter((0..self.size).map(text)))
    }

    pub fn describe(&self) -> Vocabulary {
        let with = |attribute| {
            let tokens = (0..self.size).filter(|&token| self.has_attribute(token, attribute));
            tokens.filter_map(|token| self.text(token)).collect()
        };
        // SAFETY: the vocabulary is alive. The id is -1 if there is none, which has no text.
        let eos = unsafe { sys::llama_vocab_eos(self.raw) };

        Vocabulary {
            size: self.size as u32,
            bos: self.bos(),
            add_bos: self.due_bos().is_some(),
            bos_text: self.bos().and_then(|bos| self.text(bos)),
            eos_text: self.text(eos),
            control: with(sys::LLAMA_TOKEN_ATTR_CONTROL | sys::LLAMA_TOKEN_ATTR_UNKNOWN),
            user_defined: with(sys::LLAMA_TOKEN_ATTR_USER_DEFINED),
        }
    }
}

impl Tokenizer<'_> {
    fn encode(&self, text: &str) -> Result<Vec<Token>> {
        ensure!(self.size > 0, "the model has no vocabulary");
        let length = i32::try_from(text.len()).context("the text is too long to tokenize")?;

        // Given too little room, llama.cpp answers with the negative of what it needs.
        let mut tokens = vec![0; text.len() + 8];
        loop {
            let room = i32::try_from(tokens.len())?;
            // SAFETY: the text and the room for tokens are passed with their true lengths.
            let count = unsafe {
                sys::llama_tokenize(
                    self.raw,
                    text.as_ptr().cast(),
                    length,
                    tokens.as_mut_ptr(),
                    room,
                    false,
                    self.control_tokens == ControlTokens::Read,
                )
            };

            tokens.resize(count.unsigned_abs() as usize, 0);
            if count >= 0 {
                return Ok(tokens);
            }
        }
    }

    /// SentencePiece puts a space before any text; behind a line end that is cut off again, it does not.
    fn encode_continuation(&self, text: &str) -> Result<Vec<Token>> {
        let prefixes_space = self
            .encode("a")?
            .first()
            .is_some_and(|&token| self.piece(token).starts_with(b" "));

        if prefixes_space
            && let Some(rest) = self
                .encode(&format!("\n{text}"))?
                .strip_prefix(self.encode("\n")?.as_slice())
        {
            return Ok(rest.to_vec());
        }

        self.encode(text)
    }

    fn tokenize(&self, text: &Text) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        for (index, part) in text.parts.iter().enumerate() {
            let continues = index > 0 || text.continues;
            tokens.extend(if continues {
                self.encode_continuation(part)?
            } else {
                self.encode(part)?
            });
        }

        Ok(tokens)
    }

    fn piece(&self, token: Token) -> Vec<u8> {
        if !(0..self.size).contains(&token) {
            return Vec::new();
        }

        let mut bytes = vec![0u8; 32];
        loop {
            // SAFETY: the id is within the vocabulary, and the buffer is passed with its true length.
            let count = unsafe {
                sys::llama_token_to_piece(
                    self.raw,
                    token,
                    bytes.as_mut_ptr().cast(),
                    bytes.len() as i32,
                    0,
                    true,
                )
            };

            bytes.resize(count.unsigned_abs() as usize, 0);
            if count >= 0 {
                return bytes;
            }
        }
    }
}
