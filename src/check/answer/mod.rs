//! Finds the answer in a reply as a person would, before any check compares it.

pub mod claims;
pub mod final_number;
pub mod json_values;
pub mod marks;
pub mod numeral;
pub mod option;
pub mod phrase;
pub mod scope;
mod statement;
pub mod typography;

#[cfg(test)]
mod tests;

/// What a reply gives as its answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Given<T> {
    One(T),
    /// It hedges, in these words.
    Several(String),
    Nothing,
}

impl<T: PartialEq> Given<T> {
    /// From all that `text` names, in which one thing may come up more than once.
    pub fn among(named: impl IntoIterator<Item = T>, text: &str) -> Given<T> {
        let mut named = named.into_iter();
        match named.next() {
            None => Given::Nothing,
            Some(first) if named.all(|other| other == first) => Given::One(first),
            Some(_) => Given::Several(text.to_owned()),
        }
    }
}

impl<T> Given<T> {
    pub fn is_nothing(&self) -> bool {
        matches!(self, Given::Nothing)
    }

    /// Tries another way of reading where this one found nothing.
    pub fn or_else(self, other: impl FnOnce() -> Given<T>) -> Given<T> {
        if self.is_nothing() { other() } else { self }
    }

    /// The first reading that finds something.
    pub fn first_of(readings: impl IntoIterator<Item = Given<T>>) -> Given<T> {
        let mut readings = readings.into_iter();
        readings
            .find(|given| !given.is_nothing())
            .unwrap_or(Given::Nothing)
    }
}
