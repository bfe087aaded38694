//! What makes two replies the same, spelt out so that no change to another type can change an id.
//!
//! Ids are stored, and a run resumes by them. A new setting may join the key only where it differs from the value
//! that gives the earlier behaviour.

use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::digest;
use crate::options::Sampling;
use crate::record::{Condition, Help, Likelihood};

/// The part that all of a case's trials and thinking budgets share.
pub struct ReplyKey {
    prompt: String,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct SamplingKey<'a> {
    temperature: f64,
    top_k: u32,
    top_p: f64,
    min_p: f64,
    ignore_eos: bool,
    max_tokens: u32,
    stop: &'a [String],
    /// For repeating, presence and frequency, and the tokens that they look at.
    penalties: Option<(f64, f64, f64, u32)>,
    left_to_server: Option<&'a [String]>,
}

#[derive(Serialize)]
struct ConditionKey<'a> {
    pack: &'a str,
    effort: Option<&'a str>,
    same_as: &'a [String],
    variant: Option<&'a str>,
    constrained: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reference: Option<Help>,
    #[serde(skip_serializing_if = "Option::is_none")]
    likelihood: Option<Likelihood>,
}

impl ReplyKey {
    /// `subject` names the model, its weights and template, and the engine settings that vary.
    pub fn new(
        subject: &str,
        case: &str,
        messages: &[Value],
        sampling: &Sampling,
        schema: Option<&str>,
    ) -> ReplyKey {
        let Sampling {
            repeat_penalty,
            presence_penalty,
            frequency_penalty,
            repeat_last_n,
            ..
        } = *sampling;

        let key = SamplingKey {
            temperature: sampling.temperature,
            top_k: sampling.top_k,
            top_p: sampling.top_p,
            min_p: sampling.min_p,
            ignore_eos: sampling.ignore_eos,
            max_tokens: sampling.max_tokens,
            stop: &sampling.stop,
            penalties: sampling.penalizes().then_some((
                repeat_penalty,
                presence_penalty,
                frequency_penalty,
                repeat_last_n,
            )),
            left_to_server: Some(sampling.left_to_server.as_slice())
                .filter(|names| !names.is_empty()),
        };

        ReplyKey {
            prompt: digest::id(&(subject, case, messages, key, schema)),
        }
    }

    pub fn with_tools(self, tools: Option<&Value>) -> ReplyKey {
        match tools {
            Some(tools) => ReplyKey {
                prompt: digest::id(&(self.prompt, tools)),
            },
            None => self,
        }
    }

    pub fn id(&self, condition: &Condition, seed: u32, trial: u32) -> String {
        let key = ConditionKey {
            pack: &condition.pack,
            effort: condition.effort.as_deref(),
            same_as: &condition.same_as,
            variant: condition.variant.as_deref(),
            constrained: condition.constrained,
            reference: condition.reference,
            likelihood: condition.likelihood,
        };

        digest::id(&(&self.prompt, key, seed, trial))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(sampling: Sampling) -> String {
        ReplyKey::new("subject", "case", &[], &sampling, None).id(&Condition::default(), 0, 0)
    }

    #[test]
    fn a_setting_changes_an_id_only_when_it_has_an_effect() {
        let usual = id(Sampling::default());

        assert_eq!(
            id(Sampling {
                repeat_last_n: 128,
                ..Sampling::default()
            }),
            usual
        );
        assert_ne!(
            id(Sampling {
                presence_penalty: 1.0,
                ..Sampling::default()
            }),
            usual
        );
        assert_ne!(
            id(Sampling {
                max_tokens: 9,
                ..Sampling::default()
            }),
            usual
        );
    }
}
