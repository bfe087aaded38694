//! Judges the value in a reply, whatever its wording.

use std::sync::LazyLock;

use regex::Regex;

use crate::record::{Completion, Finish, Retrieval};

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"[0-9]{1,3}(?:[,'\u{202f}][0-9]{3})+\b|[0-9]{3}[ .-][0-9]{3}\b|[0-9](?:[ -][0-9]){5}\b|[0-9]+[A-Za-z][0-9]+|[0-9]+(?:[A-Za-z]\b)?";
    Regex::new(&forms.replace(r"\b", r"(?-u:\b)")).expect("a valid pattern")
});

static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(not|no|none|never|cannot|unable|unknown|unclear|sorry)\b|n['’]t\b")
        .expect("a valid pattern")
});

/// The numbers in a text, without the separators between their digits, and the byte at which each starts.
pub fn numbers(text: &str) -> impl Iterator<Item = (usize, String)> {
    NUMBER.find_iter(text).map(|found| {
        (
            found.start(),
            found
                .as_str()
                .chars()
                .filter(char::is_ascii_alphanumeric)
                .collect(),
        )
    })
}

/// The verdict and the score. `expected` is empty for a control; `in_prompt` knows the prompt's numbers.
pub fn judge(
    completion: &Completion,
    expected: &[String],
    in_prompt: &dyn Fn(&str) -> bool,
) -> (Retrieval, f64) {
    let reply = completion.reply.trim_end();
    let cut = completion.finish != Some(Finish::Stop);
    let mut given: Vec<String> = numbers(reply).map(|(_, number)| number).collect();

    // The limit may have fallen inside the last number, which then proves nothing.
    let broken = cut
        && reply.ends_with(|c: char| c.is_ascii_digit() || c == ',')
        && given.pop_if(|last| last.len() < 6).is_some();
    given.sort();
    given.dedup();

    // Short numbers are wording, such as a year or a list's numbering, unless the reply offers nothing else.
    let refuses = NOT_FOUND.is_match(reply);
    let least = if refuses || given.iter().any(|number| number.len() >= 5) {
        5
    } else {
        2
    };

    given.retain(|number| number.len() >= least && (number.len() >= 4 || !in_prompt(number)));

    let near = |number: &String, value: &String| {
        strsim::levenshtein(number, value) == 1 && !in_prompt(number)
    };
    let hits = expected
        .iter()
        .filter(|value| given.contains(value))
        .count();
    let bleeds = expected
        .iter()
        .filter(|value| !given.contains(value) && given.iter().any(|number| near(number, value)))
        .count();

    let retrieval = match (
        hits + bleeds,
        given.len() - (hits + bleeds).min(given.len()),
    ) {
        (0, 0) if broken || completion.cut_off_thinking || (cut && !refuses) => {
            Retrieval::Truncated
        }
        (0, 0) if refuses => Retrieval::Miss,
        (0, 0) => Retrieval::NoAnswer,
        (0, _) if given.iter().all(|number| in_prompt(number)) => Retrieval::Decoy,
        (0, _) => Retrieval::Hallucination,
        (found, 0) if found < expected.len() => Retrieval::Incomplete,
        (_, 0) if bleeds > 0 => Retrieval::Bleed,
        (_, 0) => Retrieval::Hit,
        _ => Retrieval::Ambiguous,
    };

    let score = match retrieval {
        _ if expected.is_empty() => f64::from(u8::from(
            given.is_empty() && retrieval != Retrieval::Truncated && !reply.is_empty(),
        )),
        Retrieval::Hit | Retrieval::Bleed | Retrieval::Incomplete => {
            (hits as f64 + bleeds as f64 / 2.0) / expected.len() as f64
        }
        _ => 0.0,
    };

    (retrieval, score)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Retrieval::*;

    fn verdict(reply: &str, finish: Finish, expected: &[&str]) -> (Retrieval, f64) {
        let completion = Completion {
            reply: reply.into(),
            finish: Some(finish),
            ..Completion::default()
        };
        let values: Vec<String> = expected.iter().map(|&value| value.into()).collect();

        judge(&completion, &values, &|number| {
            number == "284105" || expected.contains(&number)
        })
    }

    #[test]
    fn the_value_is_scored_and_not_the_wording() {
        for (reply, expected) in [
            ("It is **731946**.", (Hit, 1.0)),
            ("1. 731,946 (yes, 731946)", (Hit, 1.0)),
            ("7 3 1 9 4 6", (Hit, 1.0)),
            ("731946. It is about the war of 1812.", (Hit, 1.0)),
            ("番号は731946です", (Hit, 1.0)),
            ("7319460", (Bleed, 0.5)),
            ("73194", (Bleed, 0.5)),
            ("73l946", (Bleed, 0.5)),
            ("731945", (Bleed, 0.5)),
            ("284105", (Decoy, 0.0)),
            ("731946 or 284105", (Ambiguous, 0.0)),
            ("731945 or 731946", (Ambiguous, 0.0)),
            ("It is 500000.", (Hallucination, 0.0)),
            ("It is 42.", (Hallucination, 0.0)),
            ("The text doesn't say.", (Miss, 0.0)),
            ("A vault.", (NoAnswer, 0.0)),
        ] {
            assert_eq!(
                verdict(reply, Finish::Stop, &["731946"]),
                expected,
                "{reply}"
            );
        }
    }

    #[test]
    fn a_value_cut_by_the_token_limit_is_no_hallucination() {
        assert_eq!(
            verdict("It is 7319", Finish::Length, &["731946"]),
            (Truncated, 0.0)
        );
        assert_eq!(verdict("It is 7319", Finish::Length, &[]), (Truncated, 0.0));
    }

    #[test]
    fn several_values_earn_their_share_and_a_control_passes_by_giving_none() {
        assert_eq!(
            verdict("111222", Finish::Stop, &["111222", "555666"]),
            (Incomplete, 0.5)
        );
        assert_eq!(
            verdict("555666, 111222", Finish::Stop, &["111222", "555666"]),
            (Hit, 1.0)
        );
        assert_eq!(verdict("It is not stated.", Finish::Stop, &[]), (Miss, 1.0));
        assert_eq!(verdict("731946", Finish::Stop, &[]), (Hallucination, 0.0));
    }
}
