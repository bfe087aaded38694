//! The `diagnosis` check: a cause and a fix, by keywords, from JSON wherever it stands.

mod facts;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::answer::json_values;
use super::answer::typography::plain_marks;
use super::keys::{entries, groups, terms};
use super::{Fault, Judged, Keys, Reading, ReplyCheck, keywords, require};
use crate::record::Cause;
use crate::text::{join, plain};
use facts::{Fact, Never};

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
fn from_json(values: &[Value], names: &[String]) -> Vec<Vec<String>> {
    let is_blank = |text: &String| {
        !text.contains(char::is_alphabetic) || (text.starts_with('<') && text.ends_with('>'))
    };
    let texts_of = |value| {
        names
            .iter()
            .map(|name| field(value, name))
            .collect::<Option<Vec<_>>>()
    };

    values
        .iter()
        .filter_map(texts_of)
        .filter(|texts| !texts.iter().all(is_blank))
        .collect()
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
    /// For some of the fields, the terms that it must not affirm.
    none: Vec<(String, Vec<String>)>,
    facts: Vec<Fact>,
    never: Vec<Never>,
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

    let none = entries(keys.table, "none", terms)?;
    for (name, _) in &none {
        ensure!(
            fields.iter().any(|(own, _)| own == name),
            keys.table
                .error(format_args!("`none.{name}` is for no field of `fields`"))
        );
    }

    Ok(Box::new(Diagnosis {
        fields,
        none,
        facts: keys
            .table
            .tables("fact")?
            .into_iter()
            .map(Fact::read)
            .collect::<Result<_>>()?,
        never: keys
            .table
            .tables("never")?
            .into_iter()
            .map(Never::read)
            .collect::<Result<_>>()?,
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
        let values = json_values::all_in(reply);
        let mut answers = from_json(&values, &names);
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

        let rivals = |text: &str| keywords::affirmed(text, &self.rivals);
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

        self.judge_prose(texts)?;
        self.judge_facts(reply, &values, texts)
    }
}

impl Diagnosis {
    /// `texts` has one for each field.
    fn judge_prose(&self, texts: &[String]) -> Judged {
        for ((name, groups), text) in self.fields.iter().zip(texts) {
            let none = self.none.iter().find(|(own, _)| own == name);
            keywords::check(text, groups, none.map_or(&[], |(_, terms)| terms)).map_err(
                |fault| Fault {
                    reason: format!("in `{name}`, {}", fault.reason),
                    ..fault
                },
            )?;
        }
        Ok(())
    }

    fn judge_facts(&self, reply: &str, values: &[Value], texts: &[String]) -> Judged {
        let prose = plain_marks(&texts.join("\n"));
        for never in &self.never {
            let own = match &never.field {
                Some(name) => self
                    .fields
                    .iter()
                    .position(|(own, _)| own == name)
                    .map(|index| texts[index].as_str()),
                None => Some(prose.as_str()),
            };
            never.judge(values, own)?;
        }
        self.facts
            .iter()
            .try_for_each(|fact| fact.judge(reply, values, &prose))
    }
}
