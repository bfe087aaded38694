//! The JSON that a reply has, wherever it stands.

use serde_json::Value;

use crate::text::pattern;

/// The outermost objects and arrays, in order.
pub fn all_in(reply: &str) -> Vec<Value> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(start) = reply[at..].find(['{', '[']).map(|offset| at + offset) {
        let mut values = serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Value>();
        at = start + 1;
        if let Some(Ok(value)) = values.next() {
            found.push(value);
            at = start + values.byte_offset();
        }
    }
    found
}

/// The text of a field in the last value that has it. A list of strings is its lines.
pub fn text_at(reply: &str, pointer: &str) -> Option<String> {
    // Models break the lines of a long string, which JSON does not allow.
    let string = pattern!(r#"(?s)("\w+"\s*:\s*)("(?:[^"\\]|\\.)*")"#);
    let mended = string.replace_all(reply, |found: &regex::Captures| {
        format!("{}{}", &found[1], found[2].replace('\n', "\\n"))
    });

    let values = all_in(&mended);
    let field = values
        .iter()
        .rev()
        .find_map(|value| value.pointer(pointer))?;
    let text = match serde_json::from_value::<Vec<String>>(field.clone()) {
        Ok(lines) => lines.join("\n"),
        Err(_) => crate::text::plain(field),
    };
    (!field.is_null() && !text.trim().is_empty()).then(|| text.trim().to_owned())
}
