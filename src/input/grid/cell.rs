//! One cell: the text that it shows, and what the file knows beyond that.

use serde_json::Value;

use crate::text::pattern;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Text,
    /// The file says that it is a number, so its point is a decimal point.
    Number,
    /// A spreadsheet's number, of which the text may show a rounded form.
    Stored(f64),
    /// A list or an object, with its JSON as the text.
    Structure,
}

#[derive(Clone, Debug)]
pub struct Cell {
    pub text: String,
    pub origin: Origin,
}

/// A list of strings as Python or NumPy prints it, which is how pandas saves one in CSV.
fn printed_list(text: &str) -> Option<Value> {
    let item = pattern!(r#"(?s)^\s*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")\s*,?"#);
    let unescape = |escape: &regex::Captures| match &escape[1] {
        "n" => "\n".to_owned(),
        "t" => "\t".to_owned(),
        code if code.len() > 1 => {
            let character = u32::from_str_radix(&code[1..], 16)
                .ok()
                .and_then(char::from_u32);
            String::from_iter(character)
        }
        other => other.to_owned(),
    };

    let mut rest = text.strip_prefix('[')?.strip_suffix(']')?;
    let mut items = Vec::new();
    while !rest.trim().is_empty() {
        let found = item.captures(rest)?;
        let written = found.get(1).or(found.get(2))?.as_str();
        items.push(pattern!(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|.)").replace_all(written, unescape));
        rest = &rest[found[0].len()..];
    }
    Some(Value::from_iter(items))
}

impl Cell {
    pub fn of_text(text: &str) -> Cell {
        Cell {
            text: crate::input::unix_lines(text),
            origin: Origin::Text,
        }
    }

    /// The list or the object that it holds, or that its text spells.
    pub fn structure(&self) -> Option<Value> {
        let text = self.text.trim();
        if !text.starts_with(['[', '{']) {
            return None;
        }
        serde_json::from_str(text)
            .ok()
            .or_else(|| printed_list(text))
    }

    pub fn is_number(&self) -> bool {
        matches!(self.origin, Origin::Number | Origin::Stored(_))
    }

    /// A spreadsheet keeps 15 digits of a number, and shows a long one as `1.23457E+22` when it saves CSV.
    pub fn has_lost_digits(&self) -> bool {
        match self.origin {
            Origin::Stored(value) => {
                value.abs() >= 1e15 && format!("{:e}", value.abs()).find('e') >= Some(15)
            }
            Origin::Text => pattern!(r"^[1-9][.,][0-9]{4,5}E\+(?:1[1-9]|[2-9][0-9])$")
                .is_match(self.text.trim()),
            Origin::Number | Origin::Structure => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_is_read_as_json_python_and_numpy_write_it() {
        for text in [
            r#"["it's", "a\\b"]"#,
            r#"["it's", 'a\\b']"#,
            "['it\\'s'\n 'a\\\\b']",
        ] {
            assert_eq!(
                Cell::of_text(text).structure(),
                Some(json!(["it's", "a\\b"])),
                "{text}"
            );
        }
        assert_eq!(Cell::of_text("[see note]").structure(), None);
    }
}
