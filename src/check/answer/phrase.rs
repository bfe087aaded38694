//! Which of some known phrases a text gives, whatever their case, emphasis and quotes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::claims::Claims;
use super::marks::{self, Kind};
use super::typography::{bold_parts, concludes, is_denied, plain_text, sentences};
use super::{Given, scope};
use crate::text::{join, pattern};

/// In running text these are seldom meant as an answer, unless they end a clause.
const EVERYDAY_WORDS: [&str; 12] = [
    "yes", "no", "other", "none", "a", "i", "it", "in", "on", "all", "both", "general",
];

fn folded(text: &str) -> String {
    let text = plain_text(text).to_lowercase().replace(['*', '`', '"'], "");
    let text = pattern!(r"(\p{Alphabetic})[-_](\p{Alphabetic})").replace_all(&text, "$1 $2");
    join(text.split([' ', '\t']).filter(|word| !word.is_empty()), " ")
}

/// A phrase as it is compared: without case, emphasis, quotes, brackets and a full stop.
pub fn bare(text: &str) -> String {
    let text = folded(text);
    let inner = text
        .trim()
        .trim_start_matches(['_', '\'', '«', '„', '[', '$', ' '])
        .trim_end_matches(['_', '\'', '»', ']', '$', '.', '!', '。', ' ']);

    if inner.is_empty() { text.trim() } else { inner }.to_owned()
}

fn stands_alone(text: &str, span: &Range<usize>) -> bool {
    // Scripts that put no spaces between words start here.
    let joins = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
    let before = &text[..span.start];
    let after = &text[span.end..];

    let is_in_number = pattern!(r"^[.,/][0-9]").is_match(after)
        || (text[span.clone()].starts_with(|c: char| c.is_ascii_digit())
            && before.ends_with(['.', ',', '/', '-']));
    !before.ends_with(joins) && !after.starts_with(joins) && !is_in_number
}

/// Whether `text` has a bare phrase as words of their own, affirmed or not.
pub fn occurs(phrase: &str, text: &str) -> bool {
    let text = folded(text);
    let mut places = text.match_indices(phrase);
    places.any(|(at, _)| stands_alone(&text, &(at..at + phrase.len())))
}

/// The indices of the bare `phrases` that `text` affirms. One inside a longer one does not count.
pub fn affirmed(text: &str, phrases: &[String]) -> Vec<usize> {
    let text = folded(text);
    let mut found = Vec::new();
    for (index, phrase) in phrases
        .iter()
        .enumerate()
        .filter(|(_, own)| !own.is_empty())
    {
        let spans = text
            .match_indices(phrase.as_str())
            .map(|(at, _)| at..at + phrase.len());
        found.extend(
            spans
                .filter(|span| stands_alone(&text, span))
                .map(|span| (span, index)),
        );
    }
    found.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));

    let mut covered = 0;
    let mut indices = Vec::new();
    for (span, index) in found {
        if span.end <= covered {
            continue;
        }
        covered = span.end;

        let after = &text[span.end..];
        let ends_clause = pattern!(r"^'?(?:$|[\n.,;:!)/]| -| or\b| and\b)").is_match(after);
        let is_meant = ends_clause || !EVERYDAY_WORDS.contains(&phrases[index].as_str());
        if is_meant && !is_denied(&text[..span.start], after) {
            indices.push(index);
        }
    }

    // What is negated from further off, or by what follows it, does not count either.
    let claims = Claims::of(&text);
    let mut is_negated = HashMap::new();
    indices.retain(|&index| {
        let phrase = &phrases[index];
        !*is_negated
            .entry(index)
            .or_insert_with(|| !claims.mentions(phrase).is_empty() && !claims.states(phrase))
    });
    indices
}

fn position(text: &str, phrases: &[String]) -> Option<usize> {
    let text = bare(text);
    phrases.iter().position(|phrase| *phrase == text)
}

