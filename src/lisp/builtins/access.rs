//! Items and stretches of a sequence.

use std::ops::Range;

use super::{Builtin, builtin};
use crate::lisp::{
    arguments::{Args, amount, integer},
    error::{Outcome, refuse},
    machine::Machine,
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("first", "coll", |m, a| item(m, &a[0], 0)),
    builtin("second", "coll", |m, a| item(m, &a[0], 1)),
    builtin("last", "coll", last),
    builtin("peek", "coll", last),
    builtin("nth", "coll index default?", |m, a| {
        let items = m.indexed(&a[0])?;
        let index = usize::try_from(integer(&a[1])?).ok();
        Ok(index
            .and_then(|index| items.get(index))
            .unwrap_or(&a[2])
            .clone())
    }),
    builtin("rest", "coll", |m, a| stretch(m, &a[0], |len| 1..len)),
    builtin("next", "coll", |m, a| after(m, &a[0], 1)),
    builtin("butlast", "coll", |m, a| {
        stretch(m, &a[0], |len| 0..len.saturating_sub(1))
    }),
    builtin("ffirst", "coll", |m, a| {
        item(m, &a[0], 0).and_then(|first| item(m, &first, 0))
    }),
    builtin("fnext", "coll", |m, a| item(m, &a[0], 1)),
    builtin("nfirst", "coll", |m, a| {
        item(m, &a[0], 0).and_then(|first| after(m, &first, 1))
    }),
    builtin("nnext", "coll", |m, a| after(m, &a[0], 2)),
    builtin("pop", "coll", |m, a| match m.indexed(&a[0])?.len() {
        0 => Ok(Value::Nil),
        len => stretch(m, &a[0], |_| 0..len - 1),
    }),
    builtin("subvec", "vector start end?", |m, a| {
        let len = m.indexed(&a[0])?.len();
        let start = integer(&a[1])?;
        let end = if a.len() > 2 {
            integer(&a[2])?
        } else {
            len as i64
        };

        if start < 0 || start > end || end > len as i64 {
            return refuse(
                "index",
                format!(
                    "{start} to {end} is not within {len} items; take and drop stop at the end"
                ),
            );
        }

        stretch(m, &a[0], |_| start as usize..end as usize)
    }),
    builtin("take", "n coll", |m, a| counted(m, a, |n, _| 0..n)),
    builtin("drop", "n coll", |m, a| counted(m, a, |n, len| n..len)),
    builtin("take-last", "n coll", |m, a| {
        counted(m, a, |n, len| len - n..len)
    }),
    builtin("drop-last", "n? coll", |m, a| {
        let n = if a.len() > 1 { amount(&a[0])? } else { 1 };
        stretch(m, a.last(), |len| 0..len.saturating_sub(n))
    }),
    builtin("take-while", "predicate coll", |m, a| {
        leading(m, a, |taken, _| taken.into())
    }),
    builtin("drop-while", "predicate coll", |m, a| {
        leading(m, a, |_, rest| rest.into())
    }),
    builtin("split-with", "predicate coll", |m, a| {
        leading(m, a, |taken, rest| Value::pair(taken.into(), rest.into()))
    }),
    builtin("split-at", "n coll", |m, a| {
        Ok(Value::pair(
            counted(m, a, |n, _| 0..n)?,
            counted(m, a, |n, len| n..len)?,
        ))
    }),
];

fn item(m: &mut Machine, coll: &Value, index: usize) -> Outcome {
    Ok(m.indexed(coll)?.get(index).cloned().unwrap_or_default())
}

fn last(m: &mut Machine, a: Args) -> Outcome {
    Ok(m.indexed(&a[0])?.last().cloned().unwrap_or_default())
}

/// The items in the range that `choose` gives for their number. Only those are paid for.
fn stretch(m: &mut Machine, coll: &Value, choose: impl FnOnce(usize) -> Range<usize>) -> Outcome {
    let items = if let Value::Vector(items) = coll {
        items.clone()
    } else {
        m.sequence(coll)?
    };

    let chosen = items.get(choose(items.len())).unwrap_or_default();
    m.work(2 + chosen.len() / 2)?;
    Ok(chosen.into())
}

fn counted(m: &mut Machine, a: Args, choose: fn(usize, usize) -> Range<usize>) -> Outcome {
    let n = amount(&a[0])?;
    stretch(m, &a[1], |len| choose(n.min(len), len))
}

fn after(m: &mut Machine, coll: &Value, count: usize) -> Outcome {
    Ok(match stretch(m, coll, |len| count..len)? {
        Value::Vector(items) if items.is_empty() => Value::Nil,
        rest => rest,
    })
}

fn leading(m: &mut Machine, a: Args, keep: fn(&[Value], &[Value]) -> Value) -> Outcome {
    let items = m.sequence(&a[1])?;
    let mut count = 0;
    while let Some(item) = items.get(count)
        && m.holds(&a[0], item)?
    {
        count += 1;
    }

    let (taken, rest) = items.split_at(count);
    Ok(keep(taken, rest))
}
