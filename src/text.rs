//! Numbers and outside text, written for people.

use std::fmt::Display;

/// A pattern that is compiled once.
macro_rules! pattern {
    ($text:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid pattern"));
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// Shows control characters as escapes, so that outside text cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\n' && c != '\t') || reorders {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }

    shown
}

/// The start of `text` on one line.
pub fn excerpt(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// The end of `text` on one line.
pub fn ending(text: &str, limit: usize) -> String {
    let line = join(text.split_whitespace(), " ");
    match line.char_indices().rev().nth(limit) {
        Some((start, _)) => format!("…{}", &line[start..]),
        None => line,
    }
}

pub fn bytes(count: u64) -> String {
    let mib = count as f64 / f64::from(1 << 20);
    if mib < 1024.0 {
        format!("{mib:.2} MiB")
    } else {
        format!("{:.2} GiB", mib / 1024.0)
    }
}

/// A token count as users type it: `4k` is 4096.
pub fn tokens(count: u32) -> String {
    if count > 0 && count.is_multiple_of(1024) {
        format!("{}k", count / 1024)
    } else {
        count.to_string()
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// `1 case`, `2 cases`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// `a`, `a or b`, `a, b or c`.
pub fn alternatives(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut words: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() {
        last
    } else {
        format!("{} or {last}", words.join(", "))
    }
}

/// A number with at most two decimals, and no zeros at its end.
pub fn trimmed(number: f64) -> String {
    format!("{number:.2}")
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}

/// One word for a POSIX shell.
pub fn quoted_for_shell(word: &str) -> String {
    let plain = !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:,=+@".contains(c));

    if plain {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A JSON value with no quotes around a string.
pub fn plain(value: &serde_json::Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// The remedy for a name that is not among `known`.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), other);
    match known.iter().min_by_key(|other| distance(other)) {
        Some(best) if distance(best) <= 1 + best.len() / 5 => format!("did you mean `{best}`?"),
        Some(_) if known.len() > 30 => format!("expected one of {}, …", known[..30].join(", ")),
        Some(_) => format!("expected one of {}", known.join(", ")),
        None => "none is defined".to_owned(),
    }
}

/// A span of time, to about two figures.
pub fn duration(seconds: f64) -> String {
    let tens = (seconds / 10.0).round() as u64;

    match tens {
        0..10 => format!("{:.0} s", seconds.max(1.0)),
        10..60 if !tens.is_multiple_of(6) => format!("{} min {} s", tens / 6, tens % 6 * 10),
        10..540 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// The progress bars, which stay below whatever is told.
pub static BARS: std::sync::LazyLock<indicatif::MultiProgress> =
    std::sync::LazyLock::new(Default::default);

/// Writes a line to standard error. A closed or full stream must not end a run.
pub fn tell(message: impl Display) {
    use std::io::Write;
    let line = printable(&message.to_string());
    let _ = BARS.suspend(|| writeln!(std::io::stderr(), "{line}"));
}

pub fn warn(message: impl Display) {
    tell(format_args!("warning: {message}"));
}
