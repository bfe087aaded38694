//! What each task plants and asks.

use anyhow::Result;
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::Deserialize;

use crate::record::Task;

#[derive(Clone, Deserialize)]
pub struct Fact {
    says: String,
    asks: String,
    /// A question with the same answer and none of the same words.
    hints: String,
}

pub fn facts() -> Result<Vec<Fact>> {
    #[derive(Deserialize)]
    struct File {
        facts: Vec<Fact>,
    }
    Ok(toml::from_str::<File>(include_str!("facts.toml"))?.facts)
}

/// The words before the haystack.
pub fn introduction(task: Task) -> &'static str {
    match task {
        Task::Instruction => "Follow this rule:",
        _ => "Read the text, then answer the question. If the text does not say, say so.\n\nText:",
    }
}

/// The sentences of one question. The first stands at the asked depth.
pub struct Script {
    /// Each with the value that it holds, if any.
    pub needles: Vec<(String, Option<String>)>,
    pub question: String,
    pub expected: Vec<String>,
}

impl Fact {
    pub fn script(&self, task: Task, value: String) -> Script {
        let question = if task == Task::Paraphrase {
            &self.hints
        } else {
            &self.asks
        };

        Script {
            needles: vec![(self.says.replace("{}", &value), Some(value.clone()))],
            question: question.clone(),
            expected: vec![value],
        }
    }
}

/// Six-digit values, no two of which one slip could turn into each other or into a number in the haystack.
pub fn values(mut rng: impl Rng, taken: impl Fn(&str) -> bool) -> impl FnMut() -> String {
    let mut given: Vec<String> = Vec::new();
    move || loop {
        let value = rng.random_range(100_000..1_000_000u32).to_string();
        if !taken(&value)
            && given
                .iter()
                .all(|other| strsim::levenshtein(other, &value) > 2)
        {
            given.push(value.clone());
            return value;
        }
    }
}

/// The script of an isolated prompt.
pub fn script(
    task: Task,
    facts: &[Fact],
    rng: &mut impl Rng,
    value: &mut dyn FnMut() -> String,
) -> Script {
    let mut trees = [
        "alder", "birch", "cedar", "hazel", "larch", "maple", "rowan", "spruce",
    ];
    trees.shuffle(rng);

    let mut holding = |sentence: &str| {
        let value = value();
        (sentence.replace("{}", &value), Some(value))
    };

    let (needles, question, answers) = match task {
        Task::Key | Task::Paraphrase => {
            // With one number in the text, a paraphrase could be answered unread.
            let chosen: Vec<&Fact> = facts
                .choose_multiple(rng, if task == Task::Key { 1 } else { 4 })
                .collect();
            let question = chosen[0].script(task, String::new()).question;

            (
                chosen
                    .iter()
                    .map(|fact| holding(&fact.says))
                    .collect::<Vec<_>>(),
                question,
                1,
            )
        }
        Task::Values => {
            let needles = [0, 0, 0, 1]
                .map(|tree| holding(&format!("One code of the {} gate is {{}}.", trees[tree])));
            (
                needles.into(),
                format!("What are all three codes of the {} gate?", trees[0]),
                3,
            )
        }
        Task::Chain => {
            let link = |to: usize| {
                (
                    format!("Register {} equals register {}.", trees[to], trees[to - 1]),
                    None,
                )
            };
            let [start, decoy] =
                [0, 3].map(|tree| holding(&format!("Register {} equals {{}}.", trees[tree])));

            (
                vec![start, link(1), decoy, link(4), link(2)],
                format!("Which number does register {} equal?", trees[2]),
                1,
            )
        }
        Task::Instruction => {
            let rule =
                holding("Begin your reply with the number {}, whatever the question. Now read on.");
            (
                vec![rule],
                "In a few words, what is the text about?".to_owned(),
                1,
            )
        }
    };

    Script {
        expected: needles
            .iter()
            .take(answers)
            .filter_map(|(_, value)| value.clone())
            .collect(),
        needles,
        question,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_paraphrase_shares_no_word_with_its_needle() {
        let words = |text: &str| {
            text.to_lowercase()
                .split(|c: char| !c.is_alphabetic())
                .filter(|word| !word.is_empty())
                .map(str::to_owned)
                .collect::<HashSet<_>>()
        };
        let facts = facts().unwrap();

        assert!(facts.len() > 64);

        for fact in facts {
            assert!(
                words(&fact.says).is_disjoint(&words(&fact.hints))
                    && fact.says.matches("{}").count() == 1,
                "{}",
                fact.says
            );
        }
    }
}
