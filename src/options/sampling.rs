//! How tokens are picked: the options, and the settings that they come to.

use clap::{ArgAction, Args};
use merge::Merge;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::axis::Repeated;
use super::number::{Share, SomeTokens, Tokens, Whole, real};
use super::set::{OptionSet, with_default};
use super::setting_values::SettingValues;
use super::value::{Switch, Text};

const TRIALS: u32 = 1;
const SEED: u64 = 0;

real!(Temperature, 0.0..=10.0);
real!(RepeatPenalty, 0.01..=10.0);
real!(Penalty, -10.0..=10.0);

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingOptions {
    /// 0 is greedy [default: greedy; a model that thinks gets its maker's settings]
    #[arg(long, visible_alias = "temp", value_name = "NUMBER")]
    pub temperature: Option<Temperature>,

    #[arg(long, value_name = "COUNT")]
    #[arg(help = with_default("Sample among this many tokens; 0 is off", Sampling::default().top_k))]
    pub top_k: Option<Tokens>,

    #[arg(long, value_name = "SHARE")]
    #[arg(help = with_default("Sample within this much probability; 1 is off", Sampling::default().top_p))]
    pub top_p: Option<Share>,

    #[arg(long, value_name = "SHARE")]
    #[arg(help = with_default("Leave out tokens below this share of the best; 0 is off", Sampling::default().min_p))]
    pub min_p: Option<Share>,

    #[arg(long, value_name = "FACTOR")]
    #[arg(help = with_default("Scales down the logits of recent tokens; 1 is off", Sampling::default().repeat_penalty))]
    pub repeat_penalty: Option<RepeatPenalty>,

    #[arg(long, value_name = "NUMBER")]
    #[arg(help = with_default("Is taken off the logit of each recent token", Sampling::default().presence_penalty))]
    pub presence_penalty: Option<Penalty>,

    #[arg(long, value_name = "NUMBER")]
    #[arg(help = with_default("The same, for each time that the token came", Sampling::default().frequency_penalty))]
    pub frequency_penalty: Option<Penalty>,

    #[arg(long, value_name = "TOKENS")]
    #[arg(help = with_default("The tokens that count as recent, the prompt's included", Sampling::default().repeat_last_n))]
    pub repeat_last_n: Option<Tokens>,

    /// Let a reply that repeats itself exactly go on to its limit
    #[arg(long)]
    pub keep_loops: Option<Switch>,

    /// Never sample an end token
    #[arg(long)]
    pub ignore_eos: Option<Switch>,

    #[arg(long, value_name = "TOKENS")]
    #[arg(help = with_default("Tokens for the answer, beside any thinking; needles take fewer", Sampling::default().max_tokens))]
    pub max_tokens: Option<SomeTokens>,

    /// Text that ends the answer; repeat the flag for more
    #[arg(long, value_name = "TEXT", action = ArgAction::Append, allow_hyphen_values = true)]
    pub stop: Option<Repeated<Text>>,
}

impl OptionSet for SamplingOptions {}

impl SamplingOptions {
    /// The settings, with `usual` wherever these options are silent.
    pub fn applied_to(&self, usual: Sampling) -> Sampling {
        let stop = self
            .stop
            .as_ref()
            .map(|texts| texts.0.iter().map(|text| text.0.clone()).collect());

        Sampling {
            temperature: self.temperature.map_or(usual.temperature, Temperature::get),
            top_k: self.top_k.map_or(usual.top_k, Whole::get),
            top_p: self.top_p.map_or(usual.top_p, Share::get),
            min_p: self.min_p.map_or(usual.min_p, Share::get),
            repeat_penalty: self
                .repeat_penalty
                .map_or(usual.repeat_penalty, RepeatPenalty::get),
            presence_penalty: self
                .presence_penalty
                .map_or(usual.presence_penalty, Penalty::get),
            frequency_penalty: self
                .frequency_penalty
                .map_or(usual.frequency_penalty, Penalty::get),
            repeat_last_n: self.repeat_last_n.map_or(usual.repeat_last_n, Whole::get),
            ignore_eos: self.ignore_eos.map_or(usual.ignore_eos, |switch| switch.0),
            max_tokens: self.max_tokens.map_or(usual.max_tokens, Whole::get),
            stop: stop.unwrap_or(usual.stop),
            keep_loops: self.keep_loops.map_or(usual.keep_loops, |switch| switch.0),
            left_to_server: usual.left_to_server,
        }
    }

