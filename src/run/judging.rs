//! Has a judge mark the replies that await one. It is loaded after the candidates have gone.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::{Journal, prepare};
use crate::engine::{Worker, Workers};
use crate::folder::Setup;
use crate::generate::{Generator, Local, Prompt, PromptOptions, Remote, Request, SamplingRules, Update};
use crate::model::Registry;
use crate::pack::rubric::Rubric;
use crate::plan::axes;
use crate::progress::Progress;
use crate::record::{Answer, Entry, Grader, Grading, Job, ModelRecord, Note, Sharing, Source, State, Values};
use crate::score::judge;
use crate::{digest, privacy, text};

/// Finds the judge's weights, so that a missing judge is known before any work is done.
pub fn engage(label: &str, base: &Path, registry: &Registry, offline: bool) -> Result<ModelRecord> {
    let found = registry.resolve(label, base).and_then(|entry| Ok((prepare::obtain(&entry, offline)?, entry)));
    let (identity, mut entry) = found.context("--judge")?;
    Remote::name_the_model(&mut entry, offline).context("--judge")?;
    if let Source::Endpoint(endpoint) = &entry.source {
        Remote::open(endpoint, &entry, 0, offline).context("--judge")?;
    }
    Ok(ModelRecord { label: label.to_owned(), entry, identity })
}

fn open(judge: &ModelRecord, offline: bool) -> Result<Box<dyn Generator>> {
    let (entry, options) = (&judge.entry, PromptOptions::default());
    match (&entry.source, &judge.identity) {
        (Source::Endpoint(endpoint), _) => {
            Ok(Box::new(Remote::open(endpoint, entry, options.max_thinking, offline)?.for_judging()))
        }
        (_, Some(identity)) => {
            // The run may have been made on another machine.
            let devices = Worker::describe()?.devices;
            let (settings, _) =
                axes::settings(entry, &axes::Combination { values: Values::new(), axes: Values::new() }, &devices)?;
            Ok(Box::new(Local::open(
                &judge.label,
                entry,
                identity,
                settings,
                Sharing::default(),
                &options,
                &Workers::default(),
            )?))
        }
        _ => bail!("it has no weights"),
    }
}

fn is_same(setup: &Setup, state: &State, model: &ModelRecord, judge: &ModelRecord) -> bool {
    match (&model.entry.source, &judge.entry.source) {
        (Source::Endpoint(a), Source::Endpoint(b)) => {
            a.model == b.model
                || state.served.get(model.label.as_str()).is_some_and(|all| all.contains(b.model.as_str()))
        }
        // Quantizations of one model are one model.
        (Source::Hub { repo: a, .. }, Source::Hub { repo: b, .. }) => a == b,
        (Source::Safetensors { folder: a, .. }, Source::Safetensors { folder: b, .. }) => a == b,
        _ => setup
            .identity(state, &model.label)
            .zip(judge.identity.as_ref())
            .is_some_and(|(a, b)| a.weights_hash == b.weights_hash),
    }
}

/// The judge as reports name it: with no folder, and with the hash of its weights.
fn name_of(judge: &ModelRecord) -> String {
    match (&judge.identity, &judge.entry.source) {
        (Some(identity), _) => format!(
            "{} ({})",
            judge.label.rsplit('/').next().unwrap_or_default(),
            digest::short(&identity.weights_hash)
        ),
        (_, Source::Endpoint(endpoint)) => privacy::model_name(&endpoint.model),
        _ => judge.label.clone(),
    }
}

struct Docket<'a> {
    id: String,
    model: Arc<str>,
    check_hash: &'a str,
    rubric: &'a Rubric,
    messages: Vec<serde_json::Value>,
}

