//! Turns problems in HumanEval's format into a pack of `code` checks.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::files::write;
use super::table::{Grid, column_key};
use super::{Pack, new};

fn column(grid: &Grid, name: &str) -> Option<usize> {
    grid.header.iter().position(|own| column_key(own) == name)
}

pub fn fits(grid: &Grid) -> bool {
    ["prompt", "test", "entry_point"]
        .iter()
        .all(|name| column(grid, name).is_some())
}

/// The problem's `check` function, as one unittest test. Its helpers are the prompt's, never the reply's.
fn tests(prompt: &str, check: &str, entry: &str) -> String {
    format!(
        "{}\n\n\nimport unittest\n\nfrom solution import {entry}\n\n{}\n\n\n\
         class Problem(unittest.TestCase):\n    def test_{entry}(self):\n        check({entry})\n",
        prompt.trim(),
        check.trim()
    )
}

/// A prompt may end with its function's first line.
fn with_body(prompt: &str) -> String {
    if prompt.trim_end().ends_with(':') {
        format!("{}\n    pass", prompt.trim_end())
    } else {
        prompt.to_owned()
    }
}

pub fn import(grid: &Grid, out: &Path) -> Result<Pack> {
    new::create(out, |folder, name| {
        new::write_settings(
            folder,
            name,
            grid.rows.len(),
            "the reply's function passes the problem's tests",
        )?;

        let mut taken = HashSet::new();
        for (index, (place, cells)) in grid.rows.iter().enumerate() {
            let cell = |name: &str| {
                Some(crate::input::unix_lines(cells.get(column(grid, name)?)?))
                    .filter(|text| !text.trim().is_empty())
            };
            let need = |name: &str| {
                cell(name).with_context(|| {
                    format!("{place}: `{name}` is empty; fill it in, or delete the row")
                })
            };
            let prompt = need("prompt")?;
            let check = need("test")?;
            let entry = need("entry_point")?.trim().to_owned();
            ensure!(
                entry.chars().all(|c| c.is_alphanumeric() || c == '_'),
                "{place}: `{entry}` is not a function's name"
            );
            let id = cell("task_id")
                .map(|id| new::safe_name(&id))
                .filter(|id| !id.is_empty())
                .unwrap_or(format!("case-{:03}", index + 1));
            ensure!(
                taken.insert(id.to_lowercase()),
                "{place}: duplicate id `{id}`; give each row its own"
            );
            let fenced = |code: &str| {
                let fence = if code.contains("```") { "`````" } else { "```" };
                format!("{fence}python\n{}\n{fence}\n", code.trim_matches('\n'))
            };
            let tests_path = format!("tests/{id}.py");
            let prelude_path = format!("preludes/{id}.py");
            let mut checks = json!({"check": [{"kind": "code", "language": "python", "tests": tests_path, "prelude": prelude_path}]});

            if let Some(body) = cell("canonical_solution") {
                checks["reference"] = fenced(&format!("{prompt}{body}")).into();
            }

            let question = format!(
                "Complete this Python function. Reply with the whole function in one code fence.\n\n{}",
                fenced(&prompt)
            );
            write(folder, &format!("cases/{id}.md"), &question)?;
            write(
                folder,
                &format!("checks/{id}.toml"),
                &toml::to_string(&checks)?,
            )?;
            write(
                folder,
                &tests_path,
                &tests(&with_body(&prompt), &check, &entry),
            )?;
            write(folder, &prelude_path, &prompt)?;
        }

        Ok(())
    })
}
