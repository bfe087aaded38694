//! Everything that can be checked before weights load: for a new run, and again before resuming one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Journal, judging};
use crate::dialogue::library::Library;
use crate::engine::{Worker, Workers};
use crate::folder::Setup;
use crate::generate::{PromptOptions, Remote, effort};
use crate::model::{self, Registry};
use crate::needle::Filler;
use crate::pack::{Files, Pack, Selection};
use crate::plan::{Plan, axes, options, prices};
use crate::record::{
    Build, Defaults, Entry, Help, Identity, Job, Manifest, ModelEntry, ModelRecord, RUN_FORMAT, Source,
};
use crate::score::{Access, Rig};
use crate::{input, machine, needle, score, speed, text};

pub struct Prepared {
    pub setup: Setup,
    /// Why a model could not be had, by its label.
    pub problems: HashMap<String, String>,
    filler: Option<Filler>,
    pub rig: Rig,
    /// Each pack's reference material, where the plan asks for it.
    pub libraries: Libraries,
    pub workers: Workers,
}

impl Prepared {
    pub fn filler(&self) -> Result<&Filler> {
        self.filler.as_ref().context("the plan has no needle job")
    }
}

/// A model's name, and the folder to which a path in it is relative.
pub type Named<'a> = (String, &'a Path);

fn load_filler(setup: &Setup) -> Result<Option<Filler>> {
    let options: needle::Options = setup.options(Job::Needle)?;
    options.check()?;
    setup.plan.job(Job::Needle).map(|_| Filler::load(&options.haystack)).transpose()
}

type Libraries = HashMap<String, Arc<Library>>;

/// The libraries, and the hash of the user's own documentation.
fn load_libraries(setup: &Setup) -> Result<(Libraries, Option<String>)> {
    let selection: Selection = setup.options(Job::Case)?;
    if selection.reference.iter().all(|help| *help == Help::None) {
        ensure!(
            selection.reference_dir.is_none(),
            "--reference-dir does nothing alone; add --reference tools, forced or prepend"
        );
        return Ok((HashMap::new(), None));
    }
    let named = selection.reference_dir.as_deref().map(Library::of_folder).transpose()?.map(Arc::new);
    let has_text = |pack: &Pack| pack.reference.iter().any(|(_, text)| !text.trim().is_empty());
    let own = |pack: &Pack| has_text(pack).then(|| Arc::new(Library::new(&pack.reference)));
    let libraries: HashMap<_, _> =
        setup.packs.iter().filter_map(|pack| Some((pack.name.clone(), own(pack).or(named.clone())?))).collect();
    ensure!(
        !libraries.is_empty(),
        "--reference: no pack has a reference/ folder with text in it; name a folder of documentation with --reference-dir"
    );
    ensure!(
        named.as_ref().is_none_or(|named| Arc::strong_count(named) > 1),
        "--reference-dir is for packs with no reference/ folder, and each of these has one"
    );
    Ok((libraries, named.map(|library| library.hash.clone())))
}

/// Finds and tries what the chosen cases' checks need. Without `access`, nothing will be scored.
fn open_rig(setup: &Setup, access: Option<&Access>) -> Result<Rig> {
    let selection: Selection = setup.options(Job::Case)?;
    let chosen = |pack| (pack, selection.cases(pack).map(|(case, _)| case).collect::<Vec<_>>());
    let work: Vec<_> = setup.packs.iter().filter(|_| access.is_some()).map(chosen).collect();
    Rig::rehearsed(&work, setup.options(Job::Case)?, access.unwrap_or(&Access::default()))
}

pub(super) fn obtain(entry: &ModelEntry, offline: bool) -> Result<Option<Identity>> {
    match entry.source {
        Source::Endpoint(_) | Source::Saved => Ok(None),
        _ => model::identify(&model::provide(&entry.source, offline)?, entry).map(Some),
    }
}

/// The vector instructions that this CPU has and the build does not use.
pub fn unused_features(build: &Build) -> Vec<&'static str> {
    machine::cpu_features()
        .into_iter()
        .filter(|feature| !build.cpu_features.iter().any(|built| built == feature))
        .collect()
}

/// A setup with no models yet.
pub fn setup(plan: Plan, packs: Vec<Pack>) -> Result<Setup> {
    let described = Worker::describe()?;
    let path = |key: &str| plan.job(Job::Case).and_then(|values| values.get(key)?.as_str());
    let manifest = Manifest {
        format: RUN_FORMAT,
        created: jiff::Timestamp::now().to_string(),
        template_date: plan
            .jobs
            .iter()
            .find_map(|(_, values)| values.get("date")?.as_str())
            .unwrap_or(crate::chat::PINNED_DATE)
            .to_owned(),
        build: described.build,
        machine: machine::describe(),
        devices: described.devices,
        scorer_version: score::SCORER_VERSION,
        models: Vec::new(),
        packs: packs.iter().map(Pack::record).collect(),
        haystack_hash: None,
        judge: None,
        reference_hash: None,
        shard: None,
        defaults: Defaults::default(),
        replies_from: None,
        prices: path("prices").map(|path| prices::load(Path::new(path))).transpose()?,
    };
    Ok(Setup { plan, manifest, packs })
}

