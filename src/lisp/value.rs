//! The language's values.

use std::{ops::Deref, sync::Arc};

use jiff::{Timestamp, civil::Date};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

use super::{
    arguments::Args,
    builtins::Builtin,
    code::Lambda,
    collections::{Items, Map, Size},
    error::Outcome,
    limits::Lease,
    machine::Machine,
    order::digest_of,
    regex::Regex,
};

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i64),
    /// Never one that fits `Int`.
    Big(Arc<Big>),
    Float(f64),
    Str(Arc<Text>),
    Keyword(Arc<Text>),
    Vector(Arc<Items>),
    Map(Arc<Map>),
    /// The members are the map's keys.
    Set(Arc<Map>),
    Builtin(&'static Builtin),
    Function(Arc<Function>),
    Regex(Arc<Regex>),
    Var(Arc<Text>),
    Date(Date),
    DateTime(Arc<Timestamp>),
}

pub static NIL: Value = Value::Nil;

pub struct Big {
    pub number: BigInt,
    pub lease: Lease,
}

/// A string with its hashes, since key lookup is the inner loop of most programs.
pub struct Text {
    text: Box<str>,
    pub digest: u64,
    /// That of the text with underscores for its hyphens, if it has any.
    pub underscored_digest: Option<u64>,
    pub lease: Lease,
}

impl Text {
    pub fn new(text: &str) -> Arc<Self> {
        Arc::new(Self {
            text: text.into(),
            digest: digest_of(text),
            underscored_digest: text
                .contains('-')
                .then(|| digest_of(text.replace('-', "_").as_str())),
            lease: Lease::new(text.len()),
        })
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.text
    }
}

pub struct Function {
    pub body: Body,
    /// A closure's captures, or what a function such as `partial` was given.
    pub held: Items,
}

pub type Native = fn(&mut Machine, Args, Args) -> Outcome;

pub enum Body {
    Lambda(Arc<Lambda>),
    /// Takes what the function holds, and then its arguments.
    Native(Native),
}

impl Value {
    pub fn keyword(name: &str) -> Self {
        Self::Keyword(Text::new(name))
    }

    pub fn pair(first: Self, second: Self) -> Self {
        [first, second].into_iter().collect()
    }

    #[inline]
    pub fn is_truthy(&self) -> bool {
        !matches!(self, Self::Nil | Self::Bool(false))
    }

    #[inline]
    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Big(_))
    }

    #[inline]
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Big(_) | Self::Float(_))
    }

    #[inline]
    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(x) if x.is_nan())
    }

    pub fn is_collection(&self) -> bool {
        matches!(self, Self::Vector(_) | Self::Map(_) | Self::Set(_))
    }

    pub fn is_function(&self) -> bool {
        matches!(self, Self::Builtin(_) | Self::Function(_))
    }

    /// The text of a string or keyword.
    #[inline]
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Str(text) | Self::Keyword(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Int(n) => Some(*n as f64),
            Self::Big(big) => big.number.to_f64(),
            Self::Float(x) => Some(*x),
            _ => None,
        }
    }

    #[inline]
    pub fn size(&self) -> Size {
        match self {
            Self::Str(text) | Self::Keyword(text) | Self::Var(text) => {
                Size::flat(text.len() as u64)
            }
            Self::Big(big) => Size::flat(big.number.bits()),
            Self::Regex(regex) => Size::flat(regex.source.len() as u64),
            Self::Vector(items) => items.size,
            Self::Map(map) | Self::Set(map) => map.size,
            Self::Function(function) => function.held.size,
            _ => Size::flat(0),
        }
    }

    /// The steps that hashing or comparing it may take. A key within a key is hashed once for each level.
    #[inline]
    pub fn cost(&self) -> u64 {
        let Size { weight, depth } = self.size();
        if depth == 0 {
            weight / 64
        } else {
            (weight / 16).saturating_mul(depth.into())
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "boolean",
            Self::Int(_) | Self::Big(_) | Self::Float(_) => "number",
            Self::Str(_) => "string",
            Self::Keyword(_) => "keyword",
            Self::Vector(_) => "vector",
            Self::Map(_) => "map",
            Self::Set(_) => "set",
            Self::Builtin(_) | Self::Function(_) => "function",
            Self::Regex(_) => "regex",
            Self::Var(_) => "var",
            Self::Date(_) => "date",
            Self::DateTime(_) => "datetime",
        }
    }
}

impl From<bool> for Value {
    #[inline]
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl From<BigInt> for Value {
    fn from(number: BigInt) -> Self {
        match number.to_i64() {
            Some(small) => Self::Int(small),
            None => Self::Big(Arc::new(Big {
                lease: Lease::new(number.bits() as usize / 8),
                number,
            })),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Str(Text::new(text))
    }
}

impl From<Items> for Value {
    fn from(items: Items) -> Self {
        Self::Vector(Arc::new(items))
    }
}

impl From<&[Value]> for Value {
    fn from(items: &[Value]) -> Self {
        items.iter().cloned().collect()
    }
}

impl From<Map> for Value {
    fn from(map: Map) -> Self {
        Self::Map(Arc::new(map))
    }
}

impl FromIterator<Value> for Value {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        values.into_iter().collect::<Items>().into()
    }
}
