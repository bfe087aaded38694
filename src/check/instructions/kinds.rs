//! IFEval's kinds of instruction, under its own ids and with its own names for their arguments.

use anyhow::{Context, Result, bail, ensure};
use regex::{Regex, escape};
use serde_json::Value;

use super::prose;
use crate::check::keys::terms;
use crate::record::JsonObject;
use crate::text::{pattern, plain, suggestion};

/// Whether a text follows the instruction.
pub type Test = Box<dyn Fn(&str) -> bool + Send + Sync>;
type Reader = fn(&mut Arguments) -> Result<Test>;

/// Those that a kind has yet to take.
struct Arguments(JsonObject);

impl Arguments {
    fn take(&mut self, name: &str) -> Result<Value> {
        self.0
            .shift_remove(name)
            .with_context(|| format!("it needs the argument `{name}`"))
    }

    fn text(&mut self, name: &str) -> Result<String> {
        let text = plain(&self.take(name)?).trim().to_owned();
        ensure!(!text.is_empty(), "`{name}` is empty");
        Ok(text)
    }

    /// Parquet stores a column with gaps as floats.
    fn count(&mut self, name: &str) -> Result<usize> {
        let number = self
            .take(name)?
            .as_f64()
            .filter(|number| *number >= 0.0 && number.fract() == 0.0);
        Ok(number.with_context(|| format!("`{name}` must be a whole number"))? as usize)
    }

    /// A test of some count against the bound that two arguments give.
    fn bound(
        &mut self,
        relation: &str,
        name: &str,
        count: impl Fn(&str) -> usize + Send + Sync + 'static,
    ) -> Result<Test> {
        let bound = self.count(name)?;
        match self.text(relation)?.as_str() {
            "less than" => test(move |text| count(text) < bound),
            "at least" => test(move |text| count(text) >= bound),
            _ => bail!("`{relation}` must be \"less than\" or \"at least\""),
        }
    }

    fn at_least(
        &mut self,
        name: &str,
        count: impl Fn(&str) -> usize + Send + Sync + 'static,
    ) -> Result<Test> {
        let least = self.count(name)?;
        test(move |text| count(text) >= least)
    }
}

fn test(follows: impl Fn(&str) -> bool + Send + Sync + 'static) -> Result<Test> {
    Ok(Box::new(follows))
}

fn occurrences(text: &str, lower_case: &str) -> usize {
    text.to_lowercase().matches(lower_case).count()
}

fn existence(arguments: &mut Arguments) -> Result<Test> {
    let words = terms(arguments.take("keywords")?)?;
    test(move |text| {
        words
            .iter()
            .all(|word| occurrences(text, &word.to_lowercase()) > 0)
    })
}

fn frequency(arguments: &mut Arguments) -> Result<Test> {
    let word = arguments.text("keyword")?.to_lowercase();
    arguments.bound("relation", "frequency", move |text| {
        occurrences(text, &word)
    })
}

fn letter_frequency(arguments: &mut Arguments) -> Result<Test> {
    let letter = arguments.text("letter")?.to_lowercase();
    arguments.bound("let_relation", "let_frequency", move |text| {
        occurrences(text, &letter)
    })
}

fn forbidden_words(arguments: &mut Arguments) -> Result<Test> {
    let words = Vec::from_iter(
        terms(arguments.take("forbidden_words")?)?
            .iter()
            .map(|word| escape(word)),
    );
    let any = Regex::new(&format!(
        r"(?i)\b{{start-half}}(?:{})\b{{end-half}}",
        words.join("|")
    ))?;
    test(move |text| !any.is_match(text))
}

fn language(arguments: &mut Arguments) -> Result<Test> {
    let code = arguments.text("language")?;
    let known = prose::known_languages();
    ensure!(
        known.contains(&code),
        "the language `{code}` cannot be recognized; {}",
        suggestion(&code, known.iter().map(String::as_str))
    );
    test(move |text| prose::is_in_language(text, &code))
}

fn paragraphs(arguments: &mut Arguments) -> Result<Test> {
    let count = arguments.count("num_paragraphs")?;
    test(move |text| prose::parts(text, "***").is_some_and(|parts| parts.len() == count))
}

fn nth_first_word(arguments: &mut Arguments) -> Result<Test> {
    let count = arguments.count("num_paragraphs")?;
    let index = arguments
        .count("nth_paragraph")?
        .checked_sub(1)
        .context("`nth_paragraph` counts from 1")?;
    let word = arguments.text("first_word")?.to_lowercase();

    test(move |text| {
        let paragraphs = Vec::from_iter(text.split("\n\n"));
        paragraphs
            .iter()
            .filter(|own| !own.trim().is_empty())
            .count()
            == count
            && paragraphs
                .get(index)
                .and_then(|own| prose::first_word(own))
                .as_ref()
                == Some(&word)
    })
}

