//! A set of sequences as the sizing sees it: the order in which they start, and what they share.

use crate::engine::schedule::{Sequence, Tree, Visit};
use crate::options::CacheLayout;

/// A dialogue's later turns go into the cache of its first, which is therefore judged by about this many replies.
const TURNS: usize = 3;

pub struct Workload<'a> {
    sequences: &'a [Sequence],
    visits: Vec<Visit>,
    /// Different prompts share only multiples of this many tokens; with None, nothing is shared.
    pub grain: Option<usize>,
    /// The most slots that wait at forks.
    pub waiting_slots: usize,
    pub dialogues: usize,
    /// The slots that one running sequence can take.
    pub slots_per_sequence: usize,
}

/// Sequences that are taken to run together.
pub struct Wave {
    pub rows: usize,
    /// The cells that their prompts take in a unified cache.
    pub distinct_prompt: usize,
    pub mean_prompt: f64,
    /// The mean of the prompt tokens that each is the first to need.
    pub mean_new_prompt: f64,
    pub longest_prompt: usize,
    pub mean_reply: f64,
    /// What a running reply has written, on average over the steps.
    pub mean_written: f64,
}

impl<'a> Workload<'a> {
    pub fn new(
        sequences: &'a [Sequence],
        members: Vec<usize>,
        grain: Option<usize>,
    ) -> Workload<'a> {
        let dialogues = members
            .iter()
            .filter(|&&sequence| sequences[sequence].dialogue.is_some())
            .count();
        let slots_per_sequence =
            1 + usize::from(members.iter().any(|&sequence| sequences[sequence].splits));
        let tree = Tree::new(sequences, members, grain);

        Workload {
            sequences,
            visits: tree.walk(),
            grain,
            waiting_slots: tree.waiting_slots(),
            dialogues,
            slots_per_sequence,
        }
    }

    pub fn len(&self) -> usize {
        self.visits.len()
    }

    pub fn sequences(&self) -> impl Iterator<Item = &'a Sequence> {
        self.visits
            .iter()
            .map(|visit| &self.sequences[visit.sequence])
    }

    pub fn prompt_tokens(&self) -> usize {
        self.visits.iter().map(|visit| visit.new_tokens).sum()
    }

    /// The cells that a context needs for this many streams, if each reply takes `reply` of them.
    pub fn cells(
        &self,
        layout: CacheLayout,
        streams: usize,
        reply: impl Fn(&Sequence) -> usize,
    ) -> usize {
        let whole = |sequence: &Sequence| sequence.tokens.len() + reply(sequence);
        let longest = self.sequences().map(whole).max().unwrap_or(1);
        if layout == CacheLayout::Separate {
            return longest;
        }

        let together = |visits: &[Visit]| {
            let replies: usize = visits
                .iter()
                .map(|visit| reply(&self.sequences[visit.sequence]))
                .sum();
            self.distinct_prompt(visits) + replies
        };
        let running = self.visits.chunks(streams).map(together).max().unwrap_or(1);
        let kept: usize = self
            .sequences()
            .filter(|sequence| sequence.dialogue.is_some())
            .map(whole)
            .sum();
        longest.max(running).max(kept)
    }

    fn distinct_prompt(&self, visits: &[Visit]) -> usize {
        let first = self.sequences[visits[0].sequence].tokens.len();
        first
            + visits[1..]
                .iter()
                .map(|visit| visit.new_tokens)
                .sum::<usize>()
    }

    /// Each wave, with the visits that make it up.
    pub fn waves(&self, streams: usize) -> impl Iterator<Item = (Wave, &[Visit])> {
        self.visits.chunks(streams).map(|visits| {
            let sequences = || visits.iter().map(|visit| &self.sequences[visit.sequence]);
            let mean = |total: usize| total as f64 / visits.len() as f64;
            let wave = Wave {
                rows: visits.len(),
                distinct_prompt: self.distinct_prompt(visits),
                mean_prompt: mean(sequences().map(|sequence| sequence.tokens.len()).sum()),
                mean_new_prompt: mean(visits.iter().map(|visit| visit.new_tokens).sum()),
                longest_prompt: sequences()
                    .map(|sequence| sequence.tokens.len())
                    .max()
                    .unwrap_or(0),
                mean_reply: mean(sequences().map(lifetime_output).sum()),
                mean_written: mean(sequences().map(typically_written).sum()),
            };

            (wave, visits)
        })
    }

    pub fn prompt_length(&self, visit: &Visit) -> usize {
        self.sequences[visit.sequence].tokens.len()
    }

    /// The cells that dialogues hold in a unified cache while they wait for their turn.
    pub fn parked_cells(&self, streams: usize) -> f64 {
        let kept = self
            .visits
            .iter()
            .filter(|visit| self.sequences[visit.sequence].dialogue.is_some());
        let all: usize = kept
            .map(|visit| visit.new_tokens + lifetime_output(&self.sequences[visit.sequence]) / 2)
            .sum();
        all as f64 * self.dialogues.saturating_sub(streams) as f64 / self.dialogues.max(1) as f64
    }
}

/// The output that a sequence's cache is expected to take in before it is freed.
fn lifetime_output(sequence: &Sequence) -> usize {
    sequence.expected
        * if sequence.dialogue.is_some() {
            TURNS
        } else {
            1
        }
}

/// A reply of known length is half written, on average. Where lengths vary, the long replies fill most of the steps.
fn typically_written(sequence: &Sequence) -> usize {
    let may_run_far = sequence.room >= 2 * sequence.expected;
    if may_run_far {
        lifetime_output(sequence) * 4 / 5
    } else {
        lifetime_output(sequence) / 2
    }
}
