//! The command that repeats one job of a run, fit to be published: files are named without their folders.

use crate::folder::Run;
use crate::pack::Pack;
use crate::plan::PlannedJob;
use crate::privacy::{anonymous, bare};
use crate::record::Source;
use crate::text;

fn pack_words(run: &Run, job: &PlannedJob) -> Vec<String> {
    let word = |(name, pack): (&String, &Pack)| {
        let record = run.setup.pack_record(&pack.name);
        match record.and_then(|record| record.origin.as_ref()) {
            Some(_) => format!("./{}", bare(name)),
            None => bare(name),
        }
    };
    job.packs
        .iter()
        .zip(run.setup.packs_of(job.format))
        .map(word)
        .collect()
}

fn model_words(run: &Run, label: &str) -> Vec<String> {
    match &run.card(label).argument {
        Some(argument) => vec!["-m".to_owned(), argument.clone()],
        None if label == Source::UNNAMED => vec!["REPLIES.jsonl".to_owned()],
        None => vec!["REPLIES.jsonl".to_owned(), format!("--name={label}")],
    }
}

fn flags(job: &PlannedJob) -> Vec<String> {
    let mut options = job.options.clone();
    for (_, path) in options.paths() {
        *path = bare(&path.to_string_lossy()).into();
    }
    for label in options.models() {
        *label = bare(label);
    }
    options.as_flags()
}

pub fn to_repeat(run: &Run, job: &PlannedJob) -> String {
    let is_of_saved_replies = run
        .setup
        .manifest
        .models
        .iter()
        .any(|model| matches!(model.entry.source, Source::Saved));

    let subcommand = if is_of_saved_replies {
        "score"
    } else {
        job.format.command
    };

    let mut words = vec!["dyno".to_owned(), subcommand.to_owned()];
    if job.format.takes_packs_as_arguments() {
        words.extend(pack_words(run, job));
    }

    words.extend(
        run.setup
            .plan
            .models
            .iter()
            .flat_map(|label| model_words(run, label)),
    );

    words.extend(flags(job));

    // The hub's is the one host that may be named.
    let published = |word: String| {
        if word.contains("huggingface.co/") {
            word
        } else {
            anonymous(&word)
        }
    };

    text::join(
        words
            .into_iter()
            .map(|word| text::quoted_for_shell(&published(word))),
        " ",
    )
}
