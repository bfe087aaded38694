//! Quantizing, and the sizes of ggml's types.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use llama_cpp_sys_2 as sys;

use super::{log, model::c_path};

/// Those that need no importance matrix.
const QUANTS: &[(&str, sys::llama_ftype)] = &[
    ("f32", sys::LLAMA_FTYPE_ALL_F32),
    ("f16", sys::LLAMA_FTYPE_MOSTLY_F16),
    ("bf16", sys::LLAMA_FTYPE_MOSTLY_BF16),
    ("q8_0", sys::LLAMA_FTYPE_MOSTLY_Q8_0),
    ("q6_k", sys::LLAMA_FTYPE_MOSTLY_Q6_K),
    ("q5_k_m", sys::LLAMA_FTYPE_MOSTLY_Q5_K_M),
    ("q5_k_s", sys::LLAMA_FTYPE_MOSTLY_Q5_K_S),
    ("q5_1", sys::LLAMA_FTYPE_MOSTLY_Q5_1),
    ("q5_0", sys::LLAMA_FTYPE_MOSTLY_Q5_0),
    ("q4_k_m", sys::LLAMA_FTYPE_MOSTLY_Q4_K_M),
    ("q4_k_s", sys::LLAMA_FTYPE_MOSTLY_Q4_K_S),
    ("q4_1", sys::LLAMA_FTYPE_MOSTLY_Q4_1),
    ("q4_0", sys::LLAMA_FTYPE_MOSTLY_Q4_0),
    ("iq4_nl", sys::LLAMA_FTYPE_MOSTLY_IQ4_NL),
    ("iq4_xs", sys::LLAMA_FTYPE_MOSTLY_IQ4_XS),
    ("q3_k_l", sys::LLAMA_FTYPE_MOSTLY_Q3_K_L),
    ("q3_k_m", sys::LLAMA_FTYPE_MOSTLY_Q3_K_M),
    ("q3_k_s", sys::LLAMA_FTYPE_MOSTLY_Q3_K_S),
    ("q2_k", sys::LLAMA_FTYPE_MOSTLY_Q2_K),
];

pub fn quant_names() -> impl Iterator<Item = &'static str> {
    QUANTS.iter().map(|(name, _)| *name)
}

/// None for a type that this llama.cpp does not know. It only reads a table, so the parent may call it.
pub fn tensor_bytes(kind: u32, elements: u64) -> Option<u64> {
    // SAFETY: the type is within the table.
    let (block, bytes) = (kind < sys::GGML_TYPE_COUNT)
        .then(|| unsafe { (sys::ggml_blck_size(kind), sys::ggml_type_size(kind)) })?;
    elements
        .checked_div(block as u64)?
        .checked_mul(bytes as u64)
}

pub fn quantize(from: &Path, to: &Path, quant: &str, threads: u32) -> Result<()> {
    let (_, kind) = QUANTS
        .iter()
        .find(|(name, _)| *name == quant)
        .with_context(|| format!("unknown quantization {quant}"))?;
    let from = c_path(from)?;
    let to = c_path(to)?;

    // SAFETY: the paths outlive the call.
    let (status, log) = log::during(|| unsafe {
        let mut params = sys::llama_model_quantize_default_params();
        params.ftype = *kind;
        params.nthread = threads as i32;
        params.max_buf_size = 256 << 20;
        sys::llama_model_quantize(from.as_ptr(), to.as_ptr(), &params)
    });

    ensure!(
        status == 0,
        "llama.cpp could not quantize to {quant}: {}; check the free disk space, or choose another type",
        log.reason()
    );
    Ok(())
}
