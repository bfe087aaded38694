//! Taking over the work of an earlier run.

use std::path::PathBuf;

use clap::Args;
use merge::Merge;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::set::OptionSet;
use super::value::FilePath;

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Options")]
pub struct ReuseOptions {
    /// An earlier run, or last, whose work is taken over where it still holds
    #[arg(long, value_name = "RUN")]
    pub from: Option<FilePath>,
}

impl OptionSet for ReuseOptions {
    fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        self.from
            .iter_mut()
            .map(|path| ("from", &mut path.0))
            .collect()
    }
}
