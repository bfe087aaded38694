//! The requests that a pack's cases make and the journal lacks.

use std::sync::Arc;

use anyhow::Result;

use super::conditions::Asking;
use super::earlier::Wanted;
use super::reply_key::ReplyKey;
use super::results::{CaseResults, FORMAT};
use super::selection::{ChosenCase, Selection};
use crate::digest;
use crate::generate::tools::TOOLS;
use crate::generate::{Prompt, Request, SamplingRules};
use crate::options::{OptionSet, Sampling};
use crate::pack::{Case, DecodingOptions, Pack};
use crate::record::Rank;
use crate::run::{ProgressSpan, Subject};

/// A generator is given this much at a time, so that memory does not grow with the pack.
const WINDOW_REQUESTS: usize = 2048;
const WINDOW_BYTES: usize = 32 << 20;

/// What a request's answers will be journalled as.
pub struct Awaited<'a> {
    pub chosen: ChosenCase<'a>,
    pub trial: u32,
    pub seed: u32,
    pub sampling: Arc<Sampling>,
    /// One for each of its budgets.
    pub replies: Vec<AwaitedReply<'a>>,
}

pub struct AwaitedReply<'a> {
    pub id: String,
    pub asking: &'a Asking,
}

/// Requests that go to the generator together.
#[derive(Default)]
pub struct Window<'a> {
    pub requests: Vec<Request>,
    /// One for each request.
    pub awaited: Vec<Awaited<'a>>,
    prompt_bytes: usize,
}

impl<'a> Window<'a> {
    /// Leaves out each reply for which `is_had` holds, and the requests that then have none.
    pub fn drop_replies(
        &mut self,
        mut is_had: impl FnMut(&Request, &Awaited<'a>, &AwaitedReply<'a>) -> Result<bool>,
    ) -> Result<()> {
        let requests = std::mem::take(&mut self.requests);
        for (mut request, mut awaited) in
            requests.into_iter().zip(std::mem::take(&mut self.awaited))
        {
            for index in (0..awaited.replies.len()).rev() {
                if is_had(&request, &awaited, &awaited.replies[index])? {
                    awaited.replies.remove(index);
                    request.budgets.remove(index);
                }
            }

            if !awaited.replies.is_empty() {
                self.requests.push(request);
                self.awaited.push(awaited);
            }
        }
        Ok(())
    }
}

impl<'a> Awaited<'a> {
    pub fn wanted<'w>(&'w self, request: &'w Request, reply: &'w AwaitedReply) -> Wanted<'w> {
        Wanted {
            case: self.chosen.case,
            condition: &reply.asking.condition,
            trial: self.trial,
            decoding: Some((&request.decoding, self.seed)),
        }
    }
}

/// The chosen cases that this run has of the subject's, for each pack. Shards are dealt them in the order of their
/// prompts, so that those with one preamble stay together.
pub fn cases_in_share<'a>(
    subject: &Subject<'a>,
    selection: &Selection,
) -> Vec<Vec<ChosenCase<'a>>> {
    let setup = subject.run.setup;
    let mut by_pack: Vec<Vec<ChosenCase>> = setup
        .packs_of(&FORMAT)
        .into_iter()
        .map(|pack| selection.cases(pack).collect())
        .collect();
    if setup.manifest.shard.is_none() {
        return by_pack;
    }

    let among = by_pack.iter().map(Vec::len).sum();
    let mut ranks = (0..among).map(|index| Rank { index, among });
    for cases in &mut by_pack {
        cases.sort_by_cached_key(|own| (own.case.system.clone(), own.case.prompt(None)));
        cases.retain(|_| subject.is_in_share(ranks.next()));
        cases.sort_by_key(|own| own.index);
    }
    by_pack
}

/// Askings that differ only in their budget share one trace of thinking. Each ladder is in rising order of budget.
fn ladders(askings: &[Asking]) -> Vec<Vec<&Asking>> {
    let shares_trace = |a: &Asking, b: &Asking| {
        a.condition.has_wording_of(&b.condition)
            && a.level.values == b.level.values
            && a.level.closed == b.level.closed
    };

    let mut ladders: Vec<Vec<&Asking>> = Vec::new();
    for asking in askings {
        match ladders
            .iter_mut()
            .find(|ladder| shares_trace(ladder[0], asking))
        {
            Some(ladder) => ladder.push(asking),
            None => ladders.push(vec![asking]),
        }
    }

    for ladder in &mut ladders {
        ladder.sort_by_key(|asking| asking.level.budget.unwrap_or(u32::MAX));
    }
    ladders
}

/// One subject's work on one pack.
pub struct Pending<'a> {
    subject: &'a Subject<'a>,
    subject_key: String,
    pack: &'a Pack,
    ladders: Vec<Vec<&'a Asking>>,
    rules: SamplingRules,
    planned: DecodingOptions,
}

