//! The `[decoding]` table of a pack or a case.

use anyhow::Result;

use crate::input::Table;
use crate::options::{OptionSet, SamplingOptions, TrialOptions, take_options};

#[derive(Clone, Default)]
pub struct DecodingOptions {
    pub sampling: SamplingOptions,
    pub trials: TrialOptions,
}

impl DecodingOptions {
    pub(super) fn take(table: &mut Table) -> Result<Option<DecodingOptions>> {
        let Some(mut decoding) = table.table("decoding")? else {
            return Ok(None);
        };
        let sampling = take_options(&mut decoding)?;
        let trials = take_options(&mut decoding)?;
        decoding.finish()?;
        Ok(Some(DecodingOptions { sampling, trials }))
    }

    /// These options, with `lower` where they are silent.
    pub fn over(self, lower: &DecodingOptions) -> DecodingOptions {
        DecodingOptions {
            sampling: self.sampling.over(&lower.sampling),
            trials: self.trials.over(&lower.trials),
        }
    }
}
