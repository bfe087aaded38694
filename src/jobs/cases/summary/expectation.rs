//! `--expect`: whether a score agrees with a published one, and if not, what in the run could explain that.

use serde::Serialize;

use super::instructions::InstructionSummary;
use super::reply_set::{ReplySet, Scored};
use super::score::ScoreSummary;
use crate::jobs::cases::results::FORMAT;
use crate::options::{CacheType, PromptOptions, Sampling};
use crate::record::{Cause, Completion, Finish};
use crate::stats::Estimate;
use crate::text::{self, pattern};

/// A share of the replies that is too small to be worth naming.
const LEAST_SHARE: f64 = 0.02;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Consistent,
    Lower,
    Higher,
    /// Some rows have no score.
    Unknown,
}

#[derive(Serialize)]
pub struct Expectation {
    pub published: f64,
    pub measured: Option<Estimate>,
    pub agreement: Agreement,
    /// Where they differ, each with its evidence and its remedy, the likeliest first.
    pub causes: Vec<String>,
}

fn covers(estimate: Estimate, share: f64) -> bool {
    (estimate.low..=estimate.high).contains(&share)
}

struct Evidence<'a> {
    set: &'a ReplySet<'a>,
}

impl Evidence<'_> {
    fn share(&self, counts: impl Fn(&Scored) -> bool) -> f64 {
        self.set.count(counts) as f64 / self.set.replies.len() as f64
    }

    fn share_of_replies(&self, counts: impl Fn(&Completion) -> bool) -> f64 {
        self.share(|scored| scored.completion().is_some_and(&counts))
    }

    fn samplings(&self) -> impl Iterator<Item = &Sampling> {
        self.set
            .replies
            .iter()
            .filter_map(|scored| scored.reply.sampling.as_deref())
    }

    fn has_thought(&self) -> bool {
        self.set.completions().any(Completion::has_thought)
    }

    /// Failures that say nothing of what the model knows, the commonest first.
    fn lost_replies(&self) -> Vec<String> {
        let caused = |cause| self.share(|scored| scored.cause() == Some(cause));
        let in_thinking = self.share(|scored| {
            scored.cause() == Some(Cause::Truncated)
                && scored
                    .completion()
                    .is_some_and(|done| done.cut_off_thinking)
        });
        let unreadable = self.share(|scored| {
            scored
                .cause()
                .is_some_and(|cause| cause.is_unreadable() || cause == Cause::MalformedCall)
        });

        let mut losses = [
            (
                in_thinking,
                "were cut off while thinking. Raise --max-thinking, or -c.",
            ),
            (
                caused(Cause::Truncated) - in_thinking,
                "were cut off before their answer. Raise --max-tokens, or -c.",
            ),
            (
                caused(Cause::Loop),
                "ended in a loop. Sample as the model's maker says, or try a larger quantization.",
            ),
            (
                caused(Cause::TooLong),
                "had no room in the context. Raise -c, or use fewer shots.",
            ),
            (
                unreadable,
                "had no answer that could be read. See them with dyno show RUN --failed; shots may teach the form.",
            ),
        ];
        losses.sort_by(|a, b| b.0.total_cmp(&a.0));

        let worth_naming = losses
            .into_iter()
            .filter(|(share, _)| *share >= LEAST_SHARE);
        worth_naming
            .map(|(share, what)| format!("{} of the replies {what}", text::percent(share)))
            .collect()
    }

    fn thinking(&self) -> Option<String> {
        let at_budget = self.share_of_replies(|done| done.budget_hit);
        if at_budget >= LEAST_SHARE {
            return Some(format!(
                "{} of the replies had their thinking ended by the budget. Use --effort full.",
                text::percent(at_budget)
            ));
        }
        if self.has_thought() || self.set.condition.likelihood.is_some() {
            return None;
        }

        let setup = &self.set.run.setup;
        let options: PromptOptions = setup.plan.options(&FORMAT);
        let given = options
            .variables()
            .iter()
            .map(|own| (&own.name, &own.value));
        let of_entry = setup
            .model(&self.set.head.model)
            .into_iter()
            .flat_map(|model| &model.entry.vars);
        let is_switched_off = self.set.condition.effort.as_deref() == Some("off")
            || given
                .chain(of_entry)
                .any(|(name, value)| name.contains("thinking") && value == false);

        Some(match is_switched_off {
            true => "Thinking was switched off, and most published figures have it on. Use --effort full.".to_owned(),
            false => "No reply had any thinking. If this model can think, turn that on with --effort full.".to_owned(),
        })
    }

    fn template(&self) -> Vec<String> {
        let marks = pattern!(
            r"<\|[\w/]+\|>|\[/?INST\]|<(?:start|end)_of_turn>|(?m)^(?:user|assistant|### (?:Instruction|Response)):?$"
        );
        let with_marks = self.share_of_replies(|done| marks.is_match(&done.reply));
        let is_local = |done: &Completion| done.forced_tokens.is_some();
        let endless =
            self.share_of_replies(|done| is_local(done) && done.finish != Some(Finish::Stop));
        let empty = self.share_of_replies(|done| {
            done.reply.trim().is_empty() && done.calls.is_empty() && !done.is_cut_off()
        });
        let model = self.set.run.setup.model(&self.set.head.model);

        let signs = [
            (with_marks >= LEAST_SHARE).then(|| {
                format!(
                    "{} of the replies hold a chat template's marks",
                    text::percent(with_marks)
                )
            }),
            (endless > 0.5).then(|| "Most replies never end their turn".to_owned()),
            (empty >= LEAST_SHARE)
                .then(|| format!("{} of the replies are empty", text::percent(empty))),
            model
                .and_then(|model| model.entry.template.as_ref())
                .map(|_| "The model's own template was replaced".to_owned()),
        ];
        let advice = |sign| {
            format!(
                "{sign}, so the template may be wrong. Compare what dyno prompt prints with the model's card."
            )
        };
        signs.into_iter().flatten().map(advice).collect()
    }

    fn sampling(&self) -> Option<String> {
        let is_ours = |own: &&Sampling| !own.leaves_to_server("temperature");
        let mut samplings = self.samplings().filter(is_ours);
        let has_thought = self.has_thought();

        samplings.find_map(|own| match own.temperature {
            0.0 if has_thought => Some(
                "Thinking was decoded greedily, which its makers advise against. Leave --temp out."
                    .to_owned(),
            ),
            _ if own.penalizes()
                || own.temperature > 1.0
                || (own.temperature > 0.0 && !has_thought) =>
            {
                Some(format!(
                    "The sampling was {}. Use the card's, which is often greedy.",
                    own.described()
                ))
            }
            _ => None,
        })
    }

    fn cache(&self) -> Option<String> {
        let head = self.set.head;
        let uses = self.set.run.state.engine_uses.iter();
        let mut own = uses.filter(|used| {
            *used.model == *head.model && used.axes == *head.axes && used.job == FORMAT.name
        });

        let is_coarse = |kind: &CacheType| kind.is_quantized() && *kind != CacheType::Q8_0;
        let kind = own.find_map(|used| {
            [used.settings.type_k, used.settings.type_v]
                .into_iter()
                .find(is_coarse)
        })?;
        Some(format!(
            "The cache was {kind}. See what that costs with dyno kld."
        ))
    }

    /// Another way of counting the same replies that does agree.
    fn other_measure(&self, published: f64) -> Option<String> {
        let instructions = InstructionSummary::of(self.set);
        let of_instructions = instructions.iter().flat_map(|own| {
            [("the mean of the four measures", own.mean)]
                .into_iter()
                .chain(own.measures.iter().copied())
        });
        let plain = ScoreSummary::of(self.set)
            .plain_rate
            .map(|rate| ("not normalized", rate));

        let (name, estimate) = of_instructions
            .chain(plain)
            .find(|(_, own)| covers(*own, published))?;
        Some(format!(
            "The figure may be of another measure: \"{name}\" is {}, which is consistent with it.",
            text::percent(estimate.value)
        ))
    }
}

