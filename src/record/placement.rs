//! Devices, and where a model really ran.

use serde::{Deserialize, Serialize};

use crate::options::{CacheLayout, CacheType};
use crate::words::words;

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

impl Placement {
    /// The driver and its version, where they are known.
    pub fn driver_in_words(&self) -> String {
        crate::text::join(
            [&self.driver, &self.driver_version].into_iter().flatten(),
            " ",
        )
    }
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
    pub type_k: CacheType,
    pub type_v: CacheType,
    pub cache_layout: CacheLayout,
    /// The most sequences that were decoded together.
    pub parallel: u32,
    pub reuse: bool,
    /// Whether replies are bit for bit those of the reference mode.
    pub exact: bool,
}
