//! A recipe's values, in which every text is a Jinja template over a row.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use regex::Regex;
use serde_json::Value;

use crate::input::Table;
use crate::input::grid::Cell;
use crate::record::JsonObject;
use crate::text::plain;

fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// Each pattern is compiled once, and used for every row.
fn with_regex<T>(pattern: &str, work: impl FnOnce(&Regex) -> T) -> Result<T, Error> {
    thread_local!(static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default());

    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains_key(pattern) {
            compiled.insert(pattern.to_owned(), Regex::new(pattern).map_err(invalid)?);
        }
        Ok(work(&compiled[pattern]))
    })
}

/// A list that a CSV file holds as text.
fn structure(value: minijinja::Value) -> Result<minijinja::Value, Error> {
    let Some(text) = value.as_str() else {
        return Ok(value);
    };
    let structure = Cell::of_text(text).structure();
    Ok(Serde(&structure.ok_or_else(|| invalid("expected a list"))?).into())
}

fn position(items: minijinja::Value, wanted: minijinja::Value) -> Result<usize, Error> {
    let found = items.try_iter()?.position(|item| item == wanted);
    found.ok_or_else(|| invalid(format_args!("`{wanted}` is not among the options")))
}

static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_fuel(Some(1_000_000));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);

    jinja.add_test("matching", |text: String, pattern: String| {
        with_regex(&pattern, |regex| regex.is_match(&text))
    });
    jinja.add_filter(
        "substitute",
        |text: String, pattern: String, new: String| {
            with_regex(&pattern, |regex| regex.replace_all(&text, new).into_owned())
        },
    );
    jinja.add_filter("structure", structure);
    jinja.add_filter("position", position);
    jinja.add_function("refuse", |reason: String| Err::<bool, _>(invalid(reason)));
    jinja
});

/// The inside of a text that is one `{{ expression }}`, whose value may be a list or a table.
fn lone_expression(text: &str) -> Option<&str> {
    let inside = text.trim().strip_prefix("{{")?.strip_suffix("}}")?;
    let is_lone = !inside.contains("{{") && !inside.starts_with('-') && !inside.ends_with('-');
    is_lone.then_some(inside)
}

fn evaluated(written: &Value, row: &minijinja::Value) -> Result<Value, Error> {
    match written {
        Value::String(text) => match lone_expression(text) {
            Some(expression) => {
                let value = JINJA.compile_expression(expression)?.eval(row.clone())?;
                if value.is_undefined() {
                    return Err(invalid(format_args!(
                        "`{}` has no value",
                        expression.trim()
                    )));
                }
                serde_json::to_value(value).map_err(invalid)
            }
            None => Ok(JINJA.render_str(text, row.clone())?.into()),
        },
        Value::Array(items) => items.iter().map(|item| evaluated(item, row)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| Ok((key.clone(), evaluated(value, row)?)))
            .collect(),
        other => Ok(other.clone()),
    }
}

fn add_variables(written: &Value, variables: &mut BTreeSet<String>) -> Result<(), Error> {
    match written {
        Value::String(text) => {
            variables.extend(JINJA.template_from_str(text)?.undeclared_variables(false));
            Ok(())
        }
        Value::Array(items) => items
            .iter()
            .try_for_each(|item| add_variables(item, variables)),
        Value::Object(fields) => fields
            .values()
            .try_for_each(|value| add_variables(value, variables)),
        _ => Ok(()),
    }
}

/// What a row's formulas can name.
pub struct Scope(minijinja::Value);

impl Scope {
    pub fn of(values: &JsonObject) -> Scope {
        Scope(Serde(values).into())
    }
}

#[derive(Clone)]
pub struct Formula {
    /// `file:line` and its key.
    place: String,
    written: Value,
    pub variables: BTreeSet<String>,
}

impl Formula {
    pub fn take(table: &mut Table, key: &str) -> Result<Option<Formula>> {
        let place = format!("`{key}` at {}", table.place(key));
        table.take_with(key, |written: Value| {
            let mut variables = BTreeSet::new();
            add_variables(&written, &mut variables)
                .map_err(|error| anyhow!("this is not a valid Jinja template: {error}"))?;
            Ok(Formula {
                place,
                written,
                variables,
            })
        })
    }

    pub fn value(&self, scope: &Scope) -> Result<Value> {
        evaluated(&self.written, &scope.0).map_err(|error| {
            let reason = error
                .detail()
                .map_or(error.kind().to_string(), str::to_owned);
            anyhow!("{reason} ({})", self.place)
        })
    }

    /// None where it is empty.
    pub fn text(&self, scope: &Scope) -> Result<Option<String>> {
        let value = Some(self.value(scope)?).filter(|value| !value.is_null());
        let text = value.map(|value| plain(&value).trim().to_owned());
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        Ok(minijinja::Value::from(Serde(&self.value(scope)?)).is_true())
    }
}
