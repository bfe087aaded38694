//! Generates the replies that the journal lacks, and has them scored meanwhile.

use std::sync::Arc;

use anyhow::Result;

use super::conditions::{Asking, Planner};
use super::dialogues::{Conversation, converse};
use super::pending::{Awaited, AwaitedReply, Pending, Window, cases_in_share};
use super::references::References;
use super::results::{CaseEntry, CaseResults, FORMAT};
use super::selection::{ChosenCase, Selection};
use super::{judging, likelihood, scoring};
use crate::dialogue::{self, Dialogue, Reference};
use crate::generate::tools::TOOLS;
use crate::generate::{Generator, Prompt, Request, Update};
use crate::options::PromptOptions;
use crate::pack::Pack;
use crate::progress::Progress;
use crate::record::{Answer, Help, Reply};
use crate::run::{Forecast, ProgressSpan, Round, RunContext, Runner, Subject};
use crate::score::Rig;
use crate::{model, text};

/// For the progress bar, a dialogue counts as this many single replies.
const DIALOGUE_WEIGHT: usize = 3;

pub struct CaseRunner {
    pub selection: Selection,
    pub rig: Rig,
    pub references: References,
}

/// A window's requests, by whether they take one turn.
#[derive(Default)]
struct Sorted<'a> {
    single: Vec<Request>,
    /// For each of those, its index in the window.
    indices: Vec<usize>,
    conversations: Vec<Conversation<'a>>,
}

/// Lifts the limit on thinking for a pack that asks, unless the plan sets one.
fn limit_thinking(subject: &Subject, generator: &mut dyn Generator, pack: &Pack) {
    let options: PromptOptions = subject.options();
    let is_limited = options.max_thinking.is_some() || !pack.thinks_freely;
    generator.limit_thinking(is_limited.then(|| options.max_thinking()));
}

fn offer_tools(request: &mut Request) {
    if let Prompt::Chat { values, .. } = &mut request.prompt {
        Arc::make_mut(values).insert(TOOLS.into(), dialogue::tools());
    }
}

/// One subject on one pack.
struct Sitting<'a> {
    runner: &'a CaseRunner,
    subject: &'a Subject<'a>,
    pack: &'a Pack,
    /// The pack's place in the plan.
    number: u32,
}

