//! Several columns of answers, asked for as one JSON object.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::answers::distinct;
use super::draft::{Draft, SCHEMA};
use super::names;
use super::numbers::{Notation, is_code};
use crate::check::answer::phrase::{bare, occurs};
use crate::check::json::pointer_to;
use crate::input::grid::{Cell, Grid, Origin, Row};
use crate::record::JsonObject;
use crate::text::{alternatives, join, pattern};

const MOST_VALUES: usize = 50;

enum Content {
    OneOf(Vec<String>),
    SomeOf(Vec<String>),
    Truth,
    Number(Notation),
    Date,
    Structure,
    Text,
}

struct Field {
    column: usize,
    name: String,
    content: Content,
    may_be_empty: bool,
}

fn truth(text: &str) -> Option<bool> {
    text.to_lowercase().parse().ok()
}

fn items(cell: &Cell) -> Option<Vec<String>> {
    serde_json::from_value(cell.structure()?).ok()
}

/// Whether each row has a list of labels, all of which belong to its answer.
pub fn holds_sets(grid: &Grid, column: usize) -> bool {
    names::SETS.contains(&grid.key(column).as_str())
        && grid.filled(column).all(|cell| items(cell).is_some())
}

impl Content {
    fn of(grid: &Grid, column: usize, draft: &Draft) -> Content {
        let cells = Vec::from_iter(grid.filled(column));
        let all = |holds: &dyn Fn(&Cell) -> bool| {
            !cells.is_empty() && cells.iter().all(|cell| holds(cell))
        };
        let notation = Notation::of(grid, cells.iter().copied());

        // Values that stand in their own prompts are to be found there. To list them would give them away.
        let mut rows = grid.rows.iter().zip(&draft.cases).take(50);
        let is_extracted = rows.all(|(row, case)| case.prompt.contains(row.text(column)));
        let values =
            distinct(cells.iter().map(|cell| cell.text.trim()), MOST_VALUES).unwrap_or_default();
        let is_class = names::CLASS.contains(&grid.key(column).trim_start_matches("expected_"));
        let are_few =
            values.len() > 1 && (is_class || (2 * values.len() <= cells.len() && !is_extracted));

        if holds_sets(grid, column) {
            let labels = Vec::from_iter(cells.iter().filter_map(|cell| items(cell)).flatten());
            Content::SomeOf(
                distinct(labels.iter().map(String::as_str), usize::MAX).unwrap_or_default(),
            )
        } else if all(&|cell| truth(cell.text.trim()).is_some()) {
            Content::Truth
        } else if all(&|cell| cell.origin == Origin::Structure) {
            Content::Structure
        } else if all(&|cell| pattern!(r"^[0-9]{4}-[0-9]{2}-[0-9]{2}$").is_match(cell.text.trim()))
        {
            Content::Date
        } else if all(&|cell| {
            !is_code(cell.text.trim())
                && cell.text.len() < 16
                && !matches!(notation.read(cell), Ok(None))
        }) {
            Content::Number(notation)
        } else if are_few {
            Content::OneOf(values)
        } else {
            Content::Text
        }
    }
}

impl Field {
    fn schema(&self) -> Value {
        let of_type = |name: &str| match self.may_be_empty {
            true => json!({"type": [name, "null"]}),
            false => json!({"type": name}),
        };

        match &self.content {
            Content::OneOf(values) => {
                let values = values.iter().map(|value| json!(value));
                json!({"enum": Vec::from_iter(values.chain(self.may_be_empty.then_some(Value::Null)))})
            }
            Content::SomeOf(values) => json!({"type": "array", "items": {"enum": values}}),
            Content::Truth => of_type("boolean"),
            Content::Number(_) => of_type("number"),
            Content::Date | Content::Text => of_type("string"),
            Content::Structure => json!({}),
        }
    }

