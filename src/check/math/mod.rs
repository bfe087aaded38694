//! The `math` check: whether a final answer is equivalent to some LaTeX.

mod compare;
mod expression;
mod form;
mod spelling;
mod units;

#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};

use super::answer::Given;
use super::answer::final_number::{self, Final};
use super::answer::marks::{self, Kind};
use super::answer::scope;
use super::answer::typography::{bold_parts, is_denied, sentences};
use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted, require};
use crate::record::Cause;
use crate::text::pattern;
use form::Form;

struct Math {
    value: String,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let value = keys.text("value")?;
    ensure!(
        !value.trim().is_empty(),
        keys.table
            .error("`value` is empty; give the answer in LaTeX")
    );
    Ok(Box::new(Math { value }))
}

/// Whether a text is mathematics, and not words.
pub fn is_formula(text: &str) -> bool {
    !matches!(Form::of(text), Form::Words(_))
}

/// The formulas that a sentence sets apart and does not deny. Those with only "and" or "or" between them are one.
fn formulas(sentence: &str) -> Vec<String> {
    let delimited = pattern!(r"\$\$?((?:[^$\\]|\\.)+)\$\$?|\\\((.+?)\\\)|\\\[(.+?)\\\]");

    let mut formulas: Vec<String> = Vec::new();
    let mut last_end = 0;
    for found in delimited.captures_iter(sentence) {
        let whole = found.get_match();
        let inside = found
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or("", |own| own.as_str());
        let is_joined =
            pattern!(r"^(?:,|,? (?:and|or)) $").is_match(&sentence[last_end..whole.start()]);
        last_end = whole.end();

        match formulas.last_mut() {
            _ if is_denied(&sentence[..whole.start()], &sentence[whole.end()..]) => {}
            Some(last) if is_joined => *last += &format!(", {inside}"),
            _ => formulas.push(inside.to_owned()),
        }
    }
    formulas
}

/// A text that is nothing but a formula, apart from emphasis, a full stop and a reason after it.
fn whole_formula(text: &str) -> Option<String> {
    let claim = pattern!(r",? (?:because|since|which|as)\b")
        .split(text)
        .next()?;
    let claim = claim
        .trim()
        .trim_end_matches(['.', '*'])
        .trim_start_matches('*');
    is_formula(claim).then(|| claim.to_owned())
}

fn in_statement(statement: &str) -> Option<String> {
    whole_formula(statement)
        .or_else(|| bold_parts(statement).find_map(whole_formula))
        .or_else(|| formulas(statement).into_iter().next())
}

fn unmarked(reply: &str) -> Option<String> {
    let is_only_delimiter = |line: &&str| ["$$", "\\]", "\\]."].contains(line);
    let last = sentences(reply)
        .filter(|line| !is_only_delimiter(line))
        .last()?;
    let complement = || whole_formula(pattern!(r"\b(?:is|are|get|equals):? ").split(last).last()?);

    whole_formula(last)
        .or_else(|| bold_parts(last).filter_map(whole_formula).last())
        .or_else(complement)
        .or_else(|| formulas(last).pop())
}

impl Math {
    fn final_answer(&self, own: &str, question: &str, is_cut_off: bool) -> Given<String> {
        let wants_words = !is_formula(&self.value);

        let marked = marks::all(own)
            .into_iter()
            .find_map(|mark| match mark.kind {
                Kind::Box => Some(mark.line),
                _ if is_cut_off && mark.end == own.len() => None,
                Kind::Hashes if pattern!(r"^[0-9]+\. ").is_match(&mark.line) => None,
                Kind::Hashes => whole_formula(&mark.line),
                Kind::Heading | Kind::Sentence if wants_words => Some(mark.statement().to_owned()),
                Kind::Heading | Kind::Sentence => in_statement(mark.statement()),
                Kind::OfChoice => None,
            });
        if let Some(answer) = marked {
            return Given::One(answer);
        }
        if wants_words && !is_cut_off && sentences(own).count() == 1 {
            return Given::One(own.to_owned());
        }

        // Prose around a plain number is read as the `number` check reads it.
        let as_number = match final_number::read(own, question, is_cut_off) {
            Given::One(Final::Number(numeral)) => Given::One(numeral.value.to_string()),
            Given::Several(text) => Given::Several(text),
            _ => Given::Nothing,
        };
        match unmarked(own).filter(|_| !is_cut_off) {
            Some(formula)
                if as_number.is_nothing() || !pattern!(r"^[a-z0-9.]+$").is_match(&formula) =>
            {
                Given::One(formula)
            }
            _ => as_number,
        }
    }
}

impl ReplyCheck for Math {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let expected = quoted(&self.value);

        let question = reading.question;
        match scope::read(reply, question, reading.cut_off, |part, is_cut_off| {
            self.final_answer(part, question, is_cut_off)
        }) {
            Given::One(answer) => {
                let is_right = compare::are_equivalent(&self.value, &answer);
                let reason = format!(
                    "expected {expected}, but the final answer is {}",
                    quoted(&answer)
                );
                reading.extracted = Some(answer);
                require(is_right, || Fault::wrong(reason))
            }
            Given::Several(text) => Err(Fault::hedged(&expected, &text)),
            Given::Nothing => Err(Fault::new(
                Cause::NoAnswer,
                format!("expected {expected}, but the reply has no final answer"),
            )),
        }
    }
}