impl<'a> Sitting<'a> {
    fn by_likelihood(&self) -> likelihood::Sitting<'a> {
        likelihood::Sitting {
            subject: self.subject,
            selection: &self.runner.selection,
            rig: &self.runner.rig,
            pack: self.pack,
            number: self.number,
        }
    }

    fn askings(&self, generator: &dyn Generator) -> Result<Vec<Asking>> {
        let CaseRunner {
            selection,
            references,
            ..
        } = self.runner;

        Planner {
            subject: self.subject,
            generator,
            selection,
            references,
            pack: self.pack,
        }
        .askings()
    }

    /// None unless the case takes several turns, or has reference material.
    fn dialogue(&self, chosen: ChosenCase<'a>, asking: &Asking) -> Option<Dialogue<'a>> {
        let task = chosen.case.checks.task().filter(|task| task.turns > 1);
        let library = self.runner.references.libraries.get(&self.pack.name);
        let help = asking.condition.reference.zip(library);
        let reference = help.map(|(help, library)| Reference {
            help,
            library,
            form: asking.form,
        });
        if task.is_none() && reference.is_none() {
            return None;
        }

        let variant = asking.condition.variant.as_deref();
        let agent = task.map(|task| self.runner.rig.bench(self.pack).agent(task));
        let topic = self.pack.topic(chosen.case, variant);
        Some(Dialogue::new(
            self.pack.messages(chosen.case, variant),
            &topic,
            agent,
            reference,
        ))
    }

    /// Each budget of a dialogue takes its own course, so it is a conversation of its own.
    fn sort(&self, requests: Vec<Request>, awaited: &[Awaited<'a>]) -> Sorted<'a> {
        let mut sorted = Sorted::default();
        for (index, (request, awaited)) in requests.into_iter().zip(awaited).enumerate() {
            let earlier = sorted.conversations.len();
            for (budget, reply) in awaited.replies.iter().enumerate() {
                let Some(dialogue) = self.dialogue(awaited.chosen, reply.asking) else {
                    continue;
                };

                let mut first = Request {
                    budgets: vec![request.budgets[budget]],
                    ..request.clone()
                };
                if reply.asking.form.is_some() {
                    offer_tools(&mut first);
                }

                sorted.conversations.push(Conversation {
                    request: index,
                    budget,
                    first,
                    dialogue,
                });
            }

            if sorted.conversations.len() == earlier {
                sorted.single.push(request);
                sorted.indices.push(index);
            }
        }

        sorted
    }

    /// Journals a reply, and has it scored on the pool while the generator goes on.
    fn store<'s>(
        &'s self,
        scope: &rayon::Scope<'s>,
        awaited: &'s Awaited,
        budget: usize,
        mut answer: Answer,
    ) -> Result<()> {
        let AwaitedReply { id, asking } = &awaited.replies[budget];
        let ChosenCase { case, index } = awaited.chosen;
        let journal = self.subject.run.journal;

        let changed_sampling = match &mut answer {
            Answer::Given(completion) => completion.sampling.take(),
            _ => None,
        };
        let completion = answer.completion().cloned();

        journal.add::<CaseResults>(CaseEntry::Reply(Reply {
            head: self.subject.head(
                id.clone(),
                &[self.number, asking.number, index, awaited.trial],
            ),
            condition: asking.condition.clone(),
            case: case.id.clone(),
            trial: awaited.trial,
            seed: Some(awaited.seed),
            sampling: Some(changed_sampling.unwrap_or_else(|| awaited.sampling.clone())),
            answer,
        }))?;

        if let Some(completion) = completion {
            let bench = self.runner.rig.bench(self.pack);
            scope.spawn(move |_| {
                // The journal remembers a failed write, and the next reply stops the run.
                let _ = journal.add::<CaseResults>(CaseEntry::Verdict(scoring::grade(
                    bench,
                    id,
                    case,
                    &completion,
                )));
            });
        }

        Ok(())
    }

    fn answer(
        &self,
        generator: &mut dyn Generator,
        window: Window<'a>,
        progress: &mut Progress,
        span: ProgressSpan,
    ) -> Result<()> {
        let awaited = window.awaited;
        let Sorted {
            single,
            indices,
            conversations,
        } = self.sort(window.requests, &awaited);
        let middle =
            span.at(
                single.len() as f64 / (single.len() + DIALOGUE_WEIGHT * conversations.len()) as f64
            );

        rayon::in_place_scope(|scope| {
            if !single.is_empty() {
                generator.generate(single, &mut |update| match update {
                    Update::Answer {
                        request,
                        budget,
                        answer,
                    } => self.store(scope, &awaited[indices[request]], budget, answer),
                    other => self.subject.follow(
                        other,
                        progress,
                        ProgressSpan {
                            end: middle,
                            ..span
                        },
                    ),
                })?;
            }

            converse(generator, conversations, &mut |update| match update {
                Update::Answer {
                    request,
                    budget,
                    answer,
                } => self.store(scope, &awaited[request], budget, answer),
                other => self.subject.follow(
                    other,
                    progress,
                    ProgressSpan {
                        start: middle,
                        ..span
                    },
                ),
            })
        })
    }

    /// Of a dialogue, only the first turn is known.
    fn first_turns(&self, window: Window<'a>) -> Vec<Request> {
        let Sorted {
            mut single,
            conversations,
            ..
        } = self.sort(window.requests, &window.awaited);
        single.extend(conversations.iter().map(|conversation| Request {
            dialogue: conversation.dialogue.is_open_ended().then(rand::random),
            ..conversation.next_request(0)
        }));
        single
    }
}

impl CaseRunner {
    fn sittings<'a>(&'a self, subject: &'a Subject<'a>) -> impl Iterator<Item = Sitting<'a>> {
        subject
            .run
            .setup
            .packs_of(&FORMAT)
            .into_iter()
            .zip(0..)
            .map(move |(pack, number)| Sitting {
                runner: self,
                subject,
                pack,
                number,
            })
    }

    /// Reports the levels and the ways to help that a model rejects, before any weights load.
    fn announce_rejections(&self, subject: &Subject) -> Result<()> {
        if subject.options::<PromptOptions>().effort.is_none()
            && self.selection.helps == [Help::None]
        {
            return Ok(());
        }
        // A model that cannot be opened at all is dealt with in its turn.
        let Ok(generator) = subject.generator() else {
            return Ok(());
        };

        let journal = subject.run.journal;
        let known = journal.read(|state| state.failures.len());
        for sitting in self.sittings(subject) {
            sitting.askings(generator.as_ref())?;
        }

        for failure in journal.read(|state| state.failures[known..].to_vec()) {
            text::warn(format_args!("{}: {}", subject.name(), failure.reason));
        }
        Ok(())
    }
}

