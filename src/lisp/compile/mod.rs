//! Checks forms and resolves their names, so that a misspelling is caught before anything runs.

mod binding;
mod expand;
mod names;

use std::{collections::HashSet, rc::Rc};

use indexmap::IndexSet;

use super::{
    code::{Code, Lambda},
    error::Error,
    hints,
    limits::EXPANDED_DEPTH,
    reader::Form,
    value::Value,
    world::World,
};

/// The forms that are not functions, with how each is written.
pub const FORMS: &[(&str, &str)] = &[
    ("def", "(def name value)"),
    ("defonce", "(defonce name value)"),
    ("defn", "(defn name [x] body)"),
    ("defn-", "(defn- name [x] body)"),
    ("letfn", "(letfn [(name [x] body) ...] body)"),
    ("fn", "(fn [x] body)"),
    ("let", "(let [name value ...] body)"),
    ("loop", "(loop [name value ...] body)"),
    ("recur", "(recur value ...)"),
    ("do", "(do form ...)"),
    ("and", "(and x y ...)"),
    ("or", "(or x y ...)"),
    ("comment", "(comment form ...)"),
    (
        "if",
        "(if test then else), with (do ...) around several forms",
    ),
    ("if-not", "(if-not test then else)"),
    ("when", "(when test body)"),
    ("when-not", "(when-not test body)"),
    ("cond", "(cond test result ... :else result)"),
    (
        "case",
        "(case x constant result ... default), or cond to compare with names",
    ),
    ("condp", "(condp predicate x test result ... default)"),
    (
        "if-let",
        "(if-let [name value] then else), with one plain name; destructure in an inner let",
    ),
    (
        "when-let",
        "(when-let [name value] body), with one plain name; destructure in an inner let",
    ),
    (
        "if-some",
        "(if-some [name value] then else), with one plain name",
    ),
    (
        "when-some",
        "(when-some [name value] body), with one plain name",
    ),
    (
        "when-first",
        "(when-first [name coll] body), with one plain name",
    ),
    (
        "for",
        "(for [x coll :when test :let [name value] :while test] body)",
    ),
    ("doseq", "(doseq [x coll :when test] body)"),
    ("->", "(-> x step ...)"),
    ("->>", "(->> x step ...)"),
    ("as->", "(as-> x name step ...)"),
    ("cond->", "(cond-> x test step ...)"),
    ("cond->>", "(cond->> x test step ...)"),
    ("some->", "(some-> x step ...)"),
    ("some->>", "(some->> x step ...)"),
    (
        "where",
        "(where :field = value), with one of = not= < > <= >= in includes",
    ),
    ("task", "(task \"id\" expression)"),
];

/// Expansions are written in these, so no name may shadow them.
const CORE: [&str; 9] = [
    "def", "fn", "let", "loop", "recur", "do", "or", "if", "cond",
];

type Compiled<T = Code> = Result<T, Error>;

/// In tail position, the number of values that `recur` takes.
type Tail = Option<usize>;

/// The names of one function.
#[derive(Default)]
struct Scope {
    own_name: Option<Rc<str>>,
    /// A local's position is its slot.
    locals: Vec<Rc<str>>,
    slots: usize,
    captures: Vec<(Rc<str>, Code)>,
}

struct Compiler<'a> {
    world: &'a World,
    globals: &'a mut IndexSet<String>,
    defined: HashSet<usize>,
    /// Names that nothing has defined yet. A later `def` in the program still may.
    awaited: Vec<(usize, Error)>,
    scope: Scope,
    outer: Vec<Scope>,
    depth: usize,
    temporaries: usize,
}

/// Adds the program's new names to `globals`, of which those at `defined` have values.
pub fn compile(
    forms: &[Form],
    world: &World,
    globals: &mut IndexSet<String>,
    defined: HashSet<usize>,
) -> Compiled<Lambda> {
    let mut compiler = Compiler {
        world,
        globals,
        defined,
        awaited: Vec::new(),
        scope: Scope::default(),
        outer: Vec::new(),
        depth: 0,
        temporaries: 0,
    };

    let body = compiler.body(forms, None);
    let slots = compiler.scope.slots;

    // A missing macro makes its body look malformed, so it is the better thing to report.
    match compiler.unknown_name() {
        Some(unknown) if body.is_ok() || unknown.class == "unsupported" => Err(unknown),
        _ => Ok(Lambda {
            signature: String::new(),
            parameters: Vec::new(),
            variadic: false,
            slots,
            body: body?,
        }),
    }
}

fn written(name: &str) -> Option<&'static str> {
    FORMS
        .iter()
        .find(|(form, _)| *form == name)
        .map(|(_, usage)| *usage)
}

fn malformed<T>(name: &str) -> Compiled<T> {
    Err(Error::new(
        "bad_form",
        format!(
            "malformed {name}; write {}",
            written(name).unwrap_or_default()
        ),
    ))
}

fn too_deep() -> Error {
    Error::new(
        "limit",
        "the program nests too deeply; name its parts with def or let",
    )
}

