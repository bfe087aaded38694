//! Functions that reduce a collection to one value.

use std::cmp::Ordering;

use unicode_segmentation::UnicodeSegmentation;

use super::{
    Builtin, builtin,
    numbers::fold,
    transform::{first_where, selected, without_nils},
};
use crate::lisp::{
    arguments::{self, Args},
    collections::{Items, Map, Table},
    error::{Outcome, expected},
    machine::Machine,
    number::{Operator, float},
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("count", "coll", |m, a| match &a[0] {
        Value::Nil => Ok(Value::Int(0)),
        Value::Str(_) => Ok(m.text(&a[0])?.graphemes(true).count().into()),
        Value::Vector(items) => Ok(items.len().into()),
        Value::Map(map) | Value::Set(map) => Ok(map.len().into()),
        other => expected("a collection", other),
    }),
    builtin("reduce", "f initial? coll", |m, a| {
        let items = m.sequence(a.last())?;
        let (initial, rest) = match items.split_first() {
            _ if a.len() > 2 => (&a[1], &**items),
            Some(split) => split,
            None => return m.call(&a[0], &[]),
        };
        rest.iter().try_fold(initial.clone(), |result, item| {
            m.call(&a[0], &[result, item.clone()])
        })
    }),
    builtin("reduce-kv", "f initial map", |m, a| {
        let mut step =
            |result, (key, value): (Value, &Value)| m.call(&a[0], &[result, key, value.clone()]);
        match &a[2] {
            Value::Vector(items) => (0usize..)
                .map(Value::from)
                .zip(items.iter())
                .try_fold(a[1].clone(), &mut step),
            map => arguments::map(map)?
                .iter()
                .map(|(key, value)| (key.clone(), value))
                .try_fold(a[1].clone(), step),
        }
    }),
    builtin("sum", "numbers", |m, a| {
        m.sequence(&a[0]).and_then(|items| sum(m, &items))
    }),
    builtin("avg", "numbers", |m, a| {
        m.sequence(&a[0]).and_then(|items| average(m, &items))
    }),
    builtin("sum-by", "key coll", |m, a| {
        selected(m, a).and_then(|items| sum(m, &items))
    }),
    builtin("avg-by", "key coll", |m, a| {
        selected(m, a).and_then(|items| average(m, &items))
    }),
    builtin("min-by", "key coll", |m, a| best_of(m, a, Ordering::is_lt)),
    builtin("max-by", "key coll", |m, a| best_of(m, a, Ordering::is_gt)),
    // As in Clojure, these give the last of equals.
    builtin("min-key", "f x more...", |m, a| {
        best(m, &a[0], a.after(1), Ordering::is_le)
    }),
    builtin("max-key", "f x more...", |m, a| {
        best(m, &a[0], a.after(1), Ordering::is_ge)
    }),
    builtin("group-by", "key coll", |m, a| {
        let mut groups = Table::<Items>::default();
        for item in m.sequence(&a[1])?.iter() {
            let key = m.select(&a[0], item)?;
            m.spend(key.cost().saturating_mul(2))?;
            m.work(4)?;
            groups.entry(key).or_default().push(item.clone());
        }

        Ok(groups
            .into_iter()
            .map(|(key, items)| (key, items.into()))
            .collect::<Map>()
            .into())
    }),
    builtin("frequencies", "coll", |m, a| {
        let mut counts = Table::<usize>::default();
        for item in m.sequence(&a[0])?.iter() {
            m.spend(4 + item.cost().saturating_mul(2))?;
            *counts.entry(item.clone()).or_default() += 1;
        }
        Ok(counts
            .into_iter()
            .map(|(key, count)| (key, count.into()))
            .collect::<Map>()
            .into())
    }),
    builtin("some", "predicate coll", |m, a| {
        Ok(first_where(m, a, true)?
            .map(|(_, result)| result)
            .unwrap_or_default())
    }),
    builtin("every?", "predicate coll", |m, a| {
        Ok(first_where(m, a, false)?.is_none().into())
    }),
    builtin("not-any?", "predicate coll", |m, a| {
        Ok(first_where(m, a, true)?.is_none().into())
    }),
    builtin("not-every?", "predicate coll", |m, a| {
        Ok(first_where(m, a, false)?.is_some().into())
    }),
    builtin("contains?", "coll x", |m, a| match &a[0] {
        Value::Vector(items) => {
            m.work(items.len() / 2)?;
            items
                .iter()
                .try_fold(false, |found, item| Ok(found || m.equal(item, &a[1])?))
                .map(Value::Bool)
        }
        Value::Map(_) | Value::Set(_) | Value::Nil => Ok(m.lookup(&a[0], &a[1])?.is_some().into()),
        other => expected("a collection; includes? searches a string", other),
    }),
    builtin("distinct?", "x more...", |m, a| {
        Ok((m.set_of(a.0)?.len() == a.len()).into())
    }),
];

fn sum(m: &mut Machine, items: &[Value]) -> Outcome {
    fold(m, Operator::Add, &Value::Int(0), &without_nils(items))
}

fn average(m: &mut Machine, items: &[Value]) -> Outcome {
    match items.iter().filter(|item| !item.is_nil()).count() {
        0 => Ok(Value::Nil),
        count => Ok(Value::Float(float(&sum(m, items)?)? / count as f64)),
    }
}

fn best_of(m: &mut Machine, a: Args, wins: fn(Ordering) -> bool) -> Outcome {
    let items = m.sequence(&a[1])?;
    best(m, &a[0], &items, wins)
}

fn best(m: &mut Machine, selector: &Value, items: &[Value], wins: fn(Ordering) -> bool) -> Outcome {
    let mut best: Option<(Value, &Value)> = None;
    for item in items {
        let key = m.select(selector, item)?;
        if !key.is_nil()
            && best
                .as_ref()
                .map_or(Ok(true), |(best, _)| m.compare(&key, best).map(wins))?
        {
            best = Some((key, item));
        }
    }

    Ok(best.map(|(_, item)| item.clone()).unwrap_or_default())
}
