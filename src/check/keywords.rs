//! The `keywords` check: whole words, and not when negated.

use anyhow::Result;

use super::keys::{groups, terms};
use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted};
use crate::record::Cause;

const NEGATIONS: [&str; 7] = ["not", "no", "never", "without", "neither", "nor", "cannot"];
const NEW_CLAUSE: [&str; 8] = [
    "but", "however", "because", "so", "although", "though", "yet", "and",
];
/// How many words before a term a negation still reaches it.
const REACH: usize = 4;

/// The words in lower case, each with the index of the first word of its clause.
fn words(text: &str) -> Vec<(String, usize)> {
    let chars: Vec<char> = text
        .to_lowercase()
        .replace('’', "'")
        .chars()
        .chain([' '])
        .collect();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut clause = 0;

    for (at, &c) in chars.iter().enumerate() {
        let between = |test: fn(char) -> bool| {
            word.ends_with(test) && chars.get(at + 1).is_some_and(|&next| test(next))
        };
        let contraction = c == '\'' && word.ends_with('n') && chars.get(at + 1) == Some(&'t');

        if c.is_alphanumeric()
            || contraction
            || (".,".contains(c) && between(|c| c.is_ascii_digit()))
        {
            // 1,200 and 1200 are one word.
            word.extend(Some(c).filter(|&c| c != ','));
            continue;
        }

        if NEW_CLAUSE.contains(&word.as_str()) {
            clause = words.len();
        }
        if !word.is_empty() {
            words.push((std::mem::take(&mut word), clause));
        }

        if ".,;:!?\n()—".contains(c) {
            clause = words.len();
        }
    }

    words
}

fn affirms(text: &[(String, usize)], term: &str) -> bool {
    let wanted = words(term);
    let fits = |index: usize, word: &str| {
        if term.ends_with('*') && index + 1 == wanted.len() {
            word.starts_with(&wanted[index].0)
        } else {
            word == wanted[index].0
        }
    };

    let negated = |at: usize| {
        (text[at].1.max(at.saturating_sub(REACH))..at).any(|before| {
            match (text[before].0.as_str(), text[before + 1].0.as_str()) {
                ("not", "only" | "just") => false,
                ("rather", "than") | ("instead", "of") => true,
                (word, _) => NEGATIONS.contains(&word) || word.ends_with("n't"),
            }
        })
    };

    !wanted.is_empty()
        && text.windows(wanted.len()).enumerate().any(|(at, run)| {
            run.iter()
                .enumerate()
                .all(|(index, (word, _))| fits(index, word))
                && !negated(at)
        })
}

/// For each group that the text affirms, the first term by which it does.
pub(super) fn affirmed<'a>(text: &str, groups: &'a [Vec<String>]) -> Vec<&'a str> {
    let text = words(text);
    groups
        .iter()
        .filter_map(|group| group.iter().find(|term| affirms(&text, term)))
        .map(|term| term.trim_end_matches('*'))
        .collect()
}

pub(super) fn check(reply: &str, groups: &[Vec<String>], none: &[String]) -> Judged {
    let text = words(reply);
    if let Some(group) = groups
        .iter()
        .find(|group| !group.iter().any(|term| affirms(&text, term)))
    {
        return Err(Fault::wrong(format!(
            "the text affirms none of {}",
            quoted(&group.join(", "))
        )));
    }

    none.iter()
        .find(|term| affirms(&text, term))
        .map_or(Ok(()), |term| {
            Err(Fault::new(
                Cause::Forbidden,
                format!("the text affirms {}", quoted(term)),
            ))
        })
}

struct Keywords {
    groups: Vec<Vec<String>>,
    none: Vec<String>,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let groups = keys
        .table
        .as_written("groups")
        .take_with("groups", groups)?;
    let none = keys.table.as_written("none").take_with("none", terms)?;
    keys.table
        .required("groups", (groups.is_some() || none.is_some()).then_some(()))?;

    Ok(Box::new(Keywords {
        groups: groups.unwrap_or_default(),
        none: none.unwrap_or_default(),
    }))
}

impl ReplyCheck for Keywords {
    fn judge(&self, reply: &str, _: &mut Reading) -> Judged {
        check(reply, &self.groups, &self.none)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_term_counts_as_whole_words_that_are_not_negated() {
        for (text, term, expected) in [
            ("The lock was held", "lock", true),
            ("A deadlock", "lock", false),
            ("Stale STATISTICS.", "statistic*", true),
            ("It is not a lock", "lock", false),
            ("It isn’t really a lock", "lock", false),
            ("Use a queue rather than a lock", "lock", false),
            ("Not bloat, but a lock", "lock", true),
            ("It is not slow. A lock holds it", "lock", true),
            ("Not only a lock", "lock", true),
            ("The file was not found", "not found", true),
            ("The mayor's 1,200 seats", "mayor", true),
            ("The mayor's 1,200 seats", "1200", true),
            ("It rose 3.5 percent", "5", false),
        ] {
            assert_eq!(affirms(&words(text), term), expected, "{term} in {text}");
        }
    }
}
