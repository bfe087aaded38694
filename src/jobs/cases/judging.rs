//! Has a judge mark the replies that await one. It is loaded after the candidates have gone.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::results::{CaseEntry, CaseResults, FORMAT};
use crate::engine::{Worker, Workers};
use crate::folder::Setup;
use crate::generate::{Generator, Local, Prompt, Remote, Request, SamplingRules, Update};
use crate::model::{self, Registry};
use crate::options::{PromptOptions, SamplingOptions, Sharing, Whole};
use crate::pack::rubric::Rubric;
use crate::plan::combinations::{self, Combination};
use crate::progress::Progress;
use crate::record::{
    Answer, Entry, Grader, Grading, Mark, ModelRecord, Note, Reply, Source, State,
};
use crate::run::Journal;
use crate::score::judge;
use crate::{digest, machine, privacy, text};

/// Finds the judge's weights, so that a missing judge is known before any work is done.
pub fn engage(label: &str, base: &Path, registry: &Registry, offline: bool) -> Result<ModelRecord> {
    let find = || -> Result<ModelRecord> {
        let mut entry = registry.resolve(label, base)?;
        let identity = model::obtain(&entry, offline)?;
        Remote::name_the_model(&mut entry, offline)?;
        if let Source::Endpoint(endpoint) = &entry.source {
            Remote::open(endpoint, &entry, 0, offline)?;
        }
        Ok(ModelRecord {
            is_left_out: false,
            drafts: Default::default(),
            label: label.to_owned(),
            entry,
            identity,
        })
    };

    find().context("--judge")
}

fn open(judge: &ModelRecord, offline: bool) -> Result<Box<dyn Generator>> {
    let options = PromptOptions::default();
    if let Source::Endpoint(endpoint) = &judge.entry.source {
        return Ok(Box::new(
            Remote::open(endpoint, &judge.entry, options.max_thinking(), offline)?.for_judging(),
        ));
    }

    let Some(identity) = &judge.identity else {
        bail!("it has no weights")
    };

    // The run may have been made on another machine.
    let devices = Worker::describe()?.devices;
    let own = combinations::settings(
        &judge.entry,
        &Combination::default(),
        &devices,
        machine::default_threads(),
    )?;

    Ok(Box::new(Local::open(
        judge,
        identity,
        own.settings,
        Sharing::default(),
        &options,
        &Workers::default(),
    )?))
}

fn is_the_judge(setup: &Setup, state: &State, model: &ModelRecord, judge: &ModelRecord) -> bool {
    match (&model.entry.source, &judge.entry.source) {
        (Source::Endpoint(own), Source::Endpoint(judges)) => {
            own.model == judges.model
                || state
                    .served(&model.label)
                    .is_some_and(|all| all.contains(judges.model.as_str()))
        }
        // Quantizations of one model are one model.
        (Source::Hub { repo: own, .. }, Source::Hub { repo: judges, .. }) => own == judges,
        (Source::Safetensors { folder: own, .. }, Source::Safetensors { folder: judges, .. }) => {
            own == judges
        }
        _ => {
            let identities = setup
                .identity(state, &model.label)
                .zip(judge.identity.as_ref());
            identities.is_some_and(|(own, judges)| own.weights_hash == judges.weights_hash)
        }
    }
}

/// The judge as reports name it: with no folder, and with the hash of its weights.
fn name_of(judge: &ModelRecord) -> String {
    match (&judge.identity, &judge.entry.source) {
        (Some(identity), _) => {
            format!(
                "{} ({})",
                privacy::without_folder(&judge.label),
                digest::short(&identity.weights_hash)
            )
        }
        (_, Source::Endpoint(endpoint)) => privacy::model_name(&endpoint.model),
        _ => judge.label.clone(),
    }
}

/// A reply that the judge is to mark.
struct Submission<'a> {
    id: String,
    model: Arc<str>,
    check_hash: &'a str,
    rubric: &'a Rubric,
    messages: Vec<serde_json::Value>,
}

/// The replies that this judge has not marked.
fn submissions<'a>(setup: &'a Setup, results: &CaseResults, grader: &str) -> Vec<Submission<'a>> {
    let cases = setup.cases();
    let is_own = |grading: &Grading| {
        grading.by == Grader::Judge && grading.grader == grader && grading.marks.is_ok()
    };

    let submission = |reply: &Reply| {
        let assessment = results.verdict(reply)?.rubric.as_ref()?;
        let needs_judge = assessment
            .criteria
            .iter()
            .any(|criterion| criterion.by == Some(Grader::Judge));
        if !needs_judge || results.gradings_of(&reply.head.id).iter().any(is_own) {
            return None;
        }

        let pack = setup.pack(&reply.condition.pack)?;
        let case = cases.get(&(pack.name.as_str(), &*reply.case))?;
        let rubric = case.checks.rubric()?;
        let task = pack.messages(case, reply.condition.variant.as_deref());
        Some(Submission {
            id: reply.head.id.clone(),
            model: reply.head.model.clone(),
            check_hash: &case.checks.hash,
            rubric,
            messages: judge::messages(rubric, assessment, &task, &reply.answer.completion()?.reply),
        })
    };

    results
        .in_order()
        .into_iter()
        .filter_map(submission)
        .collect()
}

