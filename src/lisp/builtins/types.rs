//! Tests of a value's type and sign.

use unicode_segmentation::UnicodeSegmentation;

use super::{Builtin, builtin};
use crate::lisp::{
    arguments::Args,
    error::{Outcome, expected},
    machine::Machine,
    number::{Operator, float, operate},
    value::Value,
};

macro_rules! is {
    ($name:literal, $pattern:pat $(if $guard:expr)?) => {
        builtin($name, "x", |_, a| Ok(matches!(&a[0], $pattern $(if $guard)?).into()))
    };
}

pub static TABLE: &[Builtin] = &[
    builtin("type", "x", |_, a| {
        Ok(if a[0].is_nil() {
            Value::Nil
        } else {
            Value::keyword(a[0].kind())
        })
    }),
    builtin("boolean", "x", |_, a| Ok(a[0].is_truthy().into())),
    is!("nil?", Value::Nil),
    is!("some?", x if !x.is_nil()),
    is!("true?", Value::Bool(true)),
    is!("false?", Value::Bool(false)),
    is!("boolean?", Value::Bool(_)),
    is!("number?", x if x.is_number()),
    is!("int?", x if x.is_integer()),
    is!("integer?", x if x.is_integer()),
    is!("rational?", x if x.is_integer()),
    is!("float?", Value::Float(_)),
    is!("double?", Value::Float(_)),
    is!("nat-int?", x if x.is_integer() && x.as_float() >= Some(0.0)),
    is!("pos-int?", x if x.is_integer() && x.as_float() > Some(0.0)),
    is!("neg-int?", x if x.is_integer() && x.as_float() < Some(0.0)),
    is!("infinite?", Value::Float(x) if x.is_infinite()),
    is!("NaN?", x if x.is_nan()),
    builtin("zero?", "number", |_, a| Ok((float(&a[0])? == 0.0).into())),
    builtin("pos?", "number", |_, a| Ok((float(&a[0])? > 0.0).into())),
    builtin("neg?", "number", |_, a| Ok((float(&a[0])? < 0.0).into())),
    builtin("even?", "integer", |m, a| has_parity(m, a, 0)),
    builtin("odd?", "integer", |m, a| has_parity(m, a, 1)),
    is!("string?", Value::Str(_)),
    builtin("char?", "x", |m, a| {
        Ok(
            (matches!(a[0], Value::Str(_)) && m.text(&a[0])?.graphemes(true).take(2).count() == 1)
                .into(),
        )
    }),
    is!("keyword?", Value::Keyword(_)),
    is!("regex?", Value::Regex(_)),
    is!("fn?", x if x.is_function()),
    is!(
        "ifn?",
        Value::Builtin(_) | Value::Function(_) | Value::Keyword(_) | Value::Map(_) | Value::Set(_)
    ),
    is!("vector?", Value::Vector(_)),
    is!("map?", Value::Map(_)),
    is!("set?", Value::Set(_)),
    is!("coll?", x if x.is_collection()),
    is!("seq?", Value::Vector(_)),
    is!("sequential?", Value::Vector(_)),
    is!(
        "seqable?",
        Value::Nil | Value::Str(_) | Value::Vector(_) | Value::Map(_) | Value::Set(_)
    ),
    is!("associative?", Value::Vector(_) | Value::Map(_)),
    is!(
        "counted?",
        Value::Str(_) | Value::Vector(_) | Value::Map(_) | Value::Set(_)
    ),
    is!("indexed?", Value::Str(_) | Value::Vector(_)),
    is!("reversible?", Value::Str(_) | Value::Vector(_)),
    builtin("symbol?", "x", never),
    builtin("decimal?", "x", never),
    builtin("ratio?", "x", never),
    builtin("sorted?", "x", never),
    builtin("map-entry?", "x", never),
];

fn never(_: &mut Machine, _: Args) -> Outcome {
    Ok(false.into())
}

fn has_parity(m: &mut Machine, a: Args, parity: i64) -> Outcome {
    if !a[0].is_integer() && float(&a[0])?.fract() != 0.0 {
        return expected("a whole number", &a[0]);
    }
    Ok((operate(m, Operator::Modulo, &a[0], &Value::Int(2))? == Value::Int(parity)).into())
}