fn postscript(arguments: &mut Arguments) -> Result<Test> {
    let marker = arguments.text("postscript_marker")?;
    test(move |text| prose::has_postscript(text, &marker))
}

fn bullets(arguments: &mut Arguments) -> Result<Test> {
    let count = arguments.count("num_bullets")?;
    test(move |text| prose::bullets(text) == count)
}

fn sections(arguments: &mut Arguments) -> Result<Test> {
    let heading = Regex::new(&format!(
        r"{}\s?\d+",
        escape(&arguments.text("section_spliter")?)
    ))?;
    arguments.at_least("num_sections", move |text| heading.find_iter(text).count())
}

fn repeat_prompt(arguments: &mut Arguments) -> Result<Test> {
    let prompt = arguments.text("prompt_to_repeat")?.to_lowercase();
    test(move |text| text.trim().to_lowercase().starts_with(&prompt))
}

fn ending(arguments: &mut Arguments) -> Result<Test> {
    let phrase = arguments.text("end_phrase")?.to_lowercase();
    test(move |text| {
        text.trim()
            .trim_matches('"')
            .to_lowercase()
            .ends_with(&phrase)
    })
}

fn has_two_responses(text: &str) -> bool {
    matches!(prose::parts(text, "******").as_deref(), Some([one, other]) if one != other)
}

fn is_quoted(text: &str) -> bool {
    text.trim()
        .strip_prefix('"')
        .is_some_and(|rest| rest.ends_with('"'))
}

const KINDS: [(&str, Reader); 25] = [
    ("change_case:capital_word_frequency", |own| {
        own.bound(
            "capital_relation",
            "capital_frequency",
            prose::capital_words,
        )
    }),
    ("change_case:english_capital", |_| {
        test(|text| {
            prose::is_in_capitals(text) && prose::is_in_language(&text.to_lowercase(), "en")
        })
    }),
    ("change_case:english_lowercase", |_| {
        test(|text| prose::is_in_lower_case(text) && prose::is_in_language(text, "en"))
    }),
    ("combination:repeat_prompt", repeat_prompt),
    ("combination:two_responses", |_| test(has_two_responses)),
    ("detectable_content:number_placeholders", |own| {
        own.at_least("num_placeholders", |text| {
            pattern!(r"\[.*?\]").find_iter(text).count()
        })
    }),
    ("detectable_content:postscript", postscript),
    ("detectable_format:constrained_response", |_| {
        test(|text| pattern!(r"My answer is (?:yes|no|maybe)\.").is_match(text))
    }),
    ("detectable_format:json_format", |_| test(prose::is_json)),
    ("detectable_format:multiple_sections", sections),
    ("detectable_format:number_bullet_lists", bullets),
    ("detectable_format:number_highlighted_sections", |own| {
        own.at_least("num_highlights", prose::highlights)
    }),
    ("detectable_format:title", |_| test(prose::has_title)),
    ("keywords:existence", existence),
    ("keywords:forbidden_words", forbidden_words),
    ("keywords:frequency", frequency),
    ("keywords:letter_frequency", letter_frequency),
    ("language:response_language", language),
    (
        "length_constraints:nth_paragraph_first_word",
        nth_first_word,
    ),
    ("length_constraints:number_paragraphs", paragraphs),
    ("length_constraints:number_sentences", |own| {
        own.bound("relation", "num_sentences", prose::sentences)
    }),
    ("length_constraints:number_words", |own| {
        own.bound("relation", "num_words", prose::words)
    }),
    ("punctuation:no_comma", |_| test(|text| !text.contains(','))),
    ("startend:end_checker", ending),
    ("startend:quotation", |_| test(is_quoted)),
];

pub fn read(id: &str, mut given: JsonObject) -> Result<Test> {
    let Some((_, read)) = KINDS.iter().find(|(known, _)| *known == id) else {
        bail!(
            "unknown instruction `{id}`; {}",
            suggestion(id, KINDS.map(|(known, _)| known))
        )
    };

    // The hub's copy of IFEval gives every instruction every argument, most of them as null.
    given.retain(|_, value| !value.is_null());
    let mut arguments = Arguments(given);
    let test = read(&mut arguments).with_context(|| id.to_owned())?;

    match arguments.0.keys().next() {
        Some(name) => bail!("{id} takes no argument `{name}`"),
        None => Ok(test),
    }
}
