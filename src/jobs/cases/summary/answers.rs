//! What a pass rate hides: the accuracy for each field and each label, and what a model gives instead.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde::Serialize;

use super::reply_set::{ReplySet, Scored, Tally};
use crate::check::answer::phrase::bare;
use crate::record::Cause;
use crate::stats::{Estimate, Paired, Stopping};

/// Earlier scorers did not note what a reply gave.
const FIRST_SCORER_VERSION: u32 = 2;
/// Values that repeat are labels, unless there are more than this.
const MOST_VALUES: usize = 50;

/// Of one JSON field, or of the replies' one label.
#[derive(Serialize)]
pub struct AnswerSummary {
    /// None for the whole reply.
    pub field: Option<String>,
    pub accuracy: Option<Estimate>,
    /// None unless its values are a few labels.
    pub labels: Option<Confusion>,
}

#[derive(Serialize)]
pub struct Confusion {
    /// In the order of the alphabet.
    pub rows: Vec<LabelRow>,
    pub baseline: Baseline,
    /// The label that the model gave most, and how often.
    pub favourite: Option<(String, usize)>,
    pub replies: usize,
}

/// The replies to the cases that expect one label.
#[derive(Default, Serialize)]
pub struct LabelRow {
    pub label: String,
    pub cases: usize,
    pub accuracy: Option<Estimate>,
    /// By the label that they gave.
    pub given: BTreeMap<String, usize>,
    /// They gave something that no case expects.
    pub other: usize,
    pub unreadable: usize,
    pub cut_off: usize,
}

/// Always giving the commonest answer.
#[derive(Serialize)]
pub struct Baseline {
    pub label: String,
    pub accuracy: f64,
    /// The model against it, case by case.
    pub lead: Paired,
}

/// One reply's answer to one field.
struct Observation<'a> {
    case: &'a str,
    expected: Option<String>,
    is_one_of_few: bool,
    given: Option<&'a str>,
    is_right: bool,
    is_cut_off: bool,
}

fn observations<'a>(scored: &Scored<'a>) -> IndexMap<Option<&'a str>, Observation<'a>> {
    let answers = scored.verdict.map_or(&[][..], |verdict| &verdict.answers);

    // Several rules for one field are one question.
    let mut by_field = IndexMap::new();
    for expected in scored.case.checks.expected() {
        let own = Vec::from_iter(
            answers
                .iter()
                .filter(|answer| answer.field.as_deref() == expected.field),
        );
        by_field
            .entry(expected.field)
            .or_insert_with(|| Observation {
                case: &scored.case.id,
                expected: expected.label,
                is_one_of_few: expected.is_one_of_few,
                given: own.first().and_then(|answer| answer.given.as_deref()),
                is_right: !own.is_empty() && own.iter().all(|answer| answer.is_right),
                is_cut_off: scored.cause().is_some_and(Cause::is_cut_off),
            });
    }
    by_field
}

fn shares<'a>(observations: &[&Observation<'a>]) -> BTreeMap<&'a str, f64> {
    let mut tallies: BTreeMap<&str, Tally> = BTreeMap::new();
    for own in observations {
        let tally = tallies.entry(own.case).or_default();
        tally.met += usize::from(own.is_right);
        tally.trials += 1;
    }
    tallies
        .into_iter()
        .map(|(case, tally)| (case, tally.share()))
        .collect()
}

fn accuracy(observations: &[&Observation], stopping: Stopping) -> Option<Estimate> {
    stopping.rate(&Vec::from_iter(shares(observations).into_values()))
}

impl LabelRow {
    /// `spellings` has each label that some case expects, by its bare form.
    fn of(
        label: &str,
        observations: &[&Observation],
        spellings: &HashMap<String, &str>,
        stopping: Stopping,
    ) -> LabelRow {
        let mut row = LabelRow {
            label: label.to_owned(),
            cases: shares(observations).len(),
            accuracy: accuracy(observations, stopping),
            ..LabelRow::default()
        };

        for own in observations {
            let known = |given: &str| {
                spellings
                    .get(&bare(if given == "null" { "" } else { given }))
                    .copied()
            };
            let count = match (
                own.is_right.then_some(label).or_else(|| known(own.given?)),
                own.given,
            ) {
                (Some(given), _) => row.given.entry(given.to_owned()).or_default(),
                (None, Some(given)) if own.is_one_of_few => {
                    row.given.entry(given.to_owned()).or_default()
                }
                (None, Some(_)) => &mut row.other,
                (None, None) if own.is_cut_off => &mut row.cut_off,
                (None, None) => &mut row.unreadable,
            };
            *count += 1;
        }
        row
    }
}

impl Confusion {
    fn of(observations: &[&Observation], stopping: Stopping) -> Option<Confusion> {
        let mut by_label: BTreeMap<String, Vec<&Observation>> = BTreeMap::new();
        for own in observations {
            by_label
                .entry(bare(own.expected.as_ref()?))
                .or_default()
                .push(own);
        }

        let all_shares = shares(observations);
        let repeats = by_label.len() <= MOST_VALUES && 2 * by_label.len() <= all_shares.len();
        if by_label.len() < 2 || !(repeats || observations.iter().all(|own| own.is_one_of_few)) {
            return None;
        }

        let spellings = by_label
            .iter()
            .filter_map(|(key, own)| Some((key.clone(), own[0].expected.as_deref()?)));
        let spellings: HashMap<String, &str> = spellings.collect();
        let rows = Vec::from_iter(
            by_label
                .iter()
                .map(|(key, own)| LabelRow::of(spellings[key], own, &spellings, stopping)),
        );

        let (commonest, its_own) = rows
            .iter()
            .zip(by_label.values())
            .rev()
            .max_by_key(|(row, _)| row.cases)?;
        let its_cases = shares(its_own);
        let leads = all_shares
            .iter()
            .map(|(case, share)| share - f64::from(its_cases.contains_key(case)));
        let baseline = Baseline {
            label: commonest.label.clone(),
            accuracy: commonest.cases as f64 / all_shares.len() as f64,
            lead: stopping.paired(&Vec::from_iter(leads))?,
        };

        let mut times_given: BTreeMap<String, usize> = BTreeMap::new();
        for (label, count) in rows.iter().flat_map(|row| &row.given) {
            *times_given.entry(label.clone()).or_default() += count;
        }

        Some(Confusion {
            rows,
            baseline,
            favourite: times_given.into_iter().max_by_key(|(_, count)| *count),
            replies: observations.len(),
        })
    }
}

impl AnswerSummary {
    /// For each field that most of the cases ask for, and for their label.
    pub fn all(set: &ReplySet) -> Vec<AnswerSummary> {
        if set
            .scorer_versions()
            .any(|version| version < FIRST_SCORER_VERSION)
        {
            return Vec::new();
        }

        let scored = Vec::from_iter(set.replies.iter().filter(|scored| scored.score.is_some()));
        let mut by_field: IndexMap<Option<&str>, Vec<Observation>> = IndexMap::new();
        for (field, observation) in scored.iter().flat_map(|own| observations(own)) {
            by_field.entry(field).or_default().push(observation);
        }
        by_field.retain(|_, own| 2 * own.len() >= scored.len());

        let summaries = by_field.iter().map(|(field, own)| {
            let own = Vec::from_iter(own);
            AnswerSummary {
                field: field.map(|path| path.trim_start_matches('/').to_owned()),
                accuracy: accuracy(&own, set.stopping()),
                labels: Confusion::of(&own, set.stopping()),
            }
        });
        summaries
            .filter(|own| own.field.is_some() || own.labels.is_some())
            .collect()
    }
}
