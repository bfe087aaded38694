//! Which of a question's lettered options a reply chooses.

use super::marks::{self, Kind, Mark};
use super::phrase::{affirmed, bare};
use super::typography::{bold_parts, concludes, head, is_denied, plain_text, sentences};
use super::{Given, scope};
use crate::text::pattern;

/// Where the options are not given, later letters are more likely variables or words.
const USUAL_MOST: usize = 10;
/// A longer reply that mentions an option may only be weighing it.
const SHORT_REPLY: usize = 3;

pub fn letter(index: usize) -> char {
    char::from(b'A' + index as u8)
}

/// From `B`, `b` or `(B)`.
pub fn index_of(text: &str) -> Option<usize> {
    let found = pattern!(r"^\(?([A-Za-z])[).]?$").captures(text.trim())?;
    Some(usize::from(
        found[1].as_bytes()[0].to_ascii_uppercase() - b'A',
    ))
}

pub struct Options {
    /// Bare. Empty where only the letters are known.
    texts: Vec<String>,
    count: usize,
}

impl Options {
    pub fn new(texts: &[String], right: usize) -> Options {
        Options {
            texts: texts.iter().map(|text| bare(text)).collect(),
            count: match texts.len() {
                0 => USUAL_MOST.max(right + 1),
                count => count,
            },
        }
    }

    fn lettered(&self, letter: &str) -> Option<usize> {
        index_of(letter).filter(|&index| index < self.count)
    }

    /// The option that `text` spells out. A single letter is taken as a letter.
    fn spelled_out(&self, text: &str) -> Option<usize> {
        let text = bare(text);
        let index = self.texts.iter().position(|own| *own == text)?;
        self.lettered(&text).is_none().then_some(index)
    }

