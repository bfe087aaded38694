//! The ways in which a program stops early.

use super::{collections::Items, print::describe, value::Value};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// One stable word, by which a report ranks errors.
    pub class: &'static str,
    /// What the model reads.
    pub message: String,
}

impl Error {
    pub(super) fn new(class: &'static str, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
        }
    }
}

pub enum Stop {
    Error(Error),
    /// An error that does not yet name the built-in that met it.
    Argument(Error),
    Return(Value),
    Fail(Value),
    Recur(Items),
}

/// Boxed, so that the usual result is no larger than a value.
pub type Outcome<T = Value> = Result<T, Box<Stop>>;

impl From<Error> for Box<Stop> {
    fn from(error: Error) -> Self {
        Box::new(Stop::Error(error))
    }
}

pub fn stop<T>(class: &'static str, message: impl Into<String>) -> Outcome<T> {
    Err(Error::new(class, message).into())
}

pub fn refuse<T>(class: &'static str, message: impl Into<String>) -> Outcome<T> {
    Err(Box::new(Stop::Argument(Error::new(class, message))))
}

pub fn expected<T>(wanted: &str, got: &Value) -> Outcome<T> {
    refuse("type", format!("expected {wanted}, got {}", describe(got)))
}

/// Says which function or form refused its argument, and how it is written.
pub fn blame(mut stop: Box<Stop>, name: &str, parameters: &str) -> Box<Stop> {
    if let Stop::Argument(Error { class, message }) = &*stop {
        *stop = Stop::Error(Error::new(
            class,
            format!("{name}: {message}. Usage: {}", usage(name, parameters)),
        ));
    }
    stop
}

pub fn usage(name: &str, parameters: &str) -> String {
    if parameters.is_empty() {
        format!("({name})")
    } else {
        format!("({name} {parameters})")
    }
}
