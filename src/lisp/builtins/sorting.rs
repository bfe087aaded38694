//! Stable sorting, with a comparator that may fail or contradict itself.

use super::{Builtin, builtin};
use crate::lisp::{
    collections::Items,
    error::{Outcome, expected},
    limits::{Lease, SLOT_BYTES},
    machine::Machine,
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("sort", "comparator? coll", |m, a| {
        let items = m.sequence(a.last())?;
        sort(m, a.0.first().filter(|_| a.len() > 1), &items, &items)
    }),
    builtin("sort-by", "key comparator? coll", |m, a| {
        let items = m.sequence(a.last())?;
        let keys: Items = items
            .iter()
            .map(|item| m.select(&a[0], item))
            .collect::<Outcome<_>>()?;
        sort(m, a.0.get(1).filter(|_| a.len() > 2), &keys, &items)
    }),
];

/// Whether `later` belongs before `earlier`.
fn overtakes(
    m: &mut Machine,
    comparator: Option<&Value>,
    later: &Value,
    earlier: &Value,
) -> Outcome<bool> {
    match comparator {
        None => Ok(m.compare(later, earlier)?.is_lt()),
        Some(Value::Keyword(name)) if &***name == "asc" => Ok(m.compare(later, earlier)?.is_lt()),
        Some(Value::Keyword(name)) if &***name == "desc" => Ok(m.compare(later, earlier)?.is_gt()),
        Some(function) if function.is_function() => {
            let result = m.call(function, &[later.clone(), earlier.clone()])?;
            Ok(result
                .as_float()
                .map_or(result.is_truthy(), |sign| sign < 0.0))
        }
        Some(other) => expected(
            "a comparator: >, <, :asc, :desc or a function of two items",
            other,
        ),
    }
}

type Keyed<'a> = (&'a Value, &'a Value);

/// A merge sort, since the standard library's may panic on an order that is not total.
fn sort(m: &mut Machine, comparator: Option<&Value>, keys: &[Value], items: &[Value]) -> Outcome {
    let _scratch = Lease::new(items.len() * SLOT_BYTES);
    let mut sorted: Vec<Keyed> = keys.iter().zip(items).collect();
    let mut width = 1;
    while width < sorted.len() {
        m.work(sorted.len())?;
        let mut merged = Vec::with_capacity(sorted.len());
        for both in sorted.chunks(2 * width) {
            let (mut left, mut right) = both.split_at(width.min(both.len()));
            while let ([earlier, left_rest @ ..], [later, right_rest @ ..]) = (left, right) {
                if overtakes(m, comparator, later.0, earlier.0)? {
                    merged.push(*later);
                    right = right_rest;
                } else {
                    merged.push(*earlier);
                    left = left_rest;
                }
            }

            merged.extend(left.iter().chain(right));
        }

        sorted = merged;
        width *= 2;
    }

    Ok(sorted.into_iter().map(|(_, item)| item.clone()).collect())
}
