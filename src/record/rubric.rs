//! Rubrics: what was measured, what graders said, and the marks that they come to.

use serde::{Deserialize, Serialize};

use super::{Verdict, words};
use crate::text::{excerpt, join};

pub const TOP_MARK: u8 = 5;
/// The most that an overall mark can be after a fatal fault.
pub const FATAL_CAP: u8 = 2;

words!(Grader { Judge = "judge", Person = "person" });

/// How marks become a score.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scoring {
    Total,
    Overall,
    /// A pass at this overall mark or above, and otherwise a fail.
    Threshold(u8),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub name: String,
    pub score: u8,
    pub reason: String,
}

/// One grader's marks for the reply `id`, or why there are none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grading {
    pub id: String,
    pub check_hash: String,
    pub by: Grader,
    pub grader: String,
    pub marks: Result<Vec<Mark>, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessed {
    pub name: String,
    /// Who must grade it, if anyone. A person may also stand in for the judge.
    pub by: Option<Grader>,
    pub measured: Option<u8>,
    pub facts: Vec<String>,
    /// The newest mark that counts, and its grader.
    #[serde(skip)]
    pub graded: Option<(Mark, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub scoring: Scoring,
    pub needle_cap: bool,
    /// The score from the case's other checks, with its reason.
    pub ceiling: Option<(f64, String)>,
    pub fatal: Option<String>,
    pub criteria: Vec<Assessed>,
}

impl Assessed {
    /// The lower of the measured and the graded mark; None while a grader is awaited.
    pub fn mark(&self) -> Option<u8> {
        let graded = if self.by.is_some() { self.graded.as_ref()?.0.score } else { TOP_MARK };
        Some(graded.min(self.measured.unwrap_or(TOP_MARK)))
    }
}

impl Assessment {
    pub fn total(&self) -> Option<u32> {
        self.criteria.iter().map(|criterion| criterion.mark().map(u32::from)).sum()
    }

    /// The mean, with a half rounded up, and capped after a fatal fault.
    pub fn overall(&self) -> Option<u8> {
        let mean = (f64::from(self.total()?) / self.criteria.len() as f64).round() as u8;
        Some(if self.fatal.is_some() { mean.min(FATAL_CAP) } else { mean })
    }

    fn score(&self) -> Option<f64> {
        let (top, overall) = (f64::from(TOP_MARK), self.overall()?);
        let own = match self.scoring {
            Scoring::Total => {
                let share = f64::from(self.total()?) / (top * self.criteria.len() as f64);
                if self.fatal.is_some() { share.min(f64::from(FATAL_CAP) / top) } else { share }
            }
            Scoring::Overall => f64::from(overall) / top,
            Scoring::Threshold(least) => f64::from(u8::from(overall >= least)),
        };
        Some(self.ceiling.as_ref().map_or(own, |(ceiling, _)| own.min(*ceiling)))
    }

    fn reason(&self) -> String {
        let lowest = self
            .criteria
            .iter()
            .filter(|criterion| criterion.mark() < Some(TOP_MARK))
            .min_by_key(|criterion| criterion.mark());
        let why = lowest.map(|criterion| {
            let said = criterion.graded.as_ref().filter(|(mark, _)| Some(mark.score) == criterion.mark());
            let failed = || join(criterion.facts.iter().filter(|fact| !fact.ends_with(": yes")), "; ");
            let why = said.map_or_else(failed, |(mark, _)| mark.reason.clone());
            format!(
                "`{}` is marked {} of {TOP_MARK}: {}",
                criterion.name,
                criterion.mark().unwrap_or(1),
                excerpt(&why, 300)
            )
        });
        let fatal = self.fatal.as_ref().map(|fault| format!("a fatal fault caps the score: {fault}"));
        join(fatal.or(why).iter().chain(self.ceiling.iter().map(|(_, reason)| reason)), "; ")
    }
}

impl Verdict {
    /// Works out the outcome of a rubric from its gradings, oldest first.
    pub fn settle(&mut self, gradings: &[Grading]) {
        let Some(rubric) = &mut self.rubric else { return };
        for criterion in &mut rubric.criteria {
            // A person's mark stands, whenever the judge gave its own.
            let newest = |by| gradings.iter().rev().filter(move |grading| grading.by == by);
            let allowed = newest(Grader::Person)
                .chain(newest(Grader::Judge))
                .filter(|grading| criterion.by.is_some_and(|by| by <= grading.by));
            let marks = allowed.filter_map(|grading| Some((grading.marks.as_ref().ok()?, &grading.grader)));
            criterion.graded = marks
                .filter_map(|(marks, grader)| {
                    Some((marks.iter().find(|mark| mark.name == criterion.name)?.clone(), grader.clone()))
                })
                .next();
        }
        let awaited =
            |by| rubric.criteria.iter().any(|criterion| criterion.by == Some(by) && criterion.mark().is_none());
        let failure = gradings.last().and_then(|last| last.marks.as_ref().err()).filter(|_| awaited(Grader::Judge));
        let (score, cause, reason) = match (rubric.score(), failure) {
            (Some(1.0..), _) => (1.0, None, None),
            (Some(score), _) => {
                (score, Some(if rubric.fatal.is_some() { "fatal" } else { "rubric" }), Some(rubric.reason()))
            }
            (None, Some(failure)) => (0.0, Some(Verdict::ERROR), Some(failure.clone())),
            (None, None) if awaited(Grader::Judge) => {
                (0.0, Some(Verdict::PENDING), Some("it awaits a judge: dyno score RUN --judge MODEL".to_owned()))
            }
            (None, None) => (0.0, Some(Verdict::PENDING), Some("it awaits a person: dyno grade RUN".to_owned())),
        };
        (self.score, self.cause, self.reason) = (score, cause.map(str::to_owned), reason);
    }
}
