//! A loaded model, and where its layers went.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{NonNull, null, null_mut};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};
use llama_cpp_sys_2 as sys;

use super::devices;
use super::log::{self, Log, from_buffer};
use crate::options::Offload;
use crate::options::{Devices, LoadMode, SplitMode};
use crate::record::Device;
use crate::text::suggestion;

#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Vocabulary,
    /// Shapes and placement with no weights, for estimates.
    Outline,
    Weights,
}

pub struct Model {
    pub(super) raw: NonNull<sys::llama_model>,
    /// The GPUs that llama.cpp attached, whether or not they hold layers.
    pub gpus: Vec<Device>,
    pub layers_offloaded: u32,
    pub layers_total: u32,
}

pub fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// Pairs of tensor pattern and buffer type, from `-ot` and `-ncmoe`.
fn overrides(offload: &Offload) -> Result<Vec<(CString, sys::ggml_backend_buffer_type_t)>> {
    let types: Vec<_> = devices::handles()
        .map(|handle| handle.buffer_type())
        .collect();
    let experts = (0..offload.n_cpu_moe)
        .map(|layer| format!(r"blk\.{layer}\.ffn_(up|down|gate|gate_up)_(ch|)exps=CPU"));

    let rules = offload
        .override_tensor
        .split(';')
        .filter(|rule| !rule.is_empty())
        .map(str::to_owned)
        .chain(experts);

    let parse = |rule: String| {
        let (pattern, name) = rule.rsplit_once('=').context("-ot needs PATTERN=BUFFER")?;
        let known = || suggestion(name, types.iter().map(|(name, _)| name.as_str()));
        let (_, buffer) = types
            .iter()
            .find(|(other, _)| other == name)
            .with_context(|| format!("-ot: no buffer type `{name}`; {}", known()))?;
        Ok((CString::new(pattern)?, *buffer))
    };

    rules.map(parse).collect()
}

fn refusal(log: &Log) -> anyhow::Error {
    let reason = log.reason();
    if reason.contains("unknown model architecture") || reason.contains("unknown pre-tokenizer") {
        let version = devices::build().llama_cpp;
        anyhow!(
            "{reason}; the linked llama.cpp is {version}, so rebuild against a newer one (docs/building.md, \"A newer llama.cpp\")"
        )
    } else if reason.contains("alloc") {
        anyhow!(
            "the weights do not fit ({reason}); use --fit on, lower -ngl, or use a smaller quantization"
        )
    } else {
        anyhow!(
            "llama.cpp cannot load the model: {reason}; check that the file is a whole language model"
        )
    }
}

/// llama.cpp's parameters for a model, with the lists that they point to.
pub struct Parameters {
    /// Valid while the rest lives: the lists are on the heap, so they stay put when this moves.
    pub raw: sys::llama_model_params,
    _devices: Vec<sys::ggml_backend_dev_t>,
    _patterns: Vec<(CString, sys::ggml_backend_buffer_type_t)>,
    _rules: Vec<sys::llama_model_tensor_buft_override>,
    _shares: Vec<f32>,
}

impl Parameters {
    pub fn of(offload: &Offload, load: Load) -> Result<Parameters> {
        let mut chosen = Vec::new();
        if let Devices::Gpus(names) = &offload.device {
            for name in names {
                let handle = devices::named(name)
                    .with_context(|| format!("there is no device {name}; see `dyno doctor`"))?;
                chosen.push(handle.raw());
            }
        }

        chosen.push(null_mut());

        let patterns = overrides(offload)?;
        let rule = |(pattern, buft): &(CString, _)| sys::llama_model_tensor_buft_override {
            pattern: pattern.as_ptr(),
            buft: *buft,
        };
        let end = sys::llama_model_tensor_buft_override {
            pattern: null(),
            buft: null_mut(),
        };
        let rules: Vec<_> = patterns.iter().map(rule).chain([end]).collect();

        let mut shares: Vec<f32> = offload
            .tensor_split
            .split('/')
            .filter_map(|share| share.parse().ok())
            .collect();

        // SAFETY: the call takes nothing, and returns a number.
        shares.resize(unsafe { sys::llama_max_devices() }, 0.0);

        // SAFETY: the call takes nothing, and returns plain data.
        let mut raw = unsafe { sys::llama_model_default_params() };
        raw.devices = if offload.device == Devices::Auto {
            null_mut()
        } else {
            chosen.as_mut_ptr()
        };
        raw.tensor_buft_overrides = if patterns.is_empty() {
            null()
        } else {
            rules.as_ptr()
        };
        raw.tensor_split = shares.as_ptr();
        raw.n_gpu_layers = offload.n_gpu_layers;
        raw.main_gpu = offload.main_gpu as i32;

        raw.split_mode = match offload.split_mode {
            SplitMode::None => sys::LLAMA_SPLIT_MODE_NONE,
            SplitMode::Layer => sys::LLAMA_SPLIT_MODE_LAYER,
            SplitMode::Row => sys::LLAMA_SPLIT_MODE_ROW,
            SplitMode::Tensor => sys::LLAMA_SPLIT_MODE_TENSOR,
        };

        raw.load_mode = match offload.load_mode {
            _ if load == Load::Outline => sys::LLAMA_LOAD_MODE_NONE,
            LoadMode::Auto => sys::LLAMA_LOAD_MODE_AUTO,
            LoadMode::None => sys::LLAMA_LOAD_MODE_NONE,
            LoadMode::Mmap => sys::LLAMA_LOAD_MODE_MMAP,
            LoadMode::Mlock => sys::LLAMA_LOAD_MODE_MLOCK,
            LoadMode::MmapAndMlock => sys::LLAMA_LOAD_MODE_MMAP_MLOCK,
            LoadMode::Direct => sys::LLAMA_LOAD_MODE_DIRECT_IO,
        };

        raw.load_mtp = offload.with_mtp_head;
        raw.no_host = offload.no_host;
        raw.use_extra_bufts = offload.repack;
        raw.vocab_only = load == Load::Vocabulary;
        raw.no_alloc = load == Load::Outline;

        Ok(Parameters {
            raw,
            _devices: chosen,
            _patterns: patterns,
            _rules: rules,
            _shares: shares,
        })
    }
}

