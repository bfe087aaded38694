//! Keeps text inside a message from becoming a control token.
//!
//! A mark goes into each lookalike before the template is rendered, and the prompt is then tokenized
//! in parts, cut at the marks.

use anyhow::{Context, Result, bail};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::Template;
use crate::record::JsonObject;

pub struct Guard {
    /// The widest set of tokens first, then control tokens alone.
    patterns: Vec<Regex>,
}

fn map_strings(value: &Value, change: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), map_strings(field, change)))
            .collect(),
        other => other.clone(),
    }
}

/// Cuts after the first character of every match, overlapping ones too.
fn cut<'a>(pattern: &Regex, text: &'a str) -> Vec<&'a str> {
    let mut parts = Vec::new();
    let mut from = 0;
    while let Some(found) = pattern.find_at(text, from) {
        let end = found.start() + found.as_str().chars().next().map_or(1, char::len_utf8);
        parts.push(&text[from..end]);
        from = end;
    }

    parts.push(&text[from..]);
    parts
}

impl Guard {
    pub fn new(control: &[String], user_defined: &[String], template: &str) -> Result<Guard> {
        // Other user-defined tokens are ordinary text, such as runs of spaces or HTML tags.
        let frames = |token: &&String| {
            token.starts_with(['<', '['])
                && (token.contains(['|', '｜'])
                    || token.contains("think")
                    || template.contains(token.as_str()))
        };

        let sets: [Vec<&String>; 2] = [
            control
                .iter()
                .chain(user_defined.iter().filter(frames))
                .collect(),
            control.iter().collect(),
        ];
        let mut patterns = Vec::new();

        for set in sets {
            let tokens: Vec<String> = set
                .into_iter()
                .filter(|token| token.chars().count() > 1)
                .map(|token| regex::escape(token))
                .collect();

            let pattern = if tokens.is_empty() {
                r"[^\s\S]".to_owned()
            } else {
                tokens.join("|")
            };

            patterns.push(RegexBuilder::new(&pattern).size_limit(1 << 28).build()?);
        }

        Ok(Guard { patterns })
    }

    /// Plain text, in parts that hold no control token.
    pub fn parts(&self, text: &str) -> Vec<String> {
        cut(&self.patterns[0], text)
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    /// The rendered prompt, in parts whose only control tokens are the template's own.
    pub fn render(
        &self,
        template: &Template,
        messages: &[Value],
        vars: &JsonObject,
    ) -> Result<Vec<String>> {
        let text = template.render(messages, vars)?;
        // Unicode reserves these for a program's internal use.
        let mark = ('\u{fdd0}'..='\u{fdef}')
            .find(|&mark| !text.contains(mark))
            .context("the prompt holds every Unicode noncharacter; remove them")?;

        for pattern in &self.patterns {
            let change = |text: &str| cut(pattern, text).join(&mark.to_string());
            let marked: Vec<Value> = messages
                .iter()
                .map(|message| {
                    if message[super::VERBATIM] == true {
                        message.clone()
                    } else {
                        map_strings(message, &change)
                    }
                })
                .collect();

            let mut marked_vars = vars.clone();
            if let Some(tools) = marked_vars.get_mut("tools") {
                *tools = map_strings(tools, &change);
            }

            if marked == messages && marked_vars == *vars {
                return Ok(vec![text]);
            }

            // A template that reads tags in a message, to drop old thinking, must still see them.
            let parts: Vec<String> = template
                .render(&marked, &marked_vars)?
                .split(mark)
                .map(str::to_owned)
                .collect();
            if parts.concat() == text {
                return Ok(parts);
            }
        }

        bail!(
            "a message holds the text of a control token on which the chat template acts; reword the message"
        )
    }
}
