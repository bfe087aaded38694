//! Whether a call's arguments are among the allowed ones.

use serde_json::Value;

use crate::record::JsonObject;
use crate::text::{alternatives, excerpt, pattern};

#[derive(Clone, Copy)]
pub struct Matcher {
    /// Texts are compared as BFCL compares them.
    pub is_loose: bool,
}

/// A list holds the allowed values, and anything else is the only one.
fn choices(allowed: &Value) -> &[Value] {
    match allowed {
        Value::Array(values) => values,
        only => std::slice::from_ref(only),
    }
}

fn may_be_left_out(allowed: &Value) -> bool {
    choices(allowed).is_empty() || choices(allowed).iter().any(|value| value == "")
}

/// Without case, spaces and some punctuation. A number keeps its sign and its point, which change its meaning.
fn loosened(text: &str) -> String {
    let kept = pattern!(r"(\A-[0-9]|[0-9]\.[0-9])|[ ,./_*^-]");
    kept.replace_all(text, "$1")
        .to_lowercase()
        .replace('\'', "\"")
}

fn shown(value: &Value) -> String {
    excerpt(&value.to_string(), 60)
}

impl Matcher {
    fn is_same(self, allowed: &Value, given: &Value) -> bool {
        match (allowed, given) {
            (Value::String(own), Value::String(other)) if self.is_loose => {
                loosened(own) == loosened(other)
            }
            (Value::String(own), Value::Array(items)) => own.is_empty() && items.is_empty(),
            (Value::Number(own), Value::Number(other)) if own.is_f64() || other.is_f64() => {
                own.as_f64() == other.as_f64()
            }
            (Value::Array(own), Value::Array(items)) => {
                own.len() == items.len()
                    && own
                        .iter()
                        .zip(items)
                        .all(|(own, item)| self.is_same(own, item))
            }
            (Value::Object(own), Value::Object(fields)) => self.fault(own, fields).is_none(),
            _ => allowed == given,
        }
    }

    /// The first thing that is wrong, in words.
    pub fn fault(self, allowed: &JsonObject, given: &JsonObject) -> Option<String> {
        if let Some(name) = given.keys().find(|name| !allowed.contains_key(*name)) {
            return Some(format!("`{name}` is not expected"));
        }

        allowed
            .iter()
            .find_map(|(name, values)| match given.get(name) {
                None if may_be_left_out(values) => None,
                None => Some(format!("`{name}` is missing")),
                Some(value) if choices(values).iter().any(|own| self.is_same(own, value)) => None,
                Some(value) => {
                    let wanted =
                        Vec::from_iter(choices(values).iter().filter(|own| *own != "").map(shown));
                    Some(match wanted.is_empty() {
                        true => format!("`{name}` should be left out"),
                        false => format!(
                            "`{name}` is {}, and not {}",
                            shown(value),
                            alternatives(wanted)
                        ),
                    })
                }
            })
    }
}
