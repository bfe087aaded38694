//! The prompts and replies that the page's script lists.

use indexmap::IndexSet;
use serde::Serialize;

use crate::jobs::{Item, Transcript};
use crate::record::{Call, Outcome, Turn};
use crate::text::join;

/// A list for each field, with an index into `texts` for each reply, since most texts repeat.
#[derive(Default, Serialize)]
pub struct Replies {
    texts: IndexSet<String>,
    outcome: Vec<Outcome>,
    model: Vec<usize>,
    item: Vec<usize>,
    reason: Vec<usize>,
    prompt: Vec<usize>,
    thinking: Vec<usize>,
    reply: Vec<usize>,
}

/// Each on a line of its own.
fn listed(calls: &[Call]) -> String {
    calls.iter().map(|call| format!("\n{call}")).collect()
}

fn earlier_turn(turn: &Turn) -> String {
    let calls = listed(&turn.calls);
    let feedback = turn.feedback.as_deref().unwrap_or_default();

    format!(
        "{}{calls}\n\n── feedback ──\n{feedback}\n\n── next turn ──\n",
        turn.reply
    )
}

fn all_turns(transcript: &Transcript) -> String {
    let earlier: String = transcript.earlier_turns.iter().map(earlier_turn).collect();
    earlier + transcript.reply.unwrap_or_default() + &listed(transcript.calls)
}

impl Replies {
    pub fn of<'a>(items: impl Iterator<Item = Box<dyn Item + 'a>>) -> Replies {
        let mut all = Replies::default();
        for item in items {
            let Some(transcript) = item.transcript() else {
                continue;
            };
            let brief = item.brief();
            let mut index = |text: String| all.texts.insert_full(text).0;

            all.outcome.push(brief.outcome);
            all.item
                .push(index(format!("{}: {}", brief.group(), brief.full_name())));
            all.reason.push(index(brief.why()));
            all.model.push(index(brief.model));
            all.prompt.push(index(join(
                transcript.prompt.iter().map(|passage| &passage.text),
                "\n\n",
            )));
            all.thinking
                .push(index(transcript.thinking.unwrap_or_default().to_owned()));
            all.reply.push(index(all_turns(&transcript)));
        }

        all
    }
}
