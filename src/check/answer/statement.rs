//! The numbers of one sentence, and how likely each is to be the answer to a question.

use std::collections::HashSet;
use std::ops::Range;

use super::numeral::{self, Number, Numeral, Role};
use super::typography::{head, is_denied, plain_text, sentences, tail};
use super::{Given, scope};
use crate::text::pattern;

const MOST_CLAUSES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Final {
    Number(Numeral),
    /// Such as `3π`, which is not the number 3.
    Expression(String),
}

/// The word after a number, in the singular.
fn unit_of(after: &str) -> String {
    let word = pattern!(r"^[*_$ -]*(\p{Alphabetic}+)").captures(head(after));
    word.map_or(String::new(), |word| singular(&word[1]))
}

fn singular(word: &str) -> String {
    word.to_lowercase().trim_end_matches('s').to_owned()
}

/// What the question gives, and what it asks for.
pub struct Question {
    /// Each with its unit.
    numbers: Vec<(Number, String)>,
    asked_unit: Option<String>,
    asks_for_money: bool,
    /// The terms of the sentence that asks.
    topic: HashSet<String>,
}

impl Question {
    pub fn of(text: &str) -> Question {
        let text = plain_text(text);
        let numerals = numeral::all_in(&text);
        let asked = pattern!(r"(?i)how many (?:more |fewer |total )?(\p{Alphabetic}{3,})")
            .captures_iter(&text);

        let asking = sentences(&text)
            .filter(|sentence| sentence.ends_with('?'))
            .last();

        Question {
            topic: asking.into_iter().flat_map(scope::terms).collect(),
            asked_unit: asked.last().map(|found| singular(&found[1])),
            asks_for_money: pattern!(r"(?i)how much|\bcost\b|\bprice\b").is_match(&text),
            numbers: numerals
                .iter()
                .map(|own| (own.value, unit_of(&text[own.end..])))
                .collect(),
        }
    }

    fn gives(&self, value: Number) -> bool {
        self.numbers.iter().any(|(own, _)| own.equals(value))
    }
}

/// A number that a sentence states, with all that speaks for or against it as the answer.
pub struct Candidate {
    pub numeral: Numeral,
    unit: String,
    pub is_emphasized: bool,
    /// It follows an equals sign.
    pub is_result: bool,
    /// It is in brackets, or in a reason that follows the statement.
    pub is_aside: bool,
    /// The question has this number.
    pub is_given: bool,
    /// The question has it with the same unit, or it only names a circumstance.
    pub is_echo: bool,
    pub is_asked_for: bool,
    /// Its clause is about someone or something else, as in "Ben is 12 and Ann is 36" where Ben was asked about.
    pub is_off_topic: bool,
}

impl Candidate {
    fn of(numeral: Numeral, sentence: &str, question: &Question) -> Candidate {
        let earlier = &sentence[..numeral.start];
        let earlier = &earlier[earlier.ceil_char_boundary(earlier.len().saturating_sub(400))..];
        let before = tail(earlier);
        let after = &sentence[numeral.end..];
        let unit = unit_of(after);

        let is_wrapped = ['*', '_', '`']
            .into_iter()
            .any(|mark| before.ends_with(mark) && after.starts_with(mark));
        let is_in_brackets = earlier.matches('(').count() > earlier.matches(')').count();
        let is_in_reason = pattern!(r"[0-9].*\b(?:because|since|out of)\b").is_match(earlier);

        let is_given = question.gives(numeral.value);
        let is_repeated = |(value, own): &(Number, String)| {
            value.equals(numeral.value) && *own == unit && unit.len() > 2
        };
        let is_circumstance =
            pattern!(r"(?i)\b(?:for|in|per|after|over|all|each|every)(?: the| his| her| their)? $")
                .is_match(before);

        Candidate {
            is_emphasized: is_wrapped || earlier.matches("**").count() % 2 == 1,
            is_result: pattern!(r"=[\s*$]*$").is_match(before),
            is_aside: is_in_brackets || is_in_reason,
            is_given,
            is_echo: is_given && (is_circumstance || question.numbers.iter().any(is_repeated)),
            is_asked_for: match &question.asked_unit {
                Some(asked) => *asked == unit,
                None => question.asks_for_money && (numeral.is_money || unit == "dollar"),
            },
            is_off_topic: false,
            unit,
            numeral,
        }
    }

    pub fn merit(&self) -> [bool; 6] {
        [
            !self.is_off_topic,
            self.is_emphasized,
            !self.is_aside,
            !self.is_echo,
            self.is_asked_for,
            !self.is_given,
        ]
    }
}

pub struct Sentence<'a> {
    pub text: &'a str,
    pub candidates: Vec<Candidate>,
    pub has_operand: bool,
    pub has_symbol: bool,
}

