//! How a model is run, and where it really ran.

use serde::{Deserialize, Serialize};

use super::words;

words!(Flash { Auto = "auto", On = "on", Off = "off" });
words!(CacheLayout { Unified = "unified", Separate = "separate" });

/// What decides where the weights go. A change needs the model loaded again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offload {
    /// `auto`, `none`, or device names joined by `/`.
    pub device: String,
    /// Negative means all of them.
    pub n_gpu_layers: i32,
    pub n_cpu_moe: u32,
    pub split_mode: String,
    pub main_gpu: u32,
    pub tensor_split: String,
    pub override_tensor: String,
    pub load_mode: String,
    pub no_host: bool,
    pub repack: bool,
    /// Whether layers and experts that do not fit the GPUs go to the host. None leaves that to the job.
    pub fit: Option<bool>,
    /// The mebibytes to keep free on each GPU.
    pub fit_target: Option<u32>,
    /// The fewest tokens of context that fitting leaves room for.
    pub fit_ctx: Option<u32>,
}

impl Offload {
    /// The bytes to keep free on each GPU. The default is llama-server's.
    pub fn margin(&self) -> u64 {
        u64::from(self.fit_target.unwrap_or(1024)) << 20
    }

    /// The default is llama-server's.
    pub fn least_context(&self) -> u32 {
        self.fit_ctx.unwrap_or(4096)
    }

    /// Packs and needles fit a model unless told not to, as llama-server does.
    pub fn fits_replies(&self) -> bool {
        self.fit.unwrap_or(true)
    }

    /// Speed trials fit one only when asked, as llama-bench does.
    pub fn fits_trials(&self) -> bool {
        self.fit.unwrap_or(self.fit_target.is_some() || self.fit_ctx.is_some())
    }

    /// The same placement, with nothing said about fitting.
    pub fn unfitted(&self) -> Offload {
        Offload { fit: None, fit_target: None, fit_ctx: None, ..self.clone() }
    }

    /// Whether it already says which layers or tensors go where. Fitting leaves such a placement alone.
    pub fn is_explicit(&self) -> bool {
        self.n_gpu_layers >= 0
            || self.n_cpu_moe > 0
            || !self.tensor_split.is_empty()
            || !self.override_tensor.is_empty()
            || ["row", "tensor"].contains(&self.split_mode.as_str())
    }
}

impl Default for Offload {
    fn default() -> Self {
        Offload {
            device: "auto".into(),
            n_gpu_layers: -1,
            n_cpu_moe: 0,
            split_mode: "layer".into(),
            main_gpu: 0,
            tensor_split: String::new(),
            override_tensor: String::new(),
            load_mode: "auto".into(),
            no_host: false,
            repack: true,
            fit: None,
            fit_target: None,
            fit_ctx: None,
        }
    }
}

/// The engine's settings. The defaults are those of llama.cpp's own tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    #[serde(flatten)]
    pub offload: Offload,
    pub threads: u32,
    pub ctx_size: Option<u32>,
    pub batch_size: u32,
    pub ubatch_size: u32,
    pub flash_attn: Flash,
    pub cache_type_k: String,
    pub cache_type_v: String,
    pub no_kv_offload: bool,
    pub no_op_offload: bool,
    pub cache_layout: Option<CacheLayout>,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            offload: Offload::default(),
            threads: 1,
            ctx_size: None,
            batch_size: 2048,
            ubatch_size: 512,
            flash_attn: Flash::Auto,
            cache_type_k: "f16".into(),
            cache_type_v: "f16".into(),
            no_kv_offload: false,
            no_op_offload: false,
            cache_layout: None,
        }
    }
}

/// How requests may share work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sharing {
    pub parallel: Option<u32>,
    pub no_reuse: bool,
    pub exact: bool,
}

impl Sharing {
    /// Whether replies must be those of the reference mode.
    pub fn is_exact(&self) -> bool {
        self.exact || (self.no_reuse && self.parallel == Some(1))
    }
}

words!(DeviceKind { Cpu = "cpu", Gpu = "gpu", Integrated = "integrated" });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub description: String,
    pub backend: String,
    pub kind: DeviceKind,
    pub driver: Option<String>,
    pub driver_version: Option<String>,
    pub memory_bytes: u64,
    pub free_bytes: u64,
}

/// Where a loaded model really runs, read back from llama.cpp.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub device: String,
    pub backend: String,
    pub device_description: String,
    pub driver: Option<String>,
    pub driver_version: Option<String>,
    pub layers_offloaded: u32,
    pub layers_total: u32,
}

/// The settings with which replies were really generated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effective {
    #[serde(flatten)]
    pub placement: Placement,
    pub n_threads: u32,
    pub n_threads_batch: u32,
    pub n_ctx: u32,
    pub n_batch: u32,
    pub n_ubatch: u32,
    pub flash_attn: bool,
    pub type_k: String,
    pub type_v: String,
    pub cache_layout: CacheLayout,
    /// The most sequences that were decoded together.
    pub parallel: u32,
    pub reuse: bool,
    /// Whether replies are bit for bit those of the reference mode.
    pub exact: bool,
}
