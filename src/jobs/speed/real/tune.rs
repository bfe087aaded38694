//! `--tune` on real prompts: tries each method of drafting, and then other lengths for the best.

use anyhow::Result;

use super::runner::Timer;
use super::summary::summaries;
use super::workload::Workload;
use crate::jobs::speed::SpeedResults;
use crate::jobs::speed::results::{SpeedEntry, Tuned};
use crate::jobs::speed::tune::WORTH;
use crate::options::{Axis, EngineOptions, SpecType, Speculation, Whole};
use crate::run::Subject;

/// Beside llama.cpp's own, which are 3 for a model, and 48 or 64 for n-grams.
const MODEL_LENGTHS: [u32; 4] = [2, 4, 6, 8];
const NGRAM_LENGTHS: [u32; 3] = [4, 8, 16];

fn as_options(speculation: Speculation) -> EngineOptions {
    EngineOptions {
        spec_type: Some(Axis::single(speculation.kind())),
        spec_draft_n_max: speculation
            .spec_draft_n_max
            .map(|length| Axis::single(Whole::new(length))),
        ..EngineOptions::default()
    }
}

fn methods(subject: &Subject, planned: &EngineOptions) -> Vec<SpecType> {
    let found = subject
        .model
        .drafts
        .keys()
        .copied()
        .chain([SpecType::NgramSimple, SpecType::NgramMod]);
    let mut methods = planned
        .spec_type
        .as_ref()
        .map_or_else(|| found.collect(), |axis| axis.to_vec());
    methods.retain(|&kind| kind != SpecType::None);
    methods
}

fn lengths(kind: SpecType, planned: &EngineOptions) -> Vec<u32> {
    match &planned.spec_draft_n_max {
        Some(axis) => axis.iter().map(|length| length.get()).collect(),
        None if kind.has_weights() => MODEL_LENGTHS.to_vec(),
        None => NGRAM_LENGTHS.to_vec(),
    }
}

pub fn tune(subject: &Subject, workload: &Workload) -> Result<()> {
    let planned: EngineOptions = subject.options();
    let journal = subject.run.journal;
    let mut step = 0;
    let mut contended = 0;

    let mut speedup_with = |speculation: Speculation| {
        let mut tried = subject.clone();
        tried.combination = subject.combination.varying(&as_options(speculation));
        step += 1;
        Timer {
            subject: &tried,
            workload,
            step,
        }
        .time()?;

        let head = tried.head(String::new(), &[]);
        anyhow::Ok(journal.results(|results: &SpeedResults| {
            let own = summaries(results)
                .into_iter()
                .find(|own| own.first().head.has_subject_of(&head))?;
            contended += u32::from(own.is_contended() == Some(true));
            own.gain
                .filter(|_| own.error().is_none())?
                .speedup
                .map(|speedup| speedup.value)
        }))
    };

    speedup_with(Speculation::default())?;
    let first_length = planned
        .spec_draft_n_max
        .as_ref()
        .map(|axis| axis.first().get());
    let mut tried = Vec::new();
    for kind in methods(subject, &planned) {
        let speculation = Speculation::new(kind, first_length);
        tried.extend(speedup_with(speculation)?.map(|speedup| (speedup, speculation)));
    }

    let fastest =
        |tried: &[(f64, Speculation)]| tried.iter().copied().max_by(|a, b| a.0.total_cmp(&b.0));
    if let Some(kind) = fastest(&tried).map(|(_, speculation)| speculation.kind()) {
        for length in lengths(kind, &planned)
            .into_iter()
            .filter(|&length| Some(length) != first_length)
        {
            let speculation = Speculation::new(kind, Some(length));
            tried.extend(speedup_with(speculation)?.map(|speedup| (speedup, speculation)));
        }
    }

    let (speedup, best) = fastest(&tried)
        .filter(|(speedup, _)| *speedup > 1.0 + WORTH)
        .unwrap_or((1.0, Speculation::default()));
    let has_file = subject.model.draft_for(best).is_some();
    let backend = journal.read(|state| {
        let used = state
            .engine_uses
            .iter()
            .rfind(|used| used.model == subject.model.label)?;
        Some(
            used.settings
                .placement
                .backend
                .trim_start_matches("CPU+")
                .to_lowercase(),
        )
    });

    journal.add::<SpeedResults>(SpeedEntry::Tuned(Box::new(Tuned {
        model: subject.model.label.clone(),
        backend: backend.unwrap_or_default(),
        best: EngineOptions {
            model_draft: planned.model_draft.filter(|_| has_file),
            ..as_options(best)
        },
        speedup,
        contended,
    })))
}
