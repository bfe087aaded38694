//! The prompts and replies that the page's script lists.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde::Serialize;

use crate::jobs::{Item, Transcript};
use crate::record::{Call, Outcome, Turn};
use crate::summary::Input;
use crate::text::join;

/// A list for each field, with an index into `texts` for each reply, since most texts repeat.
#[derive(Default, Serialize)]
pub struct Replies {
    texts: IndexSet<String>,
    /// The groups that are packs, and not jobs.
    packs: IndexSet<usize>,
    outcome: Vec<Outcome>,
    trial: Vec<u32>,
    model: Vec<usize>,
    group: Vec<usize>,
    name: Vec<usize>,
    reason: Vec<usize>,
    extracted: Vec<usize>,
    prompt: Vec<usize>,
    thinking: Vec<usize>,
    reply: Vec<usize>,
    /// For each model and group, the first input that has them.
    #[serde(skip)]
    first_inputs: HashMap<(usize, usize), usize>,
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
    fn index(&mut self, text: String) -> usize {
        self.texts.insert_full(text).0
    }

    /// A model that a later run asks again gets a column of its own, under that run's name.
    fn add(&mut self, item: &dyn Item, input: usize, run_name: &str) {
        let Some(transcript) = item.transcript() else {
            return;
        };
        let brief = item.brief();

        let group = self.index(brief.group());
        let mut model = self.index(brief.model.clone());
        if *self.first_inputs.entry((model, group)).or_insert(input) != input {
            model = self.index(format!("{} (run {run_name})", brief.model));
        }

        let [name, reason, extracted, prompt, thinking, reply] = [
            join(std::iter::once(&brief.name).chain(&brief.role), ", "),
            brief.why(),
            transcript.extracted.unwrap_or_default().to_owned(),
            join(
                transcript.prompt.iter().map(|passage| &passage.text),
                "\n\n",
            ),
            transcript.thinking.unwrap_or_default().to_owned(),
            all_turns(&transcript),
        ]
        .map(|text| self.index(text));

        self.packs.extend(brief.pack.map(|_| group));
        self.outcome.push(brief.outcome);
        self.trial.push(brief.trial.unwrap_or(0));
        self.model.push(model);
        self.group.push(group);
        self.name.push(name);
        self.reason.push(reason);
        self.extracted.push(extracted);
        self.prompt.push(prompt);
        self.thinking.push(thinking);
        self.reply.push(reply);
    }

    pub fn of(inputs: &[Input]) -> Replies {
        let mut all = Replies::default();
        for (number, run) in inputs.iter().filter_map(Input::run).enumerate() {
            let name = run.folder_name();
            for item in crate::jobs::items(run) {
                all.add(item.as_ref(), number, &name);
            }
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.outcome.is_empty()
    }
}
