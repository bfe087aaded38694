//! The jobs that a choice may need beside its packs.

use anyhow::{Result, bail, ensure};

use crate::folder::Setup;
use crate::jobs::cases::{self, CaseOptions};
use crate::jobs::kld::{self, KldOptions};
use crate::jobs::speed::{self, SpeedOptions};
use crate::jobs::{self, needle};
use crate::options::need::{Figure, Need};
use crate::options::{
    Axis, EngineOptions, PromptOptions, ReuseOptions, SamplingOptions, Switch, TrialOptions, Whole,
};
use crate::plan::{Plan, PlannedJob};
use crate::record::JobName;

/// What drafting gains is measured on so many of the first pack's cases.
const PROMPTS_TO_TIME: u32 = 8;

/// Gives the plan each job that it lacks, so that flags can reach them. Returns the names of those.
pub fn add_helping_jobs(plan: &mut Plan) -> Result<Vec<JobName>> {
    let Some(packs) = plan.job(&cases::FORMAT.name).cloned() else {
        bail!("a choice needs a pack to go by; add a [run] table with `packs`")
    };

    let mut added = Vec::new();
    for format in [&speed::FORMAT, &needle::FORMAT, &kld::FORMAT] {
        if plan.job(&format.name).is_none() {
            let mut job = PlannedJob::with_defaults(format);
            job.options.override_with(&packs.options);
            plan.jobs.push(job);
            added.push(format.name.clone());
        }
    }

    plan.jobs.sort_by_key(|job| jobs::number(job.format));
    Ok(added)
}

/// The tokens that are in the cache when a candidate is timed.
fn depths(needs: &[Need]) -> Vec<u32> {
    let named = needs.iter().filter(|need| need.figure.has_depth());
    let depths = Vec::from_iter(named.map(Need::depth));
    if depths.is_empty() {
        vec![Need::context(needs).unwrap_or(0)]
    } else {
        depths
    }
}

/// How the cases are asked has no bearing on needles or on divergence.
fn without_asking(job: &mut PlannedJob) {
    job.options
        .edit(|own: &mut SamplingOptions| *own = SamplingOptions::default());
    job.options.edit(|own: &mut TrialOptions| own.trials = None);
    job.options
        .edit(|own: &mut PromptOptions| own.effort = None);
    job.options
        .edit(|own: &mut CaseOptions| *own = CaseOptions::default());
}

/// Has the other jobs measure the packs' own candidates, at the context and the depths that are needed.
pub fn tailor_helping_jobs(plan: &mut Plan, added: &[JobName]) {
    let needs = plan
        .choose
        .as_ref()
        .map(|own| own.needs())
        .unwrap_or_default();
    let context = Need::context(&needs);
    let engine = plan
        .options::<EngineOptions>(&cases::FORMAT)
        .with_baseline();
    let first_pack = plan
        .job(&cases::FORMAT.name)
        .and_then(|job| job.packs.first().cloned());

    plan.jobs
        .retain(|job| job.format.name != needle::FORMAT.name || context.is_some());
    for job in &mut plan.jobs {
        let name = job.format.name.clone();
        let mut own = engine.clone();
        if added.contains(&name) && name != speed::FORMAT.name {
            without_asking(job);
        }

        if name == speed::FORMAT.name {
            // The model is timed where llama-server would put it.
            own.fit.get_or_insert(Axis::single(Switch(true)));
            job.options.edit(|speed: &mut SpeedOptions| {
                let given = speed
                    .n_depth
                    .iter()
                    .flat_map(|axis| axis.iter().map(|depth| depth.get()));
                let all = std::collections::BTreeSet::from_iter(given.chain(depths(&needs)));
                speed.n_depth = Axis::of(all.into_iter().map(Whole::new));
                if engine.speculates() {
                    speed.prompts = speed
                        .prompts
                        .take()
                        .or(first_pack.clone().map(crate::options::Text));
                }
            });
            job.options
                .edit(|cases: &mut CaseOptions| cases.limit = Some(Whole::new(PROMPTS_TO_TIME)));
            job.note_pack_in_option();
        } else if name == needle::FORMAT.name {
            own.ctx_size = own
                .ctx_size
                .or(context.map(|tokens| Axis::single(Whole::new(tokens))));
        } else if name == kld::FORMAT.name && job.options.get::<KldOptions>().base.is_none() {
            job.options
                .edit(|reuse: &mut ReuseOptions| reuse.from = None);
        }
        job.options.edit(|engine: &mut EngineOptions| *engine = own);
    }
}

/// Refuses conditions by which nothing could be chosen.
pub fn check(setup: &Setup) -> Result<()> {
    let gates: cases::GateOptions = setup.plan.options(&cases::FORMAT);
    ensure!(
        setup.plan.choose.is_none() || (gates.min_pass.is_none() && gates.expect.is_none()),
        "a choice has no --min-pass or --expect; give a pack its bar with --need, as in --need 'PACK>=0.85'"
    );

    for need in setup.plan.choose.iter().flat_map(|own| &own.need) {
        need.check(
            setup
                .packs_of(&cases::FORMAT)
                .iter()
                .map(|pack| pack.name.as_str()),
        )?;

        let text = &need.text;
        match need.figure {
            Figure::Pack(_) | Figure::Context => {
                ensure!(
                    need.is_floor(),
                    "--need: `{text}` asks for a worse model; write it with >="
                )
            }
            Figure::Combined => {
                bail!("--need: a choice has no `combined`; give each pack its own bar")
            }
            Figure::Divergence => ensure!(
                setup
                    .plan
                    .options::<KldOptions>(&kld::FORMAT)
                    .base
                    .is_some(),
                "--need: `{text}` needs a model to compare with; name it with --base"
            ),
            _ => {}
        }
    }
    Ok(())
}
