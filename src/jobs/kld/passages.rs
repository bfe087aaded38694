//! Cuts a text into passages, and has a model read those that it has not yet.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::results::{
    Gathered, KldEntry, KldResults, Passage, Reader, Reading, Source, VocabularyId,
};
use super::sources::Chunking;
use crate::engine::protocol::{self, Reference};
use crate::generate::{self, ReadUpdate, Update};
use crate::progress::{Load, Progress};
use crate::record::Placement;
use crate::run::{ProgressSpan, RunContext, Subject};
use crate::{digest, text};

/// The worker is given about this many tokens at a time, so that memory does not grow with the source.
const WINDOW_TOKENS: usize = 1 << 20;
/// The noise floor is measured over this much of the start of a passage.
const NOISE_TOKENS: usize = 128;

/// Shards are dealt passages, and not candidates. So each reply is generated once, and all read the same one.
pub fn is_in_share(run: RunContext, number: u32) -> bool {
    let shard = run.setup.manifest.shard;
    shard.is_none_or(|shard| number % shard.count + 1 == shard.index)
}

pub fn add(run: RunContext, entry: KldEntry) -> Result<()> {
    run.journal.add::<KldResults>(entry)
}

pub fn mark_gathered(run: RunContext, source: &Source, vocabulary: &VocabularyId) -> Result<()> {
    let gathered = Gathered {
        source: source.name.clone(),
        vocabulary: vocabulary.hash.clone(),
    };
    add(run, KldEntry::Gathered(gathered))
}

pub fn vocabulary_of(reader: &mut generate::Reader) -> Result<VocabularyId> {
    Ok(VocabularyId {
        hash: reader.vocabulary_hash()?,
        size: reader.vocabulary.size,
    })
}

/// By llama-perplexity's method: whole chunks, each from an empty cache, of which the second half is scored.
pub fn cut(
    subject: &Subject,
    source: &Source,
    chunking: &Chunking,
    vocabulary: &VocabularyId,
) -> Result<Vec<Passage>> {
    let mut reader = subject.reader()?;
    let tokens = reader.tokenize(vec![chunking.text.to_string()])?.concat();
    ensure!(
        tokens.len() >= chunking.length,
        "{}: the text has only {}; use a longer one, or a shorter --chunk",
        source.name,
        text::count(tokens.len(), "token")
    );

    let trained = subject.identity()?.trained_context;
    if let Some(trained) = trained.filter(|&trained| chunking.length > trained as usize) {
        subject.note(format!(
            "{} goes beyond the trained context of {trained} tokens",
            source.name
        ))?;
    }

    let mut passages = Vec::new();
    for (chunk, number) in tokens
        .chunks_exact(chunking.length)
        .take(chunking.most_chunks)
        .zip(0..)
    {
        let (prompt, scored) = chunk.split_at(chunking.length / 2 + 1);
        let mut prompt = prompt.to_vec();
        prompt[0] = reader.due_bos().unwrap_or(prompt[0]);

        passages.push(Passage {
            id: digest::id(&(&source.name, &vocabulary.hash, number)),
            source: source.name.clone(),
            vocabulary: vocabulary.hash.clone(),
            number,
            name: format!("chunk {}", number + 1),
            tier: None,
            prompt,
            scored: scored.to_vec(),
            sampling: None,
        });
    }

    passages.retain(|passage| is_in_share(subject.run, passage.number));
    Ok(passages)
}

pub fn gather_text(
    subject: &Subject,
    source: &Source,
    chunking: &Chunking,
    vocabulary: &VocabularyId,
) -> Result<()> {
    for passage in cut(subject, source, chunking, vocabulary)? {
        add(subject.run, KldEntry::Passage(Arc::new(passage)))?;
    }
    mark_gathered(subject.run, source, vocabulary)
}

/// Those of a source that this reader has not read.
pub fn unread(
    run: RunContext,
    source: &Source,
    vocabulary: &VocabularyId,
    reader: &Reader,
) -> Vec<Arc<Passage>> {
    run.journal.results(|results: &KldResults| {
        let all = results
            .passages_of(&source.name, &vocabulary.hash)
            .into_iter();
        all.filter(|passage| results.reading(reader, passage).is_none())
            .cloned()
            .collect()
    })
}

fn for_worker(run: RunContext, passage: &Passage, reader: &Reader) -> protocol::Passage {
    let path = passage.reference(&run.journal.folder);
    let most_tokens = match reader {
        Reader::BaseAgain => NOISE_TOKENS,
        _ => usize::MAX,
    };

    protocol::Passage {
        prompt: passage.prompt.clone(),
        scored: passage.scored.iter().copied().take(most_tokens).collect(),
        reference: match reader {
            _ if run.base().is_none() => Reference::None,
            Reader::Base => Reference::Write(path),
            _ => Reference::Compare(path),
        },
    }
}

pub fn length(passage: &Passage) -> usize {
    passage.prompt.len() + passage.scored.len()
}

/// What some reading took.
#[derive(Default)]
pub struct Effort {
    pub placement: Placement,
    pub tokens: u64,
    pub decode_ns: u64,
}

/// Journals each passage's figures as they come.
pub fn read(
    subject: &Subject,
    engine: &mut generate::Reader,
    reader: &Reader,
    passages: &[Arc<Passage>],
    label: String,
) -> Result<Effort> {
    let total: usize = passages.iter().map(|own| length(own)).sum();
    let mut progress = Progress::of_load(label, Load::reading(total as f64));
    let mut effort = Effort::default();
    let mut done = 0;

    for window in passages.chunks((passages.len() * WINDOW_TOKENS / total).max(1)) {
        let start = done as f64 / total as f64;
        done += window.iter().map(|own| length(own)).sum::<usize>();
        let span = ProgressSpan {
            start,
            end: done as f64 / total as f64,
        };

        let sent = window
            .iter()
            .map(|own| for_worker(subject.run, own, reader));
        let evaluated = engine.read(sent.collect(), &mut |update| match update {
            ReadUpdate::Read { passage, figures } => {
                let reading = Reading {
                    reader: reader.clone(),
                    passage: window[passage].id.clone(),
                    figures,
                };
                add(subject.run, KldEntry::Reading(reading))
            }
            ReadUpdate::Other(update) => {
                if let Update::Engine(done) = &update {
                    effort.placement = done.settings.placement.clone();
                    effort.decode_ns += done.decode_ns;
                }
                subject.follow(update, &mut progress, span)
            }
        })?;
        effort.tokens += evaluated;
    }
    Ok(effort)
}

/// For the progress bar.
pub fn label(subject: &Subject, doing: &str, source: &Source, passages: &[Arc<Passage>]) -> String {
    let tokens = passages.iter().map(|own| own.scored.len()).sum();
    format!(
        "{}: {doing} {}, {}",
        subject.name(),
        source.name,
        text::count(tokens, "token")
    )
}
