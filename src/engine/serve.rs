//! The worker's loop: read a call, do it, write its events.

use std::fs::File;
use std::io::{BufRead, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context as _, Result};

use super::context::{Context, Shape};
use super::driver::Session;
use super::model::{Load, Model};
use super::protocol::{Call, Description, Event, Output};
use super::{agreement, bench, devices, driver, log, quantize, sizing};
use crate::record::{Offload, Settings};

#[derive(Default)]
struct Held {
    path: Option<PathBuf>,
    vocabulary: Option<Rc<Model>>,
    session: Option<Session>,
}

pub fn serve() -> Result<()> {
    let mut pipe = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    // SAFETY: no other thread exists yet. Whatever a driver prints must stay out of the pipe, and a
    // signal to the whole job must reach the parent first, or it would be taken for a crash.
    unsafe {
        libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
        libc::signal(libc::SIGINT, libc::SIG_IGN);
        libc::signal(libc::SIGTERM, libc::SIG_IGN);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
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
    log::start();
    let mut emit = |event: Event| {
        if let Ok(mut line) = serde_json::to_vec(&event) {
            line.push(b'\n');
            let _ = pipe.write_all(&line);
        }
    };
    let mut held = Held::default();
    for call in calls {
        let result = call.map_err(Into::into).and_then(|call| held.answer(call, &mut emit));
        emit(result.map_or_else(|error| Event::Failed(format!("{error:#}")), Event::Done));
    }
    Ok(())
}

impl Held {
    fn answer(&mut self, call: Call, emit: &mut dyn FnMut(Event)) -> Result<Output> {
        let path = self.path.clone().context("no model is open");
        let vocab = self.vocabulary.as_ref().map(|model| model.vocab()).context("no model is open");
        Ok(match call {
            Call::Describe => {
                Output::Description(Box::new(Description { build: devices::build(), devices: devices::list() }))
            }
            Call::Open(path) => {
                let model = Model::load(&path, &Offload::default(), Load::Vocabulary)?;
                let description = model.vocab().describe();
                *self = Held { path: Some(path), vocabulary: Some(model), session: None };
                Output::Vocabulary(description)
            }
            Call::Tokenize(texts) => Output::Tokens(vocab?.tokenize_all(&texts)?),
            Call::Spell(tokens) => {
                let vocab = vocab?;
                vocab.check(&tokens)?;
                Output::Pieces(tokens.iter().map(|&token| vocab.piece(token)).collect())
            }
            Call::Generate(work) => {
                Output::Generated(Box::new(driver::generate(&path?, &mut self.session, work, emit)?))
            }
            Call::Size(work) => Output::Sized(sizing::dry_run(&path?, &work)?),
            Call::Estimate { settings, cells, streams } => {
                let outline = Model::load(&path?, &settings.offload, Load::Outline)?;
                Output::Memory(sizing::estimate(&outline, &settings, &Shape::of(&settings, cells, streams))?)
            }
            Call::Bench(bench) => bench::run(&path?, &bench, emit).map(|()| Output::Nothing)?,
            Call::Agree(settings) => Output::Agreement(agreement::measure(&path?, &settings)?),
            Call::Logits(tokens) => {
                let settings = Settings::default();
                let model = Model::load(&path?, &settings.offload, Load::Weights)?;
                let mut context = Context::new(&model, &settings, &Shape::of(&settings, tokens.len() as u32, 1))?;
                context.feed(0, 0, &tokens)?;
                Output::Logits(context.logits(-1)?.to_vec())
            }
            Call::Quantize { from, to, quant, threads } => {
                quantize::quantize(&from, &to, &quant, threads).map(|()| Output::Nothing)?
            }
        })
    }
}
