//! Has a model read each option of the cases that the journal lacks.

use std::sync::Arc;

use anyhow::Result;

use super::question::{CUE, Question};
use crate::check::answer::option::letter;
use crate::engine::protocol::{Passage, Reference};
use crate::generate::{Prompter, ReadUpdate, Reader, effort};
use crate::jobs::cases::earlier::{self, Inheritance};
use crate::jobs::cases::reply_key::ReplyKey;
use crate::jobs::cases::results::{CaseEntry, CaseResults};
use crate::jobs::cases::scoring;
use crate::jobs::cases::selection::{ChosenCase, Selection};
use crate::options::Sampling;
use crate::pack::Pack;
use crate::progress::Progress;
use crate::record::{
    Answer, Completion, Condition, Finish, Likelihood, OptionLikelihood, Reply, Token,
};
use crate::run::{Forecast, ProgressSpan, Subject};
use crate::score::Rig;
use crate::text;

/// Each option carries a copy of its question to the worker, so this many questions bound the memory.
const WINDOW: usize = 256;
/// These conditions sort after all those that generate.
const FIRST_NUMBER: u32 = 1 << 20;

/// One subject on one pack.
pub struct Sitting<'a> {
    pub subject: &'a Subject<'a>,
    pub selection: &'a Selection,
    pub rig: &'a Rig,
    pub pack: &'a Pack,
    /// The pack's place in the plan.
    pub number: u32,
}

/// A case under one condition, which the journal lacks.
struct Wanted<'a> {
    id: String,
    chosen: ChosenCase<'a>,
    condition: Arc<Condition>,
    condition_number: u32,
    question: Question,
}

struct Tokenized {
    context: Vec<Token>,
    endings: Vec<Vec<Token>>,
}

impl Tokenized {
    fn length(&self) -> usize {
        self.context.len() + self.endings.iter().map(Vec::len).max().unwrap_or(0)
    }

    fn passages(&self) -> impl Iterator<Item = Passage> {
        self.endings.iter().map(|ending| Passage {
            prompt: self.context.clone(),
            scored: ending.clone(),
            reference: Reference::None,
        })
    }
}

fn completion(wanted: &Wanted, tokenized: &Tokenized, log_probabilities: &[f64]) -> Completion {
    let option = |(ending, &log_probability): (&String, &f64)| OptionLikelihood {
        log_probability,
        characters: ending.chars().count() as u32,
    };
    let options: Vec<_> = wanted
        .question
        .endings
        .iter()
        .zip(log_probabilities)
        .map(option)
        .collect();
    let best = OptionLikelihood::best(&options, OptionLikelihood::normalized);

    Completion {
        reply: letter(best.unwrap_or_default()).to_string(),
        finish: Some(Finish::Stop),
        prompt_tokens: Some(tokenized.context.len() as u32),
        output_tokens: Some(0),
        options,
        ..Completion::default()
    }
}

impl<'a> Sitting<'a> {
    fn conditions(&self) -> Vec<(Likelihood, Arc<Condition>)> {
        let mut conditions = Vec::new();
        for way in super::ways(&self.selection.likelihoods, self.pack) {
            for variant in self.selection.variants(self.pack) {
                let condition = Condition {
                    pack: self.pack.name.clone(),
                    variant: variant.map(str::to_owned),
                    likelihood: Some(way),
                    ..Condition::default()
                };
                conditions.push((way, Arc::new(condition)));
            }
        }
        conditions
    }

