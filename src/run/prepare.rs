//! Everything that can be checked before a new run loads any weights.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::Earlier;
use super::work::{Opening, Runner, Start, Work};
use crate::chat::Template;
use crate::engine::{Worker, Workers};
use crate::folder::Setup;
use crate::generate::{Remote, effort};
use crate::model::{self, Registry};
use crate::options::{EngineOptions, PINNED_DATE, PromptOptions};
use crate::pack::Pack;
use crate::plan::combinations::combinations;
use crate::plan::{Plan, PlannedJob};
use crate::record::{Build, Endpoint, Manifest, ModelEntry, ModelRecord, RUN_FORMAT, Source};
use crate::score::{Access, SCORER_VERSION};
use crate::{input, machine, text};

/// Every job that there is.
pub type Works<'a> = &'a [&'static dyn Work];

pub struct Prepared {
    pub setup: Setup,
    /// Why a model could not be had, by its label.
    pub(super) problems: HashMap<String, String>,
    /// One for each job of the plan.
    pub(super) jobs: Vec<OpenJob>,
    pub(super) workers: Workers,
    pub(super) offline: bool,
    pub(super) earlier: Option<Earlier>,
}

pub(super) struct OpenJob {
    /// Its place among all the jobs that there are.
    pub number: u32,
    pub runner: Box<dyn Runner>,
}

/// A model as the user named it.
pub struct NamedModel<'a> {
    pub label: String,
    /// The folder to which a path in the label is relative.
    pub base: &'a Path,
}

/// A model that an option names may be relative to the working folder, or to the plan's, which is `base`.
pub fn folder_of<'a>(label: &str, base: &'a Path) -> &'a Path {
    if Path::new(label).exists() {
        Path::new("")
    } else {
        base
    }
}

/// The models from the command line, or else the plan's, whose folder is `base`, or else the usual ones.
pub fn chosen_models<'a>(
    works: Works,
    from_flags: Vec<String>,
    plan: &Plan,
    base: &'a Path,
) -> Vec<NamedModel<'a>> {
    let named = |labels: Vec<String>, base| {
        labels
            .into_iter()
            .map(|label| NamedModel { label, base })
            .collect()
    };

    if !from_flags.is_empty() {
        named(from_flags, Path::new(""))
    } else if !plan.models.is_empty() {
        named(plan.models.clone(), base)
    } else if let Some(usual) = works.iter().find_map(|work| work.usual_models(plan)) {
        let folder = usual.first().map_or(base, |label| folder_of(label, base));
        named(usual, folder)
    } else {
        named(vec![model::STARTER.to_owned()], Path::new(""))
    }
}

/// The vector instructions that this CPU has and the build does not use.
pub fn unused_features(build: &Build) -> Vec<&'static str> {
    // The portable build has picked the best of its variants, which may leave out a feature of this CPU.
    if crate::engine::library_folder().is_some() {
        return Vec::new();
    }

    let mut features = machine::cpu_features();
    features.retain(|feature| !build.cpu_features.iter().any(|built| built == feature));
    features
}

/// Says what this build leaves unused, unless every model is behind a server.
fn warn_of_the_build(manifest: &Manifest) {
    let is_served = |model: &ModelRecord| matches!(model.entry.source, Source::Endpoint(_));
    if manifest.models.iter().all(is_served) {
        return;
    }

    let unused = unused_features(&manifest.build);
    if !unused.is_empty() {
        text::warn(format_args!(
            "this CPU has {}, which this build does not use; rebuild with RUSTFLAGS='-C target-cpu=native'",
            unused.join(", ")
        ));
    }

    let has_gpu = manifest
        .devices
        .iter()
        .any(|device| device.kind != crate::record::DeviceKind::Cpu);
    let consequence = if has_gpu {
        ""
    } else {
        "; this run is on the CPU"
    };
    for backend in &manifest.build.unavailable {
        text::warn(format_args!("{backend}{consequence}"));
    }
}

fn prompt_options(plan: &Plan) -> impl Iterator<Item = &PromptOptions> {
    plan.jobs.iter().filter_map(|job| job.options.find())
}

/// A setup with no models yet.
pub fn setup(plan: Plan, packs: Vec<Pack>) -> Result<Setup> {
    let described = Worker::describe()?;
    let dated = prompt_options(&plan).find(|options| options.date.is_some());

    let manifest = Manifest {
        format: RUN_FORMAT,
        created: jiff::Timestamp::now().to_string(),
        template_date: dated.map_or(PINNED_DATE, PromptOptions::date).to_owned(),
        build: described.build,
        machine: machine::describe(),
        devices: described.devices,
        scorer_version: SCORER_VERSION,
        packs: packs.iter().map(Pack::record).collect(),
        ..Manifest::default()
    };
    Ok(Setup {
        plan,
        manifest,
        packs,
    })
}