const METHOD: &str =
    "The method may differ, in its prompt, its shots or how answers are read. See PACK.md.";
const WEIGHTS: &str = "The weights or the back end may be at fault. Compare them with a larger quantization, or with \
    the CPU, using dyno kld.";

impl Expectation {
    pub fn of(set: &ReplySet, published: f64) -> Expectation {
        let measured = set.pass_rate();
        let agreement = match measured.filter(|_| set.is_whole()) {
            None => Agreement::Unknown,
            Some(own) if covers(own, published) => Agreement::Consistent,
            Some(own) if own.value < published => Agreement::Lower,
            Some(_) => Agreement::Higher,
        };

        let evidence = Evidence { set };
        let mut causes = Vec::new();
        if matches!(agreement, Agreement::Lower | Agreement::Higher) {
            causes.extend(evidence.other_measure(published));
        }

        if agreement == Agreement::Lower {
            causes.extend(evidence.lost_replies());
            causes.extend(evidence.template());
            causes.extend(
                [evidence.sampling(), evidence.cache(), evidence.thinking()]
                    .into_iter()
                    .flatten(),
            );
            causes.extend([METHOD, WEIGHTS].map(str::to_owned));
        } else if agreement == Agreement::Higher {
            let thought = "The model thought before it answered, and the figure may be without that. Try --effort off.";
            causes.extend(evidence.has_thought().then(|| thought.to_owned()));
            causes.push(METHOD.to_owned());
        }

        Expectation {
            published,
            measured,
            agreement,
            causes,
        }
    }

    /// To follow the name of the model.
    pub fn verdict(&self) -> String {
        let published = text::trimmed(100.0 * self.published);
        let Some(own) = self
            .measured
            .filter(|_| self.agreement != Agreement::Unknown)
        else {
            return format!(
                "has rows with no score, so it cannot be set against the expected {published}%"
            );
        };

        let relation = match self.agreement {
            Agreement::Lower => "clearly below",
            Agreement::Higher => "clearly above",
            _ => "consistent with",
        };
        let [value, low, high] = [own.value, own.low, own.high].map(|share| 100.0 * share);
        format!(
            "scores {value:.1}% ({low:.1}–{high:.1}), which is {relation} the expected {published}%"
        )
    }
}
