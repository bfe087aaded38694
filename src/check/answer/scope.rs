//! The part of a reply that answers the question: not a next question, a check, a what-if or a withdrawn answer.

use std::collections::HashSet;

use super::Given;
use super::marks::{self, Kind};
use super::typography::sentences;
use crate::text::pattern;

const COMMON_WORDS: &str =
    "the and are was has have had his her how what which who does did many much for with that this";

/// Numbers, and the words that say what a text is about, in the singular.
pub fn terms(text: &str) -> impl Iterator<Item = String> {
    let all = pattern!(r"[0-9]+|\p{Alphabetic}{3,}").find_iter(text);
    all.map(|term| term.as_str().to_lowercase())
        .filter(|term| !COMMON_WORDS.split(' ').any(|own| own == term))
        .map(|term| term.trim_end_matches('s').to_owned())
}

/// Whether a question brings a number of its own or is about other things, and so restates nothing.
fn is_new(question: &str, known: &HashSet<String>) -> bool {
    let own = Vec::from_iter(terms(question));
    let unknown = Vec::from_iter(own.iter().filter(|term| !known.contains(*term)));
    let is_number = |term: &&String| term.starts_with(|first: char| first.is_ascii_digit());

    unknown.iter().any(is_number) || 2 * unknown.len() > own.len()
}

/// The reply, up to a next question that the model made up after it had answered.
fn before_next_question<'a>(reply: &'a str, question: &str) -> &'a str {
    let heading = pattern!(
        r"(?imx) ^ [\#*\[\ ]* (?: (?<next> next|new|another|practice|bonus|follow-up ) \ )?
        (?: question|q|problem|exercise|user|human| (?<text> ticket|review|text|input|sentence ) )
        (?:\ ?[0-9]+)? [*\]]* : [*\s]* (?<asked> .+ )"
    );
    let first_mark = marks::all(reply)
        .last()
        .map_or(usize::MAX, |mark| mark.start);

    let mut known: HashSet<String> = terms(question).collect();
    let mut read_up_to = 0;
    for found in heading.captures_iter(reply) {
        let earlier = &reply[..found.get_match().start()];
        known.extend(terms(&earlier[read_up_to..]));
        read_up_to = earlier.len();

        // With no mark before it, only a real question after something like an answer ends the reply.
        let last_line = earlier.trim_end().lines().next_back().unwrap_or_default();
        let is_lead_in =
            last_line.is_empty() || last_line.starts_with('#') || last_line.ends_with(':');
        let is_question =
            found["asked"].contains('?') || (found.name("text").is_some() && earlier.len() < 40);
        let has_answered = first_mark < earlier.len() || (is_question && !is_lead_in);

        if has_answered && (found.name("next").is_some() || is_new(&found["asked"], &known)) {
            return earlier.trim_end();
        }
    }
    reply
}

/// What follows the last place where the model takes an answer back.
fn after_withdrawal(reply: &str) -> Option<&str> {
    let withdrawal = pattern!(
        r"(?ix) \bwait\W+ (?: no\b | that(?:'s|\ is|\ was)\ (?:wrong|not\ right|incorrect) | I\ (?:forgot|misread|missed|made) )
        | \bno,\ wait\b | \bcorrection: | \bI\ (?:made\ (?:a\ mistake|an\ error)|misread|was\ wrong)\b
        | \bbut\ (?:it\ is|it's)\ actually\b"
    );
    Some(&reply[withdrawal.find_iter(reply).last()?.end()..])
}

fn has_firm_answer(text: &str) -> bool {
    marks::all(text)
        .iter()
        .any(|mark| mark.kind != Kind::Hashes)
        || pattern!(r"\*\*[^*:\n]{1,20}\*\*[^:]").is_match(text)
}

/// Without what follows an answer and is none: a check of it, its explanation, a what-if, or an offer of more help.
fn without_afterthoughts(reply: &str, question: &str) -> String {
    let check = pattern!(
        r"(?i)^\W*(?:(?:quick |sanity |double.)?check\b\W*:|verification|to (?:verify|check)|let(?:'s| us| me) (?:verify|check|double.check))"
    );
    let explanation = pattern!(
        r"(?i)^\W*(?:explanation|reasoning|why|working|here(?:'s| is) (?:the breakdown|why|how))\W*$|^\W*(?:explanation|reasoning)\W*:"
    );
    let conclusion = pattern!(
        r"(?i)^\W*(?:so|therefore|thus|hence|finally|next|now)\b|final answer|\banswer\W* is\b|^\W*answer\W*(?::|$)"
    );
    let offer =
        pattern!(r"(?i)\b(?:let me know|would you like|if you(?:'d| would) like|do you want)\b");
    let what_if = pattern!(
        r"(?i)\bif\b.*\bwould\b|\bwould\b.*\bif\b|^\W*(?:note\W*)?if\b.*\banswer\b|\bthat would be\b"
    );
    let asks_what_if = pattern!(r"(?i)\bwould\b").is_match(question);

    let mut kept = String::new();
    let mut words = 0;
    let mut is_answered = false;
    let mut is_in_afterthought = false;
    for line in reply.lines() {
        for sentence in sentences(line) {
            let starts_one = words > 0
                && (check.is_match(sentence) || (explanation.is_match(sentence) && words <= 16));
            is_in_afterthought =
                starts_one || (is_in_afterthought && !conclusion.is_match(sentence));

            let is_what_if = is_answered && !asks_what_if && what_if.is_match(sentence);
            if !is_in_afterthought && !is_what_if && !offer.is_match(sentence) {
                kept.extend([sentence, " "]);
                words += sentence.split_whitespace().count();
                is_answered = is_answered || has_firm_answer(&format!("{sentence} "));
            }
        }
        kept.truncate(kept.trim_end_matches(' ').len());
        kept.push('\n');
    }
    kept.trim_end().to_owned()
}

/// Whether the model declines to answer.
pub fn is_refusal(reply: &str) -> bool {
    pattern!(r"(?i)^\W*(?:I'm sorry|I am sorry|sorry|none of the|(?:unfortunately,? )?I (?:can't|cannot|don't know|do not know|am unable|'m unable))")
        .is_match(reply)
}

/// Gives `reader` the parts of a reply that are likeliest to hold its answer, until it finds one.
/// It is also told whether that part ends where a limit cut the reply off.
pub fn read<T>(
    reply: &str,
    question: &str,
    is_cut_off: bool,
    reader: impl Fn(&str, bool) -> Given<T>,
) -> Given<T> {
    let own = before_next_question(reply, question);
    let is_cut_off = is_cut_off && own.len() == reply.len();

    let parts = after_withdrawal(own).into_iter().chain([own]);
    Given::first_of(parts.map(|part| {
        reader(&without_afterthoughts(part, question), is_cut_off)
            .or_else(|| reader(part, is_cut_off))
    }))
}
