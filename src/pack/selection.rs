//! The cases, wordings and levels that a plan picks from its packs.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{Case, Pack, Split};
use crate::record::Help;
use crate::text;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub effort: Vec<String>,
    variant: Vec<String>,
    pub constrain: Vec<bool>,
    split: Option<Split>,
    case: Vec<String>,
    pub reference: Vec<Help>,
    pub reference_dir: Option<std::path::PathBuf>,
}

impl Selection {
    /// The chosen cases, each with its index in the pack.
    pub fn cases<'a>(&self, pack: &'a Pack) -> impl Iterator<Item = (&'a Case, u32)> {
        let chosen = |case: &Case| {
            self.split.is_none_or(|split| case.split == Some(split))
                && (self.case.is_empty() || self.case.iter().any(|id| **id == *case.id))
        };
        pack.cases.iter().zip(0..).filter(move |(case, _)| chosen(case))
    }

    /// A pack that has none of the named variants runs with its first.
    pub fn variants<'a>(&self, pack: &'a Pack) -> Vec<Option<&'a str>> {
        let names = pack.variants.iter().map(|(name, _)| name.as_str());
        let chosen: Vec<_> = names
            .clone()
            .filter(|name| self.variant.iter().any(|asked| asked == name || asked == "all"))
            .map(Some)
            .collect();
        if chosen.is_empty() { vec![names.clone().next()] } else { chosen }
    }

    pub fn check(&self, packs: &[Pack]) -> Result<()> {
        let ids = || packs.iter().flat_map(|pack| &pack.cases).map(|case| &*case.id);
        let variants = || packs.iter().flat_map(|pack| &pack.variants).map(|(name, _)| name.as_str());
        for id in &self.case {
            ensure!(ids().any(|known| known == id), "--case: there is no case `{id}`; {}", text::suggestion(id, ids()));
        }
        for name in self.variant.iter().filter(|name| *name != "all") {
            ensure!(
                variants().any(|known| known == name),
                "--variant: there is no variant `{name}`; {}",
                text::suggestion(name, variants())
            );
        }
        let mut chosen = packs.iter().flat_map(|pack| self.cases(pack)).peekable();
        ensure!(
            packs.is_empty() || chosen.peek().is_some(),
            "no case is in that --split; give cases a `split` in their front matter"
        );
        ensure!(
            !self.constrain.contains(&true) || chosen.any(|(case, _)| case.checks.schemas().next().is_some()),
            "--constrain needs a `json` check with a `schema`, and no chosen case has one"
        );
        Ok(())
    }
}
