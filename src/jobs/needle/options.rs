//! The needle job's options, and the design of a sweep that they come to.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use clap::Args;
use merge::Merge;
use serde::{Deserialize, Serialize, Serializer};
use serde_with::skip_serializing_none;

use crate::options::{
    Axis, FilePath, Item, OptionSet, Options, PromptOptions, Real, SomeTokens, Switch,
    TrialOptions, Whole, deserialize_from_text, is_on, real, with_default,
};
use crate::record::{Layout, Task};

/// Retrieval is measured without thinking, unless that is asked for.
pub const USUAL_EFFORT: &str = "off";
const USUAL_DEPTHS: &str = "0-100+10";
const USUAL_TASK: Task = Task::Key;
const USUAL_CONFIRM_CAP: u32 = 44;

#[skip_serializing_none]
#[derive(Args, Clone, Debug, Default, Serialize, Deserialize, Merge)]
#[serde(deny_unknown_fields)]
#[merge(strategy = merge::option::overwrite_none)]
#[command(next_help_heading = "Needles")]
pub struct NeedleOptions {
    /// Prompt lengths, or auto for all that fit [default: auto]
    #[arg(long, value_name = "TOKENS", value_delimiter = ',')]
    pub lengths: Option<Axis<Length>>,

    #[arg(long, value_name = "PERCENTS", value_delimiter = ',', help = with_default("Needle depths", USUAL_DEPTHS))]
    pub depths: Option<Axis<Depth>>,

    /// shared (many needles in one pass) or isolated [default: shared, where the task allows]
    #[arg(long, value_name = "LAYOUT")]
    pub layout: Option<Layout>,

    #[arg(
        long,
        visible_alias = "tasks",
        value_name = "TASKS",
        value_delimiter = ','
    )]
    #[arg(help = with_default("key, values, chain, paraphrase or instruction", USUAL_TASK))]
    pub task: Option<Axis<Task>>,

    /// prose, code, or a file or folder of your own [default: prose]
    #[arg(long, value_name = "TEXT")]
    pub haystack: Option<HaystackSource>,

    /// The grid alone: no controls or follow-ups
    #[arg(long)]
    pub no_confirm: Option<Switch>,

    #[arg(long, value_name = "COUNT")]
    #[arg(help = with_default("The most follow-up trials at one length", USUAL_CONFIRM_CAP))]
    pub confirm_cap: Option<Whole<11, 10_000>>,

    /// Bisect between the length that held and the one that failed
    #[arg(long)]
    pub find_cliff: Option<Switch>,

    /// A GGUF with an endpoint's vocabulary, where its server cannot tokenize
    #[arg(long, value_name = "FILE")]
    pub tokenizer: Option<FilePath>,
}

impl NeedleOptions {
    /// The haystack's name, with no folder, unless it is the usual one.
    pub fn unusual_haystack(&self) -> Option<String> {
        match self.haystack.as_ref()? {
            HaystackSource::Prose => None,
            HaystackSource::Code => Some("code".to_owned()),
            HaystackSource::Own(path) => {
                Some(crate::privacy::without_folder(&path.to_string_lossy()))
            }
        }
    }
}

impl OptionSet for NeedleOptions {
    fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        let mut paths = Vec::from_iter(
            self.tokenizer
                .iter_mut()
                .map(|path| ("tokenizer", &mut path.0)),
        );
        if let Some(HaystackSource::Own(path)) = &mut self.haystack {
            paths.push(("haystack", path));
        }
        paths
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Auto,
    Exactly(SomeTokens),
}

impl FromStr for Length {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "auto" {
            Ok(Length::Auto)
        } else {
            text.parse().map(Length::Exactly)
        }
    }
}

impl Serialize for Length {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Length::Auto => out.serialize_str("auto"),
            Length::Exactly(tokens) => tokens.serialize(out),
        }
    }
}

impl Item for Length {
    fn expand(text: &str) -> Result<Vec<Self>> {
        if text == "auto" {
            return Ok(vec![Length::Auto]);
        }
        Ok(SomeTokens::expand(text)?
            .into_iter()
            .map(Length::Exactly)
            .collect())
    }
}

real!(
    /// In percent of the haystack.
    Depth,
    0.0..=100.0
);

