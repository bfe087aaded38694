//! The state of a running program, and the charges for its work.

use std::{cmp::Ordering, sync::Arc};

use indexmap::IndexSet;

use super::{
    collections::Map,
    error::{Outcome, stop},
    limits::{EVAL_DEPTH, HEAP_BYTES, Lease, VALUE_DEPTH, VALUE_WEIGHT, held},
    order,
    print::{Style, print},
    value::Value,
    world::World,
};

/// What lasts from one turn to the next.
#[derive(Clone, Default)]
pub struct Memory {
    pub names: IndexSet<String>,
    /// By the index of their names. Shared, so that a parallel branch can be undone cheaply.
    pub values: Arc<Vec<Option<Value>>>,
    pub tasks: Map,
    /// Summaries by the id of the plan's step.
    pub steps_done: Map,
    /// The latest first.
    pub results: [Value; 3],
}

#[derive(Clone, Copy, Default)]
pub struct Turns {
    pub used: u32,
    /// `None` outside a dialogue.
    pub left: Option<u32>,
}

pub struct Machine {
    pub world: Arc<World>,
    pub memory: Memory,
    pub turns: Turns,
    pub printed: Vec<Value>,
    pub tool_calls: u32,
    steps_left: u64,
    depth: u32,
}

impl Machine {
    pub fn new(world: Arc<World>, memory: Memory, turns: Turns, steps: u64) -> Self {
        Self {
            world,
            memory,
            turns,
            printed: Vec::new(),
            tool_calls: 0,
            steps_left: steps,
            depth: 0,
        }
    }

    #[inline]
    pub fn spend(&mut self, steps: u64) -> Outcome<()> {
        match self.steps_left.checked_sub(steps) {
            Some(left) => {
                self.steps_left = left;
                Ok(())
            }
            None => stop(
                "limit",
                "the program takes too many steps; index rows with group-by or a set before a join",
            ),
        }
    }

    /// Checks that the heap has room for so many more bytes.
    #[inline]
    pub fn fit(&self, bytes: usize) -> Outcome<()> {
        if held().saturating_add(bytes) > HEAP_BYTES {
            return stop(
                "limit",
                "the program holds too much memory; filter or aggregate sooner",
            );
        }
        Ok(())
    }

    /// Charges for handling `count` items, and checks the heap.
    #[inline]
    pub fn work(&mut self, count: usize) -> Outcome<()> {
        self.spend(count as u64)?;
        self.fit(0)
    }

    /// Every new collection or function passes through here before a program can see it.
    #[inline]
    pub fn admit(&self, value: Value) -> Outcome {
        let size = value.size();
        if size.depth > VALUE_DEPTH || size.weight > VALUE_WEIGHT {
            return stop(
                "limit",
                "a value is too large or nests too deeply; keep it flat",
            );
        }

        self.fit(0)?;
        Ok(value)
    }

    #[inline]
    pub fn nested<T>(&mut self, run: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth >= EVAL_DEPTH {
            return stop(
                "limit",
                "the recursion is too deep; check its base case, or use reduce or loop",
            );
        }

        self.depth += 1;
        let outcome = run(self);
        self.depth -= 1;
        outcome
    }

    #[inline]
    pub fn equal(&mut self, a: &Value, b: &Value) -> Outcome<bool> {
        self.spend(a.cost().min(b.cost()))?;
        Ok(a == b && !a.is_nan())
    }

    pub fn compare(&mut self, a: &Value, b: &Value) -> Outcome<Ordering> {
        self.spend(1 + a.cost().min(b.cost()))?;
        // Equal maps may list their entries in different orders.
        Ok(if a.is_collection() && a == b {
            Ordering::Equal
        } else {
            order::compare(a, b)
        })
    }

    pub fn insert(&mut self, map: &mut Map, key: Value, value: Value) -> Outcome<()> {
        self.spend(4 + key.cost())?;
        map.insert(key, value);
        self.fit(0)
    }

    pub fn copy(&mut self, map: &Map) -> Outcome<Map> {
        self.work(4 + map.len() / 3)?;
        Ok(map.clone())
    }

    pub fn has(&mut self, set: &Map, member: &Value) -> Outcome<bool> {
        self.spend(1 + member.cost())?;
        Ok(set.contains_key(member))
    }

    /// What `get` finds, which is nothing in a value that is no collection.
    #[inline]
    pub fn lookup(&mut self, within: &Value, key: &Value) -> Outcome<Option<Value>> {
        self.spend(1 + key.cost())?;
        Ok(match (within, key) {
            (Value::Map(map), _) => map.find(key).map(|(_, value)| value.clone()),
            (Value::Set(set), _) => set.get_key_value(key).map(|(member, _)| member.clone()),
            (Value::Vector(_) | Value::Str(_), Value::Int(index)) => {
                let items = self.indexed(within)?;
                usize::try_from(*index)
                    .ok()
                    .and_then(|index| items.get(index))
                    .cloned()
            }
            _ => None,
        })
    }

    pub fn lookup_path(&mut self, within: &Value, path: &[Value]) -> Outcome<Option<Value>> {
        let mut found = within.clone();
        for key in path {
            let Some(inner) = self.lookup(&found, key)? else {
                return Ok(None);
            };
            found = inner;
        }

        Ok(Some(found))
    }
}

/// A string that is being built, and is paid for as it grows.
pub struct Buffer {
    text: String,
    lease: Lease,
}

impl Buffer {
    pub fn new() -> Self {
        Self {
            text: String::new(),
            lease: Lease::new(0),
        }
    }

    pub fn push(&mut self, machine: &mut Machine, part: &str) -> Outcome<()> {
        machine.spend(1 + part.len() as u64 / 16)?;
        machine.fit(part.len())?;
        self.lease.grow(part.len());
        self.text.push_str(part);
        Ok(())
    }

    pub fn print(&mut self, machine: &mut Machine, value: &Value, style: Style) -> Outcome<()> {
        if let (Value::Str(text), Style::Plain) = (value, style) {
            return self.push(machine, text);
        }

        // Text that is cut off here is still too long for the heap, so `push` refuses it.
        let room = HEAP_BYTES
            .saturating_sub(held())
            .min(machine.steps_left as usize);
        let (Ok(text) | Err(text)) = print(value, style, room.saturating_add(8));
        machine.work(2 + text.len())?;
        self.push(machine, &text)
    }

    pub fn finish(self) -> Value {
        self.text.as_str().into()
    }
}
