//! The engine's options. A list of values for any of them makes an axis.

use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use clap::Args;
use merge::Merge;
use serde::{Deserialize, Serialize, Serializer};
use serde_with::skip_serializing_none;

use super::axis::{Axis, Item};
use super::number::{SomeTokens, Tokens, Whole};
use super::set::{OptionSet, with_default};
use super::settings::{
    CacheLayout, CacheType, Devices, Flash, LoadMode, Offload, Settings, SplitMode,
};
use super::value::Switch;
use super::{SpecType, Speculation};

/// The order of the fields is part of the ids of stored results, so a new one goes last.
#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Engine (a comma list makes an axis)")]
pub struct EngineOptions {
    /// Devices joined by /, or auto, none (the CPU), or all (each in turn)
    #[arg(long, alias = "dev", value_name = "DEVICES", value_delimiter = ',')]
    pub device: Option<Axis<DeviceRequest>>,

    /// Layers on the GPU [default: all that fit]
    #[arg(
        long,
        alias = "ngl",
        value_name = "LAYERS",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    pub n_gpu_layers: Option<Axis<Whole<-1, { 1 << 20 }>>>,

    /// Layers whose experts stay on the CPU
    #[arg(long, alias = "ncmoe", value_name = "LAYERS", value_delimiter = ',')]
    pub n_cpu_moe: Option<Axis<Whole<0, 4096>>>,

    #[arg(long, alias = "sm", value_name = "MODE", value_delimiter = ',')]
    #[arg(help = with_default("How a model is split over GPUs: none, layer, row or tensor", Offload::default().split_mode))]
    pub split_mode: Option<Axis<SplitMode>>,

    /// The GPU that is used with -sm none
    #[arg(long, alias = "mg", value_name = "INDEX", value_delimiter = ',')]
    pub main_gpu: Option<Axis<Whole<0, 255>>>,

    /// Each GPU's share, such as 3/1
    #[arg(long, alias = "ts", value_name = "SHARES", value_delimiter = ',')]
    pub tensor_split: Option<Axis<TensorSplit>>,

    /// Put the tensors that match in that buffer type; join several rules with ;
    #[arg(
        long,
        alias = "ot",
        value_name = "PATTERN=BUFFER",
        value_delimiter = ','
    )]
    pub override_tensor: Option<Axis<TensorOverrides>>,

    #[arg(long, alias = "lm", value_name = "MODE", value_delimiter = ',')]
    #[arg(help = with_default("How weights are read: auto, none, mmap, mlock, mmap+mlock or dio", Offload::default().load_mode))]
    pub load_mode: Option<Axis<LoadMode>>,

    /// 1 is -lm mmap, and 0 is -lm none
    #[arg(long, alias = "mmp", value_name = "0|1", value_delimiter = ',')]
    pub mmap: Option<Axis<Switch>>,

    /// 1 bypasses the GPU's host buffers
    #[arg(long, value_name = "0|1", value_delimiter = ',')]
    pub no_host: Option<Axis<Switch>>,

    /// 0 keeps weights in their stored layout
    #[arg(long, value_name = "0|1", value_delimiter = ',')]
    pub repack: Option<Axis<Switch>>,

    /// Move layers and experts that do not fit the GPUs to the host [default: on; off for speed]
    #[arg(long, value_name = "on|off", value_delimiter = ',')]
    pub fit: Option<Axis<Switch>>,

    #[arg(long, alias = "fitt", value_name = "MIB", value_delimiter = ',')]
    #[arg(help = with_default("Memory to keep free on each GPU; turns --fit on for speed", Offload::default().margin() >> 20))]
    pub fit_target: Option<Axis<Whole<0, { 1 << 20 }>>>,

    #[arg(long, alias = "fitc", value_name = "TOKENS", value_delimiter = ',')]
    #[arg(help = with_default("The least context that fitting leaves room for; turns --fit on for speed", Offload::default().least_context()))]
    pub fit_ctx: Option<Axis<Tokens>>,

    /// Threads [default: the physical cores, without efficiency cores]
    #[arg(
        long,
        short = 't',
        alias = "n-threads",
        value_name = "COUNT",
        value_delimiter = ','
    )]
    pub threads: Option<Axis<Whole<1, 512>>>,

    /// The most tokens in one sequence [default: the trained context]
    #[arg(
        long,
        short = 'c',
        alias = "n-ctx",
        value_name = "TOKENS",
        value_delimiter = ','
    )]
    pub ctx_size: Option<Axis<Whole<0, { 1 << 30 }>>>,

    #[arg(
        long,
        short = 'b',
        alias = "n-batch",
        value_name = "TOKENS",
        value_delimiter = ','
    )]
    #[arg(help = with_default("Tokens in a batch", Settings::default().batch_size))]
    pub batch_size: Option<Axis<SomeTokens>>,

    #[arg(long, aliases = ["ub", "n-ubatch"], value_name = "TOKENS", value_delimiter = ',')]
    #[arg(help = with_default("Tokens in a micro-batch", Settings::default().ubatch_size))]
    pub ubatch_size: Option<Axis<SomeTokens>>,

    #[arg(long, aliases = ["ctk", "type-k"], value_name = "TYPE", value_delimiter = ',')]
    #[arg(help = with_default("The K cache's type, such as q8_0", Settings::default().cache_type_k))]
    pub cache_type_k: Option<Axis<CacheType>>,

    #[arg(long, aliases = ["ctv", "type-v"], value_name = "TYPE", value_delimiter = ',')]
    #[arg(help = with_default("The V cache's type", Settings::default().cache_type_v))]
    pub cache_type_v: Option<Axis<CacheType>>,

    #[arg(long, alias = "fa", value_name = "on|off|auto", value_delimiter = ',')]
    #[arg(help = with_default("Flash attention", Settings::default().flash_attn))]
    pub flash_attn: Option<Axis<Flash>>,

    /// 1 keeps the cache on the host
    #[arg(long, alias = "nkvo", value_name = "0|1", value_delimiter = ',')]
    pub no_kv_offload: Option<Axis<Switch>>,

    /// 1 keeps work on host tensors on the CPU
    #[arg(long, alias = "nopo", value_name = "0|1", value_delimiter = ',')]
    pub no_op_offload: Option<Axis<Switch>>,

    /// unified (one cache for all sequences) or separate [default: suits the work; unified for speed]
    #[arg(long, value_name = "LAYOUT", value_delimiter = ',')]
    pub cache_layout: Option<Axis<CacheLayout>>,

    /// Speculative decoding: none, draft-simple, draft-mtp, draft-eagle3, ngram-simple, ngram-mod and more
    #[arg(long, value_name = "METHODS", value_delimiter = ',')]
    pub spec_type: Option<Axis<SpecType>>,

    /// The draft model [default: the model's own MTP head, or a draft file beside it]
    #[arg(long, aliases = ["md", "spec-draft-model"], value_name = "MODEL")]
    pub model_draft: Option<super::Text>,

    /// The most tokens in a draft [default: llama.cpp's, for the method]
    #[arg(long, value_name = "TOKENS", value_delimiter = ',')]
    pub spec_draft_n_max: Option<Axis<Whole<1, 128>>>,
}

