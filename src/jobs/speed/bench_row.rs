//! A speed row: llama-bench's fields, in its order and with its meanings, and then dyno's own.

use serde::Serialize;

use crate::jobs::RowStart;
use crate::options::EngineOptions;

/// An optional field is one that a failed test lacks, or that is not read from llama-bench's files.
#[derive(Clone, Default, Serialize)]
pub struct BenchRow {
    pub build_commit: String,
    pub build_number: Option<u32>,
    pub cpu_info: String,
    pub gpu_info: Option<String>,
    pub backends: Option<String>,
    pub model_filename: String,
    pub model_type: Option<String>,
    pub model_size: Option<u64>,
    pub model_n_params: Option<u64>,
    pub n_batch: u32,
    pub n_ubatch: u32,
    pub n_threads: u32,
    pub cpu_mask: Option<&'static str>,
    pub cpu_strict: Option<bool>,
    pub poll: Option<u32>,
    pub type_k: String,
    pub type_v: String,
    pub n_gpu_layers: i32,
    pub n_cpu_moe: u32,
    pub split_mode: String,
    pub main_gpu: u32,
    pub no_kv_offload: bool,
    /// -1 is automatic.
    pub flash_attn: i8,
    pub devices: Option<String>,
    pub tensor_split: Option<String>,
    pub tensor_buft_overrides: Option<String>,
    pub load_mode: Option<String>,
    pub lazy_mode: Option<&'static str>,
    pub embeddings: Option<bool>,
    pub no_op_offload: u8,
    pub no_host: Option<bool>,
    pub repack: Option<bool>,
    pub fit_target: Option<u64>,
    pub fit_min_ctx: Option<u32>,
    pub n_prompt: u32,
    pub n_gen: u32,
    pub n_depth: u32,
    pub test_time: String,
    pub avg_ns: Option<u64>,
    pub stddev_ns: Option<u64>,
    pub avg_ts: Option<f64>,
    pub stddev_ts: Option<f64>,
}

impl BenchRow {
    pub const SQL_TABLE: &str = "llama_bench";

    /// A column's type in llama-bench's table, so that both tools can fill one database.
    pub fn sql_type(column: &str) -> &'static str {
        match column {
            "build_commit"
            | "cpu_info"
            | "gpu_info"
            | "backends"
            | "model_filename"
            | "model_type"
            | "cpu_mask"
            | "type_k"
            | "type_v"
            | "split_mode"
            | "devices"
            | "tensor_split"
            | "tensor_buft_overrides"
            | "load_mode"
            | "lazy_mode"
            | "test_time" => "TEXT",
            "avg_ts" | "stddev_ts" => "REAL",
            _ => "INTEGER",
        }
    }
}

#[derive(Default, Serialize)]
pub struct OwnFields<'a> {
    pub device: Option<&'a str>,
    pub backend: Option<&'a str>,
    pub device_description: Option<&'a str>,
    pub driver: Option<&'a str>,
    pub driver_version: Option<&'a str>,
    pub layers_offloaded: Option<u32>,
    pub layers_total: Option<u32>,
    pub test: String,
    pub n_streams: u32,
    pub samples_ns: Option<&'a [u64]>,
    pub samples_ts: Option<Vec<f64>>,
    pub ttft_ms: Option<f64>,
    pub load_ms: Option<f64>,
    pub peak_ram_bytes: Option<u64>,
    pub peak_vram_bytes: Option<u64>,
    pub shared_memory: Option<bool>,
    pub cache_bytes: Option<u64>,
    pub prefill_tokens: Option<u32>,
    pub flash_attn_used: Option<bool>,
    pub noisy: Option<bool>,
    pub contended: Option<bool>,
    pub discarded_attempts: Option<u32>,
    pub logits_noise: Option<f64>,
    pub logits_kl: Option<f64>,
    pub diverges: Option<bool>,
    pub overridden: EngineOptions,
    pub llama_cpp: &'a str,
    pub cpu_features: Option<String>,
    pub bytes_per_token: Option<u64>,
    pub bandwidth_gbs: Option<f64>,
    pub served: bool,
    pub reason: Option<&'a str>,
}

#[derive(Serialize)]
pub struct SpeedRow<'a> {
    #[serde(flatten)]
    pub bench: BenchRow,
    #[serde(flatten)]
    pub start: RowStart<'a>,
    #[serde(flatten)]
    pub own: OwnFields<'a>,
}
