//! Tables of programming problems, in the layouts of HumanEval and of MBPP.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::columns::Columns;
use super::draft::{Attachment, CaseDraft};
use crate::input::grid::{Grid, Row};
use crate::text::{join, pattern};

const HUMANEVAL_ANSWER: [&str; 3] = ["test", "entry_point", "canonical_solution"];
const MBPP_ANSWER: [&str; 4] = ["test_list", "test_setup_code", "test_imports", "code"];

#[derive(Clone, Copy)]
pub enum Layout {
    HumanEval,
    Mbpp,
}

fn fenced(code: &str) -> String {
    let fence = if code.contains("```") { "`````" } else { "```" };
    format!("{fence}python\n{}\n{fence}", code.trim_matches('\n'))
}

fn indented(code: &str) -> String {
    join(code.lines().map(|line| format!("        {line}")), "\n")
}

struct Problem<'a> {
    grid: &'a Grid,
    row: &'a Row,
}

impl Problem<'_> {
    /// With its indentation.
    fn code(&self, key: &str) -> Option<&str> {
        let text = &self.row.cell(self.grid.column(key)?).text;
        Some(text.as_str()).filter(|text| !text.trim().is_empty())
    }

    fn need(&self, key: &str) -> Result<&str> {
        self.code(key).with_context(|| {
            format!(
                "{}: `{key}` is empty; fill it in, or delete the row",
                self.row.place
            )
        })
    }

    /// From a list, or from one text.
    fn statements(&self, key: &str) -> Vec<String> {
        let list = self
            .grid
            .column(key)
            .and_then(|column| self.row.cell(column).structure());
        match list.and_then(|list| serde_json::from_value(list).ok()) {
            Some(statements) => statements,
            None => Vec::from_iter(self.code(key).map(str::to_owned)),
        }
    }

    /// The problem's `check` function is the one test. Its helpers are the prompt's, never the reply's.
    fn as_humaneval(&self, case: &mut CaseDraft) -> Result<()> {
        let prompt = self.need("prompt")?;
        let entry = self.need("entry_point")?.trim();
        ensure!(
            pattern!(r"^\w+$").is_match(entry),
            "{}: `{entry}` is not a function's name",
            self.row.place
        );

        // A prompt may end with its function's first line.
        let body = if prompt.trim_end().ends_with(':') {
            "\n    pass"
        } else {
            ""
        };
        let tests = format!(
            "{}{body}\n\n\nimport unittest\n\nfrom solution import {entry}\n\n{}\n\n\n\
             class Problem(unittest.TestCase):\n    def test_{entry}(self):\n        check({entry})\n",
            prompt.trim(),
            self.need("test")?.trim()
        );

        case.prompt = format!(
            "Complete this Python function. Reply with the whole function in one code fence.\n\n{}",
            fenced(prompt)
        );
        case.reference = self
            .code("canonical_solution")
            .map(|body| fenced(&format!("{prompt}{body}")));
        case.attachments = vec![
            Attachment {
                key: "tests",
                folder: "tests",
                python: tests,
            },
            Attachment {
                key: "prelude",
                folder: "preludes",
                python: prompt.to_owned(),
            },
        ];
        Ok(())
    }

    /// Each assertion is a test. The prompt shows the first, which gives the function's name and its arguments.
    fn as_mbpp(&self, case: &mut CaseDraft) -> Result<()> {
        let task = self.code("text").map_or_else(|| self.need("prompt"), Ok)?;
        let assertions = self.statements("test_list");
        let first = assertions.first().with_context(|| {
            format!(
                "{}: `test_list` is empty; fill it in, or delete the row",
                self.row.place
            )
        })?;

        let solution = self.code("code");
        let mut called = pattern!(r"\b(\w+)\s*\(")
            .captures_iter(first)
            .map(|found| found[1].to_owned());
        let name =
            called.find(|name| solution.is_some_and(|code| code.contains(&format!("def {name}"))));
        let naming = name.map_or(String::new(), |name| {
            format!("Name the function `{name}`. ")
        });

        let setup = [
            self.statements("test_imports"),
            self.statements("test_setup_code"),
        ]
        .concat();
        let tests = assertions.iter().zip(1..).map(|(assertion, number)| {
            format!(
                "    def test_{number}(self):\n{}\n",
                indented(assertion.trim())
            )
        });
        let tests = format!(
            "from solution import *\n{}\nimport unittest\n\n\nclass Problem(unittest.TestCase):\n{}",
            crate::input::unix_lines(&setup.join("\n")),
            join(tests, "\n")
        );

        case.prompt = format!(
            "{}\n\n{naming}Reply with Python code in one code fence. It must pass tests such as this one:\n\n{}",
            task.trim(),
            fenced(first)
        );
        case.reference = solution.map(fenced);
        case.attachments = vec![Attachment {
            key: "tests",
            folder: "tests",
            python: tests,
        }];
        Ok(())
    }
}

impl Layout {
    pub fn of(grid: &Grid) -> Option<Layout> {
        let has = |key: &str| grid.column(key).is_some();
        if has("prompt") && has("test") && has("entry_point") {
            Some(Layout::HumanEval)
        } else {
            (has("test_list") && (has("text") || has("prompt"))).then_some(Layout::Mbpp)
        }
    }

    pub fn columns(self, grid: &Grid, id: Option<&str>) -> Columns {
        let (prompt, answer) = match self {
            Layout::HumanEval => (grid.column("prompt"), &HUMANEVAL_ANSWER[..]),
            Layout::Mbpp => (
                grid.column("text").or(grid.column("prompt")),
                &MBPP_ANSWER[..],
            ),
        };

        Columns {
            id: id
                .into_iter()
                .chain(["task_id", "id"])
                .find_map(|key| grid.column(key)),
            prompt: Vec::from_iter(prompt),
            expected: answer.iter().filter_map(|key| grid.column(key)).collect(),
            ..Columns::default()
        }
    }

    pub fn fill(self, grid: &Grid, row: &Row, case: &mut CaseDraft) -> Result<()> {
        case.checks
            .push(json!({"kind": "code", "language": "python"}));

        let problem = Problem { grid, row };
        match self {
            Layout::HumanEval => problem.as_humaneval(case),
            Layout::Mbpp => problem.as_mbpp(case),
        }
    }
}