impl Compiler<'_> {
    fn form(&mut self, form: &Form, tail: Tail) -> Compiled {
        self.depth += 1;
        if self.depth > EXPANDED_DEPTH {
            return Err(too_deep());
        }

        let locals = self.scope.locals.len();
        let code = match form {
            Form::Literal(value) => Code::Constant(value.clone()),
            Form::Symbol(name) => self.symbol(name, false)?,
            Form::Vector(forms) => Code::Vector(self.each(forms)?),
            Form::Set(forms) => Code::Set(self.each(forms)?),
            Form::Map(forms) => Code::Map(self.pairs(forms, None)?),
            Form::List(forms) => match forms.split_first() {
                None => Code::Vector(Vec::new()),
                Some((Form::Symbol(name), rest)) if self.is_special(name) => {
                    self.special(name, rest, tail)?
                }
                Some((head, rest)) => Code::Call(self.boxed(head)?, self.each(rest)?),
            },
        };

        self.scope.locals.truncate(locals);
        self.depth -= 1;
        Ok(code)
    }

    fn is_special(&mut self, name: &Rc<str>) -> bool {
        CORE.contains(&&**name) || (written(name).is_some() && self.bound(name, false).is_none())
    }

    fn boxed(&mut self, form: &Form) -> Compiled<Box<Code>> {
        self.form(form, None).map(Box::new)
    }

    fn each(&mut self, forms: &[Form]) -> Compiled<Vec<Code>> {
        forms.iter().map(|form| self.form(form, None)).collect()
    }

    fn pairs(&mut self, forms: &[Form], tail: Tail) -> Compiled<Vec<(Code, Code)>> {
        forms
            .as_chunks()
            .0
            .iter()
            .map(|[a, b]| Ok((self.form(a, None)?, self.form(b, tail)?)))
            .collect()
    }

    /// Only the last form is in tail position.
    fn series(&mut self, forms: &[Form], tail: Tail, optional_names: bool) -> Compiled<Vec<Code>> {
        let compile = |(index, form): (usize, &Form)| match form {
            Form::Symbol(name) => self.symbol(name, optional_names),
            _ => self.form(form, tail.filter(|_| index + 1 == forms.len())),
        };
        forms.iter().enumerate().map(compile).collect()
    }

    fn body(&mut self, forms: &[Form], tail: Tail) -> Compiled {
        match forms {
            [only] => self.form(only, tail),
            _ => self.series(forms, tail, false).map(Code::Do),
        }
    }

    fn special(&mut self, name: &str, forms: &[Form], tail: Tail) -> Compiled {
        let nil = || Box::new(Code::Constant(Value::Nil));
        Ok(match (name, forms) {
            ("comment", _) => *nil(),
            ("do", _) => self.body(forms, tail)?,
            ("and", _) => Code::And(self.series(forms, tail, false)?),
            ("or", _) => Code::Or(self.series(forms, tail, true)?),
            ("if", [_, _]) => Code::Cond(self.pairs(forms, tail)?, nil()),
            ("if", [_, _, otherwise]) => Code::Cond(
                self.pairs(forms, tail)?,
                Box::new(self.form(otherwise, tail)?),
            ),
            ("cond", _) if forms.len().is_multiple_of(2) => {
                Code::Cond(self.pairs(forms, tail)?, nil())
            }
            (
                "def" | "defonce",
                [Form::Symbol(global), value]
                | [Form::Symbol(global), Form::Literal(Value::Str(_)), value],
            ) => {
                // In (def count (count xs)), the inner name is still the built-in.
                let value = self.boxed(value)?;
                Code::Define {
                    index: self.define(global)?,
                    value,
                    once: name == "defonce",
                }
            }
            (
                "defn" | "defn-",
                [
                    Form::Symbol(global),
                    Form::Literal(Value::Str(_)),
                    rest @ ..,
                ]
                | [Form::Symbol(global), rest @ ..],
            ) => {
                let index = self.define(global)?;
                Code::Define {
                    index,
                    value: Box::new(self.function(name, Some(global), rest)?),
                    once: false,
                }
            }
            ("fn", [Form::Symbol(own_name), rest @ ..]) => {
                self.function(name, Some(own_name), rest)?
            }
            ("fn", _) => self.function(name, None, forms)?,
            ("let", [Form::Vector(bindings), body @ ..]) => Code::Let(
                self.bindings(name, bindings)?,
                Box::new(self.body(body, tail)?),
            ),
            ("loop", [Form::Vector(bindings), body @ ..]) => Code::Loop(
                self.bindings(name, bindings)?,
                Box::new(self.body(body, Some(bindings.len() / 2))?),
            ),
            ("recur", _) => match tail {
                Some(count) if count == forms.len() => Code::Recur(self.each(forms)?),
                Some(count) => {
                    let message = format!(
                        "recur needs one value for each of {count} bindings, got {}",
                        forms.len()
                    );
                    return Err(Error::new("arity", message));
                }
                None => {
                    return Err(Error::new(
                        "bad_form",
                        "recur must be the last thing that a loop or fn does",
                    ));
                }
            },
            ("for" | "doseq", [Form::Vector(clauses), body @ ..])
                if !body.is_empty() || name == "doseq" =>
            {
                Code::For {
                    clauses: self.clauses(name, clauses)?,
                    body: Box::new(self.body(body, None)?),
                    collect: name == "for",
                }
            }
            ("task", [id, value]) => Code::Task {
                id: self.boxed(id)?,
                value: self.boxed(value)?,
            },
            _ => {
                let expansion = self.expand(name, forms)?;
                self.form(&expansion, tail)?
            }
        })
    }

    fn unknown_name(&self) -> Option<Error> {
        let (index, error) = self
            .awaited
            .iter()
            .find(|(index, _)| !self.defined.contains(index))?;
        let defined = self
            .globals
            .iter()
            .enumerate()
            .filter(|(index, _)| self.defined.contains(index));
        let host = self.world.names();
        let known = defined
            .map(|(_, name)| name)
            .chain(&host)
            .map(String::as_str);

        Some(hints::with_suggestion(
            error,
            self.globals.get_index(*index)?,
            known,
        ))
    }
}
