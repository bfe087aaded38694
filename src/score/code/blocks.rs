//! The blocks of code in a reply, and the names that they define and use.

use crate::pack::code::Language;
use crate::score::fences::{self, Fence};
use crate::text::pattern;
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

fn tags(language: Language) -> &'static [&'static str] {
    match language {
        Language::Python => &["python", "py", "python3", "py3"],
        Language::Bash => &["bash", "sh", "shell", "zsh", "shellscript"],
        Language::Ruby => &["ruby", "rb"],
        Language::Go => &["go", "golang"],
        Language::Elixir => &["elixir", "ex", "exs"],
    }
}

/// The names of the functions, classes and modules that a block defines at its top level.
pub fn definitions(language: Language, code: &str) -> HashSet<&str> {
    static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            r"(?m)^(?:async +def|def|class) +(\w+)|^(\w+) *(?::[^=\n]+)?= *(?:lambda\b|FastAPI\()",
            r"(?m)^(?:function +)?(\w+) *\(\)|^(#!)",
            r#"(?m)^(?:def|class|module) +(\w+)|^(get|post|put|patch|delete)[ (]+['"]/"#,
            r"(?m)^(?:func|type) +(\w+)|^func +\([^)]*\) *(\w+)",
            r"(?m)^def(?:module|protocol) +(?:\w+\.)*(\w+)",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });

    let found = PATTERNS[language as usize].captures_iter(code);
    found
        .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()))
        .filter(|name| *name != "main")
        .collect()
}

pub fn words(text: &str) -> HashSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect()
}

/// A reply with no fence, less the sentences before and after its code.
fn unfenced(reply: &str) -> Fence {
    let is_sentence = |line: &str| {
        pattern!(r"^(?:[A-Z][a-z'’]*[,!]? [A-Za-z`][^=]*[.:!?]|[A-Z][a-z]+[.:!])\s*$")
            .is_match(line)
    };
    let mut text = String::new();

    for line in reply
        .lines()
        .skip_while(|line| is_sentence(line) || line.trim().is_empty())
    {
        if is_sentence(line)
            && text.matches("\"\"\"").count().is_multiple_of(2)
            && !text.contains("<<")
        {
            break;
        }
        text.extend([line, "\n"]);
    }

    Fence {
        text,
        closed: true,
        ..Fence::default()
    }
}

/// The blocks that could be in this language, and hold more than comments.
pub fn blocks(language: Language, reply: &str) -> Vec<Fence> {
    let mut fences = Some(fences::all(reply))
        .filter(|fences| !fences.is_empty())
        .unwrap_or_else(|| vec![unfenced(reply)]);
    let fits = |tag: &str| tags(language).contains(&tag.rsplit('.').next().unwrap_or(tag));
    let any_tagged = fences.iter().any(|fence| fits(&fence.tag));

    fences.retain(|fence| {
        let defines = !definitions(language, &fence.text).is_empty();
        let serves = fits(&fence.tag)
            || (fence.tag.is_empty() && (defines || !any_tagged))
            || (defines && !any_tagged);
        serves && statements(&fence.text).next().is_some()
    });

    if language == Language::Elixir {
        fences.into_iter().flat_map(part_elixir).collect()
    } else {
        fences
    }
}

/// Parts a block into its code and its test modules. dyno loads the code and runs the tests itself.
fn part_elixir(fence: Fence) -> Vec<Fence> {
    let text =
        pattern!(r"(?m)^[ \t]*(?:ExUnit\.(?:start|run)|Code\.(?:require|compile|eval)_file)\b.*\n")
            .replace_all(&fence.text, "");
    let modules = pattern!(r"(?ms)^defmodule .*?^end\b.*?$\n?")
        .find_iter(&text)
        .map(|module| module.as_str());
    let tests: Vec<&str> = modules
        .filter(|module| module.contains("use ExUnit.Case"))
        .collect();
    let code = tests
        .iter()
        .fold(text.to_string(), |code, module| code.replace(module, ""));

    let parts = if definitions(Language::Elixir, &code).is_empty() {
        vec![text.to_string()]
    } else {
        vec![code, tests.concat()]
    };

    let part = |text| Fence {
        text,
        closed: fence.closed,
        lead: fence.lead.clone(),
        tag: String::new(),
    };

    parts
        .into_iter()
        .filter(|text| !text.trim().is_empty())
        .map(part)
        .collect()
}

pub fn statements(code: &str) -> impl Iterator<Item = &str> {
    code.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#') && !line.starts_with("//"))
}

pub fn is_import(line: &str) -> bool {
    ["import ", "from ", "require ", "require_relative "]
        .iter()
        .any(|start| line.starts_with(start))
}
