//! Advances many dialogues together, with one turn of each in every call of the generator.

use anyhow::Result;

use crate::dialogue::Dialogue;
use crate::digest;
use crate::generate::{Generator, Prompt, Request, Update};
use crate::record::Answer;

/// So many are open at once: more would push each other's caches out.
const TOGETHER: usize = 64;
const TURN_SHARE: f64 = 0.25;

/// One budget of one request, and its dialogue.
pub struct Conversation<'a> {
    /// The caller's indices for its answer.
    pub request: usize,
    pub budget: usize,
    /// Its first turn's.
    pub first: Request,
    pub dialogue: Dialogue<'a>,
}

impl Conversation<'_> {
    pub fn next_request(&self, turn: u32) -> Request {
        let mut request = self.first.clone();
        if let Prompt::Chat { messages, .. } = &mut request.prompt {
            messages.clone_from(&self.dialogue.messages);
        }

        // With one seed, each turn would make the same draws.
        if turn > 0 {
            request.seed = digest::seed(&(request.seed, turn));
        }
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

/// A conversation that has not ended.
struct Open<'c, 'a> {
    id: u64,
    turn: u32,
    has_ended: bool,
    conversation: &'c mut Conversation<'a>,
}

/// `progress` is given the number of these conversations that are, in effect, still to do.
fn converse_together(
    generator: &mut dyn Generator,
    group: &mut [Conversation],
    listen: &mut dyn FnMut(Update) -> Result<()>,
    progress: impl Fn(f64) -> f64,
) -> Result<()> {
    let ids = u64::from(rand::random::<u32>()) << 32..;
    let mut open: Vec<Open> = ids
        .zip(group)
        .map(|(id, conversation)| Open {
            id,
            turn: 0,
            has_ended: false,
            conversation,
        })
        .collect();

    while !open.is_empty() {
        let keeps_caches = open
            .iter()
            .any(|own| own.conversation.dialogue.is_open_ended());
        let request = |own: &Open| Request {
            dialogue: keeps_caches.then_some(own.id),
            ..own.conversation.next_request(own.turn)
        };
        let requests = open.iter().map(request).collect();

        // No one knows how many turns are left, so each is taken for a share of the rest.
        let left: f64 = open
            .iter()
            .map(|own| (1.0 - TURN_SHARE).powi(own.turn as i32))
            .sum();
        let in_this_call = if keeps_caches {
            left * TURN_SHARE
        } else {
            left
        };

        generator.generate(requests, &mut |update| match update {
            Update::Answer {
                request, answer, ..
            } => {
                let own = &mut open[request];
                own.turn += 1;
                let Some(answer) = own.conversation.hear(answer) else {
                    return Ok(());
                };

                own.has_ended = true;
                listen(Update::Answer {
                    request: own.conversation.request,
                    budget: own.conversation.budget,
                    answer,
                })
            }
            Update::Progress(share) => {
                listen(Update::Progress(progress(left - share * in_this_call)))
            }
            other => listen(other),
        })?;

        open.retain(|own| !own.has_ended);
    }

    Ok(())
}

/// Gives `listen` one answer for each conversation, when it ends.
pub fn converse(
    generator: &mut dyn Generator,
    mut conversations: Vec<Conversation>,
    listen: &mut dyn FnMut(Update) -> Result<()>,
) -> Result<()> {
    let total = conversations.len() as f64;
    let mut begun = 0.0;
    for group in conversations.chunks_mut(TOGETHER) {
        begun += group.len() as f64;
        converse_together(generator, group, listen, |left| (begun - left) / total)?;
    }
    Ok(())
}
