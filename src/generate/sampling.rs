//! Fills in the sampling settings that nobody gave.
//!
//! Greedy decoding sends a thinking model into loops, so one that thinks is sampled as its maker says.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::Level;
use crate::model::gguf::Header;
use crate::plan::options::{merged, typed};
use crate::record::{Defaults, Identity, Sampling, Values};

/// How one request is sampled.
#[derive(Clone)]
pub struct Decoding {
    pub sampling: Arc<Sampling>,
    /// What applies instead, if the model turns out to think where nothing said that it would.
    pub if_thinking: Option<Arc<Sampling>>,
}

enum WhenThinking {
    AsOtherwise,
    /// These lie under what was asked for.
    Makers(Values),
    /// What was not asked for is not sent.
    Servers,
}

pub struct SamplingRules {
    always: Values,
    when_thinking: WhenThinking,
}

fn values<const N: usize>(pairs: [(&str, serde_json::Value); N]) -> Values {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

impl SamplingRules {
    /// `identity` is None for an endpoint.
    pub fn new(defaults: &Defaults, identity: Option<&Identity>) -> Result<SamplingRules> {
        let when_thinking = match identity {
            _ if !defaults.samples_thinking => WhenThinking::AsOtherwise,
            Some(identity) => {
                let usual = values([("temperature", json!(0.6)), ("top_p", json!(0.95))]);
                WhenThinking::Makers(merged([&usual, &Header::read(&identity.path)?.sampling]))
            }
            None => WhenThinking::Servers,
        };
        let always = values([("max_tokens", json!(defaults.max_tokens)), ("keep_loops", json!(defaults.keep_loops))]);
        Ok(SamplingRules { always, when_thinking })
    }

    /// `asked` is what `models.toml`, the pack and the plan set.
    pub fn apply(&self, asked: &Values, level: &Level) -> Result<Decoding> {
        let plain: Sampling = typed(&merged([&self.always, asked]))?;
        let thinking = match &self.when_thinking {
            WhenThinking::AsOtherwise => plain.clone(),
            WhenThinking::Makers(makers) => typed(&merged([&self.always, makers, asked]))?,
            WhenThinking::Servers => {
                let unset = Sampling::SHAPING.into_iter().filter(|key| !asked.contains_key(*key));
                Sampling { left_to_server: unset.map(str::to_owned).collect(), ..plain.clone() }
            }
        };

        if level.thinks {
            return Ok(Decoding { sampling: Arc::new(thinking), if_thinking: None });
        }
        let if_thinking = (thinking != plain).then(|| Arc::new(thinking));
        Ok(Decoding { sampling: Arc::new(plain), if_thinking })
    }
}
