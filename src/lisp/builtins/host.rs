//! What a program says to the dialogue around it, and its parallel branches.

use super::{Builtin, builtin, transform::map};
use crate::lisp::{
    arguments::Args,
    collections::Map,
    error::{Outcome, Stop, expected},
    limits::{Lease, PRINT_CHARS, SLOT_BYTES},
    machine::Machine,
    print::{Style, abbreviate, cut},
    tools,
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("return", "answer", |_, a| {
        Err(Box::new(Stop::Return(a[0].clone())))
    }),
    builtin("fail", "reason", |_, a| {
        Err(Box::new(Stop::Fail(a[0].clone())))
    }),
    builtin("println", "x...", println),
    builtin("print", "x...", println),
    builtin("prn", "x...", println),
    builtin("pmap", "f coll more...", |m, a| {
        map(m, a, branch).map(Value::from)
    }),
    builtin("pcalls", "f...", |m, a| {
        a.0.iter()
            .map(|function| branch(m, function, &[]))
            .collect()
    }),
    builtin("step-done", "id summary", |m, a| {
        let id = m.step_id(&a[0])?;
        let summary = abbreviate(&a[1], Style::Plain, 120);
        m.work(summary.len())?;
        m.memory.steps_done.insert(id, summary.as_str().into());
        Ok(Value::Nil)
    }),
    builtin("task-reset", "id", |m, a| {
        let id = m.step_id(&a[0])?;
        m.work(4 * m.memory.tasks.len())?;
        let others = m.memory.tasks.iter().filter(|(other, _)| **other != id);
        m.memory.tasks = others
            .map(|(id, value)| (id.clone(), value.clone()))
            .collect();
        Ok(Value::Nil)
    }),
    builtin("budget/remaining", "", |m, _| {
        m.work(20)?;
        let count = |turns: u32| Value::Int(turns.into());
        let left = m.turns.left.map(count).unwrap_or_default();

        // A dialogue is limited in turns alone.
        let budget = [
            ("turns", left),
            ("turns-used", count(m.turns.used)),
            ("tokens", Value::Nil),
        ];
        Ok(budget
            .into_iter()
            .map(|(key, value)| (Value::keyword(key), value))
            .collect::<Map>()
            .into())
    }),
];

pub static RESULTS: &[Builtin] = &[
    builtin("*1", "", |m, _| Ok(m.memory.results[0].clone())),
    builtin("*2", "", |m, _| Ok(m.memory.results[1].clone())),
    builtin("*3", "", |m, _| Ok(m.memory.results[2].clone())),
];

impl Machine {
    /// The id of a task or a plan's step, as a string.
    pub fn step_id(&mut self, id: &Value) -> Outcome {
        self.spend(8 + id.cost())?;
        tools::id(id).map_or_else(|| expected("an id such as \"1\"", id), Ok)
    }
}

fn println(m: &mut Machine, a: Args) -> Outcome {
    let mut parts = Vec::new();
    let mut chars = 0;
    for value in a.0 {
        if chars <= PRINT_CHARS + 1 {
            let part = abbreviate(value, Style::Plain, PRINT_CHARS);
            m.work(4 + 2 * part.len())?;
            chars += 1 + part.chars().count();
            parts.push(part);
        }
    }

    m.printed
        .push(cut(&parts.join(" "), PRINT_CHARS).as_str().into());
    Ok(Value::Nil)
}

/// Branches run in turn, but as if apart: what one prints or defines is lost.
fn branch(m: &mut Machine, function: &Value, arguments: &[Value]) -> Outcome {
    let values = m.memory.values.clone();
    let lines = m.printed.len();

    // A `def` in the branch copies the table.
    let _copy = Lease::new(values.len() * SLOT_BYTES);
    let outcome = m.call(function, arguments);
    m.memory.values = values;
    m.printed.truncate(lines);
    outcome
}
