//! Decides what to evaluate next. It knows tokens and slots, and never touches a model.
//!
//! The prefix tree is walked depth first. A slot that has reached a fork waits there while copies of
//! it go down the branches, so a sequence only ever grows, which every kind of cache allows.

mod admit;
mod batch;
mod gather;
mod limits;
mod pause;
mod room;
mod sequence;
mod step;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Result, bail};

use crate::record::Token;
pub use batch::Feed;
pub use limits::{Batching, Limits};
pub use sequence::Sequence;
pub use step::{Line, Next, Slot, Step};
use tree::Node;
pub use tree::{Tree, Visit};

/// The cache of a dialogue between its turns.
pub struct Parked {
    pub dialogue: u64,
    slot: Slot,
    tokens: Vec<Token>,
}

#[derive(Clone, Copy, Default)]
struct Claim {
    lanes: usize,
    slots: usize,
    cells: usize,
}

#[derive(Clone, Copy)]
struct OutputCells {
    claimed: usize,
    used: usize,
}

enum Branch {
    Edge(usize),
    /// A sequence that has read its prompt's logits.
    Reply(usize, Next),
}

/// A fork whose branches have not all started. The roots' has no slot and no node.
struct Fork {
    at: Option<(Slot, usize)>,
    branches: VecDeque<Branch>,
}

/// A slot that is evaluating a node.
struct Growing {
    slot: Slot,
    node: usize,
    position: usize,
    /// It is a leaf whose replies all have their room, so the walk need not wait for it.
    settled: bool,
}

/// A slot that is generating.
struct Writing {
    line: Line,
    slot: Slot,
    node: usize,
    position: usize,
    feed: Vec<Token>,
    /// A side branch that must fork here before this line goes on.
    side: Option<Vec<Token>>,
    written: Vec<Token>,
}

pub struct Scheduler<'a> {
    sequences: &'a [Sequence],
    limits: Limits,
    tree: Tree,
    /// For each node, the slots and child nodes that hold its cells.
    holders: Vec<usize>,
    forks: Vec<Fork>,
    growing: Vec<Growing>,
    writing: Vec<Writing>,
    parked: Vec<Parked>,
    free: BTreeSet<Slot>,
    claimed: Claim,
    /// For each sequence, the cells that its output holds.
    output_cells: Vec<OutputCells>,
    steps: VecDeque<Step>,
    /// Whether `steps` reaches to the next batch, or to the end of the work.
    planned: bool,
    /// Every sequence is a turn whose cache can be kept, and none has been set aside.
    may_pause: bool,
    /// The batches since the last sequence started that were well short of full.
    thin_batches: usize,
    paused: bool,
}

