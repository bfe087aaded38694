//! Compiles the forms that bind names: parameters, bindings, `for` clauses and destructuring.

use std::{mem, rc::Rc, sync::Arc};

use super::{Compiled, Compiler, Scope, malformed};
use crate::lisp::{
    code::{Clause, Code, Field, Lambda, Pattern},
    error::Error,
    print::cut,
    reader::Form,
    value::Value,
};

fn bad_pattern<T>() -> Compiled<T> {
    Err(Error::new(
        "bad_form",
        "only a name, a vector such as [a b & more] or a map such as {:keys [a b]} can be bound; \
         bindings come in pairs, as in [name value]",
    ))
}

fn outline(form: &Form) -> &str {
    match form {
        Form::Symbol(name) => name,
        Form::Map(_) => "{...}",
        _ => "[...]",
    }
}

impl Compiler<'_> {
    pub(super) fn function(
        &mut self,
        form: &str,
        name: Option<&Rc<str>>,
        forms: &[Form],
    ) -> Compiled {
        let (parameters, body) = match forms {
            [Form::Vector(parameters), body @ ..] => (parameters, body),
            [Form::List(arity), ..] if matches!(arity.first(), Some(Form::Vector(_))) => {
                let advice =
                    "a function has one parameter vector; write two functions, or take [x & more]";
                return Err(Error::new("unsupported", advice));
            }
            _ => return malformed(form),
        };

        let outline = cut(
            &parameters.iter().map(outline).collect::<Vec<_>>().join(" "),
            80,
        );
        let signature = format!(
            "({} [{outline}] ...)",
            name.map_or("fn".into(), |name| cut(name, 40))
        );

        // A `defn` calls itself through its definition, which a later turn may replace.
        let scope = Scope {
            own_name: name.filter(|_| form == "fn").cloned(),
            ..Scope::default()
        };
        self.outer.push(mem::replace(&mut self.scope, scope));

        let Pattern::Vector {
            items: mut parameters,
            rest,
            whole: None,
        } = self.vector_pattern(parameters)?
        else {
            return bad_pattern();
        };

        let variadic = rest.is_some();
        parameters.extend(rest.map(|rest| *rest));
        let body = self.body(body, Some(parameters.len()))?;
        let scope = mem::replace(&mut self.scope, self.outer.pop().unwrap_or_default());

        let lambda = Lambda {
            signature,
            parameters,
            variadic,
            slots: scope.slots,
            body,
        };

        Ok(Code::Closure(
            Arc::new(lambda),
            scope
                .captures
                .into_iter()
                .map(|(_, source)| source)
                .collect(),
        ))
    }

    pub(super) fn bindings(
        &mut self,
        form: &str,
        forms: &[Form],
    ) -> Compiled<Vec<(Pattern, Code)>> {
        let (pairs, []) = forms.as_chunks() else {
            return malformed(form);
        };
        pairs
            .iter()
            .map(|[pattern, value]| self.binding(pattern, value))
            .collect()
    }

    fn binding(&mut self, pattern: &Form, value: &Form) -> Compiled<(Pattern, Code)> {
        let value = self.form(value, None)?;
        Ok((self.pattern(pattern)?, value))
    }

    pub(super) fn clauses(&mut self, form: &str, forms: &[Form]) -> Compiled<Vec<Clause>> {
        let (pairs @ [_, ..], []) = forms.as_chunks() else {
            return malformed(form);
        };

        let clause = |[left, right]: &[Form; 2]| match (left.as_keyword(), right) {
            (None, _) => self
                .binding(left, right)
                .map(|(pattern, items)| Clause::Each(pattern, items)),
            (Some("let"), Form::Vector(bindings)) => self.bindings(form, bindings).map(Clause::Let),
            (Some("when"), _) => self.form(right, None).map(Clause::When),
            (Some("while"), _) => self.form(right, None).map(Clause::While),
            _ => malformed(form),
        };

        pairs.iter().map(clause).collect()
    }

    fn pattern(&mut self, form: &Form) -> Compiled<Pattern> {
        // A default within a pattern is code, so patterns add to the depth of what they hold.
        self.depth += 1;
        let pattern = match form {
            Form::Symbol(name) if &**name != "&" => self.declare(name).map(Pattern::Slot),
            Form::Vector(forms) => self.vector_pattern(forms),
            Form::Map(forms) => self.map_pattern(forms.as_chunks().0),
            _ => bad_pattern(),
        };

        self.depth -= 1;
        pattern
    }

    fn vector_pattern(&mut self, forms: &[Form]) -> Compiled<Pattern> {
        let (forms, whole) = match forms {
            [forms @ .., marker, Form::Symbol(name)] if marker.as_keyword() == Some("as") => {
                (forms, Some(name))
            }
            _ => (forms, None),
        };

        let (forms, rest) = match forms {
            [forms @ .., marker, rest] if marker.as_symbol() == Some("&") => (forms, Some(rest)),
            _ => (forms, None),
        };

        Ok(Pattern::Vector {
            items: forms
                .iter()
                .map(|form| self.pattern(form))
                .collect::<Compiled<_>>()?,
            rest: rest
                .map(|form| self.pattern(form).map(Box::new))
                .transpose()?,
            whole: whole.map(|name| self.declare(name)).transpose()?,
        })
    }

    fn map_pattern(&mut self, entries: &[[Form; 2]]) -> Compiled<Pattern> {
        let mut wanted = Vec::new();
        let mut defaults = Vec::new();
        let mut whole = None;
        for [left, right] in entries {
            match (left.as_keyword(), right) {
                (Some(kind @ ("keys" | "strs")), Form::Vector(names)) => {
                    for form in names.iter() {
                        let Some(name) = form.as_symbol().or(form.as_keyword()) else {
                            return bad_pattern();
                        };
                        let key = if kind == "keys" {
                            Value::keyword(name)
                        } else {
                            name.into()
                        };
                        wanted.push((Form::symbol(name), key));
                    }
                }
                (Some("or"), Form::Map(forms)) => defaults.extend(forms.as_chunks::<2>().0),
                (Some("as"), Form::Symbol(name)) => whole = Some(name),
                (None, Form::Literal(key)) => wanted.push((left.clone(), key.clone())),
                _ => return bad_pattern(),
            }
        }

        let mut fields = Vec::new();
        for (target, key) in wanted {
            // Each default is compiled once: nested patterns that repeat a name would otherwise double at each level.
            let position = defaults.iter().position(|[name, _]| {
                name.as_symbol()
                    .is_some_and(|name| target.as_symbol() == Some(name))
            });
            let default = position
                .map(|at| defaults.swap_remove(at))
                .map(|[_, value]| self.form(value, None));

            fields.push(Field {
                key,
                default: default.transpose()?,
                pattern: self.pattern(&target)?,
            });
        }

        Ok(Pattern::Map {
            fields,
            whole: whole.map(|name| self.declare(name)).transpose()?,
        })
    }
}
