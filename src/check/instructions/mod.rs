//! The `instructions` check: IFEval's verifiable instructions.

mod kinds;
mod prose;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::keys::{json_value, terms};
use super::{Fault, Judged, Keys, Reading, ReplyCheck, require};
use crate::record::{Followed, JsonObject};
use crate::text::join;

struct Instruction {
    id: String,
    is_followed_by: kinds::Test,
}

struct Instructions {
    all: Vec<Instruction>,
    /// The loose verdicts decide whether it passes.
    is_loose: bool,
}

fn with_arguments(ids: &[String], arguments: Vec<JsonObject>) -> Result<Vec<Instruction>> {
    ensure!(
        arguments.len() == ids.len(),
        "give one table of arguments for each id, with {{}} for one that takes none"
    );

    let read = |(id, own): (&String, JsonObject)| {
        Ok(Instruction {
            id: id.clone(),
            is_followed_by: kinds::read(id, own)?,
        })
    };
    ids.iter().zip(arguments).map(read).collect()
}

pub fn read(keys: &mut Keys) -> Result<Box<dyn ReplyCheck>> {
    let place = keys.table.place("ids");
    let ids = keys.table.need_with("ids", terms)?;
    let given = keys.table.take_with("arguments", |value: Value| {
        let tables =
            serde_json::from_value(json_value(value)?).context("expected a list of tables")?;
        with_arguments(&ids, tables)
    })?;

    let without_arguments =
        || with_arguments(&ids, vec![JsonObject::new(); ids.len()]).context(place);
    Ok(Box::new(Instructions {
        all: given.map_or_else(without_arguments, Ok)?,
        is_loose: keys.flag("loose")?,
    }))
}

/// The reply with and without its first line, its last line and its asterisks.
fn loose_forms(reply: &str) -> Vec<String> {
    fn without_first(text: &str) -> &str {
        text.split_once('\n').map_or("", |(_, rest)| rest)
    }
    fn without_last(text: &str) -> &str {
        text.rsplit_once('\n').map_or("", |(rest, _)| rest)
    }

    let cuts = [
        reply,
        without_first(reply),
        without_last(reply),
        without_first(without_last(reply)),
    ];
    let forms = cuts
        .map(str::trim)
        .into_iter()
        .flat_map(|cut| [cut.to_owned(), cut.replace('*', "")]);
    forms.filter(|form| !form.trim().is_empty()).collect()
}

impl ReplyCheck for Instructions {
    fn judge(&self, reply: &str, reading: &mut Reading) -> Judged {
        let forms = loose_forms(reply);
        let mut broken = Vec::new();

        for Instruction { id, is_followed_by } in &self.all {
            let strictly = is_followed_by(reply);
            let loosely = strictly || forms.iter().any(|form| is_followed_by(form));
            reading.followed.push(Followed { strictly, loosely });

            if !(strictly || (loosely && self.is_loose)) {
                broken.push(id);
            }
        }

        require(broken.is_empty(), || {
            Fault::wrong(format!("it does not follow {}", join(&broken, " or ")))
        })
    }

    fn instructions(&self) -> Vec<&str> {
        self.all.iter().map(|own| own.id.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn follows(id: &str, arguments: Value, text: &str) -> bool {
        kinds::read(id, serde_json::from_value(arguments).unwrap()).unwrap()(text)
    }

    #[test]
    fn each_kind_tells_a_reply_that_follows_it_from_one_that_does_not() {
        let english = "the weather was fine, and so we walked along the river to the old bridge.";
        let german =
            "das wetter war schön, und so gingen wir am fluss entlang bis zur alten brücke.";
        let capitals = english.to_uppercase();
        let at_least_two = |name: &str| json!({"relation": "at least", name: 2});

        let kinds = [
            (
                "change_case:capital_word_frequency",
                json!({"capital_relation": "less than", "capital_frequency": 2}),
                "a WELL-KNOWN tune",
                "A LOUD tune",
            ),
            ("change_case:english_capital", json!({}), &capitals, english),
            ("change_case:english_lowercase", json!({}), english, german),
            (
                "combination:repeat_prompt",
                json!({"prompt_to_repeat": "Say hi."}),
                "say hi. Hi!",
                "Hi! Say hi.",
            ),
            (
                "combination:two_responses",
                json!({}),
                "a\n******\nb",
                "a\n******\na",
            ),
            (
                "detectable_content:number_placeholders",
                json!({"num_placeholders": 2.0}),
                "[a] [b]",
                "[a]",
            ),
            (
                "detectable_content:postscript",
                json!({"postscript_marker": "P.S."}),
                "Bye.\nP. S. Hi",
                "Bye. PS",
            ),
            (
                "detectable_format:constrained_response",
                json!({}),
                "My answer is no.",
                "No.",
            ),
            (
                "detectable_format:json_format",
                json!({}),
                "```json\n{\"a\": 1}\n```",
                "Here: {}",
            ),
            (
                "detectable_format:multiple_sections",
                json!({"section_spliter": "Day", "num_sections": 2}),
                "Day 1 a Day 2 b",
                "Day 1 a Day b",
            ),
            (
                "detectable_format:number_bullet_lists",
                json!({"num_bullets": 2}),
                "**T**\n* a\n- b",
                "* a\n* b\n* c",
            ),
            (
                "detectable_format:number_highlighted_sections",
                json!({"num_highlights": 2}),
                "*a* **b**",
                "*a* * *",
            ),
            ("detectable_format:title", json!({}), "<<Rain>>", "<< >>"),
            (
                "keywords:existence",
                json!({"keywords": ["c++", "rain"]}),
                "C++ in the RAIN",
                "cc in the rain",
            ),
            (
                "keywords:forbidden_words",
                json!({"forbidden_words": ["rain"]}),
                "a train",
                "Rain.",
            ),
            (
                "keywords:frequency",
                json!({"keyword": "ha", "relation": "at least", "frequency": 2}),
                "Haha",
                "ha",
            ),
            (
                "keywords:letter_frequency",
                json!({"letter": "!", "let_relation": "at least", "let_frequency": 2}),
                "a!!",
                "a!",
            ),
            (
                "language:response_language",
                json!({"language": "de", "keyword": null}),
                german,
                english,
            ),
            (
                "length_constraints:nth_paragraph_first_word",
                json!({"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"}),
                "a\n\n\"So, b",
                "so\n\nb",
            ),
            (
                "length_constraints:number_paragraphs",
                json!({"num_paragraphs": 2}),
                "a\n***\nb\n***",
                "a\n***\n***\nb",
            ),
            (
                "length_constraints:number_sentences",
                at_least_two("num_sentences"),
                "It rains! Go home",
                "Dr. J. Roe paid 3.50 for it.",
            ),
            (
                "length_constraints:number_words",
                at_least_two("num_words"),
                "don't",
                "no!",
            ),
            ("punctuation:no_comma", json!({}), "a b", "a, b"),
            (
                "startend:end_checker",
                json!({"end_phrase": "Bye."}),
                "\"Hi. bye.\"",
                "Bye. Hi.",
            ),
            ("startend:quotation", json!({}), "\"a\"", "\""),
        ];

        for (id, arguments, good, bad) in kinds {
            assert!(follows(id, arguments.clone(), good), "{id}: {good}");
            assert!(!follows(id, arguments, bad), "{id}: {bad}");
        }
    }

    #[test]
    fn a_loose_reading_may_drop_the_first_line_the_last_and_the_emphasis() {
        assert!(loose_forms("Sure:\n**a**\nBye").contains(&"a".to_owned()));
        assert_eq!(loose_forms("a"), ["a", "a"]);
    }
}
