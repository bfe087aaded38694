//! Advances many dialogues together, a turn of each at a time.

use std::sync::Arc;

use anyhow::Result;

use crate::dialogue::Dialogue;
use crate::generate::{Generator, Prompt, Request, Update};
use crate::record::Answer;

/// So many are open at once: more would push each other's caches out.
const TOGETHER: usize = 64;

/// One budget of one request, and its dialogue.
pub struct Talk<'a> {
    /// The caller's indices for its answer.
    pub request: usize,
    pub budget: usize,
    /// Its first turn's.
    pub first: Request,
    pub dialogue: Dialogue<'a>,
}

impl Talk<'_> {
    pub fn next_request(&self, turn: u32) -> Request {
        let mut request = self.first.clone();
        if let Prompt::Chat { messages, .. } = &mut request.prompt {
            messages.clone_from(&self.dialogue.messages);
        }
        // With one seed, each turn would make the same draws.
        request.seed = if turn == 0 { request.seed } else { crate::digest::seed(&(request.seed, turn)) };
        request
    }

    /// None while the dialogue goes on.
    fn hear(&mut self, answer: Answer) -> Option<Answer> {
        let given = |whole| Answer::Given(Box::new(whole));
        match answer {
            Answer::Given(turn) => self.dialogue.hear(*turn).map(given),
            Answer::TooLong { .. } => Some(self.dialogue.cut_short().map_or(answer, given)),
            Answer::Error(_) => Some(answer),
        }
    }
}

/// Offers the tools in a request.
pub fn with_tools(request: &mut Request) {
    if let Prompt::Chat { values, .. } = &mut request.prompt {
        Arc::make_mut(values).insert("tools".into(), crate::dialogue::tools());
    }
}

/// Gives `listen` one answer for each talk, when it ends.
pub fn converse(
    generator: &mut dyn Generator,
    mut talks: Vec<Talk>,
    listen: &mut dyn FnMut(Update) -> Result<()>,
) -> Result<()> {
    let total = talks.len() as f64;
    for (group, talks) in talks.chunks_mut(TOGETHER).enumerate() {
        let (size, name) = (talks.len() as f64, rand::random::<u32>());
        let mut open: Vec<(u64, &mut Talk)> = (u64::from(name) << 32..).zip(talks).collect();
        for turn in 0.. {
            let keeps = open.iter().any(|(_, talk)| talk.dialogue.is_open_ended());
            let requests = open
                .iter()
                .map(|(id, talk)| Request { dialogue: keeps.then_some(*id), ..talk.next_request(turn) })
                .collect();
            let mut ended = vec![false; open.len()];
            generator.generate(requests, &mut |update| match update {
                Update::Answer { request, answer, .. } => {
                    let talk = &mut open[request].1;
                    let Some(answer) = talk.hear(answer) else { return Ok(()) };
                    ended[request] = true;
                    listen(Update::Answer { request: talk.request, budget: talk.budget, answer })
                }
                // No one knows how many turns are left, so each is taken for half of the rest.
                Update::Progress(share) => {
                    let done = if keeps { 1.0 - 0.5f64.powi(turn as i32) * (1.0 - share / 2.0) } else { share };
                    listen(Update::Progress(((group * TOGETHER) as f64 + done * size) / total))
                }
                other => listen(other),
            })?;
            let mut ended = ended.into_iter();
            open.retain(|_| ended.next() == Some(false));
            if open.is_empty() {
                break;
            }
        }
    }
    Ok(())
}
