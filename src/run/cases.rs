//! The job that runs packs.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::cells::{Column, columns};
use super::dialogues::{self, Talk};
use super::reply_key::ReplyKey;
use super::{Subject, scoring};
use crate::dialogue::{Dialogue, Reference};
use crate::generate::{Generator, Prompt, PromptOptions, Request, Update};
use crate::pack::{Case, Pack, Selection};
use crate::plan::options::{merged, typed};
use crate::progress::Progress;
use crate::record::{Answer, Entry, Job, Reply, Sampling, Values};
use crate::{digest, text};

/// A generator is given this much at a time, so that memory does not grow with the pack.
const WINDOW_REQUESTS: usize = 2048;
const WINDOW_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
struct Repeats {
    trials: Option<u32>,
    seed: Option<u64>,
}

/// What a request's answers will be journalled as: one id and column for each of its budgets.
pub(super) struct Slip<'a> {
    case: &'a Case,
    index: u32,
    trial: u32,
    seed: u32,
    sampling: Arc<Sampling>,
    answers: Vec<(String, &'a Column)>,
}

/// Columns that differ only in their budget, which share one trace; in rising order of budget.
fn ladders(columns: &[Column]) -> Vec<Vec<&Column>> {
    let mut ladders: Vec<Vec<&Column>> = Vec::new();
    for column in columns {
        let key = |column: &'_ Column| {
            (
                column.cell.variant.clone(),
                column.cell.reference,
                column.cell.constrained,
                column.level.values.clone(),
                column.level.closed,
            )
        };
        match ladders.iter_mut().find(|ladder| key(ladder[0]) == key(column)) {
            Some(ladder) => ladder.push(column),
            None => ladders.push(vec![column]),
        }
    }
    ladders.iter_mut().for_each(|ladder| ladder.sort_by_key(|column| column.level.budget.unwrap_or(u32::MAX)));
    ladders
}

type Visit<'v, 'a> = &'v mut dyn FnMut(Vec<Request>, Vec<Slip<'a>>, (f64, f64)) -> Result<()>;

/// Hands over the requests that the journal lacks, a window at a time, with the part of the pack that each is.
pub(super) fn pending<'a>(
    subject: &Subject,
    pack: &'a Pack,
    selection: &Selection,
    columns: &'a [Column],
    visit: Visit<'_, 'a>,
) -> Result<()> {
    let share = subject.cases_in_share()?;
    let cases = || {
        selection
            .cases(pack)
            .filter(|(_, index)| share.as_ref().is_none_or(|share| share.contains(&(pack.name.as_str(), *index))))
    };
    let (ladders, key, total) = (ladders(columns), subject.key(), cases().count());
    let rules = subject.sampling_rules()?;
    let (none, job) = (Values::new(), subject.setup.plan.job(Job::Case));
    let (mut requests, mut slips, mut bytes, mut begun) = (Vec::new(), Vec::new(), 0, 0);
    for (done, (case, index)) in (1..).zip(cases()) {
        let asked = merged([
            &subject.model.entry.sampling,
            &pack.decoding,
            case.decoding.as_deref().unwrap_or(&none),
            job.unwrap_or(&none),
        ]);
        let repeats: Repeats = typed(&asked)?;
        for ladder in &ladders {
            let Column { cell, level, .. } = ladder[0];
            let messages = pack.messages(case, cell.variant.as_deref());
            let schema = case.checks.schemas().next().filter(|_| cell.constrained).map(str::to_owned);
            let decoding = rules.apply(&asked, level)?;
            let reply_key = ReplyKey::new(&key, &case.id, &messages, &decoding.sampling, schema.as_deref());
            for trial in 0..repeats.trials.unwrap_or(1) {
                let seed = digest::seed(&(repeats.seed.unwrap_or(0), &case.id, trial));
                let mut answers: Vec<_> =
                    ladder.iter().map(|&column| (reply_key.id(&column.cell, seed, trial), column)).collect();
                subject.journal.read(|state| answers.retain(|(id, _)| !state.replies.contains_key(id)));
                if !answers.is_empty() {
                    bytes +=
                        messages.iter().filter_map(|message| message["content"].as_str()).map(str::len).sum::<usize>();
                    let prompt =
                        Prompt::Chat { messages: messages.clone(), values: level.values.clone(), closed: level.closed };
                    let budgets = answers.iter().map(|(_, column)| column.level.budget).collect();
                    requests.push(Request {
                        prompt,
                        decoding: decoding.clone(),
                        seed,
                        budgets,
                        schema: schema.clone(),
                        dialogue: None,
                    });
                    slips.push(Slip { case, index, trial, seed, sampling: decoding.sampling.clone(), answers });
                }
            }
        }
        if requests.len() >= WINDOW_REQUESTS || bytes >= WINDOW_BYTES || (done == total && !requests.is_empty()) {
            visit(
                std::mem::take(&mut requests),
                std::mem::take(&mut slips),
                (begun as f64 / total as f64, done as f64 / total as f64),
            )?;
            (bytes, begun) = (0, done);
        }
    }
    Ok(())
}

