//! The measured part of a rubric.

use super::apply::grade;
use super::rig::Bench;
use crate::check::{Fault, Reading};
use crate::pack::rubric::Rubric;
use crate::record::{Assessed, Assessment, TOP_MARK};

/// An error is the harness's.
pub(super) fn assess(
    bench: Bench,
    rubric: &Rubric,
    reply: &str,
    reading: &mut Reading,
) -> Result<Assessment, Fault> {
    let mut criteria = Vec::new();
    let mut fatal = None;
    for criterion in &rubric.criteria {
        let mut facts = Vec::new();
        let mut sum = 0.0;
        for measure in &criterion.measures {
            let fault = grade(bench, &measure.check, reply, reading)?;
            let tests = reading
                .tests
                .take()
                .map(|tests| format!(" ({} of {} tests pass)", tests.passed, tests.total));
            sum += fault.as_ref().map_or(1.0, |fault| fault.share);

            facts.push(match &fault {
                None => format!("{}{}: yes", measure.name, tests.unwrap_or_default()),
                Some(fault) if fault.reason.ends_with(&measure.name) => {
                    format!("{}: no", measure.name)
                }
                Some(fault) => format!("{}: no; {}", measure.name, fault.reason),
            });

            fatal = fatal.or(fault.filter(|_| measure.fatal).map(|fault| fault.reason));
        }

        let steps = f64::from(TOP_MARK - 1);
        let measured =
            (!facts.is_empty()).then(|| 1 + (steps * sum / facts.len() as f64).floor() as u8);
        let by = criterion.ask.as_ref().map(|(by, _)| *by);

        criteria.push(Assessed {
            name: criterion.name.clone(),
            by,
            measured,
            facts,
            graded: None,
        });
    }

    Ok(Assessment {
        scoring: rubric.scoring,
        needle_cap: rubric.needle_cap,
        ceiling: None,
        fatal,
        criteria,
    })
}
