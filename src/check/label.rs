//! The `label` check.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::answer::Given;
use super::answer::phrase::{self, bare};
use super::forms::date;
use super::keys::terms;
use super::{Expected, Fault, Judged, Keys, Reading, ReplyCheck, Unfairness, quoted, require};
use crate::record::Cause;
use crate::text::{excerpt, suggestion};

/// All the labels that exist.
pub struct Labels {
    spelled: Vec<String>,
    bare: Vec<String>,
}

impl Labels {
    pub fn read(value: Value) -> Result<Arc<Labels>> {
        let spelled = terms(value)?;
        ensure!(
            spelled.len() > 1,
            "give every label that exists, which is at least two"
        );

        let bare = spelled.iter().map(|label| bare(label)).collect();
        Ok(Arc::new(Labels { spelled, bare }))
    }

    fn spelling_of(&self, label: &str) -> Option<&String> {
        let label = bare(label);
        let index = self.bare.iter().position(|own| *own == label)?;
        Some(&self.spelled[index])
    }
}

/// A table says true where a reply says yes. Any other label is its own synonym.
fn synonym(label: &str) -> &str {
    match label {
        "true" => "yes",
        "false" => "no",
        "yes" => "true",
        "no" => "false",
        other => other,
    }
}

struct Label {
    /// Any of them is right.
    values: Vec<String>,
    labels: Option<Arc<Labels>>,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let own = keys
        .table
        .as_written("labels")
        .take_with("labels", Labels::read)?;
    let labels = own.or_else(|| keys.labels.cloned());

    let values = keys
        .table
        .as_written("value")
        .need_with("value", |value: Value| {
            let mut values = terms(value)?;
            let Some(labels) = &labels else {
                return Ok(values);
            };

            for value in &mut values {
                let Some(spelling) = labels.spelling_of(value) else {
                    let remedy = suggestion(value, labels.spelled.iter().map(String::as_str));
                    bail!("`{value}` is not among the `labels`; {remedy}");
                };
                value.clone_from(spelling);
            }
            Ok(values)
        })?;

    Ok(Box::new(Label { values, labels }))
}

impl Label {
    fn given_among(&self, labels: &Labels, reply: &str, reading: &Reading) -> Given<String> {
        let read =
            |labels: &[String]| phrase::label_in(reply, reading.question, labels, reading.cut_off);
        let in_other_words = || {
            read(&Vec::from_iter(
                labels.bare.iter().map(|label| synonym(label).to_owned()),
            ))
        };

        match read(&labels.bare).or_else(in_other_words) {
            Given::One(index) => Given::One(labels.spelled[index].clone()),
            Given::Several(text) => Given::Several(text),
            Given::Nothing => Given::Nothing,
        }
    }

    /// Prose that has the right words somewhere may or may not mean them, so it gives nothing.
    fn given_openly(&self, reply: &str, reading: &Reading) -> Given<String> {
        let offered = phrase::offered_by(reply, reading.question);
        let is_offered = |value: &&String| {
            let own = bare(value);
            let is_same_day = |text: &String| date(&own).is_some_and(|day| date(text) == Some(day));
            offered
                .iter()
                .any(|text| *text == own || text == synonym(&own) || is_same_day(text))
                || phrase::restates_with(&own, reply, reading.question)
        };
        if let Some(value) = self.values.iter().find(is_offered) {
            return Given::One(value.clone());
        }

        let values = Vec::from_iter(self.values.iter().map(|value| bare(value)));
        match offered.first() {
            Some(first) if phrase::affirmed(reply, &values).is_empty() => {
                Given::One(excerpt(first, 80))
            }
            _ => Given::Nothing,
        }
    }
}

impl ReplyCheck for Label {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let expected = quoted(&self.values[0]);
        let given = match &self.labels {
            Some(labels) => self.given_among(labels, reply, reading),
            None => self.given_openly(reply, reading),
        };

        match given {
            Given::One(given) => {
                let is_right = self.values.contains(&given);
                reading.note_answer(&given, is_right);
                require(is_right, || {
                    Fault::wrong(format!(
                        "expected {expected}, but the reply gives {}",
                        quoted(&given)
                    ))
                })
            }
            Given::Several(text) => Err(Fault::hedged(&expected, &text)),
            Given::Nothing => {
                let lack = match self.labels {
                    Some(_) => "gives none of the labels",
                    None => "has no one answer that can be read",
                };
                let reason = format!(
                    "expected {expected}, but the reply {lack}: {}",
                    quoted(reply)
                );
                Err(Fault::new(Cause::NoAnswer, reason))
            }
        }
    }

    fn expected(&self) -> Vec<Expected<'_>> {
        vec![Expected {
            field: None,
            label: Some(self.values[0].clone()),
            is_one_of_few: self.labels.is_some(),
        }]
    }

    fn unfairness(&self, prompt: &str) -> Option<Unfairness> {
        let is_known = |value: &String| {
            let value = bare(value);
            ["yes", "no", "true", "false"].contains(&value.as_str())
                || phrase::occurs(&value, prompt)
        };

        if self.labels.is_none() {
            return super::exact::needs_the_very_words(&self.values[0], prompt);
        }
        (!self.values.iter().any(is_known)).then(|| {
            Unfairness::Likely(format!(
                "the prompt never names the label {}, so a model has to guess it; list the labels",
                quoted(&self.values[0])
            ))
        })
    }
}