impl Runner for CaseRunner {
    fn has_share(&self, subject: &Subject) -> bool {
        cases_in_share(subject, &self.selection)
            .iter()
            .any(|cases| !cases.is_empty())
    }

    fn begin(&self, run: RunContext, subjects: &[&Subject]) -> Result<()> {
        scoring::score_journal(run.setup, &self.rig, run.journal, scoring::Which::Unscored)?;
        subjects
            .iter()
            .try_for_each(|subject| self.announce_rejections(subject))
    }

    fn advance(&self, subject: &Subject, round: &Round) -> Result<()> {
        let in_share = cases_in_share(subject, &self.selection).into_iter();
        let in_round = in_share.map(|cases| self.selection.sample(cases, round.cases));
        let work: Vec<_> = self.sittings(subject).zip(in_round).collect();

        for (sitting, cases) in &work {
            sitting.by_likelihood().advance(cases)?;
        }
        if !self.selection.generates() {
            return Ok(());
        }

        let mut generator = subject.generator()?;
        for (sitting, cases) in work {
            let askings = sitting.askings(generator.as_ref())?;
            limit_thinking(subject, generator.as_mut(), sitting.pack);

            // A pack that is already done shows no bar.
            let label = format!(
                "{}: {}, {}",
                subject.name(),
                sitting.pack.name,
                text::count(cases.len(), "case")
            );
            let mut progress = None;
            Pending::new(subject, sitting.pack, &askings)?.each_window(
                &cases,
                |window, span| {
                    let progress = progress.get_or_insert_with(|| Progress::start(label.clone()));
                    sitting.answer(generator.as_mut(), window, progress, span)
                },
            )?;
        }

        Ok(())
    }

    fn forecast(&self, subject: &Subject) -> Result<Vec<Forecast>> {
        let work: Vec<_> = self
            .sittings(subject)
            .zip(cases_in_share(subject, &self.selection))
            .collect();
        let mut forecasts = Vec::new();
        for (sitting, cases) in &work {
            forecasts.extend(sitting.by_likelihood().forecast(cases)?);
        }
        if !self.selection.generates() {
            return Ok(forecasts);
        }

        let generator = subject.generator()?;
        let mut local = match &subject.identity {
            Some(identity) => {
                Some(model::insist_on_generator(identity).and_then(|()| subject.local())?)
            }
            None => None,
        };

        for (sitting, cases) in work {
            let askings = sitting.askings(generator.as_ref())?;
            if let Some(local) = &mut local {
                limit_thinking(subject, local, sitting.pack);
            }

            let mut forecast = Forecast::empty(subject, sitting.pack.name.clone());
            Pending::new(subject, sitting.pack, &askings)?.each_window(&cases, |window, _| {
                forecast.add_requests(subject, sitting.first_turns(window), local.as_mut())
            })?;
            forecasts.push(forecast);
        }

        Ok(forecasts)
    }

    fn rest(&self) {
        self.rig.rest();
    }

    fn finish(&self, run: RunContext) -> Result<()> {
        match &run.setup.manifest.judge {
            Some(judge) => judging::run(run.setup, run.journal, judge, run.offline),
            None => Ok(()),
        }
    }
}
