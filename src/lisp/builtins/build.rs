//! Functions that build vectors and sets.

use super::{
    Builtin, builtin,
    transform::{concat, rows, sequences},
};
use crate::lisp::{
    arguments::{self, Args, integer},
    collections::{Items, Map},
    error::{Outcome, expected},
    machine::Machine,
    number::{self, Operator},
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("cons", "x coll", |m, a| {
        Ok([&a[0]]
            .into_iter()
            .chain(m.sequence(&a[1])?.iter())
            .cloned()
            .collect())
    }),
    builtin("conj", "coll x...", |m, a| conj(m, &a[0], a.after(1))),
    builtin("concat", "coll...", |m, a| concat(m, a.0)),
    builtin("into", "to from", |m, a| {
        m.sequence(&a[1]).and_then(|items| conj(m, &a[0], &items))
    }),
    builtin("interleave", "coll...", |m, a| {
        let mut all = Items::default();
        for row in rows(&sequences(m, a.0)?) {
            m.work(2)?;
            all.extend(row.iter().cloned());
        }
        Ok(all.into())
    }),
    builtin("interpose", "separator coll", |m, a| {
        Ok(m.sequence(&a[1])?
            .iter()
            .flat_map(|item| [&a[0], item])
            .skip(1)
            .cloned()
            .collect())
    }),
    builtin("zip", "coll more...", |m, a| {
        rows(&sequences(m, a.0)?)
            .map(|row| m.work(2).map(|()| row.into()))
            .collect()
    }),
    builtin("zipmap", "keys values", |m, a| {
        let mut map = Map::default();
        for (key, value) in m.sequence(&a[0])?.iter().zip(m.sequence(&a[1])?.iter()) {
            m.insert(&mut map, key.clone(), value.clone())?;
        }
        Ok(map.into())
    }),
    builtin("range", "start? end step?", range),
    builtin("combinations", "coll size", combinations),
    builtin("seq", "coll", |m, a| {
        if is_empty(&a[0])? {
            Ok(Value::Nil)
        } else {
            vec(m, a)
        }
    }),
    builtin("vec", "coll", vec),
    builtin("vector", "x...", |m, a| {
        m.work(a.len()).map(|()| a.0.into())
    }),
    builtin("empty", "coll", |_, a| {
        Ok(match a[0] {
            Value::Vector(_) => Items::default().into(),
            Value::Map(_) => Map::default().into(),
            Value::Set(_) => Map::default().into_set(),
            Value::Str(_) => "".into(),
            _ => Value::Nil,
        })
    }),
    builtin("not-empty", "coll", |_, a| {
        Ok(if is_empty(&a[0])? {
            Value::Nil
        } else {
            a[0].clone()
        })
    }),
    builtin("empty?", "coll", |_, a| is_empty(&a[0]).map(Value::from)),
    builtin("set", "coll", |m, a| {
        m.sequence(&a[0])
            .and_then(|items| m.set_of(&items))
            .map(Map::into_set)
    }),
    builtin("hash-set", "x...", |m, a| m.set_of(a.0).map(Map::into_set)),
    builtin("disj", "set x...", |m, a| {
        let unwanted = m.set_of(a.after(1))?;
        if a[0].is_nil() {
            Ok(Value::Nil)
        } else {
            sift(m, &a[0], &[unwanted.into_set()], false)
        }
    }),
    builtin("union", "set...", |m, a| {
        let mut all = m.copy(&*arguments::set(&a[0])?)?;
        for set in a.after(1) {
            arguments::set(set)?
                .keys()
                .try_for_each(|member| m.insert(&mut all, member.clone(), Value::Nil))?;
        }
        Ok(all.into_set())
    }),
    builtin("intersection", "set more...", |m, a| {
        sift(m, &a[0], a.after(1), true)
    }),
    builtin("difference", "set more...", |m, a| {
        sift(m, &a[0], a.after(1), false)
    }),
];

