//! Functions that call or combine other functions.

use std::sync::Arc;

use super::{Builtin, builtin};
use crate::lisp::{
    arguments::Args,
    collections::Items,
    error::Outcome,
    machine::Machine,
    value::{Body, Function, Native, Value},
};

pub static TABLE: &[Builtin] = &[
    builtin("apply", "f argument... coll", |m, a| {
        let last = m.sequence(a.last())?;
        let arguments: Items = a
            .after(1)
            .iter()
            .take(a.len() - 2)
            .chain(last.iter())
            .cloned()
            .collect();
        m.call(&a[0], &arguments)
    }),
    builtin("identity", "x", |_, a| Ok(a[0].clone())),
    // Nothing is lazy, so there is nothing left to force.
    builtin("doall", "coll", |_, a| Ok(a[0].clone())),
    builtin("dorun", "coll", |_, _| Ok(Value::Nil)),
    builtin("comp", "f...", |_, a| {
        holding(a, |m, functions, a| {
            let Some((innermost, outer)) = functions.0.split_last() else {
                return Ok(a[0].clone());
            };
            let first = m.call(innermost, a.0)?;
            outer
                .iter()
                .rev()
                .try_fold(first, |value, function| m.apply(function, &value))
        })
    }),
    builtin("partial", "f argument...", |_, a| {
        holding(a, |m, held, a| {
            m.call(
                &held[0],
                &held.after(1).iter().chain(a.0).cloned().collect::<Items>(),
            )
        })
    }),
    builtin("complement", "f", |_, a| {
        holding(a, |m, held, a| {
            Ok((!m.call(&held[0], a.0)?.is_truthy()).into())
        })
    }),
    builtin("constantly", "x", |_, a| {
        holding(a, |_, held, _| Ok(held[0].clone()))
    }),
    builtin("fnil", "f default more...", |_, a| {
        holding(a, |m, held, a| {
            let filled =
                a.0.iter()
                    .zip(1..)
                    .map(|(given, place)| if given.is_nil() { &held[place] } else { given });
            m.call(&held[0], &filled.cloned().collect::<Items>())
        })
    }),
    builtin("juxt", "f...", |_, a| {
        holding(a, |m, held, a| {
            held.0.iter().map(|f| m.call(f, a.0)).collect()
        })
    }),
    builtin("every-pred", "predicate more...", |_, a| {
        holding(a, |m, held, a| {
            Ok(first_result(m, held, a, false)?.is_none().into())
        })
    }),
    builtin("some-fn", "f more...", |_, a| {
        holding(a, |m, held, a| {
            let mut last = Value::Nil;
            for (function, argument) in each_with_each(held, a) {
                last = m.apply(function, argument)?;
                if last.is_truthy() {
                    break;
                }
            }
            Ok(last)
        })
    }),
];

/// A function that runs with `held` before its own arguments.
pub fn holding(held: Args, run: Native) -> Outcome {
    Ok(Value::Function(Arc::new(Function {
        body: Body::Native(run),
        held: held.0.iter().cloned().collect(),
    })))
}

fn each_with_each<'a>(
    functions: Args<'a>,
    a: Args<'a>,
) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    functions
        .0
        .iter()
        .flat_map(move |function| a.0.iter().map(move |argument| (function, argument)))
}

/// The first result, of any predicate on any argument, whose truth is `wanted`.
pub fn first_result(
    m: &mut Machine,
    predicates: Args,
    a: Args,
    wanted: bool,
) -> Outcome<Option<Value>> {
    for (predicate, argument) in each_with_each(predicates, a) {
        let result = m.apply(predicate, argument)?;
        if result.is_truthy() == wanted {
            return Ok(Some(result));
        }
    }
    Ok(None)
}
