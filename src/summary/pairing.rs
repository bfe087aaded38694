//! Which model of one run is compared with which of another.

use anyhow::{Context, Result, bail};

use crate::folder::Run;
use crate::text::{join, suggestion};

/// By their labels.
#[derive(Default)]
pub struct Pairing<'a> {
    pub pairs: Vec<(&'a str, &'a str)>,
    pub only_before: Vec<&'a str>,
    pub only_after: Vec<&'a str>,
}

fn labels(run: &Run) -> Vec<&str> {
    run.setup
        .manifest
        .models
        .iter()
        .map(|model| model.label.as_str())
        .collect()
}

/// By its label, or by its name in tables.
fn find<'a>(run: &'a Run, name: &str) -> Result<&'a str> {
    let labels = labels(run);
    let by_label = labels.iter().find(|label| **label == name);
    let found = by_label.or_else(|| labels.iter().find(|label| run.name(label) == name));

    found.copied().with_context(|| {
        let names = Vec::from_iter(labels.iter().map(|label| run.name(label)));
        let remedy = suggestion(name, names.iter().map(String::as_str));
        format!("{} has no model `{name}`; {remedy}", run.path.display())
    })
}

impl<'a> Pairing<'a> {
    /// One name is that model in both runs. Of two, the first is the earlier run's.
    pub fn named(before: &'a Run, after: &'a Run, names: &[String]) -> Result<Pairing<'a>> {
        let pair = match names {
            [both] => (find(before, both)?, find(after, both)?),
            [old, new] => (find(before, old)?, find(after, new)?),
            _ => bail!("-m takes one model of both runs, or one of each"),
        };

        Ok(Pairing {
            pairs: vec![pair],
            ..Pairing::default()
        })
    }

    /// The models that both have, by name or else by their weights.
    /// Where they share none, a run's only model is set against each of the other's.
    pub fn of(before: &'a Run, after: &'a Run) -> Result<Pairing<'a>> {
        let mut pairing = Pairing {
            pairs: Vec::new(),
            only_before: labels(before),
            only_after: labels(after),
        };
        pairing.join(|old, new| old == new);
        pairing.join(|old, new| before.name(old) == after.name(new));
        pairing.join(|old, new| {
            let weights = before.card(old).weights_hash.clone();
            weights.is_some() && weights == after.card(new).weights_hash
        });
        if !pairing.pairs.is_empty() {
            return Ok(pairing);
        }

        let pairs = match (&pairing.only_before[..], &pairing.only_after[..]) {
            ([old], all) => all.iter().map(|new| (*old, *new)).collect(),
            (all, [new]) => all.iter().map(|old| (*old, *new)).collect(),
            (old, new) => bail!(
                "{} has the models {}, and {} has {}; name one of each, as in: -m A -m B",
                before.path.display(),
                join(old.iter().map(|label| before.name(label)), ", "),
                after.path.display(),
                join(new.iter().map(|label| after.name(label)), ", ")
            ),
        };
        Ok(Pairing {
            pairs,
            ..Pairing::default()
        })
    }

    fn join(&mut self, are_same: impl Fn(&str, &str) -> bool) {
        self.only_before.retain(|&old| {
            let partner = self.only_after.iter().position(|new| are_same(old, new));
            self.pairs
                .extend(partner.map(|index| (old, self.only_after.remove(index))));
            partner.is_none()
        });
    }
}
