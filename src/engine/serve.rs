//! The worker's loop: read a call, do it, write its events.

use std::fs::File;
use std::io::{BufRead, Write};
use std::os::fd::AsFd;
use std::rc::Rc;

use anyhow::{Context as _, Result};

use super::agreement::References;
use super::calls::CallParser;
use super::context::Context;
use super::generate::{self, Kept};
use super::model::{Load, Model};
use super::protocol::{Call, Description, Event, Output};
use super::shape::Shape;
use super::vocab::{ControlTokens, Vocab};
use super::weights::{Fitting, Weights};
use super::{bench, devices, log, quantize, read, speculate};
use crate::options::{Offload, Settings};
use crate::process;

/// A model, and what is kept of it from one call to the next.
struct Open {
    vocabulary: Rc<Model>,
    kept: Kept,
    weights: Weights,
    references: References,
}

pub fn serve() -> Result<()> {
    let mut pipe = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);

    // Whatever a driver prints must stay out of the pipe.
    // SAFETY: the pipe has a descriptor of its own, and standard output stays open.
    unsafe { process::hand_down(libc::STDERR_FILENO, libc::STDOUT_FILENO) }?;
    process::limit(process::Resource::CoreDump, 0)?;

    // SAFETY: no other thread exists yet, so none is reading the environment.
    unsafe {
        std::env::set_var("GGML_NO_BACKTRACE", "1");
    }

    let (sender, calls) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for line in std::io::stdin().lock().split(b'\n').map_while(Result::ok) {
            let _ = sender.send(serde_json::from_slice::<Call>(&line));
        }
        // SAFETY: the parent is gone, however it ended, so nothing here is worth finishing.
        unsafe { libc::_exit(0) }
    });

    let started = log::start().map_err(|error| format!("{error:#}"));
    let mut emit = |event: Event| {
        if let Ok(mut line) = serde_json::to_vec(&event) {
            line.push(b'\n');
            let _ = pipe.write_all(&line);
        }
    };
    let mut open = None;

    for call in calls {
        let result = started
            .clone()
            .map_err(anyhow::Error::msg)
            .and_then(|()| call.context("the worker cannot read a call"))
            .and_then(|call| answer(&mut open, call, &mut emit));
        emit(result.map_or_else(|error| Event::Failed(format!("{error:#}")), Event::Done));
    }

    Ok(())
}

fn answer(open: &mut Option<Open>, call: Call, emit: &mut dyn FnMut(Event)) -> Result<Output> {
    Ok(match call {
        Call::Describe => Output::Description(Box::new(Description {
            build: devices::build(),
            devices: devices::list(),
        })),
        Call::Open(path) => {
            *open = None;
            let vocabulary = Model::load(&path, &Offload::default(), Load::Vocabulary)?;
            let description = Vocab::of(vocabulary.clone()).describe();
            *open = Some(Open {
                vocabulary,
                kept: Kept::default(),
                weights: Weights::new(path),
                references: References::default(),
            });
            Output::Vocabulary(description)
        }
        Call::Quantize {
            from,
            to,
            quant,
            threads,
        } => {
            quantize::quantize(&from, &to, &quant, threads)?;
            Output::Nothing
        }
        call => open
            .as_mut()
            .context("no model is open")?
            .answer(call, emit)?,
    })
}

impl Open {
    fn answer(&mut self, call: Call, emit: &mut dyn FnMut(Event)) -> Result<Output> {
        let vocab = Vocab::of(self.vocabulary.clone());
        if !matches!(
            call,
            Call::Tokenize(_) | Call::Spell(_) | Call::ParseTurn { .. } | Call::Generate(_)
        ) {
            self.kept = Kept::default();
        }

        // Some of llama.cpp's warnings come with the vocabulary, and others only with a context.
        let warns = matches!(call, Call::Generate(_) | Call::Read(_) | Call::Bench(_));
        let warn = |emit: &mut dyn FnMut(Event)| {
            warns
                .then(log::new_warnings)
                .flatten()
                .into_iter()
                .for_each(|warning| emit(Event::Note(warning)));
        };

        warn(emit);

        let output = match call {
            Call::Tokenize(texts) => {
                Output::Tokens(vocab.tokenize_all(&texts, ControlTokens::Read)?)
            }
            Call::TokenizePlain(texts) => {
                Output::Tokens(vocab.tokenize_all(&texts, ControlTokens::LeftAsText)?)
            }
            Call::ParseTurn {
                format,
                opened,
                text,
            } => Output::Turn(Box::new(
                CallParser::new(&self.vocabulary, &format)?.read(&text, opened),
            )),
            Call::HashVocabulary => Output::Hash(vocab.hash()),
            Call::Read(reading) => {
                Output::Evaluated(read::read(&mut self.weights, &vocab, &reading, emit)?)
            }
            Call::SizeReading(reading) => Output::WorkSize(Box::new(read::dry_run(
                &mut self.weights,
                &vocab,
                &reading,
            )?)),
            Call::Spell(tokens) => {
                vocab.check(&tokens)?;
                Output::Pieces(tokens.iter().map(|&token| vocab.piece(token)).collect())
            }
            Call::SuitsDraft(path) => {
                let draft = Model::load(&path, &Offload::default(), Load::Vocabulary)?;
                Output::Suits(speculate::can_draft_for(&draft, &self.vocabulary))
            }
            Call::Generate(work)
                if work.has_stopwatch || work.settings.speculation.spec_type.is_some() =>
            {
                self.kept = Kept::default();
                speculate::generate(&mut self.weights, work, emit)?;
                Output::Nothing
            }
            Call::Generate(work) => {
                generate::generate(&mut self.weights, &mut self.kept, &work, emit)?;
                Output::Nothing
            }
            Call::Size(work) => {
                Output::WorkSize(Box::new(generate::dry_run(&mut self.weights, &work)?))
            }
            Call::LongestContext { settings, contexts } => {
                Output::LongestContext(self.weights.longest_context(&settings, &contexts)?)
            }
            Call::Bench(bench) => {
                bench::run(&mut self.weights, &bench, emit)?;
                Output::Nothing
            }
            Call::SizeTest { settings, test } => Output::Memory(Box::new(bench::forecast(
                &mut self.weights,
                &settings,
                &test,
            )?)),
            Call::Agree {
                settings,
                test,
                tokens,
            } => {
                vocab.check(&tokens)?;
                let fitting = Fitting::for_trial(&settings, &bench::shape_of(&settings, &test));
                Output::Agreement(self.references.compare(
                    &mut self.weights,
                    &settings,
                    fitting,
                    &tokens,
                )?)
            }
            Call::Logits(tokens) => {
                let settings = Settings::default();
                let model = self.weights.place(&settings, Fitting::Off)?.load()?.model;
                let mut context = Context::new(
                    &model,
                    &settings,
                    &Shape::of(&settings, tokens.len() as u32, 1),
                )?;
                context.feed(0, 0, &tokens)?;
                Output::Logits(context.logits(-1)?.to_vec())
            }
            Call::Describe | Call::Open(_) | Call::Quantize { .. } => {
                unreachable!("these need no model")
            }
        };

        warn(emit);
        Ok(output)
    }
}