impl<'a> Pending<'a> {
    pub fn new(
        subject: &'a Subject<'a>,
        pack: &'a Pack,
        askings: &'a [Asking],
    ) -> Result<Pending<'a>> {
        Ok(Pending {
            subject,
            subject_key: subject.key(),
            pack,
            ladders: ladders(askings),
            rules: subject.sampling_rules()?,
            planned: DecodingOptions {
                sampling: subject.options(),
                trials: subject.options(),
            },
        })
    }

    /// Hands over the requests a window at a time, with the part of the cases that each covers.
    pub fn each_window(
        &self,
        cases: &[ChosenCase<'a>],
        mut visit: impl FnMut(Window<'a>, ProgressSpan) -> Result<()>,
    ) -> Result<()> {
        let mut window = Window::default();
        let mut start = 0.0;
        // Those that were answered before a resume take no part of the bar.
        let mut answered = 0;

        for (done, &chosen) in (1..).zip(cases) {
            let earlier = window.requests.len();
            let asked = self.asked_of(chosen.case);
            for ladder in &self.ladders {
                self.add_trials(&mut window, chosen, &asked, ladder);
            }

            answered += usize::from(window.requests.len() == earlier);

            let is_full =
                window.requests.len() >= WINDOW_REQUESTS || window.prompt_bytes >= WINDOW_BYTES;
            if is_full || (done == cases.len() && !window.requests.is_empty()) {
                let end = (done - answered) as f64 / (cases.len() - answered) as f64;
                visit(std::mem::take(&mut window), ProgressSpan { start, end })?;
                start = end;
            }
        }
        Ok(())
    }

    /// The plan comes before the case, the case before its pack, and the pack before `models.toml`.
    fn asked_of(&self, case: &Case) -> DecodingOptions {
        let mut asked = self.planned.clone();
        if let Some(own) = &case.decoding {
            asked = asked.over(own);
        }

        asked = asked.over(&self.pack.decoding);
        DecodingOptions {
            sampling: asked.sampling.over(&self.subject.model.entry.sampling),
            ..asked
        }
    }

    fn add_trials(
        &self,
        window: &mut Window<'a>,
        chosen: ChosenCase<'a>,
        asked: &DecodingOptions,
        ladder: &[&'a Asking],
    ) {
        let case = chosen.case;
        let Asking {
            condition, level, ..
        } = ladder[0];
        let messages = self.pack.messages(case, condition.variant.as_deref());
        let prompt_bytes: usize = messages
            .iter()
            .filter_map(|message| message["content"].as_str())
            .map(str::len)
            .sum();

        let schema = case
            .checks
            .schemas()
            .next()
            .filter(|_| condition.constrained);
        let decoding = self.rules.apply(&asked.sampling, level);

        let key = ReplyKey::new(
            &self.subject_key,
            &case.id,
            &messages,
            &decoding.sampling,
            schema,
        )
        .with_tools(case.tools.as_deref());

        let mut values = level.values.clone();
        if let Some(tools) = &case.tools {
            Arc::make_mut(&mut values).insert(TOOLS.into(), (**tools).clone());
        }

        for trial in 0..asked.trials.trials() {
            let seed = digest::seed(&(asked.trials.seed(), &case.id, trial));
            let reply = |&asking: &&'a Asking| AwaitedReply {
                id: key.id(&asking.condition, seed, trial),
                asking,
            };
            let mut replies: Vec<AwaitedReply> = ladder.iter().map(reply).collect();

            let journal = self.subject.run.journal;
            journal.results(|results: &CaseResults| {
                replies.retain(|reply| !results.replies.contains_key(&reply.id))
            });
            if replies.is_empty() {
                continue;
            }

            window.prompt_bytes += prompt_bytes;
            window.requests.push(Request {
                prompt: Prompt::Chat {
                    messages: messages.clone(),
                    values: values.clone(),
                    closed: level.closed,
                },
                decoding: decoding.clone(),
                seed,
                budgets: replies
                    .iter()
                    .map(|reply| reply.asking.level.budget)
                    .collect(),
                schema: schema.map(str::to_owned),
                dialogue: None,
            });

            window.awaited.push(Awaited {
                chosen,
                trial,
                seed,
                sampling: decoding.sampling.clone(),
                replies,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate::Level;
    use crate::record::Condition;

    fn asking(number: u32, budget: Option<u32>, closed: bool, constrained: bool) -> Asking {
        let condition = Arc::new(Condition {
            constrained,
            ..Condition::default()
        });

        Asking {
            condition,
            level: Level {
                budget,
                closed,
                ..Level::default()
            },
            number,
            form: None,
        }
    }

    #[test]
    fn budgets_share_a_trace_unless_the_prompt_or_the_grammar_differs() {
        let askings = [
            asking(0, None, false, false),
            asking(1, None, true, false),
            asking(2, Some(512), false, false),
            asking(3, Some(64), false, false),
            asking(4, Some(64), false, true),
        ];

        let numbers =
            |ladder: &Vec<&Asking>| Vec::from_iter(ladder.iter().map(|asking| asking.number));
        assert_eq!(
            Vec::from_iter(ladders(&askings).iter().map(numbers)),
            [vec![3, 2, 0], vec![1], vec![4]]
        );
    }
}
