//! The `grounded` check: the reply brings no number, name or detail that its prompt lacks.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::answer::numeral;
use super::answer::typography::{plain_marks, sentences};
use super::keys::terms;
use super::{Fault, Judged, Keys, Reading, ReplyCheck, quoted, require};
use crate::text::{join, pattern};

/// Words that say nothing by themselves.
const FUNCTION_WORDS: &str = "a about above across after again all along also although am among an and another any are \
    around as at be because been before being between both but by can could did do does doing during each either every \
    for from had has have having he her here hers herself him himself his how however i if in inside into is it its \
    itself just ll may me meanwhile might more most much must my near neither no nor not now of off on once one only \
    onto or other our ours out over own per re s same shall she should since so some still such t than that the their \
    theirs them then there these they this those though through to too under until up upon us ve very was we were what \
    when where whereas whether which while who whom whose why will with within without would yet you your yours";

struct Grounded {
    allowed: Vec<String>,
    most_new: usize,
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let allowed = keys
        .table
        .as_written("allow")
        .take_with("allow", terms)?
        .unwrap_or_default();
    let words = allowed.iter().flat_map(|term| term.split([' ', '-']));

    Ok(Box::new(Grounded {
        allowed: words.map(str::to_lowercase).collect(),
        most_new: keys.table.need("max_new")?,
    }))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let tens = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety";
    let is_one_number = move |word: &&str| {
        word.split_once('-')
            .is_none_or(|(first, _)| tens.split('|').any(|own| own.eq_ignore_ascii_case(first)))
    };

    let found =
        pattern!(r"[0-9]+(?:[.,][0-9]+)*|\p{Alphabetic}+(?:-\p{Alphabetic}+)?").find_iter(text);
    found.map(|word| word.as_str()).flat_map(move |word| {
        if is_one_number(&word) {
            vec![word]
        } else {
            word.split('-').collect()
        }
    })
}

/// What forms of one word have in common. A number is its digits, however it is written.
fn stem(word: &str) -> String {
    let word = word.to_lowercase().replace(',', "");
    if let Some(number) = numeral::spelled(&word) {
        return number.value.to_string();
    }

    let endings = [
        "ations", "ation", "ings", "ing", "ies", "ied", "ers", "er", "ed", "es", "ly", "al", "s",
        "y", "e",
    ];
    let mut shortened = endings
        .into_iter()
        .filter_map(|ending| word.strip_suffix(ending));
    let mut letters = Vec::from_iter(
        shortened
            .find(|rest| rest.len() >= 3)
            .unwrap_or(&word)
            .chars(),
    );
    if !word.starts_with(|first: char| first.is_ascii_digit()) {
        letters.dedup();
    }
    letters.into_iter().collect()
}

impl ReplyCheck for Grounded {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let source = plain_marks(reading.question);
        let allowed = self.allowed.iter().map(String::as_str);
        let known: HashSet<String> = words(&source)
            .chain(FUNCTION_WORDS.split(' '))
            .chain(allowed)
            .map(stem)
            .collect();
        let is_known = |word: &str| {
            let mut starts = self
                .allowed
                .iter()
                .filter_map(|term| term.strip_suffix('*'));
            known.contains(&stem(word))
                || starts.any(|start| word.to_lowercase().starts_with(start))
        };

        let reply = plain_marks(reply);
        let mut new = BTreeSet::new();
        for clause in sentences(&reply).flat_map(|sentence| sentence.split([':', '"'])) {
            for (index, word) in words(clause)
                .enumerate()
                .filter(|(_, word)| !is_known(word))
            {
                let is_number = stem(word).starts_with(|first: char| first.is_ascii_digit());
                let is_name = index > 0 && word.starts_with(char::is_uppercase);
                require(!is_number && !is_name, || {
                    Fault::wrong(format!(
                        "the reply brings in {}, which the prompt does not have",
                        quoted(word)
                    ))
                })?;
                new.insert((stem(word), word));
            }
        }

        let distinct = BTreeSet::from_iter(new.iter().map(|(stem, _)| stem)).len();
        require(distinct <= self.most_new, || {
            Fault::wrong(format!(
                "the reply has {distinct} words that the prompt does not, and may have {}: {}",
                self.most_new,
                quoted(&join(new.iter().map(|(_, word)| word), ", "))
            ))
        })
    }
}
