//! What every result starts with: its id, its model, and its place in the plan.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use anyhow::{Error, Result, bail};
use serde::{Deserialize, Serialize};

use crate::options::SettingValues;

/// A job as rows and the journal name it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobName(Cow<'static, str>);

impl JobName {
    pub const fn new(name: &'static str) -> JobName {
        JobName(Cow::Borrowed(name))
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub id: String,
    pub model: Arc<str>,
    /// The engine settings that the plan varies, with this result's values.
    pub axes: Arc<SettingValues>,
    pub order: Order,
    /// It was taken over from an earlier run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused: bool,
}

impl Head {
    pub fn into_reused(self) -> Head {
        Head {
            reused: true,
            ..self
        }
    }

    /// Whether both are of one model under the same engine settings.
    pub fn has_subject_of(&self, other: &Head) -> bool {
        self.model == other.model && self.axes == other.axes
    }
}

/// A subject's place in the plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlanPosition {
    pub model: u32,
    /// Among all the jobs that there are.
    pub job: u32,
    pub combination: u32,
}

/// Sorts results in the plan's order, whenever they finished. It is stored as one list of numbers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Vec<u32>", into = "Vec<u32>")]
pub struct Order {
    pub subject: PlanPosition,
    /// The job's own numbers for a result, the most significant first.
    pub within: Vec<u32>,
}

impl TryFrom<Vec<u32>> for Order {
    type Error = Error;

    fn try_from(numbers: Vec<u32>) -> Result<Order> {
        let [model, job, combination, ref within @ ..] = numbers[..] else {
            bail!("`order` has fewer than three numbers")
        };

        Ok(Order {
            subject: PlanPosition {
                model,
                job,
                combination,
            },
            within: within.to_vec(),
        })
    }
}

impl From<Order> for Vec<u32> {
    fn from(order: Order) -> Vec<u32> {
        let PlanPosition {
            model,
            job,
            combination,
        } = order.subject;
        [model, job, combination]
            .into_iter()
            .chain(order.within)
            .collect()
    }
}