/// The replies that this judge has not marked.
fn awaiting<'a>(setup: &'a Setup, state: &State, grader: &str) -> Vec<Docket<'a>> {
    let (cases, mut replies) = (setup.cases(), state.replies.values().collect::<Vec<_>>());
    replies.sort_by_key(|reply| &reply.head.order);
    let each = replies.into_iter().filter_map(|reply| {
        let assessment = state.verdicts.get(&reply.head.id)?.verdict.rubric.as_ref()?;
        assessment.criteria.iter().find(|criterion| criterion.by == Some(Grader::Judge))?;
        let mut earlier = state.gradings.get(&reply.head.id).into_iter().flatten();
        if earlier.any(|own| own.by == Grader::Judge && own.grader == grader && own.marks.is_ok()) {
            return None;
        }
        let (pack, case) = (setup.pack(&reply.cell.pack)?, cases.get(&(reply.cell.pack.as_str(), &*reply.case))?);
        let (rubric, task) = (case.checks.rubric()?, pack.messages(case, reply.cell.variant.as_deref()));
        let messages = judge::messages(rubric, assessment, &task, &reply.answer.completion()?.reply);
        let id = reply.head.id.clone();
        Some(Docket { id, model: reply.head.model.clone(), check_hash: &case.checks.hash, rubric, messages })
    });
    each.collect()
}

/// A judge is greedy, unless it thinks.
fn requests(setup: &Setup, judge: &ModelRecord, generator: &dyn Generator, dockets: &[Docket]) -> Result<Vec<Request>> {
    let rules = SamplingRules::new(&setup.manifest.defaults, judge.identity.as_ref())?;
    let level = generator.level(None)?;
    let request = |docket: &Docket| {
        let limit = Values::from_iter([("max_tokens".to_owned(), judge::answer_tokens(docket.rubric).into())]);
        Ok(Request {
            prompt: Prompt::Chat { messages: docket.messages.clone(), values: Arc::default(), closed: false },
            decoding: rules.apply(&limit, &level)?,
            seed: 0,
            budgets: vec![None],
            schema: Some(judge::schema(docket.rubric).to_string()),
            dialogue: None,
        })
    };
    dockets.iter().map(request).collect()
}

/// An error is the journal's: a judge's own faults are recorded in it.
pub fn run(setup: &Setup, journal: &Journal, judge: &ModelRecord, offline: bool) -> Result<()> {
    let grader = name_of(judge);
    let dockets = journal.read(|state| awaiting(setup, state, &grader));
    if dockets.is_empty() {
        return Ok(());
    }
    let judged = setup.manifest.models.iter().filter(|model| dockets.iter().any(|docket| *docket.model == model.label));
    for model in judged.filter(|model| journal.read(|state| is_same(setup, state, model, judge))) {
        let text = "this model judges itself, and judges favour their own replies".to_owned();
        text::warn(format_args!("{}: {text}", model.label));
        journal.append(Entry::Note(Note { model: model.label.clone(), job: Job::Case, text }))?;
    }
    let mut heard = vec![false; dockets.len()];
    let mut progress = Progress::start(format!("{}: judging {}", judge.label, text::count(dockets.len(), "case")));
    let record = |docket: &Docket, marks| {
        let (id, check_hash) = (docket.id.clone(), docket.check_hash.to_owned());
        journal.append(Entry::Grading(Grading { id, check_hash, by: Grader::Judge, grader: grader.clone(), marks }))
    };
    let worked = open(judge, offline).and_then(|mut generator| {
        let requests = requests(setup, judge, generator.as_ref(), &dockets)?;
        generator.generate(requests, &mut |update| match update {
            Update::Answer { request, answer, .. } => {
                heard[request] = true;
                record(
                    &dockets[request],
                    match answer {
                        Answer::Given(answer) => judge::read(dockets[request].rubric, &answer),
                        Answer::TooLong { .. } => {
                            Err("the reply does not fit the judge's context; use a judge with a longer one".to_owned())
                        }
                        Answer::Error(reason) | Answer::Filtered(reason) => Err(format!("the judge failed: {reason}")),
                    },
                )
            }
            Update::Progress(share) => {
                progress.set(share);
                Ok(())
            }
            Update::Note(note) => {
                let note = Note { model: judge.label.clone(), job: Job::Case, text: note };
                super::record_note(journal, note)
            }
            Update::Engine(_) => Ok(()),
        })
    });
    let Err(error) = worked else { return Ok(()) };
    dockets
        .iter()
        .zip(heard)
        .filter(|(_, heard)| !heard)
        .try_for_each(|(docket, _)| record(docket, Err(format!("the judge failed: {error:#}"))))
}
