//! A context: decoding, logits, and moves on the cache.

use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use llama_cpp_sys_2 as sys;

use super::backends::ThreadPool;
use super::log;
use super::model::Model;
use super::shape::{Shape, parameters};
use super::vocab::Vocab;
use crate::options::{CacheLayout, Settings};
use crate::record::Token;

/// `LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY`, a macro that the bindings leave out.
pub const WINDOW_ONLY: u32 = 1;

/// Tokens that follow what a slot already holds.
pub struct Chunk<'a> {
    pub slot: u32,
    pub position: usize,
    pub tokens: &'a [Token],
    pub logits: Logits,
}

/// The tokens whose logits are wanted. Each such row costs a pass over the vocabulary.
#[derive(Clone, Copy, PartialEq)]
pub enum Logits {
    None,
    Last,
    All,
}

impl Logits {
    pub fn of_last(is_wanted: bool) -> Logits {
        if is_wanted {
            Logits::Last
        } else {
            Logits::None
        }
    }

    pub fn are_wanted(self, is_last: bool) -> bool {
        self == Logits::All || (self == Logits::Last && is_last)
    }
}

pub struct Context {
    pub(super) raw: NonNull<sys::llama_context>,
    /// It is dropped after the context that uses it.
    _pool: ThreadPool,
    pub model: Rc<Model>,
    pub shape: Shape,
    pub flash: bool,
    pub n_ctx: u32,
    pub n_batch: u32,
    pub n_ubatch: u32,
    pub threads: u32,
    pub batch_threads: u32,
    vocabulary_size: usize,
}

impl Context {
    pub fn new(model: &Rc<Model>, settings: &Settings, shape: &Shape) -> Result<Context> {
        Context::with(model, settings, shape, parameters(model, settings, shape)?)
    }

    /// `params` are those for the shape, with what a draft or its target changes in them.
    pub fn with(
        model: &Rc<Model>,
        settings: &Settings,
        shape: &Shape,
        params: sys::llama_context_params,
    ) -> Result<Context> {
        let total = params.n_ctx;

        let pool = ThreadPool::new(params.n_threads)?;
        // SAFETY: the model is loaded, and the context holds it from here on.
        let (raw, log) =
            log::during(|| unsafe { sys::llama_init_from_model(model.raw.as_ptr(), params) });
        let reason = log.reason();
        let remedy = if reason.contains("alloc") {
            "lower -c, --parallel or -ngl"
        } else {
            "change -fa, -ctk or -ctv"
        };

        let raw = NonNull::new(raw).ok_or_else(|| {
            anyhow!("a context of {total} tokens cannot be made: {reason}; {remedy}")
        })?;
        let flash = match log.after("flash_attn            =").next() {
            Some("auto") => log
                .after("Flash Attention ")
                .any(|rest| rest.starts_with("enabled")),
            said => said == Some("enabled"),
        };

        let at = raw.as_ptr();
        // SAFETY: the context has just been made, and the pool is freed only after it.
        let context = unsafe {
            sys::llama_attach_threadpool(at, pool.raw, null_mut());
            Context {
                raw,
                _pool: pool,
                model: model.clone(),
                shape: *shape,
                flash,
                n_ctx: sys::llama_n_ctx(at),
                n_batch: sys::llama_n_batch(at).min(settings.batch_size),
                n_ubatch: sys::llama_n_ubatch(at),
                threads: sys::llama_n_threads(at) as u32,
                batch_threads: sys::llama_n_threads_batch(at) as u32,
                vocabulary_size: Vocab::of(model.clone()).size() as usize,
            }
        };

        ensure!(
            !context.cache().is_null(),
            "this is an encoder model, which cannot generate text; use a chat or base model"
        );
        Ok(context)
    }

