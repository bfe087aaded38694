//! llama.cpp's own drafting, for one target context.

use std::ffi::{CString, c_char, c_void};
use std::ptr::{NonNull, null_mut};

use anyhow::{Result, anyhow, ensure};
use llama_cpp_sys_2 as sys;

use crate::engine::context::{Chunk, Context};
use crate::engine::log::from_buffer;
use crate::engine::model::Model;
use crate::options::Speculation;
use crate::record::Token;

const FAILED: &str = "llama.cpp could not draft; see why with --verbose";

unsafe extern "C" {
    fn dyno_longest_draft(kind: *const c_char, length: i32) -> i32;
    fn dyno_draft_snapshots(kind: *const c_char, length: i32) -> u32;
    fn dyno_can_draft_for(draft: *const sys::llama_model, target: *const sys::llama_model) -> bool;
    fn dyno_drafter_new(
        kind: *const c_char,
        length: i32,
        target: *mut sys::llama_context,
        draft: *mut sys::llama_context,
        slots: u32,
        reason: *mut c_char,
        room: usize,
    ) -> *mut c_void;
    fn dyno_drafter_free(drafter: *mut c_void);
    fn dyno_drafter_add(
        drafter: *mut c_void,
        token: Token,
        position: i32,
        slot: i32,
        has_logits: bool,
    );
    fn dyno_drafter_follow(drafter: *mut c_void) -> bool;
    fn dyno_drafter_begin(
        drafter: *mut c_void,
        slot: i32,
        prompt: *const Token,
        length: usize,
    ) -> bool;
    fn dyno_drafter_accept(drafter: *mut c_void, slot: i32, accepted: u16) -> bool;
    fn dyno_drafter_ask(
        drafter: *mut c_void,
        slot: i32,
        history: *const Token,
        length: usize,
        last: Token,
        most: i32,
    );
    fn dyno_drafter_draft(drafter: *mut c_void) -> bool;
    fn dyno_drafter_take(
        drafter: *const c_void,
        slot: i32,
        tokens: *mut Token,
        room: usize,
    ) -> usize;
}

pub fn can_draft_for(draft: &Model, target: &Model) -> bool {
    // SAFETY: both vocabularies are loaded, and the call only reads them.
    unsafe { dyno_can_draft_for(draft.raw.as_ptr(), target.raw.as_ptr()) }
}

/// A method as the helper takes it.
pub struct Method {
    name: CString,
    length: i32,
}

impl Method {
    pub fn of(speculation: Speculation) -> Result<Method> {
        Ok(Method {
            name: CString::new(speculation.kind().to_string())?,
            length: speculation.spec_draft_n_max.unwrap_or(0) as i32,
        })
    }

    pub fn longest_draft(&self) -> u32 {
        // SAFETY: the name outlives the call.
        unsafe { dyno_longest_draft(self.name.as_ptr(), self.length) }.max(0) as u32
    }

    /// The snapshots of a recurrent state that llama-server keeps for it.
    pub fn snapshots(&self) -> u32 {
        // SAFETY: the name outlives the call.
        unsafe { dyno_draft_snapshots(self.name.as_ptr(), self.length) }
    }
}

/// It must be dropped before the contexts that it was made with.
pub struct Drafter {
    raw: NonNull<c_void>,
    slots: u32,
}

impl Drafter {
    pub fn new(method: &Method, target: &Context, draft: Option<&Context>) -> Result<Drafter> {
        let slots = target.shape.slots;
        let draft = draft.map_or(null_mut(), |own| own.raw.as_ptr());
        let mut reason = [0; 256];

        // SAFETY: the contexts are alive and have this many slots, and the buffer's true size is given.
        let raw = unsafe {
            dyno_drafter_new(
                method.name.as_ptr(),
                method.length,
                target.raw.as_ptr(),
                draft,
                slots,
                reason.as_mut_ptr(),
                reason.len(),
            )
        };
        let refusal = || {
            anyhow!(
                "llama.cpp cannot draft with this model: {}",
                from_buffer(&reason)
            )
        };
        Ok(Drafter {
            raw: NonNull::new(raw).ok_or_else(refusal)?,
            slots,
        })
    }

    fn slot(&self, slot: u32) -> i32 {
        assert!(
            slot < self.slots,
            "the helper indexes its lists by the slot"
        );
        slot as i32
    }

    /// Comes after each batch of the target's.
    pub fn follow(&mut self, chunks: &[Chunk]) -> Result<()> {
        for chunk in chunks {
            for (index, &token) in chunk.tokens.iter().enumerate() {
                let has_logits = chunk.logits.are_wanted(index + 1 == chunk.tokens.len());
                let position = (chunk.position + index) as i32;
                // SAFETY: the drafter is alive, and the slot exists.
                unsafe {
                    dyno_drafter_add(
                        self.raw.as_ptr(),
                        token,
                        position,
                        self.slot(chunk.slot),
                        has_logits,
                    )
                };
            }
        }

        // SAFETY: the drafter and its contexts are alive.
        ensure!(unsafe { dyno_drafter_follow(self.raw.as_ptr()) }, FAILED);
        Ok(())
    }

    /// Comes once the slot holds its prompt.
    pub fn begin(&mut self, slot: u32, prompt: &[Token]) -> Result<()> {
        // SAFETY: the slot exists, and the prompt is passed with its true length.
        let worked = unsafe {
            dyno_drafter_begin(
                self.raw.as_ptr(),
                self.slot(slot),
                prompt.as_ptr(),
                prompt.len(),
            )
        };
        ensure!(worked, FAILED);
        Ok(())
    }

    /// The next [`Drafter::draft`] gives this slot at most `most` tokens, to follow `history` and then `last`.
    pub fn ask(&mut self, slot: u32, history: &[Token], last: Token, most: usize) {
        // SAFETY: the slot exists, and the history is passed with its true length.
        unsafe {
            dyno_drafter_ask(
                self.raw.as_ptr(),
                self.slot(slot),
                history.as_ptr(),
                history.len(),
                last,
                most as i32,
            )
        }
    }

    pub fn draft(&mut self) -> Result<()> {
        // SAFETY: the drafter and its contexts are alive.
        ensure!(unsafe { dyno_drafter_draft(self.raw.as_ptr()) }, FAILED);
        Ok(())
    }

    pub fn drafted(&self, slot: u32, most: usize) -> Vec<Token> {
        let mut tokens = vec![0; most];
        // SAFETY: the slot exists, and the buffer is passed with its true length.
        let length = unsafe {
            dyno_drafter_take(
                self.raw.as_ptr(),
                self.slot(slot),
                tokens.as_mut_ptr(),
                most,
            )
        };
        tokens.truncate(length);
        tokens
    }

    pub fn accept(&mut self, slot: u32, tokens: usize) -> Result<()> {
        // SAFETY: the slot exists, and has just had a draft of at least this many tokens.
        let worked =
            unsafe { dyno_drafter_accept(self.raw.as_ptr(), self.slot(slot), tokens as u16) };
        ensure!(worked, FAILED);
        Ok(())
    }
}

impl Drop for Drafter {
    fn drop(&mut self) {
        // SAFETY: the drafter has one owner.
        unsafe { dyno_drafter_free(self.raw.as_ptr()) }
    }
}
