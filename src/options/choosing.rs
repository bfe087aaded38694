//! What `dyno choose` looks for, which is also a plan's `[choose]` table.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::need::Need;
use super::{SettingValues, texts_of};
use crate::input::Table;
use crate::words::words;

words!(Preference { Quality = "quality", Speed = "speed", Size = "size" });

#[derive(clap::Args, Clone, Default)]
pub struct ChooseOptions {
    /// What it must meet, such as 'my-pack>=0.85,context>=32k,tg>=20'
    #[arg(long, value_name = "CONDITIONS", value_delimiter = ',', value_parser = Need::parse)]
    pub need: Vec<Need>,
    /// quality, speed or size [default: quality]
    #[arg(long, value_name = "WHAT")]
    pub prefer: Option<Preference>,
    /// Stop after about this long, such as 30m, with the best answer so far
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub budget: Option<Duration>,
    /// Also print an entry for llama-swap
    #[arg(long)]
    pub llama_swap: bool,
}

fn duration(text: &str) -> Result<Duration> {
    let signed = text.trim().parse::<jiff::SignedDuration>().ok();
    let time = signed.and_then(|time| Duration::try_from(time).ok());
    time.with_context(|| format!("`{text}` is no length of time; write it like 90s, 30m or 2h"))
}

fn needs(value: Value) -> Result<Vec<Need>> {
    let texts = texts_of(value)?;
    texts
        .iter()
        .flat_map(|text| text.split(','))
        .map(Need::parse)
        .collect()
}

impl ChooseOptions {
    pub fn read(mut table: Table) -> Result<ChooseOptions> {
        let options = ChooseOptions {
            need: table.take_with("need", needs)?.unwrap_or_default(),
            prefer: table.take("prefer")?,
            budget: table.take_with("budget", |text: String| duration(&text))?,
            llama_swap: table.take("llama_swap")?.unwrap_or(false),
        };
        table.finish()?;
        Ok(options)
    }

    /// As its table has them.
    pub fn given(&self) -> SettingValues {
        let mut values = SettingValues::default();
        values.set(
            "need",
            Vec::from_iter(self.need.iter().map(|need| &need.text)),
        );
        values.set("prefer", self.preference());
        if let Some(budget) = self.budget {
            values.set("budget", format!("{}s", budget.as_secs_f64()));
        }
        if self.llama_swap {
            values.set("llama_swap", true);
        }
        values
    }

    /// These options, with `lower` where they are silent.
    pub fn over(self, lower: ChooseOptions) -> ChooseOptions {
        ChooseOptions {
            need: if self.need.is_empty() {
                lower.need
            } else {
                self.need
            },
            prefer: self.prefer.or(lower.prefer),
            budget: self.budget.or(lower.budget),
            llama_swap: self.llama_swap || lower.llama_swap,
        }
    }

    pub fn preference(&self) -> Preference {
        self.prefer.unwrap_or(Preference::Quality)
    }

    pub fn needs(&self) -> Vec<Need> {
        Need::together(&self.need)
    }
}
