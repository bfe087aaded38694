//! A guess at the work of a pack, for the progress display.

use std::collections::HashSet;

use super::results::CaseResults;
use super::selection::{ChosenCase, Selection};
use crate::options::{OptionSet, PromptOptions, SamplingOptions, TrialOptions};
use crate::pack::{Case, Pack};
use crate::progress::Load;
use crate::record::Help;
use crate::run::{Subject, USUAL_REPLY_TOKENS};

/// A dialogue counts as this many single replies.
pub const DIALOGUE_WEIGHT: usize = 5;
/// What a dialogue's turn reads beside the last reply.
const FEEDBACK_TOKENS: f64 = 100.0;
const BYTES_PER_TOKEN: f64 = 4.0;
/// A reply that is only checked as text is usually this share of one that is a program or a story.
const PLAIN_SHARE: f64 = 0.3;

fn of_reply(pack: &Pack, case: &Case, most_tokens: f64) -> Load {
    let is_long = !pack.needs.is_empty() || pack.database.is_some() || pack.thinks_freely;
    let usual = USUAL_REPLY_TOKENS as f64 * if is_long { 1.0 } else { PLAIN_SHARE };

    Load {
        read: case.question(None).len() as f64 / BYTES_PER_TOKEN,
        written_alone: 0.0,
        written_together: usual.min(most_tokens),
    }
}

/// What comes before the question is mostly the same for all the cases, and is read once.
fn of_preamble(pack: &Pack, case: &Case) -> Load {
    let messages = pack.messages(case, pack.variant_names().next());
    let texts = messages
        .iter()
        .filter_map(|message| message["content"].as_str());

    let bytes = texts
        .map(str::len)
        .sum::<usize>()
        .saturating_sub(case.question(None).len());
    Load::reading(bytes as f64 / BYTES_PER_TOKEN)
}

/// Of the cases that have no reply yet.
pub fn of_cases(
    subject: &Subject,
    selection: &Selection,
    pack: &Pack,
    cases: &[ChosenCase],
) -> Load {
    let answered: HashSet<_> = subject.run.journal.results(|results: &CaseResults| {
        let replies = results.replies.values();
        let own = replies.filter(|reply| {
            reply.head.order.subject == subject.position && *reply.condition.pack == *pack.name
        });
        own.map(|reply| reply.case.clone()).collect()
    });

    let sampling = subject
        .options::<SamplingOptions>()
        .over(&pack.decoding.sampling);
    let most_tokens = match sampling.max_tokens {
        _ if !selection.generates() => 0.0,
        limit => limit.map_or(f64::MAX, |limit| limit.get().into()),
    };
    let has_reference = selection.helps.iter().any(|help| *help != Help::None);
    let of_case = |case: &Case| {
        let is_dialogue = has_reference || case.checks.task().is_some_and(|task| task.turns > 1);
        let reply = of_reply(pack, case, most_tokens);
        if is_dialogue {
            (reply + Load::reading(FEEDBACK_TOKENS)) * DIALOGUE_WEIGHT as f64
        } else {
            reply
        }
    };

    let trials = subject
        .options::<TrialOptions>()
        .over(&pack.decoding.trials)
        .trials();
    let efforts = subject.options::<PromptOptions>().efforts().len();
    let ways = efforts.max(1) * selection.constraints.len() * selection.helps.len();

    let open = cases.iter().filter(|own| !answered.contains(&own.case.id));
    let shared = open
        .clone()
        .next()
        .map(|first| of_preamble(pack, first.case));

    shared.unwrap_or_default()
        + open.map(|own| of_case(own.case)).sum::<Load>() * (f64::from(trials) * ways as f64)
}
