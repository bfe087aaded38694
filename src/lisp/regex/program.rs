//! Turns a pattern's tree into instructions for the matcher.

use std::sync::Arc;

use super::parse::{Anchor, Class, Node};
use crate::lisp::limits::PATTERN_INSTRUCTIONS;

pub enum Instruction {
    Class(Arc<Class>),
    Anchor(Anchor),
    Reference(usize),
    /// Notes the position in a register.
    Save(usize),
    /// Tries the first address, and then the second.
    Fork(usize, usize),
    Jump(usize),
    /// Goes round again unless nothing was matched since the register was saved.
    Again {
        register: usize,
        start: usize,
    },
    /// Its own instructions follow it, up to `next`.
    Look {
        behind: bool,
        negated: bool,
        next: usize,
    },
    Accept,
}

pub struct Program {
    pub instructions: Vec<Instruction>,
    pub groups: usize,
    /// Two for each group, and then one for each endless repeat.
    pub registers: usize,
    /// The nodes visited, with counted repeats written out.
    pub work: usize,
}

impl Program {
    pub fn new(node: &Node, groups: usize) -> Option<Self> {
        let mut program = Self {
            instructions: Vec::new(),
            groups,
            registers: 2 * groups,
            work: 0,
        };

        program.emit(node)?;
        program.instructions.push(Instruction::Accept);
        Some(program)
    }

    fn here(&self) -> usize {
        self.instructions.len()
    }

    /// Leaves room for an instruction whose address is not yet known.
    fn gap(&mut self) -> usize {
        self.instructions.push(Instruction::Accept);
        self.here() - 1
    }

    fn fill(&mut self, gap: usize, instruction: Instruction) -> Option<()> {
        self.instructions
            .get_mut(gap)
            .map(|slot| *slot = instruction)
    }

    fn emit(&mut self, node: &Node) -> Option<()> {
        self.work += 1;
        if self.work > PATTERN_INSTRUCTIONS {
            return None;
        }

        match node {
            Node::Class(class) => self.instructions.push(Instruction::Class(class.clone())),
            Node::Anchor(anchor) => self.instructions.push(Instruction::Anchor(*anchor)),
            Node::Reference(group) => self.instructions.push(Instruction::Reference(*group)),
            Node::Sequence(nodes) => nodes.iter().try_for_each(|node| self.emit(node))?,
            Node::Group(group, node) => {
                self.instructions.push(Instruction::Save(2 * group));
                self.emit(node)?;
                self.instructions.push(Instruction::Save(2 * group + 1));
            }
            Node::Look {
                behind,
                negated,
                node,
            } => {
                let gap = self.gap();
                self.emit(node)?;
                self.instructions.push(Instruction::Accept);
                self.fill(
                    gap,
                    Instruction::Look {
                        behind: *behind,
                        negated: *negated,
                        next: self.here(),
                    },
                )?;
            }
            Node::Either(first, second) => {
                let fork = self.gap();
                self.emit(first)?;
                let jump = self.gap();
                self.emit(second)?;
                self.fill(fork, Instruction::Fork(fork + 1, jump + 1))?;
                self.fill(jump, Instruction::Jump(self.here()))?;
            }
            Node::Repeat {
                node,
                least,
                most,
                greedy,
            } => self.repeat(node, *least, *most, *greedy)?,
        }

        Some(())
    }

    fn repeat(
        &mut self,
        node: &Node,
        least: usize,
        most: Option<usize>,
        greedy: bool,
    ) -> Option<()> {
        (0..least).try_for_each(|_| self.emit(node))?;
        let mut forks = Vec::new();
        if let Some(most) = most {
            for _ in least..most {
                forks.push(self.gap());
                self.emit(node)?;
            }
        } else {
            let start = self.gap();
            let register = self.registers;
            self.registers += 1;
            forks.push(start);
            self.instructions.push(Instruction::Save(register));
            self.emit(node)?;
            self.instructions
                .push(Instruction::Again { register, start });
        }

        let end = self.here();
        forks.into_iter().try_for_each(|at| {
            self.fill(
                at,
                if greedy {
                    Instruction::Fork(at + 1, end)
                } else {
                    Instruction::Fork(end, at + 1)
                },
            )
        })
    }
}
