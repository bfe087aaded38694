//! Tries a few references before any reply is scored, since one that fails shows a broken environment.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, anyhow};
use rayon::prelude::*;

use super::apply::apply;
use super::options::ScoringOptions;
use super::rig::{Access, Bench, Rig};
use crate::check::Reading;
use crate::pack::check::Check;
use crate::pack::{Case, Pack};
use crate::record::Completion;

/// The cases that are tried for each program.
const REHEARSED: usize = 10;

struct Trial<'a> {
    case: &'a Case,
    check: &'a Check,
    reference: &'a str,
}

fn trials<'a>(cases: &[&'a Case]) -> Vec<Trial<'a>> {
    let mut trials = Vec::new();
    let mut tried: HashMap<_, HashSet<&str>> = HashMap::new();
    for case in cases {
        let Some([reference]) = case.checks.reference.as_deref() else {
            continue;
        };

        for check in case.checks.all() {
            let Some(program) = check.program() else {
                continue;
            };

            let own = tried.entry(program).or_default();
            if own.len() < REHEARSED && own.insert(&case.id) {
                trials.push(Trial {
                    case,
                    check,
                    reference,
                });
            }
        }
    }

    trials
}

fn rehearse(
    bench: Bench,
    Trial {
        case,
        check,
        reference,
    }: Trial,
) -> Result<()> {
    apply(bench, check, reference.trim(), &mut Reading::of(&Completion::default())).map_err(|fault| {
        anyhow!(
            "{}: the reference fails on this machine, so no reply could be trusted: {}; see `dyno pack check`",
            bench.pack.files.show(&format!("checks/{}.toml", case.id)),
            fault.reason
        )
    })
}

impl Rig {
    /// Opens a rig for scoring replies, and sees that references pass on it.
    pub fn rehearsed(
        work: &[(&Pack, Vec<&Case>)],
        options: &ScoringOptions,
        access: &Access,
    ) -> Result<Rig> {
        let rig = Rig::open(work, options, access)?;
        for (pack, cases) in work {
            trials(cases)
                .into_par_iter()
                .try_for_each(|trial| rehearse(rig.bench(pack), trial))?;
        }
        Ok(rig)
    }
}
