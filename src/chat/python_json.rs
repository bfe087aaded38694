//! The `tojson` filter of transformers, which is Python's `json.dumps`.

use minijinja::value::Kwargs;
use minijinja::{Error, ErrorKind};
use serde_json::Value;

struct Style {
    ascii: bool,
    sorted: bool,
    indent: Option<String>,
    comma: String,
    colon: String,
}

pub fn tojson(
    value: minijinja::Value,
    ensure_ascii: Option<bool>,
    options: Kwargs,
) -> Result<String, Error> {
    let invalid = |why: String| Error::new(ErrorKind::InvalidOperation, format!("tojson: {why}"));
    if value.is_undefined() {
        return Err(invalid("the value is undefined".to_owned()));
    }

    let indent = options.get::<Option<minijinja::Value>>("indent")?;
    let indent = indent.map(|indent| {
        indent
            .as_usize()
            .map_or_else(|| indent.to_string(), |width| " ".repeat(width.min(64)))
    });

    let (comma, colon) = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([comma, colon]) => (comma.clone(), colon.clone()),
        _ => (
            if indent.is_some() { "," } else { ", " }.to_owned(),
            ": ".to_owned(),
        ),
    };

    let ascii = options
        .get::<Option<bool>>("ensure_ascii")?
        .or(ensure_ascii)
        .unwrap_or(false);

    let style = Style {
        ascii,
        sorted: options.get::<Option<bool>>("sort_keys")?.unwrap_or(false),
        indent,
        comma,
        colon,
    };

    options.assert_all_used()?;
    let mut text = String::new();
    style.write(
        &serde_json::to_value(&value).map_err(|error| invalid(error.to_string()))?,
        0,
        &mut text,
    );
    Ok(text)
}

impl Style {
    fn write(&self, value: &Value, depth: usize, out: &mut String) {
        let (brackets, mut items): (_, Vec<(Option<&str>, &Value)>) = match value {
            Value::Array(items) if !items.is_empty() => {
                (['[', ']'], items.iter().map(|item| (None, item)).collect())
            }
            Value::Object(items) if !items.is_empty() => (
                ['{', '}'],
                items
                    .iter()
                    .map(|(key, item)| (Some(key.as_str()), item))
                    .collect(),
            ),
            scalar => {
                for c in scalar.to_string().chars() {
                    if self.ascii && !c.is_ascii() {
                        out.extend(
                            c.encode_utf16(&mut [0; 2])
                                .iter()
                                .map(|unit| format!("\\u{unit:04x}")),
                        );
                    } else {
                        out.push(c);
                    }
                }

                return;
            }
        };

        if self.sorted {
            items.sort_by_key(|(key, _)| *key);
        }

        let new_line = |depth: usize| {
            self.indent
                .as_ref()
                .map(|indent| format!("\n{}", indent.repeat(depth)))
                .unwrap_or_default()
        };

        out.push(brackets[0]);
        for (index, (key, item)) in items.into_iter().enumerate() {
            out.push_str(if index > 0 { &self.comma } else { "" });
            out.push_str(&new_line(depth + 1));
            if let Some(key) = key {
                self.write(&key.into(), 0, out);
                out.push_str(&self.colon);
            }
            self.write(item, depth + 1, out);
        }

        out.push_str(&new_line(depth));
        out.push(brackets[1]);
    }
}
