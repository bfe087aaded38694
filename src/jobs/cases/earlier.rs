//! `--from`: takes over the replies of an earlier run that this one would generate again.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::likelihood::Question;
use super::results::{CaseEntry, CaseResults, FORMAT};
use crate::digest;
use crate::folder::Setup;
use crate::generate::{Decoding, Level};
use crate::options::SettingValues;
use crate::pack::{Case, Pack};
use crate::record::{Condition, Head, Reply};
use crate::run::{Earlier, Subject};
use crate::score::ScoringOptions;

/// All that a case puts before a model. Its checks count only where they answer it, as in a dialogue.
fn question_key(setup: &Setup, pack: &Pack, case: &Case, condition: &Condition) -> String {
    let variant = condition.variant.as_deref();
    let schema = case
        .checks
        .schemas()
        .next()
        .filter(|_| condition.constrained);
    let material = condition
        .reference
        .map(|help| (help, &pack.reference, &setup.manifest.reference_hash));
    let options = condition.likelihood.and_then(|way| {
        Question::of(pack, case, variant, way).map(|own| (way, own.text, own.endings))
    });

    let feedback = case.checks.task().filter(|task| task.turns > 1).map(|_| {
        let is_shared = |path: &str| !path.starts_with("cases/") && !path.starts_with("checks/");
        let world = Vec::from_iter(pack.files.hashes().filter(|(path, _)| is_shared(path)));
        let scoring = SettingValues::of(&setup.plan.options::<ScoringOptions>(&FORMAT));
        (case.checks.hash.to_string(), world, scoring)
    });

    let messages = pack.messages(case, variant);
    digest::id(&(
        messages,
        &case.tools,
        schema,
        material,
        options,
        feedback,
        pack.thinks_freely,
    ))
}

/// A reply that this run lacks.
pub struct Wanted<'a> {
    pub case: &'a Case,
    pub condition: &'a Arc<Condition>,
    pub trial: u32,
    /// With its seed. None where nothing is sampled.
    pub decoding: Option<(&'a Decoding, u32)>,
}

/// The earlier replies of one subject, for one pack.
pub struct Inheritance<'a> {
    earlier: &'a Earlier,
    subject: &'a Subject<'a>,
    pack: &'a Pack,
    /// By the case's id, with the case as it was then.
    replies: HashMap<&'a str, Vec<(&'a Reply, &'a Case)>>,
    served: OnceCell<Option<Option<Arc<str>>>>,
}

impl<'a> Inheritance<'a> {
    pub fn of(subject: &'a Subject<'a>, pack: &'a Pack) -> Option<Inheritance<'a>> {
        let earlier = subject.run.earlier?;
        let is_alike = earlier.replies_as(subject);
        let cases = earlier.run.setup.cases();

        let mut replies: HashMap<_, Vec<_>> = HashMap::new();
        let all = earlier.run.state.results::<CaseResults>().in_order();
        for reply in all.into_iter().filter(|reply| is_alike(&reply.head)) {
            let case = cases.get(&(reply.condition.pack.as_str(), &*reply.case));
            replies
                .entry(&*reply.case)
                .or_default()
                .extend(case.map(|&case| (reply, case)));
        }

        Some(Inheritance {
            earlier,
            subject,
            pack,
            replies,
            served: OnceCell::new(),
        })
    }

    /// The earlier reply, if it may be used and an endpoint has not changed since.
    pub fn find(&self, wanted: &Wanted) -> Option<&'a Reply> {
        let Wanted {
            case,
            condition,
            trial,
            decoding,
        } = *wanted;
        let then = &self.earlier.run.setup;

        let is_same = |(old, old_case): &&(&Reply, &Case)| {
            let Some((done, old_pack)) =
                old.answer.completion().zip(then.pack(&old.condition.pack))
            else {
                return false;
            };
            let has_effort = old.condition.effort == condition.effort
                || condition
                    .effort
                    .as_ref()
                    .is_some_and(|own| old.condition.same_as.contains(own));
            let is_sampled_alike = decoding.is_none_or(|(decoding, seed)| {
                old.seed == Some(seed)
                    && old
                        .sampling
                        .as_ref()
                        .is_some_and(|used| decoding.would_give(used, done))
            });

            old.trial == trial
                && has_effort
                && is_sampled_alike
                && question_key(then, old_pack, old_case, &old.condition)
                    == question_key(self.subject.run.setup, self.pack, case, condition)
        };

        let (reply, _) = self.replies.get(&*case.id)?.iter().find(is_same)?;
        self.earlier.may_be_used().then_some(*reply)
    }

    /// An endpoint is asked once which model it serves.
    pub fn is_still_served(&self, reply: &Reply) -> bool {
        let served_now = || {
            let glance = self
                .subject
                .remote()
                .ok()??
                .glance("Say OK.", &Level::default());
            Some(glance.ok()?.served_model)
        };

        let then = reply
            .answer
            .completion()
            .map(|done| done.served_model.clone());
        self.subject.identity.is_some() || *self.served.get_or_init(served_now) == then
    }

    /// Journals it with no verdict. A grader's marks come along, unless the checks have changed.
    pub fn take(&self, old: &Reply, wanted: &Wanted, head: Head) -> Result<()> {
        let journal = self.subject.run.journal;
        let results: &CaseResults = self.earlier.run.state.results();
        self.earlier.lend_engine_uses(&old.head, self.subject)?;

        let verdict = results.verdicts.get(&old.head.id);
        if verdict.is_some_and(|own| own.check_hash == *wanted.case.checks.hash) {
            for grading in results.gradings_of(&old.head.id) {
                let mut grading = grading.clone();
                grading.id.clone_from(&head.id);
                journal.add::<CaseResults>(CaseEntry::Grading(grading))?;
            }
        }

        journal.add::<CaseResults>(CaseEntry::Reply(Reply {
            head: head.into_reused(),
            condition: wanted.condition.clone(),
            ..old.clone()
        }))
    }
}
