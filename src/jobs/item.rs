//! One result of any job, as `show`, JUnit, the page and the rows see it.

use crate::options::Sampling;
use crate::privacy::anonymous;
use crate::record::{Assessed, Call, Cause, Head, JobName, JsonObject, Outcome, Turn};

/// Each view is made when it is asked for, so that a large run is never held twice.
pub trait Item {
    fn head(&self) -> &Head;

    /// Its line of `-o jsonl`.
    fn row(&self) -> JsonObject;

    fn brief(&self) -> Brief<'_>;

    /// Why the harness could not get this result.
    fn fault(&self) -> Option<&str>;

    /// Whether a model was asked or timed for it.
    fn was_tried(&self) -> bool {
        true
    }

    /// None if no text passed.
    fn transcript(&self) -> Option<Transcript<'_>> {
        None
    }

    /// How its reply was really sampled, and the name of the work that it is part of.
    fn sampling(&self) -> Option<(&Sampling, &str)> {
        None
    }
}

pub struct Brief<'a> {
    pub job: &'a JobName,
    /// With the settings that the plan varies.
    pub model: String,
    pub pack: Option<&'a str>,
    /// A case's id, a test's label or a point of the grid.
    pub name: String,
    /// What tells it from others of that name, beside the trial.
    pub role: Option<String>,
    /// Its name does not serve to pick it, so a list gives its id.
    pub needs_id: bool,
    pub trial: Option<u32>,
    pub outcome: Outcome,
    /// It has a score, though that may be 0.
    pub is_scored: bool,
    pub cause: Option<Cause>,
    pub reason: Option<&'a str>,
    pub reply: Option<&'a str>,
    pub seconds: Option<f64>,
}

impl<'a> Brief<'a> {
    /// For a result that has no more to say.
    pub fn new(job: &'a JobName, model: String, name: String, outcome: Outcome) -> Brief<'a> {
        Brief {
            job,
            model,
            pack: None,
            name,
            role: None,
            needs_id: false,
            trial: None,
            outcome,
            is_scored: false,
            cause: None,
            reason: None,
            reply: None,
            seconds: None,
        }
    }

    /// Its pack, or else its job.
    pub fn group(&self) -> String {
        self.pack
            .map_or_else(|| self.job.to_string(), str::to_owned)
    }

    /// Unique within its model and group.
    pub fn full_name(&self) -> String {
        let mut name = if self.name.is_empty() {
            "all".to_owned()
        } else {
            self.name.clone()
        };

        if let Some(role) = &self.role {
            name += &format!(", {role}");
        }
        if let Some(trial) = self.trial.filter(|&trial| trial > 0) {
            name += &format!(", trial {trial}");
        }
        name
    }

    /// The reason, or else the cause, fit to be published.
    pub fn why(&self) -> String {
        match (self.reason, self.cause) {
            (Some(reason), _) if !reason.is_empty() => anonymous(reason),
            (_, cause) => cause.map(|cause| cause.to_string()).unwrap_or_default(),
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Passage {
    pub title: String,
    pub text: String,
}

#[derive(Default)]
pub struct Transcript<'a> {
    pub prompt: Vec<Passage>,
    pub earlier_turns: Vec<Turn>,
    pub thinking: Option<&'a str>,
    pub reply: Option<&'a str>,
    pub calls: &'a [Call],
    /// What the checks took out of the reply.
    pub extracted: Option<&'a str>,
    pub criteria: &'a [Assessed],
    pub failed_tests: &'a [String],
}
