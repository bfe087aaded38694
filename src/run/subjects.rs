//! Lists the subjects of a plan, in the order in which they run.

use anyhow::Result;
use indexmap::IndexSet;

use super::prepare::{OpenJob, Prepared};
use super::subject::{Ranks, RunContext, Subject};
use super::work::Runner;
use crate::digest;
use crate::options::EngineOptions;
use crate::plan::combinations::combinations;
use crate::record::{PlanPosition, Rank, Source};

/// A subject with its job's runner.
pub struct Entrant<'a> {
    pub subject: Subject<'a>,
    pub runner: &'a dyn Runner,
}

/// The subjects of one model in one job.
fn of_job<'a>(
    run: RunContext<'a>,
    open: &OpenJob,
    model_rank: Rank,
    job_rank: Rank,
) -> Result<Vec<Subject<'a>>> {
    let setup = run.setup;
    let model = &setup.manifest.models[model_rank.index];
    let job = &setup.plan.jobs[job_rank.index];
    let identity = run
        .journal
        .read(|state| setup.identity(state, &model.label).cloned());

    // A local model that could not be had is still cut up as on the machines that have it.
    let engine = match model.entry.source {
        Source::Endpoint(_) => EngineOptions::default(),
        _ => open.runner.subject_options(job.options.get()),
    };
    let all = combinations(&engine, &setup.manifest.devices)?;

    let among = all.len();
    let mut subjects = Vec::new();
    for (index, mut combination) in all.into_iter().enumerate() {
        if identity.is_none() {
            combination.axes = Default::default();
        }

        subjects.push(Subject {
            run,
            job,
            model,
            identity: identity.clone(),
            combination,
            position: PlanPosition {
                model: model_rank.index as u32,
                job: open.number,
                combination: index as u32,
            },
            ranks: Ranks {
                model: model_rank,
                job: job_rank,
                combination: Rank { index, among },
            },
        });
    }

    Ok(subjects)
}

/// Every subject that can run, in the plan's order. A model that cannot gets one failure for each job.
pub fn entrants<'a>(prepared: &'a Prepared, run: RunContext<'a>) -> Result<Vec<Entrant<'a>>> {
    let manifest = &run.setup.manifest;
    let mut entrants = Vec::new();

    for (model_index, model) in manifest.models.iter().enumerate() {
        let is_saved =
            manifest.replies_from.is_some() || matches!(model.entry.source, Source::Saved);
        if is_saved || model.is_left_out {
            continue;
        }

        let model_rank = Rank {
            index: model_index,
            among: manifest.models.len(),
        };

        for (job_index, open) in prepared.jobs.iter().enumerate() {
            let job_rank = Rank {
                index: job_index,
                among: prepared.jobs.len(),
            };
            let mut subjects = of_job(run, open, model_rank, job_rank)?;
            subjects.retain(|subject| open.runner.has_share(subject));

            for subject in subjects {
                let format = subject.job.format;
                if let Some(problem) = prepared.problems.get(&model.label) {
                    subject.fail(None, problem.clone())?;
                } else if subject.identity.is_none() && format.needs_weights {
                    // A choice asks of each candidate only what it can give.
                    if run.setup.plan.choose.is_none() {
                        subject.note(format!(
                            "an endpoint cannot do the {} job, so it was left out",
                            format.name
                        ))?;
                    }
                } else {
                    entrants.push(Entrant {
                        subject,
                        runner: open.runner.as_ref(),
                    });
                }
            }
        }
    }

    Ok(entrants)
}

/// Puts a model's subjects with one placement of its weights together, so that they are loaded once for all.
pub fn group_by_placement(entrants: &mut [Entrant]) {
    let mut placements = IndexSet::new();
    entrants.sort_by_cached_key(|Entrant { subject, .. }| {
        let offload = subject
            .settings()
            .ok()
            .map(|own| digest::id(&own.settings.offload.unfitted()));
        placements.insert_full((subject.position.model, offload)).0
    });
}
