//! What the loop needs of a job.

use std::path::Path;

use anyhow::{Result, ensure};

use super::forecast::Forecast;
use super::rounds::Turn;
use super::subject::{RunContext, Subject};
use crate::folder::Setup;
use crate::model::Registry;
use crate::options::EngineOptions;
use crate::plan::{JobFormat, Plan};
use crate::progress::Load;
use crate::score::Access;

pub const CHANGE_REMEDY: &str = "put back what was there, or start a new run";

/// The working half of a job.
pub trait Work: Sync {
    fn format(&self) -> &'static JobFormat;

    /// The models to run if the plan names none, where those are not the starter model.
    fn usual_models(&self, _plan: &Plan) -> Option<Vec<String>> {
        None
    }

    /// Refuses options that cannot work together. It comes before anything slow.
    fn check(&self, setup: &Setup) -> Result<()>;

    /// Loads and starts what the job needs beside the models.
    fn open(&self, setup: &mut Setup, opening: &Opening) -> Result<Box<dyn Runner>>;
}

pub struct Opening<'a> {
    pub access: &'a Access,
    pub start: Start<'a>,
}

pub enum Start<'a> {
    New {
        registry: &'a Registry,
        /// The folder to which paths in the plan are relative.
        base: &'a Path,
        /// A dry run starts no server, and looks for no toolchain.
        is_dry: bool,
    },
    Resumed,
}

impl Opening<'_> {
    /// Records the hash of an input in a new run's manifest, and refuses to resume if it is another now.
    pub fn pin(
        &self,
        recorded: &mut Option<String>,
        hash: Option<String>,
        input: &str,
    ) -> Result<()> {
        match self.start {
            Start::New { .. } => *recorded = hash,
            Start::Resumed => ensure!(
                *recorded == hash,
                "{input} has changed since the run began; {CHANGE_REMEDY}"
            ),
        }

        Ok(())
    }
}

/// A job that is ready to run.
pub trait Runner {
    /// Does what the journal lacks of this subject, as far as the turn goes.
    fn advance(&self, subject: &Subject, turn: &Turn) -> Result<()>;

    /// What the subject's work would take, with no weights loaded.
    fn forecast(&self, subject: &Subject) -> Result<Vec<Forecast>>;

    /// A quick guess at the subject's work that the journal lacks. Its stages then report in the same terms.
    fn load(&self, subject: &Subject) -> Load;

    /// The engine options whose combinations are its subjects.
    fn subject_options(&self, planned: EngineOptions) -> EngineOptions {
        planned
    }

    /// Whether it would try methods of speculation that the plan does not name.
    fn tries_any_draft(&self) -> bool {
        false
    }

    /// Whether this run, which may be a shard, has any of the subject's work. By default that is never split.
    fn has_share(&self, subject: &Subject) -> bool {
        subject.is_in_share(None)
    }

    /// Comes before any weights load, with all the job's subjects.
    fn begin(&self, _run: RunContext, _subjects: &[&Subject]) -> Result<()> {
        Ok(())
    }

    /// Stops whatever it has running, until it is needed again.
    fn rest(&self) {}

    /// Comes when each subject of a round has had its turn.
    fn end_round(&self, _run: RunContext) -> Result<()> {
        Ok(())
    }
}
