//! Who answers the needle prompts: the linked engine, or a server that takes tokens or only text.

use anyhow::{Context, Result};

use super::haystack::{Filler, Haystack};
use super::options::NeedleOptions;
use super::speller::{Gauge, MessageSpeller, Speller};
use crate::engine::Worker;
use crate::generate::{
    Generator, Level, Local, Prompt, Remote, Request, ServerTokens, Thinking, Update,
};
use crate::options::{EngineOptions, PromptOptions};
use crate::record::Source;
use crate::run::Subject;

/// A sample of this many tokens shows how a server counts, and fits any context.
const SAMPLE: usize = 700;

pub enum Respondent {
    Local(Box<Local>),
    Tokens(Box<ServerTokens>),
    Text(Box<Remote>, MessageSpeller),
}

/// Sets the server's counts of a long message and a short one against the speller's.
fn calibrate(
    remote: &Remote,
    speller: &mut MessageSpeller,
    filler: &Filler,
    level: &Level,
) -> Result<Gauge> {
    let haystack = Haystack::build(filler, speller, 0, u32::MAX, SAMPLE)?;
    let tokens = Vec::from_iter(haystack.pieces[..SAMPLE].iter().map(|piece| piece.token));
    let mut count = |tokens: &[_]| {
        anyhow::Ok(
            remote
                .glance(&speller.text_of(tokens)?, level)?
                .prompt_tokens,
        )
    };

    let Some((short, long)) = count(&tokens[SAMPLE - 1..])?
        .zip(count(&tokens)?)
        .filter(|(short, long)| long > short)
    else {
        return Ok(Gauge::EXACT);
    };
    let scale = if speller.has_true_tokens() {
        1.0
    } else {
        (SAMPLE - 1) as f64 / f64::from(long - short)
    };
    Ok(Gauge {
        overhead: short.saturating_sub(1),
        scale,
    })
}

impl Respondent {
    /// With the level that the effort means to it.
    pub fn open(subject: &Subject, effort: &str, filler: &Filler) -> Result<(Respondent, Level)> {
        let entry = &subject.model.entry;
        let (Source::Endpoint(endpoint), Some(remote)) = (&entry.source, subject.remote()?) else {
            let local = subject.local()?;
            let level = local.level(Some(effort))?;
            return Ok((Respondent::Local(Box::new(local)), level));
        };

        let level = remote.level(Some(effort))?;
        if let Some(server) = ServerTokens::find(endpoint, entry, subject.run.offline) {
            subject.note("its needles were served, as exact tokens".to_owned())?;
            return Ok((Respondent::Tokens(Box::new(server)), level));
        }

        let tokenizer = subject.options::<NeedleOptions>().tokenizer;
        let worker = tokenizer
            .map(|path| Worker::open(&path.0).context("--tokenizer"))
            .transpose()?;
        let mut speller = MessageSpeller::new(worker.map(|(worker, _)| worker));
        speller.gauge = calibrate(&remote, &mut speller, filler, &level)?;

        subject.note(match speller.has_true_tokens() {
            true => "its needles were served as text, measured with --tokenizer".to_owned(),
            false => "its needles were served as text, so their lengths are approximate; --tokenizer makes them exact".to_owned(),
        })?;
        Ok((
            Respondent::Text(Box::new(remote.one_at_a_time()), speller),
            level,
        ))
    }

    pub fn local(&mut self) -> Option<&mut Local> {
        match self {
            Respondent::Local(local) => Some(local),
            _ => None,
        }
    }

    pub fn speller(&mut self) -> &mut dyn Speller {
        match self {
            Respondent::Local(local) => &mut local.prompter,
            Respondent::Tokens(server) => server.as_mut(),
            Respondent::Text(_, speller) => speller,
        }
    }

    /// The most tokens in a sequence, and whether `-c` gave that. A server may not say.
    pub fn context(&self, subject: &Subject) -> (Option<u32>, bool) {
        let given = subject
            .options::<EngineOptions>()
            .ctx_size
            .map(|axis| axis.first().get())
            .filter(|&size| size > 0);
        let own = match self {
            Respondent::Local(local) => {
                return (Some(local.context), local.settings.ctx_size.is_some());
            }
            Respondent::Tokens(server) => server.context,
            Respondent::Text(remote, _) => remote.listed_context(),
        };
        (own.into_iter().chain(given).min(), given.is_some())
    }

    /// The tokens that thinking may take before the answer.
    pub fn thinking_room(&self, subject: &Subject, thinking: Thinking, level: &Level) -> u32 {
        match self {
            Respondent::Local(local) => local.thinking_room(thinking, level.budget),
            _ if level.closed => 0,
            _ => subject.options::<PromptOptions>().max_thinking(),
        }
    }

    /// `requests` are of tokens. `most_tokens` is the room of a reply with its thinking.
    pub fn generate(
        &mut self,
        mut requests: Vec<Request>,
        level: &Level,
        most_tokens: u32,
        listen: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<()> {
        match self {
            Respondent::Local(local) => local.generate(requests, listen),
            Respondent::Tokens(server) => {
                for (index, request) in requests.iter().enumerate() {
                    if let Prompt::Tokens { tokens, thinking } = &request.prompt {
                        let answer = server.answer(tokens, *thinking, request, most_tokens)?;
                        listen(Update::Answer {
                            request: index,
                            budget: 0,
                            answer,
                        })?;
                    }
                    listen(Update::Progress((index + 1) as f64 / requests.len() as f64))?;
                }
                Ok(())
            }
            Respondent::Text(remote, speller) => {
                for request in &mut requests {
                    if let Prompt::Tokens { tokens, .. } = &request.prompt {
                        request.prompt =
                            Request::of_text(&speller.text_of(tokens)?, level, Default::default())
                                .prompt;
                    }
                }
                remote.generate(requests, listen)
            }
        }
    }
}
