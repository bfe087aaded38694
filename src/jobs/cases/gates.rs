//! `--min-pass` and `--expect`.

use super::results::{CaseResults, FORMAT};
use super::summary::{Agreement, Expectation, ReplySet, reply_sets};
use crate::folder::Run;
use crate::text;

pub const NO_CASES: &str = "the run has no case to clear --min-pass with";

fn shortfall(set: &ReplySet, bar: f64) -> Option<String> {
    let unanswered = set.unanswered_cases().len();
    if unanswered > 0 {
        return Some(format!(
            "there is no reply to {}, so it cannot clear --min-pass; to judge a part, give --case or --split",
            text::count(unanswered, "case")
        ));
    }

    match set.pass_rate().filter(|_| set.is_whole()) {
        Some(rate) if rate.reaches(bar) => None,
        Some(rate) => {
            let rate = set
                .cut_off()
                .mark(format_args!("{:.1}%", rate.value * 100.0));
            Some(format!("the pass rate is {rate}, below --min-pass {bar}"))
        }
        None => Some("some rows have no score, so it cannot clear --min-pass".to_owned()),
    }
}

/// Why the bar is not met, for each model and condition that does not meet it.
pub fn below(run: &Run, bar: f64) -> Vec<String> {
    let mut reasons = Vec::new();
    for set in reply_sets(run) {
        reasons.extend(
            shortfall(&set, bar).map(|why| format!("{} on {}: {why}", set.name(), set.pack.name)),
        );
    }

    for failure in run
        .state
        .failures
        .iter()
        .filter(|failure| failure.job == FORMAT.name)
    {
        reasons.push(format!(
            "{} did not run every cell, so it cannot clear --min-pass",
            run.name(&failure.head.model)
        ));
    }
    if run.state.results::<CaseResults>().replies.is_empty() && run.state.failures.is_empty() {
        reasons.push(NO_CASES.to_owned());
    }
    reasons
}

/// For each model and condition whose score is not consistent with a published one: that, and the likely causes.
pub fn unexpected(run: &Run, published: f64) -> Vec<String> {
    let complaint = |set: ReplySet| {
        let own = Expectation::of(&set, published);
        let finding = format!("{} on {} {}", set.name(), set.pack.name, own.verdict());
        (own.agreement != Agreement::Consistent)
            .then(|| text::join([finding].iter().chain(&own.causes), "\n  "))
    };
    reply_sets(run).into_iter().filter_map(complaint).collect()
}
