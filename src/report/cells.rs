//! The figures of each cell: one model, settings, wording and effort on one pack.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::folder::Run;
use crate::pack::{Case, Selection};
use crate::record::{Answer, Cell, Completion, Job, Outcome, Reply, Source, Verdict};
use crate::stats::{self, Estimate, Paired};
use crate::text;

/// A score says so when more than this share of its replies were cut off, since it then measures the limit too.
const MOST_CUT_OFF: f64 = 0.05;

/// The words for a share of cut-off replies that is too large to pass over.
pub fn cut_off_words(share: f64) -> Option<String> {
    (share > MOST_CUT_OFF + 1e-9).then(|| format!("{} cut off", text::percent(share)))
}

/// A reply's outcome and score. One that does not fit scores 0; an error has no score.
pub fn judged(run: &Run, reply: &Reply) -> (Outcome, Option<f64>) {
    match (run.state.verdicts.get(&reply.head.id), &reply.answer) {
        (Some(graded), Answer::Given(_)) => graded.verdict.outcome(),
        (_, Answer::TooLong { .. }) => (Outcome::TooLong, Some(0.0)),
        (_, answer) => (super::rows::unjudged(Some(answer)).0, None),
    }
}

/// The time that a reply would be charged alone. Locally it is an estimate: its share of each batch.
pub fn seconds(done: &Completion) -> Option<f64> {
    done.prompt_ns
        .zip(done.generate_ns)
        .map(|(prompt, output)| prompt + output)
        .or(done.latency_ns)
        .map(|time| time as f64 / 1e9)
}

pub fn tokens(done: &Completion) -> Option<f64> {
    Some(f64::from(done.prompt_tokens?) + f64::from(done.output_tokens?))
}

/// The share of the prompt that this reply did not pay for.
pub fn cache_hit_rate(done: &Completion) -> Option<f64> {
    let prompt = done.prompt_tokens.filter(|&tokens| tokens > 0)?;
    // The last sampled token is never evaluated.
    let saved = || {
        Some(
            (prompt + done.output_tokens? + done.forced_tokens?)
                .saturating_sub(done.evaluated_tokens? + 1 + done.turns.len() as u32),
        )
    };
    Some(f64::from(done.cached_tokens.or_else(saved)?.min(prompt)) / f64::from(prompt))
}

/// Money, and where the figure comes from. With no usage report and no price, there is none.
pub fn money(run: &Run, reply: &Reply) -> Option<(f64, &'static str)> {
    let done = reply.answer.completion()?;
    if let Some(cost) = done.reported_cost {
        return Some((cost, "provider"));
    }
    let prices = run.setup.manifest.prices.as_ref()?;
    let Some(price) = prices.models.get(&*reply.head.model) else {
        return done.prompt_ns.and(Some((prices.per_hour? * seconds(done)? / 3600.0, "estimate")));
    };
    let (prompt, output) = (f64::from(done.prompt_tokens?), f64::from(done.output_tokens?));
    let cached = f64::from(done.cached_tokens.unwrap_or(0)).min(prompt);
    Some((((prompt - cached) * price.input + cached * price.cached_input + output * price.output) / 1e6, "price_table"))
}

type Cost = fn(&Run, &Reply, &Completion) -> Option<f64>;

/// Each unit of cost, the most telling first, with its decimals.
pub const COSTS: [(&str, usize, Cost); 3] = [
    ("money", 6, |run, reply, _| money(run, reply).map(|(amount, _)| amount)),
    ("tokens", 0, |_, _, done| tokens(done)),
    ("seconds", 2, |_, _, done| seconds(done)),
];

pub struct Item<'a> {
    pub reply: &'a Reply,
    pub case: &'a Case,
    pub outcome: Outcome,
    pub score: Option<f64>,
    pub verdict: Option<&'a Verdict>,
}

impl Item<'_> {
    pub fn passed(&self) -> bool {
        self.outcome == Outcome::Pass
    }
}

pub struct Summary<'a> {
    pub run: &'a Run,
    /// The model, and the engine settings that vary.
    pub title: String,
    pub cell: &'a Cell,
    pub items: Vec<Item<'a>>,
}

