//! A rubric, as data: criteria that checks, a judge or a person mark from 1 to 5.

use anyhow::{Context, Result, bail, ensure};

use super::Files;
use super::check::{Check, Kind};
use crate::input::Table;
use crate::record::{Grader, Scoring, TOP_MARK};

pub struct Rubric {
    pub scoring: Scoring,
    pub needle_cap: bool,
    pub criteria: Vec<Criterion>,
}

pub struct Criterion {
    pub name: String,
    /// Who grades it, and what they are asked.
    pub ask: Option<(Grader, String)>,
    pub measures: Vec<Measure>,
}

pub struct Measure {
    pub name: String,
    pub fatal: bool,
    pub check: Check,
}

fn question(text: String) -> Result<String> {
    ensure!(
        !text.trim().is_empty(),
        "it is empty; say what earns 1, 3 and 5"
    );
    Ok(text.trim().to_owned())
}

fn criterion(mut table: Table, files: &mut Files) -> Result<Criterion> {
    let name = table.need_with("name", |name: String| {
        let valid = !name.is_empty()
            && name.len() <= 40
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_- ".contains(c));
        valid
            .then_some(name)
            .context("use up to 40 letters, digits, spaces, - and _")
    })?;

    let ask = table.take_with("ask", question)?;
    let by = table.take_with("by", |who: String| {
        Ok(serde_json::from_value::<Grader>(
            who.replace("human", "person").into(),
        )?)
    })?;
    let mut measures = Vec::new();

    for mut table in table.tables("check")? {
        let fatal = table.take("fatal")?.unwrap_or(false);
        let nested = table.error("a criterion cannot hold a rubric, a judge or a dialogue");
        let check = Check::read(table, files, None)?;
        ensure!(
            !matches!(check.kind, Kind::Rubric(_) | Kind::Lisp(_)),
            nested
        );

        measures.push(Measure {
            name: check
                .name
                .as_deref()
                .map_or_else(|| format!("check {}", measures.len() + 1), str::to_owned),
            fatal,
            check,
        });
    }

    table.finish()?;
    if by.is_some() || measures.is_empty() {
        table.required("ask", ask.as_ref())?;
    }

    Ok(Criterion {
        name,
        ask: ask.map(|ask| (by.unwrap_or(Grader::Judge), ask)),
        measures,
    })
}

impl Rubric {
    pub(super) fn read(table: &mut Table, files: &mut Files) -> Result<Rubric> {
        let scoring = table.take_with("score", |word: String| match word.as_str() {
            "total" => Ok(Scoring::Total),
            "overall" => Ok(Scoring::Overall),
            _ => bail!("use total or overall"),
        })?;
        let mut criteria: Vec<Criterion> = Vec::new();

        for table in table.tables("criterion")? {
            let place = table.place("name");
            let own = criterion(table, files)?;
            ensure!(
                criteria.iter().all(|other| other.name != own.name),
                "{place}: two criteria are named `{}`; rename one",
                own.name
            );
            criteria.push(own);
        }

        Ok(Rubric {
            scoring: scoring.unwrap_or(Scoring::Total),
            needle_cap: table.take("needle_cap")?.unwrap_or(false),
            criteria: table.required(
                "criterion",
                Some(criteria).filter(|criteria| !criteria.is_empty()),
            )?,
        })
    }

    /// The `judge` and `human` checks: one question, passed at a threshold.
    pub(super) fn read_single(table: &mut Table, by: Grader) -> Result<Rubric> {
        let ask = Some((by, table.need_with("ask", question)?));
        let least = table.take_with("threshold", |mark: f64| {
            (2..=TOP_MARK)
                .find(|&own| f64::from(own) == mark)
                .context("give the lowest mark that passes, from 2 to 5")
        })?;
        let criteria = vec![Criterion {
            name: "score".to_owned(),
            ask,
            measures: Vec::new(),
        }];

        Ok(Rubric {
            scoring: Scoring::Threshold(least.unwrap_or(4)),
            needle_cap: false,
            criteria,
        })
    }
}
