//! `where` and the forms that combine predicates.

use std::cmp::Ordering;

use super::{
    Builtin, Implementation, builtin,
    functions::{first_result, holding},
    numbers::ordered,
};
use crate::lisp::{
    arguments::Args,
    error::{Outcome, expected, stop},
    machine::Machine,
    value::{Native, Value},
};

pub static TABLE: &[Builtin] = &[
    builtin("all-of", "predicate...", |_, a| {
        holding(a, |m, all, a| {
            Ok(first_result(m, all, a, false)?.is_none().into())
        })
    }),
    builtin("any-of", "predicate...", |_, a| {
        holding(a, |m, any, a| {
            Ok(first_result(m, any, a, true)?.is_some().into())
        })
    }),
    builtin("none-of", "predicate...", |_, a| {
        holding(a, |m, any, a| {
            Ok(first_result(m, any, a, true)?.is_none().into())
        })
    }),
];

const fn operator(run: Implementation) -> Builtin {
    builtin("where", ":field operator value", run).taking_any()
}

/// Each predicate holds the field and the value.
pub static OPERATORS: &[(&str, Builtin)] = &[
    (
        "truthy",
        operator(|_, a| on_field(a, |m, held, a| Ok(field(m, held, a)?.is_truthy().into()))),
    ),
    (
        "=",
        operator(|_, a| on_field(a, |m, held, a| equals(m, held, a).map(Value::Bool))),
    ),
    (
        "not=",
        operator(|_, a| on_field(a, |m, held, a| Ok((!equals(m, held, a)?).into()))),
    ),
    (
        "<",
        operator(|_, a| on_field(a, |m, held, a| compares(m, held, a, Ordering::is_lt))),
    ),
    (
        ">",
        operator(|_, a| on_field(a, |m, held, a| compares(m, held, a, Ordering::is_gt))),
    ),
    (
        "<=",
        operator(|_, a| on_field(a, |m, held, a| compares(m, held, a, Ordering::is_le))),
    ),
    (
        ">=",
        operator(|_, a| on_field(a, |m, held, a| compares(m, held, a, Ordering::is_ge))),
    ),
    (
        "in",
        operator(|_, a| match &a[1] {
            Value::Vector(_) | Value::Set(_) | Value::Nil => on_field(a, |m, held, a| {
                field(m, held, a).and_then(|found| among(m, &held[1], &found))
            }),
            other => expected("a vector or set after in", other),
        }),
    ),
    ("includes", operator(|_, a| on_field(a, includes))),
];

fn on_field(a: Args, test: Native) -> Outcome {
    match &a[0] {
        Value::Keyword(_) | Value::Str(_) | Value::Int(_) | Value::Vector(_) => holding(a, test),
        other => expected("a :field or a path such as [:a :b]", other),
    }
}

fn field(m: &mut Machine, held: Args, a: Args) -> Outcome {
    match (&held[0], a.0) {
        (Value::Vector(path), [row]) => Ok(m.lookup_path(row, path)?.unwrap_or_default()),
        (key, [row]) => Ok(m.lookup(row, key)?.unwrap_or_default()),
        _ => stop(
            "arity",
            "a where predicate takes one row; write (filter (where :field = value) rows)",
        ),
    }
}

/// Equality in which a keyword is its name.
fn alike(m: &mut Machine, a: &Value, b: &Value) -> Outcome<bool> {
    match (a, b) {
        (Value::Keyword(name), Value::Str(_)) => m.equal(&Value::Str(name.clone()), b),
        (Value::Str(_), Value::Keyword(name)) => m.equal(a, &Value::Str(name.clone())),
        _ => m.equal(a, b),
    }
}

fn equals(m: &mut Machine, held: Args, a: Args) -> Outcome<bool> {
    let found = field(m, held, a)?;
    alike(m, &found, &held[1])
}

fn compares(m: &mut Machine, held: Args, a: Args, holds: fn(Ordering) -> bool) -> Outcome {
    let found = field(m, held, a)?;
    if found.is_nil() || held[1].is_nil() {
        Ok(false.into())
    } else {
        ordered(m, &found, &held[1], holds)
    }
}

fn among(m: &mut Machine, coll: &Value, wanted: &Value) -> Outcome {
    Ok(Value::Bool(match (coll, wanted) {
        (Value::Set(set), Value::Str(name) | Value::Keyword(name)) => {
            m.has(set, &Value::Str(name.clone()))? || m.has(set, &Value::Keyword(name.clone()))?
        }
        (Value::Set(set), _) => m.has(set, wanted)?,
        (Value::Vector(items), _) => {
            m.work(items.len() / 2)?;
            items.iter().try_fold(false, |found, item| {
                if found {
                    Ok(true)
                } else {
                    alike(m, item, wanted)
                }
            })?
        }
        _ => false,
    }))
}

fn includes(m: &mut Machine, held: Args, a: Args) -> Outcome {
    let found = field(m, held, a)?;
    match (&found, held[1].name()) {
        (Value::Str(_), Some(part)) => {
            m.work(part.len() / 4)?;
            Ok(m.text(&found)?.contains(part).into())
        }
        _ => among(m, &found, &held[1]),
    }
}