fn vec(m: &mut Machine, a: Args) -> Outcome {
    if let Value::Vector(_) = a[0] {
        Ok(a[0].clone())
    } else {
        m.sequence(&a[0]).map(Value::Vector)
    }
}

fn is_empty(coll: &Value) -> Outcome<bool> {
    match coll {
        Value::Nil => Ok(true),
        Value::Str(text) => Ok(text.is_empty()),
        Value::Vector(items) => Ok(items.is_empty()),
        Value::Map(map) | Value::Set(map) => Ok(map.is_empty()),
        _ => expected("a collection", coll),
    }
}

pub fn conj(m: &mut Machine, coll: &Value, additions: &[Value]) -> Outcome {
    match coll {
        Value::Nil => m.work(additions.len()).map(|()| additions.into()),
        Value::Vector(items) => {
            m.work(2 + items.len() / 6 + additions.len())?;
            let mut items = items.copy();
            items.extend(additions.iter().cloned());
            Ok(items.into())
        }
        Value::Set(set) => {
            let mut set = m.copy(set)?;
            additions
                .iter()
                .try_for_each(|member| m.insert(&mut set, member.clone(), Value::Nil))?;
            Ok(set.into_set())
        }
        Value::Map(map) => {
            let mut map = m.copy(map)?;
            for addition in additions {
                match addition {
                    Value::Nil => {}
                    Value::Vector(pair) if pair.len() == 2 => {
                        m.insert(&mut map, Args(pair)[0].clone(), Args(pair)[1].clone())?;
                    }
                    Value::Map(more) => more
                        .iter()
                        .try_for_each(|(k, v)| m.insert(&mut map, k.clone(), v.clone()))?,
                    _ => return expected("a [key value] pair to add to a map", addition),
                }
            }

            Ok(map.into())
        }
        _ => expected("a collection to add to", coll),
    }
}

/// The members of `set` that are in all the others, or in none.
fn sift(m: &mut Machine, set: &Value, others: &[Value], within: bool) -> Outcome {
    let mut kept = arguments::set(set)?;
    for other in others {
        let other = arguments::set(other)?;
        let mut next = Map::default();
        for member in kept.keys() {
            if m.has(&other, member)? == within {
                m.insert(&mut next, member.clone(), Value::Nil)?;
            }
        }
        kept = next.into();
    }

    Ok(Value::Set(kept))
}

fn range(m: &mut Machine, a: Args) -> Outcome {
    a.0.iter()
        .try_for_each(|bound| number::float(bound).map(drop))?;
    let (mut next, end) = if a.len() == 1 {
        (Value::Int(0), &a[0])
    } else {
        (a[0].clone(), &a[1])
    };

    let step = if a.len() > 2 {
        a[2].clone()
    } else {
        Value::Int(1)
    };

    let direction = number::compare(&Value::Int(0), &step);
    if direction.is_eq() || a.0.iter().any(Value::is_nan) {
        return expected("a step that leads to the end", &step);
    }

    let mut items = Items::default();
    while number::compare(&next, end) == direction {
        m.work(2 + end.cost() as usize)?;
        let following = number::operate(m, Operator::Add, &next, &step)?;
        items.push(std::mem::replace(&mut next, following));
    }

    Ok(items.into())
}

fn combinations(m: &mut Machine, a: Args) -> Outcome {
    let items = m.sequence(&a[0])?;
    let mut all = Items::default();
    let Some(size) = usize::try_from(integer(&a[1])?)
        .ok()
        .filter(|size| *size <= items.len())
    else {
        return Ok(all.into());
    };

    let mut chosen: Vec<usize> = (0..size).collect();
    loop {
        m.work(2 + size)?;
        all.push(
            chosen
                .iter()
                .filter_map(|index| items.get(*index).cloned())
                .collect(),
        );

        let movable = chosen
            .iter()
            .enumerate()
            .rfind(|(place, index)| **index < items.len() - size + place);
        let Some((place, &index)) = movable else {
            return Ok(all.into());
        };

        chosen.truncate(place);
        chosen.extend((index + 1..).take(size - place));
    }
}
