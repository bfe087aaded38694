//! Which of a run's models is best on a pack, and which cannot be told from it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::reply_set::{ReplySet, Tally};
use crate::stats::{self, Paired};

#[derive(Serialize)]
pub struct Ranking {
    /// The cases that every one of them has a score for. Only these count.
    pub cases: usize,
    /// The best first.
    pub places: Vec<Place>,
    /// Every pair, those with the best first.
    pub pairs: Vec<Pair>,
}

#[derive(Serialize)]
pub struct Place {
    /// With its share of cut-off replies, if that is worth saying.
    pub name: String,
    pub pass_rate: f64,
}

#[derive(Serialize)]
pub struct Pair {
    /// Indices of places.
    pub ahead: usize,
    pub behind: usize,
    /// Its p-value is corrected for the number of pairs.
    pub paired: Paired,
    /// About how many would make the gap clear. None if it is clear already.
    pub more_cases: Option<usize>,
}

fn pairs(shares: &[Vec<f64>]) -> Option<Vec<Pair>> {
    let count = shares.len() * (shares.len() - 1) / 2;
    let mut pairs = Vec::new();
    for ahead in 0..shares.len() {
        for behind in ahead + 1..shares.len() {
            let leads = Vec::from_iter(
                shares[ahead]
                    .iter()
                    .zip(&shares[behind])
                    .map(|(a, b)| a - b),
            );
            pairs.push(Pair {
                ahead,
                behind,
                paired: Paired::of(&leads)?,
                more_cases: Some(stats::further_cases(&leads, count)),
            });
        }
    }

    let corrected = stats::holm(&Vec::from_iter(pairs.iter().map(|pair| pair.paired.p)));
    for (pair, p) in pairs.iter_mut().zip(corrected) {
        pair.paired.p = p;
        pair.more_cases.take_if(|_| pair.paired.is_gain());
    }
    Some(pairs)
}

impl Ranking {
    /// None unless several models have scores for the same cases.
    pub fn of(sets: &[&ReplySet]) -> Option<Ranking> {
        let scored = sets.iter().map(|&set| (set, set.passes()));
        let scored: Vec<(&ReplySet, BTreeMap<&str, Tally>)> =
            scored.filter(|(_, passes)| !passes.is_empty()).collect();
        let (first, its_passes) = scored.first()?;
        // These tests hold only for a number of cases that was fixed beforehand.
        let was_raced = sets.iter().any(|set| set.stopped_early);
        if was_raced || scored.iter().all(|(set, _)| set.title == first.title) {
            return None;
        }

        let is_common = |id: &&str| scored.iter().all(|(_, passes)| passes.contains_key(id));
        let common = Vec::from_iter(its_passes.keys().copied().filter(is_common));

        let mut ranked = Vec::new();
        for (set, passes) in &scored {
            let shares = Vec::from_iter(common.iter().map(|id| passes[id].share()));
            let name = match set.cut_off().words() {
                Some(words) => format!("{} ({words})", set.name()),
                None => set.name(),
            };
            let pass_rate = stats::mean(&shares)?;
            ranked.push((Place { name, pass_rate }, shares));
        }
        ranked.sort_by(|(a, _), (b, _)| b.pass_rate.total_cmp(&a.pass_rate));

        let (places, shares): (Vec<_>, Vec<_>) = ranked.into_iter().unzip();
        Some(Ranking {
            cases: common.len(),
            places,
            pairs: pairs(&shares)?,
        })
    }

    pub fn with_the_best(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| pair.ahead == 0)
    }
}
