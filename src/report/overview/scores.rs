//! A model's score on a pack, and whether it can stand beside the others.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::Job;
use crate::report::cells::Summary;
use crate::stats::{self, Estimate};
use crate::{digest, text};

#[derive(Clone)]
pub struct Score {
    pub estimate: Estimate,
    /// For one trial of each case.
    pub points: (f64, f64),
    /// Why it is not comparable.
    pub flaw: Option<String>,
    /// The share of its replies that were cut off, in words, if that is large.
    pub cut_off: Option<String>,
}

fn cases<'a>(summary: &Summary<'a>) -> BTreeSet<&'a str> {
    summary.items.iter().map(|item| &*item.case.id).collect()
}

/// The scale of a database pack's data, unless it is 1.
fn scale(summary: &Summary) -> Option<f64> {
    let setup = &summary.run.setup;
    setup.pack(&summary.cell.pack)?.database.as_ref()?;
    setup.plan.job(Job::Case)?.get("db_scale")?.as_f64().filter(|&scale| scale != 1.0)
}

/// All that must be equal for two scores to be compared, each part with its name.
fn terms(summary: &Summary) -> [(&'static str, String); 5] {
    let run = summary.run;
    let verdicts = summary.items.iter().filter_map(|item| run.state.verdicts.get(&item.reply.head.id));
    let criteria = verdicts.clone().flat_map(|graded| &graded.verdict.rubric).flat_map(|rubric| &rubric.criteria);
    let graders: BTreeSet<&str> =
        criteria.filter_map(|criterion| Some(criterion.graded.as_ref()?.1.as_str())).collect();
    let scorers = verdicts.map(|graded| graded.scorer_version).max().unwrap_or(run.setup.manifest.scorer_version);
    [
        ("version of the pack", run.setup.pack(&summary.cell.pack).map(|pack| pack.hash.clone()).unwrap_or_default()),
        ("choice of cases", digest::id(&cases(summary))),
        ("scale", digest::id(&scale(summary))),
        ("version of the scorers", scorers.to_string()),
        ("grader", digest::id(&graders)),
    ]
}

/// The result that a pack's others are compared with.
pub struct Yardstick {
    terms: [(&'static str, String); 5],
    /// What the column's title adds when that is less than the whole pack.
    pub extent: String,
    /// The pack as a command names it.
    pub word: String,
}

impl Yardstick {
    /// The newest of the fullest results, which come oldest first.
    pub fn among<'a>(results: impl Iterator<Item = &'a Summary<'a>>) -> Option<Yardstick> {
        let size = |own: &Summary| own.run.setup.pack(&own.cell.pack).map_or(0, |pack| pack.cases.len());
        // All of a smaller, later version of the pack is as full as all of an earlier one.
        let fullness = |own: &Summary| if cases(own).len() == size(own) { usize::MAX } else { cases(own).len() };
        let best = results.max_by_key(|own| (own.is_whole(), fullness(own), scale(own).is_none()))?;
        let (own, all) = (cases(best).len(), size(best));
        let parts =
            [(own < all).then(|| format!("{own} of {all} cases")), scale(best).map(|scale| format!("scale {scale}"))];
        let extent = Some(text::join(parts.into_iter().flatten(), ", ")).filter(|parts| !parts.is_empty());
        let origin = best.run.setup.manifest.packs.iter().find(|pack| pack.name == best.cell.pack)?.origin.as_ref();
        let folder = origin.and_then(|origin| origin.file_name()).map(|leaf| format!("./{}", leaf.display()));
        let word = text::quoted_for_shell(folder.as_ref().unwrap_or(&best.cell.pack));
        Some(Yardstick {
            terms: terms(best),
            word,
            extent: extent.map(|parts| format!(" ({parts})")).unwrap_or_default(),
        })
    }

    fn flaw(&self, summary: &Summary) -> Option<String> {
        if summary.run.setup.manifest.shard.is_some() {
            return Some("only a shard's cases; join the shards with dyno merge".to_owned());
        } else if !summary.is_whole() {
            return Some("rows with no score, or an unfinished run".to_owned());
        }
        let (own, _) = terms(summary).into_iter().zip(&self.terms).find(|(own, usual)| own != *usual)?;
        Some(format!("another {}", own.0))
    }

    /// The share of points, with Wilson's interval over the cases.
    pub fn score(&self, summary: &Summary) -> Option<Score> {
        let mut cases: BTreeMap<&str, (f64, Vec<f64>)> = BTreeMap::new();
        for item in &summary.items {
            cases.entry(&item.case.id).or_insert((item.case.weight, Vec::new())).1.extend(item.score);
        }
        let scored: Vec<(f64, f64)> =
            cases.values().filter_map(|(weight, scores)| Some((weight * stats::mean(scores)?, *weight))).collect();
        let points = scored.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        (!scored.is_empty()).then(|| Score {
            estimate: stats::wilson(points.0 / points.1, scored.len()),
            points,
            flaw: self.flaw(summary),
            cut_off: summary.cut_off(),
        })
    }
}