impl<'a> Scheduler<'a> {
    /// `parked` is what the last scheduler on this cache left. A dialogue that has no sequence here has ended.
    pub fn new(sequences: &'a [Sequence], limits: Limits, parked: Vec<Parked>) -> Scheduler<'a> {
        let (parked, ended): (Vec<Parked>, Vec<Parked>) = parked.into_iter().partition(|kept| {
            sequences
                .iter()
                .any(|sequence| sequence.dialogue == Some(kept.dialogue))
        });
        let returns = |&sequence: &usize| {
            parked
                .iter()
                .any(|kept| Some(kept.dialogue) == sequences[sequence].dialogue)
        };
        let (returning, fresh): (Vec<usize>, Vec<usize>) = (0..sequences.len()).partition(returns);
        let mut tree = Tree::new(sequences, fresh, limits.grain);

        for sequence in returning.into_iter().rev() {
            tree.roots.insert(0, tree.nodes.len());
            tree.nodes.push(Node::alone(sequence, &sequences[sequence]));
        }

        let mut scheduler = Scheduler {
            sequences,
            limits,
            holders: vec![0; tree.nodes.len()],
            forks: vec![Fork {
                at: None,
                branches: tree.roots.iter().map(|&root| Branch::Edge(root)).collect(),
            }],
            tree,
            growing: Vec::new(),
            writing: Vec::new(),
            free: (0..limits.slots as Slot)
                .filter(|&slot| parked.iter().all(|kept| kept.slot != slot))
                .collect(),
            parked,
            claimed: Claim::default(),
            output_cells: sequences
                .iter()
                .map(|sequence| OutputCells {
                    claimed: sequence.planned_room().min(limits.first_room),
                    used: 0,
                })
                .collect(),
            planned: false,
            may_pause: sequences
                .iter()
                .all(|sequence| limits.keeps_cache_of(sequence)),
            thin_batches: 0,
            paused: false,
            steps: ended
                .iter()
                .map(|kept| Step::Truncate {
                    slot: kept.slot,
                    length: 0,
                })
                .collect(),
        };

        scheduler.grow_for_prompts();
        scheduler
    }

    pub fn into_parked(self) -> Vec<Parked> {
        self.parked
    }

    /// None when every sequence is done, set aside or paused.
    pub fn next_step(&mut self) -> Result<Option<Step>> {
        if !self.planned {
            self.plan()?;
            self.planned = true;
        }
        Ok(self.steps.pop_front())
    }

    /// Adds the steps up to the next batch.
    fn plan(&mut self) -> Result<()> {
        if self.pause_if_that_pays() {
            return Ok(());
        }

        loop {
            self.make_room();
            while self.admit() {}
            self.start_side_branches();
            if self.make_room() {
                continue;
            }

            let feeds = self.next_batch();
            if !feeds.is_empty() {
                let feeds = self.gather(feeds);
                self.steps.push_back(Step::Evaluate(feeds));
                return Ok(());
            }
            if self.forks.iter().all(|fork| fork.branches.is_empty()) {
                return Ok(());
            }
            if !self.drop_parked() && !self.grow_to(self.limits.cells + 1) {
                bail!("the cache is too small for a request");
            }
        }
    }

    /// Takes in an evaluated batch. `next` is asked once for each of its readers.
    pub fn advance(&mut self, feeds: &[Feed], mut next: impl FnMut(Line) -> Next) {
        self.planned = false;
        for feed in feeds {
            let answers: Vec<(usize, Next)> = feed
                .readers
                .iter()
                .map(|&line| (line.sequence, next(line)))
                .collect();

            if let Some(index) = self.writing.iter().position(|lane| lane.slot == feed.slot) {
                let mut lane = self.writing.remove(index);
                lane.position += feed.tokens.len();
                self.output_cells[lane.line.sequence].used += feed.tokens.len();
                lane.written.extend(lane.feed.drain(..feed.tokens.len()));
                let rest = Next::Feed(std::mem::take(&mut lane.feed));
                self.go_on(
                    lane,
                    answers.into_iter().next().map_or(rest, |(_, next)| next),
                );
            } else if let Some(index) = self.growing.iter().position(|lane| lane.slot == feed.slot)
            {
                self.growing[index].position += feed.tokens.len();
                if self.growing[index].position == self.tree.nodes[self.growing[index].node].end {
                    let lane = self.growing.remove(index);
                    self.reach(lane, answers);
                }
            }
        }
    }

    fn hold(&mut self, node: usize) {
        self.holders[node] += 1;
        if self.holders[node] == 1 {
            let Node {
                start, end, parent, ..
            } = self.tree.nodes[node];
            self.claimed.cells += end - start;
            parent.inspect(|&parent| self.hold(parent));
        }
    }

    fn let_go(&mut self, node: usize) {
        self.holders[node] -= 1;
        if self.holders[node] == 0 {
            let Node {
                start, end, parent, ..
            } = self.tree.nodes[node];
            self.claimed.cells -= end - start;
            parent.inspect(|&parent| self.let_go(parent));
        }
    }

    /// A free slot, made a copy of `from` if there is one.
    fn copy(&mut self, from: Option<Slot>) -> Slot {
        let to = self.free.pop_first().expect("a slot was claimed");
        self.steps.extend(from.map(|from| Step::Fork { from, to }));
        to
    }

    fn release(&mut self, slot: Slot) {
        self.steps.push_back(Step::Truncate { slot, length: 0 });
        self.free.insert(slot);
    }

    /// A slot has evaluated its node, and the node's replies have read the logits.
    fn reach(&mut self, lane: Growing, answers: Vec<(usize, Next)>) {
        let Growing {
            slot,
            node,
            settled,
            ..
        } = lane;

        if settled {
            let last = answers.len() - 1;
            for (index, (sequence, next)) in answers.into_iter().enumerate() {
                let own = if index == last {
                    slot
                } else {
                    self.copy(Some(slot))
                };
                self.start(sequence, own, node, next);
            }
            self.let_go(node);
        } else {
            self.claimed.lanes -= 1;
            let replies = answers
                .into_iter()
                .map(|(sequence, next)| Branch::Reply(sequence, next));

            let branches = replies
                .chain(
                    self.tree.nodes[node]
                        .children
                        .iter()
                        .map(|&child| Branch::Edge(child)),
                )
                .collect();

            self.forks.push(Fork {
                at: Some((slot, node)),
                branches,
            });
        }
    }

    fn start(&mut self, sequence: usize, slot: Slot, node: usize, next: Next) {
        self.hold(node);
        let line = Line {
            sequence,
            side: false,
        };
        let position = self.tree.nodes[node].end;

        self.go_on(
            Writing {
                line,
                slot,
                node,
                position,
                feed: Vec::new(),
                side: None,
                written: Vec::new(),
            },
            next,
        );
    }

    fn go_on(&mut self, mut lane: Writing, next: Next) {
        (lane.feed, lane.side) = match next {
            Next::Feed(feed) => (feed, None),
            Next::Split { main, side } => (main, Some(side)),
            Next::Done => return self.finish(lane),
        };
        self.writing.push(lane);
    }

    fn finish(&mut self, lane: Writing) {
        let sequence = &self.sequences[lane.line.sequence];
        // One with no output may be a fork that llama.cpp has not copied yet.
        let keeps = self.limits.keeps_cache_of(sequence) && !lane.written.is_empty();
        match sequence.dialogue.filter(|_| keeps) {
            Some(dialogue) => self.parked.push(Parked {
                dialogue,
                slot: lane.slot,
                tokens: [sequence.tokens.as_slice(), &lane.written].concat(),
            }),
            None => self.release(lane.slot),
        }

        self.give_back_claim(&lane);
    }

    /// Takes back what a line held, once it is no longer among those that are writing.
    fn give_back_claim(&mut self, lane: &Writing) {
        let sequence = lane.line.sequence;
        if lane.line.side {
            self.output_cells[sequence].used -= lane.written.len();
        }

        if self
            .writing
            .iter()
            .all(|other| other.line.sequence != sequence)
        {
            let claim = self.claim_of(&[sequence]);
            self.claimed = Claim {
                lanes: self.claimed.lanes - 1,
                slots: self.claimed.slots - claim.slots,
                cells: self.claimed.cells - claim.cells,
            };
            self.let_go(lane.node);
        }
    }

    fn start_side_branches(&mut self) {
        for index in 0..self.writing.len() {
            let Writing {
                line,
                slot,
                node,
                position,
                ..
            } = self.writing[index];
            let line = Line { side: true, ..line };
            let vacant = self.writing[index].side.is_some()
                && self.writing.iter().all(|lane| lane.line != line);

            if let Some(feed) = self.writing[index].side.take_if(|_| vacant) {
                let slot = self.copy(Some(slot));
                self.writing.push(Writing {
                    line,
                    slot,
                    node,
                    position,
                    feed,
                    side: None,
                    written: Vec::new(),
                });
            }
        }
    }
}
