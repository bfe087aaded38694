//! The replies of one model, under one set of engine settings and one condition. Reports call this a cell.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::folder::Run;
use crate::jobs::CutOff;
use crate::jobs::cases::GateOptions;
use crate::jobs::cases::results::CaseResults;
use crate::jobs::cases::selection::Selection;
use crate::pack::{Case, Pack};
use crate::record::{
    Answer, Assessment, Cause, Completion, Condition, Followed, Head, Outcome, Reply, Source,
    Trace, Verdict,
};
use crate::stats::{Estimate, Stopping};

/// A reply with its case and its verdict.
#[derive(Clone, Copy)]
pub struct Scored<'a> {
    pub reply: &'a Reply,
    pub case: &'a Case,
    pub verdict: Option<&'a Verdict>,
    pub scorer_version: Option<u32>,
    pub outcome: Outcome,
    /// A prompt that does not fit scores 0. An error has no score.
    pub score: Option<f64>,
}

impl<'a> Scored<'a> {
    pub fn of(
        results: &'a CaseResults,
        cases: &HashMap<(&'a str, &'a str), &'a Case>,
        reply: &'a Reply,
    ) -> Option<Self> {
        let case = cases.get(&(reply.condition.pack.as_str(), &*reply.case))?;
        let graded = results
            .verdicts
            .get(&reply.head.id)
            .filter(|_| reply.answer.completion().is_some());
        let verdict = graded.map(|graded| &graded.verdict);
        let unjudged_score = matches!(reply.answer, Answer::TooLong { .. }).then_some(0.0);

        Some(Scored {
            reply,
            case,
            verdict,
            scorer_version: graded.map(|graded| graded.scorer_version),
            outcome: verdict.map_or(reply.answer.outcome(), Verdict::outcome),
            score: verdict.map_or(unjudged_score, Verdict::counted_score),
        })
    }

    pub fn passed(&self) -> bool {
        self.outcome == Outcome::Pass
    }

    pub fn completion(&self) -> Option<&'a Completion> {
        self.reply.answer.completion()
    }

    pub fn cause(&self) -> Option<Cause> {
        self.verdict
            .map_or(self.reply.answer.cause(), |verdict| verdict.cause)
    }

    pub fn reason(&self) -> Option<&'a str> {
        self.verdict.map_or(self.reply.answer.reason(), |verdict| {
            verdict.reason.as_deref()
        })
    }

    /// By their ids. A reply that has a score but was never read, such as an empty one, follows none.
    pub fn instructions(&self) -> Vec<(&'a str, Followed)> {
        let followed = self
            .verdict
            .into_iter()
            .flat_map(|verdict| &verdict.followed)
            .copied();
        let ids = self
            .score
            .into_iter()
            .flat_map(|_| self.case.checks.instructions());
        ids.zip(followed.chain(std::iter::repeat(Followed::default())))
            .collect()
    }

    pub fn assessment(&self) -> Option<&'a Assessment> {
        self.verdict?.rubric.as_deref()
    }

    pub fn trace(&self) -> Option<&'a Trace> {
        self.verdict?.trace.as_deref()
    }

    /// Those for reference material, and those that its programs made.
    pub fn tool_calls(&self) -> u32 {
        self.completion().map_or(0, |done| done.tool_calls)
            + self.trace().map_or(0, |trace| trace.tool_calls)
    }
}

/// Of one case's scored trials.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub met: usize,
    pub trials: usize,
}

impl Tally {
    pub fn share(self) -> f64 {
        self.met as f64 / self.trials as f64
    }
}

pub struct ReplySet<'a> {
    pub run: &'a Run,
    pub pack: &'a Pack,
    /// That of its first reply.
    pub head: &'a Head,
    /// The model, and the engine settings that vary.
    pub title: String,
    pub condition: &'a Condition,
    /// Never empty.
    pub replies: Vec<Scored<'a>>,
    /// A race ended before all the cases were asked.
    pub stopped_early: bool,
}

/// For each pack that may be stopped early, the cases that it would have otherwise.
fn raced_cases(run: &Run) -> HashMap<&str, usize> {
    let selection = Selection::of(&run.setup);
    let packs = run
        .setup
        .packs
        .iter()
        .filter(|_| GateOptions::is_raced(&run.setup));
    let planned = |pack| {
        selection
            .cases(pack)
            .filter(|own| selection.asks(own.case))
            .count()
    };
    packs
        .map(|pack| (pack.name.as_str(), planned(pack)))
        .collect()
}

/// In the plan's order.
pub fn reply_sets(run: &Run) -> Vec<ReplySet<'_>> {
    let results: &CaseResults = run.state.results();
    let cases = run.setup.cases();
    let all: Vec<Scored> = results
        .in_order()
        .into_iter()
        .filter_map(|reply| Scored::of(results, &cases, reply))
        .collect();

    let is_same_set = |a: &Scored, b: &Scored| {
        a.reply.head.has_subject_of(&b.reply.head) && a.reply.condition == b.reply.condition
    };
    let raced = raced_cases(run);
    let mut sets = Vec::new();

    for replies in all.chunk_by(is_same_set) {
        let Reply {
            head, condition, ..
        } = replies[0].reply;
        if let Some(pack) = run.setup.pack(&condition.pack) {
            sets.push(ReplySet {
                run,
                pack,
                head,
                title: run.title(head),
                condition,
                replies: replies.to_vec(),
                stopped_early: raced.get(pack.name.as_str()).is_some_and(|&planned| {
                    replies.chunk_by(|a, b| a.case.id == b.case.id).count() < planned
                }),
            });
        }
    }

    sets
}

