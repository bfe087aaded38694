//! Numbers with bounds, and llama-bench's ranges of them.

use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Deserializer, Serialize};

use super::axis::{Item, LIST_LIMIT};
use super::written::read_from_text;

/// A whole number from `LEAST` to `MOST`. `4k` is 4096, and a list may hold ranges.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Whole<const LEAST: i64, const MOST: i64>(i64);

pub type Tokens = Whole<0, { 1 << 24 }>;
pub type SomeTokens = Whole<1, { 1 << 24 }>;

impl<const LEAST: i64, const MOST: i64> Whole<LEAST, MOST> {
    /// For a number of dyno's own, which need not be within a user's bounds.
    pub fn new(number: u32) -> Self {
        Whole(number.into())
    }

    pub fn get(self) -> u32 {
        const { assert!(LEAST >= 0 && MOST <= u32::MAX as i64) };
        self.0 as u32
    }

    /// For bounds that a `u32` cannot hold.
    pub fn wide(self) -> i64 {
        self.0
    }
}

fn unbounded(text: &str) -> Option<i64> {
    match text.trim().strip_suffix(['k', 'K']) {
        Some(kibi) => kibi.parse::<i64>().ok()?.checked_mul(1024),
        None => text.trim().parse().ok(),
    }
}

impl<const LEAST: i64, const MOST: i64> FromStr for Whole<LEAST, MOST> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = unbounded(text)
            .with_context(|| format!("`{text}` is not a whole number, such as 512 or 4k"))?;
        ensure!(
            (LEAST..=MOST).contains(&number),
            "{number} is out of range; use {LEAST} to {MOST}"
        );
        Ok(Whole(number))
    }
}

impl<'de, const LEAST: i64, const MOST: i64> Deserialize<'de> for Whole<LEAST, MOST> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        read_from_text(source)
    }
}

impl<const LEAST: i64, const MOST: i64> Item for Whole<LEAST, MOST> {
    /// Reads `first`, `first-last`, `first-last+step` or `first-last*factor`.
    fn expand(text: &str) -> Result<Vec<Self>> {
        let Some((first, rest)) = text.split_once('-').filter(|(first, _)| !first.is_empty())
        else {
            return Ok(vec![text.parse()?]);
        };
        let (last, step) = rest.split_once(['+', '*']).unwrap_or((rest, "1"));

        let first = first.parse::<Self>()?.0;
        let last = last.parse::<Self>()?.0;
        let step = unbounded(step)
            .with_context(|| format!("`{text}` is not a range, such as 512-4096*2 or 0-8+2"))?;
        let next = |number: &i64| {
            if rest.contains('*') {
                number.checked_mul(step)
            } else {
                number.checked_add(step)
            }
        };
        ensure!(
            first <= last && next(&first) > Some(first),
            "the range `{text}` does not rise; write it like 512-4096*2"
        );

        let numbers = std::iter::successors(Some(first), next).take_while(|&number| number <= last);
        Ok(numbers.take(LIST_LIMIT + 1).map(Whole).collect())
    }
}

/// A number that need not be whole. [`real!`] defines one.
pub trait Real: Sized {
    const BOUNDS: RangeInclusive<f64>;

    /// None if it is out of bounds.
    fn new(number: f64) -> Option<Self>;

    /// Where the most is 1, `90%` is 0.9.
    fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let is_percentage = text.ends_with('%') && *Self::BOUNDS.end() <= 1.0;
        let divisor = if is_percentage { 100.0 } else { 1.0 };

        let number = text.trim_end_matches('%').parse::<f64>().ok();
        number
            .and_then(|number| Self::new(number / divisor))
            .with_context(|| {
                format!(
                    "`{text}` is not a number from {} to {}",
                    Self::BOUNDS.start(),
                    Self::BOUNDS.end()
                )
            })
    }
}

/// Defines a type for a [`Real`] within these bounds.
macro_rules! real {
    ($(#[$doc:meta])* $name:ident, $bounds:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
        pub struct $name(f64);

        impl $name {
            pub fn get(self) -> f64 {
                self.0
            }
        }

        impl $crate::options::Real for $name {
            const BOUNDS: std::ops::RangeInclusive<f64> = $bounds;

            fn new(number: f64) -> Option<Self> {
                Self::BOUNDS.contains(&number).then_some($name(number))
            }
        }

        impl std::str::FromStr for $name {
            type Err = anyhow::Error;

            fn from_str(text: &str) -> anyhow::Result<Self> {
                $crate::options::Real::parse(text)
            }
        }

        $crate::options::deserialize_from_text!($name);
    };
}
pub(crate) use real;

real!(Share, 0.0..=1.0);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::options::Axis;

    fn read(text: &str) -> Result<Vec<i64>> {
        let axis: Axis<Whole<-1, { 1 << 20 }>> = text.parse()?;
        Ok(axis.iter().map(|number| number.wide()).collect())
    }

    #[test]
    fn ranges_are_read_as_llama_bench_reads_them() {
        assert_eq!(read("512-4096*2").unwrap(), [512, 1024, 2048, 4096]);
        assert_eq!(read("0-5+2").unwrap(), [0, 2, 4]);
        assert_eq!(read("1-3, 2,-1").unwrap(), [1, 2, 3, -1]);
        assert_eq!(read("2k").unwrap(), [2048]);

        for endless in ["0-8*2", "1-8*1", "1-8+0", "8-1", "x", "0-9000"] {
            assert!(read(endless).is_err(), "{endless}");
        }
    }

    #[test]
    fn a_share_may_be_a_percentage() {
        assert_eq!("90%".parse::<Share>().unwrap().get(), 0.9);
        assert!("90".parse::<Share>().is_err());
        assert!("NaN".parse::<Share>().is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_list_that_is_read_is_stored_and_read_back_unchanged(text in "[0-9]{1,3}([-+*k,][0-9]{0,3}){0,4}") {
            if let Ok(axis) = text.parse::<Axis<Tokens>>() {
                let stored = serde_json::to_value(&axis).unwrap();
                prop_assert_eq!(serde_json::from_value::<Axis<Tokens>>(stored).unwrap(), axis);
            }
        }
    }
}
