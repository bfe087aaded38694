//! Reading and changing maps, and vectors by index.

use super::{Builtin, build::conj, builtin};
use crate::lisp::{
    arguments::{Args, integer, map},
    collections::{Items, Map},
    error::{Outcome, expected, refuse},
    limits::VALUE_DEPTH,
    machine::Machine,
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("get", "map key default?", |m, a| {
        Ok(m.lookup(&a[0], &a[1])?.unwrap_or_else(|| a[2].clone()))
    }),
    builtin("get-in", "map path default?", |m, a| {
        Ok(m.lookup_path(&a[0], path(&a[1])?)?
            .unwrap_or_else(|| a[2].clone()))
    }),
    builtin("assoc", "map key value more...", |m, a| {
        pairs(a.after(1))?
            .iter()
            .try_fold(a[0].clone(), |coll, [key, value]| {
                assoc(m, &coll, key, value.clone())
            })
    }),
    builtin("assoc-in", "map path value", |m, a| {
        change(m, &a[0], path(&a[1])?, &|_, _| Ok(a[2].clone()))
    }),
    builtin("update", "map key f argument...", |m, a| {
        update(m, a, std::slice::from_ref(&a[1]))
    }),
    builtin("update-in", "map path f argument...", |m, a| {
        update(m, a, path(&a[1])?)
    }),
    builtin("dissoc", "map key...", dissoc),
    builtin("merge", "map...", |m, a| {
        a.0.iter().try_for_each(|each| map(each).map(drop))?;
        conj(m, &Value::Map(map(&a[0])?), a.after(1))
    }),
    builtin("merge-with", "f map...", |m, a| {
        let mut merged = m.copy(&*map(&a[1])?)?;
        for more in a.after(2) {
            for (key, new) in map(more)?.iter() {
                m.spend(key.cost())?;
                let value = match merged.get(key) {
                    Some(old) => m.call(&a[0], &[old.clone(), new.clone()])?,
                    None => new.clone(),
                };
                m.insert(&mut merged, key.clone(), value)?;
            }
        }

        Ok(merged.into())
    }),
    builtin("select-keys", "map keys", |m, a| {
        let source = Value::Map(map(&a[0])?);
        let mut chosen = Map::default();
        for key in m.sequence(&a[1])?.iter() {
            if let Some(value) = m.lookup(&source, key)? {
                m.insert(&mut chosen, key.clone(), value)?;
            }
        }
        Ok(chosen.into())
    }),
    builtin("keys", "map", |m, a| column(m, &a[0], |(key, _)| key)),
    builtin("vals", "map", |m, a| column(m, &a[0], |(_, value)| value)),
    builtin("key", "entry", |_, a| {
        entry(&a[0]).map(|[key, _]| key.clone())
    }),
    builtin("val", "entry", |_, a| {
        entry(&a[0]).map(|[_, value]| value.clone())
    }),
    builtin("entries", "map", |m, a| {
        m.sequence(&Value::Map(map(&a[0])?)).map(Value::Vector)
    }),
    builtin("update-keys", "map f", |m, a| {
        rebuild(m, &a[0], |m, key, value| {
            Ok((m.apply(&a[1], key)?, value.clone()))
        })
    }),
    builtin("update-vals", "map f", |m, a| {
        rebuild(m, &a[0], |m, key, value| {
            Ok((key.clone(), m.apply(&a[1], value)?))
        })
    }),
    builtin("hash-map", "key-and-value...", |m, a| {
        let mut map = Map::default();
        pairs(a.0)?
            .iter()
            .try_for_each(|[key, value]| m.insert(&mut map, key.clone(), value.clone()))?;
        Ok(map.into())
    }),
];

fn pairs(values: &[Value]) -> Outcome<&[[Value; 2]]> {
    match values.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => refuse("arity", "every key needs a value"),
    }
}

fn path(value: &Value) -> Outcome<&[Value]> {
    match value {
        Value::Vector(keys) if keys.len() > VALUE_DEPTH as usize => {
            refuse("limit", "the path is too long")
        }
        Value::Vector(keys) => Ok(keys),
        _ => expected("a path such as [:a :b]", value),
    }
}

fn entry(value: &Value) -> Outcome<&[Value; 2]> {
    let pair = if let Value::Vector(items) = value {
        <&[Value; 2]>::try_from(&***items).ok()
    } else {
        None
    };
    pair.map_or_else(|| expected("a [key value] entry", value), Ok)
}

fn column(
    m: &mut Machine,
    value: &Value,
    pick: for<'a> fn((&'a Value, &'a Value)) -> &'a Value,
) -> Outcome {
    if value.is_nil() {
        return Ok(Value::Nil);
    }
    let map = map(value)?;
    m.work(map.len())?;
    Ok(map.iter().map(pick).cloned().collect())
}

fn rebuild(
    m: &mut Machine,
    source: &Value,
    each: impl Fn(&mut Machine, &Value, &Value) -> Outcome<(Value, Value)>,
) -> Outcome {
    let mut rebuilt = Map::default();
    for (key, value) in map(source)?.iter() {
        let (key, value) = each(m, key, value)?;
        m.insert(&mut rebuilt, key, value)?;
    }
    Ok(rebuilt.into())
}

fn assoc(m: &mut Machine, coll: &Value, key: &Value, value: Value) -> Outcome {
    let Value::Vector(items) = coll else {
        let mut map = m.copy(&*map(coll)?)?;
        m.insert(&mut map, key.clone(), value)?;
        return Ok(map.into());
    };

    let index = integer(key)?;
    let Some(index) = usize::try_from(index)
        .ok()
        .filter(|index| *index <= items.len())
    else {
        return refuse(
            "index",
            format!(
                "index {index} is not within {} items; conj adds to the end",
                items.len()
            ),
        );
    };

    m.work(2 + items.len() / 6)?;
    let mut items = items.copy();
    items.put(index, value);
    Ok(items.into())
}

fn update(m: &mut Machine, a: Args, path: &[Value]) -> Outcome {
    change(m, &a[0], path, &|m, old| {
        m.call(
            &a[2],
            &[old]
                .into_iter()
                .chain(a.after(3).iter().cloned())
                .collect::<Items>(),
        )
    })
}

/// Replaces what is at the path, under the keys as the maps spell them.
fn change(
    m: &mut Machine,
    coll: &Value,
    path: &[Value],
    new: &dyn Fn(&mut Machine, Value) -> Outcome,
) -> Outcome {
    let Some((key, rest)) = path.split_first() else {
        return new(m, coll.clone());
    };

    let old = m.lookup(coll, key)?.unwrap_or_default();
    let key = match coll {
        Value::Map(map) => map.find(key).map_or(key, |(spelt, _)| spelt),
        Value::Vector(_) | Value::Nil => key,
        _ => return expected("a map", coll),
    };
    let value = m.nested(|m| change(m, &old, rest, new))?;
    assoc(m, coll, key, value)
}

fn dissoc(m: &mut Machine, a: Args) -> Outcome {
    if a[0].is_nil() {
        return Ok(Value::Nil);
    }

    let source = map(&a[0])?;
    let mut unwanted = Map::default();
    let mut kept = Map::default();
    for key in a.after(1) {
        m.spend(1 + key.cost())?;
        if let Some((spelt, _)) = source.find(key) {
            m.insert(&mut unwanted, spelt.clone(), Value::Nil)?;
        }
    }

    for (key, value) in source.iter() {
        if !m.has(&unwanted, key)? {
            m.insert(&mut kept, key.clone(), value.clone())?;
        }
    }

    Ok(kept.into())
}