    /// The letter that `line` opens with, and what follows it.
    fn leading_letter<'a>(&self, line: &'a str) -> Option<(usize, &'a str)> {
        let found = pattern!(
            r#"^[\s*_#"'$`({\[]*((?i:option|choice|letter) )?[*({\[]*([A-Za-z])\b([*_"'$`)}\]]*)"#
        )
        .captures(line)?;
        let index = self.lettered(&found[2])?;
        let rest = &line[found[0].len()..];

        let is_set_off = found.get(1).is_some()
            || (!found[3].is_empty() && !rest.starts_with(char::is_alphanumeric))
            || pattern!(r"^(?:$|[.:,;!](?:[\s*]|$)|[,/][A-Z]\b| - | \()").is_match(rest);
        let has_own_text = self
            .texts
            .get(index)
            .is_some_and(|own| bare(rest).starts_with(own.as_str()));

        // "A lot" and "I think" open with words, and "B vitamins" with a name.
        let is_followed_by_reason =
            pattern!(r"^ (?:because|since|as|and|or|is (?:the )?(?:correct|right|best|answer))\b")
                .is_match(rest);
        let is_capital = found[2].starts_with(|c: char| c.is_ascii_uppercase());

        // "(a)" before a long text opens a part of the working.
        let is_set_off = is_set_off && (is_capital || has_own_text || rest.len() < 3);

        (is_set_off || (is_capital && (has_own_text || is_followed_by_reason)))
            .then_some((index, rest))
    }

    /// The option that `line` opens with, by its letter or its text.
    fn opening(&self, line: &str) -> Given<usize> {
        let first_sentence = sentences(line).next().unwrap_or_default();
        if let Some(index) = self
            .spelled_out(line)
            .or_else(|| self.spelled_out(first_sentence))
        {
            return Given::One(index);
        }
        let Some((index, rest)) = self.leading_letter(line) else {
            return Given::Nothing;
        };
        if is_denied("", rest) {
            return Given::Nothing;
        }

        let another = pattern!(
            r"^\s*\(?(?:[,/&]|,? ?(?:or|and)(?: maybe| possibly| perhaps)?)\s*(?i:option )?[(*]*([A-Z])(?:[)*]|[.,]|$| (?:or|and|are)\b)"
        );
        let second = another
            .captures(head(rest))
            .and_then(|found| self.lettered(&found[1]));

        // A letter with another option's text is two answers.
        let described = self.spelled_out(rest.trim_start_matches(['.', ':', ',', '-', ' ']));
        let described = described.filter(|&other| self.texts[other] != self.texts[index]);
        Given::among([index].into_iter().chain(second).chain(described), line)
    }

    /// Every option that `text` affirms as `(B)`, as `option B`, or in its own words.
    fn mentioned(&self, text: &str) -> Given<usize> {
        let by_letter = pattern!(
            r"(?:^|[\s*])\(([A-Z])\)|\b(?i:option|choice) \**\(?([A-Z])\b|(?:^|[\s*])([A-Z])\)|(?:\bis|'s|:|\b(?i:so|thus|hence|therefore|leaving|leaves),?) \**([A-Z])\**(?:[.,!]|$)"
        );

        let mut is_in_denial = false;
        let mut last_end = 0;
        let mut named = Vec::new();
        for found in by_letter.captures_iter(text) {
            let whole = found.get_match();

            // "not (A), (B) or (C)" denies them all.
            let goes_on =
                pattern!(r"^[,\s]*(?:or|nor|and)?\s*$").is_match(&text[last_end..whole.start()]);
            is_in_denial = (is_in_denial && goes_on)
                || is_denied(&text[..whole.start()], &text[whole.end()..]);
            last_end = whole.end();

            let letter = found.iter().skip(1).flatten().next();
            named.extend(
                letter
                    .filter(|_| !is_in_denial)
                    .and_then(|own| self.lettered(own.as_str())),
            );
        }

        Given::among(named.into_iter().chain(affirmed(text, &self.texts)), text)
    }

    fn marked_by(&self, mark: &Mark) -> Given<usize> {
        match mark.kind {
            Kind::Hashes => self.lettered(&mark.line).map_or(Given::Nothing, Given::One),
            _ if pattern!(r"^not (?:among|listed|in|one of)\b").is_match(&mark.line) => {
                Given::Nothing
            }
            _ => self
                .opening(&mark.line)
                .or_else(|| self.mentioned(mark.statement())),
        }
    }

    /// As in "option B is correct".
    fn endorsed(&self, reply: &str) -> Given<usize> {
        let endorsement = pattern!(
            r"\b([A-Z])[)*]* is (?:the )?(?:correct|right|best|answer)\b|(?m)^\W*([A-Z])[.)] .*(?:✅|✓|\(correct\)|[-:] correct\b)"
        );
        let letters = endorsement
            .captures_iter(reply)
            .filter_map(|found| self.lettered(found.get(1).or(found.get(2))?.as_str()));
        Given::among(letters, reply)
    }

    /// The first line or the last, unless it is one item of a list of the options.
    fn on_outer_line(&self, reply: &str) -> Given<usize> {
        let lines = Vec::from_iter(reply.lines().filter(|line| !line.trim().is_empty()));
        let outer = |own: usize, neighbour: Option<usize>| {
            let given = lines
                .get(own)
                .map_or(Given::Nothing, |line| self.opening(line));
            let beside = neighbour
                .and_then(|index| lines.get(index))
                .map(|line| self.opening(line));
            match beside {
                Some(other) if !other.is_nothing() && other != given => Given::Nothing,
                _ => given,
            }
        };

        let last = lines.len().saturating_sub(1);
        outer(0, Some(1)).or_else(|| outer(last, last.checked_sub(1)))
    }

    pub fn chosen_by(&self, reply: &str, question: &str, is_cut_off: bool) -> Given<usize> {
        scope::read(
            &plain_text(reply),
            question,
            is_cut_off,
            |part, is_cut_off| self.chosen_in(part, is_cut_off),
        )
    }

    fn chosen_in(&self, reply: &str, is_cut_off: bool) -> Given<usize> {
        let marked = Given::first_of(marks::all(reply).iter().map(|mark| self.marked_by(mark)));
        if is_cut_off || scope::is_refusal(reply) {
            return marked.or_else(|| {
                self.opening(
                    reply
                        .lines()
                        .next()
                        .filter(|first| first.len() < 8)
                        .unwrap_or_default(),
                )
            });
        }

        let emphasized = || {
            let bold = bold_parts(reply).filter_map(|part| match self.opening(part) {
                Given::One(index) if !is_denied(reply.split(part).next()?, "") => Some(index),
                _ => None,
            });
            match Given::among(bold, reply) {
                Given::One(index) => Given::One(index),
                _ => Given::Nothing,
            }
        };
        let in_passing = || match sentences(reply).last() {
            Some(last) if concludes(last) => self.mentioned(last),
            _ if sentences(reply).count() <= SHORT_REPLY => {
                let claim = pattern!(r", (?:followed by|ahead of|because|since)\b")
                    .split(reply)
                    .next();
                self.mentioned(claim.unwrap_or(reply))
                    .or_else(|| self.mentioned(reply))
            }
            _ => Given::Nothing,
        };

        marked
            .or_else(|| self.endorsed(reply))
            .or_else(|| self.on_outer_line(reply))
            .or_else(emphasized)
            .or_else(in_passing)
    }
}