impl Item for Depth {
    /// A range has whole numbers.
    fn expand(text: &str) -> Result<Vec<Self>> {
        let is_range = text.contains('-') && text.parse::<f64>().is_err();
        if !is_range {
            return Ok(vec![text.parse()?]);
        }

        let percents = Whole::<0, 100>::expand(text)?;
        Ok(percents
            .into_iter()
            .filter_map(|percent| Depth::new(percent.get().into()))
            .collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HaystackSource {
    #[default]
    Prose,
    Code,
    #[serde(untagged)]
    Own(PathBuf),
}

impl FromStr for HaystackSource {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text {
            "prose" => HaystackSource::Prose,
            "code" => HaystackSource::Code,
            path => HaystackSource::Own(path.parse::<FilePath>()?.0),
        })
    }
}

deserialize_from_text!(HaystackSource);

/// What a sweep asks, with the defaults filled in.
pub struct Design {
    /// In rising order; None for `auto`.
    pub lengths: Option<Vec<u32>>,
    depths: Vec<f64>,
    layout: Option<Layout>,
    pub tasks: Vec<Task>,
    pub haystack: HaystackSource,
    pub trials: u32,
    pub seed: u64,
    pub effort: String,
    pub no_confirm: bool,
    pub confirm_cap: u32,
    pub find_cliff: bool,
}

fn exact_lengths(lengths: &[Length]) -> Option<Vec<u32>> {
    let tokens_of = |length: &Length| match length {
        Length::Auto => None,
        Length::Exactly(tokens) => Some(tokens.get()),
    };
    let mut lengths: Vec<u32> = lengths.iter().map(tokens_of).collect::<Option<_>>()?;
    lengths.sort_unstable();
    Some(lengths)
}

impl Design {
    pub fn of(options: &Options) -> Design {
        let own: NeedleOptions = options.get();
        let repeats: TrialOptions = options.get();
        let prompt: PromptOptions = options.get();
        let depths = own
            .depths
            .unwrap_or_else(|| USUAL_DEPTHS.parse().expect("the usual depths are a range"));

        Design {
            lengths: own.lengths.as_deref().and_then(exact_lengths),
            depths: depths.iter().map(|depth| depth.get()).collect(),
            layout: own.layout,
            tasks: own.task.map_or(vec![USUAL_TASK], |tasks| tasks.to_vec()),
            haystack: own.haystack.unwrap_or_default(),
            trials: repeats.trials(),
            seed: repeats.seed(),
            effort: prompt
                .efforts()
                .first()
                .unwrap_or(&USUAL_EFFORT)
                .to_string(),
            no_confirm: is_on(own.no_confirm),
            confirm_cap: own.confirm_cap.map_or(USUAL_CONFIRM_CAP, Whole::get),
            find_cliff: is_on(own.find_cliff),
        }
    }

    /// Refuses options that cannot work together.
    pub fn check(options: &Options) -> Result<()> {
        let design = Design::of(options);
        let has_several_lengths = options
            .get::<NeedleOptions>()
            .lengths
            .is_some_and(|lengths| lengths.varies());

        ensure!(
            !has_several_lengths || design.lengths.is_some(),
            "--lengths takes `auto` or numbers, not both"
        );
        ensure!(
            options.get::<PromptOptions>().efforts().len() <= 1,
            "a needle sweep takes one --effort; in a plan, put the list under [run]"
        );
        ensure!(
            !(design.find_cliff && design.no_confirm),
            "--find-cliff needs follow-up trials; leave out --no-confirm"
        );

        if let Some(task) = design
            .tasks
            .iter()
            .find(|task| !task.is_single() && design.layout == Some(Layout::Shared))
        {
            bail!("the task `{task}` needs prompts of its own; leave out --layout shared");
        }

        Ok(())
    }

    pub fn layout(&self, task: Task) -> Layout {
        self.layout.unwrap_or(if task.is_single() {
            Layout::Shared
        } else {
            Layout::Isolated
        })
    }

    pub fn depths(&self, task: Task) -> &[f64] {
        if task == Task::Instruction {
            &[0.0]
        } else {
            &self.depths
        }
    }

    /// Whether the grid also asks for a key that was never planted.
    pub fn has_controls(&self, task: Task) -> bool {
        task.is_single() && !self.no_confirm
    }
}
