//! llama.cpp's grammars, for a JSON schema or for tool calls.

use std::ffi::CString;
use std::ptr::NonNull;

use anyhow::{Context, Result, anyhow, ensure};
use llama_cpp_sys_2 as sys;

use super::vocab::Vocab;
use crate::record::Token;

unsafe extern "C" {
    fn dyno_sampler_accept(sampler: *mut sys::llama_sampler, token: Token) -> bool;
}

pub struct Grammar {
    raw: NonNull<sys::llama_sampler>,
    /// The sampler points into it, so it is held until the sampler has been freed.
    vocab: Vocab,
}

impl Grammar {
    pub fn of_schema(vocab: &Vocab, schema: &str) -> Result<Grammar> {
        let rules = llama_cpp_2::json_schema_to_grammar(schema).map_err(|_| {
            anyhow!("llama.cpp cannot turn this JSON schema into a grammar; simplify it")
        })?;
        let rules = CString::new(rules)?;

        // SAFETY: the strings outlive the call, which copies them, and the vocabulary is held below.
        let raw = unsafe {
            sys::llama_sampler_init_grammar(vocab.raw(), rules.as_ptr(), c"root".as_ptr())
        };
        let raw = NonNull::new(raw)
            .context("llama.cpp cannot use the grammar of this JSON schema; simplify it")?;
        Ok(Grammar {
            raw,
            vocab: vocab.clone(),
        })
    }

    /// It allows anything until the text matches one of these patterns.
    pub fn lazy(vocab: &Vocab, rules: &str, triggers: &[String]) -> Result<Grammar> {
        let rules = CString::new(rules)?;
        let triggers = triggers
            .iter()
            .map(|own| CString::new(own.as_str()))
            .collect::<Result<Vec<_>, _>>()?;
        let mut pointers = Vec::from_iter(triggers.iter().map(|own| own.as_ptr()));

        // SAFETY: the strings and their list outlive the call, which copies them, and the vocabulary is held below.
        let raw = unsafe {
            sys::llama_sampler_init_grammar_lazy_patterns(
                vocab.raw(),
                rules.as_ptr(),
                c"root".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                std::ptr::null(),
                0,
            )
        };
        let raw = NonNull::new(raw).context(
            "llama.cpp cannot use the grammar of these tools; simplify their parameters",
        )?;
        Ok(Grammar {
            raw,
            vocab: vocab.clone(),
        })
    }

    /// The logits of the tokens from `first` on, with minus infinity for those that cannot come next.
    pub fn mask(&self, first: Token, logits: &[f32]) -> Vec<f32> {
        let known = logits
            .iter()
            .zip(first..)
            .take_while(|&(_, id)| self.vocab.has(id));
        let mut data: Vec<_> = known
            .map(|(&logit, id)| sys::llama_token_data { id, logit, p: 0.0 })
            .collect();
        let mut array = sys::llama_token_data_array {
            data: data.as_mut_ptr(),
            size: data.len(),
            selected: -1,
            sorted: false,
        };

        // SAFETY: the array has its true length, and only ids of the grammar's own vocabulary.
        unsafe { sys::llama_sampler_apply(self.raw.as_ptr(), &mut array) };

        let mut masked: Vec<f32> = data.iter().map(|candidate| candidate.logit).collect();
        masked.resize(logits.len(), f32::NEG_INFINITY);
        masked
    }

    pub fn allows(&self, token: Token) -> bool {
        self.mask(token, &[0.0]) == [0.0]
    }

    pub fn accept(&mut self, token: Token) -> Result<()> {
        // SAFETY: the sampler is alive, and the helper catches whatever llama.cpp throws.
        let is_taken =
            self.allows(token) && unsafe { dyno_sampler_accept(self.raw.as_ptr(), token) };
        ensure!(is_taken, "the grammar does not allow the token {token}");
        Ok(())
    }
}

impl Drop for Grammar {
    fn drop(&mut self) {
        // SAFETY: the sampler has one owner.
        unsafe { sys::llama_sampler_free(self.raw.as_ptr()) }
    }
}