fn marks_in(answer: Answer, rubric: &Rubric) -> Result<Vec<Mark>, String> {
    match answer {
        Answer::Given(answer) => judge::read(rubric, &answer),
        Answer::TooLong { .. } => Err(
            "the reply does not fit the judge's context; use a judge with a longer one".to_owned(),
        ),
        Answer::Error(reason) | Answer::Filtered(reason) => {
            Err(format!("the judge failed: {reason}"))
        }
    }
}

struct Judging<'a> {
    setup: &'a Setup,
    journal: &'a Journal,
    judge: &'a ModelRecord,
    grader: String,
    submissions: Vec<Submission<'a>>,
}

impl Judging<'_> {
    fn note(&self, model: &str, text: String) -> Note {
        Note {
            model: model.to_owned(),
            job: Some(FORMAT.name.clone()),
            text,
        }
    }

    fn warn_of_self_judging(&self) -> Result<()> {
        for model in &self.setup.manifest.models {
            let is_judged = self
                .submissions
                .iter()
                .any(|submission| *submission.model == model.label);

            if is_judged
                && self
                    .journal
                    .read(|state| is_the_judge(self.setup, state, model, self.judge))
            {
                let text =
                    "this model judges itself, and judges favour their own replies".to_owned();
                text::warn(format_args!("{}: {text}", model.label));
                self.journal
                    .append(Entry::Note(self.note(&model.label, text)))?;
            }
        }

        Ok(())
    }

    fn store(&self, submission: &Submission, marks: Result<Vec<Mark>, String>) -> Result<()> {
        self.journal.add::<CaseResults>(CaseEntry::Grading(Grading {
            id: submission.id.clone(),
            check_hash: submission.check_hash.to_owned(),
            by: Grader::Judge,
            grader: self.grader.clone(),
            marks,
        }))
    }

    /// A judge is greedy, unless it thinks.
    fn requests(&self, generator: &dyn Generator) -> Result<Vec<Request>> {
        let rules =
            SamplingRules::new(&self.setup.manifest.defaults, self.judge.identity.as_ref())?;
        let level = generator.level(None)?;

        let request = |submission: &Submission| {
            let max_tokens = Some(Whole::new(judge::answer_tokens(submission.rubric)));
            Request {
                prompt: Prompt::Chat {
                    messages: submission.messages.clone(),
                    values: Arc::default(),
                    closed: false,
                },
                decoding: rules.apply(
                    &SamplingOptions {
                        max_tokens,
                        ..SamplingOptions::default()
                    },
                    &level,
                ),
                seed: 0,
                budgets: vec![None],
                schema: Some(judge::schema(submission.rubric).to_string()),
                dialogue: None,
            }
        };

        Ok(self.submissions.iter().map(request).collect())
    }

    fn ask(&self, is_answered: &mut [bool], offline: bool) -> Result<()> {
        let label = &self.judge.label;
        let mut progress = Progress::start(format!(
            "{label}: judging {}",
            text::count(self.submissions.len(), "case")
        ));
        let mut generator = open(self.judge, offline)?;

        let requests = self.requests(generator.as_ref())?;
        generator.generate(requests, &mut |update| match update {
            Update::Answer {
                request, answer, ..
            } => {
                is_answered[request] = true;
                let submission = &self.submissions[request];
                self.store(submission, marks_in(answer, submission.rubric))
            }
            Update::Progress(share) => {
                progress.set(share);
                Ok(())
            }
            Update::Note(text) => self.journal.announce(self.note(label, text)),
            Update::Engine(_) => Ok(()),
        })
    }
}

/// An error is the journal's: a judge's own faults are recorded in it.
pub fn run(setup: &Setup, journal: &Journal, judge: &ModelRecord, offline: bool) -> Result<()> {
    let grader = name_of(judge);
    let submissions = journal.results(|results| submissions(setup, results, &grader));
    if submissions.is_empty() {
        return Ok(());
    }

    let mut is_answered = vec![false; submissions.len()];
    let judging = Judging {
        setup,
        journal,
        judge,
        grader,
        submissions,
    };
    judging.warn_of_self_judging()?;

    if let Err(error) = judging.ask(&mut is_answered, offline) {
        for (submission, _) in judging
            .submissions
            .iter()
            .zip(is_answered)
            .filter(|(_, is_answered)| !is_answered)
        {
            judging.store(submission, Err(format!("the judge failed: {error:#}")))?;
        }
    }
    Ok(())
}
