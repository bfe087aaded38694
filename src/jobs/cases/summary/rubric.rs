//! Rubrics: each criterion's marks, how graders agree, and the cap that a needle sweep puts on the overall mark.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::reply_set::{ReplySet, Scored};
use crate::folder::Run;
use crate::jobs::cases::results::CaseResults;
use crate::jobs::needle::{SweepSummary, sweeps};
use crate::record::{Assessment, FATAL_CAP, Grader, Grading, Head, Mark, Scoring, TOP_MARK};
use crate::stats;

/// What needle sweeps of the same weights say of a model.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NeedleCap {
    NoSweep,
    Clean,
    Cliff { short: u32, long: u32 },
    Hallucination { length: u32 },
}

/// The sweeps of some runs, by the hash of their weights.
pub struct NeedleCaps<'a>(HashMap<String, Vec<SweepSummary<'a>>>);

impl<'a> NeedleCaps<'a> {
    pub fn of(runs: &[&'a Run]) -> NeedleCaps<'a> {
        let mut by_weights: HashMap<String, Vec<SweepSummary>> = HashMap::new();
        for run in runs {
            for sweep in sweeps(run) {
                if let Some(hash) = &run.card(&sweep.head.model).weights_hash {
                    by_weights.entry(hash.clone()).or_default().push(sweep);
                }
            }
        }

        NeedleCaps(by_weights)
    }

    fn cap(&self, run: &Run, head: &Head) -> NeedleCap {
        let own = run
            .card(&head.model)
            .weights_hash
            .as_ref()
            .and_then(|hash| self.0.get(hash));
        let mut cap = NeedleCap::NoSweep;

        for sweep in own.into_iter().flatten() {
            // A sweep under another cache type, say, is about that setting.
            let differs = sweep
                .head
                .axes
                .iter()
                .any(|(name, value)| head.axes.get(name).is_some_and(|own| own != value));
            let Some(finding) = sweep.finding.as_ref().filter(|_| !differs) else {
                continue;
            };

            if let Some(&(short, long)) = finding.cliffs.first() {
                return NeedleCap::Cliff { short, long };
            }
            if let Some(length) = sweep.hallucinated_at {
                return NeedleCap::Hallucination { length };
            }
            // The grid alone can confirm no cliff.
            if !finding.unconfirmed {
                cap = NeedleCap::Clean;
            }
        }

        cap
    }
}

/// Marks are means over the trials, and None while any of them awaits a grader.
#[derive(Serialize)]
pub struct MarkedCase<'a> {
    pub id: &'a str,
    pub trials: usize,
    pub marked_trials: usize,
    pub criteria: Vec<(&'a str, Option<f64>)>,
    /// None if no trial got as far as the rubric.
    pub overall: Option<Overall>,
    /// With the overall mark under that cap, for a rubric that asks for one.
    pub capped: Option<(NeedleCap, Option<f64>)>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Overall {
    Total {
        marks: Option<f64>,
        most: usize,
    },
    Mean {
        mark: Option<f64>,
        fatal_faults: usize,
    },
}

impl<'a> MarkedCase<'a> {
    fn of(id: &'a str, trials: &[&Scored<'a>], cap: impl Fn() -> NeedleCap) -> MarkedCase<'a> {
        let marked: Vec<&Assessment> = trials
            .iter()
            .filter_map(|scored| scored.assessment())
            .collect();

        let mean = |figure: &dyn Fn(&Assessment) -> Option<f64>| {
            stats::mean(
                &marked
                    .iter()
                    .map(|trial| figure(trial))
                    .collect::<Option<Vec<f64>>>()?,
            )
        };
        let overall_up_to = |most: u8| mean(&|trial| Some(trial.overall()?.min(most).into()));

        let first = marked.first();
        let criteria = first
            .iter()
            .flat_map(|first| first.criteria.iter().enumerate())
            .map(|(index, criterion)| {
                (
                    criterion.name.as_str(),
                    mean(&|trial| trial.criteria.get(index)?.mark().map(f64::from)),
                )
            });

        let overall = first.map(|first| match first.scoring {
            Scoring::Total => Overall::Total {
                marks: mean(&|trial| trial.total().map(f64::from)),
                most: usize::from(TOP_MARK) * first.criteria.len(),
            },
            _ => Overall::Mean {
                mark: overall_up_to(TOP_MARK),
                fatal_faults: marked.iter().filter(|trial| trial.fatal.is_some()).count(),
            },
        });

        let capped = first.filter(|first| first.needle_cap).map(|_| match cap() {
            harmless @ (NeedleCap::NoSweep | NeedleCap::Clean) => {
                (harmless, overall_up_to(TOP_MARK))
            }
            fatal => (fatal, overall_up_to(FATAL_CAP)),
        });

        MarkedCase {
            id,
            trials: trials.len(),
            marked_trials: marked.len(),
            criteria: criteria.collect(),
            overall,
            capped,
        }
    }

    /// The cases whose rubric gives marks, and not only a pass or a fail.
    pub fn all(set: &ReplySet<'a>, caps: &NeedleCaps) -> Vec<MarkedCase<'a>> {
        let mut by_case: BTreeMap<&str, Vec<&Scored>> = BTreeMap::new();
        for scored in &set.replies {
            if scored
                .case
                .checks
                .rubric()
                .is_some_and(|rubric| !matches!(rubric.scoring, Scoring::Threshold(_)))
            {
                by_case.entry(&scored.case.id).or_default().push(scored);
            }
        }

        by_case
            .into_iter()
            .map(|(id, trials)| MarkedCase::of(id, &trials, || caps.cap(set.run, set.head)))
            .collect()
    }
}

/// How a person's and a judge's marks of the same replies compare.
#[derive(Serialize)]
pub struct GraderAgreement<'a> {
    pub person: &'a str,
    pub judge: &'a str,
    pub marks: usize,
    pub same: f64,
    pub within_one: f64,
    /// The judge's mark less the person's.
    pub mean_gap: f64,
}

fn marks_by(gradings: &[Grading], by: Grader) -> impl Iterator<Item = (&str, &[Mark])> {
    let own = gradings.iter().filter(move |grading| grading.by == by);
    own.filter_map(|grading| Some((grading.grader.as_str(), grading.marks.as_deref().ok()?)))
}

/// Over one pack, or over all.
pub fn agreements<'a>(run: &'a Run, pack: Option<&str>) -> Vec<GraderAgreement<'a>> {
    let results: &CaseResults = run.state.results();
    let is_in_pack = |id: &str| {
        pack.is_none_or(|pack| {
            results
                .replies
                .get(id)
                .is_some_and(|own| own.condition.pack == pack)
        })
    };

    let mut gaps: BTreeMap<(&str, &str), Vec<f64>> = BTreeMap::new();
    for (_, gradings) in results.gradings.iter().filter(|(id, _)| is_in_pack(id)) {
        for (person, persons_marks) in marks_by(gradings, Grader::Person) {
            for (judge, judges_marks) in marks_by(gradings, Grader::Judge) {
                let gap = |mark: &Mark| {
                    let judged = judges_marks.iter().find(|other| other.name == mark.name)?;
                    Some(f64::from(judged.score) - f64::from(mark.score))
                };
                gaps.entry((person, judge))
                    .or_default()
                    .extend(persons_marks.iter().filter_map(gap));
            }
        }
    }

    let agreement = |((person, judge), gaps): ((&'a str, &'a str), Vec<f64>)| {
        let within = |most: f64| {
            gaps.iter().filter(|gap| gap.abs() <= most).count() as f64 / gaps.len() as f64
        };
        let mean_gap = stats::mean(&gaps)?;

        Some(GraderAgreement {
            person,
            judge,
            marks: gaps.len(),
            same: within(0.0),
            within_one: within(1.0),
            mean_gap,
        })
    };

    gaps.into_iter().filter_map(agreement).collect()
}

impl std::fmt::Display for GraderAgreement<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Agreement of {} with the judge {}, over {}: {} the same, {} within one; the judge marks {:+.2} on average.",
            self.person,
            self.judge,
            crate::text::count(self.marks, "mark"),
            crate::text::percent(self.same),
            crate::text::percent(self.within_one),
            self.mean_gap
        )
    }
}
