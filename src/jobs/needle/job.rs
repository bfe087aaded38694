//! The needle job behind the interface of all jobs.

use anyhow::Result;

use super::haystack::Filler;
use super::options::Design;
use super::results::{FORMAT, design};
use super::runner::NeedleRunner;
use super::summary::sweeps;
use super::{compare, rows, section};
use crate::folder::{Run, Setup};
use crate::jobs::{Comparison, Item, Job, Side, Usage};
use crate::page::Page;
use crate::plan::JobFormat;
use crate::run::{Opening, Runner, Work};

pub struct Needle;

impl Work for Needle {
    fn format(&self) -> &'static JobFormat {
        &FORMAT
    }

    fn check(&self, setup: &Setup) -> Result<()> {
        setup
            .plan
            .job(&FORMAT.name)
            .map_or(Ok(()), |job| Design::check(&job.options))
    }

    fn open(&self, setup: &mut Setup, opening: &Opening) -> Result<Box<dyn Runner>> {
        let design = design(setup);
        let filler = Filler::load(&design.haystack)?;
        opening.pin(
            &mut setup.manifest.haystack_hash,
            Some(filler.hash()),
            "the haystack",
        )?;
        Ok(Box::new(NeedleRunner { design, filler }))
    }
}

impl Job for Needle {
    fn usage(&self) -> Usage {
        Usage {
            work: "needles",
            chapter: "Context",
            question: "How much context can it use?",
            about: "How deep in its context a model still finds things",
            main_options: &[
                "lengths",
                "depths",
                "task",
                "layout",
                "haystack",
                "find_cliff",
                "trials",
                "effort",
                "ctx_size",
            ],
            examples: "\
dyno needle -m model.gguf                           every length that the model and the memory allow
dyno needle -m model.gguf --lengths 4k-64k*2        these lengths
dyno needle -m model.gguf --haystack ./docs         in your own text
dyno needle -m model.gguf -ctk f16,q8_0             what a quantized cache costs",
        }
    }

    fn items<'a>(&self, run: &'a Run) -> Vec<Box<dyn Item + 'a>> {
        rows::items(run)
    }

    fn row_fields(&self) -> &'static [&'static str] {
        &[
            "length",
            "depth",
            "trial",
            "layout",
            "prompt_tokens",
            "needle_offset",
            "evaluated_tokens",
            "expected",
            "reply",
            "score",
        ]
    }

    fn sections(&self, runs: &[&Run]) -> Vec<Page> {
        runs.iter().map(|run| section::page(&sweeps(run))).collect()
    }

    fn compare(&self, before: Side, after: Side) -> Comparison {
        let [old, new] = [before, after].map(|side| {
            let all = sweeps(side.run).into_iter();
            Vec::from_iter(all.filter(|sweep| *sweep.head.model == *side.model))
        });
        compare::compare(&old, &new)
    }
}
