//! Notices a reply that is stuck in an exact loop.
//!
//! A right answer may repeat itself too, as a matrix of zeros does, so the bar is high: it is there to save the
//! thousands of tokens up to a limit, and not the first few hundred.

use crate::record::Token;

const LONGEST_PERIOD: usize = 1024;
const LEAST_REPEATS: usize = 5;
const LEAST_TOKENS: usize = 768;

#[derive(Clone, Default)]
pub struct LoopWatch {
    tokens: Vec<Token>,
    /// For each period from 1, how many of the latest tokens equal the one that far back.
    echoes: Vec<u32>,
}

impl LoopWatch {
    pub fn push(&mut self, token: Token) {
        self.echoes.resize(self.tokens.len().min(LONGEST_PERIOD), 0);
        for (echoes, &earlier) in self.echoes.iter_mut().zip(self.tokens.iter().rev()) {
            *echoes = if earlier == token { *echoes + 1 } else { 0 };
        }
        self.tokens.push(token);
    }

    pub fn is_stuck(&self) -> bool {
        let is_loop = |(period, &echoes): (usize, &u32)| {
            period + echoes as usize >= LEAST_TOKENS.max(LEAST_REPEATS * period)
        };
        (1..).zip(&self.echoes).any(is_loop)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The count of tokens after which it is stuck.
    fn stuck_after(tokens: impl IntoIterator<Item = Token>) -> Option<usize> {
        let mut watch = LoopWatch::default();
        let is_last = |token| {
            watch.push(token);
            watch.is_stuck()
        };
        tokens.into_iter().position(is_last).map(|index| index + 1)
    }

    #[test]
    fn rows_that_differ_only_in_their_number_are_no_loop() {
        let row = |number: Token| (0..30).chain([100 + number]);
        assert_eq!(stuck_after((0..200).flat_map(row)), None);
    }

    #[test]
    fn a_word_that_is_asked_for_three_hundred_times_is_no_loop() {
        assert_eq!(stuck_after([1, 2].repeat(300)), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_loop_is_found_after_768_tokens_or_five_rounds_of_it(lead in 0..300i32, period in 1..400i32) {
            let tokens = (-lead..0).chain((0..period).cycle()).take(5000);
            prop_assert_eq!(stuck_after(tokens), Some((lead + 768i32.max(5 * period)) as usize));
        }
    }
}
