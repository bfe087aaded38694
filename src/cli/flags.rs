//! Flags that several commands take.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{ArgMatches, Command};

use crate::model::{Registry, is_quantization};
use crate::options::Options;
use crate::score::Access;
use crate::text;

/// Names the sets of options that a command takes.
pub trait Takes {
    fn sets() -> Options;
}

/// Those sets, as the command line gave them.
pub struct Given<C: Takes>(pub Options, PhantomData<C>);

pub fn read_options(sets: Options, matches: &ArgMatches) -> Result<Options, clap::Error> {
    let invalid = |error| {
        clap::Error::raw(
            ErrorKind::InvalidValue,
            text::printable(&format!("{error:#}\n")),
        )
    };
    sets.read_flags(matches).map_err(invalid)
}

impl<C: Takes> clap::Args for Given<C> {
    fn augment_args(command: Command) -> Command {
        C::sets().declare(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<C: Takes> clap::FromArgMatches for Given<C> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Given(read_options(C::sets(), matches)?, PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

#[derive(clap::Args)]
pub struct ModelsFile {
    /// A models.toml to add to the usual ones
    #[arg(long = "models", value_name = "FILE")]
    pub path: Option<PathBuf>,
}

impl ModelsFile {
    pub fn load(&self, beside: &Path) -> Result<Registry> {
        Registry::load(beside, self.path.as_deref())
    }
}

#[derive(clap::Args)]
pub struct Models {
    /// A name in models.toml, a GGUF, a model's folder, hf:owner/repo[:quant], or http://host/v1[#model]
    #[arg(short, long, value_name = "MODEL")]
    model: Vec<String>,
    #[arg(long, aliases = ["hf", "hfr"], hide = true, value_delimiter = ',')]
    hf_repo: Vec<String>,
    #[command(flatten)]
    pub file: ModelsFile,
}

fn split_models(text: &str) -> Vec<String> {
    let mut labels: Vec<String> = Vec::new();
    for part in text.split(',') {
        match labels.last_mut() {
            Some(last) if last.contains(':') && is_quantization(part) => {
                *last += &format!(",{part}")
            }
            _ => labels.push(part.to_owned()),
        }
    }
    labels
}

impl Models {
    /// A comma separates models, as in llama-bench, unless it is part of a file's name or of a list of quantizations.
    pub fn named(&self) -> Vec<String> {
        let mut labels = Vec::new();
        for text in &self.model {
            if Path::new(text).exists() {
                labels.push(text.clone());
            } else {
                labels.extend(split_models(text));
            }
        }

        labels.extend(self.hf_repo.iter().map(|repo| format!("hf:{repo}")));
        labels
    }
}

/// What only the person at the command line may allow.
#[derive(clap::Args)]
pub struct Permissions {
    /// Where there is no sandbox, run a model's code with your own rights
    #[arg(long, help_heading = "Packs", hide_short_help = true)]
    unconfined: bool,
    /// A scratch server to use: postgres://USER:PASSWORD@HOST:PORT, or cassandra://... [default: $DYNO_DATABASE]
    #[arg(
        long,
        value_name = "URL",
        help_heading = "Packs",
        hide_short_help = true
    )]
    database: Vec<String>,
}

impl Permissions {
    pub fn access(&self, offline: bool) -> Access {
        let named = std::env::var("DYNO_DATABASE").unwrap_or_default();
        let databases = named
            .split_whitespace()
            .map(str::to_owned)
            .chain(self.database.clone())
            .collect();

        Access {
            offline,
            unconfined: self.unconfined,
            databases,
        }
    }
}
