//! All that a run says about one pack.

use std::collections::BTreeSet;

use serde::Serialize;

use super::answers::AnswerSummary;
use super::comparisons::{PairedComparison, of_wordings};
use super::cost::CostSummary;
use super::dialogue::{DialogueSummary, ReferenceSummary};
use super::effort::Ladder;
use super::expectation::Expectation;
use super::frontier::Frontier;
use super::instructions::InstructionSummary;
use super::ranking::Ranking;
use super::reply_set::{ReplySet, reply_sets};
use super::rubric::{GraderAgreement, MarkedCase, NeedleCaps, agreements};
use super::score::{Reliabilities, ScoreSummary};
use crate::folder::Run;
use crate::jobs::CutOff;
use crate::jobs::cases::options::{GateOptions, PackOptions};
use crate::jobs::cases::results::{CaseResults, FORMAT};
use crate::jobs::cases::selection::Selection;
use crate::options::Share;
use crate::pack::Pack;
use crate::record::{Condition, Help, PackRecord, Prices};
use crate::stats::Estimate;

#[derive(Serialize)]
pub struct PackSummary<'a> {
    pub record: &'a PackRecord,
    /// Under `--limit`: the cases that were drawn, and those that they were drawn from.
    pub sample: Option<(usize, usize)>,
    pub scorer_versions: BTreeSet<u32>,
    /// Each set of toolchains or servers that scored it.
    pub scored_with: Vec<&'a [String]>,
    pub prices: Option<&'a Prices>,
    pub tiers: Vec<Tier<'a>>,
    pub conditions: Vec<ConditionSummary<'a>>,
    pub ranking: Option<Ranking>,
    pub graders: BTreeSet<&'a str>,
    pub agreements: Vec<GraderAgreement<'a>>,
    pub ladders: Vec<Ladder<'a>>,
    pub wordings: Vec<PairedComparison<'a>>,
    pub frontier: Option<Frontier>,
}

#[derive(Serialize)]
pub struct Tier<'a> {
    pub name: &'a str,
    pub about: Option<&'a str>,
}

/// Of one model, under one set of engine settings and one condition.
#[derive(Serialize)]
pub struct ConditionSummary<'a> {
    pub title: String,
    /// The title and the condition.
    pub name: String,
    pub condition: &'a Condition,
    /// None where the plan says nothing of reference material.
    pub help: Option<Help>,
    pub cut_off: CutOff,
    pub score: ScoreSummary,
    /// None unless `--expect` was given.
    pub expectation: Option<Expectation>,
    pub instructions: Option<InstructionSummary<'a>>,
    pub answers: Vec<AnswerSummary>,
    /// One for each of the pack's tiers.
    pub tier_rates: Vec<Option<Estimate>>,
    pub reliability: Option<Reliabilities>,
    pub cost: Option<CostSummary>,
    pub marked_cases: Vec<MarkedCase<'a>>,
    pub dialogue: Option<DialogueSummary<'a>>,
    /// None unless some replies to the pack had reference material.
    pub reference: Option<ReferenceSummary>,
}

impl<'a> ConditionSummary<'a> {
    fn of(
        set: &ReplySet<'a>,
        all: &[&ReplySet],
        tiers: &[Tier],
        caps: &NeedleCaps,
    ) -> ConditionSummary<'a> {
        let compares_help = set
            .run
            .setup
            .plan
            .options::<PackOptions>(&FORMAT)
            .reference
            .is_some();
        let expected = set.run.setup.plan.options::<GateOptions>(&FORMAT).expect;
        let some_had_help = all.iter().any(|other| other.condition.reference.is_some());
        let tier_rate =
            |tier: &Tier| set.pass_rate_of(|case| case.tier.as_deref() == Some(tier.name));

        ConditionSummary {
            title: set.title.clone(),
            name: set.name(),
            condition: set.condition,
            help: set
                .condition
                .reference
                .or(compares_help.then_some(Help::None)),
            cut_off: set.cut_off(),
            score: ScoreSummary::of(set),
            expectation: expected.map(|share| Expectation::of(set, share.get())),
            instructions: InstructionSummary::of(set),
            answers: AnswerSummary::all(set),
            tier_rates: tiers.iter().map(tier_rate).collect(),
            reliability: set
                .pack
                .reliability
                .then(|| Reliabilities::of(set, tiers.first().map(|tier| tier.name))),
            cost: CostSummary::of(set),
            marked_cases: MarkedCase::all(set, caps),
            dialogue: DialogueSummary::of(set),
            reference: some_had_help.then(|| ReferenceSummary::of(set, all)),
        }
    }
}

fn tiers<'a>(pack: &'a Pack, sets: &[&ReplySet<'a>]) -> Vec<Tier<'a>> {
    let replies = sets.iter().flat_map(|set| &set.replies);
    let names: BTreeSet<&str> = replies
        .filter_map(|scored| scored.case.tier.as_deref())
        .collect();

    names
        .into_iter()
        .map(|name| Tier {
            name,
            about: pack.tiers.get(name).map(String::as_str),
        })
        .collect()
}

impl<'a> PackSummary<'a> {
    fn of(
        run: &'a Run,
        pack: &'a Pack,
        record: &'a PackRecord,
        sets: &[&ReplySet<'a>],
        caps: &NeedleCaps,
    ) -> Self {
        let manifest = &run.setup.manifest;
        let gates: GateOptions = run.setup.plan.options(&FORMAT);
        let tiers = tiers(pack, sets);
        let selection = Selection::of(&run.setup);
        let population = selection.population(pack).len();

        let mut scorer_versions: BTreeSet<u32> =
            sets.iter().flat_map(|set| set.scorer_versions()).collect();
        if scorer_versions.is_empty() {
            scorer_versions.insert(manifest.scorer_version);
        }

        let scored_with = run
            .state
            .results::<CaseResults>()
            .scored_with
            .iter()
            .filter(|used| used.pack == pack.name);

        let currency = manifest
            .prices
            .as_ref()
            .map(|prices| prices.currency.as_str());

        PackSummary {
            record,
            sample: selection
                .limit
                .filter(|&limit| limit < population)
                .map(|limit| (limit, population)),
            scorer_versions,
            scored_with: scored_with.map(|used| used.tools.as_slice()).collect(),
            prices: manifest.prices.as_ref(),
            conditions: sets
                .iter()
                .map(|set| ConditionSummary::of(set, sets, &tiers, caps))
                .collect(),
            tiers,
            ranking: Ranking::of(sets),
            graders: sets.iter().flat_map(|set| set.graders()).collect(),
            agreements: agreements(run, Some(&pack.name)),
            ladders: Ladder::all(sets, gates.margin()),
            wordings: of_wordings(sets),
            frontier: Frontier::of(sets, currency, gates.pass_bar.map(Share::get)),
        }
    }

    /// For each pack that has replies.
    pub fn all(run: &'a Run, caps: &NeedleCaps) -> Vec<PackSummary<'a>> {
        let sets = reply_sets(run);
        let mut summaries = Vec::new();
        for pack in &run.setup.packs {
            let own: Vec<&ReplySet> = sets
                .iter()
                .filter(|set| set.pack.name == pack.name)
                .collect();

            if let Some(record) = run
                .setup
                .pack_record(&pack.name)
                .filter(|_| !own.is_empty())
            {
                summaries.push(PackSummary::of(run, pack, record, &own, caps));
            }
        }

        summaries
    }
}
