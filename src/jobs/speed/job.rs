//! The speed job behind the interface of all jobs.

use anyhow::Result;

use super::real::{self, Workload};
use super::results::FORMAT;
use super::runner::SpeedRunner;
use super::summary::{SpeedSummary, timings};
use super::{compare, rows, section};
use crate::folder::{Run, Setup};
use crate::jobs::cases::Selection;
use crate::jobs::{Comparison, Item, Job, Side, Usage};
use crate::page::Page;
use crate::plan::JobFormat;
use crate::run::{Opening, Runner, Work};

pub struct Speed;

impl Work for Speed {
    fn format(&self) -> &'static JobFormat {
        &FORMAT
    }

    fn check(&self, setup: &Setup) -> Result<()> {
        let packs = setup.packs_of(&FORMAT);
        if !packs.is_empty() {
            Selection::of_job(setup, &FORMAT).check(&packs)?;
        }
        Workload::of(setup).map(drop)
    }

    fn open(&self, setup: &mut Setup, _: &Opening) -> Result<Box<dyn Runner>> {
        Ok(Box::new(SpeedRunner {
            options: setup.plan.options(&FORMAT),
            workload: Workload::of(setup)?,
        }))
    }
}

impl Job for Speed {
    fn usage(&self) -> Usage {
        Usage {
            work: "speed tests",
            chapter: "Speed",
            question: "How fast is it?",
            about: "Throughput, with llama-bench's flags",
            main_options: &[
                "n_prompt",
                "n_gen",
                "n_depth",
                "streams",
                "prompts",
                "spec_type",
                "tune",
                "device",
                "n_gpu_layers",
                "threads",
                "flash_attn",
            ],
            examples: "\
dyno speed -m model.gguf                      pp512 and tg128
dyno speed -m model.gguf -d 0,4k,16k          the same with a filled cache
dyno speed -m model.gguf -dev all -fa on,off  each device, with and without flash attention
dyno speed -m model.gguf --prompts ./my-pack  real replies, to their first token and their last
dyno speed -m model.gguf --spec-type draft-mtp,ngram-mod    what drafting gains
dyno speed -m http://localhost:8080/v1        a model behind a server
dyno speed -m model.gguf --tune               the best settings, as lines for models.toml",
        }
    }

    fn items<'a>(&self, run: &'a Run) -> Vec<Box<dyn Item + 'a>> {
        rows::items(run)
            .into_iter()
            .chain(real::items(run))
            .collect()
    }

    fn row_fields(&self) -> &'static [&'static str] {
        &[
            "n_prompt",
            "n_gen",
            "n_depth",
            "n_threads",
            "avg_ns",
            "stddev_ns",
            "avg_ts",
            "stddev_ts",
            "samples_ns",
            "samples_ts",
            "device",
        ]
    }

    fn sections(&self, runs: &[&Run]) -> Vec<Page> {
        runs.iter()
            .map(|run| section::page(&SpeedSummary::of(run), real::page(run)))
            .collect()
    }

    fn compare(&self, before: Side, after: Side) -> Comparison {
        let own = |side: Side| {
            let card = side.run.card(side.model);
            let all = timings(side.run).into_iter();
            Vec::from_iter(all.filter(|timing| std::sync::Arc::ptr_eq(&timing.model, &card)))
        };
        let mut comparison = compare::compare(&own(before), &own(after));
        real::add_changes(&mut comparison, before, after);
        comparison
    }

    fn warnings(&self, run: &Run) -> Vec<String> {
        let mut warnings = Vec::new();
        for timing in timings(run) {
            let explained = timing.doubts.iter().map(|doubt| doubt.explain());
            warnings.extend(
                explained.map(|doubt| format!("{} {}: {doubt}", timing.title, timing.test)),
            );
        }

        warnings
    }
}