/// A dialogue for each budget of a request that takes several turns or reference material; otherwise none.
pub(super) fn talks<'a>(
    subject: &'a Subject,
    pack: &Pack,
    index: usize,
    request: &Request,
    slip: &Slip,
) -> Vec<Talk<'a>> {
    let (prepared, task) = (subject.prepared, slip.case.checks.task().filter(|task| task.turns > 1));
    let talk = |(budget, (_, column)): (usize, &(String, &Column))| {
        let (variant, library) = (column.cell.variant.as_deref(), prepared.libraries.get(&pack.name));
        let reference =
            column.cell.reference.zip(library).map(|(help, library)| Reference { help, library, form: column.form });
        (task.is_some() || reference.is_some()).then(|| {
            let mut first = Request { budgets: vec![request.budgets[budget]], ..request.clone() };
            if column.form.is_some() {
                dialogues::with_tools(&mut first);
            }
            let agent = task.map(|task| prepared.rig.bench(pack).agent(task));
            let dialogue =
                Dialogue::new(pack.messages(slip.case, variant), &pack.topic(slip.case, variant), agent, reference);
            Talk { request: index, budget, first, dialogue }
        })
    };
    slip.answers.iter().enumerate().filter_map(talk).collect()
}

/// Lifts the limit on thinking for a pack that asks, unless the plan sets one.
pub(super) fn limit_thinking(subject: &Subject, generator: &mut dyn Generator, pack: &Pack) -> Result<()> {
    let asked = subject.setup.plan.job(Job::Case).is_some_and(|values| values.contains_key("max_thinking"));
    let options: PromptOptions = subject.setup.options(Job::Case)?;
    generator.limit_thinking(Some(options.max_thinking).filter(|_| asked || !pack.thinks_freely));
    Ok(())
}

fn run_pack(
    subject: &Subject,
    generator: &mut dyn Generator,
    pack: &Pack,
    number: u32,
    selection: &Selection,
) -> Result<()> {
    let (columns, journal) = (columns(subject, generator, pack, selection)?, subject.journal);
    let (mut progress, bench) = (None, subject.prepared.rig.bench(pack));
    limit_thinking(subject, generator, pack)?;
    pending(subject, pack, selection, &columns, &mut |requests, slips, span| {
        let progress = progress.get_or_insert_with(|| {
            Progress::start(format!(
                "{}: {}, {}",
                subject.name(),
                pack.name,
                text::count(selection.cases(pack).count(), "case")
            ))
        });
        let (mut single, mut indices, mut several) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (request, slip)) in requests.into_iter().zip(&slips).enumerate() {
            match talks(subject, pack, index, &request, slip) {
                own if own.is_empty() => {
                    single.push(request);
                    indices.push(index);
                }
                own => several.extend(own),
            }
        }
        let middle = span.0 + (span.1 - span.0) * single.len() as f64 / (single.len() + 3 * several.len()) as f64;
        // Replies are scored on the pool while the generator goes on.
        rayon::in_place_scope(|scope| {
            let mut hear = |update, span| {
                let Update::Answer { request, budget, mut answer } = update else {
                    return subject.follow(update, progress, span);
                };
                let Slip { case, index, trial, seed, sampling, answers } = &slips[request];
                let (id, column) = &answers[budget];
                let changed =
                    if let Answer::Given(completion) = &mut answer { completion.sampling.take() } else { None };
                let sampling = changed.unwrap_or_else(|| sampling.clone());
                let (head, completion) =
                    (subject.head(id.clone(), &[number, column.order, *index, *trial]), answer.completion().cloned());
                journal.append(Entry::Reply(Reply {
                    head,
                    cell: column.cell.clone(),
                    case: case.id.clone(),
                    trial: *trial,
                    seed: Some(*seed),
                    sampling: Some(sampling),
                    answer,
                }))?;
                if let Some(completion) = completion {
                    // The journal remembers a failed write, and the next reply stops the run.
                    scope.spawn(move |_| {
                        drop(journal.append(Entry::Verdict(scoring::grade(bench, id, case, &completion))))
                    });
                }
                Ok(())
            };
            if !single.is_empty() {
                generator.generate(single, &mut |update| match update {
                    Update::Answer { request, budget, answer } => {
                        hear(Update::Answer { request: indices[request], budget, answer }, span)
                    }
                    other => hear(other, (span.0, middle)),
                })?;
            }
            dialogues::converse(generator, several, &mut |update| hear(update, (middle, span.1)))
        })
    })
}

pub(super) fn run(subject: &Subject) -> Result<()> {
    let (selection, mut generator) = (subject.setup.options(Job::Case)?, subject.generator()?);
    subject
        .setup
        .packs
        .iter()
        .zip(0..)
        .try_for_each(|(pack, number)| run_pack(subject, generator.as_mut(), pack, number, &selection))
}
