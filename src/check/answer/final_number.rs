//! Which of a reply's numbers is its answer.

use super::marks::{self, Kind, Mark};
pub use super::statement::Final;
use super::statement::{Candidate, Question, Sentence};
use super::typography::{concludes, plain_text, sentences};
use super::{Given, numeral, scope};
use crate::text::pattern;

/// With no mark, the answer is in one of the last sentences that have a number.
const SENTENCES_READ: usize = 40;

/// A box holds the answer and nothing else, so whatever is no number there is an expression.
fn in_box(inside: &str, question: &Question) -> Given<Final> {
    let result = inside.rsplit('=').next().unwrap_or(inside).trim();
    let is_list = inside.matches('=').count() > 1 && pattern!(r", |\bor\b").is_match(inside);
    if is_list {
        return Given::Several(inside.to_owned());
    }

    let result = pattern!(r"^-\s+").replace(result, "-");
    let sentence = Sentence::of(&result, question);
    let has_symbol = sentence.has_symbol
        || pattern!(r"\\(?:pi|sqrt|frac|infty|pm|cup)|[π√∞]|^[(\[].*,|^[a-z] ?[-+]|[-+] ?[a-z]\b")
            .is_match(&result);

    if has_symbol || sentence.has_operand {
        sentence.as_expression()
    } else if sentence.candidates.is_empty() {
        match numeral::spelled(&result) {
            Some(spelled) => Given::One(Final::Number(spelled)),
            None => sentence.as_expression(),
        }
    } else {
        sentence.settle(0, true)
    }
}

/// What a mark in words names, and whether it does so beyond doubt.
fn in_statement(statement: &str, question: &Question) -> (Given<Final>, bool) {
    let remark = pattern!(r"(?i)[,;]? \b(?:because|since|which|as it|given that|assuming)\b");
    let statement = remark.split(statement).next().unwrap_or(statement);
    let sentence = Sentence::of(statement, question);
    let candidates = &sentence.candidates;

    let is_plain_result = |own: &Candidate| own.is_result && !own.is_aside;
    let opens_with_expression = pattern!(r"^[\s*$(]*-?(?:[0-9\\√]|[a-z] ?[-+])")
        .is_match(statement)
        && sentence.opening().is_none();
    let is_one_sum = |index: &usize| {
        sentence.opening().is_none()
            || !statement[..candidates[*index].numeral.start].contains(", ")
    };

    let firm = candidates
        .iter()
        .position(|own| own.is_emphasized && !own.is_echo && !own.is_off_topic)
        .filter(|_| sentence.opening().is_none())
        .or_else(|| {
            candidates
                .iter()
                .rposition(is_plain_result)
                .filter(is_one_sum)
        })
        .or_else(|| sentence.opening());
    if let Some(chosen) = firm {
        return (sentence.settle(chosen, true), true);
    }
    if opens_with_expression && (sentence.has_symbol || sentence.has_operand) {
        return (sentence.as_expression(), true);
    }
    if let Some(spelled) = numeral::spelled(statement) {
        return (Given::One(Final::Number(spelled)), true);
    }

    // The first of equals wins.
    let best = (0..candidates.len())
        .rev()
        .max_by_key(|&index| candidates[index].merit());
    let given = best.map_or(Given::Nothing, |chosen| sentence.settle(chosen, false));
    (given, false)
}

/// Whether `Answer:` only opens the reply, and the working comes after it.
fn opens_the_working(mark: &Mark, reply: &str) -> bool {
    let statement = mark.statement();
    let later = &reply[mark.end - mark.line.len() + statement.len()..];
    let is_bare = statement.split_whitespace().count() <= 3 || statement.contains("**");
    let goes_on = sentences(later).any(|own| {
        (own.contains('=') || concludes(own)) && own.contains(|c: char| c.is_ascii_digit())
    });

    reply[..mark.start].trim_matches([' ', '*', '#']).is_empty() && !is_bare && goes_on
}

