//! The speed job's options, and the tests that they ask for.

use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use clap::{ArgAction, Args};
use indexmap::IndexSet;
use merge::Merge;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use crate::options::{
    Axis, Item, OptionSet, Repeated, Switch, Tokens, Whole, real, texts_of, with_default,
};
use crate::record::Test;

/// llama-bench's defaults.
pub const USUAL_PROMPT: u32 = 512;
pub const USUAL_OUTPUT: u32 = 128;
const USUAL_DEPTH: u32 = 0;
const USUAL_STREAMS: u32 = 1;
const USUAL_REPETITIONS: u32 = 5;

const MOST_ATTEMPTS: u32 = 3;
const MOST_TESTS: usize = 10_000;

real!(Seconds, 0.0..=86_400.0);

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Speed (lists and ranges, such as 512-4096*2)")]
pub struct SpeedOptions {
    #[arg(long, short = 'p', value_name = "TOKENS", value_delimiter = ',')]
    #[arg(help = with_default("Prompt tokens", USUAL_PROMPT))]
    pub n_prompt: Option<Axis<Tokens>>,

    #[arg(long, short = 'n', value_name = "TOKENS", value_delimiter = ',')]
    #[arg(help = with_default("Generated tokens", USUAL_OUTPUT))]
    pub n_gen: Option<Axis<Tokens>>,

    /// -pg: A prompt and then generation, timed together
    #[arg(long, value_name = "PP,TG", action = ArgAction::Append)]
    pub pg: Option<Repeated<Lengths>>,

    #[arg(long, short = 'd', value_name = "TOKENS", value_delimiter = ',')]
    #[arg(help = with_default("Tokens already in the cache", USUAL_DEPTH))]
    pub n_depth: Option<Axis<Tokens>>,

    #[arg(
        long,
        alias = "np",
        visible_alias = "parallel",
        value_name = "COUNT",
        value_delimiter = ','
    )]
    #[arg(help = with_default("Streams that generate together", USUAL_STREAMS))]
    pub streams: Option<Axis<Whole<1, 256>>>,

    #[arg(long, short = 'r', value_name = "COUNT")]
    #[arg(help = with_default("Repetitions; unless given, a disturbed test is made again", USUAL_REPETITIONS))]
    pub repetitions: Option<Whole<1, 100_000>>,

    /// How long to wait before each test
    #[arg(long, value_name = "SECONDS")]
    pub delay: Option<Seconds>,

    /// Skip the untimed first run
    #[arg(long)]
    pub no_warmup: Option<Switch>,

    /// Do not compare a GPU's logits with the CPU's
    #[arg(long)]
    pub no_verify: Option<Switch>,

    /// Search threads, batch sizes and flash attention; with --prompts, the ways of drafting
    #[arg(long)]
    pub tune: Option<Switch>,

    /// Time real replies: to a pack's prompts, or to some of each kind of work
    #[arg(long, value_name = "PACK", num_args = 0..=1, default_missing_value = crate::plan::BUILT_IN)]
    pub prompts: Option<crate::options::Text>,
}

impl OptionSet for SpeedOptions {}

fn or_usual<const LEAST: i64, const MOST: i64>(
    axis: &Option<Axis<Whole<LEAST, MOST>>>,
    usual: u32,
) -> Vec<u32> {
    axis.as_ref().map_or(vec![usual], |values| {
        values.iter().map(|value| value.get()).collect()
    })
}

impl SpeedOptions {
    pub fn streams(&self) -> Vec<u32> {
        or_usual(&self.streams, USUAL_STREAMS)
    }

    pub fn repetitions(&self) -> u32 {
        self.repetitions.map_or(USUAL_REPETITIONS, Whole::get)
    }

    /// The most times that a contended or noisy test is made. `-r` asks for exactly that many repetitions.
    pub fn attempts(&self) -> u32 {
        if self.repetitions.is_some() {
            1
        } else {
            MOST_ATTEMPTS
        }
    }

    fn lengths(&self) -> Vec<Lengths> {
        let prompts = or_usual(&self.n_prompt, USUAL_PROMPT)
            .into_iter()
            .map(|prompt| Lengths { prompt, output: 0 });
        let outputs = or_usual(&self.n_gen, USUAL_OUTPUT)
            .into_iter()
            .map(|output| Lengths { prompt: 0, output });
        let both = self.pg.iter().flat_map(|pairs| pairs.0.iter().copied());

        prompts
            .chain(outputs)
            .chain(both)
            .filter(|lengths| lengths.prompt + lengths.output > 0)
            .collect()
    }

    /// In llama-bench's order. Streams multiply only the tests that generate.
    pub fn tests(&self) -> Result<Vec<Test>> {
        let lengths = self.lengths();
        let depths = or_usual(&self.n_depth, USUAL_DEPTH);
        let streams = self.streams();
        ensure!(
            !lengths.is_empty(),
            "-p 0 and -n 0 leave no test; give one of them a number of tokens"
        );
        ensure!(
            lengths.len() * depths.len() * streams.len() <= MOST_TESTS,
            "the lists make more than {MOST_TESTS} tests; shorten them"
        );

        let mut tests = IndexSet::new();
        for &n_depth in &depths {
            for &Lengths { prompt, output } in &lengths {
                let streams = if output == 0 {
                    &[1]
                } else {
                    streams.as_slice()
                };

                tests.extend(streams.iter().map(|&n_streams| Test {
                    n_prompt: prompt,
                    n_gen: output,
                    n_depth,
                    n_streams,
                }));
            }
        }

        Ok(tests.into_iter().collect())
    }
}

/// The tokens of a test's prompt and of its output.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "[u32; 2]")]
pub struct Lengths {
    prompt: u32,
    output: u32,
}

impl From<Lengths> for [u32; 2] {
    fn from(lengths: Lengths) -> [u32; 2] {
        [lengths.prompt, lengths.output]
    }
}

impl FromStr for Lengths {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (prompt, output) = text
            .split_once(',')
            .with_context(|| format!("`{text}` is not a pair, such as 512,128"))?;
        Ok(Lengths {
            prompt: prompt.parse::<Tokens>()?.get(),
            output: output.parse::<Tokens>()?.get(),
        })
    }
}

impl Item for Lengths {
    /// A list of numbers is one pair.
    fn entries(value: Value) -> Result<Vec<String>> {
        let is_pair = value
            .as_array()
            .is_some_and(|items| items.iter().any(Value::is_number));
        texts_of(if is_pair { json!([value]) } else { value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Vec<String> {
        let options: SpeedOptions = toml::from_str(text).unwrap();
        options
            .tests()
            .unwrap()
            .iter()
            .map(Test::to_string)
            .collect()
    }

    #[test]
    fn tests_come_in_llama_benchs_order_and_only_generation_has_streams() {
        assert_eq!(labels(""), ["pp512", "tg128"]);
        assert_eq!(labels("n_prompt = 0\npg = [8, 4]\nn_gen = 0"), ["pp8+tg4"]);
        assert_eq!(
            labels("n_depth = '0,1k'\nstreams = [1, 2]"),
            [
                "pp512",
                "tg128",
                "tg128 x2",
                "pp512 @ d1024",
                "tg128 @ d1024",
                "tg128 @ d1024 x2"
            ]
        );
    }
}
