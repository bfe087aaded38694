//! Turns a table of prompts and expected answers into a pack.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::{Value, json};

use super::files::write;
use super::table::{self, Grid, column_key};
use super::{Pack, humaneval, new};
use crate::check::forms::Number;
use crate::text::{excerpt, join};

pub const CHECKS: [&str; 5] = ["exact", "contains", "number", "json", "code"];
const PROMPT: [&str; 4] = ["prompt", "question", "input", "problem"];
const EXPECTED: [&str; 7] = [
    "expected",
    "answer",
    "target",
    "expected_answer",
    "expected_output",
    "output",
    "label",
];

/// Columns that the user names, where the usual names do not fit.
#[derive(Default)]
pub struct Choices {
    pub prompt: Option<String>,
    pub expected: Option<String>,
    pub id: Option<String>,
    pub check: Option<String>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
}

fn matching(header: &[String], chosen: &Option<String>, usual: &[&str]) -> Vec<usize> {
    let names: Vec<String> = chosen.as_ref().map_or_else(
        || usual.iter().map(|&name| name.to_owned()).collect(),
        |name| vec![column_key(name)],
    );

    names
        .iter()
        .flat_map(|name| {
            (0..header.len()).filter(move |&column| column_key(&header[column]) == *name)
        })
        .collect()
}

/// The answer itself: what follows GSM8K's `####`, or the whole cell.
fn final_answer(expected: &str) -> &str {
    expected
        .rsplit_once("####")
        .map(|(_, answer)| answer.trim())
        .filter(|answer| Number::whole_text(answer).is_some())
        .unwrap_or(expected)
}

/// An error is a number that could be read in two ways.
fn number(text: &str, semicolons: bool) -> Result<Option<Number>> {
    static SPACED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^-?[0-9]{1,3}(\s[0-9]{3})+([.,][0-9]+)?$").expect("a valid pattern")
    });
    static UNCLEAR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$").expect("a valid pattern"));
    static EUROPEAN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^-?([0-9]+|[0-9]{1,3}(\.[0-9]{3})+)(,[0-9]+)?$").expect("a valid pattern")
    });

    let text = if SPACED.is_match(text) {
        text.replace(char::is_whitespace, "")
    } else {
        text.to_owned()
    };

    ensure!(
        !(semicolons && UNCLEAR.is_match(&text)),
        "`{text}` could be a decimal or a thousand; add a 0 to a decimal, write a thousand with no separator, or give --check exact"
    );
    let decimal_comma =
        semicolons && EUROPEAN.is_match(&text) && !text.trim_start_matches('-').starts_with("0.");

    Ok(Number::whole_text(&if decimal_comma {
        text.replace('.', "").replace(',', ".")
    } else {
        text
    }))
}

fn usual_check(answers: &[&str], semicolons: bool) -> &'static str {
    // Leading zeros and slashes mark codes and dates, which are text.
    let code = |text: &str| {
        text.contains('/')
            || (text.starts_with('0') && text[1..].starts_with(|c: char| c.is_ascii_digit()))
    };

    if answers
        .iter()
        .all(|answer| !code(answer) && !matches!(number(answer, semicolons), Ok(None)))
    {
        "number"
    } else if answers.iter().all(|answer| {
        serde_json::from_str::<Value>(answer)
            .is_ok_and(|value| value.is_object() || value.is_array())
    }) {
        "json"
    } else {
        "exact"
    }
}

fn checks_file(kind: &str, answer: &str, semicolons: bool) -> Result<String> {
    let mut reference = answer.to_owned();
    let check = match kind {
        "number" => {
            let value = number(answer, semicolons)?.with_context(|| {
                format!(
                    "`{}` is not a number; mend it, or choose another --check",
                    excerpt(answer, 40)
                )
            })?;
            reference = value.to_string();
            json!({"kind": kind, "value": reference.parse::<i64>().map_or_else(|_| json!(reference), Value::from)})
        }
        "json" => match serde_json::from_str::<Value>(answer)
            .context("the expected answer is not JSON; mend it, or choose another --check")?
        {
            Value::Null => json!({"kind": kind, "schema": {"type": "null"}}),
            value if value.is_object() || value.is_array() => {
                json!({"kind": kind, "equals": answer})
            }
            scalar => json!({"kind": kind, "equals": scalar}),
        },
        "contains" => json!({"kind": kind, "values": [answer]}),
        _ => json!({"kind": kind, "value": answer}),
    };

    Ok(toml::to_string(
        &json!({"reference": reference, "check": [check]}),
    )?)
}

