//! Runs one program after another, keeping the definitions of those that succeed.

use std::{collections::HashSet, mem, ptr, sync::Arc};

use super::{
    collections::{Items, Map},
    compile::compile,
    error::{Error, Outcome, Stop},
    limits::{HISTORY_BYTES, Lease, STEPS, STORED_BYTES, metered},
    machine::{Machine, Memory, Turns},
    print::{Style, print},
    reader::read,
    value::{Body, Function, Value},
    world::World,
};

/// Room for the deepest evaluation that the limits allow, in an unoptimized build. Pages are mapped only when used.
const STACK_BYTES: usize = 64 << 20;

pub enum End {
    Value(Value),
    Returned(Value),
    Failed(Value),
    Error(Error),
    /// The definitions outgrew their limit, and are rolled back.
    Overfull(Error),
}

pub struct Evaluation {
    pub end: End,
    pub printed: Vec<String>,
    pub tool_calls: u32,
    /// The definitions that the program made or changed.
    pub changed: Vec<(String, Value)>,
}

pub struct Interpreter {
    world: Arc<World>,
    pub memory: Memory,
    /// What each program may spend.
    pub steps: u64,
}

impl Interpreter {
    pub fn new(world: Arc<World>) -> Self {
        Self {
            world,
            memory: Memory::default(),
            steps: STEPS,
        }
    }

    pub fn run(&mut self, source: &str, turns: Turns) -> Evaluation {
        let mut machine = Machine::new(self.world.clone(), self.memory.clone(), turns, self.steps);
        let end = match stacker::grow(STACK_BYTES, || metered(|| execute(&mut machine, source)))
            .map_err(|stop| *stop)
        {
            Ok(_) if stored_bytes(&machine.memory) > STORED_BYTES => {
                let message = format!(
                    "the definitions hold more than {STORED_BYTES} bytes; keep less with def"
                );
                End::Overfull(Error::new("limit", message))
            }
            Ok(value) => End::Value(value),
            Err(Stop::Return(value)) => End::Returned(value),
            Err(Stop::Fail(value)) => End::Failed(value),
            Err(Stop::Error(error) | Stop::Argument(error)) => End::Error(error),
            Err(Stop::Recur(_)) => {
                End::Error(Error::new("bad_form", "recur must be inside a loop or fn"))
            }
        };

        let mut changed = Vec::new();
        let keeps = match &end {
            End::Value(value) => Some(value),
            End::Returned(value) if stored_bytes(&machine.memory) <= STORED_BYTES => Some(value),
            _ => None,
        };

        if let Some(value) = keeps {
            let before = mem::replace(&mut self.memory, machine.memory);
            changed = changes(&before, &self.memory);
            let [latest, second, _] = before.results;
            self.memory.results = [shortened(value), latest, second];
        }

        let printed = machine
            .printed
            .iter()
            .filter_map(Value::name)
            .map(String::from)
            .collect();

        Evaluation {
            end,
            printed,
            tool_calls: machine.tool_calls,
            changed,
        }
    }
}

fn execute(machine: &mut Machine, source: &str) -> Outcome {
    let Memory { names, values, .. } = &mut machine.memory;
    let defined = values
        .iter()
        .enumerate()
        .filter_map(|(index, value)| value.as_ref().map(|_| index))
        .collect();
    let program = compile(&read(source)?, &machine.world, names, defined)?;
    Arc::make_mut(values).resize(names.len(), None);

    let program = Function {
        body: Body::Lambda(Arc::new(program)),
        held: Items::default(),
    };
    machine.call(&Value::Function(Arc::new(program)), &[])
}

fn lease(value: &Value) -> Option<&Lease> {
    match value {
        Value::Big(big) => Some(&big.lease),
        Value::Str(text) | Value::Keyword(text) | Value::Var(text) => Some(&text.lease),
        Value::Vector(items) => Some(&items.lease),
        Value::Map(map) | Value::Set(map) => Some(&map.lease),
        Value::Function(function) => Some(&function.held.lease),
        Value::Regex(regex) => Some(&regex.lease),
        _ => None,
    }
}

/// Counts a shared part once, and leaves out the pack's own data.
fn stored_bytes(memory: &Memory) -> usize {
    let mut pending: Vec<&Value> = memory.values.iter().flatten().collect();
    pending.extend(
        [&memory.tasks, &memory.steps_done]
            .into_iter()
            .flat_map(|map| map.keys().chain(map.values())),
    );

    let mut seen = HashSet::new();
    let mut bytes = 0;
    while let Some(value) = pending.pop() {
        let Some(lease) =
            lease(value).filter(|lease| lease.bytes() > 0 && seen.insert(ptr::from_ref(*lease)))
        else {
            continue;
        };

        bytes += lease.bytes();
        match value {
            Value::Vector(items) => pending.extend(items.iter()),
            Value::Function(function) => pending.extend(function.held.iter()),
            Value::Map(map) | Value::Set(map) => pending.extend(map.keys().chain(map.values())),
            _ => {}
        }
    }

    bytes
}

/// Goes by identity, since comparing two large values is work that nothing would pay for.
fn changes(before: &Memory, after: &Memory) -> Vec<(String, Value)> {
    let same = |old: &Value, new: &Value| match (lease(old), lease(new)) {
        (Some(old), Some(new)) => ptr::eq(old, new),
        _ => old == new,
    };

    let change = |(index, (name, value)): (usize, (&String, &Option<Value>))| match (
        before.values.get(index),
        value,
    ) {
        (Some(Some(old)), Some(new)) if same(old, new) => None,
        _ => Some((name.clone(), value.clone()?)),
    };

    after
        .names
        .iter()
        .zip(after.values.iter())
        .enumerate()
        .filter_map(change)
        .collect()
}

/// As much of the start of a result as prints within the limit for `*1`.
fn shortened(value: &Value) -> Value {
    if print(value, Style::Readable, HISTORY_BYTES).is_ok()
        && value.size().weight <= STORED_BYTES as u64
    {
        return value.clone();
    }

    let mut room = HISTORY_BYTES;
    let mut fits = |part: &Value| {
        let printed = print(part, Style::Readable, room)
            .ok()
            .filter(|_| part.size().weight <= STORED_BYTES as u64);
        printed
            .map(|text| room = room.saturating_sub(text.len() + 1))
            .is_some()
    };

    let mut entries = |map: &Map| -> Map {
        map.iter()
            .take_while(|(key, value)| fits(key) && fits(value))
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    };

    match value {
        Value::Map(map) => entries(map).into(),
        Value::Set(set) => entries(set).into_set(),
        Value::Vector(items) => items
            .iter()
            .take_while(|item| fits(item))
            .cloned()
            .collect(),
        Value::Str(text) => text
            .get(..text.floor_char_boundary(HISTORY_BYTES))
            .unwrap_or_default()
            .into(),
        _ => Value::Nil,
    }
}