fn marked(reply: &str, question: &Question, is_cut_off: bool) -> Given<Final> {
    let is_comment = pattern!(
        r"(?i)^(?:correct|right|wrong|incorrect|consistent|reasonable|valid|plausible|based|rounded|expressed|an?|the same|less|more|greater)\b"
    );
    let is_number_alone =
        pattern!(r"^[*$ ]*-?[$€£¥]?[0-9.][0-9.,/ ]*[0-9%]?[*$]*(?:[^.:] ?\p{Alphabetic}+)?\.?$");
    let is_step_heading = pattern!(r"^[*]*[0-9]+[.):] ");

    let mut doubtful = Given::Nothing;
    for mark in marks::all(reply) {
        // The limit may have cut the number itself short.
        if is_cut_off
            && mark.kind != Kind::Box
            && mark.end == reply.len()
            && mark.statement() == mark.line
        {
            continue;
        }

        let (given, is_firm) = match mark.kind {
            Kind::Box => (in_box(&mark.line, question), true),
            Kind::Hashes
                if is_number_alone.is_match(&mark.line)
                    && !is_step_heading.is_match(&mark.line) =>
            {
                in_statement(&mark.line, question)
            }
            Kind::Heading
                if is_step_heading.is_match(&mark.line)
                    && mark.line.len() > 12
                    && reply[..mark.end - mark.line.len()].ends_with('\n') =>
            {
                continue;
            }
            Kind::Heading if mark.start < 16 && opens_the_working(&mark, reply) => continue,
            Kind::Heading => (in_statement(mark.statement(), question).0, true),
            Kind::Sentence if !is_comment.is_match(mark.statement()) => {
                in_statement(mark.statement(), question)
            }
            _ => continue,
        };

        if is_firm && !given.is_nothing() {
            return given;
        }
        doubtful = doubtful.or_else(|| given);
    }
    doubtful
}

/// GSM8K's way to end a reply. Anywhere else, `A:` may be one of several labels.
fn on_last_line(reply: &str, question: &Question) -> Given<Final> {
    match reply.rsplit_once("\nA:") {
        Some((_, rest)) if !rest.trim().contains('\n') => in_statement(rest.trim(), question).0,
        _ => Given::Nothing,
    }
}

fn unmarked(reply: &str, question: &Question) -> Given<Final> {
    // The numbers of a list's items are no answers.
    let reply = pattern!(r"(?m)^([#* ]*)[0-9]{1,2}[.)] +(\S)").replace_all(reply, "$1$2");
    let all = Vec::from_iter(sentences(&reply));
    let with_numbers = all
        .iter()
        .rev()
        .map(|text| Sentence::of(text, question))
        .filter(|own| !own.candidates.is_empty() || own.has_operand || own.has_symbol);

    // From the end: the last statement of substance, unless an emphasized one before it was never superseded.
    let mut latest = Given::Nothing;
    let mut last_resort = Given::Nothing;
    for sentence in with_numbers.take(SENTENCES_READ) {
        let candidates = &sentence.candidates;
        let Some(chosen) = (0..candidates.len()).max_by_key(|&index| candidates[index].merit())
        else {
            if sentence.has_symbol && latest.is_nothing() {
                return sentence.as_expression();
            }
            last_resort = last_resort.or_else(|| sentence.as_expression());
            continue;
        };

        let own = &candidates[chosen];
        let given = sentence.settle(chosen, false);
        let is_conclusion = concludes(sentence.text);
        if own.is_emphasized && (!own.is_echo || latest.is_nothing()) {
            return given;
        }

        let is_in_passing = own.is_aside || (own.is_echo && !own.is_asked_for && !is_conclusion);
        if is_in_passing {
            last_resort = last_resort.or_else(|| given);
            continue;
        }

        latest = latest.or_else(|| given);
        if is_conclusion || own.is_asked_for || (own.is_result && !own.is_given) {
            break;
        }
    }

    let spelled =
        || numeral::spelled(&reply).map_or(Given::Nothing, |own| Given::One(Final::Number(own)));
    latest.or_else(|| last_resort).or_else(spelled)
}

/// In a reply that was cut off, the last number is a step of the working, so only a marked one counts.
pub fn read(reply: &str, question: &str, is_cut_off: bool) -> Given<Final> {
    // A quotient that is all of the answer is a fraction, unless it is a division still to be done.
    let whole = plain_text(reply);
    let whole = pattern!(r"(?m)(^|\bis |: |\{)(-?[0-9]+) / ([0-9]+)(\.?$|\})").replace_all(
        &whole,
        |found: &regex::Captures| {
            let parts = found[2]
                .parse::<i64>()
                .ok()
                .zip(found[3].parse::<i64>().ok());
            match parts.and_then(|(top, bottom)| top.checked_rem(bottom)) {
                Some(0) | None => found[0].to_owned(),
                Some(_) => found[0].replace(" / ", "/"),
            }
        },
    );
    let whole = whole.replace("i.e.,", "or").replace("i.e.", "or");
    let asked = Question::of(question);

    scope::read(&whole, question, is_cut_off, |part, is_cut_off| {
        let marked = marked(part, &asked, is_cut_off);
        if is_cut_off || scope::is_refusal(part) {
            return marked;
        }
        on_last_line(part, &asked)
            .or_else(|| marked)
            .or_else(|| unmarked(part, &asked))
    })
}
