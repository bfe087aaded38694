//! `--likelihood`: a case is answered by the option that the model finds likeliest, and nothing is generated.

mod question;
mod runner;

use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use serde::{Serialize, Serializer};

use super::selection::ChosenCase;
use crate::check::choice::offers;
use crate::options::{Item, Switch};
use crate::pack::{Case, Pack};
use crate::record::Likelihood;
pub use question::Question;
pub use runner::Sitting;

/// One value of `--likelihood`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LikelihoodWay {
    Off,
    /// The way that suits the pack.
    On,
    This(Likelihood),
}

impl FromStr for LikelihoodWay {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(Switch(true)) => Ok(LikelihoodWay::On),
            Ok(Switch(false)) => Ok(LikelihoodWay::Off),
            Err(_) => text.parse().map(LikelihoodWay::This),
        }
    }
}

impl Serialize for LikelihoodWay {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            LikelihoodWay::Off => out.serialize_str("off"),
            LikelihoodWay::On => out.serialize_str("on"),
            LikelihoodWay::This(way) => way.serialize(out),
        }
    }
}

impl Item for LikelihoodWay {}

/// Whether the case is written to be continued, or gives its options no letters.
fn suits_continuations(case: &Case) -> bool {
    case.checks.choice().is_some_and(|choice| {
        let has_letters = offers(&case.prompt(None), 0) && offers(&case.prompt(None), 1);
        choice.stem.is_some() || (!has_letters && !choice.texts.is_empty())
    })
}

/// Each once. The whole pack decides what `on` means, so that every sample of it is asked alike.
pub fn ways(asked: &[LikelihoodWay], pack: &Pack) -> Vec<Likelihood> {
    let suitable = || {
        let choices = pack
            .cases
            .iter()
            .filter(|case| case.checks.choice().is_some());
        match choices.into_iter().all(suits_continuations) {
            true => Likelihood::Continuations,
            false => Likelihood::Letters,
        }
    };

    let mut ways = indexmap::IndexSet::new();
    for way in asked {
        ways.extend(match way {
            LikelihoodWay::Off => None,
            LikelihoodWay::On => Some(suitable()),
            LikelihoodWay::This(way) => Some(*way),
        });
    }
    Vec::from_iter(ways)
}

/// Refuses what could not be scored, before any weights load.
pub fn check<'a>(
    asked: &[LikelihoodWay],
    packs: impl Iterator<Item = (&'a Pack, Vec<ChosenCase<'a>>)>,
) -> Result<()> {
    if asked == [LikelihoodWay::Off] {
        return Ok(());
    }

    let mut has_choice = false;
    for (pack, cases) in packs {
        let needs_texts = ways(asked, pack).contains(&Likelihood::Continuations);
        for ChosenCase { case, .. } in cases {
            let Some(choice) = case.checks.choice() else {
                continue;
            };
            has_choice = true;

            ensure!(
                !needs_texts || !choice.texts.is_empty(),
                "{}: continuations need the options' texts; add `options` to the check, or use --likelihood=letters",
                pack.files.show(&format!("checks/{}.toml", case.id))
            );
        }
    }

    ensure!(
        has_choice,
        "--likelihood needs a `choice` check, and no chosen case has one"
    );
    Ok(())
}
