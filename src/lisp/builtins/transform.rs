//! Functions that make one sequence from another.

use std::sync::Arc;

use super::{Builtin, builtin};
use crate::lisp::{
    arguments::{Args, integer},
    collections::{Items, Map},
    error::{Outcome, expected},
    machine::Machine,
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("map", "f coll more...", |m, a| {
        map(m, a, Machine::call).map(Value::from)
    }),
    builtin("mapv", "f coll more...", |m, a| {
        map(m, a, Machine::call).map(Value::from)
    }),
    builtin("mapcat", "f coll more...", |m, a| {
        map(m, a, Machine::call).and_then(|parts| concat(m, &parts))
    }),
    builtin("map-indexed", "f coll", |m, a| {
        indexed(m, a).map(Value::from)
    }),
    builtin("filter", "predicate coll", |m, a| filter(m, a, true)),
    builtin("filterv", "predicate coll", |m, a| filter(m, a, true)),
    builtin("remove", "predicate coll", |m, a| filter(m, a, false)),
    builtin("keep", "f coll", |m, a| {
        Ok(without_nils(&map(m, a, Machine::call)?).into())
    }),
    builtin("keep-indexed", "f coll", |m, a| {
        Ok(without_nils(&indexed(m, a)?).into())
    }),
    builtin("find", "predicate coll", |m, a| {
        if matches!(a[0], Value::Map(_)) && !a[1].is_collection() {
            return expected("a collection to search; use get to look a key up", &a[1]);
        }
        Ok(first_where(m, a, true)?
            .map(|(item, _)| item)
            .unwrap_or_default())
    }),
    builtin("pluck", "key coll", |m, a| selected(m, a).map(Value::from)),
    builtin("reverse", "coll", |m, a| {
        Ok(m.sequence(&a[0])?.iter().rev().cloned().collect())
    }),
    builtin("distinct", "coll", |m, a| {
        let items = m.sequence(&a[0])?;
        Ok(m.set_of(&items)?.keys().cloned().collect())
    }),
    builtin("distinct-by", "key coll", |m, a| {
        let mut firsts = Map::default();
        for item in m.sequence(&a[1])?.iter() {
            let key = m.select(&a[0], item)?;
            if !m.has(&firsts, &key)? {
                m.insert(&mut firsts, key, item.clone())?;
            }
        }
        Ok(firsts.values().cloned().collect())
    }),
    builtin("dedupe", "coll", |m, a| {
        let mut kept = Items::default();
        for item in m.sequence(&a[0])?.iter() {
            if !kept.last().map_or(Ok(false), |last| m.equal(last, item))? {
                kept.push(item.clone());
            }
        }
        Ok(kept.into())
    }),
    builtin("partition", "n step? pad? coll", |m, a| {
        partition(m, a, false)
    }),
    builtin("partition-all", "n step? coll", |m, a| {
        partition(m, a, true)
    }),
    builtin("partition-by", "f coll", partition_by),
    builtin("flatten", "coll", |m, a| {
        let mut leaves = Items::default();
        m.sequence(&a[0])?
            .iter()
            .try_for_each(|item| flatten(m, item, &mut leaves))?;
        Ok(leaves.into())
    }),
];

pub fn sequences(m: &mut Machine, colls: &[Value]) -> Outcome<Vec<Arc<Items>>> {
    colls.iter().map(|coll| m.sequence(coll)).collect()
}

/// The first items of all the collections, then the second, until the shortest ends.
pub fn rows(columns: &[Arc<Items>]) -> impl Iterator<Item = Items> {
    let shortest = columns.iter().map(|column| column.len()).min().unwrap_or(0);
    (0..shortest).map(|index| {
        columns
            .iter()
            .filter_map(|column| column.get(index).cloned())
            .collect()
    })
}

pub fn map(
    m: &mut Machine,
    a: Args,
    call: fn(&mut Machine, &Value, &[Value]) -> Outcome,
) -> Outcome<Items> {
    match sequences(m, a.after(1))?.as_slice() {
        [only] => only.chunks(1).map(|item| call(m, &a[0], item)).collect(),
        columns => rows(columns).map(|row| call(m, &a[0], &row)).collect(),
    }
}

pub fn concat(m: &mut Machine, colls: &[Value]) -> Outcome {
    let mut all = Items::default();
    for coll in colls {
        all.extend(m.sequence(coll)?.iter().cloned());
    }
    Ok(all.into())
}

pub fn selected(m: &mut Machine, a: Args) -> Outcome<Items> {
    m.sequence(&a[1])?
        .iter()
        .map(|item| m.select(&a[0], item))
        .collect()
}

pub fn without_nils(items: &[Value]) -> Items {
    items
        .iter()
        .filter(|item| !item.is_nil())
        .cloned()
        .collect()
}

/// The first item for which the predicate's truth is `wanted`, with the predicate's result.
pub fn first_where(m: &mut Machine, a: Args, wanted: bool) -> Outcome<Option<(Value, Value)>> {
    let items = if let Value::Vector(items) = &a[1] {
        items.clone()
    } else {
        m.sequence(&a[1])?
    };

    for item in items.iter() {
        let result = m.apply(&a[0], item)?;
        if result.is_truthy() == wanted {
            return Ok(Some((item.clone(), result)));
        }
    }

    Ok(None)
}

fn indexed(m: &mut Machine, a: Args) -> Outcome<Items> {
    m.sequence(&a[1])?
        .iter()
        .enumerate()
        .map(|(index, item)| m.call(&a[0], &[index.into(), item.clone()]))
        .collect()
}

fn filter(m: &mut Machine, a: Args, wanted: bool) -> Outcome {
    let mut kept = Items::default();
    for item in m.sequence(&a[1])?.iter() {
        if m.holds(&a[0], item)? == wanted {
            kept.push(item.clone());
        }
    }
    Ok(kept.into())
}

fn partition(m: &mut Machine, a: Args, keep_short: bool) -> Outcome {
    let positive = |value: &Value| match usize::try_from(integer(value)?) {
        Ok(n @ 1..) => Ok(n),
        _ => expected("a positive size", value),
    };
    let size = positive(&a[0])?;
    let step = if a.len() > 2 { positive(&a[1])? } else { size };
    let items = m.sequence(a.last())?;
    let mut parts = Items::default();

    for start in (0..items.len()).step_by(step) {
        let mut part: Items = Args(&items)
            .after(start)
            .iter()
            .take(size)
            .cloned()
            .collect();

        m.work(2 + part.len())?;
        if part.len() < size && !keep_short {
            if a.len() > 3 {
                part.extend(m.sequence(&a[2])?.iter().take(size - part.len()).cloned());
                parts.push(part.into());
            }
            break;
        }

        parts.push(part.into());
    }

    Ok(parts.into())
}

fn partition_by(m: &mut Machine, a: Args) -> Outcome {
    let mut parts = Items::default();
    let mut part = Items::default();
    let mut previous = Value::Nil;
    for item in m.sequence(&a[1])?.iter() {
        let key = m.select(&a[0], item)?;
        if !part.is_empty() && !m.equal(&key, &previous)? {
            m.work(2)?;
            parts.push(std::mem::take(&mut part).into());
        }
        part.push(item.clone());
        previous = key;
    }

    parts.extend((!part.is_empty()).then(|| part.into()));
    Ok(parts.into())
}

fn flatten(m: &mut Machine, value: &Value, leaves: &mut Items) -> Outcome<()> {
    m.work(1)?;
    let Value::Vector(items) = value else {
        leaves.push(value.clone());
        return Ok(());
    };
    items.iter().try_for_each(|item| flatten(m, item, leaves))
}
