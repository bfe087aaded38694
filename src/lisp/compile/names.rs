//! Finds what a name stands for: a local, a definition, a data set, a tool or a built-in.

use std::rc::Rc;

use super::{CORE, Compiled, Compiler, Scope, written};
use crate::lisp::{
    builtins, code::Code, error::Error, hints, limits::LOCALS, print::cut, tools, value::Value,
};

const PREFIXES: [&str; 10] = [
    "clojure.string/",
    "str/",
    "string/",
    "clojure.core/",
    "core/",
    "clojure.set/",
    "set/",
    "regex/",
    "Math/",
    "java.time.",
];

fn local(scope: &mut Scope, outer: &mut [Scope], name: &Rc<str>) -> Option<Code> {
    if let Some(slot) = scope.locals.iter().rposition(|local| local == name) {
        return Some(Code::Local(slot));
    }
    if scope.own_name.as_ref() == Some(name) {
        return Some(Code::This);
    }

    if let Some(index) = scope
        .captures
        .iter()
        .position(|(captured, _)| captured == name)
    {
        return Some(Code::Captured(index));
    }

    let (parent, outer) = outer.split_last_mut()?;
    scope
        .captures
        .push((name.clone(), local(parent, outer, name)?));
    Some(Code::Captured(scope.captures.len() - 1))
}

impl Compiler<'_> {
    /// What the program itself has bound to the name.
    pub(super) fn bound(&mut self, name: &Rc<str>, optional: bool) -> Option<Code> {
        local(&mut self.scope, &mut self.outer, name).or_else(|| {
            let index = self
                .globals
                .get_index_of(&**name)
                .filter(|index| self.defined.contains(index))?;
            Some(Code::Global { index, optional })
        })
    }

    pub(super) fn symbol(&mut self, name: &Rc<str>, optional: bool) -> Compiled {
        if let Some(code) = self.bound(name, optional) {
            return Ok(code);
        }

        if let Some(set) = name.strip_prefix("data/") {
            return Ok(Code::Constant(
                self.world.data.field(set).cloned().unwrap_or_default(),
            ));
        }

        if name.starts_with("tool/") {
            return tools::named(name, self.world).map(|tool| Code::Constant(Value::Builtin(tool)));
        }

        if let Some(result) = builtins::earlier_result(name) {
            return Ok(Code::Call(
                Box::new(Code::Constant(Value::Builtin(result))),
                Vec::new(),
            ));
        }

        let bare = PREFIXES
            .iter()
            .find_map(|prefix| name.strip_prefix(prefix))
            .unwrap_or(name);
        if let Some(value) = builtins::named(bare) {
            return Ok(Code::Constant(value));
        }

        let (index, _) = self.globals.insert_full(name.to_string());
        if !optional && self.awaited.iter().all(|(awaited, _)| *awaited != index) {
            let error = match written(name) {
                Some(usage) => Error::new(
                    "bad_form",
                    format!(
                        "`{name}` is a special form, not a value; write {usage}, inside a fn if you need one"
                    ),
                ),
                // Only the first few can be reported, and a search of the locals for each would be slow.
                None if self.awaited.len() > 20 => hints::unknown(name, bare, std::iter::empty()),
                None => {
                    let scopes = self.outer.iter().chain([&self.scope]);
                    hints::unknown(
                        name,
                        bare,
                        scopes.flat_map(|scope| &scope.locals).map(|local| &**local),
                    )
                }
            };

            self.awaited.push((index, error));
        }

        Ok(Code::Global { index, optional })
    }

    pub(super) fn define(&mut self, name: &str) -> Compiled<usize> {
        if CORE.contains(&name) || (name.contains('/') && name != "/") {
            return Err(Error::new(
                "bad_form",
                format!("`{}` cannot be defined; choose another name", cut(name, 40)),
            ));
        }

        let (index, _) = self.globals.insert_full(name.into());
        self.defined.insert(index);
        Ok(index)
    }

    pub(super) fn declare(&mut self, name: &Rc<str>) -> Compiled<usize> {
        let slot = self.scope.locals.len();
        if slot >= LOCALS {
            return Err(Error::new(
                "limit",
                format!("a function may have {LOCALS} local names"),
            ));
        }

        self.scope.locals.push(name.clone());
        self.scope.slots = self.scope.slots.max(slot + 1);
        Ok(slot)
    }
}