/// The phrase that a statement is, or opens with before its reason, or else the only one that it affirms.
fn in_statement(statement: &str, phrases: &[String]) -> Given<usize> {
    let reason = pattern!(
        r"(?i)[,;]? (?:because|since|as|although|though|even|despite|followed by)\b| \(| - |: "
    );
    let claim = reason.split(statement).next().unwrap_or(statement);

    match position(statement, phrases).or_else(|| position(claim, phrases)) {
        Some(index)
            if !pattern!(r"(?i)^(?: \(or |: (?:no|false)\b)")
                .is_match(&statement[claim.len()..]) =>
        {
            Given::One(index)
        }
        Some(_) => Given::among(affirmed(statement, phrases), statement),
        None => match Given::among(affirmed(claim, phrases), claim) {
            Given::One(index)
                if affirmed(statement, phrases).contains(&index) && !statement.contains("(or ") =>
            {
                Given::One(index)
            }
            _ => Given::among(affirmed(statement, phrases), statement),
        },
    }
}

/// A line or a first sentence that is a phrase and nothing else.
fn standing_alone(reply: &str, phrases: &[String]) -> Given<usize> {
    let lines = reply
        .lines()
        .map(|line| line.trim_start_matches(['-', '#', ' ']));
    let first = sentences(reply).next().unwrap_or_default();
    let second = sentences(reply).nth(1).unwrap_or_default();

    // "Billing. Or shipping." takes its first sentence back.
    let wavers = pattern!(r"(?i)^(?:or|maybe|perhaps|actually|wait)\b").is_match(second);
    let opening = position(first, phrases).filter(|_| !wavers);

    // "No, it is not" answers before its comma, where "billing, shipping" goes on with a list.
    let before_comma = first.split_once(", ").and_then(|(start, rest)| {
        let is_yes_or_no = ["yes", "no", "true", "false"].contains(&bare(start).as_str());
        position(start, phrases).filter(|_| {
            is_yes_or_no && position(rest, phrases).is_none() && !rest.starts_with("or ")
        })
    });

    let alone = lines.filter_map(|line| position(line, phrases));
    Given::among(
        alone.chain(opening).chain(before_comma).filter(|_| !wavers),
        reply,
    )
}

/// Which of the bare `labels` a reply gives.
pub fn label_in(reply: &str, question: &str, labels: &[String], is_cut_off: bool) -> Given<usize> {
    if let Some(index) = position(reply, labels) {
        return Given::One(index);
    }

    scope::read(
        &plain_text(reply),
        question,
        is_cut_off,
        |part, is_cut_off| label_in_part(part, labels, is_cut_off),
    )
}

/// Whether the reply commits to a word or two that is no label, so that a label in its prose is only talk.
fn gives_unknown_label(reply: &str, marks: &[marks::Mark], labels: &[String]) -> bool {
    let opening = reply
        .split(['.', ',', '\n'])
        .next()
        .filter(|opening| opening.len() < reply.len());
    let is_filler = |text: &str| {
        pattern!(r"(?i)^\W*(?:sure|ok|okay|well|hmm|yes|no|certainly|alright|right|so|overall|here|first|clearly|honestly|however)\b|:").is_match(text)
    };
    let opening = opening.filter(|opening| {
        position(opening, labels).is_none() && !is_filler(opening) && !opening.trim().contains(' ')
    });

    let is_short = |statement: &str| {
        statement
            .split(':')
            .next()
            .is_some_and(|own| own.split_whitespace().count() <= 2)
    };
    opening.is_some()
        || marks
            .iter()
            .any(|mark| mark.kind != Kind::Hashes && is_short(mark.statement()))
}

