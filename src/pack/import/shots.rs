//! `--shots`: solved questions that stand before every case.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;

use super::draft::{CaseDraft, Draft};
use crate::check::answer::option::index_of;
use crate::pack::Example;
use crate::text::count;

/// The question and its right option as one text.
fn continued(case: &CaseDraft) -> Option<String> {
    let check = case.checks.iter().find(|check| check["kind"] == "choice")?;
    let right = check["options"][index_of(check["value"].as_str()?)?].as_str()?;

    let question = || {
        let (question, _options) = case.prompt.rsplit_once("\n\nA. ")?;
        Some(format!("{question}\nAnswer:"))
    };
    let stem = check["stem"]
        .as_str()
        .map(str::to_owned)
        .or_else(question)?;
    Some(format!("{stem} {right}"))
}

fn example(case: &CaseDraft, tier: Option<&String>) -> Result<Example> {
    let reply = case.worked.as_ref().or(case.reference.as_ref());
    let reply = reply.filter(|_| case.turns.is_empty()).with_context(|| {
        format!(
            "{}: this row is not one question with a right reply, so it cannot be an example; leave --shots out",
            case.place
        )
    })?;

    Ok(Example {
        tier: tier.cloned(),
        prompt: case.prompt.clone(),
        reply: reply.clone(),
        answer: case.reference.clone().filter(|short| short != reply),
        continued: continued(case),
    })
}

/// The table's last rows become the examples, and are no longer cases.
pub fn hold_out(draft: &mut Draft, shots: usize) -> Result<()> {
    ensure!(
        draft.cases.len() > shots,
        "the table has only {}, and --shots would take them all; name a table of examples with --shots-from",
        count(draft.cases.len(), "row")
    );

    let solved = draft.cases.split_off(draft.cases.len() - shots);
    let examples = solved.iter().map(|case| example(case, None));
    draft.examples = examples.collect::<Result<_>>()?;
    Ok(())
}

/// The first rows of another table: those of the case's own tier, if it has enough for every tier.
pub fn take_from(draft: &mut Draft, solved: &Draft, shots: usize, file: &str) -> Result<()> {
    // An example that is also a case would give its answer away.
    let asked = HashSet::<&str>::from_iter(draft.cases.iter().map(|case| case.prompt.as_str()));
    let usable = solved
        .cases
        .iter()
        .filter(|case| !asked.contains(case.prompt.as_str()));
    let usable = Vec::from_iter(usable);
    ensure!(
        usable.len() >= shots,
        "{file} has {} that the pack does not ask, and --shots needs {shots}; name another table, or ask for fewer",
        count(usable.len(), "question")
    );

    let of_tier = |tier: Option<&String>| {
        let own = usable.iter().filter(|case| case.tier.as_ref() == tier);
        Vec::from_iter(own.take(shots).copied())
    };
    let tiers = IndexSet::<_>::from_iter(draft.cases.iter().map(|case| case.tier.as_ref()));
    let has_enough = |tier: &Option<&String>| tier.is_some() && of_tier(*tier).len() == shots;

    let mut examples = Vec::new();
    if tiers.iter().all(has_enough) {
        for &tier in &tiers {
            examples.extend(of_tier(tier).into_iter().map(|case| example(case, tier)));
        }
    } else {
        examples.extend(usable[..shots].iter().map(|case| example(case, None)));
    }

    draft.examples = examples.into_iter().collect::<Result<_>>()?;
    Ok(())
}
