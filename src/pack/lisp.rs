//! What a pack gives to PTC-Lisp dialogues: its data, its documents, and each case's task.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::Files;
use crate::check::keys::json_value;
use crate::input::{self, Table};
use crate::lisp::{Task, World};

const USUAL_TURNS: u32 = 5;

/// One JSON value, or the list of a JSON Lines file's values.
fn read_json(files: &mut Files, path: &str) -> Result<Value> {
    let text = files.read(path)?;
    match serde_json::from_str(&text) {
        Ok(value) if !path.ends_with(".jsonl") => Ok(value),
        _ => input::json_records(&text, &files.show(path))
            .map(|record| Ok(record?.1))
            .collect(),
    }
}

pub(super) fn read_world(mut table: Table, files: &mut Files) -> Result<Arc<World>> {
    let read = |sets: serde_json::Map<String, Value>| {
        let read = |(name, path): (String, Value)| {
            Ok((
                name,
                read_json(
                    files,
                    path.as_str().context("give each data set a file's path")?,
                )?,
            ))
        };
        sets.into_iter().map(read).collect()
    };

    let data = table.take_with("data", read)?.unwrap_or_default();
    let documents = table.take_with("documents", |path: String| {
        serde_json::from_value::<Vec<Value>>(read_json(files, &path)?)
            .context("expected a list of objects")
    })?;
    table.finish()?;

    Ok(Arc::new(
        World::new(data, documents.unwrap_or_default()).map_err(|why| table.error(anyhow!(why)))?,
    ))
}

pub(super) fn read_task(table: &mut Table) -> Result<Task> {
    let turns = table.take_with("turns", |turns: u32| {
        ensure!((1..=200).contains(&turns), "use 1 to 200");
        Ok(turns)
    })?;

    Ok(Task {
        expected: table.need_with("equals", json_value)?,
        ordered: table.take("ordered")?.unwrap_or(true),
        turns: turns.unwrap_or(USUAL_TURNS),
        plan: table.take("plan")?.unwrap_or_default(),
    })
}

/// Fills in the markers that describe the data and the task.
pub(super) fn describe(text: &str, world: &World, task: Option<&Task>) -> String {
    let filling = |name: &str| match name {
        "data" => Some(world.inventory()),
        "fields" => Some(world.fields()),
        "returns" => task.map(Task::returns),
        "plan" => task.map(Task::checklist),
        _ => None,
    };
    let mut parts = text.split("{{");
    let first = parts.next().unwrap_or_default().to_owned();

    parts.fold(first, |done, part| {
        match part
            .split_once("}}")
            .and_then(|(name, rest)| Some((filling(name)?, rest)))
        {
            Some((filled, rest)) => done + &filled + rest,
            None => done + "{{" + part,
        }
    })
}
