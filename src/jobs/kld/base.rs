//! The base's work: it answers the prompts, writes the reference, and then reads a sample again for the noise floor.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::passages::{self, add, is_in_share, unread};
use super::results::{FORMAT, KldEntry, KldResults, Passage, Reader, Source, VocabularyId};
use super::sources::{Material, PlannedSource, Prompt};
use crate::folder::job_folder;
use crate::generate::tools::TOOLS;
use crate::generate::{self, Generator, Local, Request, Update};
use crate::options::{OptionSet, PromptOptions, Sharing, TrialOptions};
use crate::pack::DecodingOptions;
use crate::progress::Progress;
use crate::record::{Answer, Token};
use crate::run::{ProgressSpan, Subject};
use crate::{digest, model, text};

const WINDOW_PROMPTS: usize = 512;
const NOISE_PASSAGES: usize = 8;
/// No kernel's tile divides this, and it is short of the batches for which back ends switch to other kernels.
const NOISE_ROWS: u32 = 23;

pub struct Base<'a> {
    pub subject: Subject<'a>,
    is_checked: Cell<bool>,
}

/// A reply that the base is to write, as a passage with nothing to score yet.
pub struct Unanswered {
    pub passage: Passage,
    pub request: Request,
}

impl<'a> Base<'a> {
    pub fn new(subject: Subject<'a>) -> Base<'a> {
        Base {
            subject,
            is_checked: Cell::new(false),
        }
    }

    /// Its weights are needed only while some of the reference is missing, so they are looked for no sooner.
    fn present(&self) -> Result<&Subject<'a>> {
        if !self.is_checked.replace(true) {
            let known = self.subject.identity()?;
            let now = model::identify(&known.path, &self.subject.model.entry).context(
                "some of the reference is yet to be made, so the base's weights are needed",
            )?;
            ensure!(
                now.weights_hash == known.weights_hash,
                "its weights have changed since the reference was begun; put back what was there, or start a new run"
            );
            model::insist_on_generator(known)?;
        }
        Ok(&self.subject)
    }

    pub fn vocabulary(&self) -> Result<VocabularyId> {
        let run = self.subject.run;
        if let Some(known) = run
            .journal
            .results(|results: &KldResults| results.base_vocabulary.clone())
        {
            return Ok(known);
        }

        let vocabulary = passages::vocabulary_of(&mut self.present()?.reader()?)?;
        add(run, KldEntry::BaseVocabulary(vocabulary.clone()))?;
        Ok(vocabulary)
    }

    /// Each prompt comes with its place in the source.
    pub fn unanswered(
        &self,
        local: &mut Local,
        source: &Source,
        prompts: &[(u32, &Prompt)],
    ) -> Result<Vec<Unanswered>> {
        let subject = &self.subject;
        let vocabulary = self.vocabulary()?;
        let rules = subject.sampling_rules()?;
        let options: PromptOptions = subject.options();
        let level = local.level(options.efforts().first().copied())?;
        let planned = DecodingOptions {
            sampling: subject.options(),
            trials: subject.options(),
        };

        let render = |(_, prompt): &(u32, &Prompt)| {
            let mut values = (*level.values).clone();
            values.extend(
                prompt
                    .tools
                    .as_deref()
                    .map(|tools| (TOOLS.to_owned(), tools.clone())),
            );

            let rendered = local
                .prompter
                .render(&prompt.messages, &values, level.closed);
            rendered.with_context(|| format!("{}: {}", source.name, prompt.name))
        };
        let rendered = prompts.iter().map(render).collect::<Result<Vec<_>>>()?;
        let tokenized = local
            .prompter
            .tokenize(rendered.iter().map(|own| own.parts.clone()).collect())?;

        let mut all = Vec::new();
        for ((&(number, prompt), rendered), tokens) in prompts.iter().zip(rendered).zip(tokenized) {
            let asked = planned.clone().over(&prompt.decoding);
            let decoding = rules.apply(&asked.sampling.over(&subject.model.entry.sampling), &level);
            let is_left_open = level.label.is_none() && options.max_thinking.is_none();

            // A pack's own count of trials is for its pass rate.
            for trial in 0..subject.options::<TrialOptions>().trials() {
                let passage = Passage {
                    id: digest::id(&(&source.name, &prompt.name, trial)),
                    source: source.name.clone(),
                    vocabulary: vocabulary.hash.clone(),
                    number,
                    name: prompt.name.clone(),
                    tier: prompt.tier.clone(),
                    prompt: tokens.clone(),
                    scored: Vec::new(),
                    sampling: Some(decoding.sampling.described()),
                };
                let request = Request {
                    prompt: generate::Prompt::Tokens {
                        tokens: tokens.clone(),
                        thinking: rendered.thinking,
                    },
                    decoding: decoding.clone(),
                    seed: digest::seed(&(asked.trials.seed(), &prompt.name, trial)),
                    budgets: vec![if is_left_open {
                        prompt.budget
                    } else {
                        level.budget
                    }],
                    schema: None,
                    dialogue: None,
                };
                all.push(Unanswered { passage, request });
            }
        }

        subject.run.journal.results(|results: &KldResults| {
            all.retain(|own| !results.passages.contains_key(&own.passage.id));
        });
        Ok(all)
    }

