//! A run's replies to cases, one by one.

use std::rc::Rc;

use indexmap::IndexMap;
use serde::Serialize;

use super::likelihood::Question;
use super::options::PackOptions;
use super::results::{CaseResults, FORMAT};
use super::selection::ALL_VARIANTS;
use super::summary::{CostSource, Scored, cache_hit_rate, money, reply_sets};
use crate::dialogue::with_preface;
use crate::folder::Run;
use crate::jobs::{Brief, CompletionRow, Item, Passage, RowStart, Transcript, object};
use crate::options::{Axis, PromptOptions, Sampling, SettingValues};
use crate::pack::Split;
use crate::record::{
    Assessed, Call, Cause, Completion, Course, Followed, Head, Help, JsonObject, Likelihood,
    OptionLikelihood, Outcome, Turn, Verdict,
};
use crate::{privacy, text};

#[derive(Serialize)]
struct CaseRow<'a> {
    #[serde(flatten)]
    start: RowStart<'a>,
    pack: &'a str,
    case: &'a str,
    trial: u32,
    effort: Option<&'a str>,
    variant: Option<&'a str>,
    constrained: bool,
    likelihood: Option<Likelihood>,
    option_logprobs: Option<Vec<f64>>,
    score: Option<f64>,
    cause: Option<Cause>,
    reason: Option<&'a str>,
    #[serde(flatten)]
    completion: CompletionRow<'a>,
    extracted: Option<&'a str>,
    recovered: Option<bool>,
    /// Whether each field of a JSON reply is right, by its path.
    fields: Option<IndexMap<&'a str, bool>>,
    followed: Option<Vec<bool>>,
    followed_loosely: Option<Vec<bool>>,
    calls: Option<&'a [Call]>,
    tier: Option<&'a str>,
    split: Option<Split>,
    weight: f64,
    same_as: &'a [String],
    seed: Option<u32>,
    sampling: Option<SettingValues>,
    cached_tokens: Option<u32>,
    cache_hit_rate: Option<f64>,
    tool_calls: Option<u32>,
    cost: Option<f64>,
    cost_source: Option<CostSource>,
    pack_version: Option<&'a str>,
    pack_hash: Option<&'a str>,
    scorer_version: u32,
    served_model: Option<String>,
    stopped_early: bool,
    reference: Help,
    scored_with: Option<String>,
    tests_passed: Option<usize>,
    tests_total: Option<usize>,
    tests_failed: Option<&'a [String]>,
    criteria: Option<Vec<CriterionRow<'a>>>,
    overall: Option<u8>,
    turns: Option<usize>,
    earlier_turns: Option<&'a [Turn]>,
    course: Option<Course>,
    code_errors: Option<&'a [String]>,
}

#[derive(Serialize)]
struct CriterionRow<'a> {
    name: &'a str,
    mark: Option<u8>,
    measured: Option<u8>,
    facts: &'a [String],
    graded: Option<u8>,
    grader: Option<&'a str>,
    reason: Option<&'a str>,
}

fn criterion_row(criterion: &Assessed) -> CriterionRow<'_> {
    let graded = criterion.graded.as_ref();
    CriterionRow {
        name: &criterion.name,
        mark: criterion.mark(),
        measured: criterion.measured,
        facts: &criterion.facts,
        graded: graded.map(|(mark, _)| mark.score),
        grader: graded.map(|(_, grader)| grader.as_str()),
        reason: graded.map(|(mark, _)| mark.reason.as_str()),
    }
}

fn fields(verdict: &Verdict) -> Option<IndexMap<&str, bool>> {
    let mut fields = IndexMap::new();
    for answer in &verdict.answers {
        if let Some(path) = &answer.field {
            *fields.entry(path.as_str()).or_insert(true) &= answer.is_right;
        }
    }
    (!fields.is_empty()).then_some(fields)
}

/// Which of the job's own options the plan gives several values.
struct Varied {
    effort: bool,
    variant: bool,
    constrain: bool,
    reference: bool,
    likelihood: bool,
}

impl Varied {
    fn of(run: &Run) -> Varied {
        let prompt: PromptOptions = run.setup.plan.options(&FORMAT);
        let packs: PackOptions = run.setup.plan.options(&FORMAT);
        Varied {
            effort: prompt.effort.as_ref().is_some_and(Axis::varies),
            variant: packs
                .variant
                .is_some_and(|names| names.varies() || names.first().0 == ALL_VARIANTS),
            constrain: packs.constrain.as_ref().is_some_and(Axis::varies),
            reference: packs.reference.as_ref().is_some_and(Axis::varies),
            likelihood: packs.likelihood.as_ref().is_some_and(Axis::varies),
        }
    }
}

