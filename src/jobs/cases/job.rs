//! The job that runs packs, behind the interface of all jobs.

use anyhow::{Result, ensure};

use super::options::{GateOptions, PackOptions};
use super::results::FORMAT;
use super::runner::CaseRunner;
use super::selection::Selection;
use super::summary::{NeedleCaps, PackSummary, reply_sets};
use super::{compare, gates, judging, references, rows, section};
use crate::folder::{Run, Setup};
use crate::jobs::{Comparison, Item, Job, Omission, Side, Usage};
use crate::model::Registry;
use crate::page::Page;
use crate::plan::JobFormat;
use crate::run::prepare::folder_of;
use crate::run::{Opening, Runner, Start, Work};
use crate::score::{Access, Rig};
use crate::text;

pub struct Cases;

/// Finds and tries what the chosen cases' checks need.
fn open_rig(setup: &Setup, opening: &Opening) -> Result<Rig> {
    let options = setup.plan.options(&FORMAT);
    if matches!(opening.start, Start::New { is_dry: true, .. }) {
        return Rig::open(&[], &options, &Access::default());
    }

    let selection = Selection::of(setup);
    let chosen = |pack| {
        (
            pack,
            selection.cases(pack).map(|chosen| chosen.case).collect(),
        )
    };
    Rig::rehearsed(
        &Vec::from_iter(setup.packs_of(&FORMAT).into_iter().map(chosen)),
        &options,
        opening.access,
    )
}

fn load_prices(setup: &mut Setup, registry: &Registry) -> Result<()> {
    setup.manifest.prices = setup.plan.options::<GateOptions>(&FORMAT).load_prices()?;

    let mut priced = setup
        .manifest
        .prices
        .iter()
        .flat_map(|prices| prices.models.keys());
    if let Some(name) =
        priced.find(|name| setup.model(name).is_none() && !registry.entries.contains_key(*name))
    {
        text::warn(format_args!(
            "the price table names `{name}`, which is no model of this run or of models.toml"
        ));
    }
    Ok(())
}

impl Work for Cases {
    fn format(&self) -> &'static JobFormat {
        &FORMAT
    }

    /// Those of the run that it takes over.
    fn usual_models(&self, plan: &crate::plan::Plan) -> Option<Vec<String>> {
        plan.job(&FORMAT.name)?;
        let manifest = crate::folder::read_manifest(&plan.earlier_run()?).ok()?;
        Some(
            manifest
                .models
                .into_iter()
                .map(|model| model.label)
                .collect(),
        )
    }

    fn check(&self, setup: &Setup) -> Result<()> {
        let packs = setup.packs_of(&FORMAT);
        ensure!(
            packs.len() <= 1 || setup.plan.options::<GateOptions>(&FORMAT).expect.is_none(),
            "--expect is the published figure of one pack; run the packs one at a time"
        );
        let gates: GateOptions = setup.plan.options(&FORMAT);
        ensure!(
            !crate::options::is_on(gates.stop_early) || gates.min_pass.is_some(),
            "--stop-early needs a bar to stop at; give --min-pass"
        );
        Selection::of(setup).check(&packs)
    }

    fn open(&self, setup: &mut Setup, opening: &Opening) -> Result<Box<dyn Runner>> {
        if let Start::New { registry, .. } = opening.start {
            load_prices(setup, registry)?;
        }

        let references = references::load(setup)?;
        opening.pin(
            &mut setup.manifest.reference_hash,
            references.own_hash.clone(),
            "the documentation",
        )?;
        let rig = open_rig(setup, opening)?;

        if let Start::New { registry, base, .. } = opening.start
            && let Some(label) = setup.plan.options::<PackOptions>(&FORMAT).judge
        {
            setup.manifest.judge = Some(judging::engage(
                &label.0,
                folder_of(&label.0, base),
                registry,
                opening.access.offline,
            )?);
        }
        Ok(Box::new(CaseRunner {
            selection: Selection::of(setup),
            rig,
            references,
        }))
    }
}

impl Job for Cases {
    fn usage(&self) -> Usage {
        Usage {
            work: "packs",
            chapter: "Packs",
            question: "How good is it at the work?",
            about: "Run packs of cases",
            main_options: &[
                "effort",
                "trials",
                "case",
                "max_tokens",
                "temperature",
                "judge",
                "limit",
                "min_pass",
                "ctx_size",
            ],
            examples: "\
dyno run reasoning -m model.gguf                      a built-in pack
dyno run ./my-pack -m a.gguf -m b.gguf --trials 5     two models on your own cases
dyno run ./my-pack -m model.gguf --effort off,512     where thinking stops paying
dyno run ./my-pack -m http://localhost:8080/v1        a model behind a server",
        }
    }

    fn items<'a>(&self, run: &'a Run) -> Vec<Box<dyn Item + 'a>> {
        rows::items(run)
    }

    fn row_fields(&self) -> &'static [&'static str] {
        &[
            "pack",
            "case",
            "trial",
            "effort",
            "variant",
            "reply",
            "thinking",
            "prompt_tokens",
            "evaluated_tokens",
            "output_tokens",
            "thinking_tokens",
            "finish",
            "score",
        ]
    }

    /// A needle sweep in any of the runs can cap a rubric's mark in another.
    fn sections(&self, runs: &[&Run]) -> Vec<Page> {
        let caps = NeedleCaps::of(runs);
        runs.iter()
            .map(|run| section::page(&PackSummary::all(run, &caps)))
            .collect()
    }

    fn compare(&self, before: Side, after: Side) -> Comparison {
        compare::compare(before, after)
    }

    fn warnings(&self, run: &Run) -> Vec<String> {
        let mut warnings = Vec::new();
        for set in reply_sets(run) {
            if let Some(share) = set.cut_off().words() {
                warnings.push(format!("{} on {}: {share}", set.name(), set.pack.name));
            }
        }
        warnings
    }

    fn unmet_gates(&self, run: &Run) -> Vec<String> {
        let options: GateOptions = run.setup.plan.options(&FORMAT);
        let below = options.min_pass.map(|bar| gates::below(run, bar.get()));
        let unexpected = options
            .expect
            .map(|share| gates::unexpected(run, share.get()));
        below.into_iter().chain(unexpected).flatten().collect()
    }

    fn omissions(&self, run: &Run) -> Vec<Omission> {
        let mut omissions = Vec::new();
        for set in reply_sets(run) {
            let group = format!("{}: {}", set.name(), set.pack.name);
            let cases = set.unanswered_cases().into_iter();
            omissions.extend(cases.map(|id| Omission {
                group: group.clone(),
                item: id.to_owned(),
            }));
        }

        omissions
    }
}
