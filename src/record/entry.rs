//! The entries of a journal that belong to no one job.

use serde::{Deserialize, Serialize};

use super::{Effective, Head, Identity, JobName};
use crate::options::SettingValues;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum Entry {
    /// A resumed run tries again whatever had ended in an error.
    Resumed,
    /// Nothing was left to do.
    Finished,
    /// A model that could not be had when the manifest was written.
    Model {
        label: String,
        identity: Identity,
    },
    /// The one of the run's models that the others' divergence is from, where the plan names none.
    Base {
        label: String,
    },
    Engine(Box<EngineUse>),
    Failure(Failure),
    Note(Note),
}

/// A job that a model could not do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(flatten)]
    pub head: Head,
    pub job: JobName,
    /// None if it was the whole job.
    pub pack: Option<String>,
    pub reason: String,
}

/// Something that a reader of the results must know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub model: String,
    /// None if it is about the whole run.
    pub job: Option<JobName>,
    pub text: String,
}

/// A stretch of work that the embedded engine did with one set of settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EngineUse {
    pub model: String,
    pub axes: SettingValues,
    pub job: JobName,
    pub settings: Effective,
    /// From the first batch to the last, and the part of it inside llama.cpp's decode.
    pub wall_ns: u64,
    pub decode_ns: u64,
    #[serde(default, flatten)]
    pub traffic: Traffic,
}

/// How full the batches were, and what the engine did for room.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    /// The batches that held output, and the sequences in all of them together.
    pub output_batches: u64,
    pub output_rows: u64,
    /// How often the cache was enlarged.
    pub growths: u32,
    /// Sequences that were left for a later stretch.
    pub set_aside: u32,
}