fn open_packs(plan: &Plan, base: &Path) -> Result<Vec<Pack>> {
    let mut packs: Vec<Pack> = Vec::new();
    for job in &plan.jobs {
        let mut seen = HashSet::new();
        if let Some(twice) = job.packs.iter().find(|name| !seen.insert(*name)) {
            bail!("the pack {twice} is named twice; name it once");
        }
    }

    for name in plan.packs() {
        let pack = Pack::open(name, base)?;
        ensure!(
            packs
                .iter()
                .all(|other| !other.name.eq_ignore_ascii_case(&pack.name)),
            "two packs are named {}; change `name` in {}",
            pack.name,
            pack.files.show("pack.toml")
        );
        packs.push(pack);
    }

    Ok(packs)
}

/// The text of the template that the plan gives all its models, if it gives one.
pub fn read_template(plan: &Plan) -> Result<Option<String>> {
    let mut paths: Vec<_> = prompt_options(plan)
        .map(|options| options.template.as_ref())
        .collect();
    paths.dedup();
    ensure!(
        paths.len() <= 1,
        "a run has one template for each model; put `template` at the top of the plan"
    );

    paths
        .pop()
        .flatten()
        .map(|path| input::read_text(&path.0, input::FILE_LIMIT))
        .transpose()
}

fn check_endpoint(
    plan: &Plan,
    endpoint: &Endpoint,
    entry: &ModelEntry,
    offline: bool,
) -> Result<()> {
    let possible: Vec<&PlannedJob> = plan
        .jobs
        .iter()
        .filter(|job| !job.format.needs_weights)
        .collect();
    ensure!(
        !possible.is_empty(),
        "an endpoint cannot do the {} job, which needs the whole predictions; name a GGUF",
        text::alternatives(plan.jobs.iter().map(|job| &job.format.name))
    );

    for job in possible {
        let options: PromptOptions = job.options.get();
        Remote::open(endpoint, entry, options.max_thinking(), offline)?;
        for level in options.efforts() {
            effort::for_endpoint(Some(level), &entry.effort)?;
        }
    }
    Ok(())
}

fn check_local_model(setup: &Setup, job: &PlannedJob, entry: &ModelEntry) -> Result<()> {
    for level in job.options.get::<PromptOptions>().efforts() {
        effort::for_template(Some(level), &entry.effort)?;
    }

    let mut most_threads = 0;
    for combination in combinations(&job.options.get(), &setup.manifest.devices)? {
        most_threads = most_threads.max(setup.settings(entry, &combination)?.settings.threads);
    }

    let cores = setup.manifest.machine.cores;
    if most_threads > cores {
        text::warn(format_args!(
            "{most_threads} threads for the {} job are more than the {} that this process can use, \
             which is usually slower",
            job.format.name,
            text::count(cores as usize, "core")
        ));
    }
    Ok(())
}

/// Refuses what this model can never do, however its files turn out.
fn check_model(setup: &Setup, entry: &ModelEntry, offline: bool) -> Result<()> {
    match &entry.source {
        Source::Endpoint(endpoint) => check_endpoint(&setup.plan, endpoint, entry, offline),
        _ => setup
            .plan
            .jobs
            .iter()
            .try_for_each(|job| check_local_model(setup, job, entry)),
    }
}

pub(super) fn formats(works: Works) -> Vec<&'static crate::plan::JobFormat> {
    works.iter().map(|work| work.format()).collect()
}

/// Opens the plan's jobs, which come in the order of `works`.
pub(super) fn open_jobs(
    works: Works,
    setup: &mut Setup,
    opening: &Opening,
) -> Result<Vec<OpenJob>> {
    let mut jobs = Vec::new();
    for (work, number) in works.iter().zip(0..) {
        if setup.plan.job(&work.format().name).is_some() {
            jobs.push(OpenJob {
                number,
                runner: work.open(setup, opening)?,
            });
        }
    }

    Ok(jobs)
}

/// All that a new run starts from, beside its plan.
pub struct NewRun<'a> {
    pub works: Works<'a>,
    pub models: Vec<NamedModel<'a>>,
    /// The folder to which paths in the plan are relative.
    pub base: &'a Path,
    pub registry: &'a Registry,
    pub access: &'a Access,
    pub is_dry: bool,
}

