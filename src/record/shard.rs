//! A stable share of a plan.
//!
//! All the work lies on a line from 0 to 1: models in order, each cut into its jobs, then into combinations of
//! settings, then into cases. A shard is one stretch of that line, so it loads few models and shares prefixes.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub fn parse(text: &str) -> Result<Shard> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let valid = numbers.filter(|&(index, count)| (1..=count).contains(&index) && count <= 100_000);
        valid.map(|(index, count)| Shard { index, count }).context("write it as I/N, with I from 1 to N, such as 1/4")
    }

    /// Whether it has the middle of a piece of work, given as its index and its number of siblings at each level.
    pub fn owns(self, place: &[(usize, usize)]) -> bool {
        let (index, count) = place
            .iter()
            .fold((0, 1), |(index, count), &(own, of)| (index * of as u128 + own as u128, count * of as u128));
        (2 * index + 1) * u128::from(self.count) / (2 * count) + 1 == u128::from(self.index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_has_one_owner_and_neighbours_stay_together() {
        let owners = |count, place: &[(usize, usize)]| {
            (1..=count).filter(|&index| Shard { index, count }.owns(place)).collect::<Vec<_>>()
        };
        let all: Vec<_> =
            (0..2).flat_map(|model| (0..4).flat_map(move |case| owners(4, &[(model, 2), (case, 4)]))).collect();
        assert_eq!(all, [1, 1, 2, 2, 3, 3, 4, 4]);
        assert_eq!(owners(7, &[(0, 1)]).len(), 1);
    }
}
