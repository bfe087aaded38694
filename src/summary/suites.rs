//! Results as test suites: one for each model and job or pack, with a test for each result.

use indexmap::IndexMap;
use serde::Serialize;

use super::Input;
use crate::jobs::{self, Brief};
use crate::record::Outcome;

#[derive(Serialize)]
pub struct Suite {
    pub name: String,
    pub tests: Vec<Test>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    Error,
    Skipped,
}

#[derive(Serialize)]
pub struct Test {
    pub name: String,
    pub status: Status,
    pub seconds: f64,
    /// The cause, if it did not pass.
    pub kind: String,
    pub message: String,
    /// Only that of a failure is kept.
    pub reply: String,
}

impl Test {
    fn of(brief: &Brief) -> Test {
        let status = match brief.outcome {
            Outcome::Pass | Outcome::Done => Status::Passed,
            Outcome::Error => Status::Error,
            Outcome::Pending => Status::Skipped,
            // A needle prompt that does not fit is no miss.
            Outcome::TooLong if !brief.is_scored => Status::Skipped,
            Outcome::TooLong | Outcome::Partial | Outcome::Fail => Status::Failed,
        };

        Test {
            name: brief.full_name(),
            status,
            seconds: brief.seconds.unwrap_or(0.0),
            kind: brief
                .cause
                .map(|cause| cause.to_string())
                .unwrap_or_default(),
            message: brief.why(),
            reply: brief
                .reply
                .filter(|_| status != Status::Passed)
                .unwrap_or_default()
                .to_owned(),
        }
    }

    fn missing(name: String, kind: &str, message: &str) -> Test {
        let reply = String::new();
        Test {
            name,
            status: Status::Error,
            seconds: 0.0,
            kind: kind.to_owned(),
            message: message.to_owned(),
            reply,
        }
    }
}

/// What is missing is an error, so that a part of the work never passes for the whole.
pub fn suites(inputs: &[Input]) -> Vec<Suite> {
    let mut suites: IndexMap<String, Vec<Test>> = IndexMap::new();
    for item in inputs.iter().flat_map(Input::items) {
        let brief = item.brief();
        suites
            .entry(format!("{}: {}", brief.model, brief.group()))
            .or_default()
            .push(Test::of(&brief));
    }

    for run in inputs.iter().filter_map(Input::run) {
        for omission in jobs::ALL.iter().flat_map(|job| job.omissions(run)) {
            let test = Test::missing(omission.item, "no_reply", "there is no reply to this case");
            suites.entry(omission.group).or_default().push(test);
        }

        if !run.state.finished {
            let message = "the run is unfinished; dyno resume goes on with it";
            let test = Test::missing("finished".to_owned(), "unfinished", message);
            suites
                .entry(format!("run {}", run.folder_name()))
                .or_default()
                .push(test);
        }
    }

    suites
        .into_iter()
        .map(|(name, tests)| Suite { name, tests })
        .collect()
}
