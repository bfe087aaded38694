//! The `diagnosis` check: a cause and a fix, by keywords, from JSON wherever it stands.

use anyhow::Result;
use serde_json::Value;

use super::keys::{entries, groups};
use super::{Fault, Judged, Keys, Reading, ReplyCheck, keywords, require};
use crate::record::Cause;
use crate::text::{join, pattern, plain};

/// A cause that affirms this many rivals is a list of guesses; so is a whole answer with twice as many.
const HEDGES: usize = 2;

fn all_text(value: &Value) -> String {
    match value {
        Value::Array(items) => join(items.iter().map(all_text), ".\n"),
        Value::Object(fields) => join(fields.values().map(all_text), ".\n"),
        other => plain(other),
    }
}

/// A field by its name, or a longer one such as `root_cause`, at any depth.
fn field(value: &Value, name: &str) -> Option<String> {
    let inner: Vec<&Value> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => {
            let own: Vec<String> = fields
                .iter()
                .filter(|(key, _)| {
                    if fields.contains_key(name) {
                        *key == name
                    } else {
                        key.to_lowercase().contains(name)
                    }
                })
                .map(|(_, own)| all_text(own))
                .collect();

            if !own.is_empty() {
                return Some(own.join(".\n"));
            }

            fields.values().collect()
        }
        _ => Vec::new(),
    };

    Some(join(
        inner.into_iter().filter_map(|value| field(value, name)),
        ".\n",
    ))
    .filter(|text| !text.is_empty())
}

/// The fields of each JSON value that has them all, and is no echo of the form that was asked for.
fn from_json(reply: &str, names: &[String]) -> Vec<Vec<String>> {
    let is_blank = |text: &String| {
        !text.contains(char::is_alphabetic) || (text.starts_with('<') && text.ends_with('>'))
    };
    let mut found = Vec::new();
    let mut at = 0;

    while let Some(start) = reply[at..].find(['{', '[']).map(|offset| at + offset) {
        let mut values = serde_json::Deserializer::from_str(&reply[start..]).into_iter::<Value>();
        at = start + 1;
        if let Some(Ok(value)) = values.next() {
            let texts: Option<Vec<String>> = names.iter().map(|name| field(&value, name)).collect();
            found.extend(texts.filter(|texts| !texts.iter().all(is_blank)));
            at = start + values.byte_offset();
        }
    }

    found
}

/// The text after each field's label, as in `**Cause:** ...`, or in JSON that does not parse.
fn from_labels(reply: &str, names: &[String]) -> Option<Vec<String>> {
    let label = |name: &String| {
        let name = regex::escape(name);
        regex::Regex::new(&format!(
            r#"(?im){name}(?:e?s)?["'*_ ]*[:=]|^#+ .*?{name}\w*|^\W*{name}\W*$"#
        ))
        .ok()?
        .find(reply)
    };
    let labels: Vec<regex::Match> = names.iter().map(label).collect::<Option<_>>()?;

    let next = |from: usize| {
        labels
            .iter()
            .map(regex::Match::start)
            .filter(|&start| start >= from)
            .min()
    };

    Some(
        labels
            .iter()
            .map(|label| reply[label.end()..next(label.end()).unwrap_or(reply.len())].to_owned())
            .collect(),
    )
}

type Groups = Vec<Vec<String>>;

struct Diagnosis {
    /// The first names the cause.
    fields: Vec<(String, Groups)>,
    rivals: Groups,
    /// Phrases in which a keyword means something else.
    ignore: Vec<String>,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let fields = entries(keys.table, "fields", groups)?;
    let rivals = keys
        .table
        .as_written("rivals")
        .take_with("rivals", groups)?
        .unwrap_or_default();
    keys.table.required("fields", fields.first())?;

    Ok(Box::new(Diagnosis {
        fields,
        rivals,
        ignore: keys.table.take("ignore")?.unwrap_or_default(),
    }))
}

impl ReplyCheck for Diagnosis {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let names: Vec<String> = self
            .fields
            .iter()
            .map(|(name, _)| name.to_lowercase())
            .collect();
        let mut answers = from_json(reply, &names);
        if answers.is_empty() {
            answers.extend(from_labels(reply, &names));
        }

        for phrase in self
            .ignore
            .iter()
            .filter_map(|phrase| regex::Regex::new(&format!("(?i){}", regex::escape(phrase))).ok())
        {
            answers
                .iter_mut()
                .flatten()
                .for_each(|text| *text = phrase.replace_all(text, "…").into_owned());
        }

        let texts = answers.last().ok_or_else(|| {
            Fault::new(
                Cause::Extraction,
                format!("the reply has no JSON with {}", names.join(" and ")),
            )
        })?;

        reading.recovered |= serde_json::from_str::<Value>(reply).is_err();
        reading.extracted.get_or_insert(join(
            names
                .iter()
                .zip(texts)
                .map(|(name, text)| format!("{name}: {}", text.trim())),
            "\n",
        ));

        // "Not bloat, locks or a spill" denies all three.
        let denied = pattern!(
            r"(?i)\b(?:not|no|neither|rather than|instead of)\b(?:(?: [\w-]+){1,4},)+(?: [\w-]+){0,4} n?or(?: [\w-]+){1,3}"
        );
        let rivals = |text: &str| keywords::affirmed(&denied.replace_all(text, ""), &self.rivals);
        let causes = join(answers.iter().map(|texts| &texts[0]), ".\n");

        for (listed, most) in [
            (rivals(&causes), HEDGES),
            (rivals(&answers.concat().join(".\n")), 2 * HEDGES),
        ] {
            require(listed.len() < most, || {
                Fault::new(
                    Cause::Hedged,
                    format!("it lists other causes too: {}", listed.join(", ")),
                )
            })?;
        }

        self.fields
            .iter()
            .zip(texts)
            .try_for_each(|((name, groups), text)| {
                keywords::check(text, groups, &[])
                    .map_err(|fault| Fault::wrong(format!("in `{name}`, {}", fault.reason)))
            })
    }
}