struct CaseItem<'a> {
    run: &'a Run,
    varied: Rc<Varied>,
    scored: Scored<'a>,
    stopped_early: bool,
}

pub fn items(run: &Run) -> Vec<Box<dyn Item + '_>> {
    let varied = Rc::new(Varied::of(run));

    let mut items: Vec<Box<dyn Item>> = Vec::new();
    for set in reply_sets(run) {
        for scored in set.replies {
            items.push(Box::new(CaseItem {
                run,
                varied: varied.clone(),
                scored,
                stopped_early: set.stopped_early,
            }));
        }
    }
    items
}

impl CaseItem<'_> {
    /// A grammar or reference material is named even where it does not vary.
    fn own_axes(&self) -> SettingValues {
        let condition = &self.scored.reply.condition;
        let mut axes = SettingValues::default();
        if self.varied.effort {
            axes.set("effort", &condition.effort);
        }
        if self.varied.variant {
            axes.set("variant", &condition.variant);
        }
        if self.varied.constrain || condition.constrained {
            axes.set("constrain", condition.constrained);
        }
        if self.varied.reference || condition.reference.is_some() {
            axes.set("reference", condition.reference.unwrap_or(Help::None));
        }
        if self.varied.likelihood || condition.likelihood.is_some() {
            axes.set(
                "likelihood",
                condition
                    .likelihood
                    .map_or("off".to_owned(), |way| way.to_string()),
            );
        }

        axes
    }

    /// What was read under `--likelihood`, and how likely each option was.
    fn likelihoods(&self) -> Option<Vec<Passage>> {
        let Scored { reply, case, .. } = self.scored;
        let condition = &reply.condition;
        let pack = self.run.setup.pack(&condition.pack)?;
        let question = Question::of(
            pack,
            case,
            condition.variant.as_deref(),
            condition.likelihood?,
        )?;

        let options = self
            .scored
            .completion()?
            .options
            .iter()
            .zip(&question.endings);
        let lines = options.map(|(own, ending)| format!("{:9.3}  {ending}", own.log_probability));
        Some(vec![
            Passage {
                title: "Question".to_owned(),
                text: question.text.clone(),
            },
            Passage {
                title: "Log-probability of each option".to_owned(),
                text: text::join(lines, "\n"),
            },
        ])
    }
}

