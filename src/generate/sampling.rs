//! Fills in the sampling settings that nobody gave.
//!
//! Greedy decoding sends a thinking model into loops, so one that thinks is sampled as its maker says.

use std::sync::Arc;

use anyhow::Result;

use super::Level;
use super::endpoint::as_sent;
use crate::model::gguf::Header;
use crate::options::{Sampling, SamplingOptions, SettingValues};
use crate::record::{Defaults, Identity};

/// How one request is sampled.
#[derive(Clone)]
pub struct Decoding {
    pub sampling: Arc<Sampling>,
    /// What applies instead, if the model turns out to think where nothing said that it would.
    pub if_thinking: Option<Arc<Sampling>>,
}

impl Decoding {
    /// Whether a reply that was sampled as `used` is one that this would have sampled alike.
    pub fn would_give(&self, used: &Sampling, reply: &crate::record::Completion) -> bool {
        let gives = |meant: &Sampling| meant == used || as_sent(meant) == *used;
        match &self.if_thinking {
            Some(thinking) if gives(thinking) => true,
            Some(_) if reply.has_thought() => false,
            _ => gives(&self.sampling),
        }
    }
}

enum WhenThinking {
    AsOtherwise,
    /// These lie under what was asked for.
    Makers(Sampling),
    /// What was not asked for is not sent.
    Servers,
}

pub struct SamplingRules {
    usual: Sampling,
    when_thinking: WhenThinking,
}

impl SamplingRules {
    /// `identity` is None for an endpoint.
    pub fn new(defaults: &Defaults, identity: Option<&Identity>) -> Result<SamplingRules> {
        let makers = identity
            .map(|identity| Header::read(&identity.path))
            .transpose()?;
        Ok(SamplingRules::with_makers(
            defaults,
            makers.as_ref().map(|header| &header.sampling),
        ))
    }

    fn with_makers(defaults: &Defaults, makers: Option<&SamplingOptions>) -> SamplingRules {
        let usual = Sampling {
            max_tokens: defaults.max_tokens,
            keep_loops: defaults.keep_loops,
            ..Sampling::default()
        };

        let when_thinking = match makers {
            _ if !defaults.samples_thinking => WhenThinking::AsOtherwise,
            Some(makers) => {
                let without_makers = Sampling {
                    temperature: 0.6,
                    top_p: 0.95,
                    ..usual.clone()
                };
                WhenThinking::Makers(makers.applied_to(without_makers))
            }
            None => WhenThinking::Servers,
        };

        SamplingRules {
            usual,
            when_thinking,
        }
    }

    /// `asked` is what `models.toml`, the pack and the plan set.
    pub fn apply(&self, asked: &SamplingOptions, level: &Level) -> Decoding {
        let plain = asked.applied_to(self.usual.clone());
        let thinking = match &self.when_thinking {
            WhenThinking::AsOtherwise => plain.clone(),
            WhenThinking::Makers(makers) => asked.applied_to(makers.clone()),
            WhenThinking::Servers => {
                let given = SettingValues::of(asked);
                let shaping = plain.shaping();
                let unset = shaping
                    .iter()
                    .map(|(name, _)| name)
                    .filter(|name| !given.has(name));
                Sampling {
                    left_to_server: unset.map(str::to_owned).collect(),
                    ..plain.clone()
                }
            }
        };

        if level.thinks {
            return Decoding {
                sampling: Arc::new(thinking),
                if_thinking: None,
            };
        }

        let if_thinking = (thinking != plain).then(|| Arc::new(thinking));
        Decoding {
            sampling: Arc::new(plain),
            if_thinking,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sampling in words. `makers` is None for an endpoint.
    fn sampled(defaults: Defaults, makers: Option<&str>, asked: &str, thinks: bool) -> String {
        let options = |text: &str| toml::from_str::<SamplingOptions>(text).unwrap();
        let rules = SamplingRules::with_makers(&defaults, makers.map(options).as_ref());
        rules
            .apply(
                &options(asked),
                &Level {
                    thinks,
                    ..Level::default()
                },
            )
            .sampling
            .described()
    }

    #[test]
    fn only_thinking_is_sampled_and_the_user_comes_before_the_maker() {
        let local =
            |makers, asked, thinks| sampled(Defaults::default(), Some(makers), asked, thinks);

        assert_eq!(local("temperature = 1.0", "", false), "greedy");
        assert_eq!(
            local("", "", true),
            "temperature 0.6, top_k 40, top_p 0.95, min_p 0.05"
        );
        assert_eq!(
            local("temperature = 1.0\ntop_k = 20", "top_k = 5", true),
            "temperature 1.0, top_k 5, top_p 0.95, min_p 0.05"
        );
    }

    #[test]
    fn an_endpoint_that_thinks_is_sent_only_what_was_asked_for() {
        assert_eq!(
            sampled(Defaults::default(), None, "", true),
            "the server's own sampling"
        );
        assert_eq!(
            sampled(Defaults::default(), None, "top_p = 0.8", true),
            "top_p 0.8, otherwise the server's own"
        );
    }

    #[test]
    fn a_run_of_format_1_goes_on_thinking_greedily() {
        assert_eq!(
            sampled(Defaults::of_format_1(), Some("temperature = 1.0"), "", true),
            "greedy"
        );
    }
}
