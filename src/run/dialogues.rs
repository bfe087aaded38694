//! Advances many dialogues together, with one turn of each in every call of the generator.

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
            Answer::Error(_) | Answer::Filtered(_) => Some(answer),
        }
    }
}

/// Offers the tools in a request.
pub fn with_tools(request: &mut Request) {
    if let Prompt::Chat { values, .. } = &mut request.prompt {
        Arc::make_mut(values).insert("tools".into(), crate::dialogue::tools());
    }
}

/// A talk that has not ended.
struct Open<'t, 'a> {
    id: u64,
    turn: u32,
    has_ended: bool,
    talk: &'t mut Talk<'a>,
}

/// Gives `listen` one answer for each talk, when it ends.
pub fn converse(
    generator: &mut dyn Generator,
    mut talks: Vec<Talk>,
    listen: &mut dyn FnMut(Update) -> Result<()>,
) -> Result<()> {
    let total = talks.len() as f64;
    for (group, talks) in talks.chunks_mut(TOGETHER).enumerate() {
        let through_group = (group * TOGETHER + talks.len()) as f64;
        let ids = u64::from(rand::random::<u32>()) << 32..;
        let mut open: Vec<Open> =
            ids.zip(talks).map(|(id, talk)| Open { id, turn: 0, has_ended: false, talk }).collect();

        while !open.is_empty() {
            let keeps = open.iter().any(|own| own.talk.dialogue.is_open_ended());
            let request = |own: &Open| Request { dialogue: keeps.then_some(own.id), ..own.talk.next_request(own.turn) };
            let requests = open.iter().map(request).collect();
            // No one knows how many turns are left, so each is taken for half of the rest.
            let left: f64 = open.iter().map(|own| 0.5f64.powi(own.turn as i32)).sum();
            let in_this_call = if keeps { left / 2.0 } else { left };

            generator.generate(requests, &mut |update| match update {
                Update::Answer { request, answer, .. } => {
                    let own = &mut open[request];
                    own.turn += 1;
                    let Some(answer) = own.talk.hear(answer) else { return Ok(()) };
                    own.has_ended = true;
                    listen(Update::Answer { request: own.talk.request, budget: own.talk.budget, answer })
                }
                Update::Progress(share) => {
                    listen(Update::Progress((through_group - left + share * in_this_call) / total))
                }
                other => listen(other),
            })?;
            open.retain(|own| !own.has_ended);
        }
    }
    Ok(())
}