/// Refuses what this model can never do, however its files turn out.
fn check_model(setup: &Setup, entry: &ModelEntry, offline: bool) -> Result<()> {
    for (job, values) in &setup.plan.jobs {
        let PromptOptions { effort: levels, max_thinking, .. } = setup.options(*job)?;
        if let Source::Endpoint(endpoint) = &entry.source {
            ensure!(
                setup.plan.job(Job::Case).is_some(),
                "an endpoint can only run packs: speed and needles need exact tokens, so name a GGUF"
            );
            Remote::open(endpoint, entry, max_thinking, offline)?;
            levels
                .iter()
                .filter(|_| *job == Job::Case)
                .try_for_each(|level| effort::for_endpoint(Some(level), &entry.effort).map(drop))?;
            continue;
        }
        levels.iter().try_for_each(|level| effort::for_template(Some(level), &entry.effort).map(drop))?;
        let mut most = 0;
        for combination in axes::combinations(values, &setup.manifest.devices)? {
            most = most.max(axes::settings(entry, &combination, &setup.manifest.devices)?.0.threads);
        }
        let cores = setup.manifest.machine.cores;
        if most > cores {
            text::warn(format_args!(
                "{most} threads for the {job} job are more than the {} that this process can use, which is usually slower",
                text::count(cores as usize, "core")
            ));
        }
    }
    Ok(())
}

/// A dry run starts no server, and looks for no toolchain.
pub fn new_run(
    mut plan: Plan,
    models: &[Named],
    base: &Path,
    registry: &Registry,
    access: &Access,
    dry: bool,
) -> Result<Prepared> {
    let offline = access.offline;
    let mut packs: Vec<Pack> = Vec::new();
    for name in &plan.packs {
        let pack = Pack::open(name, base)?;
        ensure!(
            packs.iter().all(|other| !other.name.eq_ignore_ascii_case(&pack.name)),
            "two packs are named {}; change `name` in {}",
            pack.name,
            pack.files.show("pack.toml")
        );
        packs.push(pack);
    }
    let mut templates: Vec<Option<&str>> = plan
        .jobs
        .iter()
        .filter(|(job, _)| *job != Job::Speed)
        .map(|(_, values)| values.get("template").and_then(Value::as_str))
        .collect();
    templates.dedup();
    ensure!(templates.len() <= 1, "a run has one template for each model; put `template` at the top of the plan");
    let template = templates
        .into_iter()
        .flatten()
        .next()
        .map(|path| input::read_text(Path::new(path), input::FILE_LIMIT))
        .transpose()?;
    plan.models = models.iter().map(|(label, _)| label.clone()).collect();

    let mut setup = setup(plan, packs)?;
    setup.options::<speed::Options>(Job::Speed)?.tests()?;
    setup.options::<Selection>(Job::Case)?.check(&setup.packs)?;
    let filler = load_filler(&setup)?;
    setup.manifest.haystack_hash = filler.as_ref().map(Filler::hash);
    for (label, base) in models {
        ensure!(
            setup.manifest.models.iter().all(|other| other.label != *label),
            "the model {label} is named twice; name it once"
        );
        let mut entry = registry.resolve(label, base)?;
        entry.template = template.clone().or(entry.template);
        if let Some(source) = &entry.template {
            crate::chat::Template::new(source.clone(), label, &setup.manifest.template_date)?;
        }
        check_model(&setup, &entry, offline).with_context(|| label.clone())?;
        if !dry {
            Remote::name_the_model(&mut entry, offline).with_context(|| label.clone())?;
        }
        setup.manifest.models.push(ModelRecord { label: label.clone(), entry, identity: None });
    }
    if let Some(name) = setup
        .manifest
        .prices
        .iter()
        .flat_map(|prices| prices.models.keys())
        .find(|name| !setup.plan.models.contains(name) && !registry.entries.contains_key(*name))
    {
        text::warn(format_args!("the price table names `{name}`, which is no model of this run or of models.toml"));
    }
    if let unused @ [_, ..] = unused_features(&setup.manifest.build).as_slice() {
        text::warn(format_args!(
            "this CPU has {}, which this build does not use; rebuild with RUSTFLAGS='-C target-cpu=native'",
            unused.join(", ")
        ));
    }

    let libraries;
    (libraries, setup.manifest.reference_hash) = load_libraries(&setup)?;
    let rig = open_rig(&setup, (!dry).then_some(access))?;
    if let Some(label) = setup.plan.job(Job::Case).and_then(|values| values.get("judge")?.as_str()) {
        let base = if Path::new(label).exists() { Path::new("") } else { base };
        setup.manifest.judge = Some(judging::engage(label, base, registry, offline)?);
    }
    let mut problems = HashMap::new();
    for model in &mut setup.manifest.models {
        match obtain(&model.entry, offline) {
            Ok(identity) => model.identity = identity,
            Err(error) => drop(problems.insert(model.label.clone(), format!("{error:#}"))),
        }
    }
    if problems.len() == models.len() {
        bail!(text::join(models.iter().map(|(label, _)| &problems[label]), "\nerror: "));
    }
    Ok(Prepared { setup, problems, filler, rig, libraries, workers: Workers::default() })
}

