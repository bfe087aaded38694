//! A case as a context and its possible endings.

use serde_json::Value;

use crate::check::answer::option::letter;
use crate::check::choice::{Choice, offers};
use crate::pack::{Case, Example, Pack};
use crate::record::Likelihood;
use crate::text::{self, pattern, plain};

/// It stands before the answer, so that the next token is the answer itself.
pub const CUE: &str = "Answer:";

pub struct Question {
    pub messages: Vec<Value>,
    /// The context where no chat template is used.
    pub text: String,
    /// A letter or a text for each option. It follows the context after a space.
    pub endings: Vec<String>,
}

/// The letters that the check or the prompt has options for.
fn letters(choice: &Choice, prompt: &str) -> Vec<String> {
    let on_lines: Vec<String> = pattern!(r"(?m)^\W{0,3}([A-Za-z])(?:\*\*)?[).:\]]")
        .captures_iter(prompt)
        .map(|found| found[1].to_uppercase())
        .collect();
    let is_on_a_line = |&index: &usize| on_lines.contains(&letter(index).to_string());

    let count = match (choice.texts.len(), (0..26).take_while(is_on_a_line).count()) {
        (0, 0 | 1) => (0..26).take_while(|&index| offers(prompt, index)).count(),
        (0, listed) => listed,
        (known, _) => known,
    };
    (0..count.max(choice.right + 1).max(2))
        .map(|index| letter(index).to_string())
        .collect()
}

/// The prompt without the lines that list the options.
fn stem(choice: &Choice, prompt: &str) -> String {
    let is_option = |line: &&str| {
        let label = pattern!(r"\A\W{0,3}[A-Za-z](?:\*\*)?[).:\]]\**\s*").find(line);
        label.is_some_and(|label| {
            let own = line[label.end()..].trim();
            choice
                .texts
                .iter()
                .any(|text| text.lines().next().map(str::trim) == Some(own))
        })
    };

    let stem = text::join(prompt.lines().filter(|line| !is_option(line)), "\n");
    let stem = stem.trim_end();
    let is_a_question = stem.ends_with('?') || prompt.lines().any(|line| is_option(&line));
    match is_a_question && !stem.ends_with(CUE) {
        true => format!("{stem}\n{CUE}"),
        false => stem.to_owned(),
    }
}

/// Earlier turns become questions with their answers.
fn as_text(messages: &[Value]) -> String {
    let mut text = String::new();
    for message in messages {
        let content = plain(&message["content"]);
        let content = content.trim();
        text += &match message["role"].as_str() {
            Some("user") => format!("{}\n{CUE}", content.trim_end_matches(CUE).trim_end()),
            Some("assistant") => format!(" {}\n\n", content.trim_start_matches(CUE).trim_start()),
            _ => format!("{content}\n\n"),
        };
    }
    text
}

impl Question {
    /// None unless the case has a `choice` check.
    pub fn of(
        pack: &Pack,
        case: &Case,
        variant: Option<&str>,
        way: Likelihood,
    ) -> Option<Question> {
        let choice = case.checks.choice()?;
        let prompt = case.prompt(variant);
        let messages = pack.messages_with(case, variant, Example::short_reply);

        if way != Likelihood::Continuations {
            return Some(Question {
                text: as_text(&messages),
                endings: letters(choice, case.question(variant)),
                messages,
            });
        }

        let stem = choice.stem.clone().unwrap_or_else(|| stem(choice, &prompt));
        let examples = pack
            .examples_for(case)
            .filter_map(|own| own.continued.as_deref());
        Some(Question {
            text: text::join(examples.chain([stem.trim_end()]), "\n\n"),
            endings: choice
                .texts
                .iter()
                .map(|text| text.trim().to_owned())
                .collect(),
            messages,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(texts: &[&str]) -> Choice {
        Choice {
            right: 0,
            texts: texts.iter().map(|&text| text.to_owned()).collect(),
            stem: None,
        }
    }

    #[test]
    fn a_stem_has_no_options_and_a_cue_only_after_a_question() {
        let colours = choice(&["red", "blue"]);
        assert_eq!(
            stem(&colours, "The sky is:\n\nA. red\n(B) blue"),
            "The sky is:\nAnswer:"
        );
        assert_eq!(
            stem(&colours, "What colour is it?"),
            "What colour is it?\nAnswer:"
        );
        assert_eq!(
            stem(&colours, "A. Smith says the sky is"),
            "A. Smith says the sky is"
        );
    }

    #[test]
    fn letters_come_from_the_check_or_else_from_the_prompt() {
        assert_eq!(
            letters(&choice(&["x", "y", "z"]), "Which?"),
            ["A", "B", "C"]
        );
        assert_eq!(
            letters(&choice(&[]), "Pick one, e.g. d.\nA) x\nB) y\nC) z"),
            ["A", "B", "C"]
        );
        assert_eq!(
            letters(&choice(&[]), "Is it (a) x, (b) y or (c) z?"),
            ["A", "B", "C"]
        );
    }
}
