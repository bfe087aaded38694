//! What a call costs: in money, tokens and time.

use serde::Serialize;

use super::reply_set::{ReplySet, Scored};
use crate::record::{Completion, Prices, Reply};
use crate::stats;
use crate::words::words;

words!(CostSource { Provider = "provider", PriceTable = "price_table", Estimate = "estimate" });

words!(CostUnit { Money = "money", Tokens = "tokens", Seconds = "seconds" });

#[derive(Clone, Copy)]
pub struct Money {
    pub amount: f64,
    pub source: CostSource,
}

/// The time that a reply would be charged alone. Locally it is an estimate: its share of each batch.
fn seconds(done: &Completion) -> Option<f64> {
    let shares = done
        .prompt_ns
        .zip(done.generate_ns)
        .map(|(prompt, output)| (prompt + output) as f64 / 1e9);
    shares.or(done.latency_seconds())
}

fn tokens(done: &Completion) -> Option<f64> {
    Some(f64::from(done.prompt_tokens?) + f64::from(done.output_tokens?))
}

/// The share of the prompt that this reply did not pay for.
pub fn cache_hit_rate(done: &Completion) -> Option<f64> {
    let prompt = done.prompt_tokens.filter(|&tokens| tokens > 0)?;
    let saved = || {
        // The last sampled token of each turn is never evaluated.
        let paid = done.evaluated_tokens? + 1 + done.turns.len() as u32;
        Some((prompt + done.output_tokens? + done.forced_tokens?).saturating_sub(paid))
    };
    Some(f64::from(done.cached_tokens.or_else(saved)?.min(prompt)) / f64::from(prompt))
}

/// With no usage report and no price, there is none.
pub fn money(prices: Option<&Prices>, reply: &Reply) -> Option<Money> {
    let done = reply.answer.completion()?;
    if let Some(amount) = done.reported_cost {
        return Some(Money {
            amount,
            source: CostSource::Provider,
        });
    }

    let prices = prices?;
    let Some(price) = prices.models.get(&*reply.head.model) else {
        // Only a local model's time is this machine's.
        done.prompt_ns?;
        return Some(Money {
            amount: prices.per_hour? * seconds(done)? / 3600.0,
            source: CostSource::Estimate,
        });
    };

    let prompt = f64::from(done.prompt_tokens?);
    let output = f64::from(done.output_tokens?);
    let cached = f64::from(done.cached_tokens.unwrap_or(0)).min(prompt);
    let amount =
        ((prompt - cached) * price.input + cached * price.cached_input + output * price.output)
            / 1e6;
    Some(Money {
        amount,
        source: CostSource::PriceTable,
    })
}

impl CostUnit {
    /// The most telling first.
    pub const ALL: [CostUnit; 3] = [CostUnit::Money, CostUnit::Tokens, CostUnit::Seconds];

    pub fn decimals(self) -> usize {
        match self {
            CostUnit::Money => 6,
            CostUnit::Tokens => 0,
            CostUnit::Seconds => 2,
        }
    }

    fn of_each_call(self, set: &ReplySet) -> Option<Vec<f64>> {
        set.figures(|reply, done| match self {
            CostUnit::Money => {
                money(set.run.setup.manifest.prices.as_ref(), reply).map(|money| money.amount)
            }
            CostUnit::Tokens => tokens(done),
            CostUnit::Seconds => seconds(done),
        })
    }

    /// None unless every reply has a cost in this unit.
    pub fn mean(self, set: &ReplySet) -> Option<f64> {
        stats::mean(&self.of_each_call(set)?)
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub median: f64,
}

impl Spread {
    fn of(figures: Option<Vec<f64>>) -> Option<Spread> {
        let figures = figures?;
        Some(Spread {
            mean: stats::mean(&figures)?,
            median: stats::median(&figures)?,
        })
    }
}

#[derive(Serialize)]
pub struct CostSummary {
    pub tokens: Option<Spread>,
    /// None for a model that did not think.
    pub thinking_tokens: Option<Spread>,
    pub seconds: Option<Spread>,
    pub seconds_are_estimated: bool,
    pub money: Option<Spread>,
    pub money_source: Option<CostSource>,
    pub median_latency: f64,
    pub most_streams: u32,
    pub cache_hit_rate: Option<f64>,
    pub tool_calls: u32,
}

impl CostSummary {
    /// None for replies that were not timed.
    pub fn of(set: &ReplySet) -> Option<CostSummary> {
        let prices = set.run.setup.manifest.prices.as_ref();
        let has_thought = set
            .completions()
            .any(|done| done.thinking.is_some() || done.thinking_tokens > Some(0));

        Some(CostSummary {
            median_latency: stats::median(&set.figures(|_, done| done.latency_seconds())?)?,
            tokens: Spread::of(CostUnit::Tokens.of_each_call(set)),
            thinking_tokens: Spread::of(set.figures(|_, done| done.thinking_tokens.map(f64::from)))
                .filter(|_| has_thought),
            seconds: Spread::of(CostUnit::Seconds.of_each_call(set)),
            seconds_are_estimated: set.completions().any(|done| done.prompt_ns.is_some()),
            money: Spread::of(CostUnit::Money.of_each_call(set)),
            money_source: set
                .replies
                .iter()
                .find_map(|scored| money(prices, scored.reply))
                .map(|money| money.source),
            most_streams: set
                .completions()
                .filter_map(|done| done.streams)
                .max()
                .unwrap_or(1),
            cache_hit_rate: set
                .figures(|_, done| cache_hit_rate(done))
                .and_then(|rates| stats::mean(&rates)),
            tool_calls: set.replies.iter().map(Scored::tool_calls).sum(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_that_another_reply_evaluated_is_a_cache_hit() {
        // Of 100 prompt tokens, 40 were its own. Nine of its ten output tokens were evaluated.
        let done = Completion {
            prompt_tokens: Some(100),
            output_tokens: Some(10),
            forced_tokens: Some(0),
            evaluated_tokens: Some(49),
            ..Completion::default()
        };

        assert_eq!(cache_hit_rate(&done), Some(0.6));
        assert_eq!(
            cache_hit_rate(&Completion {
                cached_tokens: Some(25),
                ..done
            }),
            Some(0.25)
        );
    }
}
