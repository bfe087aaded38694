//! One subject on one pack: asks a window of requests at a time, and has the replies scored meanwhile.

use std::sync::Arc;

use anyhow::Result;

use super::conditions::{Asking, Planner};
use super::dialogues::{Conversation, converse};
use super::earlier::Inheritance;
use super::load::{self, DIALOGUE_WEIGHT};
use super::pending::{Awaited, AwaitedReply, Pending, Window};
use super::results::{CaseEntry, CaseResults};
use super::runner::CaseRunner;
use super::selection::ChosenCase;
use super::{likelihood, scoring};
use crate::dialogue::{self, Dialogue, Reference};
use crate::generate::tools::TOOLS;
use crate::generate::{Generator, Prompt, Request, Update};
use crate::options::PromptOptions;
use crate::pack::Pack;
use crate::progress::Progress;
use crate::record::{Answer, Head, Reply};
use crate::run::{ProgressSpan, Subject};
use crate::text;

/// A window's requests, by whether they take one turn.
#[derive(Default)]
struct Sorted<'a> {
    single: Vec<Request>,
    /// For each of those, its index in the window.
    indices: Vec<usize>,
    conversations: Vec<Conversation<'a>>,
}

/// Lifts the limit on thinking for a pack that asks, unless the plan sets one.
pub fn limit_thinking(subject: &Subject, generator: &mut dyn Generator, pack: &Pack) {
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
pub struct Sitting<'a> {
    pub runner: &'a CaseRunner,
    pub subject: &'a Subject<'a>,
    pub pack: &'a Pack,
    /// The pack's place in the plan.
    pub number: u32,
}

impl<'a> Sitting<'a> {
    pub fn by_likelihood(&self) -> likelihood::Sitting<'a> {
        likelihood::Sitting {
            subject: self.subject,
            selection: &self.runner.selection,
            rig: &self.runner.rig,
            pack: self.pack,
            number: self.number,
        }
    }

    pub fn askings(&self, generator: &dyn Generator) -> Result<Vec<Asking>> {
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

    fn head(&self, awaited: &Awaited, reply: &AwaitedReply) -> Head {
        let within = [
            self.number,
            reply.asking.number,
            awaited.chosen.index,
            awaited.trial,
        ];
        self.subject.head(reply.id.clone(), &within)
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
        let case = awaited.chosen.case;
        let journal = self.subject.run.journal;

        let changed_sampling = match &mut answer {
            Answer::Given(completion) => completion.sampling.take(),
            _ => None,
        };
        let completion = answer.completion().cloned();

        journal.add::<CaseResults>(CaseEntry::Reply(Reply {
            head: self.head(awaited, &awaited.replies[budget]),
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

    /// Journals and scores the replies that an earlier run has, and leaves the others in the window.
    fn take_over(&self, inheritance: &Inheritance, window: &mut Window<'a>) -> Result<()> {
        window.drop_replies(|request, awaited, reply| {
            let wanted = awaited.wanted(request, reply);
            match inheritance.find(&wanted) {
                Some(old) if inheritance.is_still_served(old) => {
                    inheritance.take(old, &wanted, self.head(awaited, reply))?;
                    Ok(true)
                }
                _ => Ok(false),
            }
        })?;

        let run = self.subject.run;
        scoring::score_journal(
            run.setup,
            &self.runner.rig,
            run.journal,
            scoring::Which::Unscored,
        )
    }

    /// Gets the replies to these cases that the journal lacks.
    pub fn work(
        &'a self,
        generator: &mut dyn Generator,
        askings: &'a [Asking],
        cases: &[ChosenCase<'a>],
    ) -> Result<()> {
        let Sitting { subject, pack, .. } = *self;
        limit_thinking(subject, generator, pack);
        let inheritance = Inheritance::of(subject, pack);

        // A pack that is already done shows no bar.
        let label = format!(
            "{}: {}, {}",
            subject.name(),
            pack.name,
            text::count(cases.len(), "case")
        );
        let mut progress = None;

        Pending::new(subject, pack, askings)?.each_window(cases, |mut window, span| {
            if let Some(inheritance) = &inheritance {
                self.take_over(inheritance, &mut window)?;
            }
            if window.requests.is_empty() {
                return Ok(());
            }

            let progress = progress.get_or_insert_with(|| {
                Progress::of_load(
                    label.clone(),
                    load::of_cases(subject, &self.runner.selection, pack, cases),
                )
            });
            self.answer(generator, window, progress, span)
        })
    }

    /// Of a dialogue, only the first turn is known.
    pub fn first_turns(&self, window: Window<'a>) -> Vec<Request> {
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
