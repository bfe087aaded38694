//! Makes a new run of an earlier one's replies, to be scored under an edited pack.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::results::{CaseEntry, CaseResults, FORMAT};
use crate::folder::{Run, Setup};
use crate::pack::{Case, Pack};
use crate::plan::{Plan, PlannedJob};
use crate::record::{Condition, Entry, Grading, Manifest, Note, RUN_FORMAT, Reply};
use crate::run::Journal;
use crate::score::SCORER_VERSION;
use crate::text;

/// A run that only scores, before its folder is made.
pub struct Rescoring {
    pub setup: Setup,
    pub replies: Vec<Reply>,
    /// Those that still hold.
    pub gradings: Vec<Grading>,
    /// What else it takes over of how the replies were made.
    pub entries: Vec<Entry>,
}

impl Rescoring {
    /// Writes what it starts with into its journal.
    pub fn fill(&mut self, journal: &Journal) -> Result<()> {
        let replies = self.replies.drain(..).map(CaseEntry::Reply);
        for entry in replies.chain(self.gradings.drain(..).map(CaseEntry::Grading)) {
            journal.add::<CaseResults>(entry)?;
        }
        self.entries
            .drain(..)
            .try_for_each(|entry| journal.append(entry))
    }
}

/// The run's pack of the same name, or else its only one.
fn counterpart<'a>(run: &'a Run, pack: &Pack) -> Result<&'a Pack> {
    let packs = &run.setup.packs;
    let only = packs.first().filter(|_| packs.len() == 1);
    run.setup.pack(&pack.name).or(only).with_context(|| {
        let names = text::suggestion(&pack.name, packs.iter().map(|pack| pack.name.as_str()));
        format!(
            "{} ran no pack named {}; {names}",
            run.path.display(),
            pack.name
        )
    })
}

/// The failures and the engine's settings that bear on one pack's replies.
fn circumstances(run: &Run, pack: &Pack) -> Vec<Entry> {
    let failures = run
        .state
        .failures
        .iter()
        .filter(|failure| failure.job == FORMAT.name);
    let failures =
        failures.filter(|failure| failure.pack.as_ref().is_none_or(|own| *own == pack.name));
    let engine_uses = run
        .state
        .engine_uses
        .iter()
        .filter(|used| used.job == FORMAT.name);

    let failures = failures.cloned().map(Entry::Failure);
    failures
        .chain(engine_uses.map(|used| Entry::Engine(Box::new(used.clone()))))
        .collect()
}

fn note_of_rewording(pack: &Pack, ids: &BTreeSet<&str>) -> Note {
    let which = text::excerpt(&text::join(ids, ", "), 200);
    let cases = text::count(ids.len(), "case");
    let text = format!("the prompt has changed in {cases}, whose replies are left out: {which}");
    Note {
        model: pack.name.clone(),
        job: None,
        text,
    }
}

/// A reply counts only if its prompt is unchanged. `name` is the pack as the user gave it.
pub fn under(pack: Pack, name: &str, run: &Run) -> Result<Rescoring> {
    ensure!(
        run.state.finished,
        "{0} is unfinished; go on with: dyno resume {0}",
        run.path.display()
    );
    let results: &CaseResults = run.state.results();
    let old_pack = counterpart(run, &pack)?;
    let old_cases = run.setup.cases();
    let cases: HashMap<&str, &Case> = pack.cases.iter().map(|case| (&*case.id, case)).collect();

    let mut replies = Vec::new();
    let mut gradings = Vec::new();
    let mut reworded = BTreeSet::new();
    for reply in results
        .in_order()
        .into_iter()
        .filter(|reply| reply.condition.pack == old_pack.name)
    {
        let old_case = old_cases.get(&(old_pack.name.as_str(), &*reply.case));
        let Some((case, old_case)) = cases.get(&*reply.case).zip(old_case) else {
            continue;
        };

        let variant = reply.condition.variant.as_deref();
        if pack.messages(case, variant) != old_pack.messages(old_case, variant)
            || case.tools != old_case.tools
        {
            reworded.insert(&*reply.case);
            continue;
        }

        let condition = Arc::new(Condition {
            pack: pack.name.clone(),
            ..(*reply.condition).clone()
        });
        replies.push(Reply {
            condition,
            ..reply.clone()
        });
        let own = results.gradings_of(&reply.head.id).iter();
        gradings.extend(
            own.filter(|grading| grading.check_hash == *case.checks.hash)
                .cloned(),
        );
    }

    ensure!(
        !replies.is_empty(),
        "{} has no reply to a prompt of {name} as it now stands; run the pack again",
        run.path.display()
    );

    let mut entries = circumstances(run, old_pack);
    if !reworded.is_empty() {
        let note = note_of_rewording(&pack, &reworded);
        text::warn(&note.text);
        entries.push(Entry::Note(note));
    }

    Ok(Rescoring {
        setup: setup_of(run, pack, name),
        replies,
        gradings,
        entries,
    })
}

/// The machine, the build and the settings remain those that made the replies.
fn setup_of(run: &Run, pack: Pack, name: &str) -> Setup {
    let old = &run.setup;
    let mut manifest = Manifest {
        format: RUN_FORMAT,
        created: jiff::Timestamp::now().to_string(),
        scorer_version: SCORER_VERSION,
        packs: vec![pack.record()],
        haystack_hash: None,
        base: None,
        replies_from: Some(run.folder_name()),
        ..old.manifest.clone()
    };

    for model in &mut manifest.models {
        model.identity = old.identity(&run.state, &model.label).cloned();
    }

    let job = old.plan.job(&FORMAT.name).map(|job| PlannedJob {
        packs: vec![name.to_owned()],
        ..job.clone()
    });
    let plan = Plan {
        choose: None,
        models: old.plan.models.clone(),
        jobs: Vec::from_iter(job),
    };

    Setup {
        plan,
        manifest,
        packs: vec![pack],
    }
}
