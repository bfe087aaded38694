//! Arithmetic and comparison.

use std::cmp::Ordering;

use super::{Builtin, builtin};
use crate::lisp::{
    arguments::Args,
    error::{Outcome, expected},
    machine::Machine,
    number::{Operator, float, operate, whole},
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("+", "x...", |m, a| {
        fold(m, Operator::Add, &Value::Int(0), a.0)
    }),
    builtin("*", "x...", |m, a| {
        fold(m, Operator::Multiply, &Value::Int(1), a.0)
    }),
    builtin("-", "x y...", |m, a| match a.0 {
        [only] => negate(m, only),
        _ => fold(m, Operator::Subtract, &a[0], a.after(1)),
    }),
    builtin("/", "x y...", |_, a| {
        let (first, divisors) = if a.len() == 1 {
            (1.0, a.0)
        } else {
            (float(&a[0])?, a.after(1))
        };
        divisors
            .iter()
            .try_fold(first, |x, divisor| Ok(x / float(divisor)?))
            .map(Value::Float)
    }),
    builtin("quot", "x y", |m, a| {
        operate(m, Operator::Quotient, &a[0], &a[1])
    }),
    builtin("mod", "x y", |m, a| {
        operate(m, Operator::Modulo, &a[0], &a[1])
    }),
    builtin("rem", "x y", |m, a| {
        operate(m, Operator::Remainder, &a[0], &a[1])
    }),
    builtin("inc", "x", |m, a| {
        operate(m, Operator::Add, &a[0], &Value::Int(1))
    }),
    builtin("dec", "x", |m, a| {
        operate(m, Operator::Subtract, &a[0], &Value::Int(1))
    }),
    builtin("abs", "x", |m, a| {
        if float(&a[0])?.is_sign_negative() {
            negate(m, &a[0])
        } else {
            Ok(a[0].clone())
        }
    }),
    builtin("min", "x y...", |m, a| extreme(m, a, Ordering::Less)),
    builtin("max", "x y...", |m, a| extreme(m, a, Ordering::Greater)),
    builtin("floor", "x", |_, a| whole(&a[0], f64::floor)),
    builtin("ceil", "x", |_, a| whole(&a[0], f64::ceil)),
    builtin("round", "x", |_, a| whole(&a[0], f64::round)),
    builtin("trunc", "x", |_, a| whole(&a[0], f64::trunc)),
    builtin("int", "x", |_, a| whole(&a[0], f64::trunc)),
    builtin("long", "x", |_, a| whole(&a[0], f64::trunc)),
    builtin("float", "x", |_, a| float(&a[0]).map(Value::Float)),
    builtin("double", "x", |_, a| float(&a[0]).map(Value::Float)),
    builtin("pow", "x power", |_, a| {
        Ok(Value::Float(float(&a[0])?.powf(float(&a[1])?)))
    }),
    builtin("sqrt", "x", |_, a| Ok(Value::Float(float(&a[0])?.sqrt()))),
    builtin("=", "a b", |m, a| Ok(m.equal(&a[0], &a[1])?.into())),
    builtin("==", "a b", |m, a| {
        ordered(m, &a[0], &a[1], Ordering::is_eq)
    }),
    builtin("not=", "a b", |m, a| Ok((!m.equal(&a[0], &a[1])?).into())),
    builtin("<", "a b", |m, a| ordered(m, &a[0], &a[1], Ordering::is_lt)),
    builtin(">", "a b", |m, a| ordered(m, &a[0], &a[1], Ordering::is_gt)),
    builtin("<=", "a b", |m, a| {
        ordered(m, &a[0], &a[1], Ordering::is_le)
    }),
    builtin(">=", "a b", |m, a| {
        ordered(m, &a[0], &a[1], Ordering::is_ge)
    }),
    builtin("compare", "a b", |m, a| {
        Ok(Value::Int(m.compare(&a[0], &a[1])? as i64))
    }),
    builtin("not", "x", |_, a| Ok((!a[0].is_truthy()).into())),
];

pub fn fold(m: &mut Machine, operator: Operator, first: &Value, rest: &[Value]) -> Outcome {
    rest.iter().try_fold(first.clone(), |result, operand| {
        operate(m, operator, &result, operand)
    })
}

fn negate(m: &mut Machine, x: &Value) -> Outcome {
    operate(m, Operator::Multiply, x, &Value::Int(-1))
}

pub fn ordered(m: &mut Machine, a: &Value, b: &Value, holds: fn(Ordering) -> bool) -> Outcome {
    Ok((!a.is_nan() && !b.is_nan() && holds(m.compare(a, b)?)).into())
}

/// Takes strings and dates too, as `<` does, but not nil or a collection, which are always mistakes.
fn extreme(m: &mut Machine, a: Args, wanted: Ordering) -> Outcome {
    let mut best = &a[0];
    for value in a.0 {
        if !matches!(value, Value::Str(_) | Value::Date(_) | Value::DateTime(_)) {
            if value.is_collection() {
                return expected("numbers, so use apply for a collection", value);
            }
            float(value)?;
        }
        if value.is_nan() || (!best.is_nan() && m.compare(value, best)? == wanted) {
            best = value;
        }
    }

    Ok(best.clone())
}
