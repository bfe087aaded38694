//! The shape of a context, and llama.cpp's parameters for one.

use anyhow::{Context, Result};
use llama_cpp_sys_2 as sys;

use super::model::Model;
use crate::options::{CacheLayout, CacheType, Flash, Settings};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// Tokens in the one cache, or in each sequence's own.
    pub cells: u32,
    pub slots: u32,
    pub layout: CacheLayout,
    pub flash: Flash,
    /// The tokens of a batch that are scored, beside the last of each slot.
    pub scored_rows: u32,
}

impl Shape {
    /// The cells of all the caches together, for a model with this sliding window.
    pub fn total_cells(&self, window: u32, ubatch_size: u32) -> u64 {
        let separate = self.layout == CacheLayout::Separate;
        // Each fork has its own copy of a sliding window, and llama.cpp caps that cache at the context's size.
        let windows = match window.min(self.cells) {
            window if window > 0 && !separate && self.slots > 1 => window
                .saturating_mul(self.slots)
                .saturating_add(ubatch_size)
                .min(1 << 30),
            _ => 1,
        };
        let caches = if separate { self.slots } else { 1 };
        u64::from(self.cells.max(windows).next_multiple_of(256)) * u64::from(caches)
    }

    pub fn of(settings: &Settings, cells: u32, slots: u32) -> Shape {
        Shape {
            cells,
            slots,
            layout: settings.cache_layout.unwrap_or(CacheLayout::Unified),
            flash: settings.flash_attn,
            scored_rows: 0,
        }
    }

    /// The most rows of logits that a batch gives.
    pub fn logit_rows(&self) -> u32 {
        self.slots + self.scored_rows
    }
}

fn ggml_type(cache: CacheType) -> sys::ggml_type {
    match cache {
        CacheType::F16 => sys::GGML_TYPE_F16,
        CacheType::Bf16 => sys::GGML_TYPE_BF16,
        CacheType::F32 => sys::GGML_TYPE_F32,
        CacheType::Q8_0 => sys::GGML_TYPE_Q8_0,
        CacheType::Q4_0 => sys::GGML_TYPE_Q4_0,
        CacheType::Q4_1 => sys::GGML_TYPE_Q4_1,
        CacheType::Q5_0 => sys::GGML_TYPE_Q5_0,
        CacheType::Q5_1 => sys::GGML_TYPE_Q5_1,
        CacheType::Iq4Nl => sys::GGML_TYPE_IQ4_NL,
    }
}

/// llama.cpp's parameters for a context.
pub fn parameters(
    model: &Model,
    settings: &Settings,
    shape: &Shape,
) -> Result<sys::llama_context_params> {
    let total = shape.total_cells(model.window(), settings.ubatch_size);

    // SAFETY: the call takes nothing, and returns plain data.
    let mut params = unsafe { sys::llama_context_default_params() };
    params.n_ctx = i32::try_from(total)
        .ok()
        .context("the context is too large; lower -c or --parallel")? as u32;
    params.n_batch = settings.batch_size.max(shape.slots);
    params.n_ubatch = settings.ubatch_size;
    params.n_seq_max = shape.slots;
    params.n_outputs_max = shape.logit_rows();
    params.kv_unified = shape.layout == CacheLayout::Unified;
    params.swa_full = false;
    params.n_threads = settings.threads as i32;
    params.n_threads_batch = settings.threads as i32;
    params.type_k = ggml_type(settings.cache_type_k);
    params.type_v = ggml_type(settings.cache_type_v);
    params.offload_kqv = !settings.no_kv_offload;
    params.op_offload = !settings.no_op_offload;
    params.no_perf = true;
    params.flash_attn_type = match shape.flash {
        Flash::Auto => sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
        Flash::On => sys::LLAMA_FLASH_ATTN_TYPE_ENABLED,
        Flash::Off => sys::LLAMA_FLASH_ATTN_TYPE_DISABLED,
    };
    Ok(params)
}

/// The mean size of a value in the K and V caches.
pub fn bytes_per_cached_value(settings: &Settings) -> f64 {
    // SAFETY: the type is one of ggml's own.
    let size =
        |kind| unsafe { sys::ggml_type_size(kind) as f64 / sys::ggml_blck_size(kind) as f64 };
    (size(ggml_type(settings.cache_type_k)) + size(ggml_type(settings.cache_type_v))) / 2.0
}
