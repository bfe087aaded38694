//! The options of the kld job.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use merge::Merge;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::options::{
    Axis, DeviceRequest, Devices, EngineOptions, FilePath, Item, OptionSet, ReuseOptions, Text,
    Whole, with_default,
};
use crate::plan::PlannedJob;

/// llama-perplexity's, which published figures use.
const USUAL_CHUNK: u32 = 512;

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Divergence")]
pub struct KldOptions {
    /// The model that the others are compared with, such as the F16
    #[arg(long, value_name = "MODEL")]
    pub base: Option<Text>,

    /// Where the base runs [default: -dev, if that has one value]
    #[arg(long, value_name = "DEVICES")]
    pub base_device: Option<Devices>,

    /// Plain text to read, as llama-perplexity does
    #[arg(long, value_name = "FILE")]
    pub text: Option<FilePath>,

    #[arg(long, value_name = "TOKENS", value_delimiter = ',')]
    #[arg(help = with_default("The text is cut into chunks of this length", USUAL_CHUNK))]
    pub chunk: Option<Axis<Whole<8, { 1 << 24 }>>>,

    /// Read only the first so many chunks
    #[arg(long, value_name = "COUNT")]
    pub chunks: Option<Whole<1, { 1 << 24 }>>,
}

impl OptionSet for KldOptions {
    fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        self.text
            .iter_mut()
            .map(|path| ("text", &mut path.0))
            .collect()
    }

    fn models(&mut self) -> Vec<&mut String> {
        self.base.iter_mut().map(|label| &mut label.0).collect()
    }
}

fn unless_varied<T: Item>(axis: Option<Axis<T>>) -> Option<Axis<T>> {
    axis.filter(|axis| !axis.varies())
}

impl KldOptions {
    /// As in llama-perplexity, `-c` gives the length where nothing else does.
    pub fn chunk_lengths(&self, engine: &EngineOptions) -> Vec<u32> {
        match (&self.chunk, unless_varied(engine.ctx_size.clone())) {
            (Some(lengths), _) => lengths.iter().map(|length| length.get()).collect(),
            (None, Some(context)) if context.first().get() >= 8 => vec![context.first().get()],
            _ => vec![USUAL_CHUNK],
        }
    }

    /// The base must not share the damage that is being measured, so it takes no cache type or placement.
    pub fn engine_of_base(&self, planned: EngineOptions) -> EngineOptions {
        let own_device = self
            .base_device
            .clone()
            .map(DeviceRequest::These)
            .map(Axis::single);
        let common_device =
            unless_varied(planned.device).filter(|own| own.first() != DeviceRequest::EachInTurn);

        EngineOptions {
            device: own_device.or(common_device),
            threads: unless_varied(planned.threads),
            ctx_size: unless_varied(planned.ctx_size),
            batch_size: unless_varied(planned.batch_size),
            ubatch_size: unless_varied(planned.ubatch_size),
            flash_attn: unless_varied(planned.flash_attn),
            fit_target: unless_varied(planned.fit_target),
            ..EngineOptions::default()
        }
    }

    pub fn check(job: &PlannedJob) -> Result<()> {
        let own: KldOptions = job.options.get();
        let has_base = own.base.is_some() || job.options.get::<ReuseOptions>().from.is_some();

        ensure!(
            has_base || (own.text.is_some() && job.packs.is_empty()),
            "kld needs a model to compare with; name it with --base, or give only --text FILE for perplexity"
        );
        ensure!(
            own.text.is_some() || (own.chunk.is_none() && own.chunks.is_none()),
            "--chunk and --chunks cut up a text; add --text FILE, or use --limit for a sample of a pack"
        );
        Ok(())
    }
}