/// The pack, and the kind of check that it uses.
pub fn import(path: &Path, out: &Path, choices: &Choices) -> Result<(Pack, String)> {
    let wanted = [
        (&choices.prompt, &PROMPT[..], "prompt"),
        (&choices.expected, &EXPECTED[..], "expected"),
    ];

    let judge = |header: &[String]| {
        wanted
            .iter()
            .filter(|(chosen, usual, _)| !matching(header, chosen, usual).is_empty())
            .count()
    };

    let grid = table::read(path, choices.encoding.unwrap_or(encoding_rs::UTF_8), &judge).map_err(
        |error| match error.is::<crate::input::NotText>() {
            true => anyhow::anyhow!("{error}, or name its encoding, as in --encoding windows-1252"),
            false => error,
        },
    )?;

    if choices.check.as_deref().is_none_or(|kind| kind == "code")
        && choices.expected.is_none()
        && humaneval::fits(&grid)
    {
        return Ok((humaneval::import(&grid, out)?, "code".to_owned()));
    }

    ensure!(
        choices.check.as_deref() != Some("code"),
        "--check code needs HumanEval's fields: prompt, test and entry_point"
    );
    let Grid {
        header,
        rows,
        semicolons,
    } = grid;
    let name = path.display();
    let columns = excerpt(&join(&header, ", "), 200);
    ensure!(
        !header.is_empty(),
        "{name} is empty; it needs a header, and a row for each case"
    );

    let required = |(chosen, usual, flag): (&Option<String>, &[&str], &str)| match matching(
        &header, chosen, usual,
    )
    .as_slice()
    {
        [] => bail!("{name} has no {flag} column among: {columns}; name it with --{flag}-column"),
        [only] => Ok(*only),
        [first, second, ..] => bail!(
            "{name}: both `{}` and `{}` could be the {flag} column; choose with --{flag}-column",
            header[*first],
            header[*second]
        ),
    };

    let prompt = required(wanted[0])?;
    let expected = required(wanted[1])?;
    let id = if choices.id.is_some() {
        Some(required((&choices.id, &[], "id"))?)
    } else {
        matching(&header, &None, &["id", "case_id", "task_id"])
            .first()
            .copied()
    };

    let extras: Vec<(&str, usize)> = ["system", "tier", "split", "weight"]
        .into_iter()
        .filter_map(|key| Some((key, *matching(&header, &None, &[key]).first()?)))
        .collect();
    ensure!(!rows.is_empty(), "{name} has a header but no rows");

    let cell = |cells: &'_ [String], column: usize| {
        cells.get(column).map_or("", |cell| cell.trim()).to_owned()
    };
    let answers: Vec<String> = rows
        .iter()
        .map(|(_, cells)| final_answer(&cell(cells, expected)).to_owned())
        .collect();

    let kind = choices.check.clone().unwrap_or_else(|| {
        usual_check(
            &answers.iter().map(String::as_str).collect::<Vec<_>>(),
            semicolons,
        )
        .to_owned()
    });

    let words: Vec<_> = rows
        .iter()
        .zip(&answers)
        .filter(|(_, answer)| matches!(number(answer, semicolons), Ok(None)))
        .collect();

    if let Some(((place, _), answer)) = words
        .first()
        .filter(|_| choices.check.is_none() && 2 * words.len() < rows.len())
    {
        let answer = excerpt(answer, 40);
        crate::text::warn(format_args!(
            "{place}: most answers are numbers, but `{answer}` is not, so all are checked as exact text"
        ));
    }

    let pass = match kind.as_str() {
        "number" => "the reply's final number is the expected one",
        "json" => "the reply is the expected JSON",
        "contains" => "the reply contains the expected text",
        _ => "the reply is exactly the expected text",
    };

    let pack = new::create(out, |folder, name| {
        new::write_settings(folder, name, rows.len(), pass)?;
        let mut taken = HashMap::new();
        let width = rows.len().to_string().len().max(3);
        for (index, ((place, cells), answer)) in rows.iter().zip(&answers).enumerate() {
            let text = cell(cells, prompt);
            ensure!(
                !text.is_empty() && !answer.is_empty(),
                "{place}: `{}` is empty; fill it in, or delete the row",
                header[if text.is_empty() { prompt } else { expected }]
            );
            let id = id
                .map(|column| new::safe_name(&cell(cells, column)))
                .filter(|id| !id.is_empty())
                .unwrap_or_else(|| format!("case-{:0width$}", index + 1));

            if let Some(first) = taken.insert(id.to_lowercase(), place) {
                bail!("{place}: duplicate id `{id}`, which {first} has too; give each row its own");
            }

            let mut front = serde_json::Map::new();
            for (key, value) in extras
                .iter()
                .map(|&(key, column)| (key, cell(cells, column)))
                .filter(|(_, value)| !value.is_empty())
            {
                let value = match key {
                    "weight" => json!(
                        number(&value, semicolons)
                            .ok()
                            .flatten()
                            .map(Number::real)
                            .filter(|&n| n > 0.0)
                            .with_context(|| format!(
                                "{place}: the weight `{value}` is not a number above 0"
                            ))?
                    ),
                    "split" if ["train", "test"].contains(&value.to_lowercase().as_str()) => {
                        json!(value.to_lowercase())
                    }
                    "split" => {
                        bail!(
                            "{place}: the split `{value}` is not train or test; change it, or rename the column"
                        )
                    }
                    _ => json!(value),
                };

                front.insert(key.to_owned(), value);
            }

            // JSON's strings are TOML's too, and stay on one line, where no +++ can end the front matter.
            let front: String = front
                .iter()
                .map(|(key, value)| format!("{key} = {value}\n"))
                .collect();
            write(
                folder,
                &format!("cases/{id}.md"),
                &format!("+++\n{front}+++\n{text}\n"),
            )?;

            write(
                folder,
                &format!("checks/{id}.toml"),
                &checks_file(&kind, answer, semicolons).with_context(|| place.clone())?,
            )?;
        }

        Ok(())
    })?;

    Ok((pack, kind))
}
