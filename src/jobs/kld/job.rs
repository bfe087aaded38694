//! The kld job behind the interface of all jobs.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::earlier::Earlier;
use super::options::KldOptions;
use super::results::FORMAT;
use super::runner::KldRunner;
use super::summary::summaries;
use super::{compare, rows, section, sources};
use crate::digest;
use crate::folder::{Run, Setup};
use crate::jobs::cases::Selection;
use crate::jobs::{Comparison, Item, Job, Side, Usage};
use crate::model::{self, Registry};
use crate::options::ReuseOptions;
use crate::page::Page;
use crate::plan::{JobFormat, Plan};
use crate::record::ModelRecord;
use crate::run::prepare::{folder_of, read_template};
use crate::run::{Opening, Runner, Start, Work};

pub struct Kld;

fn obtain(
    setup: &Setup,
    label: &str,
    registry: &Registry,
    base: &Path,
    offline: bool,
) -> Result<ModelRecord> {
    let mut entry = registry.resolve(label, folder_of(label, base))?;
    entry.template = read_template(&setup.plan)?.or(entry.template);

    let identity = model::obtain(&entry, offline)?
        .context("an endpoint does not give its whole predictions; name a GGUF")?;
    model::insist_on_generator(&identity)?;
    Ok(ModelRecord {
        is_left_out: false,
        drafts: Default::default(),
        label: label.to_owned(),
        entry,
        identity: Some(identity),
    })
}

/// An earlier run's base goes by its name there, so that its weights need not be on this machine.
fn choose_base(
    setup: &Setup,
    earlier: Option<&Earlier>,
    find: impl Fn(&str) -> Result<ModelRecord>,
) -> Result<Option<ModelRecord>> {
    let named = setup.plan.options::<KldOptions>(&FORMAT).base;
    let known = earlier.and_then(Earlier::base);
    let Some(label) = named.filter(|label| {
        known.is_none_or(|known| known.label != label.0 || Path::new(&label.0).exists())
    }) else {
        return Ok(known.cloned());
    };

    let base = find(&label.0).context("--base")?;
    let weights = |model: &ModelRecord| model.identity.as_ref().map(|own| own.weights_hash.clone());
    if let Some(known) = known {
        ensure!(
            weights(known) == weights(&base),
            "--from: that run's reference is of {}, whose weights are not those of {}; leave out --base or --from",
            known.label,
            base.label
        );
    }
    Ok(Some(base))
}

impl Work for Kld {
    fn format(&self) -> &'static JobFormat {
        &FORMAT
    }

    /// The base itself, under the settings that are given.
    fn usual_models(&self, plan: &Plan) -> Option<Vec<String>> {
        match plan.options::<KldOptions>(&FORMAT).base {
            Some(label) => Some(vec![label.0]),
            None => plan
                .options::<ReuseOptions>(&FORMAT)
                .from
                .map(|_| Vec::new()),
        }
    }

    fn check(&self, setup: &Setup) -> Result<()> {
        let Some(job) = setup.plan.job(&FORMAT.name) else {
            return Ok(());
        };

        if setup.plan.choose.is_none() {
            KldOptions::check(job)?;
        }
        ensure!(!setup.plan.models.is_empty(), "name a candidate with -m");
        Selection::of_job(setup, &FORMAT).check(&setup.packs_of(&FORMAT))
    }

    fn open(&self, setup: &mut Setup, opening: &Opening) -> Result<Box<dyn Runner>> {
        let from = setup.plan.options::<ReuseOptions>(&FORMAT).from;
        let mut takes_over = setup.manifest.takes_over_reference;

        if let Start::New { registry, base, .. } = opening.start {
            let earlier = from
                .as_ref()
                .map_or(Ok(None), |folder| Earlier::read(&folder.0))?;
            let find = |label: &str| obtain(setup, label, registry, base, opening.access.offline);
            setup.manifest.base = choose_base(setup, earlier.as_ref(), find)?;

            if let Some(folder) = from.filter(|_| setup.manifest.base.is_none()) {
                anyhow::bail!(
                    "--from: {} has no reference; name the model to compare with, with --base",
                    folder.0.display()
                );
            }
            if let Some(earlier) = &earlier {
                earlier.sources(setup, &sources::planned(setup, true)?)?;
            }
            takes_over = earlier.is_some();
        }

        setup.manifest.takes_over_reference = takes_over;
        let planned = sources::planned(setup, takes_over)?;
        let hashes = Vec::from_iter(planned.iter().map(|own| &own.source.hash));
        opening.pin(
            &mut setup.manifest.text_hash,
            Some(digest::id(&hashes)),
            "what kld reads",
        )?;
        Ok(Box::new(KldRunner { planned }))
    }
}

impl Job for Kld {
    fn usage(&self) -> Usage {
        Usage {
            work: "divergence",
            chapter: "Divergence",
            question: "What does a quantization cost?",
            about: "What a quantization or a cache type costs, against a base model",
            main_options: &[
                "base",
                "text",
                "chunk",
                "chunks",
                "from",
                "limit",
                "cache_type_k",
                "cache_type_v",
            ],
            examples: "\
dyno kld --base big.gguf -m q8.gguf -m q4.gguf              on the built-in prompts
dyno kld --base hf:OWNER/REPO:bf16 -m hf:OWNER/REPO:all ./my-pack     on your own work
dyno kld --base model.gguf -ctk q8_0,q4_0 --text book.txt --chunk 16k   a quantized cache, at depth
dyno kld --from runs/first -m q3.gguf                       one more candidate, without the base
dyno kld -m model.gguf --text wiki.test.raw                 perplexity alone",
        }
    }

    fn items<'a>(&self, run: &'a Run) -> Vec<Box<dyn Item + 'a>> {
        rows::items(run)
    }

    fn row_fields(&self) -> &'static [&'static str] {
        &[
            "source",
            "base",
            "tokens",
            "kld",
            "kld_low",
            "kld_high",
            "kld_median",
            "kld_p99",
            "kld_p999",
            "same_top",
            "ppl",
            "base_ppl",
            "noise_floor",
        ]
    }

    fn sections(&self, runs: &[&Run]) -> Vec<Page> {
        runs.iter()
            .map(|run| section::page(run, &summaries(run)))
            .collect()
    }

    fn compare(&self, before: Side, after: Side) -> Comparison {
        compare::compare(before, after)
    }
}
