//! `--from`: an earlier run, and which of its subjects would reply as one of this run's does.

use std::cell::Cell;
use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::subject::Subject;
use crate::folder::{Run, Setup, last_run, read_manifest};
use crate::options::{LoadMode, PromptOptions, SharingOptions};
use crate::plan::combinations::Combination;
use crate::plan::{Formats, JobFormat};
use crate::record::{EngineUse, Entry, Head, Identity, Manifest, ModelRecord, Source, Traffic};
use crate::{digest, text};

pub struct Earlier {
    pub run: Run,
    /// Otherwise it is only the last run, and the user is told what it could save.
    is_named: bool,
    was_offered: Cell<bool>,
}

/// The weights, or the model on a server.
fn source_key(model: &ModelRecord, identity: Option<&Identity>) -> Option<String> {
    match &model.entry.source {
        Source::Endpoint(own) => Some(digest::id(&(&own.url, &own.model, &own.fields))),
        _ => Some(identity?.weights_hash.clone()),
    }
}

/// All that can change a reply, but for what a request itself holds.
fn replier_key(
    setup: &Setup,
    format: &JobFormat,
    model: &ModelRecord,
    identity: Option<&Identity>,
    combination: &Combination,
) -> Option<String> {
    let prompt: PromptOptions = setup.plan.options(format);
    let entry = &model.entry;
    let common = (
        source_key(model, identity)?,
        &entry.effort,
        &entry.marks,
        prompt.max_thinking(),
    );
    let Some(identity) = identity else {
        return Some(digest::id(&common));
    };

    let mut settings = setup.settings(entry, combination).ok()?.settings;
    let draft = model
        .draft_for(settings.speculation)
        .map(|own| &own.weights_hash);
    settings.threads = 0;
    settings.offload.load_mode = LoadMode::Auto;

    let Manifest {
        build,
        devices,
        template_date,
        ..
    } = &setup.manifest;
    let gpus = devices.iter().filter(|device| device.backend != "CPU");
    Some(digest::id(&(
        common,
        (
            &identity.template_hash,
            &entry.vars,
            prompt.variables(),
            template_date,
        ),
        (
            settings,
            setup.plan.options::<SharingOptions>(format).sharing(),
        ),
        (&build.llama_cpp, &build.llama_commit, &build.cpu_features),
        draft,
        Vec::from_iter(gpus.map(|gpu| (&gpu.name, &gpu.description, &gpu.driver_version))),
    )))
}

fn shares_work(then: &Manifest, now: &Manifest) -> bool {
    let sources = |manifest: &Manifest| -> HashSet<String> {
        let models = manifest.models.iter();
        models
            .filter_map(|model| source_key(model, model.identity.as_ref()))
            .collect()
    };
    let has_pack = |name: &String| then.packs.iter().any(|own| own.name == *name);

    now.packs.iter().any(|pack| has_pack(&pack.name)) && !sources(then).is_disjoint(&sources(now))
}

impl Earlier {
    pub fn named(folder: &Path, formats: Formats) -> Result<Earlier> {
        Ok(Earlier {
            run: Run::read(folder, formats).context("--from")?,
            is_named: true,
            was_offered: Cell::new(false),
        })
    }

    /// The last run, if it has one of this run's models and one of its packs.
    pub fn on_offer(setup: &Setup, formats: Formats) -> Option<Earlier> {
        let folder = last_run()?;
        if !shares_work(&read_manifest(&folder).ok()?, &setup.manifest) {
            return None;
        }
        Some(Earlier {
            is_named: false,
            ..Earlier::named(&folder, formats).ok()?
        })
    }

    /// To be asked once something is found that could be taken over.
    pub fn may_be_used(&self) -> bool {
        if !self.is_named && !self.was_offered.replace(true) {
            text::tell(format_args!(
                "note: the last run has some of this work already, and `--from {}` would take it over",
                text::quoted_for_shell(&self.run.path.to_string_lossy())
            ));
        }
        self.is_named
    }

    /// Whether a result there is of the subject's weights, or of its model on its server.
    pub fn has_same_source(&self, head: &Head, subject: &Subject) -> bool {
        let Run { setup, state, .. } = &self.run;
        let then = setup.model(&head.model);
        let then = then.and_then(|model| source_key(model, setup.identity(state, &model.label)));
        then.is_some() && then == source_key(subject.model, subject.identity.as_ref())
    }

    /// The models and combinations there, by their numbers, that reply as the subject does.
    fn alike(&self, subject: &Subject) -> HashSet<(u32, u32)> {
        let format = subject.job.format;
        let identity = subject.identity.as_ref();
        let wanted = replier_key(
            subject.run.setup,
            format,
            subject.model,
            identity,
            &subject.combination,
        );

        let Run { setup, state, .. } = &self.run;
        let mut alike = HashSet::new();
        for (model, model_number) in setup.manifest.models.iter().zip(0..) {
            let identity = setup.identity(state, &model.label);
            let combinations = setup.combinations(format, model).unwrap_or_default();
            for (combination, number) in combinations.iter().zip(0..) {
                if wanted.is_some()
                    && replier_key(setup, format, model, identity, combination) == wanted
                {
                    alike.insert((model_number, number));
                }
            }
        }
        alike
    }

    /// A test for whether a reply there came from the same model and settings as the subject's would.
    pub fn replies_as(&self, subject: &Subject) -> impl Fn(&Head) -> bool + use<> {
        let alike = self.alike(subject);
        move |head| alike.contains(&(head.order.subject.model, head.order.subject.combination))
    }

    /// Copies the record of the settings that a reply there really ran with, unless this run has it.
    pub fn lend_engine_uses(&self, then: &Head, subject: &Subject) -> Result<()> {
        let job = &subject.job.format.name;
        let uses = self.run.state.engine_uses.iter();

        for used in uses.filter(|used| {
            *used.model == *then.model && used.axes == *then.axes && used.job == *job
        }) {
            let copy = EngineUse {
                model: subject.model.label.clone(),
                axes: subject.combination.axes.clone(),
                job: job.clone(),
                settings: used.settings.clone(),
                wall_ns: 0,
                decode_ns: 0,
                traffic: Traffic::default(),
            };
            let is_same = |own: &EngineUse| {
                own.model == copy.model
                    && own.axes == copy.axes
                    && own.job == copy.job
                    && own.settings == copy.settings
            };

            let journal = subject.run.journal;
            if !journal.read(|state| state.engine_uses.iter().any(is_same)) {
                journal.append(Entry::Engine(Box::new(copy)))?;
            }
        }
        Ok(())
    }
}