impl NewRun<'_> {
    /// One name may stand for several quantizations.
    fn each_model(&self) -> Result<Vec<NamedModel<'_>>> {
        let mut models = Vec::new();
        for &NamedModel { ref label, base } in &self.models {
            let labels = model::each_quantization(self.registry, label, base, self.access.offline)?;
            models.extend(labels.into_iter().map(|label| NamedModel { label, base }));
        }
        Ok(models)
    }

    pub fn prepare(&self, plan: Plan) -> Result<Prepared> {
        self.complete(self.survey(plan)?)
    }

    /// Reads and checks all that the plan names, and fetches no weights.
    pub fn survey(&self, mut plan: Plan) -> Result<Setup> {
        let packs = open_packs(&plan, self.base)?;
        let template = read_template(&plan)?;
        let models = self.each_model()?;
        plan.models = models.iter().map(|model| model.label.clone()).collect();

        let mut setup = setup(plan, packs)?;
        self.works.iter().try_for_each(|work| work.check(&setup))?;
        for named in &models {
            let model = self.resolve(&setup, named, template.as_ref())?;
            setup.manifest.models.push(model);
        }

        warn_of_the_build(&setup.manifest);
        Ok(setup)
    }

    /// Opens the jobs, and fetches the models.
    pub fn complete(&self, mut setup: Setup) -> Result<Prepared> {
        let formats = formats(self.works);
        let named = setup
            .plan
            .earlier_run()
            .map(|folder| Earlier::named(&folder, &formats))
            .transpose()?;

        let start = Start::New {
            registry: self.registry,
            base: self.base,
            is_dry: self.is_dry,
        };
        let jobs = open_jobs(
            self.works,
            &mut setup,
            &Opening {
                access: self.access,
                start,
            },
        )?;
        let mut problems = self.obtain(&mut setup.manifest.models);

        let finder = super::drafts::DraftFinder {
            registry: self.registry,
            base: self.base,
            offline: self.access.offline,
            takes_any: jobs.iter().any(|job| job.runner.tries_any_draft()),
        };
        problems.extend(finder.equip(&mut setup));

        let models = &setup.manifest.models;
        if problems.len() == models.len() {
            bail!(text::join(
                models.iter().map(|model| &problems[&model.label]),
                "\nerror: "
            ));
        }
        Ok(Prepared {
            earlier: named.or_else(|| Earlier::on_offer(&setup, &formats)),
            setup,
            problems,
            jobs,
            workers: Workers::default(),
            offline: self.access.offline,
        })
    }

    /// Checks a plan that other machines will run, and fetches its models.
    pub fn prepare_for_elsewhere(&self, plan: Plan) -> Result<Prepared> {
        // Their devices are not this machine's. Drafts are models, and are fetched too.
        let mut checked = plan.clone();
        checked.edit(|engine: &mut EngineOptions| {
            *engine = EngineOptions {
                spec_type: engine.spec_type.take(),
                model_draft: engine.model_draft.take(),
                ..EngineOptions::default()
            }
        });

        let mut prepared = self.prepare(checked)?;
        ensure!(
            prepared.problems.is_empty(),
            text::join(prepared.problems.values(), "\nerror: ")
        );
        prepared.setup.plan.jobs = plan.jobs;
        Ok(prepared)
    }

    fn resolve(
        &self,
        setup: &Setup,
        named: &NamedModel,
        template: Option<&String>,
    ) -> Result<ModelRecord> {
        let label = &named.label;
        ensure!(
            setup.model(label).is_none(),
            "the model {label} is named twice; name it once"
        );

        let mut entry = self.registry.resolve(label, named.base)?;
        entry.template = template.cloned().or(entry.template);
        if let Some(source) = &entry.template {
            Template::new(source.clone(), label, &setup.manifest.template_date)?;
        }

        let offline = self.access.offline;
        check_model(setup, &entry, offline).with_context(|| label.clone())?;
        if !self.is_dry {
            Remote::name_the_model(&mut entry, offline).with_context(|| label.clone())?;
        }
        Ok(ModelRecord {
            is_left_out: false,
            drafts: Default::default(),
            label: label.clone(),
            entry,
            identity: None,
        })
    }

    /// Fetches the models, and gives the problems of those that cannot be had.
    fn obtain(&self, models: &mut [ModelRecord]) -> HashMap<String, String> {
        let mut problems = HashMap::new();
        for model in models.iter_mut().filter(|model| !model.is_left_out) {
            match model::obtain(&model.entry, self.access.offline) {
                Ok(identity) => model.identity = identity,
                Err(error) => {
                    problems.insert(model.label.clone(), format!("{error:#}"));
                }
            }
        }

        problems
    }
}
