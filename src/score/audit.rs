//! Tries a case's own examples on its checks.

use anyhow::Result;

use super::rig::Bench;
use super::{query, score};
use crate::check::Fault;
use crate::check::quoted;
use crate::pack::Case;
use crate::pack::check::{Checks, Kind};
use crate::record::{Completion, Grader, Grading, Mark, TOP_MARK, Verdict};

/// What a judge or a person would mark is taken to be perfect.
fn verdict(bench: Bench, case: &Case, turns: &[String]) -> Verdict {
    let completion = match case.tools {
        Some(_) => Completion::scripted_calls(turns),
        None => Completion::scripted(turns),
    };
    let mut verdict = score(bench, case, &completion);
    let criteria = verdict.rubric.iter().flat_map(|rubric| &rubric.criteria);
    let marks = Ok(criteria
        .map(|criterion| Mark {
            name: criterion.name.clone(),
            score: TOP_MARK,
            reason: String::new(),
        })
        .collect());

    verdict.settle(&[Grading {
        id: String::new(),
        check_hash: String::new(),
        by: Grader::Person,
        grader: String::new(),
        marks,
    }]);

    verdict
}

/// Whether a reply that meets all that is measured has full marks: a rounded mean can hide a fault.
fn is_flawless(verdict: &Verdict) -> bool {
    let criteria = verdict.rubric.iter().flat_map(|rubric| &rubric.criteria);
    verdict.score >= 1.0
        && criteria
            .into_iter()
            .all(|criterion| criterion.mark() == Some(TOP_MARK))
}

fn gold_faults(bench: Bench, checks: &Checks) -> Vec<String> {
    let examine =
        |engine, gold| bench.with_server(|server| Ok(query::audit(server, engine, gold)?));
    let found = checks.all().filter_map(|check| match &check.kind {
        Kind::Rows(engine, gold) => Some(examine(*engine, gold)),
        Kind::Plan { query, .. } => Some(examine(
            crate::pack::database::DatabaseKind::Postgres,
            query,
        )),
        _ => None,
    });

    found
        .flat_map(|found: Result<_, Fault>| found.unwrap_or_else(|fault| vec![fault.reason]))
        .collect()
}

/// What is wrong with a case's own examples.
pub fn audit(bench: Bench, case: &Case) -> Vec<String> {
    let checks = &case.checks;
    let named = |what: &str, turns: &[String]| format!("{what} {}", quoted(&turns.join(" ")));
    let good = checks
        .reference
        .iter()
        .map(|turns| ("the reference".to_owned(), turns));

    let good = good.chain(
        checks
            .accepts
            .iter()
            .map(|turns| (named("the accepted reply", turns), turns)),
    );

    let failing = good.filter_map(|(name, turns)| {
        let found = Some(verdict(bench, case, turns)).filter(|found| !is_flawless(found))?;
        let facts = || {
            found
                .rubric
                .iter()
                .flat_map(|rubric| &rubric.criteria)
                .flat_map(|own| &own.facts)
                .find(|fact| !fact.ends_with(": yes"))
                .cloned()
        };

        Some(format!(
            "{name} does not earn full marks: {}",
            found.reason.clone().or_else(facts).unwrap_or_default()
        ))
    });

    let empty = vec![String::new()];
    let measured = checks
        .all()
        .any(|check| !matches!(check.kind, Kind::Rubric(_)));

    let passing = checks
        .rejects
        .iter()
        .filter(|_| measured)
        .chain([&empty])
        .filter_map(|turns| match verdict(bench, case, turns) {
            found if found.is_error() => Some(format!(
                "{} cannot be scored: {}",
                named("the reject", turns),
                found.reason?
            )),
            found => is_flawless(&found).then(|| {
                format!(
                    "{} earns full marks; tighten the checks",
                    named("the reject", turns)
                )
            }),
        });

    gold_faults(bench, checks)
        .into_iter()
        .chain(failing)
        .chain(passing)
        .collect()
}