impl OptionSet for EngineOptions {
    fn models(&mut self) -> Vec<&mut String> {
        self.model_draft
            .iter_mut()
            .map(|label| &mut label.0)
            .collect()
    }
}

fn first<T: Item>(axis: &Option<Axis<T>>) -> Option<T> {
    axis.as_ref().map(Axis::first)
}

impl EngineOptions {
    /// The settings that the first value of each option gives.
    pub fn settings(&self) -> Result<Settings> {
        let usual = Settings::default();
        let switch = |axis, usual: bool| first::<Switch>(axis).map_or(usual, |switch| switch.0);

        Ok(Settings {
            offload: self.offload()?,
            threads: first(&self.threads).map_or(usual.threads, Whole::get),
            ctx_size: first(&self.ctx_size)
                .map(Whole::get)
                .filter(|&size| size > 0),
            batch_size: first(&self.batch_size).map_or(usual.batch_size, Whole::get),
            ubatch_size: first(&self.ubatch_size).map_or(usual.ubatch_size, Whole::get),
            flash_attn: first(&self.flash_attn).unwrap_or(usual.flash_attn),
            cache_type_k: first(&self.cache_type_k).unwrap_or(usual.cache_type_k),
            cache_type_v: first(&self.cache_type_v).unwrap_or(usual.cache_type_v),
            no_kv_offload: switch(&self.no_kv_offload, usual.no_kv_offload),
            no_op_offload: switch(&self.no_op_offload, usual.no_op_offload),
            cache_layout: first(&self.cache_layout),
            speculation: Speculation::new(
                self.spec_types()[0],
                first(&self.spec_draft_n_max).map(Whole::get),
            ),
        })
    }

    /// Never empty. A draft model alone means the method that suits it.
    pub fn spec_types(&self) -> Vec<SpecType> {
        let implied = self
            .model_draft
            .as_ref()
            .map(|label| SpecType::of_file(&label.0));
        self.spec_type
            .as_ref()
            .map_or(vec![implied.unwrap_or(SpecType::None)], |axis| {
                axis.to_vec()
            })
    }