    /// The same sequences in a context with more cells. The old one is freed first, so that only the copy in
    /// between takes memory beside the new one.
    pub fn grown(self, settings: &Settings, cells: u32) -> Result<Context> {
        // SAFETY: the context is alive, and the call only counts.
        let mut state = vec![0; unsafe { sys::llama_state_get_size(self.raw.as_ptr()) }];
        // SAFETY: the buffer is passed with its true length.
        let written = unsafe {
            sys::llama_state_get_data(self.raw.as_ptr(), state.as_mut_ptr(), state.len())
        };
        ensure!(written > 0, "llama.cpp could not save its cache");

        let model = self.model.clone();
        let shape = Shape {
            cells,
            ..self.shape
        };
        drop(self);

        let context = Context::new(&model, settings, &shape)?;
        // SAFETY: `written` bytes of the buffer are a state that this model has just saved.
        let (read, log) = log::during(|| unsafe {
            sys::llama_state_set_data(context.raw.as_ptr(), state.as_ptr(), written)
        });
        ensure!(
            read == written,
            "llama.cpp could not restore its cache: {}",
            log.reason()
        );
        Ok(context)
    }

    /// Uses this many of its threads from the next batch on.
    pub fn use_threads(&mut self, threads: u32) {
        let threads = threads.clamp(1, self.threads) as i32;
        // SAFETY: the pool has at least this many threads.
        unsafe { sys::llama_set_n_threads(self.raw.as_ptr(), threads, threads) }
    }

    fn cache(&self) -> sys::llama_memory_t {
        // SAFETY: the context is alive, and the call only returns a pointer.
        unsafe { sys::llama_get_memory(self.raw.as_ptr()) }
    }

    /// Starts the work; a GPU may still be at it when this returns.
    pub fn decode(&mut self, runs: &[Chunk]) -> Result<()> {
        let mut tokens: Vec<Token> = runs.iter().flat_map(|run| run.tokens).copied().collect();
        let mut positions: Vec<i32> = runs
            .iter()
            .flat_map(|run| (run.position..).take(run.tokens.len()))
            .map(|at| at as i32)
            .collect();
        let mut slots: Vec<i32> = runs
            .iter()
            .flat_map(|run| run.tokens.iter().map(|_| run.slot as i32))
            .collect();

        let mut wanted: Vec<i8> = runs
            .iter()
            .flat_map(|run| {
                (1..=run.tokens.len())
                    .map(|n| i8::from(run.logits.are_wanted(n == run.tokens.len())))
            })
            .collect();

        // llama.cpp aborts on a batch that is too large.
        ensure!(
            (1..=self.n_batch.max(self.shape.slots) as usize).contains(&tokens.len()),
            "a batch of {} tokens cannot be decoded",
            tokens.len()
        );
        let mut slot_lists: Vec<*mut i32> = slots.iter_mut().map(std::ptr::from_mut).collect();
        let mut ones = vec![1; tokens.len()];

        let batch = sys::llama_batch {
            n_tokens: tokens.len() as i32,
            token: tokens.as_mut_ptr(),
            embd: null_mut(),
            pos: positions.as_mut_ptr(),
            n_seq_id: ones.as_mut_ptr(),
            seq_id: slot_lists.as_mut_ptr(),
            logits: wanted.as_mut_ptr(),
        };

        // SAFETY: each list has one item for each token, and outlives the call, which checks ids and slots.
        match log::during(|| unsafe { sys::llama_decode(self.raw.as_ptr(), batch) }) {
            (0, _) => Ok(()),
            (1, _) => bail!(
                "llama.cpp found no room in its cache; try --cache-layout separate, or a lower --parallel"
            ),
            (status, log) => bail!(
                "llama.cpp could not decode (status {status}): {}",
                log.reason()
            ),
        }
    }

    /// Evaluates any number of tokens in one slot, with logits for the last.
    pub fn feed(&mut self, slot: u32, start: usize, tokens: &[Token]) -> Result<()> {
        let mut position = start;
        for chunk in tokens.chunks(self.n_batch as usize) {
            self.decode(&[Chunk {
                slot,
                position,
                tokens: chunk,
                logits: Logits::of_last(position + chunk.len() == start + tokens.len()),
            }])?;
            position += chunk.len();
        }

        Ok(())
    }

