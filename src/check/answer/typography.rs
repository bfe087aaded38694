//! Rewrites LaTeX and typographic forms as what one would type on a keyboard.

use regex::Captures;

use crate::text::pattern;

const FRACTIONS: [(char, &str); 18] = [
    ('½', "1/2"),
    ('⅓', "1/3"),
    ('⅔', "2/3"),
    ('¼', "1/4"),
    ('¾', "3/4"),
    ('⅕', "1/5"),
    ('⅖', "2/5"),
    ('⅗', "3/5"),
    ('⅘', "4/5"),
    ('⅙', "1/6"),
    ('⅚', "5/6"),
    ('⅐', "1/7"),
    ('⅛', "1/8"),
    ('⅜', "3/8"),
    ('⅝', "5/8"),
    ('⅞', "7/8"),
    ('⅑', "1/9"),
    ('⅒', "1/10"),
];

fn lowered(raised: char) -> char {
    let mut pairs = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺".chars().zip("0123456789-+".chars());
    pairs
        .find(|(own, _)| *own == raised)
        .map_or(raised, |(_, plain)| plain)
}

fn push_character(typed: &mut String, character: char) {
    if let Some((_, fraction)) = FRACTIONS.iter().find(|(own, _)| *own == character) {
        if typed.ends_with(|last: char| last.is_ascii_digit()) {
            typed.push(' ');
        }
        typed.push_str(fraction);
        return;
    }

    typed.push(match character {
        '⁄' | '∕' => '/',
        // A full-width comma never groups digits.
        '，' => '、',
        '！'..='～' => char::from((u32::from(character) - 0xfee0) as u8),
        other => plain_mark(other),
    });
}

fn plain_mark(character: char) -> char {
    match character {
        '−' | '‐' | '‑' | '‒' | '–' | '—' | '﹣' => '-',
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => ' ',
        other => other,
    }
}

/// Only dashes, quotes and spaces.
pub fn plain_marks(text: &str) -> String {
    text.chars().map(plain_mark).collect()
}

/// Dashes, quotes, spaces, full-width forms, raised digits and fractions such as ½.
pub fn plain_characters(text: &str) -> String {
    // A true minus sign may stand apart from its number, where a hyphen would be a bullet or a dash.
    let text = pattern!(r"(^|[=:({]\s*|\bis\s+)−\s").replace_all(text, "${1}-");
    let text = pattern!(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]+").replace_all(&text, |found: &Captures| {
        format!("^{{{}}}", String::from_iter(found[0].chars().map(lowered)))
    });

    let mut typed = String::with_capacity(text.len());
    for character in text.chars() {
        push_character(&mut typed, character);
    }
    typed
}

/// Also without LaTeX's spacing, fonts and delimiters, and with a fraction of whole numbers as `3/4`.
pub fn plain_text(text: &str) -> String {
    let text = plain_characters(text)
        .replace("{,}", ",")
        .replace("\\$", "$")
        .replace("\\%", "%")
        .replace("\\_", "_");

    let text = pattern!(r"\\!|\\[()\[\]]|\\(?:left|right|displaystyle)\b").replace_all(&text, "");
    let text = pattern!(r"\\[,;: ]|\\q?quad\b").replace_all(&text, " ");
    let text = pattern!(r"\\(?:textbf|mathbf|boldsymbol)\{([^{}]*)\}").replace_all(&text, "**$1**");
    let text =
        pattern!(r"\\(?:text|textit|textrm|mathrm|mbox)\{([^{}]*)\}").replace_all(&text, "$1");

    let text = pattern!(r"</?(?:b|strong)>").replace_all(&text, "**");

    let text = pattern!(r"([0-9]) and a half\b").replace_all(&text, "$1 1/2");

    let fraction = pattern!(
        r"(?:([0-9]) ?)?\\[dt]?frac ?(?:\{(-?[0-9]+)\}|([0-9])) ?(?:\{([0-9]+)\}|([0-9]))"
    );
    let text = fraction.replace_all(&text, |found: &Captures| {
        let part = |index: usize| found.get(index).map_or("", |part| part.as_str());
        let gap = if part(1).is_empty() { "" } else { " " };
        [part(1), gap, part(2), part(3), "/", part(4), part(5)].concat()
    });
    text.into_owned()
}

/// The last bytes of `text`, which is all that a look behind needs.
pub fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(48))..]
}

/// The first bytes of `text`, which is all that a look ahead needs.
pub fn head(text: &str) -> &str {
    &text[..text.floor_char_boundary(48)]
}

/// With the marks that end them. A line is one or more sentences.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let ends = pattern!(r#"[.!?][*_)"'$]*(?:\s|$)|[\n。]"#)
        .find_iter(text)
        .map(|end| end.end())
        .chain([text.len()]);

    let mut start = 0;
    ends.map(move |end| text[std::mem::replace(&mut start, end)..end].trim())
        .filter(|sentence| !sentence.is_empty())
}

/// What stands between `**` and `**`.
pub fn bold_parts(text: &str) -> impl Iterator<Item = &str> {
    pattern!(r"\*\*([^*\n]+)\*\*")
        .captures_iter(text)
        .filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Whether a sentence draws a conclusion.
pub fn concludes(sentence: &str) -> bool {
    pattern!(r"(?i)\b(?:so|therefore|thus|hence|then|finally|in all|in total|altogether|overall|actually)\b")
        .is_match(sentence)
}

/// Whether the words around something deny it, as in "not 42" and "42 is wrong".
pub fn is_denied(before: &str, after: &str) -> bool {
    let denial = pattern!(
        r#"(?ix) (?: \b(?:not|never|cannot|neither|nor|non|far\ from|rather\ than|instead\ of) | n't | ≠ | != | \\neq? )
        (?: \ (?:make|have|get|cost|pay|earn|take|need|equal)s? )?
        (?: \s+ (?:a|an|the|be|about|really|just|exactly|equal|related|to|option|choice) )*
        [\s*_$"'(]* $"#
    );
    let retraction = pattern!(
        r#"(?i)^[*_$"')]* (?:is|was|would be) (?:wrong|incorrect|not (?:right|correct|it|the answer))"#
    );

    denial.is_match(tail(before)) || retraction.is_match(head(after))
}
