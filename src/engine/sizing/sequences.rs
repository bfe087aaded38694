//! Turns requests into the scheduler's sequences, with the most that each can write and a guess at what it will.

use crate::engine::protocol::Request;
use crate::engine::reply::THINKING_SLACK;
use crate::engine::schedule::Sequence;
use crate::record::Token;

pub fn most_thinking(request: &Request) -> u32 {
    let largest = request
        .budgets
        .iter()
        .map(|budget| budget.unwrap_or(u32::MAX))
        .max()
        .unwrap_or(0);
    largest.min(request.max_thinking).min(request.context)
}

/// A short limit is usually reached. A generous one says little, since few replies come near it.
fn expected_answer(request: &Request) -> usize {
    let limit = request.sampling.max_tokens as usize;
    if request.sampling.ignore_eos {
        limit
    } else {
        limit.min(128 + limit / 4).min(320 + limit / 16).min(2048)
    }
}

/// Thinking models write about 3,000 tokens under the default limit of 16k.
fn expected_thinking(limit: usize) -> usize {
    limit.min(1024 + limit / 8).min(8192)
}

pub fn sequence_of(request: &Request) -> Sequence {
    let closer = request.closer.len();
    let answer = request.sampling.max_tokens as usize + closer;
    let thinking = if request.max_thinking == 0 {
        0
    } else {
        (most_thinking(request) + THINKING_SLACK) as usize
    };
    let left = (request.context as usize).saturating_sub(request.tokens.len());

    let splits = request.budgets.len() > 1;
    let side = if splits { answer + 1 } else { 0 };
    let room = (thinking + answer).min(left) + side;

    let answers =
        (expected_answer(request) + closer) * if splits { 2 } else { 1 } + usize::from(splits);
    let expected = (expected_thinking(thinking) + answers).min(room);
    Sequence {
        tokens: request.tokens.clone(),
        room,
        expected,
        splits,
        dialogue: request.dialogue,
    }
}

/// The rest of a reply that was set aside after `written`, which now count as its prompt.
pub fn resumed(request: &Request, written: &[Token], splits: bool) -> Sequence {
    let mut sequence = sequence_of(request);
    sequence.tokens.extend(written);
    sequence.splits = splits;
    sequence.room = sequence.room.saturating_sub(written.len()).max(1);

    // One that has outrun the guess is likely to go on for as long again.
    sequence.expected = sequence
        .expected
        .saturating_sub(written.len())
        .max(written.len())
        .clamp(1, sequence.room);
    sequence
}
