//! How far requests may share their work.

use clap::Args;
use merge::Merge;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::number::Whole;
use super::set::OptionSet;
use super::value::{Switch, is_on};

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Scheduler")]
pub struct SharingOptions {
    /// Sequences decoded together [default: suits the device and the work]
    #[arg(long, alias = "np", value_name = "COUNT")]
    pub parallel: Option<Whole<1, 112>>,

    /// Evaluate every prompt from an empty cache; with --parallel 1, the reference mode
    #[arg(long)]
    pub no_reuse: Option<Switch>,

    /// Share only what leaves the reference mode's replies unchanged, bit for bit
    #[arg(long)]
    pub exact: Option<Switch>,
}

impl OptionSet for SharingOptions {}

impl SharingOptions {
    pub fn sharing(&self) -> Sharing {
        Sharing {
            parallel: self.parallel.map(Whole::get),
            no_reuse: is_on(self.no_reuse),
            exact: is_on(self.exact),
        }
    }
}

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
