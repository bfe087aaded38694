//! Quality against cost: the frontier, and the cheapest way to clear a bar.

use serde::Serialize;

use super::cost::CostUnit;
use super::reply_set::ReplySet;
use crate::jobs::CutOff;
use crate::pack::Split;
use crate::stats::{self, Estimate};

#[derive(Serialize)]
pub struct Frontier {
    /// A currency, tokens or seconds.
    pub unit: String,
    /// Of the sets whose rows all have a score.
    pub options: Vec<Priced>,
    /// None unless `--pass-bar` was given.
    pub cheapest: Option<Cheapest>,
}

#[derive(Serialize)]
pub struct Priced {
    pub title: String,
    pub condition: String,
    pub name: String,
    pub cost: f64,
    pub pass_rate: Estimate,
    pub cut_off: CutOff,
    pub on_frontier: bool,
}

#[derive(Serialize)]
pub struct Cheapest {
    pub bar: f64,
    /// The choice is made on the train split, so that the test split can confirm it.
    pub holds_out: bool,
    /// None if nothing clears the bar.
    pub choice: Option<Choice>,
}

#[derive(Serialize)]
pub struct Choice {
    pub name: String,
    pub cost: f64,
    pub pass_rate: Estimate,
    pub cut_off: CutOff,
    pub confirmation: Confirmation,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confirmation {
    NoTestSplit,
    ChosenOnTestSplit,
    Confirmed(Estimate),
    NotConfirmed(Option<Estimate>),
}

struct Costed<'a> {
    set: &'a ReplySet<'a>,
    cost: f64,
}

fn options(costed: &[Costed]) -> Vec<Priced> {
    let priced = |&Costed { set, cost }: &Costed| {
        Some(Priced {
            title: set.title.clone(),
            condition: set.condition.described(),
            name: set.name(),
            cost,
            pass_rate: set.pass_rate()?,
            cut_off: set.cut_off(),
            on_frontier: false,
        })
    };

    let mut options: Vec<Priced> = costed
        .iter()
        .filter(|own| own.set.is_whole())
        .filter_map(priced)
        .collect();

    let merits: Vec<_> = options
        .iter()
        .map(|own| (-own.cost, own.pass_rate.value))
        .collect();
    for (option, on_frontier) in options.iter_mut().zip(stats::frontier(&merits)) {
        option.on_frontier = on_frontier;
    }

    options
}

fn cheapest(costed: &[Costed], bar: f64) -> Cheapest {
    let has = |split| {
        costed
            .iter()
            .flat_map(|own| &own.set.replies)
            .any(|scored| scored.case.split == Some(split))
    };
    let holds_out = has(Split::Train) && has(Split::Test);
    let rate =
        |set: &ReplySet, split| set.pass_rate_of(|case| !holds_out || case.split == Some(split));

    let clearing = costed
        .iter()
        .filter(|own| own.set.is_whole())
        .filter_map(|own| {
            let pass_rate = rate(own.set, Split::Train).filter(|rate| rate.reaches(bar))?;
            Some((own, pass_rate))
        });

    let choice = clearing
        .min_by(|(a, _), (b, _)| a.cost.total_cmp(&b.cost))
        .map(|(&Costed { set, cost }, pass_rate)| {
            let confirmation = match rate(set, Split::Test) {
                _ if !has(Split::Test) => Confirmation::NoTestSplit,
                _ if !holds_out => Confirmation::ChosenOnTestSplit,
                Some(tested) if tested.reaches(bar) => Confirmation::Confirmed(tested),
                tested => Confirmation::NotConfirmed(tested),
            };

            Choice {
                name: set.name(),
                cost,
                pass_rate,
                cut_off: set.cut_off(),
                confirmation,
            }
        });

    Cheapest {
        bar,
        holds_out,
        choice,
    }
}

impl Frontier {
    /// In the first unit in which every set that has verdicts has a cost, if there is one.
    pub fn of<'a>(
        sets: &[&'a ReplySet<'a>],
        currency: Option<&str>,
        bar: Option<f64>,
    ) -> Option<Frontier> {
        let judged = || {
            sets.iter()
                .copied()
                .filter(|set| set.replies.iter().any(|scored| scored.verdict.is_some()))
        };

        let in_unit = |unit: CostUnit| {
            let costed = judged().map(|set| {
                Some(Costed {
                    set,
                    cost: unit.mean(set)?,
                })
            });
            Some((unit, costed.collect::<Option<Vec<_>>>()?))
        };

        let (unit, costed) = CostUnit::ALL.into_iter().find_map(in_unit)?;

        Some(Frontier {
            unit: if unit == CostUnit::Money {
                currency.unwrap_or("billed cost").to_owned()
            } else {
                unit.to_string()
            },
            options: options(&costed),
            cheapest: bar.map(|bar| cheapest(&costed, bar)),
        })
    }
}
