//! The candidates, and what the journal says of each.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::course::{Course, Measure, Stage};
use super::race::{Bar, Race};
use crate::folder::Setup;
use crate::jobs::cases::summary::Scored;
use crate::jobs::cases::{self, CaseResults, GateOptions, Selection};
use crate::jobs::{self, kld};
use crate::options::PromptOptions;
use crate::plan::JobFormat;
use crate::plan::combinations::Combination;
use crate::record::{Completion, Condition, Identity, ModelRecord, PlanPosition, RuledOut, State};
use crate::stats;

/// A model under one combination of engine settings, and one way of asking.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub model: &'a ModelRecord,
    pub identity: Option<&'a Identity>,
    pub combination: Combination,
    /// In the job that runs packs.
    position: PlanPosition,
    /// One for each pack. None is known before its first round.
    pub conditions: Vec<Arc<Condition>>,
    /// In words, where the model is asked in several ways.
    pub way: String,
    /// For a start of the stages. A case with no score has None.
    pub scores: Vec<Option<f64>>,
    pub held_out: Vec<Option<f64>>,
    pub replies: Vec<Scored<'a>>,
}

impl<'a> Candidate<'a> {
    pub fn position(&self, format: &JobFormat) -> PlanPosition {
        PlanPosition {
            job: jobs::number(format),
            ..self.position
        }
    }

    /// `model` followed by the settings that vary.
    pub fn named(&self, model: &str) -> String {
        match self.way.as_str() {
            "" => format!("{model}{}", self.combination.axes),
            way => format!("{model}{} ({way})", self.combination.axes),
        }
    }

    pub fn completions(&self) -> impl Iterator<Item = &'a Completion> {
        self.replies.iter().filter_map(Scored::completion)
    }

    pub fn size_bytes(&self) -> Option<u64> {
        self.identity.map(|own| own.size_bytes)
    }

    /// Whether both are one model, asked alike, and differ in their quantization or their engine settings.
    pub fn is_relative_of(&self, other: &Candidate) -> bool {
        self.identity
            .zip(other.identity)
            .is_some_and(|(own, theirs)| {
                let is_other_quantization = own.size_bytes != theirs.size_bytes;
                own.family == theirs.family
                    && self.way == other.way
                    && (is_other_quantization || own.weights_hash == theirs.weights_hash)
            })
    }
}

pub struct Field<'a> {
    pub setup: &'a Setup,
    pub state: &'a State,
    pub course: &'a Course<'a>,
    pub candidates: Vec<Candidate<'a>>,
}

/// The condition of another pack that stands for `way`. A pack may lack a wording, or run two efforts as one.
fn counterpart<'c>(way: &Condition, others: &'c [Arc<Condition>]) -> Option<&'c Arc<Condition>> {
    let likeness = |other: &&Arc<Condition>| {
        let has_effort =
            other.effort == way.effort || way.effort.iter().any(|own| other.same_as.contains(own));
        [
            has_effort,
            other.likelihood.is_some() == way.likelihood.is_some(),
            other.constrained == way.constrained,
            other.reference == way.reference,
            other.variant == way.variant,
            other.likelihood == way.likelihood,
        ]
    };
    others.iter().rev().max_by_key(likeness)
}

fn scores(course: &Course, stages: &[Stage], replies: &[Scored]) -> Vec<Option<f64>> {
    let mut trials: HashMap<(&str, &str), Vec<f64>> = HashMap::new();
    // A reply that is still being scored has not come yet.
    for scored in replies
        .iter()
        .filter(|own| own.verdict.is_some() || own.completion().is_none())
    {
        let score = scored.score.map(|score| match course.measure {
            Measure::Points => score,
            Measure::Passes => f64::from(scored.passed()),
        });
        let key = (scored.reply.condition.pack.as_str(), &*scored.case.id);
        trials.entry(key).or_default().extend(score);
    }

    let of_stage = |stage: &Stage| {
        let key = (
            course.packs[stage.pack()].name.as_str(),
            &*course.case(stage).id,
        );
        trials.get(&key).map(|own| stats::mean(own))
    };
    stages.iter().map_while(of_stage).collect()
}

