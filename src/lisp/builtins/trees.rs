//! Walks over nested collections.

use super::{Builtin, build::conj, builtin};
use crate::lisp::{
    arguments::Args,
    collections::{Items, Map},
    error::Outcome,
    machine::Machine,
    value::Value,
};

pub static TABLE: &[Builtin] = &[
    builtin("walk", "inner outer form", |m, a| {
        let walked = children(m, &a[2], &|m, child| m.apply(&a[0], child))?;
        m.apply(&a[1], &walked)
    }),
    builtin("prewalk", "f form", |m, a| prewalk(m, &a[0], &a[1])),
    builtin("postwalk", "f form", |m, a| postwalk(m, &a[0], &a[1])),
    builtin("tree-seq", "is-branch children root", |m, a| {
        let mut nodes = Items::default();
        descend(m, a, &a[2], &mut nodes)?;
        Ok(nodes.into())
    }),
];

/// The same kind of collection, with each child replaced.
fn children(
    m: &mut Machine,
    form: &Value,
    replace: &dyn Fn(&mut Machine, &Value) -> Outcome,
) -> Outcome {
    if !form.is_collection() {
        return Ok(form.clone());
    }

    let items: Items = m
        .sequence(form)?
        .iter()
        .map(|child| m.nested(|m| replace(m, child)))
        .collect::<Outcome<_>>()?;
    m.work(2)?;

    let rebuilt = match form {
        Value::Map(_) => conj(m, &Map::default().into(), &items)?,
        Value::Set(_) => m.set_of(&items)?.into_set(),
        _ => items.into(),
    };
    m.admit(rebuilt)
}

fn prewalk(m: &mut Machine, function: &Value, form: &Value) -> Outcome {
    let form = m.apply(function, form)?;
    children(m, &form, &|m, child| prewalk(m, function, child))
}

fn postwalk(m: &mut Machine, function: &Value, form: &Value) -> Outcome {
    let form = children(m, form, &|m, child| postwalk(m, function, child))?;
    m.apply(function, &form)
}

fn descend(m: &mut Machine, a: Args, node: &Value, nodes: &mut Items) -> Outcome<()> {
    m.work(1)?;
    nodes.push(node.clone());
    if m.holds(&a[0], node)? {
        let children = m.apply(&a[1], node)?;
        m.sequence(&children)?
            .iter()
            .try_for_each(|child| m.nested(|m| descend(m, a, child, nodes)))?;
    }

    Ok(())
}
