//! What a run was made with: build, machine, models and packs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Defaults, Device, JsonObject, Shard};
use crate::options::{EngineOptions, SamplingOptions, SpecType};

/// The version of the run folder's format.
pub const RUN_FORMAT: u32 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub created: String,
    /// The date that chat templates see.
    pub template_date: String,
    pub build: Build,
    pub machine: Machine,
    pub devices: Vec<Device>,
    pub scorer_version: u32,
    pub models: Vec<ModelRecord>,
    pub packs: Vec<PackRecord>,
    pub haystack_hash: Option<String>,
    pub prices: Option<Prices>,
    #[serde(default)]
    pub judge: Option<ModelRecord>,
    /// The model from which `kld` measures the others' divergence.
    #[serde(default)]
    pub base: Option<ModelRecord>,
    /// Its reference comes from an earlier run.
    #[serde(default)]
    pub takes_over_reference: bool,
    /// Of the prompts and the text that `kld` reads.
    #[serde(default)]
    pub text_hash: Option<String>,
    /// Of the documentation that `--reference-dir` names.
    #[serde(default)]
    pub reference_hash: Option<String>,
    /// None for a whole run.
    #[serde(default)]
    pub shard: Option<Shard>,
    #[serde(default = "Defaults::of_format_1")]
    pub defaults: Defaults,
    /// The name of the run whose replies this one only scores.
    #[serde(default)]
    pub replies_from: Option<String>,
    /// The candidates of `dyno choose` that their headers ruled out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ruled_out: Vec<RuledOut>,
}

impl Manifest {
    /// Whether times from the two runs can stand in one table as of one machine.
    pub fn has_hardware_and_engine_of(&self, other: &Manifest) -> bool {
        let engine = |own: &Manifest| Build {
            dyno: String::new(),
            unavailable: Vec::new(),
            ..own.build.clone()
        };
        let devices = |own: &Manifest| {
            Vec::from_iter(own.devices.iter().map(|device| Device {
                free_bytes: 0,
                ..device.clone()
            }))
        };
        self.machine == other.machine
            && engine(self) == engine(other)
            && devices(self) == devices(other)
    }
}

/// A model under one combination of engine settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuledOut {
    pub model: u32,
    pub combination: u32,
    pub axes: crate::options::SettingValues,
    pub reason: String,
    /// The share by which it misses.
    pub shortfall: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub dyno: String,
    pub llama_cpp: String,
    pub llama_commit: String,
    pub backends: Vec<String>,
    /// Those of them that give no device on this machine.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unavailable: Vec<Unavailable>,
    /// The vector instructions that llama.cpp was compiled to use.
    pub cpu_features: Vec<String>,
    /// An old shader compiler leaves out the shaders that make real GPUs fast.
    pub glslc: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unavailable {
    pub backend: String,
    pub reason: String,
}

impl std::fmt::Display for Unavailable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is not available: {}", self.backend, self.reason)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: String,
    pub cores: u32,
    pub memory_bytes: u64,
    pub os: String,
    pub arch: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelRecord {
    /// As the user named it.
    pub label: String,
    /// As it stood when the run began, so that a later edit of `models.toml` changes nothing.
    pub entry: ModelEntry,
    /// None when the model could not be had.
    pub identity: Option<Identity>,
    /// No work is planned for it, so it is not fetched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_left_out: bool,
    /// The file that each method of speculation drafts with. One that has none uses the model's own head.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub drafts: BTreeMap<SpecType, Option<Identity>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelEntry {
    pub source: Source,
    /// The text of a template that replaces the model's own.
    pub template: Option<String>,
    pub vars: JsonObject,
    pub sampling: SamplingOptions,
    pub engine: EngineOptions,
    /// Engine settings for one back end, by its name in lower case.
    pub backends: BTreeMap<String, EngineOptions>,
    pub effort: BTreeMap<String, EffortMapping>,
    /// Thinking marks that replace those of the template.
    #[serde(default)]
    pub marks: Option<Marks>,
}

impl ModelRecord {
    pub fn draft_for(&self, speculation: crate::options::Speculation) -> Option<&Identity> {
        self.drafts.get(&speculation.kind())?.as_ref()
    }
}

impl ModelEntry {
    pub fn of(source: Source) -> ModelEntry {
        ModelEntry {
            source,
            template: None,
            vars: JsonObject::new(),
            sampling: SamplingOptions::default(),
            engine: EngineOptions::default(),
            backends: BTreeMap::new(),
            effort: BTreeMap::new(),
            marks: None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Gguf(PathBuf),
    Safetensors {
        folder: PathBuf,
        quant: String,
    },
    Hub {
        repo: String,
        revision: String,
        quant: Option<String>,
    },
    Endpoint(Endpoint),
    /// Replies from a file.
    Saved,
}

impl Source {
    /// The model of saved replies that were given no name.
    pub const UNNAMED: &str = "saved";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: String,
    /// Empty until the server has been asked for its only model.
    pub model: String,
    /// The name of the environment variable; the key itself is never stored.
    pub api_key_env: Option<String>,
    pub concurrency: u32,
    pub timeout_seconds: f64,
    pub retries: u32,
    /// Added to every request. A field set to `"omit"` is left out instead.
    pub fields: JsonObject,
}

/// How a model marks its thinking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marks {
    /// Empty if a reply starts in its thinking, with no mark.
    pub open: String,
    pub close: String,
    /// Ends a header that `close` only begins.
    pub header_end: String,
    /// What the engine writes to end the thinking and start the answer.
    pub closer: String,
    /// Marks around the answer, which are no part of it.
    pub answer_open: String,
    pub answer_close: String,
}

/// What an effort level means for one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EffortMapping {
    pub budget: Option<u32>,
    /// Template variables, or an endpoint's request fields.
    pub values: JsonObject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    /// The first shard.
    pub path: PathBuf,
    /// SHA-256 of the file; for a split model, of its shards' hashes, one a line.
    pub weights_hash: String,
    pub template_hash: Option<String>,
    pub size_bytes: u64,
    pub architecture: String,
    pub trained_context: Option<u32>,
    /// Equal for the quantizations of one model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackRecord {
    pub name: String,
    pub version: String,
    pub hash: String,
    pub frozen: bool,
    /// The folder that it was copied from; None for a built-in pack.
    pub origin: Option<PathBuf>,
}

/// A versioned price table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prices {
    pub version: String,
    pub currency: String,
    /// For models without token prices.
    pub per_hour: Option<f64>,
    pub models: BTreeMap<String, TokenPrices>,
}

/// Per million tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TokenPrices {
    pub input: f64,
    pub cached_input: f64,
    pub output: f64,
}
