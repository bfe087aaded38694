//! A model's score on a pack, and whether it can stand beside the others.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::jobs::CutOff;
use crate::jobs::cases::FORMAT;
use crate::jobs::cases::summary::ReplySet;
use crate::score::ScoringOptions;
use crate::stats::{self, Estimate};
use crate::text;

#[derive(Clone, Copy, Serialize)]
pub struct Score {
    /// The share of points, with Wilson's interval over the cases.
    pub estimate: Estimate,
    /// For one trial of each case.
    pub points: f64,
    pub most_points: f64,
    pub flaw: Option<Flaw>,
    pub cut_off: CutOff,
}

/// Why a score is not comparable with the others on its pack.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    OnlyAShard,
    Incomplete,
    OtherVersion,
    OtherCases,
    OtherScale,
    OtherScorers,
    OtherGrader,
}

/// All that must be equal for two scores to be compared.
struct Terms<'a> {
    pack_hash: &'a str,
    cases: BTreeSet<&'a str>,
    /// Of a database pack's data, unless it is 1.
    scale: Option<f64>,
    scorer_version: u32,
    graders: BTreeSet<&'a str>,
}

impl<'a> Terms<'a> {
    fn of(set: &ReplySet<'a>) -> Terms<'a> {
        let setup = &set.run.setup;
        let scale = setup
            .plan
            .options::<ScoringOptions>(&FORMAT)
            .database()
            .db_scale;

        Terms {
            pack_hash: &set.pack.hash,
            cases: set.replies.iter().map(|scored| &*scored.case.id).collect(),
            scale: (set.pack.database.is_some() && scale != 1.0).then_some(scale),
            scorer_version: set
                .scorer_versions()
                .max()
                .unwrap_or(setup.manifest.scorer_version),
            graders: set.graders().collect(),
        }
    }

    fn first_difference(&self, other: &Terms) -> Option<Flaw> {
        let differences = [
            (self.pack_hash != other.pack_hash, Flaw::OtherVersion),
            (self.cases != other.cases, Flaw::OtherCases),
            (self.scale != other.scale, Flaw::OtherScale),
            (
                self.scorer_version != other.scorer_version,
                Flaw::OtherScorers,
            ),
            (self.graders != other.graders, Flaw::OtherGrader),
        ];

        differences
            .into_iter()
            .find_map(|(differs, flaw)| differs.then_some(flaw))
    }
}

/// A pack's column, whose terms are those of one result: the baseline that the others are compared with.
#[derive(Serialize)]
pub struct PackColumn<'a> {
    #[serde(skip)]
    terms: Terms<'a>,
    /// In words, if the baseline is less than the whole pack.
    pub extent: Option<String>,
    /// The pack as a command names it.
    pub argument: String,
}

impl<'a> PackColumn<'a> {
    /// The baseline is the newest of the fullest results, which come oldest first.
    pub fn among(sets: &[&ReplySet<'a>]) -> Option<PackColumn<'a>> {
        let merit = |(set, terms): &(&ReplySet, Terms)| {
            // All of a smaller, later version of the pack is as full as all of an earlier one.
            let fullness = if terms.cases.len() == set.pack.cases.len() {
                usize::MAX
            } else {
                terms.cases.len()
            };
            (set.is_whole(), fullness, terms.scale.is_none())
        };

        let (baseline, terms) = sets
            .iter()
            .map(|&set| (set, Terms::of(set)))
            .max_by_key(merit)?;

        let all_cases = baseline.pack.cases.len();
        let part = (terms.cases.len() < all_cases)
            .then(|| format!("{} of {all_cases} cases", terms.cases.len()));
        let extent = text::join(
            part.into_iter()
                .chain(terms.scale.map(|scale| format!("scale {scale}"))),
            ", ",
        );

        let origin = baseline
            .run
            .setup
            .pack_record(&baseline.pack.name)?
            .origin
            .as_ref();

        let folder = origin
            .and_then(|origin| origin.file_name())
            .map(|leaf| format!("./{}", leaf.display()));
        Some(PackColumn {
            terms,
            extent: (!extent.is_empty()).then_some(extent),
            argument: text::quoted_for_shell(folder.as_ref().unwrap_or(&baseline.pack.name)),
        })
    }

    fn flaw(&self, set: &ReplySet) -> Option<Flaw> {
        if set.run.setup.manifest.shard.is_some() {
            Some(Flaw::OnlyAShard)
        } else if !set.is_whole() {
            Some(Flaw::Incomplete)
        } else {
            Terms::of(set).first_difference(&self.terms)
        }
    }

    /// None if no reply has a score.
    pub fn score(&self, set: &ReplySet) -> Option<Score> {
        let mut trials: BTreeMap<&str, (f64, Vec<f64>)> = BTreeMap::new();
        for scored in &set.replies {
            if let Some(score) = scored.score {
                trials
                    .entry(&scored.case.id)
                    .or_insert((scored.case.weight, Vec::new()))
                    .1
                    .push(score);
            }
        }

        let mut points = 0.0;
        let mut most_points = 0.0;
        let mut cases = Vec::new();
        for (weight, scores) in trials.values() {
            let score = stats::mean(scores)?;
            points += weight * score;
            most_points += weight;
            cases.push((score, *weight));
        }

        if cases.is_empty() {
            return None;
        }

        let estimate = match set.stopped_early {
            true => stats::sequential::rate(&cases)?,
            false => stats::wilson(points / most_points, cases.len()),
        };
        Some(Score {
            estimate,
            points,
            most_points,
            flaw: self.flaw(set),
            cut_off: set.cut_off(),
        })
    }
}
