//! The built-in functions, by name. Each pays for its work before or while it does it.

mod access;
mod aggregate;
mod build;
mod format;
mod functions;
mod host;
mod interop;
mod maps;
mod numbers;
mod patterns;
mod predicates;
mod sorting;
mod strings;
mod transform;
mod trees;
mod types;

use std::sync::LazyLock;

use indexmap::IndexMap;

use super::{
    arguments::Args,
    error::{Outcome, blame, stop, usage},
    machine::Machine,
    value::Value,
};

type Implementation = fn(&mut Machine, Args) -> Outcome;

pub struct Builtin {
    pub name: &'static str,
    parameters: &'static str,
    least: usize,
    most: usize,
    run: Implementation,
}

/// The parameters give the arity: one that ends in `?` is optional, and one that ends in `...` takes any number.
pub const fn builtin(name: &'static str, parameters: &'static str, run: Implementation) -> Builtin {
    let mut least = 0;
    let mut most = 0usize;
    let mut rest = parameters.as_bytes();
    while let [byte, after @ ..] = rest {
        if matches!(after, [] | [b' ', ..]) {
            least += !matches!(byte, b'?' | b'.') as usize;
            most = if *byte == b'.' {
                usize::MAX
            } else {
                most.saturating_add(1)
            };
        }
        rest = after;
    }

    Builtin {
        name,
        parameters,
        least,
        most,
        run,
    }
}

impl Builtin {
    /// For one that checks the number of its arguments itself.
    pub const fn taking_any(self) -> Self {
        Self {
            least: 0,
            most: usize::MAX,
            ..self
        }
    }

    #[inline]
    pub fn call(&self, machine: &mut Machine, arguments: &[Value]) -> Outcome {
        if arguments.len() < self.least || arguments.len() > self.most {
            return self.wrong_arity(arguments.len());
        }

        machine.spend(arguments.len() as u64 / 3)?;
        match (self.run)(machine, Args(arguments)) {
            Ok(value) => machine.admit(value),
            Err(stop) => Err(blame(stop, self.name, self.parameters)),
        }
    }

    #[cold]
    fn wrong_arity(&self, given: usize) -> Outcome {
        let advice = match self.name {
            "=" | "not=" | "<" | ">" | "<=" | ">=" => {
                "; join comparisons with and, as in (and (< a b) (< b c))"
            }
            "round" => "; for two decimals write (/ (round (* x 100)) 100)",
            "range" => "; nothing is endless, so give the end",
            _ if given + 1 == self.least && self.parameters.contains("coll") => {
                "; there are no transducers"
            }
            _ => "",
        };

        let usage = usage(self.name, self.parameters);
        stop(
            "arity",
            format!(
                "{} got {given} argument(s); write {usage}{advice}",
                self.name
            ),
        )
    }
}

static ALL: LazyLock<IndexMap<&str, &Builtin>> = LazyLock::new(|| {
    let tables = [
        access::TABLE,
        aggregate::TABLE,
        build::TABLE,
        format::TABLE,
        functions::TABLE,
        host::TABLE,
        interop::TABLE,
        maps::TABLE,
        numbers::TABLE,
        patterns::TABLE,
        predicates::TABLE,
        sorting::TABLE,
        strings::TABLE,
        transform::TABLE,
        trees::TABLE,
        types::TABLE,
    ];

    tables
        .into_iter()
        .flatten()
        .map(|builtin| (builtin.name, builtin))
        .collect()
});

pub fn named(name: &str) -> Option<Value> {
    let constant = || {
        interop::CONSTANTS
            .iter()
            .find(|(constant, _)| *constant == name)
            .map(|(_, x)| Value::Float(*x))
    };

    ALL.get(name)
        .map(|builtin| Value::Builtin(builtin))
        .or_else(constant)
}

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    ALL.keys()
        .copied()
        .chain(interop::CONSTANTS.map(|(name, _)| name))
}

pub fn interop_names() -> Vec<&'static str> {
    interop::TABLE.iter().map(|builtin| builtin.name).collect()
}

/// The function that reads `*1`, `*2` or `*3`.
pub fn earlier_result(name: &str) -> Option<&'static Builtin> {
    host::RESULTS.iter().find(|builtin| builtin.name == name)
}

/// The function that builds a `where` predicate from a field and a value.
pub fn where_operator(operator: &str) -> Option<&'static Builtin> {
    predicates::OPERATORS
        .iter()
        .find(|(name, _)| *name == operator)
        .map(|(_, builtin)| builtin)
}
