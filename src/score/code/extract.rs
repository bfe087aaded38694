//! Finds the code that a model meant, among its drafts, usage examples and printed output.

use super::blocks::{blocks, definitions, is_import, statements, words};
use std::collections::{BTreeSet, HashSet};

use crate::pack::code::Language;
use crate::text::{join, pattern};

/// A reply that repeats itself may have thousands.
const MOST_BLOCKS: usize = 40;

/// The names that tests take from the solution.
fn demanded(language: Language, tests: &str) -> HashSet<&str> {
    let taken =
        pattern!(r"\bsolution\)?\.(\w+)|from solution import (\([^)]*\)|.*)").captures_iter(tests);
    let exact: HashSet<&str> = taken
        .filter_map(|found| found.get(1).or(found.get(2)))
        .flat_map(|names| words(names.as_str()))
        .collect();

    if language == Language::Python && !exact.is_empty() {
        exact
    } else {
        &words(tests) - &definitions(language, tests)
    }
}

/// One file of Go from several blocks, each of which may name its package and its imports.
fn join_go(blocks: &[&str]) -> String {
    let heading = pattern!(r"(?ms)^package \w+|^import +\(.*?\)|^import +[^\n]*");
    let listed = blocks.iter().flat_map(|block| heading.find_iter(block));
    let imports: BTreeSet<&str> = listed
        .flat_map(|found| pattern!(r#"(?:\b[a-hj-z]\w* +)?"[^"]+""#).find_iter(found.as_str()))
        .map(|found| found.as_str())
        .collect();

    format!(
        "package solution\n\nimport (\n{}\n)\n{}",
        join(imports, "\n"),
        join(
            blocks.iter().map(|block| heading.replace_all(block, "")),
            "\n"
        )
    )
}

/// The code that `tests` are to run on: the block that defines the most of what they name, and of
/// equals the last, as a model's correction follows its mistake. Blocks that it depends on go with it.
pub fn solution(language: Language, reply: &str, tests: &str) -> Option<String> {
    let blocks = blocks(language, reply);
    let wanted = demanded(language, tests);
    let blocks = &blocks[blocks.len().saturating_sub(MOST_BLOCKS)..];
    let text = |index: usize| blocks[index].text.as_str();
    let defined: Vec<HashSet<&str>> = blocks
        .iter()
        .map(|block| definitions(language, &block.text))
        .collect();
    let hits = |index: usize| defined[index].intersection(&wanted).count();

    // Tests and examples use the code: they import it, or run it as a file.
    let is_user = |index: usize| {
        let imports = statements(text(index))
            .filter(|line| is_import(line))
            .flat_map(words);
        let mut foreign = imports.filter(|name| !defined[index].contains(name));
        let tests = !language.declared(text(index)).is_empty()
            || defined[index].iter().any(|name| name.starts_with("test_"));
        let runs = language == Language::Bash
            && statements(text(index)).any(|line| {
                pattern!(r"(?:^|[|(;&] *)(?:bash |sh |chmod \S+ |\./)\S+\.sh\b").is_match(line)
            });

        runs || (tests && hits(index) == 0)
            || foreign.any(|name| defined.iter().any(|other| other.contains(name)))
    };

    let users: Vec<bool> = (0..blocks.len()).map(is_user).collect();
    let merit = |&index: &usize| {
        let block = &blocks[index];
        let size = text(index).len();
        let mut rivals = (0..blocks.len())
            .filter(|&other| !users[other] && !defined[other].is_disjoint(&defined[index]));

        // A stub, a short excerpt or a version that was cut off is no new version of the code.
        let stub = statements(text(index))
            .all(|line| line.ends_with(':') || line.ends_with("...") || line == "pass");
        let whole = block.closed && !stub && rivals.all(|other| 4 * size >= text(other).len());
        let is_excerpt = (0..index).any(|earlier| {
            let lines: HashSet<&str> = statements(text(earlier)).collect();
            let is_copied = |line: &str| lines.contains(line) || line == "...";
            text(earlier).len() > size && statements(text(index)).all(is_copied)
        });
        let disowned = block.is_disowned() || is_excerpt || (index > 0 && block.is_illustration());
        let script = language == Language::Bash && defined[index].contains("#!");
        let fallback =
            (hits(index) == 0 && !script).then(|| (words(text(index)).contains("return"), size));

        (
            !users[index],
            hits(index),
            script,
            !defined[index].is_empty(),
            whole,
            !disowned,
            fallback,
        )
    };

    let best = (0..blocks.len()).max_by_key(merit)?;
    let mut chosen = vec![best];
    let mut have = defined[best].clone();
    let only_imports =
        |index: usize| language != Language::Go && statements(text(index)).all(is_import);

    while let Some(next) = (0..blocks.len()).rev().find(|&index| {
        let used = |name: &&str| {
            wanted.contains(name)
                || chosen
                    .iter()
                    .any(|&taken| words(text(taken)).contains(name))
        };
        let supplies = defined[index].is_disjoint(&have) && defined[index].iter().any(used);

        language != Language::Bash
            && !chosen.contains(&index)
            && !users[index]
            && (supplies || only_imports(index))
    }) {
        have.extend(&defined[next]);
        chosen.push(next);
    }

    chosen.sort_by_key(|&index| (!only_imports(index), index));
    let texts: Vec<&str> = chosen.into_iter().map(text).collect();
    Some(if language == Language::Go && texts.len() > 1 {
        join_go(&texts)
    } else {
        texts.join("\n")
    })
}

/// The last block that declares tests.
pub fn own_tests(language: Language, reply: &str) -> Option<String> {
    blocks(language, reply)
        .into_iter()
        .map(|block| block.text)
        .rfind(|code| !language.declared(code).is_empty())
}

/// Points a model's own tests at the solution, whatever file they expect it in.
pub fn aimed_at(language: Language, tests: &str, solution: &str) -> String {
    let defined = definitions(language, solution);
    let elsewhere = |line: &&str| {
        line.starts_with("require_relative ")
            || (is_import(line) && words(line).iter().any(|word| defined.contains(word)))
    };

    let rest = || {
        join(
            tests
                .lines()
                .filter(|line| !elsewhere(line) || line.ends_with('(')),
            "\n",
        )
    };

    match language {
        Language::Python => format!("from solution import *\n{}", rest()),
        Language::Ruby => format!("require 'solution'\n{}", rest()),
        _ => tests.to_owned(),
    }
}

/// Joins a prelude with what continues it: whole definitions, or the body of its last Python function.
pub fn continued(language: Language, prelude: &str, code: &str) -> String {
    let lines: Vec<&str> = code
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let last = prelude
        .rsplit("\ndef ")
        .next()
        .unwrap_or_default()
        .trim_start_matches("def ");
    let open = last.split('(').next().unwrap_or_default().trim();

    if language != Language::Python || definitions(language, code).contains(open) {
        let (future, rest): (Vec<&str>, Vec<&str>) = code
            .lines()
            .partition(|line| line.starts_with("from __future__"));
        // A prelude that ends with a function's first line needs a body before the reply defines it again.
        let is_open = language == Language::Python && prelude.trim_end().ends_with(':');
        let gap = if is_open { "    pass\n" } else { "" };

        return join(future.into_iter().chain([prelude, gap]).chain(rest), "\n") + "\n";
    }

    let indent = |line: &str| line.len() - line.trim_start().len();
    let body = match lines.as_slice() {
        [first, ..] if indent(first) > 0 => code.to_owned(),
        // Trimming the reply took the first line's indentation alone.
        [first, second, ..]
            if indent(second)
                > if first.trim_end().ends_with(':') {
                    4
                } else {
                    0
                } =>
        {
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
        let reply: String = blocks
            .iter()
            .map(|(tag, code)| format!("Then:\n```{tag}\n{code}```\n"))
            .collect();
        solution(Language::Python, &reply, "from solution import add").unwrap()
    }

    #[test]
    fn usage_examples_output_and_the_models_own_tests_are_left_out() {
        let own =
            "class T(unittest.TestCase):\n    def test_add(self):\n        assert add(1, 2) == 3\n";
        assert_eq!(
            taken(&[
                ("bash", "pip install x\n"),
                ("py", ADD),
                ("python", "print(add(1, 2))\n")
            ]),
            ADD
        );
        assert_eq!(taken(&[("", ADD), ("", "3\n"), ("python", own)]), ADD);
    }

    #[test]
    fn a_later_excerpt_or_counter_example_does_not_replace_the_answer() {
        let whole = "def add(a, b):\n    if a is None:\n        return b\n    return a + b\n";
        for (lead, later) in [
            ("So:", PLUS.replace("plus", "add")),
            (
                "A tempting version:",
                "def add(a, b):\n    return (a or b) + b\n".to_owned(),
            ),
            (
                "The key part:",
                "def add(a, b):\n    ...\n    return b + a\n".to_owned(),
            ),
        ] {
            let reply = format!("```python\n{whole}```\n{lead}\n```python\n{later}```");
            assert_eq!(
                solution(Language::Python, &reply, "from solution import add").unwrap(),
                whole,
                "{lead}"
            );
        }
    }

    #[test]
    fn a_correction_replaces_the_draft_and_helpers_in_other_fences_come_along() {
        assert_eq!(
            taken(&[("py", "def add(a, b):\n    return a - b\n"), ("py", ADD)]),
            ADD
        );
        assert_eq!(
            taken(&[("py", "import os\n"), ("py", ADD), ("py", PLUS)]),
            format!("import os\n\n{ADD}\n{PLUS}")
        );
    }

    #[test]
    fn a_block_that_uses_the_code_never_replaces_it_or_joins_it() {
        for user in [
            "from mod import add\ndef check():\n    pass\n",
            "from add import add\n",
            "def add(a, b): ...\n",
        ] {
            assert_eq!(
                [
                    taken(&[("py", ADD), ("py", user)]),
                    taken(&[("py", user), ("py", ADD)])
                ],
                [ADD; 2],
                "{user}"
            );
        }

        let tested = format!("{ADD}class T(unittest.TestCase):\n    def test_add(self): pass\n");
        assert_eq!(
            taken(&[
                ("py", "def add(a, b):\n    return a - b - b - b\n"),
                ("py", &tested)
            ]),
            tested
        );
    }

    #[test]
    fn prose_is_cut_from_around_unfenced_code_and_prose_alone_is_no_code() {
        assert_eq!(
            solution(
                Language::Python,
                &format!("Sure, here it is:\n\n{ADD}This adds them."),
                ""
            )
            .unwrap(),
            ADD
        );
        assert_eq!(
            solution(Language::Bash, "Sorry, I cannot help with that.", ""),
            None
        );
    }

    #[test]
    fn go_blocks_become_one_file_and_elixirs_tests_are_parted_from_its_code() {
        let reply = "```go\npackage a\nimport \"fmt\"\nfunc F() { g() }\n```\n```go\nimport (\n\"fmt\"\n\"os\"\n)\nfunc g() {}\n```";
        let joined = solution(Language::Go, reply, "F()").unwrap();
        assert_eq!(
            join(joined.split_whitespace(), " "),
            "package solution import ( \"fmt\" \"os\" ) func F() { g() } func g() {}"
        );

        let code = "defmodule M do\nend\n";
        let tests = "defmodule T do\n  use ExUnit.Case\n  test \"a\", do: M\nend\n";
        let reply = format!("```elixir\n{code}ExUnit.start()\n{tests}ExUnit.run()\n```");
        assert_eq!(
            [
                solution(Language::Elixir, &reply, ""),
                own_tests(Language::Elixir, &reply)
            ],
            [code, tests].map(|text| Some(text.to_owned()))
        );
    }

    #[test]
    fn a_script_is_taken_before_the_line_that_runs_it() {
        let reply = "```bash\nsort \"$1\" | uniq -c\n```\nRun it:\n```bash\nbash x.sh f\n```";
        assert_eq!(
            solution(Language::Bash, reply, "").unwrap(),
            "sort \"$1\" | uniq -c\n"
        );
    }

    #[test]
    fn a_whole_function_may_follow_a_prelude_that_ends_with_its_first_line() {
        assert_eq!(
            continued(Language::Python, "def f(x):", "def f(x):\n    return x\n"),
            "def f(x):\n    pass\n\ndef f(x):\n    return x\n"
        );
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
