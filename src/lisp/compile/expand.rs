//! Rewrites the derived forms in the core ones. No expansion repeats a form of the program, so none can explode.

use super::{Compiled, Compiler, malformed, too_deep};
use crate::lisp::{builtins, limits::SOURCE_DEPTH, reader::Form, value::Value};

const NIL: Form = Form::Literal(Value::Nil);
const MOST_LOCAL_FUNCTIONS: usize = 32;

fn core(head: &str, rest: impl IntoIterator<Item = Form>) -> Form {
    Form::List([Form::symbol(head)].into_iter().chain(rest).collect())
}

/// Holds the built-in itself, since the program may have shadowed its name.
fn call(builtin: &str, arguments: &[&Form]) -> Form {
    let head = Form::Literal(builtins::named(builtin).unwrap_or_default());
    Form::List([&head].iter().chain(arguments).copied().cloned().collect())
}

fn bind(bindings: impl IntoIterator<Item = Form>, body: Form) -> Form {
    core("let", [Form::Vector(bindings.into_iter().collect()), body])
}

fn block(body: &[Form]) -> Form {
    core("do", body.iter().cloned())
}

fn thread(arrow: &str, value: Form, step: &Form) -> Form {
    let mut forms = match step {
        Form::List(forms) if !forms.is_empty() && !is_function(forms) => forms.to_vec(),
        _ => vec![step.clone()],
    };

    forms.insert(
        if arrow.ends_with(">>") {
            forms.len()
        } else {
            1
        },
        value,
    );

    Form::List(forms.into())
}

/// A step such as `#(* % 2)` is called, since nobody means to thread a value into its source.
fn is_function(forms: &[Form]) -> bool {
    forms.first().and_then(Form::as_symbol) == Some("fn")
}

fn choose(branches: Vec<[Form; 2]>, default: &[Form]) -> Form {
    core(
        "cond",
        branches
            .into_iter()
            .flatten()
            .chain([Form::Literal(true.into()), block(default)]),
    )
}

impl Compiler<'_> {
    /// The space keeps it apart from any name that can be read.
    fn temporary(&mut self) -> Form {
        self.temporaries += 1;
        Form::symbol(&format!(" {}", self.temporaries))
    }

    pub(super) fn expand(&mut self, name: &str, forms: &[Form]) -> Compiled<Form> {
        let Some((first, rest)) = forms.split_first() else {
            return malformed(name);
        };

        let it = self.temporary();
        let start = [it.clone(), first.clone()];
        Ok(match (name, rest) {
            ("if-not", [_] | [_, _]) => core(
                "if",
                [call("not", &[first])]
                    .into_iter()
                    .chain(rest.iter().cloned()),
            ),
            ("letfn", _) => bind(local_functions(first)?, block(rest)),
            ("when", _) => core("if", [first.clone(), block(rest)]),
            ("when-not", _) => core("if", [first.clone(), NIL, block(rest)]),
            ("if-let" | "if-some", [then, otherwise @ ..]) if otherwise.len() < 2 => {
                conditional(name, it, first, then.clone(), block(otherwise))?
            }
            ("when-let" | "when-some" | "when-first", _) => {
                conditional(name, it, first, block(rest), NIL)?
            }
            ("case", _) => {
                let (pairs, default) = rest.as_chunks();
                let mut branches = Vec::new();
                for [test, result] in pairs {
                    let constants = if let Form::List(group) = test {
                        group
                    } else {
                        std::slice::from_ref(test)
                    };

                    if constants
                        .iter()
                        .any(|form| matches!(form, Form::Symbol(_) | Form::List(_)))
                    {
                        return malformed(name);
                    }

                    branches.push([
                        core("or", constants.iter().map(|form| call("=", &[&it, form]))),
                        result.clone(),
                    ]);
                }

                bind(start, choose(branches, default))
            }
            ("condp", [value, rest @ ..]) => {
                let subject = self.temporary();
                let (pairs, default) = rest.as_chunks();
                let test =
                    |form: &Form| Form::List([it.clone(), form.clone(), subject.clone()].into());
                let branches = pairs
                    .iter()
                    .map(|[form, result]| [test(form), result.clone()])
                    .collect();

                bind(
                    start.into_iter().chain([subject, value.clone()]),
                    choose(branches, default),
                )
            }
            ("->" | "->>", _) if rest.len() > SOURCE_DEPTH => return Err(too_deep()),
            ("->" | "->>", _) => rest
                .iter()
                .fold(first.clone(), |value, step| thread(name, value, step)),
            ("as->", [named, steps @ ..]) => {
                let mut values: Vec<_> = [first].into_iter().chain(steps).cloned().collect();
                let last = values.pop().unwrap_or(NIL);
                bind(
                    values.into_iter().flat_map(|value| [named.clone(), value]),
                    last,
                )
            }
            ("cond->" | "cond->>", _) if rest.len().is_multiple_of(2) => {
                let steps = rest.as_chunks().0.iter().flat_map(|[test, step]| {
                    [
                        it.clone(),
                        core(
                            "if",
                            [test.clone(), thread(name, it.clone(), step), it.clone()],
                        ),
                    ]
                });
                bind(start.into_iter().chain(steps), it.clone())
            }
            ("some->" | "some->>", _) => {
                let steps = rest.iter().flat_map(|step| {
                    [
                        it.clone(),
                        core(
                            "if",
                            [call("some?", &[&it]), thread(name, it.clone(), step)],
                        ),
                    ]
                });
                bind(start.into_iter().chain(steps), it.clone())
            }
            ("where", []) => predicate(first, "truthy", &NIL)?,
            ("where", [Form::Symbol(operator), value]) if &**operator != "truthy" => {
                predicate(first, operator, value)?
            }
            _ => return malformed(name),
        })
    }
}