    pub fn in_share<'p>(&self, prompts: &'p [Prompt]) -> Vec<(u32, &'p Prompt)> {
        let numbered = (0..).zip(prompts);
        numbered
            .filter(|&(number, _)| is_in_share(self.subject.run, number))
            .collect()
    }

    /// Says whether the prompt is settled, or should be tried again.
    fn store(&self, passage: Passage, answer: Answer) -> Result<bool> {
        let done = match answer {
            Answer::Given(done) => done,
            Answer::TooLong { reason, .. } => {
                self.subject.note(format!(
                    "{} of {} is left out: {reason}",
                    passage.name, passage.source
                ))?;
                return Ok(true);
            }
            Answer::Error(reason) | Answer::Filtered(reason) => {
                self.subject
                    .fail(Some(&passage.source), format!("{}: {reason}", passage.name))?;
                return Ok(false);
            }
        };

        let scored: Vec<Token> = done.tokens;
        let passage = Passage {
            scored,
            sampling: done
                .sampling
                .map(|own| own.described())
                .or(passage.sampling),
            ..passage
        };
        add(self.subject.run, KldEntry::Passage(Arc::new(passage)))?;
        Ok(true)
    }

    fn answer(&self, source: &Source, prompts: &[Prompt]) -> Result<()> {
        let subject = self.present()?;
        let mut local = subject.local()?;
        local.keeps_tokens = true;

        let prompts = self.in_share(prompts);
        let count = text::count(prompts.len(), "prompt");
        let mut progress = Progress::start(format!(
            "{}: answering {}, {count}",
            subject.name(),
            source.name
        ));
        let mut is_settled = true;

        let windows = prompts.len().div_ceil(WINDOW_PROMPTS) as f64;
        for (window, index) in prompts.chunks(WINDOW_PROMPTS).zip(0u32..) {
            let span = ProgressSpan {
                start: f64::from(index) / windows,
                end: f64::from(index + 1) / windows,
            };
            let (mut waiting, requests): (Vec<_>, Vec<_>) = self
                .unanswered(&mut local, source, window)?
                .into_iter()
                .map(|own| (Some(own.passage), own.request))
                .unzip();

            local.generate(requests, &mut |update| match update {
                Update::Answer {
                    request, answer, ..
                } => {
                    if let Some(passage) = waiting[request].take() {
                        is_settled &= self.store(passage, answer)?;
                    }
                    Ok(())
                }
                other => subject.follow(other, &mut progress, span),
            })?;
        }

        if is_settled {
            passages::mark_gathered(subject.run, source, &self.vocabulary()?)?;
        }
        Ok(())
    }

    /// The base reads its replies just as the candidates will, so that the shape of a batch is no difference.
    fn write_reference(&self, source: &Source) -> Result<()> {
        let run = self.subject.run;
        let passages = unread(run, source, &self.vocabulary()?, &Reader::Base);
        if passages.is_empty() {
            return Ok(());
        }

        let subject = self.present()?;
        let folder = job_folder(&run.journal.folder, &FORMAT);
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;

        let label = passages::label(subject, "the reference for", source, &passages);
        passages::read(
            subject,
            &mut subject.reader()?,
            &Reader::Base,
            &passages,
            label,
        )
        .map(drop)
    }

    fn measure_noise(&self, source: &Source) -> Result<()> {
        let run = self.subject.run;
        let vocabulary = self.vocabulary()?;
        let mut sample = run.journal.results(|results: &KldResults| {
            let all = results.passages_of(&source.name, &vocabulary.hash);
            let has_sample = all
                .iter()
                .any(|own| results.reading(&Reader::BaseAgain, own).is_some());
            Vec::from_iter(all.into_iter().filter(|_| !has_sample).cloned())
        });
        if sample.is_empty() {
            return Ok(());
        }

        // A prompt must be read whole, so a few long ones get a smaller sample.
        let count = sample.len().div_ceil(4).min(NOISE_PASSAGES);
        sample.sort_by_key(|own| own.id.clone());
        sample.truncate(count);

        let subject = self.present()?;
        let mut reader = subject.reader()?;
        reader.most_rows = Some(NOISE_ROWS);
        reader.sharing = Sharing {
            parallel: Some(1),
            ..Sharing::default()
        };

        let label = format!("{}: the noise floor for {}", subject.name(), source.name);
        passages::read(subject, &mut reader, &Reader::BaseAgain, &sample, label).map(drop)
    }

    /// Does whatever the journal lacks of the reference.
    pub fn work(&self, planned: &[PlannedSource]) -> Result<()> {
        let run = self.subject.run;
        let vocabulary = self.vocabulary()?;

        for PlannedSource { source, material } in planned {
            let is_gathered =
                |results: &KldResults| results.is_gathered(&source.name, &vocabulary.hash);
            match material {
                _ if run.journal.results(is_gathered) => {}
                Material::Prompts(prompts) => self.answer(source, prompts)?,
                Material::Text(chunking) => {
                    passages::gather_text(self.present()?, source, chunking, &vocabulary)?
                }
            }

            self.write_reference(source)?;
            self.measure_noise(source)?;
        }
        Ok(())
    }
}
