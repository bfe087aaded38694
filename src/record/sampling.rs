//! How tokens are picked, and the defaults that a run began with.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Values;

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
    /// The settings that shape the distribution, unlike those that end a reply.
    pub const SHAPING: [&str; 8] = [
        "temperature",
        "top_k",
        "top_p",
        "min_p",
        "repeat_penalty",
        "presence_penalty",
        "frequency_penalty",
        "repeat_last_n",
    ];

    pub fn penalizes(&self) -> bool {
        let is_neutral = self.repeat_penalty == 1.0 && self.presence_penalty == 0.0 && self.frequency_penalty == 0.0;
        self.repeat_last_n > 0 && !is_neutral
    }

    pub fn leaves_to_server(&self, key: &str) -> bool {
        self.left_to_server.iter().any(|left| left == key)
    }

    /// The settings as a row has them: null where they were the server's, and with no penalty that is not in use.
    pub fn shown(&self) -> Values {
        let is_penalty = |key: &str| key.ends_with("_penalty") || key == "repeat_last_n";
        let mut values = self.values();
        values.retain(|key, value| key != "keep_loops" && (!is_penalty(key) || self.penalizes() || value.is_null()));
        values
    }

    /// Every setting by its name, with null for those that are left to a server.
    pub fn values(&self) -> Values {
        let Value::Object(mut values) = json!(self) else { return Values::new() };
        values.shift_remove("left_to_server");
        values.extend(self.left_to_server.iter().map(|key| (key.clone(), Value::Null)));
        values
    }

    /// The settings that had an effect, in words.
    pub fn described(&self) -> String {
        let is_greedy = self.temperature == 0.0 && !self.leaves_to_server("temperature");
        let neutral = Sampling::default().values();
        let matters = |key: &str, value: &Value| match key {
            _ if value.is_null() => false,
            "temperature" | "top_k" | "top_p" | "min_p" => !is_greedy,
            "repeat_last_n" => self.penalizes(),
            _ => neutral[key] != *value,
        };

        let shown = self.values();
        let mut parts = Vec::from_iter(is_greedy.then(|| "greedy".to_owned()));
        for key in Sampling::SHAPING.into_iter().filter(|key| matters(key, &shown[*key])) {
            parts.push(format!("{key} {}", shown[key]));
        }
        if self.leaves_to_server("temperature") {
            let whose = if parts.is_empty() { "the server's own sampling" } else { "otherwise the server's own" };
            parts.push(whose.to_owned());
        }
        parts.join(", ")
    }
}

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
        let Sampling { max_tokens, keep_loops, .. } = Sampling::default();
        Defaults { max_tokens, keep_loops, samples_thinking: true, uses_efficiency_cores: false }
    }
}

impl Defaults {
    /// A manifest of format 1 does not state them.
    pub fn of_format_1() -> Defaults {
        Defaults { max_tokens: 512, keep_loops: true, samples_thinking: false, uses_efficiency_cores: true }
    }
}
