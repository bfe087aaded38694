//! Rubrics: what was measured, what graders said, and the marks that they come to.

use serde::{Deserialize, Serialize};

use super::Cause;
use crate::text::{excerpt, join};
use crate::words::words;

pub const TOP_MARK: u8 = 5;
/// The most that an overall mark can be after a fatal fault.
pub const FATAL_CAP: u8 = 2;
/// A rounded mean can hide a mark below this, which no pass may have.
const LEAST_PASSING_MARK: u8 = 4;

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
        let graded = if self.by.is_some() {
            self.graded.as_ref()?.0.score
        } else {
            TOP_MARK
        };
        Some(graded.min(self.measured.unwrap_or(TOP_MARK)))
    }
}

impl Assessment {
    pub fn total(&self) -> Option<u32> {
        self.criteria
            .iter()
            .map(|criterion| criterion.mark().map(u32::from))
            .sum()
    }

    /// The mean, with a half rounded up, and capped after a fatal fault.
    pub fn overall(&self) -> Option<u8> {
        let mean = (f64::from(self.total()?) / self.criteria.len() as f64).round() as u8;
        Some(if self.fatal.is_some() {
            mean.min(FATAL_CAP)
        } else {
            mean
        })
    }

    fn score(&self) -> Option<f64> {
        let top = f64::from(TOP_MARK);
        let overall = self.overall()?;
        let own = match self.scoring {
            Scoring::Total => {
                let share = f64::from(self.total()?) / (top * self.criteria.len() as f64);
                if self.fatal.is_some() {
                    share.min(f64::from(FATAL_CAP) / top)
                } else {
                    share
                }
            }
            Scoring::Overall
                if self
                    .criteria
                    .iter()
                    .any(|own| own.mark() < Some(LEAST_PASSING_MARK)) =>
            {
                f64::from(overall.min(LEAST_PASSING_MARK)) / top
            }
            Scoring::Overall => f64::from(overall) / top,
            Scoring::Threshold(least) => f64::from(u8::from(overall >= least)),
        };

        Some(
            self.ceiling
                .as_ref()
                .map_or(own, |(ceiling, _)| own.min(*ceiling)),
        )
    }

    fn reason(&self) -> String {
        let lowest = self
            .criteria
            .iter()
            .filter(|criterion| criterion.mark() < Some(TOP_MARK))
            .min_by_key(|criterion| criterion.mark());

        let why = lowest.map(|criterion| {
            let said = criterion
                .graded
                .as_ref()
                .filter(|(mark, _)| Some(mark.score) == criterion.mark());

            let failed = || {
                join(
                    criterion
                        .facts
                        .iter()
                        .filter(|fact| !fact.ends_with(": yes")),
                    "; ",
                )
            };

            let why = said.map_or_else(failed, |(mark, _)| mark.reason.clone());
            format!(
                "`{}` is marked {} of {TOP_MARK}: {}",
                criterion.name,
                criterion.mark().unwrap_or(1),
                excerpt(&why, 300)
            )
        });

        let fatal = self
            .fatal
            .as_ref()
            .map(|fault| format!("a fatal fault caps the score: {fault}"));

        join(
            fatal
                .or(why)
                .iter()
                .chain(self.ceiling.iter().map(|(_, reason)| reason)),
            "; ",
        )
    }
}

/// What a rubric's marks come to so far.
pub struct Standing {
    pub score: f64,
    pub cause: Option<Cause>,
    pub reason: Option<String>,
}

impl Standing {
    fn below_full(score: f64, cause: Cause, reason: impl Into<String>) -> Standing {
        Standing {
            score,
            cause: Some(cause),
            reason: Some(reason.into()),
        }
    }
}

impl Assessed {
    /// The newest mark that counts. A person's stands, whenever the judge gave its own.
    fn mark_among(&self, gradings: &[Grading]) -> Option<(Mark, String)> {
        let newest = |by| {
            gradings
                .iter()
                .rev()
                .filter(move |grading| grading.by == by)
        };
        let mut allowed = newest(Grader::Person)
            .chain(newest(Grader::Judge))
            .filter(|grading| self.by.is_some_and(|by| by <= grading.by));

        allowed.find_map(|grading| {
            let marks = grading.marks.as_ref().ok()?;
            let mark = marks.iter().find(|mark| mark.name == self.name)?;
            Some((mark.clone(), grading.grader.clone()))
        })
    }
}

impl Assessment {
    /// Takes in the gradings, oldest first.
    pub fn settle(&mut self, gradings: &[Grading]) -> Standing {
        for criterion in &mut self.criteria {
            criterion.graded = criterion.mark_among(gradings);
        }

        let awaits_judge = self
            .criteria
            .iter()
            .any(|own| own.by == Some(Grader::Judge) && own.mark().is_none());
        let failure = gradings.last().and_then(|last| last.marks.as_ref().err());

        match (self.score(), failure) {
            (Some(1.0..), _) => Standing {
                score: 1.0,
                cause: None,
                reason: None,
            },
            (Some(score), _) if self.fatal.is_some() => {
                Standing::below_full(score, Cause::Fatal, self.reason())
            }
            (Some(score), _) => Standing::below_full(score, Cause::Rubric, self.reason()),
            (None, Some(failure)) if awaits_judge => {
                Standing::below_full(0.0, Cause::Error, failure)
            }
            (None, _) if awaits_judge => Standing::below_full(
                0.0,
                Cause::Pending,
                "it awaits a judge: dyno score RUN --judge MODEL",
            ),
            (None, _) => {
                Standing::below_full(0.0, Cause::Pending, "it awaits a person: dyno grade RUN")
            }
        }
    }
}