impl<'a> Sentence<'a> {
    pub fn of(text: &'a str, question: &Question) -> Sentence<'a> {
        let mut sentence = Sentence {
            text,
            candidates: Vec::new(),
            has_operand: false,
            has_symbol: false,
        };

        for numeral in numeral::all_in(text) {
            let before = &text[..numeral.start];
            let is_step = pattern!(r"(?i)\bstep $").is_match(tail(before));
            if is_step || is_denied(before, &text[numeral.end..]) {
                continue;
            }

            match numeral.role {
                Role::Alone => sentence
                    .candidates
                    .push(Candidate::of(numeral, text, question)),
                Role::Operand => sentence.has_operand = true,
                Role::Symbolic => sentence.has_symbol = true,
            }
        }

        sentence.mark_other_topics(question);
        sentence
    }

    fn mark_other_topics(&mut self, question: &Question) {
        let joints = pattern!(r",? (?:and|while|whereas|but|which makes) ").find_iter(self.text);
        let starts = Vec::from_iter(
            [0].into_iter()
                .chain(joints.map(|joint| joint.end()))
                .take(MOST_CLAUSES),
        );
        let ends = starts.iter().skip(1).copied().chain([self.text.len()]);
        let clauses = Vec::from_iter(starts.iter().zip(ends).map(|(&start, end)| start..end));

        let has_number = |clause: &Range<usize>| {
            self.candidates
                .iter()
                .any(|own| clause.contains(&own.numeral.start))
        };
        let is_on_topic = |clause: &Range<usize>| {
            scope::terms(&self.text[clause.clone()]).any(|term| question.topic.contains(&term))
        };
        let has_subject = |clause: &Range<usize>| {
            let text = &self.text[clause.clone()];
            pattern!(r"^\W*(?:[A-Z][a-z]+\b|[0-9.]+%)").is_match(text)
                && !pattern!(r"^\W*(?:He|She|It|They|The|So|There|This|That|In)\b").is_match(text)
        };
        if !clauses
            .iter()
            .any(|clause| has_number(clause) && is_on_topic(clause))
        {
            return;
        }

        let others = Vec::from_iter(
            clauses
                .into_iter()
                .filter(|clause| has_subject(clause) && !is_on_topic(clause)),
        );
        for own in &mut self.candidates {
            own.is_off_topic = others
                .iter()
                .any(|clause| clause.contains(&own.numeral.start));
        }
    }

    /// The candidate that stands before any word but "about" and the like.
    pub fn opening(&self) -> Option<usize> {
        let filler = pattern!(
            r#"(?i)^(?:[\s*_$"'(\[~≈=:+]|\\approx|about|approximately|roughly|exactly|around|just|therefore|thus|either|between|,)*$"#
        );
        let first = self.candidates.first()?;
        filler
            .is_match(&self.text[..first.numeral.start])
            .then_some(0)
    }

    /// Whether two neighbouring candidates are offered as alternatives. "90 minutes, or 1.5 hours" is one answer.
    fn hedges(&self, first: &Candidate, second: &Candidate, is_marked: bool) -> bool {
        let before = tail(&self.text[..first.numeral.start]);
        let between = &self.text[first.numeral.end..second.numeral.start];

        let is_either = is_joined_by_or(between);
        let is_range = match between.trim_matches([' ', '*', '$', '%']) {
            "to" => !pattern!(r"(?i)\b(?:from|add\w*|round\w*)\b").is_match(before),
            "and" => is_marked || before.contains("between"),
            "," | ";" => {
                is_marked && (second.unit.is_empty() || ["or", "and"].contains(&&*second.unit))
            }
            _ => false,
        };

        (is_either || is_range) && !is_restated(first, second)
    }

    /// The chosen candidate, unless the sentence hedges on it.
    pub fn settle(&self, chosen: usize, is_marked: bool) -> Given<Final> {
        let own = &self.candidates[chosen];
        let earlier = chosen.checked_sub(1).map(|index| &self.candidates[index]);
        let later = self.candidates.get(chosen + 1);

        if earlier.is_some_and(|earlier| self.hedges(earlier, own, is_marked))
            || later.is_some_and(|later| self.hedges(own, later, is_marked))
        {
            return Given::Several(self.text.to_owned());
        }

        // Of two ways to say one thing, the first is the answer, unless the question asks for the second.
        let are_one = |first: &Candidate, second: &Candidate| {
            is_joined_by_or(&self.text[first.numeral.end..second.numeral.start])
        };
        let first_way = earlier.filter(|earlier| !own.is_asked_for && are_one(earlier, own));
        let asked_way =
            later.filter(|later| later.is_asked_for && !own.is_asked_for && are_one(own, later));
        Given::One(Final::Number(
            first_way.or(asked_way).unwrap_or(own).numeral.clone(),
        ))
    }

    pub fn as_expression(&self) -> Given<Final> {
        Given::One(Final::Expression(self.text.to_owned()))
    }
}

fn is_joined_by_or(between: &str) -> bool {
    pattern!(r"(?i)^[\s*$%]*(?:\p{Alphabetic}+)?[\s*,(]*\b(?:or|or maybe|or perhaps|or possibly|or about|maybe|perhaps)[\s*$]*$")
        .is_match(between)
}

/// Whether the second is the first again: in other units, or rounded.
fn is_restated(first: &Candidate, second: &Candidate) -> bool {
    let [a, b] = [first, second].map(|own| own.numeral.value.real());
    let is_rounded = a.fract() != 0.0 && b.fract() != 0.0 && (a - b).abs() <= 0.005;

    let has_unit = |own: &Candidate| !["", "or", "to", "and"].contains(&&*own.unit);
    let has_other_unit = has_unit(second)
        && (first.numeral.is_money || has_unit(first))
        && first.unit != second.unit
        && !second.numeral.is_money;
    let is_share = first.numeral.is_percent != second.numeral.is_percent
        && ((a * 100.0 - b).abs() < 0.5 || (b * 100.0 - a).abs() < 0.5);

    a == b || is_rounded || has_other_unit || is_share
}