    /// Without the options that end a reply.
    pub fn only_shaping(self) -> SamplingOptions {
        SamplingOptions {
            keep_loops: None,
            ignore_eos: None,
            max_tokens: None,
            stop: None,
            ..self
        }
    }
}

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Sampling")]
pub struct TrialOptions {
    #[arg(long, value_name = "COUNT", help = with_default("Replies to each prompt", TRIALS))]
    pub trials: Option<Whole<1, 100_000>>,

    #[arg(long, value_name = "NUMBER", help = with_default("The seed from which all others derive", SEED))]
    pub seed: Option<Whole<0, { i64::MAX }>>,
}

impl OptionSet for TrialOptions {}

impl TrialOptions {
    pub fn trials(&self) -> u32 {
        self.trials.map_or(TRIALS, Whole::get)
    }

    pub fn seed(&self) -> u64 {
        self.seed.map_or(SEED, |seed| seed.wide().unsigned_abs())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    pub temperature: f64,
    pub top_k: u32,
    pub top_p: f64,
    pub min_p: f64,
    pub repeat_penalty: f64,
    pub presence_penalty: f64,
    pub frequency_penalty: f64,
    /// The last tokens, of the prompt and the reply, that the penalties look at.
    pub repeat_last_n: u32,
    pub ignore_eos: bool,
    /// The answer's allowance, beside any thinking.
    pub max_tokens: u32,
    pub stop: Vec<String>,
    /// A reply that is stuck in an exact loop goes on to its limit.
    pub keep_loops: bool,
    /// The settings above that an endpoint was not sent, so that its server's own applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_to_server: Vec<String>,
}

impl Default for Sampling {
    fn default() -> Self {
        Sampling {
            temperature: 0.0,
            top_k: 40,
            top_p: 0.95,
            min_p: 0.05,
            repeat_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            repeat_last_n: 64,
            ignore_eos: false,
            max_tokens: 4096,
            stop: Vec::new(),
            keep_loops: false,
            left_to_server: Vec::new(),
        }
    }
}

impl Sampling {
    /// The settings that shape the distribution, unlike those that end a reply, each with its name.
    pub fn shaping(&self) -> SettingValues {
        let mut values = SettingValues::of(self);
        values.retain(|name, _| {
            ![
                "ignore_eos",
                "max_tokens",
                "stop",
                "keep_loops",
                "left_to_server",
            ]
            .contains(&name)
        });

        values
    }

    pub fn penalizes(&self) -> bool {
        let is_neutral = self.repeat_penalty == 1.0
            && self.presence_penalty == 0.0
            && self.frequency_penalty == 0.0;
        self.repeat_last_n > 0 && !is_neutral
    }

    pub fn leaves_to_server(&self, name: &str) -> bool {
        self.left_to_server.iter().any(|left| left == name)
    }

    /// The settings as a row has them: null where they were the server's, and with no penalty that is not in use.
    pub fn shown(&self) -> SettingValues {
        let mut values = SettingValues::of(self);
        for name in &self.left_to_server {
            values.set(name, ());
        }

        let is_penalty = |name: &str| name.ends_with("_penalty") || name == "repeat_last_n";
        values.retain(|name, _| match name {
            "keep_loops" | "left_to_server" => false,
            _ => !is_penalty(name) || self.penalizes() || self.leaves_to_server(name),
        });
        values
    }

    /// The settings that had an effect, in words.
    pub fn described(&self) -> String {
        let is_greedy = self.temperature == 0.0 && !self.leaves_to_server("temperature");
        let neutral = Sampling::default().shaping();
        let mut effective = self.shaping();
        effective.retain(|name, value| match name {
            _ if self.leaves_to_server(name) => false,
            "temperature" | "top_k" | "top_p" | "min_p" => !is_greedy,
            "repeat_last_n" => self.penalizes(),
            _ => neutral.get(name) != Some(value),
        });

        let mut parts = Vec::from_iter(is_greedy.then(|| "greedy".to_owned()));
        parts.extend(
            effective
                .iter()
                .map(|(name, value)| format!("{name} {value}")),
        );

        if self.leaves_to_server("temperature") {
            let whose = if parts.is_empty() {
                "the server's own sampling"
            } else {
                "otherwise the server's own"
            };
            parts.push(whose.to_owned());
        }

        parts.join(", ")
    }
}
