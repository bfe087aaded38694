//! Arithmetic across small integers, large integers and floats.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_traits::{FromPrimitive, Signed, Zero};

use super::{
    error::{Outcome, expected, refuse},
    limits::INTEGER_BITS,
    machine::Machine,
    value::Value,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Quotient,
    Remainder,
    Modulo,
}

pub fn float(value: &Value) -> Outcome<f64> {
    match value.as_float() {
        Some(x) => Ok(x),
        None if value.is_nil() => refuse(
            "nil_arithmetic",
            "expected a number, got nil. A missing key gives nil: check the field's name, or write (or x 0)",
        ),
        None if matches!(value, Value::Str(_)) => {
            expected("a number (parse-long and parse-double read one)", value)
        }
        None => expected("a number", value),
    }
}

pub fn big(value: &Value) -> Option<BigInt> {
    match value {
        Value::Int(n) => Some((*n).into()),
        Value::Big(big) => Some(big.number.clone()),
        _ => None,
    }
}

/// Reads decimal digits with an optional sign. `None` also if there are too many.
pub fn parse_integer(text: &str) -> Option<Value> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if digits.len() as u64 > INTEGER_BITS / 3 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }

    text.parse::<BigInt>()
        .ok()
        .filter(|number| number.bits() <= INTEGER_BITS)
        .map(Value::from)
}

/// Reads a decimal number, but not the words for infinity and NaN that Rust would.
pub fn parse_float(text: &str) -> Option<f64> {
    text.bytes()
        .all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte))
        .then(|| text.parse().ok())?
}

/// Makes an integer of a number, by `round` if it is a float.
pub fn whole(value: &Value, round: fn(f64) -> f64) -> Outcome {
    if value.is_integer() {
        return Ok(value.clone());
    }
    BigInt::from_f64(round(float(value)?))
        .map_or_else(|| expected("a finite number", value), |n| Ok(n.into()))
}

pub fn operate(machine: &mut Machine, operator: Operator, a: &Value, b: &Value) -> Outcome {
    if let (Value::Int(a), Value::Int(b)) = (a, b)
        && let Some(result) = on_small(operator, *a, *b)
    {
        return Ok(Value::Int(result));
    }

    let x = float(a)?;
    let y = float(b)?;
    if y == 0.0
        && matches!(
            operator,
            Operator::Quotient | Operator::Remainder | Operator::Modulo
        )
    {
        return refuse(
            "arithmetic",
            "division by zero; test the divisor with zero? first",
        );
    }

    if a.is_integer()
        && let Some((b, a)) = big(b).zip(big(a))
    {
        machine.spend(8 + (a.bits() / 256 + 1) * (b.bits() / 256 + 1))?;
        let result = on_large(operator, a, &b);
        if result.bits() > INTEGER_BITS {
            return refuse(
                "limit",
                format!("an integer may have {INTEGER_BITS} bits; use floats"),
            );
        }
        return Ok(result.into());
    }

    Ok(Value::Float(match operator {
        Operator::Add => x + y,
        Operator::Subtract => x - y,
        Operator::Multiply => x * y,
        Operator::Quotient => (x / y).trunc(),
        Operator::Modulo if x % y != 0.0 && (x < 0.0) != (y < 0.0) => x % y + y,
        Operator::Remainder | Operator::Modulo => x % y,
    }))
}

fn on_small(operator: Operator, a: i64, b: i64) -> Option<i64> {
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Quotient => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
        Operator::Modulo => a.checked_rem(b).map(|rest| {
            if rest != 0 && (a < 0) != (b < 0) {
                rest + b
            } else {
                rest
            }
        }),
    }
}

fn on_large(operator: Operator, a: BigInt, b: &BigInt) -> BigInt {
    match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Quotient => a / b,
        Operator::Remainder => a % b,
        Operator::Modulo => {
            let rest = a % b;
            if !rest.is_zero() && rest.is_negative() != b.is_negative() {
                rest + b
            } else {
                rest
            }
        }
    }
}

/// Exact, even between a float and an integer that no float can hold. NaN is the greatest number.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => a
            .partial_cmp(b)
            .unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
        (Value::Float(_), _) => compare(b, a).reverse(),
        (_, Value::Float(x)) => match a.as_float().and_then(|near| near.partial_cmp(x)) {
            Some(Ordering::Equal) if x.is_infinite() => 0f64.total_cmp(x),
            Some(Ordering::Equal) if x.abs() >= 9e15 => big(a).cmp(&BigInt::from_f64(*x)),
            order => order.unwrap_or(Ordering::Less),
        },
        _ => big(a).cmp(&big(b)),
    }
}
