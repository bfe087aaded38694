//! Finds cases that a model which knows the answer could still not pass.

use std::collections::HashMap;

use rayon::prelude::*;

use super::check::Kind;
use super::{Case, Pack};
use crate::check::{Reading, ReplyCheck, Unfairness};
use crate::digest;
use crate::record::Completion;
use crate::text::{join, plain};

fn reply_checks(case: &Case) -> impl Iterator<Item = &dyn ReplyCheck> {
    let whole = case
        .checks
        .list
        .iter()
        .filter(|check| check.line.is_none() && check.part.is_none() && !check.partial);
    whole.filter_map(|check| match &check.kind {
        Kind::OfReply(own) => Some(own.as_ref()),
        _ => None,
    })
}

fn refuses_reference_of(case: &Case, other: &Case) -> bool {
    let completion = Completion::default();
    let mut references = other.checks.reference.iter().flatten();
    references.any(|reply| {
        reply_checks(case).any(|check| {
            check
                .judge(reply.trim(), &mut Reading::of(&completion))
                .is_err()
        })
    })
}

impl Pack {
    /// In the pack's order.
    pub fn unfair_cases(&self) -> Vec<(&Case, Unfairness)> {
        let variant = self.variant_names().next();
        let examined = self.cases.par_iter().map(|case| {
            let messages = self.messages(case, variant);
            let sent = join(
                messages.iter().map(|message| plain(&message["content"])),
                "\n",
            );
            (
                digest::id(&(&sent, &case.tools)),
                reply_checks(case).find_map(|check| check.unfairness(&sent)),
            )
        });

        let mut first_with: HashMap<String, &Case> = HashMap::new();
        let mut unfair = Vec::new();
        for (case, (prompt, unfairness)) in self.cases.iter().zip(examined.collect::<Vec<_>>()) {
            let first = *first_with.entry(prompt).or_insert(case);
            let clashes = first.id != case.id
                && refuses_reference_of(case, first)
                && refuses_reference_of(first, case);

            let clash = clashes.then(|| {
                let reason = format!(
                    "the case {} has the same prompt and another answer; mend one of them",
                    first.id
                );
                Unfairness::Certain(reason)
            });
            unfair.extend(clash.or(unfairness).map(|unfairness| (case, unfairness)));
        }
        unfair
    }
}
