//! The cases and the wordings that a plan picks from its packs.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::likelihood::{self, LikelihoodWay};
use super::options::{CaseOptions, PackOptions};
use super::results::FORMAT;
use crate::folder::Setup;
use crate::options::{Axis, Text, TrialOptions};
use crate::pack::{Case, Pack, Split, order};
use crate::plan::JobFormat;
use crate::record::Help;
use crate::text;

pub const ALL_VARIANTS: &str = "all";

pub struct Selection {
    split: Option<Split>,
    /// Empty for all.
    ids: HashSet<String>,
    /// The size of the sample from each pack.
    pub limit: Option<usize>,
    seed: u64,
    variants: Vec<String>,
    pub likelihoods: Vec<LikelihoodWay>,
    pub constraints: Vec<bool>,
    pub helps: Vec<Help>,
}

#[derive(Clone, Copy)]
pub struct ChosenCase<'a> {
    pub case: &'a Case,
    /// Its place in the pack.
    pub index: u32,
}

fn names<C: FromIterator<String>>(axis: &Option<Axis<Text>>) -> C {
    axis.as_deref()
        .unwrap_or_default()
        .iter()
        .map(|name| name.0.clone())
        .collect()
}

impl Selection {
    pub fn of(setup: &Setup) -> Selection {
        Selection::of_job(setup, &FORMAT)
    }

    pub fn of_job(setup: &Setup, job: &JobFormat) -> Selection {
        let cases: CaseOptions = setup.plan.options(job);
        let packs: PackOptions = setup.plan.options(job);
        Selection {
            split: cases.split,
            ids: names(&cases.case),
            limit: cases.limit.map(|limit| limit.get() as usize),
            seed: setup.plan.options::<TrialOptions>(job).seed(),
            variants: names(&packs.variant),
            likelihoods: packs
                .likelihood
                .map_or(vec![LikelihoodWay::Off], |axis| axis.to_vec()),
            constraints: packs.constrain.map_or(vec![false], |axis| {
                axis.iter().map(|switch| switch.0).collect()
            }),
            helps: packs
                .reference
                .map_or(vec![Help::None], |axis| axis.to_vec()),
        }
    }

    /// The cases that a sample is drawn from, in the pack's order.
    pub fn population<'a>(&self, pack: &'a Pack) -> Vec<ChosenCase<'a>> {
        let is_chosen = |case: &Case| {
            self.split.is_none_or(|split| case.split == Some(split))
                && (self.ids.is_empty() || case.names().any(|name| self.ids.contains(name)))
        };
        let all = pack
            .cases
            .iter()
            .zip(0..)
            .map(|(case, index)| ChosenCase { case, index });
        all.filter(|own| is_chosen(own.case)).collect()
    }

    pub fn in_seeded_order<'a>(&self, cases: Vec<ChosenCase<'a>>) -> Vec<ChosenCase<'a>> {
        order::stratified(cases, self.seed, |own| own.case)
    }

    /// The first `count` of these in the seeded order, put back into the pack's.
    pub fn sample<'a>(
        &self,
        cases: Vec<ChosenCase<'a>>,
        count: Option<usize>,
    ) -> Vec<ChosenCase<'a>> {
        let Some(count) = count.filter(|&count| count < cases.len()) else {
            return cases;
        };

        let mut sample = self.in_seeded_order(cases);
        sample.truncate(count);
        sample.sort_by_key(|own| own.index);
        sample
    }

    pub fn cases<'a>(&self, pack: &'a Pack) -> impl Iterator<Item = ChosenCase<'a>> {
        self.sample(self.population(pack), self.limit).into_iter()
    }

    /// Whether it asks a case at all. Only choices have a likelihood.
    pub fn asks(&self, case: &Case) -> bool {
        self.generates() || case.checks.choice().is_some()
    }

    /// Whether any reply is written, and not only scored by likelihood.
    pub fn generates(&self) -> bool {
        self.likelihoods.contains(&LikelihoodWay::Off)
    }

    /// A pack that has none of the named variants runs with its first.
    pub fn variants<'a>(&self, pack: &'a Pack) -> Vec<Option<&'a str>> {
        let is_chosen = |name: &&str| {
            self.variants
                .iter()
                .any(|asked| asked == name || asked == ALL_VARIANTS)
        };
        let chosen: Vec<_> = pack.variant_names().filter(is_chosen).map(Some).collect();

        if chosen.is_empty() {
            vec![pack.variant_names().next()]
        } else {
            chosen
        }
    }

    pub fn check(&self, packs: &[&Pack]) -> Result<()> {
        let ids = || {
            packs
                .iter()
                .flat_map(|pack| &pack.cases)
                .flat_map(Case::names)
        };
        let known_ids: HashSet<&str> = ids().collect();

        if let Some(id) = self
            .ids
            .iter()
            .filter(|id| !known_ids.contains(id.as_str()))
            .min()
        {
            anyhow::bail!(
                "--case: there is no case `{id}`; {}",
                text::suggestion(id, ids())
            );
        }

        let variants = || packs.iter().flat_map(|pack| pack.variant_names());
        for name in self.variants.iter().filter(|name| *name != ALL_VARIANTS) {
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
            !self.constraints.contains(&true)
                || chosen.any(|own| own.case.checks.schemas().next().is_some()),
            "--constrain needs a `json` check with a `schema`, and no chosen case has one"
        );

        let chosen = packs
            .iter()
            .map(|pack| (*pack, Vec::from_iter(self.cases(pack))));
        likelihood::check(&self.likelihoods, chosen)
    }
}
