//! What a throughput trial observed.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Head, Placement};
use crate::options::{CacheLayout, EngineOptions, Offload, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Test {
    pub n_prompt: u32,
    pub n_gen: u32,
    pub n_depth: u32,
    pub n_streams: u32,
}

impl Test {
    /// Tokens a second in each repetition, over all streams. The depth is left out.
    pub fn rates(&self, samples_ns: &[u64]) -> Vec<f64> {
        let tokens = (f64::from(self.n_prompt) + f64::from(self.n_gen)) * f64::from(self.n_streams);
        samples_ns
            .iter()
            .map(|&sample| tokens * 1e9 / sample as f64)
            .collect()
    }

    /// The tokens that its cache must hold; with separate caches, each of them.
    pub fn cells(&self, settings: &Settings) -> u32 {
        let sharers = if settings.cache_layout == Some(CacheLayout::Separate) {
            1
        } else {
            self.n_streams
        };

        (self.n_depth
            + (self.n_prompt + self.n_gen)
                .saturating_mul(sharers)
                .min(1 << 30))
        .max(settings.ctx_size.unwrap_or(0))
    }
}

impl fmt::Display for Test {
    /// llama-bench's label, and the number of streams where there are several.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.n_prompt, self.n_gen) {
            (prompt, 0) => write!(f, "pp{prompt}")?,
            (0, generated) => write!(f, "tg{generated}")?,
            (prompt, generated) => write!(f, "pp{prompt}+tg{generated}")?,
        }

        if self.n_depth > 0 {
            write!(f, " @ d{}", self.n_depth)?;
        }
        if self.n_streams > 1 {
            write!(f, " x{}", self.n_streams)?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measurement {
    pub samples_ns: Vec<u64>,
    /// From the start of each repetition until the first logits were ready.
    pub first_token_ns: Vec<u64>,
    /// In each repetition, the time for which the worker's threads were ready and had no core, added up.
    /// Empty where that cannot be told.
    #[serde(default)]
    pub waited_ns: Vec<u64>,
    /// Earlier attempts and later ones, all contended or noisy, that this one was kept over.
    #[serde(default)]
    pub discarded_attempts: u32,
    /// Untimed tokens evaluated to reach the depth, beyond what earlier tests left.
    pub prefill_tokens: u32,
    pub load_ns: u64,
    pub peak_ram_bytes: Option<u64>,
    pub peak_vram_bytes: Option<u64>,
    pub shared_memory: bool,
    pub cache_bytes: u64,
    pub placement: Placement,
    /// Where the weights went, if they had to be fitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fitted: Option<Offload>,
    pub flash_attn_used: bool,
    pub model_type: String,
    pub model_size: u64,
    pub model_n_params: u64,
    /// What one generated token must read: its share of the weights, and its cache.
    #[serde(default)]
    pub token_bytes: Option<u64>,
    /// None for a test of the linked engine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served: Option<Served>,
}

/// What is known of a test through an endpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Served {
    /// The tokens in each repetition's time, by the server's counts.
    pub tokens: Vec<f64>,
    /// Its own rate for each repetition, if it gives one.
    pub server_rates: Vec<f64>,
    /// By its count, in the last repetition.
    pub prompt_tokens: u32,
}

/// A device's logits against the CPU's, on a fixed conversation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Agreement {
    /// Mean KL divergence in nats. None when the device gave logits that are not numbers.
    pub kl: Option<f64>,
    pub same_top_token: f64,
    /// The same divergence between two ways of computing on the CPU.
    #[serde(default)]
    pub noise: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpeedRecord {
    #[serde(flatten)]
    pub head: Head,
    pub test: Test,
    pub settings: Settings,
    /// Settings that `models.toml` gives this model on this back end alone.
    pub overridden: EngineOptions,
    pub test_time: String,
    pub result: Result<Measurement, String>,
    pub agreement: Option<Agreement>,
}