    fn described(&self) -> String {
        let content = match &self.content {
            Content::OneOf(values) => alternatives(values.iter().map(|value| json!(value))),
            Content::SomeOf(values) => format!("a list of all that apply among {}", json!(values)),
            Content::Truth => "true or false".to_owned(),
            Content::Number(_) => "a number".to_owned(),
            Content::Date => "a date, as YYYY-MM-DD".to_owned(),
            Content::Structure => "a JSON value".to_owned(),
            Content::Text => "a string".to_owned(),
        };
        let lack = if self.may_be_empty {
            ", or null if there is none"
        } else {
            ""
        };
        format!("- \"{}\": {content}{lack}", self.name)
    }

    /// Whether a prompt names it, and every value that it can have.
    fn is_explained_by(&self, sent: &str) -> bool {
        let values = if let Content::OneOf(values) | Content::SomeOf(values) = &self.content {
            values.as_slice()
        } else {
            &[]
        };
        sent.contains(&self.name) && values.iter().all(|value| occurs(&bare(value), sent))
    }

    /// The right value, and the rule that asks for it.
    fn expected(&self, row: &Row) -> Result<(Value, Value)> {
        let path = pointer_to(&self.name);
        let text = row.text(self.column);
        let like = |text: &str| json!({"path": path, "like": text});

        Ok(match &self.content {
            _ if text.is_empty() => (Value::Null, like("")),
            Content::SomeOf(_) => {
                let items = json!(items(row.cell(self.column)));
                (items.clone(), json!({"path": path, "set": items}))
            }
            Content::Truth => (json!(truth(text)), like(&text.to_lowercase())),
            Content::Structure => (
                serde_json::from_str(text)?,
                json!({"path": path, "equals": text}),
            ),
            Content::Number(notation) => {
                let digits = notation
                    .read(row.cell(self.column))?
                    .context("expected a number")?
                    .value
                    .to_string();
                (serde_json::from_str(&digits)?, like(&digits))
            }
            _ => (json!(text), like(text)),
        })
    }
}

pub fn add_checks(grid: &Grid, columns: &[usize], draft: &mut Draft) -> Result<()> {
    let field = |&column: &usize| Field {
        column,
        name: grid.key(column).trim_start_matches("expected_").to_owned(),
        content: Content::of(grid, column, draft),
        may_be_empty: grid.filled(column).count() < grid.rows.len(),
    };
    let fields = Vec::from_iter(columns.iter().map(field));

    for (row, case) in grid.rows.iter().zip(&mut draft.cases) {
        ensure!(
            columns.iter().any(|&column| !row.text(column).is_empty()),
            "{}: every answer is empty; fill them in, or delete the row",
            row.place
        );

        let mut reference = JsonObject::new();
        let mut rules = Vec::new();
        for field in &fields {
            let place = || format!("{}: {}", row.place, grid.title(field.column));
            let (value, rule) = field.expected(row).with_context(place)?;
            reference.insert(field.name.clone(), value);
            rules.push(rule);
        }
        case.reference = Some(Value::from(reference).to_string());
        case.checks
            .push(json!({"kind": "json_fields", "recover": true, "field": rules}));
    }

    let names = Vec::from_iter(fields.iter().map(|field| field.name.as_str()));
    draft.schema = Some(json!({
        "type": "object",
        "properties": Value::from_iter(fields.iter().map(|field| (&field.name, field.schema()))),
        "required": names,
        "additionalProperties": false,
    }));
    draft
        .shared_checks
        .push(json!({"kind": "json", "schema": SCHEMA, "recover": true, "constrain_only": true}));

    let is_explained = draft.prompts_all(|sent| {
        sent.to_lowercase().contains("json")
            && fields.iter().all(|field| field.is_explained_by(sent))
    });
    draft.instruction = (!is_explained).then(|| {
        let list = join(fields.iter().map(Field::described), "\n");
        format!("Reply with one JSON object and nothing else. It has these fields:\n{list}")
    });
    draft.meaning = format!(
        "the reply is a JSON object in which every field is right: {}",
        names.join(", ")
    );
    Ok(())
}