    /// Hands over what the journal lacks, a window at a time, with the part of the work that each covers.
    fn each_window(
        &self,
        cases: &[ChosenCase<'a>],
        mut visit: impl FnMut(Vec<Wanted<'a>>, ProgressSpan) -> Result<()>,
    ) -> Result<()> {
        let conditions = self.conditions();
        let subject_key = self.subject.key();
        let windows = conditions.len() * cases.len().div_ceil(WINDOW);
        let inheritance = Inheritance::of(self.subject, self.pack);
        let mut done = 0.0;

        for (condition_number, (way, condition)) in (FIRST_NUMBER..).zip(conditions) {
            let wanted = |&chosen: &ChosenCase<'a>| {
                let case = chosen.case;
                let question = Question::of(self.pack, case, condition.variant.as_deref(), way)?;
                let asked = [
                    question.text.as_str().into(),
                    question.endings.clone().into(),
                ];
                let key = ReplyKey::new(&subject_key, &case.id, &asked, &Sampling::default(), None);

                Some(Wanted {
                    id: key.id(&condition, 0, 0),
                    chosen,
                    condition: condition.clone(),
                    condition_number,
                    question,
                })
            };

            for window in cases.chunks(WINDOW) {
                let mut window: Vec<Wanted> = window.iter().filter_map(wanted).collect();
                self.subject.run.journal.results(|results: &CaseResults| {
                    window.retain(|own| !results.replies.contains_key(&own.id));
                });

                if let Some(inheritance) = &inheritance {
                    self.take_over(inheritance, &mut window)?;
                }

                let start = done / windows as f64;
                done += 1.0;
                if !window.is_empty() {
                    visit(
                        window,
                        ProgressSpan {
                            start,
                            end: done / windows as f64,
                        },
                    )?;
                }
            }
        }
        Ok(())
    }

    fn take_over(&self, inheritance: &Inheritance, window: &mut Vec<Wanted<'a>>) -> Result<()> {
        let run = self.subject.run;
        for own in std::mem::take(window) {
            let wanted = earlier::Wanted {
                case: own.chosen.case,
                condition: &own.condition,
                trial: 0,
                decoding: None,
            };
            let within = [self.number, own.condition_number, own.chosen.index, 0];
            match inheritance.find(&wanted) {
                Some(old) => {
                    inheritance.take(old, &wanted, self.subject.head(own.id.clone(), &within))?
                }
                None => window.push(own),
            }
        }
        scoring::score_journal(run.setup, self.rig, run.journal, scoring::Which::Unscored)
    }

    /// With no thinking, and the cue at the start of the model's own turn.
    fn through_template(
        &self,
        prompter: &mut Prompter,
        window: &[Wanted],
    ) -> Result<Vec<Vec<Token>>> {
        let level = effort::for_template(Some("off"), &self.subject.model.entry.effort)?;
        let mut prompts = Vec::new();
        for wanted in window {
            let mut parts = prompter
                .render(&wanted.question.messages, &level.values, level.closed)?
                .parts;
            if let Some(end) = parts.last_mut() {
                end.push_str(CUE);
            }
            prompts.push(parts);
        }
        prompter.tokenize(prompts)
    }

    /// All of a window's cases are under one condition.
    fn tokenize(&self, reader: &mut Reader, window: &[Wanted]) -> Result<Vec<Tokenized>> {
        let has_template = self.subject.identity()?.template_hash.is_some();
        let contexts =
            if has_template && window[0].condition.likelihood == Some(Likelihood::Letters) {
                self.through_template(&mut self.subject.prompter()?, window)?
            } else {
                reader.tokenize(window.iter().map(|own| own.question.text.clone()).collect())?
            };

        let endings = window.iter().flat_map(|own| &own.question.endings);
        let spaced = endings.map(|ending| format!(" {ending}")).collect();
        let mut endings = reader.tokenize_inner(spaced)?.into_iter();

        let tokenized = |(wanted, context): (&Wanted, Vec<Token>)| Tokenized {
            context,
            endings: endings
                .by_ref()
                .take(wanted.question.endings.len())
                .collect(),
        };
        Ok(window.iter().zip(contexts).map(tokenized).collect())
    }

    fn store(&self, wanted: &Wanted, answer: Answer) -> Result<()> {
        let ChosenCase { case, index } = wanted.chosen;
        let bench = self.rig.bench(self.pack);
        let graded = answer
            .completion()
            .map(|done| scoring::grade(bench, &wanted.id, case, done));

        let reply = CaseEntry::Reply(Reply {
            head: self.subject.head(
                wanted.id.clone(),
                &[self.number, wanted.condition_number, index, 0],
            ),
            condition: wanted.condition.clone(),
            case: case.id.clone(),
            trial: 0,
            seed: None,
            sampling: None,
            answer,
        });

        let journal = self.subject.run.journal;
        let mut entries = [reply].into_iter().chain(graded.map(CaseEntry::Verdict));
        entries.try_for_each(|entry| journal.add::<CaseResults>(entry))
    }

    fn answer(&self, window: &[Wanted], progress: &mut Progress, span: ProgressSpan) -> Result<()> {
        let mut reader = self.subject.reader()?;
        let context = reader
            .settings
            .ctx_size
            .or(self.subject.identity()?.trained_context);
        let tokenized = self.tokenize(&mut reader, window)?;

        let mut passages = Vec::new();
        // For each passage, its case in the window and its option.
        let mut owners = Vec::new();
        for (index, own) in tokenized.iter().enumerate() {
            if let Some(context) = context.filter(|&context| own.length() > context as usize) {
                let answer = Answer::TooLong {
                    prompt_tokens: Some(own.context.len() as u32),
                    reason: format!(
                        "the question's {} tokens exceed the context of {context}; raise -c",
                        own.length()
                    ),
                };
                self.store(&window[index], answer)?;
                continue;
            }

            passages.extend(own.passages());
            owners.extend((0..own.endings.len()).map(|option| (index, option)));
        }
        if passages.is_empty() {
            return Ok(());
        }

        let mut scores: Vec<Vec<Option<f64>>> = tokenized
            .iter()
            .map(|own| vec![None; own.endings.len()])
            .collect();
        reader.read(passages, &mut |update| match update {
            ReadUpdate::Other(update) => self.subject.follow(update, progress, span),
            ReadUpdate::Read { passage, figures } => {
                let (index, option) = owners[passage];
                scores[index][option] = Some(figures.log_probability);

                let Some(all) = scores[index].iter().copied().collect::<Option<Vec<f64>>>() else {
                    return Ok(());
                };
                let done = completion(&window[index], &tokenized[index], &all);
                self.store(&window[index], Answer::Given(Box::new(done)))
            }
        })?;
        Ok(())
    }

    pub fn advance(&self, cases: &[ChosenCase<'a>]) -> Result<()> {
        if self.conditions().is_empty() {
            return Ok(());
        }
        if self.subject.identity.is_none() {
            let reason = "an endpoint does not score given text, so --likelihood needs a GGUF";
            return self.subject.fail(Some(&self.pack.name), reason.to_owned());
        }

        let without_choice = cases
            .iter()
            .filter(|own| own.case.checks.choice().is_none())
            .count();
        if without_choice > 0 {
            self.subject.note(format!(
                "--likelihood leaves out the cases of {} that have no `choice` check",
                self.pack.name
            ))?;
        }

        let label = format!(
            "{}: {}, {} by likelihood",
            self.subject.name(),
            self.pack.name,
            text::count(cases.len() - without_choice, "case")
        );
        let mut progress = None;
        self.each_window(cases, |window, span| {
            self.answer(
                &window,
                progress.get_or_insert_with(|| {
                    Progress::of_load(
                        label.clone(),
                        crate::jobs::cases::load::of_cases(
                            self.subject,
                            self.selection,
                            self.pack,
                            cases,
                        ),
                    )
                }),
                span,
            )
        })
    }

    /// None if there is no such work.
    pub fn forecast(&self, cases: &[ChosenCase<'a>]) -> Result<Option<Forecast>> {
        let mut forecast =
            Forecast::empty(self.subject, format!("{}, by likelihood", self.pack.name));
        self.each_window(cases, |window, _| {
            let mut reader = self.subject.reader()?;
            let tokenized = self.tokenize(&mut reader, &window)?;

            forecast.items += window.len() as u64;
            let size = reader.size(tokenized.iter().flat_map(Tokenized::passages).collect())?;
            forecast.add_size(self.subject, size)
        })?;
        Ok((forecast.items > 0).then_some(forecast))
    }
}
