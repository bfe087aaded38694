//! The options of the job that runs packs, in the sets that different commands take.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use merge::Merge;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::likelihood::LikelihoodWay;
use crate::folder::Setup;
use crate::options::{Axis, FilePath, OptionSet, Share, Switch, Text, Whole, with_default};
use crate::pack::Split;
use crate::plan::prices;
use crate::record::{Help, Prices};

const USUAL_MARGIN: f64 = 0.05;

/// How the cases are asked.
#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Packs")]
pub struct PackOptions {
    /// Prompt variants, or all [default: the pack's first]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub variant: Option<Axis<Text>>,

    /// Decode under the check's JSON schema; --constrain=off,on compares
    #[arg(long, value_name = "0|1", value_delimiter = ',')]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    pub constrain: Option<Axis<Switch>>,

    /// Score options by their probability: on, off, letters, raw-letters or continuations
    #[arg(long, value_name = "WAYS", value_delimiter = ',')]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "on")]
    pub likelihood: Option<Axis<LikelihoodWay>>,

    /// Reference material: none, tools, forced or prepend [default: none]
    #[arg(long, value_name = "WAYS", value_delimiter = ',')]
    pub reference: Option<Axis<Help>>,

    /// Documentation for packs that have no reference of their own
    #[arg(long, value_name = "DIR")]
    pub reference_dir: Option<FilePath>,

    /// The model that marks rubrics; it is loaded after the others
    #[arg(long, value_name = "MODEL")]
    pub judge: Option<Text>,
}

impl OptionSet for PackOptions {
    fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        self.reference_dir
            .iter_mut()
            .map(|path| ("reference_dir", &mut path.0))
            .collect()
    }

    fn models(&mut self) -> Vec<&mut String> {
        self.judge.iter_mut().map(|label| &mut label.0).collect()
    }
}

/// Which of a pack's cases count.
#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Packs")]
pub struct CaseOptions {
    /// Only the cases of this split
    #[arg(long, value_name = "train|test")]
    pub split: Option<Split>,

    /// Only these cases
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub case: Option<Axis<Text>>,

    /// A seeded sample of this many cases from each pack; a larger one keeps them
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<Whole<1, { 1 << 30 }>>,
}

impl OptionSet for CaseOptions {}

/// What the results are held against. A later report may give others.
#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Packs")]
pub struct GateOptions {
    /// A price table
    #[arg(long, value_name = "FILE")]
    pub prices: Option<FilePath>,

    #[arg(long, value_name = "SHARE")]
    #[arg(help = with_default("The gain in pass rate that is too small to pay for", USUAL_MARGIN))]
    pub margin: Option<Share>,

    /// Name the cheapest cell whose pass rate reaches this
    #[arg(long, value_name = "SHARE")]
    pub pass_bar: Option<Share>,

    /// Exit with status 1 unless every pass rate reaches this
    #[arg(long, value_name = "SHARE")]
    pub min_pass: Option<Share>,

    /// Stop each model once it is clearly over or under --min-pass
    #[arg(long)]
    pub stop_early: Option<Switch>,

    /// A published pass rate to check against; status 1, with the likely causes, if it is not consistent
    #[arg(long, value_name = "SHARE")]
    pub expect: Option<Share>,
}

impl OptionSet for GateOptions {
    fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        self.prices
            .iter_mut()
            .map(|path| ("prices", &mut path.0))
            .collect()
    }
}

impl GateOptions {
    /// Whether a run may leave cases out once its answer is known.
    pub fn is_raced(setup: &Setup) -> bool {
        let options: GateOptions = setup.plan.options(&super::FORMAT);
        setup.plan.choose.is_some() || crate::options::is_on(options.stop_early)
    }

    pub fn margin(&self) -> f64 {
        self.margin.map_or(USUAL_MARGIN, Share::get)
    }

    /// Lets a later command use other prices, bars and margins than the run's plan.
    pub fn apply_to(&self, setup: &mut Setup) -> Result<()> {
        if let Some(prices) = self.load_prices()? {
            setup.manifest.prices = Some(prices);
        }
        setup
            .plan
            .edit(|planned: &mut GateOptions| *planned = self.clone().over(planned));
        Ok(())
    }

    pub fn load_prices(&self) -> Result<Option<Prices>> {
        self.prices
            .as_ref()
            .map(|path| prices::load(&path.0))
            .transpose()
    }
}