impl<'a> ReplySet<'a> {
    /// The title, and the condition in brackets.
    pub fn name(&self) -> String {
        match self.condition.described().as_str() {
            "" => self.title.clone(),
            condition => format!("{} ({condition})", self.title),
        }
    }

    pub fn completions(&self) -> impl Iterator<Item = &'a Completion> {
        self.replies.iter().filter_map(Scored::completion)
    }

    pub fn scorer_versions(&self) -> impl Iterator<Item = u32> {
        self.replies
            .iter()
            .filter_map(|scored| scored.scorer_version)
    }

    /// Whoever gave a mark that counts, once for each mark.
    pub fn graders(&self) -> impl Iterator<Item = &'a str> {
        let criteria = self
            .replies
            .iter()
            .filter_map(Scored::assessment)
            .flat_map(|rubric| &rubric.criteria);
        criteria
            .filter_map(|criterion| criterion.graded.as_ref())
            .map(|(_, grader)| grader.as_str())
    }

    pub fn count(&self, counts: impl Fn(&Scored) -> bool) -> usize {
        self.replies.iter().filter(|scored| counts(scored)).count()
    }

    /// For each chosen case, its scored trials and those of them that meet `test`.
    pub fn tallies(
        &self,
        chosen: impl Fn(&Case) -> bool,
        test: impl Fn(&Scored) -> bool,
    ) -> BTreeMap<&'a str, Tally> {
        let mut tallies: BTreeMap<&str, Tally> = BTreeMap::new();
        for scored in self
            .replies
            .iter()
            .filter(|scored| scored.score.is_some() && chosen(scored.case))
        {
            let tally = tallies.entry(&scored.case.id).or_default();
            tally.met += usize::from(test(scored));
            tally.trials += 1;
        }

        tallies
    }

    pub fn passes(&self) -> BTreeMap<&'a str, Tally> {
        self.tallies(|_| true, |scored| scored.passed())
    }

    /// The mean over the chosen cases of each one's share of trials that meet `test`.
    pub fn rate(
        &self,
        chosen: impl Fn(&Case) -> bool,
        test: impl Fn(&Scored) -> bool,
    ) -> Option<Estimate> {
        let shares = Vec::from_iter(self.tallies(chosen, test).into_values().map(Tally::share));
        self.stopping().rate(&shares)
    }

    pub fn stopping(&self) -> Stopping {
        if self.stopped_early {
            Stopping::Early
        } else {
            Stopping::Beforehand
        }
    }

    pub fn pass_rate_of(&self, chosen: impl Fn(&Case) -> bool) -> Option<Estimate> {
        self.rate(chosen, |scored| scored.passed())
    }

    pub fn pass_rate(&self) -> Option<Estimate> {
        self.pass_rate_of(|_| true)
    }

    /// Under `--ignore-eos` a reply is meant to end at its limit, so it does not count.
    pub fn cut_off(&self) -> CutOff {
        let is_cut_off = |scored: &Scored| {
            let is_meant = scored
                .reply
                .sampling
                .as_ref()
                .is_some_and(|sampling| sampling.ignore_eos);
            scored.outcome != Outcome::Error
                && !is_meant
                && scored.completion().is_some_and(Completion::is_cut_off)
        };
        let without_errors = self.count(|scored| scored.outcome != Outcome::Error);

        CutOff {
            stopped_early: self.stopped_early,
            replies: self.count(is_cut_off) as f64 / without_errors.max(1) as f64,
            too_long: self.count(|scored| scored.outcome == Outcome::TooLong) as f64
                / self.replies.len() as f64,
        }
    }

    /// The chosen cases that replies from elsewhere leave out. A run that generates has a row for each.
    pub fn unanswered_cases(&self) -> Vec<&'a str> {
        let setup = &self.run.setup;
        let is_saved = setup
            .model(&self.head.model)
            .is_some_and(|model| matches!(model.entry.source, Source::Saved));
        if !is_saved && setup.manifest.replies_from.is_none() {
            return Vec::new();
        }

        let answered: HashSet<&str> = self.replies.iter().map(|scored| &*scored.case.id).collect();
        let selection = Selection::of(setup);
        selection
            .cases(self.pack)
            .filter(|chosen| {
                self.condition.likelihood.is_none() || chosen.case.checks.choice().is_some()
            })
            .map(|chosen| &*chosen.case.id)
            .filter(|id| !answered.contains(id))
            .collect()
    }

    /// A set with errors, pending rows or missing ones can clear no gate.
    pub fn is_whole(&self) -> bool {
        let state = &self.run.state;
        let mut failures = state
            .failures
            .iter()
            .filter(|failure| failure.pack.is_none());
        let was_cut_short =
            failures.any(|failure| failure.head.order.subject == self.head.order.subject);

        state.finished
            && self.run.setup.manifest.shard.is_none()
            && !was_cut_short
            && self.replies.iter().all(|scored| scored.score.is_some())
    }

    /// A figure of every reply; None unless all of them have it, since a part would mislead.
    pub fn figures(&self, pick: impl Fn(&Reply, &Completion) -> Option<f64>) -> Option<Vec<f64>> {
        self.replies
            .iter()
            .filter_map(|scored| Some(pick(scored.reply, scored.completion()?)))
            .collect()
    }
}