fn mentions(form: &Form, name: &Form) -> bool {
    match form {
        Form::List(forms) | Form::Vector(forms) | Form::Set(forms) | Form::Map(forms) => {
            forms.iter().any(|inner| mentions(inner, name))
        }
        other => other.as_symbol().is_some() && other.as_symbol() == name.as_symbol(),
    }
}

/// The bindings of a `letfn`, each after those that it calls. A function may call itself, but no two each other.
fn local_functions(definitions: &Form) -> Compiled<Vec<Form>> {
    let Form::Vector(definitions) = definitions else {
        return malformed("letfn");
    };

    let mut waiting = Vec::new();
    for definition in definitions.iter().take(MOST_LOCAL_FUNCTIONS + 1) {
        match definition {
            Form::List(parts) if parts.first().and_then(Form::as_symbol).is_some() => {
                waiting.push((definition, parts))
            }
            _ => return malformed("letfn"),
        }
    }
    if waiting.len() > MOST_LOCAL_FUNCTIONS {
        return Err(too_deep());
    }

    let mut bindings = Vec::new();
    while !waiting.is_empty() {
        let calls_none = |&own: &usize| {
            (0..waiting.len())
                .all(|other| other == own || !mentions(waiting[own].0, &waiting[other].1[0]))
        };
        let next = (0..waiting.len()).find(calls_none).unwrap_or(0);
        let (_, parts) = waiting.remove(next);
        bindings.extend([parts[0].clone(), core("fn", parts.iter().cloned())]);
    }
    Ok(bindings)
}

fn predicate(field: &Form, operator: &str, value: &Form) -> Compiled<Form> {
    let Some(builder) = builtins::where_operator(operator) else {
        return malformed("where");
    };

    Ok(Form::List(
        [
            Form::Literal(Value::Builtin(builder)),
            field.clone(),
            value.clone(),
        ]
        .into(),
    ))
}

fn conditional(
    name: &str,
    it: Form,
    binding: &Form,
    then: Form,
    otherwise: Form,
) -> Compiled<Form> {
    let Form::Vector(binding) = binding else {
        return malformed(name);
    };
    let [target @ Form::Symbol(_), value] = &**binding else {
        return malformed(name);
    };

    let (value, test, bound) = match name {
        "when-first" => (call("seq", &[value]), it.clone(), call("first", &[&it])),
        "if-some" | "when-some" => (value.clone(), call("some?", &[&it]), it.clone()),
        _ => (value.clone(), it.clone(), it.clone()),
    };
    Ok(bind(
        [it, value],
        core("if", [test, bind([target.clone(), bound], then), otherwise]),
    ))
}