pub fn all(run: &Run) -> Vec<Summary<'_>> {
    let (cases, mut summaries) = (run.setup.cases(), Vec::<Summary>::new());
    let mut replies: Vec<&Reply> = run.state.replies.values().map(Box::as_ref).collect();
    replies.sort_by_key(|reply| &reply.head.order);
    for group in
        replies.chunk_by(|a, b| (&a.head.model, &a.head.axes, &a.cell) == (&b.head.model, &b.head.axes, &b.cell))
    {
        let (head, cell) = (&group[0].head, &*group[0].cell);
        let items = group.iter().filter_map(|&reply| {
            let ((outcome, score), case) = (judged(run, reply), cases.get(&(cell.pack.as_str(), &*reply.case))?);
            Some(Item {
                reply,
                case,
                outcome,
                score,
                verdict: run.state.verdicts.get(&reply.head.id).map(|graded| &graded.verdict),
            })
        });
        summaries.push(Summary { run, title: run.title(&head.model, &head.axes), cell, items: items.collect() });
    }
    summaries.retain(|summary| !summary.items.is_empty());
    summaries
}

/// A cell's own settings in words.
pub fn setting(cell: &Cell) -> String {
    let (effort, reference) = (
        cell.effort.as_ref().map(|effort| format!("effort {effort}")),
        cell.reference.map(|help| format!("reference {help}")),
    );
    text::join(
        [effort, cell.variant.clone(), cell.constrained.then(|| "constrained".to_owned()), reference]
            .into_iter()
            .flatten(),
        ", ",
    )
}

impl<'a> Summary<'a> {
    pub fn setting(&self) -> String {
        setting(self.cell)
    }

    pub fn name(&self) -> String {
        Some(self.setting())
            .filter(|setting| !setting.is_empty())
            .map_or(self.title.clone(), |setting| format!("{} ({setting})", self.title))
    }

    /// For each chosen case, how many of its scored trials meet `test`, and how many there are.
    pub fn tally(
        &self,
        chosen: impl Fn(&Case) -> bool,
        test: impl Fn(&Item) -> bool,
    ) -> BTreeMap<&'a str, (usize, usize)> {
        let mut tally = BTreeMap::new();
        for item in self.items.iter().filter(|item| item.score.is_some() && chosen(item.case)) {
            let (met, trials) = tally.entry(&*item.case.id).or_insert((0, 0));
            (*met, *trials) = (*met + usize::from(test(item)), *trials + 1);
        }
        tally
    }

    /// The mean over cases of each case's share of trials that meet `test`.
    pub fn rate(&self, chosen: impl Fn(&Case) -> bool, test: impl Fn(&Item) -> bool) -> Option<Estimate> {
        stats::rate(
            &self.tally(chosen, test).values().map(|&(met, trials)| met as f64 / trials as f64).collect::<Vec<_>>(),
        )
    }

    pub fn pass_rate(&self) -> Option<Estimate> {
        self.rate(|_| true, |item| item.passed())
    }

    /// Points earned, and points on offer among the scored replies.
    pub fn points(&self) -> (f64, f64) {
        self.items
            .iter()
            .filter_map(|item| Some((item.score? * item.case.weight, item.case.weight)))
            .fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1))
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.items.iter().filter(|item| item.outcome == outcome).count()
    }

    /// The share of the replies that a limit or a loop ended. Under `--ignore-eos` that is what was asked for.
    pub fn cut_off_share(&self) -> f64 {
        let is_cut_off = |item: &&Item| {
            let is_meant = item.reply.sampling.as_ref().is_some_and(|sampling| sampling.ignore_eos);
            !is_meant && item.reply.answer.completion().is_some_and(Completion::is_cut_off)
        };
        let scored = || self.items.iter().filter(|item| item.outcome != Outcome::Error);
        scored().filter(is_cut_off).count() as f64 / scored().count().max(1) as f64
    }

    /// In words, the shares of replies that were cut off and of prompts that did not fit, where they are large.
    pub fn cut_off(&self) -> Option<String> {
        let too_long = self.count(Outcome::TooLong) as f64 / self.items.len() as f64;
        let too_long = (too_long > MOST_CUT_OFF).then(|| format!("{} too long", text::percent(too_long)));
        let words = text::join(cut_off_words(self.cut_off_share()).into_iter().chain(too_long), ", ");
        (!words.is_empty()).then_some(words)
    }

    /// A figure or a name, with the share of replies that were cut off if that is large.
    pub fn marked(&self, text: String) -> String {
        text::join([text].into_iter().chain(self.cut_off()), ", ")
    }

    /// The chosen cases that replies from elsewhere leave out. A run that generates has a row for each.
    pub fn unanswered_cases(&self) -> Vec<&'a str> {
        let setup = &self.run.setup;
        let is_saved = matches!(self.run.source(&self.items[0].reply.head.model), Some(Source::Saved));
        let Some(pack) = setup.pack(&self.cell.pack).filter(|_| is_saved || setup.manifest.replies_from.is_some())
        else {
            return Vec::new();
        };

        let answered: HashSet<&str> = self.items.iter().map(|item| &*item.case.id).collect();
        let selection: Selection = setup.options(Job::Case).unwrap_or_default();
        selection.cases(pack).map(|(case, _)| &*case.id).filter(|id| !answered.contains(id)).collect()
    }

    /// A cell with errors, pending rows or missing ones can clear no gate.
    pub fn is_whole(&self) -> bool {
        let head = &self.items[0].reply.head;
        let cut_short = self
            .run
            .state
            .failures
            .iter()
            .any(|failure| failure.pack.is_none() && failure.head.order.get(..3) == head.order.get(..3));
        self.run.state.finished
            && self.run.setup.manifest.shard.is_none()
            && !cut_short
            && self.items.iter().all(|item| item.score.is_some())
    }

    /// A figure of every reply; None unless all of them have it, since a part would mislead.
    pub fn figures(&self, pick: impl Fn(&Reply, &Completion) -> Option<f64>) -> Option<Vec<f64>> {
        self.items.iter().filter_map(|item| Some(pick(item.reply, item.reply.answer.completion()?))).collect()
    }

    pub fn mean(&self, pick: impl Fn(&Reply, &Completion) -> Option<f64>) -> Option<f64> {
        stats::mean(&self.figures(pick)?)
    }

    /// For each case that both cells scored, this cell's share of passes less the other's.
    pub fn gains_over(&self, other: &Summary) -> Vec<(&'a str, f64)> {
        let share = |&(met, trials): &(usize, usize)| met as f64 / trials as f64;
        let theirs: HashMap<&str, f64> =
            other.tally(|_| true, |item| item.passed()).iter().map(|(id, tally)| (*id, share(tally))).collect();
        self.tally(|_| true, |item| item.passed())
            .iter()
            .filter_map(|(id, tally)| Some((*id, share(tally) - theirs.get(id)?)))
            .collect()
    }

    pub fn paired_with(&self, other: &Summary) -> Option<Paired> {
        Paired::of(&self.gains_over(other).into_iter().map(|(_, gain)| gain).collect::<Vec<_>>())
    }
}