    pub fn synchronize(&mut self) {
        // SAFETY: the context is alive.
        unsafe { sys::llama_synchronize(self.raw.as_ptr()) }
    }

    /// The logits of a token of the last batch, by its index there; -1 is the last that has any.
    pub fn logits(&self, index: i32) -> Result<&[f32]> {
        // SAFETY: the context is alive, and an index that has no logits gives null.
        let row = unsafe { sys::llama_get_logits_ith(self.raw.as_ptr(), index) };
        ensure!(!row.is_null(), "llama.cpp gave no logits");

        // SAFETY: a row has a logit for each token, and stays until the next batch, which needs `&mut self`.
        Ok(unsafe { std::slice::from_raw_parts(row, self.vocabulary_size) })
    }

    /// llama.cpp indexes its tables by a slot, and does not always check it.
    fn sequence(&self, slot: u32) -> Result<i32> {
        ensure!(
            slot < self.shape.slots,
            "there is no slot {slot} in a context of {}",
            self.shape.slots
        );
        Ok(slot as i32)
    }

    /// Copies a whole sequence, which is the one move that is right on every kind of cache.
    pub fn fork(&mut self, from: u32, to: u32) -> Result<()> {
        let source = self.sequence(from)?;
        let target = self.sequence(to)?;
        // SAFETY: both slots exist, and the range is the whole sequence.
        unsafe { sys::llama_memory_seq_cp(self.cache(), source, target, -1, -1) };

        if self.shape.layout == CacheLayout::Unified && self.model.window() > 0 {
            // A window's cell is reused only while one sequence owns it, so shared cells would fill the cache.
            let window = self.save(from, WINDOW_ONLY)?;
            self.restore(to, &window, WINDOW_ONLY)?;
        }
        Ok(())
    }

    /// Keeps the first `length` tokens. Only a model that `rewinds` can keep some but not all.
    pub fn truncate(&mut self, slot: u32, length: usize) -> Result<()> {
        let sequence = self.sequence(slot)?;
        // SAFETY: the slot exists, and a range that the cache cannot drop is refused.
        let is_done =
            unsafe { sys::llama_memory_seq_rm(self.cache(), sequence, length as i32, -1) };
        ensure!(is_done, "this cache cannot be rewound");
        Ok(())
    }

    /// The last tokens that it can drop though its model cannot rewind, from snapshots of its recurrent state.
    pub fn snapshots(&self) -> usize {
        // SAFETY: the context is alive, and the call reads one number.
        unsafe { sys::llama_n_rs_seq(self.raw.as_ptr()) as usize }
    }

    pub fn clear(&mut self) {
        // SAFETY: the cache is alive, and was found not to be null when the context was made.
        unsafe { sys::llama_memory_clear(self.cache(), false) }
    }

    pub fn save(&mut self, slot: u32, flags: u32) -> Result<Vec<u8>> {
        let sequence = self.sequence(slot)?;
        // SAFETY: the slot exists, and the call only counts.
        let size = unsafe { sys::llama_state_seq_get_size_ext(self.raw.as_ptr(), sequence, flags) };

        let mut state = vec![0; size];
        // SAFETY: the slot exists, and the buffer is passed with its true length.
        unsafe {
            sys::llama_state_seq_get_data_ext(
                self.raw.as_ptr(),
                state.as_mut_ptr(),
                size,
                sequence,
                flags,
            )
        };
        Ok(state)
    }

    pub fn restore(&mut self, slot: u32, state: &[u8], flags: u32) -> Result<()> {
        let sequence = self.sequence(slot)?;
        // SAFETY: the slot exists, and llama.cpp reads no further than the length that it is given.
        let (read, log) = log::during(|| unsafe {
            sys::llama_state_seq_set_data_ext(
                self.raw.as_ptr(),
                state.as_ptr(),
                state.len(),
                sequence,
                flags,
            )
        });

        ensure!(
            read > 0,
            "llama.cpp could not restore a sequence: {}",
            log.reason()
        );
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is this value's own.
        unsafe { sys::llama_free(self.raw.as_ptr()) }
    }
}
