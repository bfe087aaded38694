//! Has llama.cpp fit a model's layers and experts to the GPUs, as llama-server does.

use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Result, ensure};
use llama_cpp_sys_2 as sys;

use super::log::{self, owned};
use super::model::{Load, Model, Parameters, c_path};
use super::shape::{self, Shape};
use crate::options::{Offload, Settings};
use crate::text::join;

/// A placement that leaves each GPU its margin beside a context of this shape, spelt as the flags would spell it.
pub fn fitted(path: &Path, outline: &Model, settings: &Settings, shape: &Shape) -> Result<Offload> {
    let asked = settings.offload.unfitted();
    let mut model = Parameters::of(&asked, Load::Weights)?;
    let mut context = shape::parameters(outline, settings, shape)?;
    let path = c_path(path)?;

    // SAFETY: the call takes nothing, and returns a number.
    let most_devices = unsafe { sys::llama_max_devices() };
    // SAFETY: this call too only returns a constant.
    let most_rules = unsafe { sys::llama_max_tensor_buft_overrides() };
    let mut shares = vec![0.0; most_devices];
    let mut margins = vec![settings.offload.margin() as usize; most_devices];

    let mut rules = vec![
        sys::llama_model_tensor_buft_override {
            pattern: null(),
            buft: null_mut()
        };
        most_rules
    ];

    // SAFETY: each buffer has the size that llama.cpp asks for, and outlives the call.
    let (status, _) = log::during(|| unsafe {
        sys::llama_rs_fit_params(
            path.as_ptr(),
            &mut model.raw,
            &mut context,
            shares.as_mut_ptr(),
            rules.as_mut_ptr(),
            margins.as_mut_ptr(),
            shape.cells,
            null(),
            sys::GGML_LOG_LEVEL_ERROR,
        )
    });

    ensure!(
        status == 0,
        "llama.cpp could not fit the model to the GPUs; place it with -ngl or -ncmoe, or see why with --verbose"
    );

    let spell = |rule: &sys::llama_model_tensor_buft_override| {
        // SAFETY: llama.cpp keeps the patterns that it makes for as long as the process lives.
        let pattern = unsafe { owned(rule.pattern) };
        // SAFETY: the buffer type is one of the registry's, whose names are static strings.
        let buffer = unsafe { owned(sys::ggml_backend_buft_name(rule.buft)) };
        format!("{pattern}={buffer}")
    };
    let is_split = shares.iter().any(|&share| share > 0.0);

    Ok(Offload {
        n_gpu_layers: model.raw.n_gpu_layers,
        tensor_split: if is_split {
            join(&shares[..outline.gpus.len()], "/")
        } else {
            String::new()
        },
        override_tensor: join(
            rules
                .iter()
                .take_while(|rule| !rule.pattern.is_null())
                .map(spell),
            ";",
        ),
        ..asked
    })
}
