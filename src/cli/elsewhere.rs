//! Checks a plan that other machines will run.

use std::path::Path;

use anyhow::Result;

use super::flags::ModelsFile;
use crate::jobs;
use crate::plan::Plan;
use crate::run::prepare::{NewRun, Prepared, chosen_models};
use crate::score::Access;

/// It fetches the models too, since those machines may have no network. `named` replaces the plan's own.
pub fn prepare(
    path: &Path,
    named: Vec<String>,
    models: &ModelsFile,
    offline: bool,
) -> Result<Prepared> {
    let base = path.parent().unwrap_or(Path::new(""));
    let registry = models.load(base)?;
    let plan = Plan::load(path, &jobs::formats())?;

    let new_run = NewRun {
        works: &jobs::works(),
        models: chosen_models(&jobs::works(), named, &plan, base),
        base,
        registry: &registry,
        access: &Access {
            offline,
            ..Access::default()
        },
        is_dry: true,
    };
    new_run.prepare_for_elsewhere(plan)
}
