//! The defaults that a run began with.

use serde::{Deserialize, Serialize};

use crate::options::Sampling;

/// What applies where the plan, the pack and `models.toml` are silent. A run keeps those that it began with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Defaults {
    pub max_tokens: u32,
    pub keep_loops: bool,
    /// A model that thinks is sampled as its maker or its server says. Otherwise it is greedy like the rest.
    pub samples_thinking: bool,
    /// The threads are as many as all the cores, and not only the fast ones.
    pub uses_efficiency_cores: bool,
}

impl Default for Defaults {
    fn default() -> Self {
        let Sampling {
            max_tokens,
            keep_loops,
            ..
        } = Sampling::default();

        Defaults {
            max_tokens,
            keep_loops,
            samples_thinking: true,
            uses_efficiency_cores: false,
        }
    }
}

impl Defaults {
    /// A manifest of format 1 does not state them.
    pub fn of_format_1() -> Defaults {
        Defaults {
            max_tokens: 512,
            keep_loops: true,
            samples_thinking: false,
            uses_efficiency_cores: true,
        }
    }
}
