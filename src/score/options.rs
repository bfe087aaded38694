//! What checks need to be told, wherever they run.

use clap::Args;
use merge::Merge;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::database;
use crate::options::{OptionSet, Whole, real, with_default};

real!(Scale, 0.001..=100.0);

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Packs")]
pub struct ScoringOptions {
    /// Raises the turn limit of cases that take several turns
    #[arg(long, value_name = "COUNT")]
    pub max_turns: Option<Whole<1, 200>>,

    #[arg(long, value_name = "FACTOR")]
    #[arg(help = with_default("Scales the data that database packs seed", database::Options::default().db_scale))]
    pub db_scale: Option<Scale>,

    #[arg(long, value_name = "COUNT", help = with_default("Cassandra nodes", database::Options::default().db_nodes))]
    pub db_nodes: Option<Whole<1, 3>>,
}

impl OptionSet for ScoringOptions {}

impl ScoringOptions {
    pub fn database(&self) -> database::Options {
        let usual = database::Options::default();
        database::Options {
            db_scale: self.db_scale.map_or(usual.db_scale, Scale::get),
            db_nodes: self.db_nodes.map_or(usual.db_nodes, Whole::get),
        }
    }
}
