//! Decides what to evaluate next. It knows tokens and slots, and never touches a model.
//!
//! The prefix tree is walked depth first. A slot that has reached a fork waits there while copies of
//! it go down the branches, so a cache only ever grows, which every kind of cache allows.

mod batch;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Result, bail};

use crate::record::Token;
pub use batch::{Batching, Feed};
use tree::Node;
pub use tree::Tree;

pub type Slot = u32;

pub struct Job {
    pub tokens: Vec<Token>,
    /// The most cells that its output takes, a side branch included.
    pub room: usize,
    /// It may split off a side branch, one at a time.
    pub splits: bool,
    pub dialogue: Option<u64>,
}

/// The main sequence of a job, or its side branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub job: usize,
    pub side: bool,
}

/// What a line does after reading logits.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Feed(Vec<Token>),
    Split { main: Vec<Token>, side: Vec<Token> },
    Done,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Fork {
        from: Slot,
        to: Slot,
    },
    /// Keeps the first `length` tokens; 0 frees the slot.
    Truncate {
        slot: Slot,
        length: usize,
    },
    /// To be followed by [`Scheduler::advance`].
    Evaluate(Vec<Feed>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub parallel: usize,
    pub slots: usize,
    /// Cells in all slots together, shared ones counted once.
    pub cells: usize,
    pub batch: usize,
    pub batching: Batching,
    pub reuse: bool,
    /// The cache can drop a tail.
    pub rewinds: bool,
}

impl Limits {
    pub fn grain(&self) -> Option<usize> {
        self.reuse.then_some(if let Batching::Exact { grain } = self.batching { grain } else { 1 })
    }
}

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

enum Branch {
    Edge(usize),
    /// A job that has read its prompt's logits.
    Taker(usize, Next),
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
    /// It is a leaf whose takers all have their room, so the walk need not wait for it.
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
    jobs: &'a [Job],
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
    steps: VecDeque<Step>,
}

