//! Tokenizing, and the spelling of tokens.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use llama_cpp_sys_2 as sys;
use rayon::prelude::*;

use super::model::Model;
use super::protocol::{Text, Vocabulary};
use crate::record::Token;

pub struct Vocab {
    pub(super) raw: *const sys::llama_vocab,
    _model: Rc<Model>,
    pub size: i32,
}

// SAFETY: llama.cpp's tokenizer is thread-safe, and no method of a shared reference touches the Rc.
unsafe impl Sync for Vocab {}

// SAFETY, for every block below: the model that owns the vocabulary is held, buffers are passed with
// their true sizes, and token ids have been checked against the vocabulary's size.
impl Vocab {
    pub fn of(model: Rc<Model>) -> Vocab {
        let raw = unsafe { sys::llama_model_get_vocab(model.raw.as_ptr()) };
        Vocab { raw, _model: model, size: unsafe { sys::llama_vocab_n_tokens(raw) } }
    }

    /// llama.cpp aborts on an id outside the vocabulary.
    pub fn check(&self, tokens: &[Token]) -> Result<()> {
        ensure!(tokens.iter().all(|token| (0..self.size).contains(token)), "a token id is outside the vocabulary");
        Ok(())
    }

    fn encode(&self, text: &str) -> Result<Vec<Token>> {
        ensure!(self.size > 0, "the model has no vocabulary");
        let length = i32::try_from(text.len()).context("the text is too long to tokenize")?;
        let mut tokens = vec![0; text.len() + 8];
        loop {
            let room = i32::try_from(tokens.len())?;
            let count = unsafe {
                sys::llama_tokenize(self.raw, text.as_ptr().cast(), length, tokens.as_mut_ptr(), room, false, true)
            };
            tokens.resize(count.unsigned_abs() as usize, 0);
            if count >= 0 {
                return Ok(tokens);
            }
        }
    }

    /// SentencePiece puts a space before any text; behind a line end that is cut off again, it does not.
    fn encode_continuation(&self, text: &str) -> Result<Vec<Token>> {
        let prefixes_space = self.encode("a")?.first().is_some_and(|&token| self.piece(token).starts_with(b" "));
        if prefixes_space
            && let Some(rest) = self.encode(&format!("\n{text}"))?.strip_prefix(self.encode("\n")?.as_slice())
        {
            return Ok(rest.to_vec());
        }
        self.encode(text)
    }

    /// The trials of a case come side by side, and are tokenized once.
    pub fn tokenize_all(&self, texts: &[Text]) -> Result<Vec<Vec<Token>>> {
        let runs = texts.par_chunk_by(|a, b| a == b).map(|same| Ok(vec![self.tokenize(&same[0])?; same.len()]));
        Ok(runs.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    pub fn tokenize(&self, text: &Text) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        for (index, part) in text.parts.iter().enumerate() {
            tokens.extend(if index > 0 || text.continues {
                self.encode_continuation(part)?
            } else {
                self.encode(part)?
            });
        }
        Ok(tokens)
    }

    pub fn piece(&self, token: Token) -> Vec<u8> {
        let mut bytes = vec![0u8; 32];
        loop {
            let count = unsafe {
                sys::llama_token_to_piece(self.raw, token, bytes.as_mut_ptr().cast(), bytes.len() as i32, 0, true)
            };
            bytes.resize(count.unsigned_abs() as usize, 0);
            if count >= 0 {
                return bytes;
            }
        }
    }

    pub fn ends_generation(&self, token: Token) -> bool {
        unsafe { sys::llama_vocab_is_eog(self.raw, token) }
    }

    pub fn is_control(&self, token: Token) -> bool {
        unsafe { sys::llama_vocab_is_control(self.raw, token) }
    }

    /// Tokens that the model's makers say must never be sampled.
    pub fn suppressed(&self) -> Vec<Token> {
        let mut count = 0;
        let tokens = unsafe { sys::llama_vocab_get_suppress_tokens(self.raw, &mut count) };
        let tokens =
            if tokens.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(tokens, count.max(0) as usize) } };
        tokens.iter().copied().filter(|token| (0..self.size).contains(token)).collect()
    }

    /// The token that must start a prompt, if one must.
    pub fn due_bos(&self) -> Option<Token> {
        let bos = unsafe { sys::llama_vocab_bos(self.raw) };
        (unsafe { sys::llama_vocab_get_add_bos(self.raw) } && (0..self.size).contains(&bos)).then_some(bos)
    }

    pub fn describe(&self) -> Vocabulary {
        let known = |token: Token| (0..self.size).contains(&token).then_some(token);
        let text = |token: Token| super::log::owned(unsafe { sys::llama_vocab_get_text(self.raw, token) });
        let with = |attribute| {
            (0..self.size)
                .filter(|&token| unsafe { sys::llama_vocab_get_attr(self.raw, token) } & attribute != 0)
                .map(text)
                .collect()
        };
        let (bos, eos) = unsafe { (known(sys::llama_vocab_bos(self.raw)), known(sys::llama_vocab_eos(self.raw))) };
        Vocabulary {
            size: self.size as u32,
            bos,
            add_bos: self.due_bos().is_some(),
            bos_text: bos.map(text),
            eos_text: eos.map(text),
            control: with(sys::LLAMA_TOKEN_ATTR_CONTROL | sys::LLAMA_TOKEN_ATTR_UNKNOWN),
            user_defined: with(sys::LLAMA_TOKEN_ATTR_USER_DEFINED),
        }
    }
}
