//! The values of a result, in the forms in which they are compared.

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Whole(i128),
    Real(f64),
    Text(String),
    Json(serde_json::Value),
}

pub type Rows = Vec<Vec<Value>>;

impl Value {
    /// A decimal with no fraction stays exact.
    pub fn number(text: &str) -> Value {
        let whole = text
            .split_once('.')
            .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
        let exact = whole.map_or(text, |(whole, _)| whole).parse::<i128>().ok();

        match exact.filter(|number| whole.is_none() || number.unsigned_abs() > 1 << 53) {
            Some(number) => Value::Whole(number),
            None => text
                .parse()
                .map_or_else(|_| Value::Text(text.to_owned()), Value::Real),
        }
    }

    pub fn json(text: &str) -> Value {
        serde_json::from_str(text).map_or_else(|_| Value::Text(text.to_owned()), Value::Json)
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Value::Null => f.write_str("NULL"),
            Value::Bool(flag) => flag.fmt(f),
            Value::Whole(number) => number.fmt(f),
            Value::Real(number) => number.fmt(f),
            Value::Text(text) => write!(f, "'{text}'"),
            Value::Json(value) => value.fmt(f),
        }
    }
}