/// Checks a plan that other machines will run, and fetches its models. `named` replaces the plan's own.
pub fn for_elsewhere(path: &Path, named: Vec<String>, registry: &Registry, offline: bool) -> Result<Prepared> {
    let (plan, base) = (Plan::load(path)?, path.parent().unwrap_or(Path::new("")));
    let mut models: Vec<Named> = named.into_iter().map(|label| (label, Path::new(""))).collect();
    if models.is_empty() {
        models.extend(plan.models.iter().map(|label| (label.clone(), base)));
    }
    if models.is_empty() {
        models.push((model::STARTER.to_owned(), base));
    }
    // Their devices are not this machine's.
    let mut checked = plan.clone();
    for (_, values) in &mut checked.jobs {
        options::of_groups(&[options::Group::Engine]).for_each(|opt| drop(values.shift_remove(opt.key)));
    }
    let mut prepared = new_run(checked, &models, base, registry, &Access { offline, ..Access::default() }, true)?;
    ensure!(prepared.problems.is_empty(), text::join(prepared.problems.values(), "\nerror: "));
    prepared.setup.plan.jobs = plan.jobs;
    Ok(prepared)
}

/// Refuses to mix results from before and after a change.
pub fn resumed(setup: Setup, journal: &Journal, access: &Access) -> Result<Prepared> {
    let offline = access.offline;
    const REMEDY: &str = "put back what was there, or start a new run";
    for (record, copy) in setup.manifest.packs.iter().zip(&setup.packs) {
        if let Some(origin) = record.origin.as_ref().filter(|origin| origin.exists()) {
            let pack = match Pack::read(Files::in_folder(origin)?) {
                // A run of format 1 could begin from a pack in Windows-1252, and has its own copy as UTF-8.
                Err(error) if setup.manifest.format == 1 && error.chain().any(|cause| cause.is::<input::NotText>()) => {
                    continue;
                }
                read => read.with_context(|| format!("the pack {} has changed since the run began", record.name))?,
            };
            ensure!(
                pack.hash == record.hash,
                "the pack {} has changed since the run began: {}; {REMEDY}",
                record.name,
                pack.changes_from(&copy.file_hashes())
            );
        }
    }
    let filler = load_filler(&setup)?;
    ensure!(
        filler.as_ref().map(Filler::hash) == setup.manifest.haystack_hash,
        "the haystack has changed since the run began; {REMEDY}"
    );
    let (libraries, hash) = load_libraries(&setup)?;
    ensure!(hash == setup.manifest.reference_hash, "the documentation has changed since the run began; {REMEDY}");
    let (mut problems, mut found) = (HashMap::new(), Vec::new());
    for model in &setup.manifest.models {
        let Some(before) = journal.read(|state| setup.identity(state, &model.label).cloned()) else {
            match obtain(&model.entry, offline) {
                Ok(identity) => {
                    found.extend(identity.map(|identity| Entry::Model { label: model.label.clone(), identity }))
                }
                Err(error) => drop(problems.insert(model.label.clone(), format!("{error:#}"))),
            }
            continue;
        };
        let changed = format!("the weights of {} have changed since the run began", model.label);
        let now = model::identify(&before.path, &model.entry).context(changed.clone())?;
        let [old, new] = [&before, &now].map(|identity| crate::digest::short(&identity.weights_hash));
        ensure!(
            now.weights_hash == before.weights_hash,
            "{changed}: {} had the hash {old} and has {new}; {REMEDY}",
            before.path.display()
        );
    }
    let (now, manifest) = (Worker::describe()?.build, &setup.manifest);
    if !journal.read(|state| state.finished)
        && (now != manifest.build || machine::describe().cpu != manifest.machine.cpu)
    {
        // The manifest's machine and build would be false for the rest of the rows.
        let same_engine = Build { dyno: manifest.build.dyno.clone(), ..now.clone() } == manifest.build;
        ensure!(
            setup.plan.job(Job::Speed).is_none() || (same_engine && machine::describe().cpu == manifest.machine.cpu),
            "this run measures speed, and began on another build or CPU ({}); resume it there, or start a new run",
            manifest.machine.cpu
        );
        let text = format!(
            "the run was resumed with dyno {} and llama.cpp {} on {}",
            now.dyno,
            now.llama_cpp,
            machine::describe().cpu
        );
        found.push(Entry::Note(crate::record::Note { model: setup.plan.models.join(", "), job: Job::Case, text }));
    }
    let rig = open_rig(&setup, Some(access))?;
    std::iter::once(Entry::Resumed).chain(found).try_for_each(|entry| journal.append(entry))?;
    Ok(Prepared { setup, problems, filler, rig, libraries, workers: Workers::default() })
}