impl Item for CaseItem<'_> {
    fn head(&self) -> &Head {
        &self.scored.reply.head
    }

    fn row(&self) -> JsonObject {
        let Scored {
            reply,
            case,
            verdict,
            outcome,
            score,
            ..
        } = self.scored;
        let condition = &reply.condition;
        let manifest = &self.run.setup.manifest;
        let done = self.scored.completion();

        let pack = self.run.setup.pack(&condition.pack);
        let tools = self
            .run
            .state
            .results::<CaseResults>()
            .scored_with
            .iter()
            .rfind(|used| used.pack == condition.pack);
        let cost = money(manifest.prices.as_ref(), reply);
        let tests = verdict.and_then(|verdict| verdict.tests.as_deref());
        let rubric = self.scored.assessment();
        let trace = self.scored.trace();
        let instructions = self.scored.instructions();
        let followed = |pick: fn(&Followed) -> bool| {
            (!instructions.is_empty())
                .then(|| instructions.iter().map(|(_, own)| pick(own)).collect())
        };

        object(&CaseRow {
            start: RowStart::new(&reply.head, &FORMAT.name, outcome).with_axes(&self.own_axes()),
            pack: &condition.pack,
            case: &reply.case,
            trial: reply.trial,
            effort: condition.effort.as_deref(),
            variant: condition.variant.as_deref(),
            constrained: condition.constrained,
            likelihood: condition.likelihood,
            option_logprobs: condition
                .likelihood
                .and(done)
                .map(|done| done.options.iter().map(OptionLikelihood::plain).collect()),
            score,
            cause: self.scored.cause(),
            reason: self.scored.reason(),
            completion: CompletionRow::of(Some(&reply.answer)),
            extracted: verdict.and_then(|verdict| verdict.extracted.as_deref()),
            recovered: verdict.map(|verdict| verdict.recovered),
            fields: verdict.and_then(fields),
            followed: followed(|own| own.strictly),
            followed_loosely: followed(|own| own.loosely),
            calls: case
                .tools
                .as_ref()
                .and(done)
                .map(|done| done.calls.as_slice()),
            tier: case.tier.as_deref(),
            split: case.split,
            weight: case.weight,
            same_as: &condition.same_as,
            seed: reply.seed,
            sampling: reply.sampling.as_deref().map(Sampling::shown),
            cached_tokens: done.and_then(|done| done.cached_tokens),
            cache_hit_rate: done.and_then(cache_hit_rate),
            tool_calls: done.map(|_| self.scored.tool_calls()),
            cost: cost.map(|cost| cost.amount),
            cost_source: cost.map(|cost| cost.source),
            pack_version: pack.map(|pack| pack.version.as_str()),
            pack_hash: pack.map(|pack| pack.hash.as_str()),
            scorer_version: self
                .scored
                .scorer_version
                .unwrap_or(manifest.scorer_version),
            stopped_early: self.stopped_early,
            served_model: done
                .and_then(|done| done.served_model.as_deref())
                .map(privacy::model_name),
            reference: condition.reference.unwrap_or(Help::None),
            scored_with: tools.map(|used| used.tools.join("; ")),
            tests_passed: tests.map(|tests| tests.passed),
            tests_total: tests.map(|tests| tests.total),
            tests_failed: tests.map(|tests| tests.failed.as_slice()),
            criteria: rubric.map(|rubric| rubric.criteria.iter().map(criterion_row).collect()),
            overall: rubric.and_then(|rubric| rubric.overall()),
            turns: done.map(|done| done.turns.len() + 1),
            earlier_turns: done
                .map(|done| done.turns.as_slice())
                .filter(|turns| !turns.is_empty()),
            course: trace.map(|trace| trace.course),
            code_errors: trace.map(|trace| trace.errors.as_slice()),
        })
    }

    fn brief(&self) -> Brief<'_> {
        let Scored {
            reply,
            outcome,
            score,
            ..
        } = self.scored;
        let model = format!("{}{}", self.run.title(&reply.head), self.own_axes());

        Brief {
            pack: Some(&reply.condition.pack),
            trial: Some(reply.trial),
            is_scored: score.is_some(),
            cause: self.scored.cause(),
            reason: self.scored.reason(),
            reply: self.scored.completion().map(|done| done.reply.as_str()),
            seconds: self
                .scored
                .completion()
                .and_then(Completion::latency_seconds),
            ..Brief::new(&FORMAT.name, model, reply.case.to_string(), outcome)
        }
    }

    fn fault(&self) -> Option<&str> {
        self.scored
            .reason()
            .filter(|_| self.scored.outcome == Outcome::Error)
    }

    fn transcript(&self) -> Option<Transcript<'_>> {
        let Scored {
            reply,
            case,
            verdict,
            ..
        } = self.scored;
        let done = self.scored.completion();

        let messages = self
            .run
            .setup
            .pack(&reply.condition.pack)?
            .messages(case, reply.condition.variant.as_deref());
        let messages = with_preface(messages, done.and_then(|done| done.preface.as_deref()));
        let passage = |message: &serde_json::Value| Passage {
            title: format!("Prompt ({})", text::plain(&message["role"])),
            text: text::plain(&message["content"]),
        };

        let tools = case.tools.as_ref().map(|tools| Passage {
            title: "Tools".to_owned(),
            text: text::join(
                tools
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|tool| &tool["function"]),
                "\n",
            ),
        });

        let mut earlier_turns = done.map(|done| done.turns.clone()).unwrap_or_default();
        let played_again = self
            .scored
            .trace()
            .into_iter()
            .flat_map(|trace| &trace.feedback);
        for (turn, feedback) in earlier_turns.iter_mut().zip(played_again) {
            turn.feedback.get_or_insert_with(|| feedback.clone());
        }

        Some(Transcript {
            prompt: self.likelihoods().unwrap_or_else(|| {
                tools
                    .into_iter()
                    .chain(messages.iter().map(passage))
                    .collect()
            }),
            earlier_turns,
            thinking: done.and_then(|done| done.thinking.as_deref()),
            reply: done.map(|done| done.reply.as_str()),
            calls: done.map_or(&[], |done| &done.calls),
            extracted: verdict.and_then(|verdict| verdict.extracted.as_deref()),
            criteria: self
                .scored
                .assessment()
                .map_or(&[], |rubric| &rubric.criteria),
            failed_tests: verdict
                .and_then(|verdict| verdict.tests.as_deref())
                .map_or(&[], |tests| &tests.failed),
        })
    }

    fn sampling(&self) -> Option<(&Sampling, &str)> {
        let reply = self.scored.reply;
        self.scored
            .completion()
            .and(reply.sampling.as_deref())
            .map(|sampling| (sampling, reply.condition.pack.as_str()))
    }
}
