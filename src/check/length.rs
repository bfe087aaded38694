//! The `length` check.

use anyhow::{Result, ensure};

use super::{Fault, Judged, Keys, Reading, ReplyCheck, require};
use crate::record::Cause;
use crate::words::words;

words!(Unit { Words = "words", Sentences = "sentences", Lines = "lines" });

const ABBREVIATIONS: [&str; 14] = [
    "mr", "mrs", "ms", "dr", "prof", "st", "vs", "e.g", "i.e", "no", "approx", "fig", "mt", "jr",
];

pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.trim().is_empty())
}

pub(super) fn words(text: &str) -> usize {
    text.split_whitespace()
        .filter(|word| word.chars().any(char::is_alphanumeric))
        .count()
}

fn ends_sentence(word: &str, next: &str) -> bool {
    let word = word
        .trim_end_matches(['"', '\'', '”', '’', ')', '*'])
        .trim_start_matches(['(', '"']);
    let shortened = word.strip_suffix('.').is_some_and(|stem| {
        let initials = stem
            .split('.')
            .all(|part| part.chars().count() == 1 && part.chars().all(char::is_uppercase));
        let known = ABBREVIATIONS.contains(&stem.to_lowercase().as_str());
        initials
            || (known
                && (!stem.eq_ignore_ascii_case("no")
                    || next.starts_with(|c: char| c.is_ascii_digit())))
    });

    let is_time_of_day = ["a.m.", "p.m."].iter().any(|own| word.ends_with(own));
    let is_when = crate::text::pattern!(
        r"^(?:[A-Z][a-z]+day|[A-Z]{2,4}|Jan|Feb|March|April|May|June|July|Aug|Sep|Oct|Nov|Dec)(?:[a-z]*(?:ary|ust|ber))?\b|^[0-9(]"
    );

    word.ends_with(['.', '!', '?'])
        && !(is_time_of_day && is_when.is_match(next))
        && !shortened
        && next
            .starts_with(|c: char| c.is_uppercase() || c.is_ascii_digit() || "\"'“‘(*".contains(c))
}

fn sentences(text: &str) -> usize {
    let in_line = |line: &str| {
        1 + line
            .split_whitespace()
            .zip(line.split_whitespace().skip(1))
            .filter(|(word, next)| ends_sentence(word, next))
            .count()
    };

    text.split(['\n', '。', '！', '？'])
        .filter(|line| words(line) > 0)
        .map(in_line)
        .sum()
}

struct Length {
    unit: Unit,
    min: usize,
    max: usize,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let unit = keys.table.need("unit")?;
    let min = keys.table.take("min")?;
    let max = keys.table.take("max")?;
    keys.table.required("max", min.or(max))?;

    let length = Length {
        unit,
        min: min.unwrap_or(0),
        max: max.unwrap_or(usize::MAX),
    };
    ensure!(
        length.min <= length.max,
        keys.table.error("`min` is above `max`")
    );
    Ok(Box::new(length))
}

impl ReplyCheck for Length {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        let Length { unit, min, max } = *self;
        let count = match unit {
            Unit::Words => words(reply),
            Unit::Sentences => sentences(reply),
            Unit::Lines => lines(reply).count(),
        };

        require((min..=max).contains(&count), || {
            let bound = if count < min {
                format!("at least {min}")
            } else {
                format!("at most {max}")
            };
            Fault::new(
                Cause::Length,
                format!("the count of {unit} is {count}, but must be {bound}"),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abbreviations_and_decimals_do_not_end_sentences() {
        assert_eq!(
            sentences(
                "Dr. Okoye paid 3.50 at 9 a.m. Tuesday. J. R. Vale said no. \"Why?\" Nobody knew"
            ),
            4
        );
        assert_eq!(words("well-known facts - 3 of them"), 5);
    }
}