/// One candidate for each way in which the subject was asked.
fn by_way<'a>(
    course: &Course,
    subject: Candidate<'a>,
    replies: &[Scored<'a>],
) -> Vec<Candidate<'a>> {
    let conditions_of = |name: &str| {
        let all = replies.iter().map(|own| &own.reply.condition);
        let mut own = Vec::from_iter(all.filter(|own| own.pack == name).cloned());
        own.dedup();
        own
    };
    let by_pack = Vec::from_iter(course.packs.iter().map(|pack| conditions_of(&pack.name)));
    let Some(ways) = by_pack
        .iter()
        .rev()
        .max_by_key(|own| own.len())
        .filter(|own| !own.is_empty())
    else {
        return vec![subject];
    };

    let candidate = |way: &Arc<Condition>| {
        let conditions = Vec::from_iter(
            by_pack
                .iter()
                .filter_map(|own| counterpart(way, own))
                .cloned(),
        );
        let own = replies
            .iter()
            .filter(|own| conditions.contains(&own.reply.condition));
        let replies = Vec::from_iter(own.copied());

        Candidate {
            way: if ways.len() > 1 {
                way.described()
            } else {
                String::new()
            },
            scores: scores(course, &course.stages, &replies),
            held_out: scores(course, &course.held_out, &replies),
            conditions,
            replies,
            ..subject.clone()
        }
    };
    ways.iter().map(candidate).collect()
}

impl<'a> Field<'a> {
    pub fn of(setup: &'a Setup, state: &'a State, course: &'a Course<'a>) -> Result<Field<'a>> {
        let results: &CaseResults = state.results();
        let cases = setup.cases();
        let mut replies: HashMap<PlanPosition, Vec<Scored>> = HashMap::new();
        for reply in results.in_order() {
            replies
                .entry(reply.head.order.subject)
                .or_default()
                .extend(Scored::of(results, &cases, reply));
        }

        let mut candidates = Vec::new();
        for (model, model_number) in setup.manifest.models.iter().zip(0..) {
            for (combination, number) in setup
                .combinations(&cases::FORMAT, model)?
                .into_iter()
                .zip(0..)
            {
                let position = PlanPosition {
                    model: model_number,
                    job: jobs::number(&cases::FORMAT),
                    combination: number,
                };
                let subject = Candidate {
                    model,
                    identity: setup.identity(state, &model.label),
                    combination,
                    position,
                    conditions: Vec::new(),
                    way: String::new(),
                    scores: Vec::new(),
                    held_out: Vec::new(),
                    replies: Vec::new(),
                };
                candidates.extend(by_way(
                    course,
                    subject,
                    replies.get(&position).map_or(&[], Vec::as_slice),
                ));
            }
        }
        Ok(Field {
            setup,
            state,
            course,
            candidates,
        })
    }

    pub fn ruled_out(&self, candidate: &Candidate) -> Option<&'a RuledOut> {
        let PlanPosition {
            model, combination, ..
        } = candidate.position;
        let mut all = self.setup.manifest.ruled_out.iter();
        all.find(|own| own.model == model && own.combination == combination)
    }

    /// Why it could not do a job, or one of the packs at all.
    pub fn failure(&self, candidate: &Candidate, format: &JobFormat) -> Option<&'a str> {
        let has_replies = |pack: &String| candidate.conditions.iter().any(|own| own.pack == *pack);
        let mut own = self
            .state
            .failures
            .iter()
            .filter(|own| own.head.order.subject == candidate.position(format));
        own.find(|own| !own.pack.as_ref().is_some_and(has_replies))
            .map(|own| own.reason.as_str())
    }

    pub fn divergence(&self, candidate: &Candidate) -> Option<f64> {
        self.state
            .results::<kld::KldResults>()
            .mean_divergence(candidate.position(&kld::FORMAT))
    }

    pub fn margin(&self) -> f64 {
        self.setup
            .plan
            .options::<GateOptions>(&cases::FORMAT)
            .margin()
    }

    pub fn race<'r>(&'r self, bars: &'r [Bar], compared: &'r [usize], is_over: bool) -> Race<'r> {
        Race {
            stages: &self.course.stages,
            scores: self
                .candidates
                .iter()
                .map(|own| own.scores.as_slice())
                .collect(),
            bars,
            compared,
            margin: self.margin(),
            is_over,
        }
    }

    /// The candidates that one stands for. Before its first round, that is each planned way of asking it.
    pub fn ways_of(&self, candidate: &Candidate) -> usize {
        if !candidate.conditions.is_empty() {
            return 1;
        }

        let selection = Selection::of(self.setup);
        let efforts = self
            .setup
            .plan
            .options::<PromptOptions>(&cases::FORMAT)
            .efforts()
            .len()
            .max(1);
        let variants = self
            .course
            .packs
            .iter()
            .map(|pack| selection.variants(pack).len())
            .max();
        efforts * variants.unwrap_or(1) * selection.constraints.len() * selection.helps.len()
    }

    pub fn exhaustive_replies(&self) -> usize {
        self.candidates
            .iter()
            .map(|own| self.ways_of(own) * self.course.replies)
            .sum()
    }
}
