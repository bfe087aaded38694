//! One measured test, by dyno or by llama-bench, with the doubts that go wherever its rate goes.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::options::{USUAL_OUTPUT, USUAL_PROMPT};
use crate::folder::ModelCard;
use crate::options::SettingValues;
use crate::page::Field;
use crate::record::{Placement, Rate, Test};
use crate::text;

/// What makes a measured rate less than sure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    Contended,
    Noisy,
    Diverges,
}

impl Doubt {
    pub fn explain(self) -> String {
        let meaning = match self {
            Doubt::Contended => {
                "other processes took the cores during the test, so the rate is too low; close them, and measure again"
            }
            Doubt::Noisy => {
                "the standard deviation is above 5% of the mean; close other programs, or raise -r"
            }
            Doubt::Diverges => {
                "this device's logits differ from the CPU's on a fixed text, so its speed may be that of a wrong answer"
            }
        };

        format!("{self}: {meaning}")
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Doubt::Contended => "contended",
            Doubt::Noisy => "noisy",
            Doubt::Diverges => "DIVERGES",
        })
    }
}

/// The machine and the build that some timings come from.
#[derive(Default, Serialize)]
pub struct Origin {
    pub cpu: String,
    pub llama_cpp: String,
    /// Empty where they are not known.
    pub cpu_features: String,
}

#[derive(Serialize)]
pub struct Timing {
    pub model: Arc<ModelCard>,
    /// The model, and the settings that vary.
    pub title: String,
    pub test: Test,
    pub rate: Rate,
    /// The rate of each repetition.
    pub samples: Vec<f64>,
    pub doubts: Vec<Doubt>,
    /// In RAM and on the GPUs together.
    pub peak_bytes: Option<u64>,
    pub settings: SettingValues,
    /// Those of them that `models.toml` gives this model on this back end alone.
    pub overridden: SettingValues,
    pub placement: Placement,
    /// The machine has another device of the same kind and driver.
    pub has_twin_device: bool,
    pub origin: Arc<Origin>,
    /// When the test was made.
    #[serde(skip)]
    pub time: Option<jiff::Timestamp>,
}

impl Timing {
    pub fn has(&self, doubt: Doubt) -> bool {
        self.doubts.contains(&doubt)
    }

    /// A device whose logits are wrong has a rate that is worth nothing.
    pub fn sound_rate(&self) -> Option<f64> {
        self.rate.mean.filter(|_| !self.has(Doubt::Diverges))
    }

    /// Whether it is pp512 or tg128.
    pub fn is_usual(&self) -> bool {
        matches!(
            (self.test.n_prompt, self.test.n_gen),
            (USUAL_PROMPT, 0) | (0, USUAL_OUTPUT)
        )
    }

    /// The mean and the deviation.
    pub fn rate_field(&self) -> Field {
        let figure =
            |value: Option<f64>| Field::measured(value.map(|value| Field::decimal(value, 2)));
        figure(self.rate.mean).followed_by(format_args!(" ± {}", figure(self.rate.deviation)))
    }

    /// The words for its doubts, each after a space, to follow a figure.
    pub fn marks(&self) -> String {
        self.doubts
            .iter()
            .map(|doubt| format!(" {doubt}"))
            .collect()
    }

    /// Names the settings that `models.toml` changed, for a figure that is marked †.
    pub fn footnote(&self) -> Option<String> {
        let settings = self
            .overridden
            .iter()
            .map(|(name, value)| format!("{name} = {}", text::plain(value)));
        let settings = text::join(settings, ", ");

        (!settings.is_empty()).then(|| {
            format!(
                "† {} on {}: {settings}, from models.toml",
                self.model.name, self.placement.backend
            )
        })
    }
}
