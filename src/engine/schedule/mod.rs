//! Decides what to evaluate next. It knows tokens and slots, and never touches a model.
//!
//! The prefix tree is walked depth first. A slot that has reached a fork waits there while copies of
//! it go down the branches, so a sequence only ever grows, which every kind of cache allows.

mod admit;
mod batch;
mod gather;
mod pause;
mod room;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Result, bail};

use crate::record::{CacheLayout, Token};
pub use batch::{Batching, Feed};
use tree::Node;
pub use tree::{Tree, Visit};

pub type Slot = u32;

#[derive(Clone, Debug)]
pub struct Job {
    pub tokens: Vec<Token>,
    /// The most cells that its output can take, a side branch included.
    pub room: usize,
    /// A guess at the cells that it will take; at most `room`.
    pub expected: usize,
    /// It may split off a side branch, one at a time.
    pub splits: bool,
    pub dialogue: Option<u64>,
}

impl Job {
    /// The room in which its reply will most likely end.
    pub fn planned_room(&self) -> usize {
        (self.expected + self.expected / 3).min(self.room)
    }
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
    /// Moves all that the cache holds into one with this many cells.
    Grow {
        cells: usize,
    },
    /// The line has outgrown the cache, and is left for another scheduler to finish.
    SetAside {
        line: Line,
        /// A side branch that was waiting to fork from it goes too.
        with_waiting_side: bool,
    },
    /// To be followed by [`Scheduler::advance`].
    Evaluate(Vec<Feed>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub parallel: usize,
    pub slots: usize,
    /// Those of the slots that stay free, to move sequences through.
    pub spare_slots: usize,
    pub layout: CacheLayout,
    /// Cells in each separate cache, or in the unified one, where shared cells count once.
    pub cells: usize,
    /// What `cells` may grow to.
    pub most_cells: usize,
    /// The most cells that a reply is given before it has begun.
    pub first_room: usize,
    pub batch: usize,
    pub batching: Batching,
    /// Different prompts share only multiples of this many tokens; with None, nothing is shared.
    pub grain: Option<usize>,
    /// The cache can drop a tail.
    pub rewinds: bool,
}

impl Limits {
    /// A kept cache was made in other batches than a fresh prompt would be, so it is not exact.
    fn keeps_cache_of(&self, job: &Job) -> bool {
        let is_exact = matches!(self.batching, Batching::Exact { .. });
        job.dialogue.is_some() && !job.splits && self.grain.is_some() && !is_exact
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

#[derive(Clone, Copy)]
struct OutputCells {
    claimed: usize,
    used: usize,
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
    /// For each job, the cells that its output holds.
    output_cells: Vec<OutputCells>,
    steps: VecDeque<Step>,
    /// Whether `steps` reaches to the next batch, or to the end of the work.
    planned: bool,
    /// Every job is a turn whose cache can be kept, and none has been set aside.
    may_pause: bool,
    /// The batches since the last job started that were well short of full.
    thin_batches: usize,
    paused: bool,
}

impl<'a> Scheduler<'a> {
    /// `parked` is what the last scheduler on this cache left. A dialogue that has no job here has ended.
    pub fn new(jobs: &'a [Job], limits: Limits, parked: Vec<Parked>) -> Scheduler<'a> {
        let (parked, ended): (Vec<Parked>, Vec<Parked>) =
            parked.into_iter().partition(|kept| jobs.iter().any(|job| job.dialogue == Some(kept.dialogue)));
        let returns = |&job: &usize| parked.iter().any(|kept| Some(kept.dialogue) == jobs[job].dialogue);
        let (returning, fresh): (Vec<usize>, Vec<usize>) = (0..jobs.len()).partition(returns);
        let mut tree = Tree::new(jobs, fresh, limits.grain);
        for job in returning.into_iter().rev() {
            tree.roots.insert(0, tree.nodes.len());
            tree.nodes.push(Node::alone(job, &jobs[job]));
        }
        let mut scheduler = Scheduler {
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
            output_cells: jobs
                .iter()
                .map(|job| OutputCells { claimed: job.planned_room().min(limits.first_room), used: 0 })
                .collect(),
            planned: false,
            may_pause: jobs.iter().all(|job| limits.keeps_cache_of(job)),
            thin_batches: 0,
            paused: false,
            steps: ended.iter().map(|kept| Step::Truncate { slot: kept.slot, length: 0 }).collect(),
        };
        scheduler.grow_for_prompts();
        scheduler
    }

    pub fn into_parked(self) -> Vec<Parked> {
        self.parked
    }

    /// None when every job is done, set aside or paused.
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
            let answers: Vec<(usize, Next)> = feed.readers.iter().map(|&line| (line.job, next(line))).collect();
            if let Some(index) = self.writing.iter().position(|lane| lane.slot == feed.slot) {
                let mut lane = self.writing.remove(index);
                lane.position += feed.tokens.len();
                self.output_cells[lane.line.job].used += feed.tokens.len();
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
        // One with no output may be a fork that llama.cpp has not copied yet.
        let keeps = self.limits.keeps_cache_of(job) && !lane.written.is_empty();
        match job.dialogue.filter(|_| keeps) {
            Some(dialogue) => self.parked.push(Parked {
                dialogue,
                slot: lane.slot,
                tokens: [job.tokens.as_slice(), &lane.written].concat(),
            }),
            None => self.release(lane.slot),
        }
        self.give_back_claim(&lane);
    }

    /// Takes back what a line held, once it is no longer among those that are writing.
    fn give_back_claim(&mut self, lane: &Writing) {
        let job = lane.line.job;
        if lane.line.side {
            self.output_cells[job].used -= lane.written.len();
        }
        if self.writing.iter().all(|other| other.line.job != job) {
            let claim = self.claim_of(&[job]);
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
