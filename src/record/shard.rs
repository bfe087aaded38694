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
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let valid =
            numbers.filter(|&(index, count)| (1..=count).contains(&index) && count <= 100_000);
        valid
            .map(|(index, count)| Shard { index, count })
            .context("write it as I/N, with I from 1 to N, such as 1/4")
    }

    /// Whether it has the middle of a piece of work, given by its rank at each level of the plan.
    pub fn owns(self, ranks: &[Rank]) -> bool {
        let mut index: u128 = 0;
        let mut count: u128 = 1;
        for rank in ranks {
            index = index * rank.among as u128 + rank.index as u128;
            count *= rank.among as u128;
        }
        (2 * index + 1) * u128::from(self.count) / (2 * count) + 1 == u128::from(self.index)
    }
}

/// A piece of work's place among its siblings, from 0.
#[derive(Clone, Copy, Debug)]
pub struct Rank {
    pub index: usize,
    pub among: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_piece_has_one_owner_and_neighbours_stay_together() {
        let owners = |count, ranks: &[Rank]| -> Vec<u32> {
            (1..=count)
                .filter(|&index| Shard { index, count }.owns(ranks))
                .collect()
        };

        let piece = |number: usize| {
            [
                Rank {
                    index: number / 4,
                    among: 2,
                },
                Rank {
                    index: number % 4,
                    among: 4,
                },
            ]
        };

        let all: Vec<u32> = (0..8)
            .flat_map(|number| owners(4, &piece(number)))
            .collect();
        assert_eq!(all, [1, 1, 2, 2, 3, 3, 4, 4]);
        assert_eq!(owners(7, &[Rank { index: 0, among: 1 }]).len(), 1);
    }
}