    /// Whether any of its combinations drafts.
    pub fn speculates(&self) -> bool {
        self.spec_types() != [SpecType::None]
    }

    /// The same, with `none` first among the methods, for the others to be set against.
    pub fn with_baseline(self) -> EngineOptions {
        let kinds = indexmap::IndexSet::<_>::from_iter(
            [SpecType::None].into_iter().chain(self.spec_types()),
        );
        match self.speculates() {
            true => EngineOptions {
                spec_type: Axis::of(kinds),
                ..self
            },
            false => self,
        }
    }

    /// The devices of the first request, which must not be `all`.
    pub fn devices(&self) -> Devices {
        match first(&self.device) {
            Some(DeviceRequest::These(devices)) => devices,
            Some(DeviceRequest::EachInTurn) | None => Offload::default().device,
        }
    }

    fn offload(&self) -> Result<Offload> {
        let usual = Offload::default();
        let switch = |axis| first::<Switch>(axis).map(|switch| switch.0);

        ensure!(
            self.mmap.is_none() || self.load_mode.is_none(),
            "-mmp and -lm set the same thing; keep one"
        );
        let mapping =
            switch(&self.mmap).map(|maps| if maps { LoadMode::Mmap } else { LoadMode::None });

        Ok(Offload {
            device: self.devices(),
            n_gpu_layers: first(&self.n_gpu_layers)
                .map_or(usual.n_gpu_layers, |layers| layers.wide() as i32),
            n_cpu_moe: first(&self.n_cpu_moe).map_or(usual.n_cpu_moe, Whole::get),
            split_mode: first(&self.split_mode).unwrap_or(usual.split_mode),
            main_gpu: first(&self.main_gpu).map_or(usual.main_gpu, Whole::get),
            tensor_split: first(&self.tensor_split).map_or(usual.tensor_split, |split| split.0),
            override_tensor: first(&self.override_tensor)
                .map_or(usual.override_tensor, |rules| rules.0),
            load_mode: mapping
                .or(first(&self.load_mode))
                .unwrap_or(usual.load_mode),
            no_host: switch(&self.no_host).unwrap_or(usual.no_host),
            repack: switch(&self.repack).unwrap_or(usual.repack),
            fit: switch(&self.fit),
            fit_target: first(&self.fit_target).map(Whole::get),
            fit_ctx: first(&self.fit_ctx).map(Whole::get),
            with_mtp_head: false,
        })
    }

    /// Only the options that hold whatever devices a machine has, with the model on the CPU.
    pub fn on_the_cpu(self) -> EngineOptions {
        EngineOptions {
            device: Some(Axis::single(DeviceRequest::These(Devices::Cpu))),
            load_mode: self.load_mode,
            repack: self.repack,
            threads: self.threads,
            ctx_size: self.ctx_size,
            batch_size: self.batch_size,
            ubatch_size: self.ubatch_size,
            cache_type_k: self.cache_type_k,
            cache_type_v: self.cache_type_v,
            flash_attn: self.flash_attn,
            cache_layout: self.cache_layout,
            ..EngineOptions::default()
        }
    }
}

impl Item for CacheLayout {}
impl Item for CacheType {}
impl Item for Flash {}
impl Item for LoadMode {}
impl Item for SplitMode {}

/// One value of `-dev`.
#[derive(Clone, Debug, PartialEq)]
pub enum DeviceRequest {
    /// `all`: the CPU, and then each GPU alone.
    EachInTurn,
    These(Devices),
}

impl FromStr for DeviceRequest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(DeviceRequest::EachInTurn);
        }
        text.parse().map(DeviceRequest::These)
    }
}

impl Serialize for DeviceRequest {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            DeviceRequest::EachInTurn => out.serialize_str("all"),
            DeviceRequest::These(devices) => devices.serialize(out),
        }
    }
}

impl Item for DeviceRequest {}

/// Numbers joined by `/`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TensorSplit(String);

impl FromStr for TensorSplit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_share = |share: &str| {
            share
                .parse::<f32>()
                .is_ok_and(|share| share >= 0.0 && share.is_finite())
        };
        ensure!(
            text.split(['/', ';']).all(is_share),
            "`{text}` is not a split, such as 3/1"
        );
        Ok(TensorSplit(text.replace(';', "/")))
    }
}

impl Item for TensorSplit {}

/// Rules of the form `pattern=buffer`, joined by `;`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TensorOverrides(String);

impl FromStr for TensorOverrides {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(
            text.split(';').all(|rule| rule.contains('=')),
            "`{text}` is not PATTERN=BUFFER, such as exps=CPU"
        );
        Ok(TensorOverrides(text.to_owned()))
    }
}

impl Item for TensorOverrides {}
