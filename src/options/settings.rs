//! How the engine runs a model, with one value for each setting.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};
use serde::{Deserialize, Serialize, Serializer};

use super::setting_values::SettingValues;
use super::value::{Switch, Text};
use super::written::deserialize_from_text;
use crate::words::words;

words!(CacheLayout { Unified = "unified", Separate = "separate" });

words!(SplitMode { None = "none", Layer = "layer", Row = "row", Tensor = "tensor" });

words!(LoadMode {
    Auto = "auto",
    None = "none",
    Mmap = "mmap",
    Mlock = "mlock",
    MmapAndMlock = "mmap+mlock",
    Direct = "dio",
});

words!(CacheType {
    F16 = "f16",
    Bf16 = "bf16",
    F32 = "f32",
    Q8_0 = "q8_0",
    Q4_0 = "q4_0",
    Q4_1 = "q4_1",
    Q5_0 = "q5_0",
    Q5_1 = "q5_1",
    Iq4Nl = "iq4_nl",
});

impl CacheType {
    pub fn is_quantized(self) -> bool {
        !matches!(self, CacheType::F16 | CacheType::Bf16 | CacheType::F32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Flash {
    Auto,
    On,
    Off,
}

/// llama-bench also writes these as -1, 1 and 0.
impl FromStr for Flash {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(Switch(true)) => Ok(Flash::On),
            Ok(Switch(false)) => Ok(Flash::Off),
            Err(_) if ["auto", "-1"].contains(&text.trim()) => Ok(Flash::Auto),
            Err(_) => bail!("`{text}` is not on, off or auto"),
        }
    }
}

impl fmt::Display for Flash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Flash::Auto => "auto",
            Flash::On => "on",
            Flash::Off => "off",
        })
    }
}

/// The devices that hold one model.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Devices {
    /// Every GPU that there is.
    Auto,
    Cpu,
    Gpus(Vec<String>),
}

impl FromStr for Devices {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.parse::<Text>()?.0.to_lowercase().as_str() {
            "auto" => Devices::Auto,
            "none" | "cpu" => Devices::Cpu,
            _ => Devices::Gpus(text.split('/').map(str::to_owned).collect()),
        })
    }
}

/// As llama.cpp spells it.
impl fmt::Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Devices::Auto => f.write_str("auto"),
            Devices::Cpu => f.write_str("none"),
            Devices::Gpus(names) => f.write_str(&names.join("/")),
        }
    }
}

impl Serialize for Devices {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

deserialize_from_text!(Flash, Devices);

/// What decides where the weights go. A change needs the model loaded again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offload {
    pub device: Devices,
    /// Negative means all of them.
    pub n_gpu_layers: i32,
    pub n_cpu_moe: u32,
    pub split_mode: SplitMode,
    pub main_gpu: u32,
    pub tensor_split: String,
    pub override_tensor: String,
    pub load_mode: LoadMode,
    pub no_host: bool,
    pub repack: bool,
    /// Whether layers and experts that do not fit the GPUs go to the host. None leaves that to the job.
    pub fit: Option<bool>,
    /// The mebibytes to keep free on each GPU.
    pub fit_target: Option<u32>,
    /// The fewest tokens of context that fitting leaves room for.
    pub fit_ctx: Option<u32>,
    /// The layers that predict further tokens are loaded too. The worker sets it, from the method of speculation.
    #[serde(skip)]
    pub with_mtp_head: bool,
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
        self.fit
            .unwrap_or(self.fit_target.is_some() || self.fit_ctx.is_some())
    }

    /// The same placement, with nothing said about fitting.
    pub fn unfitted(&self) -> Offload {
        Offload {
            fit: None,
            fit_target: None,
            fit_ctx: None,
            ..self.clone()
        }
    }

    /// Whether it already says which layers or tensors go where. Fitting leaves such a placement alone.
    pub fn is_explicit(&self) -> bool {
        self.n_gpu_layers >= 0
            || self.n_cpu_moe > 0
            || !self.tensor_split.is_empty()
            || !self.override_tensor.is_empty()
            || matches!(self.split_mode, SplitMode::Row | SplitMode::Tensor)
    }
}

impl Default for Offload {
    fn default() -> Self {
        Offload {
            device: Devices::Auto,
            n_gpu_layers: -1,
            n_cpu_moe: 0,
            split_mode: SplitMode::Layer,
            main_gpu: 0,
            tensor_split: String::new(),
            override_tensor: String::new(),
            load_mode: LoadMode::Auto,
            no_host: false,
            repack: true,
            fit: None,
            fit_target: None,
            fit_ctx: None,
            with_mtp_head: false,
        }
    }
}

/// The engine settings that can change a reply, beside the device and the layers on it.
pub const REPLY_SETTINGS: [&str; 16] = [
    "spec_type",
    "spec_draft_n_max",
    "flash_attn",
    "cache_type_k",
    "cache_type_v",
    "cache_layout",
    "batch_size",
    "ubatch_size",
    "repack",
    "n_cpu_moe",
    "override_tensor",
    "split_mode",
    "tensor_split",
    "main_gpu",
    "no_kv_offload",
    "no_op_offload",
];

/// Those of these settings that can change a reply, and are not at their defaults.
pub fn unusual_reply_settings(all: &SettingValues) -> SettingValues {
    let usual = SettingValues::of(&Settings::default());
    let mut unusual = all.clone();
    unusual.retain(|name, value| REPLY_SETTINGS.contains(&name) && usual.get(name) != Some(value));
    unusual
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
    pub cache_type_k: CacheType,
    pub cache_type_v: CacheType,
    pub no_kv_offload: bool,
    pub no_op_offload: bool,
    pub cache_layout: Option<CacheLayout>,
    #[serde(flatten)]
    pub speculation: super::Speculation,
}

impl Settings {
    /// llama.cpp reads a quantized V cache only through flash attention.
    pub fn quantized_values(&self) -> bool {
        self.cache_type_v.is_quantized()
    }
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
            cache_type_k: CacheType::F16,
            cache_type_v: CacheType::F16,
            no_kv_offload: false,
            no_op_offload: false,
            cache_layout: None,
            speculation: Default::default(),
        }
    }
}
