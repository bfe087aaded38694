//! The `choice` check.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::answer::Given;
use super::answer::option::{Options, index_of, letter};
use super::keys::terms;
use super::{Expected, Fault, Judged, Keys, Reading, ReplyCheck, Unfairness, require};
use crate::record::Cause;
use crate::text::{pattern, plain};

pub struct Choice {
    pub right: usize,
    /// Empty where the pack gives only the letter.
    pub texts: Vec<String>,
    /// The text that each option continues, where that is not the prompt.
    pub stem: Option<String>,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let texts = keys
        .table
        .as_written("options")
        .take_with("options", |value: Value| {
            let texts = terms(value)?;
            ensure!((2..=26).contains(&texts.len()), "give from 2 to 26 options");
            Ok(texts)
        })?;

    let right = keys.table.need_with("value", |value: Value| {
        let right =
            index_of(&plain(&value)).context("give the right option's letter, such as \"B\"")?;
        if let Some(texts) = &texts {
            ensure!(
                right < texts.len(),
                "the options end at {}",
                letter(texts.len() - 1)
            );
        }
        Ok(right)
    })?;

    Ok(Box::new(Choice {
        right,
        texts: texts.unwrap_or_default(),
        stem: keys.table.take("stem")?,
    }))
}

/// Whether a prompt has an option under this letter.
pub fn offers(prompt: &str, index: usize) -> bool {
    pattern!(r"(?m)\b([A-Za-z])(?:\*\*)?(?:[).:\]]| [-=] )|\b([A-Z])(?:,| or |\?|$)")
        .captures_iter(prompt)
        .filter_map(|found| index_of(found.get(1).or(found.get(2))?.as_str()))
        .any(|own| own == index)
}

impl Choice {
    /// A table may list the right text twice.
    pub fn is_right(&self, index: usize) -> bool {
        index == self.right
            || (!self.texts.is_empty() && self.texts.get(index) == self.texts.get(self.right))
    }
}

impl ReplyCheck for Choice {
    fn choice(&self) -> Option<&Choice> {
        Some(self)
    }

    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let expected = letter(self.right).to_string();
        let options = Options::new(&self.texts, self.right);

        match options.chosen_by(reply, reading.question, reading.cut_off) {
            Given::One(index) => {
                let is_right = self.is_right(index);
                let chosen = letter(if is_right { self.right } else { index }).to_string();

                reading.note_answer(&chosen, is_right);
                require(is_right, || {
                    Fault::wrong(format!(
                        "expected {expected}, but the reply chooses {chosen}"
                    ))
                })
            }
            Given::Several(text) => Err(Fault::hedged(&expected, &text)),
            Given::Nothing => Err(Fault::new(
                Cause::NoAnswer,
                format!("expected {expected}, but the reply chooses no option"),
            )),
        }
    }

    fn expected(&self) -> Vec<Expected<'_>> {
        vec![Expected {
            field: None,
            label: Some(letter(self.right).to_string()),
            is_one_of_few: true,
        }]
    }

    fn unfairness(&self, prompt: &str) -> Option<Unfairness> {
        let has_text = self
            .texts
            .get(self.right)
            .is_some_and(|text| prompt.contains(text.as_str()));
        (!offers(prompt, self.right) && !has_text).then(|| {
            Unfairness::Certain(format!(
                "the answer is option {}, which the prompt does not show; list the options in it",
                letter(self.right)
            ))
        })
    }
}
