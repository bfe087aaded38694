//! Equality, hashing and the order of values. Callers first pay a value's `cost`.

use std::{
    cmp::Ordering,
    hash::{BuildHasher, Hash, Hasher, RandomState},
    sync::{Arc, LazyLock},
};

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::{number, value::Value};

/// Keyed at random, so that no program can choose keys that collide. No result depends on a digest.
pub fn digest_of(value: impl Hash) -> u64 {
    static STATE: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    STATE.hash_one(value)
}

fn digest(value: &Value) -> u64 {
    match value {
        Value::Nil => 0,
        Value::Bool(truth) => digest_of(truth),
        Value::Int(n) => digest_of(n),
        Value::Big(big) => digest_of(&big.number),
        Value::Float(x) if x.is_nan() => 1,
        Value::Float(x) => match (x.fract() == 0.0).then(|| BigInt::from_f64(*x)).flatten() {
            Some(whole) => digest(&whole.into()),
            None => digest_of((0u8, x.to_bits())),
        },
        Value::Str(text) | Value::Keyword(text) | Value::Var(text) => text.digest,
        Value::Vector(items) => items
            .iter()
            .fold(2, |sum, item| digest_of((sum, tagged(item)))),
        Value::Map(map) | Value::Set(map) => map.iter().fold(3, |sum, (key, value)| {
            digest_of((tagged(key), tagged(value))).wrapping_add(sum)
        }),
        Value::Builtin(builtin) => digest_of(builtin.name),
        Value::Function(function) => digest_of(Arc::as_ptr(function)),
        Value::Regex(regex) => digest_of(&regex.source),
        Value::Date(date) => digest_of(date),
        Value::DateTime(time) => digest_of(time),
    }
}

/// A string and a keyword share a digest, and long vectors of them must not.
fn tagged(value: &Value) -> (u8, u64) {
    (rank(value), digest(value))
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(digest(self));
    }
}

/// NaN equals itself here, so that it can be a key. The `=` of the language says otherwise.
impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Nil, Self::Nil) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Str(a), Self::Str(b))
            | (Self::Keyword(a), Self::Keyword(b))
            | (Self::Var(a), Self::Var(b)) => a.digest == b.digest && ***a == ***b,
            (Self::Vector(a), Self::Vector(b)) => ***a == ***b,
            (Self::Map(a), Self::Map(b)) | (Self::Set(a), Self::Set(b)) => {
                // Looking a key up hashes all of it, and only the lighter value has been paid for.
                let (a, b) = if a.size.weight <= b.size.weight {
                    (a, b)
                } else {
                    (b, a)
                };
                a.len() == b.len() && a.iter().all(|(key, value)| b.get(key) == Some(value))
            }
            (Self::Builtin(a), Self::Builtin(b)) => a.name == b.name,
            (Self::Function(a), Self::Function(b)) => Arc::ptr_eq(a, b),
            (Self::Regex(a), Self::Regex(b)) => a.source == b.source,
            (Self::Date(a), Self::Date(b)) => a == b,
            (Self::DateTime(a), Self::DateTime(b)) => a == b,
            _ => self.is_number() && other.is_number() && number::compare(self, other).is_eq(),
        }
    }
}

impl Eq for Value {}

fn rank(value: &Value) -> u8 {
    match value {
        Value::Int(_) | Value::Big(_) | Value::Float(_) => 0,
        Value::Nil | Value::Bool(_) | Value::Keyword(_) => 1,
        Value::Builtin(_) | Value::Function(_) => 2,
        Value::Regex(_) => 3,
        Value::Var(_) => 4,
        Value::Date(_) => 5,
        Value::DateTime(_) => 6,
        Value::Set(_) => 7,
        Value::Map(_) => 8,
        Value::Vector(_) => 9,
        Value::Str(_) => 10,
    }
}

fn spelling(value: &Value) -> &str {
    match value {
        Value::Nil => "nil",
        Value::Bool(true) => "true",
        Value::Bool(false) => "false",
        Value::Str(text) | Value::Keyword(text) | Value::Var(text) => text,
        Value::Regex(regex) => &regex.source,
        _ => "",
    }
}

/// Erlang's order: numbers, then nil, booleans and keywords by name, then maps, vectors and strings.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        _ if a.is_number() && b.is_number() => number::compare(a, b),
        (Value::Vector(a), Value::Vector(b)) => {
            first_difference(a.iter().zip(b.iter())).then(a.len().cmp(&b.len()))
        }
        (Value::Map(a), Value::Map(b)) | (Value::Set(a), Value::Set(b)) => {
            a.len().cmp(&b.len()).then_with(|| {
                first_difference(a.keys().zip(b.keys()).chain(a.values().zip(b.values())))
            })
        }
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::DateTime(a), Value::DateTime(b)) => a.cmp(b),
        _ => rank(a)
            .cmp(&rank(b))
            .then_with(|| spelling(a).cmp(spelling(b))),
    }
}

fn first_difference<'a>(pairs: impl Iterator<Item = (&'a Value, &'a Value)>) -> Ordering {
    pairs
        .map(|(a, b)| compare(a, b))
        .find(|order| order.is_ne())
        .unwrap_or(Ordering::Equal)
}
