//! A seeded order of a pack's cases, in which every start is a fair sample.

use std::collections::HashMap;

use super::Case;
use crate::digest;

/// From 0 to 1, by its name alone.
fn draw(seed: u64, name: Option<&str>) -> f64 {
    f64::from(digest::seed(&("order", seed, name))) / f64::from(1u32 << 31)
}

/// Each tier is shuffled, and spread evenly over the whole order. So the first N cases have each tier's share to
/// within one case or so, and a larger N keeps them.
pub fn stratified<T>(items: Vec<T>, seed: u64, case_of: impl Fn(&T) -> &Case) -> Vec<T> {
    let mut tiers: HashMap<Option<String>, Vec<(f64, T)>> = HashMap::new();
    for item in items {
        let case = case_of(&item);
        let luck = draw(seed, Some(&case.id));
        tiers
            .entry(case.tier.clone())
            .or_default()
            .push((luck, item));
    }

    let in_order = |a: &(f64, T), b: &(f64, T)| {
        a.0.total_cmp(&b.0)
            .then_with(|| case_of(&a.1).id.cmp(&case_of(&b.1).id))
    };
    let mut placed = Vec::new();
    for (tier, mut members) in tiers {
        members.sort_by(in_order);

        let offset = draw(seed, tier.as_deref());
        let size = members.len() as f64;
        let ranked = members.into_iter().enumerate();
        placed.extend(ranked.map(|(rank, (_, item))| ((rank as f64 + offset) / size, item)));
    }

    placed.sort_by(in_order);
    placed.into_iter().map(|(_, item)| item).collect()
}