impl Model {
    pub fn load(path: &Path, offload: &Offload, load: Load) -> Result<Rc<Model>> {
        let parameters = Parameters::of(offload, load)?;
        let path = c_path(path)?;

        // SAFETY: everything that the parameters point to outlives the call, which copies what it keeps.
        let (raw, log) = log::during(|| unsafe {
            sys::llama_model_load_from_file(path.as_ptr(), parameters.raw)
        });
        let mut model = Model {
            raw: NonNull::new(raw).ok_or_else(|| refusal(&log))?,
            gpus: Vec::new(),
            layers_offloaded: 0,
            layers_total: 0,
        };

        if load == Load::Vocabulary {
            return Ok(Rc::new(model));
        }

        // SAFETY: the model has just been loaded, and the calls only read its header.
        let generates = unsafe {
            sys::llama_model_has_decoder(raw)
                && !sys::llama_model_has_encoder(raw)
                && !sys::llama_model_is_diffusion(raw)
        };

        // SAFETY: the model has just been loaded, and the call reads one number.
        let layers = unsafe { sys::llama_model_n_layer(raw) };
        ensure!(
            generates,
            "this is an encoder or diffusion model, which does not generate text token by token; use a decoder model"
        );
        let attached: Vec<&str> = log
            .after("using device ")
            .chain(log.after("- device "))
            .collect();

        if !attached.is_empty() {
            let named = |device: &Device| {
                attached.iter().any(|line| {
                    line.split(|c: char| !c.is_alphanumeric())
                        .any(|word| word == device.name)
                })
            };
            model.gpus = devices::list()
                .into_iter()
                .filter(|device| device.backend != "CPU" && named(device))
                .collect();
        }

        let counts = log.after(": offloaded ").find_map(|rest| {
            let (offloaded, total) = rest.split(' ').next()?.split_once('/')?;
            Some((offloaded.parse().ok()?, total.parse().ok()?))
        });

        // llama.cpp counts the output layer as one, and logs an offload even with no GPU attached.
        (model.layers_offloaded, model.layers_total) = counts
            .filter(|_| !model.gpus.is_empty())
            .unwrap_or((0, layers as u32 + 1));
        Ok(Rc::new(model))
    }

    /// Whether its cache can drop a tail. A window seems able to, but then gives wrong logits.
    pub fn rewinds(&self) -> bool {
        self.window() == 0 && !self.has_recurrent_state()
    }

    pub fn has_recurrent_state(&self) -> bool {
        let raw = self.raw.as_ptr();
        // SAFETY: the model is loaded.
        unsafe { sys::llama_model_is_recurrent(raw) || sys::llama_model_is_hybrid(raw) }
    }

    /// The tokens in a sliding window; 0 for a model that has none.
    pub fn window(&self) -> u32 {
        // SAFETY: the model is loaded.
        unsafe { sys::llama_model_n_swa(self.raw.as_ptr()) }.max(0) as u32
    }

    /// A text or a single number in the file's header, as text.
    pub fn metadata(&self, key: &str) -> Option<String> {
        let key = CString::new(key).ok()?;
        let mut text = [0; 128];

        // SAFETY: the model is loaded, and the buffer's true size is given.
        let length = unsafe {
            sys::llama_model_meta_val_str(
                self.raw.as_ptr(),
                key.as_ptr(),
                text.as_mut_ptr(),
                text.len(),
            )
        };

        (length >= 0).then(|| from_buffer(&text))
    }

    /// llama.cpp's description, the bytes of the tensors, and the number of parameters.
    pub fn summary(&self) -> (String, u64, u64) {
        let raw = self.raw.as_ptr();
        let mut text = [0; 128];

        // SAFETY: the model is loaded, and the buffer's true size is given.
        unsafe {
            sys::llama_model_desc(raw, text.as_mut_ptr(), text.len());
            (
                from_buffer(&text),
                sys::llama_model_size(raw),
                sys::llama_model_n_params(raw),
            )
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: contexts and vocabularies hold the model through an Rc, so none is left.
        unsafe { sys::llama_model_free(self.raw.as_ptr()) }
    }
}
