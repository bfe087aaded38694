//! Vectors and maps that know their own size. Maps keep the order of insertion.

use std::{
    hash::{BuildHasherDefault, Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use indexmap::{Equivalent, IndexMap};

use super::{
    limits::{Lease, SLOT_BYTES},
    value::Value,
};

#[derive(Clone, Copy)]
pub struct Size {
    /// Bytes, with shared parts counted each time that they appear.
    pub weight: u64,
    pub depth: u32,
}

impl Size {
    const EMPTY: Self = Self {
        weight: 16,
        depth: 1,
    };

    #[inline]
    pub fn flat(bytes: u64) -> Self {
        Self {
            weight: 16 + bytes,
            depth: 0,
        }
    }

    #[inline]
    fn add(&mut self, child: &Value) {
        let child = child.size();
        self.weight = self.weight.saturating_add(child.weight);
        self.depth = self.depth.max(child.depth + 1);
    }

    fn subtract(&mut self, child: &Value) {
        self.weight = self.weight.saturating_sub(child.size().weight);
    }
}

pub struct Items {
    values: Vec<Value>,
    pub size: Size,
    pub lease: Lease,
}

impl Items {
    #[inline]
    pub fn push(&mut self, value: Value) {
        self.size.add(&value);
        self.lease.grow(SLOT_BYTES);
        self.values.push(value);
    }

    /// A copy that has room for one more.
    pub fn copy(&self) -> Self {
        let mut values = Vec::with_capacity(self.len() + 1);
        values.extend_from_slice(self);
        Self {
            values,
            size: self.size,
            lease: Lease::new(self.len() * SLOT_BYTES),
        }
    }

    /// Appends if `index` is past the end.
    pub fn put(&mut self, index: usize, value: Value) {
        let Some(slot) = self.values.get_mut(index) else {
            return self.push(value);
        };
        self.size.subtract(slot);
        self.size.add(&value);
        *slot = value;
    }
}

impl Default for Items {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            size: Size::EMPTY,
            lease: Lease::new(0),
        }
    }
}

impl Deref for Items {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.values
    }
}

impl Extend<Value> for Items {
    fn extend<I: IntoIterator<Item = Value>>(&mut self, values: I) {
        let values = values.into_iter();
        self.values.reserve(values.size_hint().0);
        values.for_each(|value| self.push(value));
    }
}

impl FromIterator<Value> for Items {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        let mut items = Self::default();
        items.extend(values);
        items
    }
}

/// Passes on the digest that a value computes for itself.
#[derive(Default)]
pub struct Digest(u64);

impl Hasher for Digest {
    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |digest, byte| {
            digest.rotate_left(8) ^ u64::from(*byte)
        });
    }

    #[inline]
    fn write_u64(&mut self, digest: u64) {
        self.0 = digest;
    }
}

pub type Table<V> = IndexMap<Value, V, BuildHasherDefault<Digest>>;

pub struct Map {
    entries: Table<Value>,
    pub size: Size,
    pub lease: Lease,
}

/// Another spelling of a key, which is looked up without being built.
struct Spelling<'a> {
    text: &'a str,
    digest: u64,
    keyword: bool,
    underscored: bool,
}

impl Hash for Spelling<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

impl Equivalent<Value> for Spelling<'_> {
    #[inline]
    fn equivalent(&self, key: &Value) -> bool {
        let key: &str = match (key, self.keyword) {
            (Value::Keyword(key), true) | (Value::Str(key), false) => key,
            _ => return false,
        };

        if self.underscored {
            key.bytes().eq(self
                .text
                .bytes()
                .map(|byte| if byte == b'-' { b'_' } else { byte }))
        } else {
            key == self.text
        }
    }
}

impl Map {
    pub fn insert(&mut self, key: Value, value: Value) {
        self.size.add(&value);
        if let Some(slot) = self.entries.get_mut(&key) {
            self.size.subtract(slot);
            *slot = value;
        } else {
            self.size.add(&key);
            self.lease.grow(2 * SLOT_BYTES);
            self.entries.insert(key, value);
        }
    }

    /// Tries the key as it is, then as a string for a keyword or the reverse, then with underscores for hyphens.
    #[inline]
    pub fn find(&self, key: &Value) -> Option<(&Value, &Value)> {
        let (text, keyword) = match key {
            Value::Keyword(text) => (text, true),
            Value::Str(text) => (text, false),
            _ => return self.entries.get_key_value(key),
        };

        let spelt = |digest, underscored| {
            let entry = |keyword| {
                self.entries.get_key_value(&Spelling {
                    text,
                    digest,
                    keyword,
                    underscored,
                })
            };
            entry(keyword).or_else(|| entry(!keyword))
        };

        spelt(text.digest, false).or_else(|| spelt(text.underscored_digest?, true))
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        self.find(&Value::keyword(name)).map(|(_, value)| value)
    }

    pub fn into_set(self) -> Value {
        Value::Set(Arc::new(self))
    }
}

impl Clone for Map {
    fn clone(&self) -> Self {
        Self {
            entries: self.entries.clone(),
            size: self.size,
            lease: Lease::new(self.len() * 2 * SLOT_BYTES),
        }
    }
}

impl Default for Map {
    fn default() -> Self {
        Self {
            entries: Table::default(),
            size: Size::EMPTY,
            lease: Lease::new(0),
        }
    }
}

impl Deref for Map {
    type Target = Table<Value>;

    fn deref(&self) -> &Table<Value> {
        &self.entries
    }
}

impl FromIterator<(Value, Value)> for Map {
    fn from_iter<I: IntoIterator<Item = (Value, Value)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries
            .into_iter()
            .for_each(|(key, value)| map.insert(key, value));
        map
    }
}
