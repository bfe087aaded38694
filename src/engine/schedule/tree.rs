//! Arranges prompts as a prefix tree.

use std::cmp::Reverse;

use super::sequence::Sequence;

pub struct Node {
    /// The first sequence below this node. Its prompt spells the node, and it pays for it.
    pub sequence: usize,
    /// The prompt positions that this node adds to its parent.
    pub start: usize,
    pub end: usize,
    pub parent: Option<usize>,
    /// Those with the longest expected reply come first, so that no long one is left to run alone. Among
    /// equals small subtrees come first: the last takes over the parent's slot, so few slots wait at once.
    pub children: Vec<usize>,
    /// The sequences whose prompts end here.
    pub replies: Vec<usize>,
    sequences_below: usize,
    longest: usize,
    /// The longest reply that is expected below it.
    expected: usize,
    /// The slots needed to visit the subtree with one sequence at a time.
    slots: usize,
}

impl Node {
    /// A prompt that shares nothing.
    pub fn alone(index: usize, sequence: &Sequence) -> Node {
        let length = sequence.tokens.len();
        Node {
            sequence: index,
            start: 0,
            end: length,
            parent: None,
            children: Vec::new(),
            replies: vec![index],
            sequences_below: 1,
            longest: length,
            expected: sequence.expected,
            slots: 1,
        }
    }
}

#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    pub roots: Vec<usize>,
}

pub fn common_length<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl Tree {
    /// Different prompts share only multiples of `grain` tokens; with None, nothing is shared.
    pub fn new(sequences: &[Sequence], mut members: Vec<usize>, grain: Option<usize>) -> Tree {
        if grain.is_some() {
            members.sort_by_key(|&sequence| &sequences[sequence].tokens);
        }

        let shared = |pair: &[usize]| {
            let a = &sequences[pair[0]].tokens;
            let b = &sequences[pair[1]].tokens;
            grain.map_or(0, |grain| {
                if a == b {
                    a.len()
                } else {
                    common_length(a, b) / grain * grain
                }
            })
        };

        let overlaps: Vec<usize> = members.windows(2).map(shared).collect();
        let mut tree = Tree::default();
        tree.roots = tree.branch(sequences, &members, &overlaps, 0).0;
        tree.roots.sort_by_key(|&root| {
            (
                Reverse(tree.nodes[root].expected),
                tree.nodes[root].sequence,
            )
        });

        tree
    }

    /// The children and the replies at a point where all `members` have `depth` tokens in common.
    /// `overlaps[i]` is what members `i` and `i + 1` share.
    fn branch(
        &mut self,
        sequences: &[Sequence],
        members: &[usize],
        overlaps: &[usize],
        depth: usize,
    ) -> (Vec<usize>, Vec<usize>) {
        let mut children = Vec::new();
        let mut replies = Vec::new();
        let mut first = 0;
        for last in
            (0..members.len()).filter(|&at| overlaps.get(at).is_none_or(|&shared| shared == depth))
        {
            let group = &members[first..=last];
            let inner = &overlaps[first..last];
            first = last + 1;

            let end = inner
                .iter()
                .copied()
                .min()
                .unwrap_or(sequences[group[0]].tokens.len());
            if end == depth {
                replies.push(group[0]);
                continue;
            }

            let (below, ending) = self.branch(sequences, group, inner, end);
            let id = self.nodes.len();
            let mut slots = if ending.len() + below.len() > 1 { 2 } else { 1 };
            for (index, &child) in below.iter().enumerate() {
                self.nodes[child].parent = Some(id);
                slots = slots.max(self.nodes[child].slots + usize::from(index + 1 < below.len()));
            }

            self.nodes.push(Node {
                sequence: group.iter().copied().min().unwrap_or_default(),
                start: depth,
                end,
                parent: None,
                children: below,
                replies: ending,
                sequences_below: group.len(),
                longest: group
                    .iter()
                    .map(|&sequence| sequences[sequence].tokens.len())
                    .max()
                    .unwrap_or_default(),
                expected: group
                    .iter()
                    .map(|&sequence| sequences[sequence].expected)
                    .max()
                    .unwrap_or_default(),
                slots,
            });

            children.push(id);
        }

        children.sort_by_key(|&child| {
            let node = &self.nodes[child];
            (Reverse(node.expected), node.sequences_below, node.longest)
        });
        replies.sort_by_key(|&sequence| Reverse(sequences[sequence].expected));
        (children, replies)
    }

    /// The tokens that must be evaluated.
    pub fn size(&self) -> usize {
        self.nodes.iter().map(|node| node.end - node.start).sum()
    }

    /// The most slots that wait at forks while others work.
    pub fn waiting_slots(&self) -> usize {
        self.roots
            .iter()
            .map(|&root| self.nodes[root].slots - 1)
            .max()
            .unwrap_or(0)
    }

    /// The sequences in the order in which they start, each with the prompt tokens that no earlier one has.
    pub fn walk(&self) -> Vec<Visit> {
        let mut visits = Vec::new();
        let mut ahead: Vec<usize> = self.roots.iter().rev().copied().collect();
        let mut new_tokens = 0;
        let mut new_nodes = 0;

        while let Some(node) = ahead.pop() {
            let node = &self.nodes[node];
            new_tokens += node.end - node.start;
            new_nodes += 1;
            for &sequence in &node.replies {
                visits.push(Visit {
                    sequence,
                    new_tokens,
                    new_nodes,
                });
                new_tokens = 0;
                new_nodes = 0;
            }

            ahead.extend(node.children.iter().rev());
        }
        visits
    }
}

/// A sequence's turn in the walk of a tree.
pub struct Visit {
    pub sequence: usize,
    pub new_tokens: usize,
    /// The nodes that those tokens are in. Each ends a batch.
    pub new_nodes: usize,
}
