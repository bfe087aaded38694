//! Fills a batch from the slots that have tokens to evaluate.

use super::limits::Batching;
use super::{Growing, Line, Scheduler, Slot, Writing};
use crate::record::Token;

/// In a timed run, a longer stretch of prompt waits until the replies before it are written.
const SHORT_EDGE: usize = 128;

#[derive(Debug, PartialEq)]
pub struct Feed {
    pub slot: Slot,
    pub position: usize,
    pub tokens: Vec<Token>,
    /// The line that pays for these tokens.
    pub payer: Line,
    pub prompt: bool,
    /// The lines that sample from the last token's logits.
    pub readers: Vec<Line>,
}

impl Scheduler<'_> {
    fn prompt_feed(&self, lane: &Growing, most: usize) -> Feed {
        let node = &self.tree.nodes[lane.node];
        let end = node.end.min(lane.position + most);
        let main = |sequence| Line {
            sequence,
            side: false,
        };

        Feed {
            slot: lane.slot,
            position: lane.position,
            tokens: self.sequences[node.sequence].tokens[lane.position..end].to_vec(),
            payer: main(node.sequence),
            prompt: true,
            readers: node
                .replies
                .iter()
                .filter(|_| end == node.end)
                .map(|&sequence| main(sequence))
                .collect(),
        }
    }

    fn output_feed(lane: &Writing, most: usize) -> Feed {
        let tokens = lane.feed[..lane.feed.len().min(most)].to_vec();
        let readers = if tokens.len() == lane.feed.len() {
            vec![lane.line]
        } else {
            Vec::new()
        };

        Feed {
            slot: lane.slot,
            position: lane.position,
            tokens,
            payer: lane.line,
            prompt: false,
            readers,
        }
    }

    pub(super) fn next_batch(&self) -> Vec<Feed> {
        let mut prompts: Vec<&Growing> = self.growing.iter().collect();
        let mut outputs: Vec<&Writing> = self
            .writing
            .iter()
            .filter(|lane| lane.side.is_none())
            .collect();
        outputs.sort_by_key(|lane| !lane.line.side);
        outputs.truncate(self.limits.parallel.saturating_sub(prompts.len()));

        let mut room = self.limits.batch;
        match self.limits.batching {
            Batching::Mixed => {}
            Batching::PromptsFirst => {
                // A single token is like one of output, and goes with those.
                if let Some(lane) = prompts
                    .iter()
                    .find(|lane| self.tree.nodes[lane.node].end - lane.position > 1)
                {
                    return vec![self.prompt_feed(lane, room)];
                }
            }
            Batching::Timed => {
                let short = |lane: &&Growing| {
                    self.tree.nodes[lane.node].end - self.tree.nodes[lane.node].start <= SHORT_EDGE
                };
                if prompts.iter().any(short) {
                    prompts.retain(short);
                    outputs.clear();
                } else if !outputs.is_empty() {
                    prompts.clear();
                }
            }
            Batching::Exact { grain } => {
                if let Some(lane) = prompts.first() {
                    return vec![self.prompt_feed(lane, grain - lane.position % grain)];
                } else if let Some(lane) = outputs.iter().find(|lane| lane.feed.len() > 1) {
                    return vec![Self::output_feed(lane, room)];
                }
            }
        }

        let mut feeds = Vec::new();
        let mut rows = self.limits.output_rows;
        for lane in outputs {
            let feed = Self::output_feed(lane, room.min(rows));
            room -= feed.tokens.len();
            rows -= feed.tokens.len();
            feeds.push(feed);
        }

        for lane in prompts {
            let feed = self.prompt_feed(lane, room);
            room -= feed.tokens.len();
            feeds.push(feed);
        }

        feeds.retain(|feed| !feed.tokens.is_empty());
        feeds
    }
}