fn label_in_part(reply: &str, labels: &[String], is_cut_off: bool) -> Given<usize> {
    let marks = marks::all(reply);
    let marked = marks
        .iter()
        .filter(|mark| mark.kind != Kind::Hashes)
        .map(|mark| {
            // In "it is mixed: the end is positive", only what stands before the colon is the answer.
            let statement = mark.statement();
            in_statement(statement.split("**: ").next().unwrap_or(statement), labels)
        });

    let firm = Given::first_of(marked).or_else(|| standing_alone(reply, labels));
    if is_cut_off || scope::is_refusal(reply) {
        return firm;
    }
    if firm.is_nothing() && gives_unknown_label(reply, &marks, labels) {
        return match Given::among(affirmed(reply, labels), reply) {
            Given::One(_) => Given::Nothing,
            other => other,
        };
    }

    let emphasized = || {
        let bold = bold_parts(reply).filter_map(|part| position(part, labels));
        let affirmed = affirmed(reply, labels);
        match Given::among(bold.filter(|index| affirmed.contains(index)), reply) {
            Given::One(index) if !pattern!(r"\*\*,? or\b|\bor \*\*").is_match(reply) => {
                Given::One(index)
            }
            _ => Given::Nothing,
        }
    };
    let concluded = || match sentences(reply).last().filter(|last| concludes(last)) {
        Some(last) => Given::among(affirmed(last, labels), last),
        None => Given::Nothing,
    };

    firm.or_else(emphasized)
        .or_else(concluded)
        .or_else(|| match sentences(reply).count() {
            1 => in_statement(reply, labels),
            _ => Given::among(affirmed(reply, labels), reply),
        })
}

/// Where the possible answers are not known: the bare phrases that a reply could be taken to give, surest first.
pub fn offered_by(reply: &str, question: &str) -> Vec<String> {
    match scope::read(&plain_text(reply), question, false, |part, _| {
        Given::One(offered_in(part))
    }) {
        Given::One(offered) => offered,
        _ => Vec::new(),
    }
}

/// Whether a reply is the bare `value` and the question's own words, as "Oslo is the capital of Norway" is.
pub fn restates_with(value: &str, reply: &str, question: &str) -> bool {
    let known: HashSet<String> = scope::terms(question).chain(scope::terms(value)).collect();
    let is_plain = !pattern!(r"(?i)\bor\b|\?").is_match(reply)
        && scope::terms(reply).all(|term| known.contains(&term));

    is_plain && !occurs(value, question) && !affirmed(reply, &[value.to_owned()]).is_empty()
}

fn offered_in(reply: &str) -> Vec<String> {
    let marks = marks::all(reply);

    let marked = marks.iter().find(|mark| mark.kind != Kind::Hashes);
    let (line, statement) = match marked {
        Some(mark) => (mark.line.as_str(), mark.statement()),
        None => (
            reply.lines().next().unwrap_or_default(),
            sentences(reply).next().unwrap_or_default(),
        ),
    };

    // "Lima" and then "Cusco", each on its line, is a list.
    let is_short = |text: &str| text.split_whitespace().count() <= 3;
    let mut others = sentences(reply)
        .skip(1)
        .filter(|other| bare(other) != bare(statement));
    if marked.is_none() && is_short(statement) && others.next().is_some_and(is_short) {
        return vec![bare(reply)];
    }

    let mut offered = vec![bare(statement), bare(line), bare(reply)];
    if !pattern!(r"(?i)\b(?:or|not|never|neither|nor)\b|n't").is_match(statement) {
        let bold = Vec::from_iter(bold_parts(statement));
        offered.extend(
            bold.first()
                .filter(|_| bold.len() == 1)
                .map(|only| bare(only)),
        );

        let complement =
            pattern!(r"(?i)^.*(?:\b(?:is|are|was|were|it's)|:) (.+)$").captures(statement);
        offered.extend(complement.map(|found| bare(&found[1])));
    }

    let yes_or_no = pattern!(r"(?i)^\W*(yes|no|true|false)\W*, (\w+)").captures(statement);
    let is_hedge =
        |next: &str| ["or", "yes", "no", "true", "false"].contains(&&*next.to_lowercase());
    offered.extend(
        yes_or_no
            .filter(|found| !is_hedge(&found[2]))
            .map(|found| bare(&found[1])),
    );
    offered
}