impl<'a> Scheduler<'a> {
    /// `parked` is what the last scheduler on this cache left. A dialogue that has no job here has ended.
    pub fn new(jobs: &'a [Job], limits: Limits, parked: Vec<Parked>) -> Scheduler<'a> {
        let (parked, ended): (Vec<Parked>, Vec<Parked>) =
            parked.into_iter().partition(|kept| jobs.iter().any(|job| job.dialogue == Some(kept.dialogue)));
        let returns = |&job: &usize| parked.iter().any(|kept| Some(kept.dialogue) == jobs[job].dialogue);
        let (returning, fresh): (Vec<usize>, Vec<usize>) = (0..jobs.len()).partition(returns);
        let mut tree = Tree::new(jobs, fresh, limits.grain());
        for job in returning.into_iter().rev() {
            tree.roots.insert(0, tree.nodes.len());
            tree.nodes.push(Node::alone(job, jobs[job].tokens.len()));
        }
        Scheduler {
            jobs,
            limits,
            holders: vec![0; tree.nodes.len()],
            forks: vec![Fork { at: None, branches: tree.roots.iter().map(|&root| Branch::Edge(root)).collect() }],
            tree,
            growing: Vec::new(),
            writing: Vec::new(),
            free: (0..limits.slots as Slot).filter(|&slot| parked.iter().all(|kept| kept.slot != slot)).collect(),
            parked,
            claimed: Claim::default(),
            steps: ended.iter().map(|kept| Step::Truncate { slot: kept.slot, length: 0 }).collect(),
        }
    }

    pub fn prompt_tokens(&self) -> usize {
        self.tree.size()
    }

    pub fn into_parked(self) -> Vec<Parked> {
        self.parked
    }

    /// None when every job is done.
    pub fn next_step(&mut self) -> Result<Option<Step>> {
        while self.steps.is_empty() {
            while self.admit() {}
            self.start_side_branches();
            let feeds = self.next_batch();
            if !feeds.is_empty() {
                self.steps.push_back(Step::Evaluate(feeds));
            } else if self.forks.iter().all(|fork| fork.branches.is_empty()) {
                break;
            } else if let Some(kept) = self.parked.pop() {
                self.release(kept.slot);
            } else {
                bail!("the cache is too small for a request");
            }
        }
        Ok(self.steps.pop_front())
    }

    /// Takes in an evaluated batch. `next` is asked once for each of its readers.
    pub fn advance(&mut self, feeds: &[Feed], mut next: impl FnMut(Line) -> Next) {
        for feed in feeds {
            let answers: Vec<(usize, Next)> = feed.readers.iter().map(|&line| (line.job, next(line))).collect();
            if let Some(index) = self.writing.iter().position(|lane| lane.slot == feed.slot) {
                let mut lane = self.writing.remove(index);
                lane.position += feed.tokens.len();
                lane.written.extend(lane.feed.drain(..feed.tokens.len()));
                let rest = Next::Feed(std::mem::take(&mut lane.feed));
                self.go_on(lane, answers.into_iter().next().map_or(rest, |(_, next)| next));
            } else if let Some(index) = self.growing.iter().position(|lane| lane.slot == feed.slot) {
                self.growing[index].position += feed.tokens.len();
                if self.growing[index].position == self.tree.nodes[self.growing[index].node].end {
                    let lane = self.growing.remove(index);
                    self.reach(lane, answers);
                }
            }
        }
    }

    fn claim_of(&self, jobs: &[usize]) -> Claim {
        let slots = jobs.iter().map(|&job| 1 + usize::from(self.jobs[job].splits)).sum();
        Claim { lanes: jobs.len(), slots, cells: jobs.iter().map(|&job| self.jobs[job].room).sum() }
    }

    /// Takes a claim if there is room for it, and for `cells` more, once `spared` is given up.
    fn try_claim(&mut self, claim: Claim, cells: usize, spared: Claim) -> bool {
        let parked: usize = self.parked.iter().map(|kept| kept.tokens.len()).sum();
        let fits = self.claimed.lanes + claim.lanes <= self.limits.parallel
            && self.claimed.slots + self.parked.len() + claim.slots <= self.limits.slots + spared.slots
            && self.claimed.cells + parked + claim.cells + cells <= self.limits.cells + spared.cells;
        if fits {
            self.claimed = Claim {
                lanes: self.claimed.lanes + claim.lanes,
                slots: self.claimed.slots + claim.slots,
                cells: self.claimed.cells + claim.cells,
            };
        }
        fits
    }

    fn hold(&mut self, node: usize) {
        self.holders[node] += 1;
        if self.holders[node] == 1 {
            let Node { start, end, parent, .. } = self.tree.nodes[node];
            self.claimed.cells += end - start;
            parent.inspect(|&parent| self.hold(parent));
        }
    }

    fn let_go(&mut self, node: usize) {
        self.holders[node] -= 1;
        if self.holders[node] == 0 {
            let Node { start, end, parent, .. } = self.tree.nodes[node];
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

    /// Starts the next branch of the deepest fork, if there is room.
    fn admit(&mut self) -> bool {
        let Some(fork) = self.forks.last().filter(|_| self.growing.iter().all(|lane| lane.settled)) else {
            return false;
        };
        let at = fork.at;
        // The last branch takes over the fork's own slot.
        let inherited = at.filter(|_| fork.branches.len() == 1);
        let mut spared = Claim { slots: usize::from(inherited.is_some()), ..Claim::default() };
        let (mut settled, mut kept) = (true, None);
        let admitted = match fork.branches.front() {
            None => false,
            Some(&Branch::Taker(job, _)) => self.try_claim(self.claim_of(&[job]), 0, spared),
            Some(&Branch::Edge(node)) => {
                let node = &self.tree.nodes[node];
                let (cells, whole, leaf) =
                    (node.end - node.start, self.claim_of(&node.takers), node.children.is_empty());
                if at.is_none() && leaf {
                    kept = self.parked.iter().position(|kept| Some(kept.dialogue) == self.jobs[node.job].dialogue);
                    spared = kept.map_or(spared, |index| Claim {
                        lanes: 0,
                        slots: 1,
                        cells: self.parked[index].tokens.len(),
                    });
                }
                settled = leaf && self.try_claim(whole, cells, spared);
                settled
                    || (!(leaf && whole.lanes == 1)
                        && self.try_claim(Claim { lanes: 1, slots: 1, cells: 0 }, cells, spared))
            }
        };
        let Some(branch) = self.forks.last_mut().filter(|_| admitted).and_then(|fork| fork.branches.pop_front()) else {
            return false;
        };
        let kept = kept.map(|index| self.parked.remove(index));
        let slot = match (inherited, &kept) {
            (Some((slot, _)), _) | (_, &Some(Parked { slot, .. })) => slot,
            _ => self.copy(at.map(|(slot, _)| slot)),
        };
        match (branch, at) {
            (Branch::Edge(node), _) => {
                self.hold(node);
                let position =
                    kept.map_or(self.tree.nodes[node].start, |kept| self.rewind(&kept, self.tree.nodes[node].job));
                self.growing.push(Growing { slot, node, position, settled });
            }
            (Branch::Taker(job, next), Some((_, node))) => self.start(job, slot, node, next),
            (Branch::Taker(..), None) => unreachable!("no prompt ends at the root"),
        }
        if let Some((_, node)) = inherited {
            self.forks.pop();
            self.claimed.slots -= 1;
            self.let_go(node);
        }
        true
    }

    /// Cuts a dialogue's cache back to what its next turn starts with, and gives that length.
    fn rewind(&mut self, kept: &Parked, job: usize) -> usize {
        let prompt = &self.jobs[job].tokens;
        // The last token is evaluated in any case, for its logits.
        let common = tree::common_length(&kept.tokens, &prompt[..prompt.len() - 1]);
        let length = if self.limits.rewinds || common == kept.tokens.len() { common } else { 0 };
        if length < kept.tokens.len() {
            self.steps.push_back(Step::Truncate { slot: kept.slot, length });
        }
        length
    }

    /// A slot has evaluated its node, and the node's takers have read the logits.
    fn reach(&mut self, lane: Growing, answers: Vec<(usize, Next)>) {
        let Growing { slot, node, settled, .. } = lane;
        if settled {
            let last = answers.len() - 1;
            for (index, (job, next)) in answers.into_iter().enumerate() {
                let own = if index == last { slot } else { self.copy(Some(slot)) };
                self.start(job, own, node, next);
            }
            self.let_go(node);
        } else {
            self.claimed.lanes -= 1;
            let takers = answers.into_iter().map(|(job, next)| Branch::Taker(job, next));
            let branches =
                takers.chain(self.tree.nodes[node].children.iter().map(|&child| Branch::Edge(child))).collect();
            self.forks.push(Fork { at: Some((slot, node)), branches });
        }
    }

    fn start(&mut self, job: usize, slot: Slot, node: usize, next: Next) {
        self.hold(node);
        let (line, position) = (Line { job, side: false }, self.tree.nodes[node].end);
        self.go_on(Writing { line, slot, node, position, feed: Vec::new(), side: None, written: Vec::new() }, next);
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
        let job = &self.jobs[lane.line.job];
        // A kept cache was made in other batches than a fresh prompt would be, so it is not exact.
        match job.dialogue.filter(|_| !job.splits && self.limits.grain() == Some(1)) {
            Some(dialogue) => self.parked.push(Parked {
                dialogue,
                slot: lane.slot,
                tokens: [job.tokens.as_slice(), &lane.written].concat(),
            }),
            None => self.release(lane.slot),
        }
        if self.writing.iter().all(|other| other.line.job != lane.line.job) {
            let claim = self.claim_of(&[lane.line.job]);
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
            let Writing { line, slot, node, position, .. } = self.writing[index];
            let line = Line { side: true, ..line };
            let vacant = self.writing[index].side.is_some() && self.writing.iter().all(|lane| lane.line != line);
            if let Some(feed) = self.writing[index].side.take_if(|_| vacant) {
                let slot = self.copy(Some(slot));
                self.writing.push(Writing { line, slot, node, position, feed, side: None, written: Vec::new() });
            }
        }
    }
}
