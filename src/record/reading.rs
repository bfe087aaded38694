//! What a model makes of tokens that it is given to read.

use serde::{Deserialize, Serialize};

use crate::words::words;

words!(
    /// What stands for an option when its probability is scored.
    Likelihood {
        /// Through the chat template, if the model has one.
        Letters = "letters",
        RawLetters = "raw-letters",
        /// Its own text, straight after the question.
        Continuations = "continuations",
    }
);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OptionLikelihood {
    /// In nats.
    pub log_probability: f64,
    pub characters: u32,
}

impl OptionLikelihood {
    pub fn plain(&self) -> f64 {
        self.log_probability
    }

    /// For each character, so that a long option is at no disadvantage.
    pub fn normalized(&self) -> f64 {
        self.log_probability / f64::from(self.characters.max(1))
    }

    /// The index of the first of the best.
    pub fn best(
        options: &[OptionLikelihood],
        merit: fn(&OptionLikelihood) -> f64,
    ) -> Option<usize> {
        (0..options.len()).min_by(|&a, &b| merit(&options[b]).total_cmp(&merit(&options[a])))
    }
}

/// Of the scored tokens of one passage.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PassageFigures {
    /// Of all of them together, in nats.
    pub log_probability: f64,
    /// From the base's prediction, one for each token. Empty where there is no base.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub divergences: Vec<f32>,
    /// The places where its likeliest token is the base's.
    pub same_top: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_most: Option<MovedToken>,
}

/// A place where two models expect different things.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MovedToken {
    pub divergence: f32,
    /// The text that leads up to it.
    pub before: String,
    pub base: Prediction,
    pub candidate: Prediction,
}

/// A model's likeliest next token.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prediction {
    pub text: String,
    pub probability: f32,
}
