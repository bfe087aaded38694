//! Counts and tests on a reply's text, as IFEval defines them.

use std::sync::LazyLock;

use langdetect_rs::detector_factory::DetectorFactory;

use crate::text::pattern;

/// A port of the detector that IFEval uses. It samples, so it has a seed.
static LANGUAGES: LazyLock<DetectorFactory> =
    LazyLock::new(|| DetectorFactory::default().with_seed(Some(0)).build());

pub fn known_languages() -> Vec<String> {
    let codes = LANGUAGES.get_lang_list().into_iter();
    codes
        .map(|code| code.split('-').next().unwrap_or_default().to_owned())
        .collect()
}

/// Text with no letters is in no other language either.
pub fn is_in_language(text: &str, code: &str) -> bool {
    let found = LANGUAGES.detect(text, None).ok();
    found.is_none_or(|found| found.split('-').next() == Some(code))
}

pub fn words(text: &str) -> usize {
    pattern!(r"[\p{L}\p{N}_]+").find_iter(text).count()
}

pub fn is_in_capitals(text: &str) -> bool {
    text.chars().any(char::is_uppercase) && !text.chars().any(char::is_lowercase)
}

pub fn is_in_lower_case(text: &str) -> bool {
    text.chars().any(char::is_lowercase) && !text.chars().any(char::is_uppercase)
}

/// A word with hyphens is one, and the end of a contraction is one of its own.
pub fn capital_words(text: &str) -> usize {
    let words = pattern!(r"[\w*/+=-]+(?:\.[\w*/+=-]+)*").find_iter(text);
    words.filter(|word| is_in_capitals(word.as_str())).count()
}

/// Whether a full stop after this word belongs to the word.
fn is_abbreviation(word: &str, next: Option<char>) -> bool {
    let is_title =
        pattern!(r"(?i)\A(?:mr|mrs|ms|dr|prof|st|jr|sr|vs|inc|ltd|co|corp|u\.s|a\.m|p\.m)\z")
            .is_match(word);
    let is_initial = pattern!(r"\A\p{L}\z").is_match(word);
    let is_number = pattern!(r"\A[0-9][0-9,.-]*\z").is_match(word);

    is_title || is_initial || (is_number && next.is_some_and(char::is_lowercase))
}

/// A line break alone ends no sentence.
pub fn sentences(text: &str) -> usize {
    let text = text.trim();
    let ends = pattern!(r#"([^\s("\[*]*?)([.?!]+)["')\]}]*(?:\s+|\*)"#).captures_iter(text);

    let inner = ends.filter(|end| {
        let rest = &text[end.get(0).map_or(0, |whole| whole.end())..];
        let is_stop = match &end[2] {
            "." => !is_abbreviation(&end[1], rest.chars().next()),
            marks => !marks.ends_with(".."),
        };
        is_stop && !rest.is_empty()
    });
    inner.count() + usize::from(!text.is_empty())
}

/// The parts between dividers, trimmed. None if one is empty, other than at the ends.
pub fn parts<'a>(text: &'a str, divider: &str) -> Option<Vec<&'a str>> {
    let all = Vec::from_iter(text.split(divider).map(str::trim));
    let inner = all.get(1..all.len() - 1).unwrap_or_default();

    let is_sound = inner.iter().all(|part| !part.is_empty());
    is_sound.then(|| all.into_iter().filter(|part| !part.is_empty()).collect())
}

/// In lower case, without quotes before it or punctuation after it.
pub fn first_word(paragraph: &str) -> Option<String> {
    let word = paragraph
        .split_whitespace()
        .next()?
        .trim_start_matches('\'')
        .trim_start_matches('"');
    word.split(['.', ',', '?', '!', '\'', '"'])
        .next()
        .map(str::to_lowercase)
}

pub fn bullets(text: &str) -> usize {
    let starred = pattern!(r"(?m)^\s*\*[^*].*$").find_iter(text).count();
    starred + pattern!(r"(?m)^\s*-.*$").find_iter(text).count()
}

pub fn highlights(text: &str) -> usize {
    let single = pattern!(r"\*[^\n*]*\*").find_iter(text);
    let double = pattern!(r"\*\*[^\n*]*\*\*").find_iter(text);
    single
        .chain(double)
        .filter(|found| !found.as_str().trim_matches('*').trim().is_empty())
        .count()
}

pub fn has_title(text: &str) -> bool {
    let mut titles = pattern!(r"<<[^\n]+>>").find_iter(text);
    titles.any(|found| !found.as_str().trim_matches(['<', '>']).trim().is_empty())
}

/// With or without a fence around it.
pub fn is_json(text: &str) -> bool {
    let bare = pattern!(r"\A```(?i:json)?|```\z").replace_all(text.trim(), "");
    serde_json::from_str::<serde::de::IgnoredAny>(&bare).is_ok()
}

pub fn has_postscript(text: &str, marker: &str) -> bool {
    match marker {
        "P.P.S" => pattern!(r"(?i)p\.\s?p\.\s?s").is_match(text),
        "P.S." => pattern!(r"(?i)p\.\s?s\.").is_match(text),
        other => text.to_lowercase().contains(&other.to_lowercase()),
    }
}
