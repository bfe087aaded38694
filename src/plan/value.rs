//! The kinds of value that an option takes, and how each is read.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::text::suggestion;

/// The most values that one option may list.
const LIST_LIMIT: usize = 4096;

#[derive(Clone, Copy)]
pub enum Kind {
    /// A whole number within bounds. `4k` is 4096, and a list may hold ranges.
    Whole(i64, i64),
    /// Like `Whole`, or `auto`.
    Length,
    Real(f64, f64),
    Bit,
    Flash,
    Choice(&'static [&'static str]),
    Text,
    /// A file or folder; in a plan, relative to the plan.
    Path,
    Pair,
    Effort,
    Variable,
    Date,
    /// Numbers joined by `/`.
    Shares,
    /// `pattern=buffer` joined by `;`.
    Overrides,
}

fn whole(text: &str) -> Option<i64> {
    match text.trim().strip_suffix(['k', 'K']) {
        Some(kibi) => kibi.parse::<i64>().ok()?.checked_mul(1024),
        None => text.trim().parse().ok(),
    }
}

/// `first`, `first-last`, `first-last+step` or `first-last*factor`.
fn range(text: &str, least: i64, most: i64) -> Result<Vec<Value>> {
    let number = |part: &str| {
        let n = whole(part).with_context(|| format!("`{text}` is not a whole number, such as 512 or 4k"))?;
        ensure!((least..=most).contains(&n), "{n} is out of range; use {least} to {most}");
        Ok(n)
    };
    let Some((first, rest)) = text.split_once('-').filter(|(first, _)| !first.is_empty()) else {
        return Ok(vec![number(text)?.into()]);
    };
    let (last, step) = rest.split_once(['+', '*']).unwrap_or((rest, "1"));
    let (first, last) = (number(first)?, number(last)?);
    let step = whole(step).with_context(|| format!("`{text}` is not a range, such as 512-4096*2 or 0-8+2"))?;
    let next = |n: &i64| if rest.contains('*') { n.checked_mul(step) } else { n.checked_add(step) };
    ensure!(first <= last && next(&first) > Some(first), "the range `{text}` does not rise; write it like 512-4096*2");
    Ok(std::iter::successors(Some(first), next)
        .take_while(|&n| n <= last)
        .take(LIST_LIMIT + 1)
        .map(Value::from)
        .collect())
}

fn bit(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "1" | "true" | "on" | "yes" | "enabled" => Some(true),
        "0" | "false" | "off" | "no" | "disabled" => Some(false),
        _ => None,
    }
}

impl Kind {
    /// Whether a comma separates values, rather than being part of one.
    pub fn splits(self) -> bool {
        !matches!(self, Kind::Pair | Kind::Variable | Kind::Path)
    }

    pub fn read(self, written: &str) -> Result<Vec<Value>> {
        let text = written.trim();
        let value = match self {
            Kind::Whole(least, most) => return range(text, least, most),
            Kind::Length if text == "auto" => json!("auto"),
            Kind::Length => return range(text, 1, 1 << 24),
            Kind::Real(least, most) => match text.trim_end_matches('%').parse::<f64>() {
                Ok(n) if text.ends_with('%') && most <= 1.0 => return self.read(&(n / 100.0).to_string()),
                Ok(n) if (least..=most).contains(&n) => json!(n),
                Err(_) if most == 100.0 && text.contains('-') => {
                    return Ok(range(text, 0, 100)?.iter().map(|n| json!(n.as_f64())).collect());
                }
                _ => bail!("`{text}` is not a number from {least} to {most}"),
            },
            Kind::Bit => json!(bit(text).with_context(|| format!("`{text}` is not 0 or 1"))?),
            Kind::Flash => match bit(text) {
                Some(on) => json!(if on { "on" } else { "off" }),
                None if text == "auto" || text == "-1" => json!("auto"),
                None => bail!("`{text}` is not on, off or auto"),
            },
            Kind::Choice(choices) => {
                let word = text.to_lowercase();
                ensure!(
                    choices.contains(&word.as_str()),
                    "unknown value `{text}`; {}",
                    suggestion(text, choices.iter().copied())
                );
                json!(word)
            }
            Kind::Text | Kind::Path => {
                ensure!(!written.is_empty(), "the value is empty");
                json!(written)
            }
            Kind::Pair => {
                let (prompt, generated) =
                    text.split_once(',').with_context(|| format!("`{text}` is not a pair, such as 512,128"))?;
                let pair = [range(prompt, 0, 1 << 24)?, range(generated, 0, 1 << 24)?].concat();
                ensure!(pair.len() == 2, "`{text}` is not a pair, such as 512,128");
                json!(pair)
            }
            Kind::Effort if text.starts_with(|c: char| c.is_ascii_alphabetic()) => json!(text.to_lowercase()),
            Kind::Effort => return Ok(range(text, 0, 1 << 24)?.iter().map(|n| json!(n.to_string())).collect()),
            Kind::Variable => {
                let (_, value) = text.split_once('=').with_context(|| format!("`{text}` is not KEY=JSON"))?;
                let remedy = || format!("`{value}` is not JSON; a string needs its quotes, as in 'key=\"text\"'");
                serde_json::from_str::<Value>(value).with_context(remedy)?;
                json!(text)
            }
            Kind::Date => {
                let date = text
                    .parse::<jiff::civil::Date>()
                    .ok()
                    .with_context(|| format!("`{text}` is not a date, such as 2026-01-01"))?;
                json!(date.to_string())
            }
            Kind::Shares => {
                let valid = text
                    .split(['/', ';'])
                    .all(|share| share.parse::<f32>().is_ok_and(|share| share >= 0.0 && share.is_finite()));
                ensure!(valid, "`{text}` is not a split, such as 3/1");
                json!(text.replace(';', "/"))
            }
            Kind::Overrides => {
                ensure!(
                    text.split(';').all(|rule| rule.contains('=')),
                    "`{text}` is not PATTERN=BUFFER, such as exps=CPU"
                );
                json!(text)
            }
        };
        Ok(vec![value])
    }

    /// Reads every value, and keeps the first of any that repeat.
    pub fn read_all<'a>(self, texts: impl IntoIterator<Item = &'a str>) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        for text in texts {
            for value in self.read(text)? {
                if !values.contains(&value) {
                    values.push(value);
                }
            }
            ensure!(values.len() <= LIST_LIMIT, "that is more than {LIST_LIMIT} values; use a larger step");
        }
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_llama_bench_reads_them() {
        let read = |text| Kind::Whole(-1, 1 << 20).read(text).map(Value::from);
        assert_eq!(read("512-4096*2").unwrap(), json!([512, 1024, 2048, 4096]));
        assert_eq!(read("0-5+2").unwrap(), json!([0, 2, 4]));
        assert_eq!(read("1-3").unwrap(), json!([1, 2, 3]));
        assert_eq!(read("-1").unwrap(), json!([-1]));
        assert_eq!(read("2k").unwrap(), json!([2048]));
        for endless in ["0-8*2", "1-8*1", "1-8+0", "8-1", "x"] {
            assert!(read(endless).is_err(), "{endless}");
        }
    }
}