/// For outputs that have no place for a note beside a score.
pub fn cut_off_warnings(run: &Run) -> Vec<String> {
    let warn = |summary: &Summary| Some(format!("{} on {}: {}", summary.name(), summary.cell.pack, summary.cut_off()?));
    all(run).iter().filter_map(warn).collect()
}

/// Why `--min-pass` is not met, for each cell that does not meet it.
pub fn below(run: &Run, bar: f64) -> Vec<String> {
    let why = |summary: &Summary| match summary.pass_rate().filter(|_| summary.is_whole()) {
        _ if !summary.unanswered_cases().is_empty() => Some(format!(
            "{} on {}: there is no reply to {}, so it cannot clear --min-pass; to judge a part, give --case or --split",
            summary.name(),
            summary.cell.pack,
            text::count(summary.unanswered_cases().len(), "case")
        )),
        Some(rate) if rate.value >= bar - 1e-9 => None,
        Some(rate) => Some(format!(
            "{} on {}: the pass rate is {}, below --min-pass {bar}",
            summary.name(),
            summary.cell.pack,
            summary.marked(format!("{:.1}%", rate.value * 100.0))
        )),
        None => Some(format!(
            "{} on {}: some rows have no score, so it cannot clear --min-pass",
            summary.name(),
            summary.cell.pack
        )),
    };
    let unrun = run.state.failures.iter().filter(|failure| failure.job == Job::Case);
    let unrun = unrun.map(|failure| {
        format!("{} did not run every cell, so it cannot clear --min-pass", run.name(&failure.head.model))
    });
    let empty = (run.state.replies.is_empty() && run.state.failures.is_empty())
        .then(|| "the run has no case to clear --min-pass with".to_owned());
    all(run).iter().filter_map(why).chain(unrun).chain(empty).collect()
}
