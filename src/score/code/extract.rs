//! Finds the code that a model meant, among its drafts, usage examples and printed output.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::pack::code::Language;
use crate::score::fences;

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
fn definitions(language: Language, code: &str) -> HashSet<&str> {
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
    found.filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str())).filter(|name| *name != "main").collect()
}

fn words(text: &str) -> HashSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').collect()
}

/// The blocks that could be in this language. A reply with no fence is one block.
fn blocks(language: Language, reply: &str) -> Vec<String> {
    let fences = fences::all(reply);
    if fences.is_empty() {
        return vec![reply.to_owned() + "\n"];
    }
    let fits = |tag: &str| tags(language).contains(&tag.rsplit('.').next().unwrap_or(tag));
    let any_tagged = fences.iter().any(|fence| fits(&fence.tag));
    let untagged = |fence: &fences::Fence| {
        let defines = !definitions(language, &fence.text).is_empty();
        (fence.tag.is_empty() && (defines || !any_tagged)) || (defines && !any_tagged)
    };
    fences.into_iter().filter(|fence| fits(&fence.tag) || untagged(fence)).map(|fence| fence.text).collect()
}

fn is_only_imports(code: &str) -> bool {
    let starts = ["import ", "from ", "require ", "#"];
    code.lines().all(|line| line.trim().is_empty() || starts.iter().any(|start| line.starts_with(start)))
}

/// The code that `tests` are to run on: the block that defines the most of what they name, and of
/// equals the last, as a model's correction follows its mistake. Blocks that it depends on go with it.
pub fn solution(language: Language, reply: &str, tests: &str) -> Option<String> {
    let (blocks, named) = (blocks(language, reply), words(tests));
    let defined: Vec<HashSet<&str>> = blocks.iter().map(|code| definitions(language, code)).collect();
    let own = definitions(language, tests);
    let wanted = |name: &str| named.contains(name) && !own.contains(name);
    let is_test = |index: usize| !language.declared(&blocks[index]).is_empty();
    let merit = |&index: &usize| {
        let (hits, size) = (defined[index].iter().filter(|name| wanted(name)).count(), blocks[index].len());
        let rivals = (0..blocks.len()).filter(|&other| !defined[other].is_disjoint(&defined[index]));
        // A short excerpt that explains a part of the code is no new version of it.
        let whole = rivals.map(|other| blocks[other].len()).all(|longest| 4 * size >= longest);
        let script = language == Language::Bash && blocks[index].starts_with("#!");
        let fallback = if hits == 0 && !script { size } else { 0 };
        (hits, !is_test(index), script, !defined[index].is_empty(), whole, fallback)
    };
    let best = (0..blocks.len()).max_by_key(merit)?;
    if matches!(language, Language::Bash | Language::Go) {
        return Some(blocks[best].clone());
    }
    let (mut chosen, mut have) = (vec![best], defined[best].clone());
    while let Some(next) = (0..blocks.len()).rev().find(|&index| {
        let used = |name: &str| wanted(name) || chosen.iter().any(|&taken| words(&blocks[taken]).contains(name));
        let supplies = defined[index].is_disjoint(&have) && defined[index].iter().any(|name| used(name));
        !chosen.contains(&index) && !is_test(index) && (supplies || (index < best && is_only_imports(&blocks[index])))
    }) {
        have.extend(&defined[next]);
        chosen.push(next);
    }
    chosen.sort_unstable();
    Some(crate::text::join(chosen.into_iter().map(|index| &blocks[index]), "\n"))
}

/// The last block that declares tests.
pub fn own_tests(language: Language, reply: &str) -> Option<String> {
    blocks(language, reply).into_iter().rfind(|code| !language.declared(code).is_empty())
}

/// Joins a prelude with what continues it: whole definitions, or the body of its last Python function.
pub fn continued(language: Language, prelude: &str, code: &str) -> String {
    let lines: Vec<&str> = code.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = prelude.rsplit("\ndef ").next().unwrap_or_default().trim_start_matches("def ");
    let open = last.split('(').next().unwrap_or_default().trim();
    if language != Language::Python || definitions(language, code).contains(open) {
        let (future, rest): (Vec<&str>, Vec<&str>) = code.lines().partition(|line| line.starts_with("from __future__"));
        return crate::text::join(future.into_iter().chain([prelude, ""]).chain(rest), "\n") + "\n";
    }
    let indent = |line: &str| line.len() - line.trim_start().len();
    let body = match lines.as_slice() {
        [first, ..] if indent(first) > 0 => code.to_owned(),
        // Trimming the reply took the first line's indentation alone.
        [first, second, ..] if indent(second) > if first.trim_end().ends_with(':') { 4 } else { 0 } => {
            format!("    {code}")
        }
        _ => code.lines().map(|line| format!("    {line}\n")).collect(),
    };
    format!("{prelude}\n{body}")
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADD: &str = "def add(a, b):\n    return plus(a, b)\n";
    const PLUS: &str = "def plus(a, b):\n    return a + b\n";

    fn taken(blocks: &[(&str, &str)]) -> String {
        let reply: String = blocks.iter().map(|(tag, code)| format!("Then:\n```{tag}\n{code}```\n")).collect();
        solution(Language::Python, &reply, "from solution import add").unwrap()
    }

    #[test]
    fn usage_examples_output_and_the_models_own_tests_are_left_out() {
        let own = "class T(unittest.TestCase):\n    def test_add(self):\n        assert add(1, 2) == 3\n";
        assert_eq!(taken(&[("bash", "pip install x\n"), ("py", ADD), ("python", "print(add(1, 2))\n")]), ADD);
        assert_eq!(taken(&[("", ADD), ("", "3\n"), ("python", own)]), ADD);
    }

    #[test]
    fn a_correction_replaces_the_draft_and_helpers_in_other_fences_come_along() {
        assert_eq!(taken(&[("py", "def add(a, b):\n    return a - b\n"), ("py", ADD)]), ADD);
        assert_eq!(taken(&[("py", "import os\n"), ("py", ADD), ("py", PLUS)]), format!("import os\n\n{ADD}\n{PLUS}"));
    }

    #[test]
    fn a_script_is_taken_before_the_line_that_runs_it() {
        let reply = "```bash\nsort \"$1\" | uniq -c\n```\nRun it:\n```bash\nbash x.sh f\n```";
        assert_eq!(solution(Language::Bash, reply, "").unwrap(), "sort \"$1\" | uniq -c\n");
    }

    #[test]
    fn a_body_continues_its_prelude_however_it_is_indented() {
        let expected = "def f(x):\n    if x:\n        return 1\n    return 2\n";
        for body in [
            "    if x:\n        return 1\n    return 2\n",
            "if x:\n        return 1\n    return 2\n",
            "if x:\n    return 1\nreturn 2\n",
        ] {
            assert_eq!(continued(Language::Python, "def f(x):", body), expected);
        }
    }
}
