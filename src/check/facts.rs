//! The `facts` check: each value stands with its own subject.

use std::ops::Range;

use anyhow::Result;

use super::answer::claims::{Claims, Stance};
use super::keys::terms;
use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted};
use crate::input::Table;

struct Fact {
    subject: Vec<String>,
    value: Vec<String>,
}

struct Facts {
    facts: Vec<Fact>,
    /// Wrong values that are no other fact's.
    others: Vec<String>,
    /// A subject with no value at all is no fault.
    are_optional: bool,
}

fn fact(mut table: Table) -> Result<Fact> {
    let fact = Fact {
        subject: table.as_written("subject").need_with("subject", terms)?,
        value: table.as_written("value").need_with("value", terms)?,
    };
    table.finish()?;
    Ok(fact)
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let facts = keys
        .table
        .tables("fact")?
        .into_iter()
        .map(fact)
        .collect::<Result<Vec<_>>>()?;
    keys.table.required("fact", facts.first())?;

    Ok(Box::new(Facts {
        facts,
        others: keys
            .table
            .as_written("others")
            .take_with("others", terms)?
            .unwrap_or_default(),
        are_optional: keys.flag("optional_facts")?,
    }))
}

struct Mention<'a> {
    term: &'a str,
    span: Range<usize>,
}

fn mentions<'a>(claims: &Claims, terms: impl IntoIterator<Item = &'a String>) -> Vec<Mention<'a>> {
    let of_term = |term: &'a String| {
        let stated = claims
            .mentions(term)
            .into_iter()
            .filter(|(_, stance)| *stance != Stance::Negated);
        stated.map(move |(span, _)| Mention { term, span })
    };
    terms.into_iter().flat_map(of_term).collect()
}

impl Facts {
    fn judge_one(&self, fact: &Fact, claims: &Claims) -> Judged {
        let all_values = self
            .facts
            .iter()
            .flat_map(|own| &own.value)
            .chain(&self.others);
        let values = mentions(claims, all_values);
        let is_right = |value: &Mention| fact.value.iter().any(|own| own == value.term);

        let mut is_tied = false;
        let mut nearest_wrong = None;
        for subject in mentions(claims, &fact.subject) {
            let place = &claims.words[subject.span.start];
            let in_sentence = values
                .iter()
                .filter(|value| claims.words[value.span.start].sentence == place.sentence);
            let in_clause = Vec::from_iter(
                in_sentence
                    .clone()
                    .filter(|value| claims.words[value.span.start].clause == place.clause),
            );

            // Of two that are as near, the one that follows is meant.
            let distance = |value: &&Mention| match value.span.start.checked_sub(subject.span.end) {
                Some(ahead) => (2 * ahead, !is_right(value)),
                None => (
                    2 * subject.span.start.saturating_sub(value.span.end) + 1,
                    !is_right(value),
                ),
            };
            let nearest = in_clause
                .iter()
                .copied()
                .min_by_key(distance)
                .or_else(|| in_sentence.min_by_key(distance));

            match nearest {
                Some(value) if is_right(value) => is_tied = true,
                Some(value)
                    if !in_clause.is_empty() && !in_clause.iter().any(|own| is_right(own)) =>
                {
                    return Err(mismatch(fact, value.term));
                }
                wrong => nearest_wrong = nearest_wrong.or(wrong),
            }
        }

        match nearest_wrong {
            _ if is_tied => Ok(()),
            Some(value) => Err(mismatch(fact, value.term)),
            None if self.are_optional => Ok(()),
            None => Err(Fault::wrong(format!(
                "the text does not tie {} to {}",
                quoted(&fact.subject[0]),
                quoted(&fact.value[0])
            ))),
        }
    }
}

fn mismatch(fact: &Fact, found: &str) -> Fault {
    Fault::wrong(format!(
        "the text ties {} to {}, and not to {}",
        quoted(&fact.subject[0]),
        quoted(found),
        quoted(&fact.value[0])
    ))
}

impl ReplyCheck for Facts {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        let claims = Claims::of(reply);
        self.facts
            .iter()
            .try_for_each(|fact| self.judge_one(fact, &claims))
    }
}
