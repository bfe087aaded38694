//! A backtracking matcher that pays for every step.

use std::ops::Range;

use super::{
    Regex,
    parse::{Anchor, is_word},
    program::{Instruction, Program},
};
use crate::lisp::{
    error::{Outcome, refuse},
    limits::{REGEX_INPUT_BYTES, REGEX_STEPS},
    machine::Machine,
};

pub struct Groups<'a> {
    pub span: Range<usize>,
    /// The whole match, and then each group that took part.
    pub texts: Vec<Option<&'a str>>,
}

enum Undo {
    Retry { address: usize, position: usize },
    Restore { register: usize, old: Option<usize> },
}

struct Matcher<'a> {
    program: &'a Program,
    text: &'a str,
    registers: Vec<Option<usize>>,
    trail: Vec<Undo>,
    steps: u64,
}

impl Regex {
    /// The first match at or after `from`. With `whole`, only one that covers the text.
    pub fn find<'a>(
        &self,
        machine: &mut Machine,
        text: &'a str,
        from: usize,
        whole: bool,
    ) -> Outcome<Option<Groups<'a>>> {
        if text.len() > REGEX_INPUT_BYTES {
            return refuse(
                "limit",
                format!("a pattern can search {REGEX_INPUT_BYTES} bytes; split the text first"),
            );
        }

        let program = &self.program;
        machine.work(4 + program.registers)?;
        let mut matcher = Matcher {
            program,
            text,
            registers: vec![None; program.registers],
            trail: Vec::new(),
            steps: 0,
        };

        let last = if whole { 0 } else { text.len() };
        for start in (from..=last).filter(|start| text.is_char_boundary(*start)) {
            matcher.steps = 0;
            let end = matcher.run(0, start, whole.then_some(text.len()));
            machine.spend(matcher.steps)?;
            if matcher.steps > REGEX_STEPS {
                return refuse(
                    "limit",
                    "the pattern backtracks too much; avoid a repeat within a repeat",
                );
            }

            if let Some(end) = end {
                let groups = (1..program.groups).map(|group| text.get(matcher.group(group)?));
                let texts = [text.get(start..end)].into_iter().chain(groups).collect();
                return Ok(Some(Groups {
                    span: start..end,
                    texts,
                }));
            }
        }

        Ok(None)
    }

    pub fn for_each<'a>(
        &self,
        machine: &mut Machine,
        text: &'a str,
        mut visit: impl FnMut(&mut Machine, Groups<'a>) -> Outcome<()>,
    ) -> Outcome<()> {
        let mut from = 0;
        while let Some(groups) = self.find(machine, text, from, false)? {
            from = groups.span.end + usize::from(groups.span.is_empty());
            visit(machine, groups)?;
        }
        Ok(())
    }
}

impl Matcher<'_> {
    fn register(&self, register: usize) -> Option<usize> {
        *self.registers.get(register)?
    }

    fn group(&self, group: usize) -> Option<Range<usize>> {
        Some(self.register(2 * group)?..self.register(2 * group + 1)?)
    }

    /// Where the match ends, which must be `end` if that is given. `None` also once the steps have run out.
    fn run(
        &mut self,
        mut address: usize,
        mut position: usize,
        end: Option<usize>,
    ) -> Option<usize> {
        let floor = self.trail.len();
        while self.steps <= REGEX_STEPS {
            self.steps += 1;
            let instruction = self.program.instructions.get(address)?;
            if matches!(instruction, Instruction::Accept) && end.is_none_or(|end| end == position) {
                // A look-around is not retried, but its groups must still be undone if what follows it fails.
                let undone = self.trail.split_off(floor);
                self.steps += undone.len() as u64 / 8;
                self.trail.extend(
                    undone
                        .into_iter()
                        .filter(|undo| matches!(undo, Undo::Restore { .. })),
                );
                return Some(position);
            }

            (address, position) = self
                .step(instruction, address, position)
                .or_else(|| self.backtrack(floor))?;
        }

        None
    }

    fn backtrack(&mut self, floor: usize) -> Option<(usize, usize)> {
        while self.trail.len() > floor {
            match self.trail.pop()? {
                Undo::Retry { address, position } => return Some((address, position)),
                Undo::Restore { register, old } => *self.registers.get_mut(register)? = old,
            }
        }
        None
    }

    fn step(
        &mut self,
        instruction: &Instruction,
        address: usize,
        position: usize,
    ) -> Option<(usize, usize)> {
        let text = self.text;
        let (before, after) = text.split_at_checked(position)?;
        let next = address + 1;
        match *instruction {
            Instruction::Accept => None,
            Instruction::Class(ref class) => {
                self.steps += class.cost();
                after
                    .chars()
                    .next()
                    .filter(|c| class.contains(*c))
                    .map(|c| (next, position + c.len_utf8()))
            }
            Instruction::Anchor(anchor) => holds(anchor, before, after).then_some((next, position)),
            Instruction::Reference(group) => {
                let earlier = text.get(self.group(group)?)?;
                self.steps += earlier.len() as u64 / 64;
                after
                    .starts_with(earlier)
                    .then_some((next, position + earlier.len()))
            }
            Instruction::Save(register) => {
                let old = self.registers.get_mut(register)?.replace(position);
                self.trail.push(Undo::Restore { register, old });
                Some((next, position))
            }
            Instruction::Fork(first, second) => {
                self.trail.push(Undo::Retry {
                    address: second,
                    position,
                });
                Some((first, position))
            }
            Instruction::Jump(target) => Some((target, position)),
            Instruction::Again { register, start } => Some((
                if self.register(register) == Some(position) {
                    next
                } else {
                    start
                },
                position,
            )),
            Instruction::Look {
                behind,
                negated,
                next: beyond,
            } => {
                let found = if behind {
                    self.behind(next, position)
                } else {
                    self.run(next, position, None).is_some()
                };
                (found != negated).then_some((beyond, position))
            }
        }
    }

    /// A look-behind has no endless repeat in Java, so it spans no more characters than it has instructions.
    fn behind(&mut self, address: usize, position: usize) -> bool {
        let text = self.text;
        let reach = self.program.instructions.len().max(64);
        let mut starts = (0..=position)
            .rev()
            .filter(|start| text.is_char_boundary(*start))
            .take(reach);

        starts.any(|start| {
            self.steps > REGEX_STEPS || self.run(address, start, Some(position)).is_some()
        })
    }
}

fn holds(anchor: Anchor, before: &str, after: &str) -> bool {
    match anchor {
        Anchor::Start => before.is_empty(),
        Anchor::End => after.is_empty(),
        Anchor::LastLineEnd => after.is_empty() || after == "\n",
        Anchor::LineStart => before.is_empty() || before.ends_with('\n'),
        Anchor::LineEnd => after.is_empty() || after.starts_with('\n'),
        Anchor::Boundary(wanted) => {
            (before.ends_with(is_word) != after.starts_with(is_word)) == wanted
        }
    }
}
