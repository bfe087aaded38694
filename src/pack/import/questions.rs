//! The cases of a table that no recipe describes.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::answers::{self, Answers};
use super::choices::{CheckKind, Choices};
use super::columns::{self, Columns};
use super::draft::Draft;
use super::options::Offer;
use super::prompts::Prompts;
use super::template::Template;
use super::{assertions, cells, fields, names, needed, programs};
use crate::check::answer::option::letter;
use crate::input::grid::{self, Cell, Grid};

fn add_choice_checks(
    prompts: &Prompts,
    offers: Vec<Offer>,
    choices: &Choices,
    draft: &mut Draft,
) -> Result<()> {
    let Prompts { grid, columns, .. } = prompts;
    let options = columns.options.as_ref().context("the table has options")?;
    let first = choices.first_option.map(usize::from);
    let (right_ones, how) = options.right_ones(grid, &offers, columns.expected[0], first)?;

    for ((case, offer), right) in draft.cases.iter_mut().zip(offers).zip(right_ones) {
        case.reference = Some(format!("Answer: {}", letter(right)));
        case.checks
            .push(json!({"kind": "choice", "value": letter(right), "options": offer.texts}));
    }
    draft.instruction = Some(answers::FOR_CHOICE.to_owned()).filter(|_| prompts.template.is_none());
    draft.meaning = format!(
        "{}, which the table gives by {how}",
        answers::meaning(CheckKind::Choice, false)
    );
    Ok(())
}

fn add_questions(prompts: &Prompts, choices: &Choices, draft: &mut Draft) -> Result<()> {
    let Prompts { grid, columns, .. } = prompts;
    let options = columns.options.as_ref();

    // A template that uses the options lays them out itself.
    let lists_options = options.is_some_and(|own| {
        own.columns()
            .iter()
            .all(|column| !columns.prompt.contains(column))
    });
    let mut offers = Vec::new();
    let mut last_answers = Vec::new();
    for row in &grid.rows {
        let offer = options.map(|own| own.offer(grid, row)).transpose()?;
        let (case, last_answer) = prompts.case(row, offer.as_ref().filter(|_| lists_options))?;
        draft.cases.push(case);
        offers.extend(offer);
        last_answers.push(last_answer);
    }

    let (cells, key): (Result<Vec<Cell>>, _) = match columns.expected[..] {
        [first, ..] if columns::is_assertion(grid, first) => {
            return assertions::add_checks(grid, &columns.expected, draft);
        }
        [_] if options.is_some() && choices.check.is_none_or(|kind| kind == CheckKind::Choice) => {
            return add_choice_checks(prompts, offers, choices, draft);
        }
        [column] if choices.check.is_none() && fields::holds_sets(grid, column) => {
            return fields::add_checks(grid, &columns.expected, draft);
        }
        [column] => {
            let cells = grid
                .rows
                .iter()
                .map(|row| grid.need(row, column).map(|_| row.cell(column).clone()));
            (cells.collect(), grid.key(column))
        }
        [] => {
            let cells = grid.rows.iter().zip(last_answers).map(|(row, answer)| {
                let answer = answer.filter(|answer| !answer.is_empty());
                let lack = || {
                    format!(
                        "{}: the chat's last answer is empty; fill it in, or delete the row",
                        row.place
                    )
                };
                Ok(Cell::of_text(&answer.with_context(lack)?))
            });
            (cells.collect(), String::new())
        }
        _ => {
            ensure!(
                choices.check.is_none_or(|kind| kind == CheckKind::Json),
                "several expected columns make one JSON object; leave --check out"
            );
            return fields::add_checks(grid, &columns.expected, draft);
        }
    };
    Answers::new(grid, cells?, key, columns.chat.is_none(), draft).add_checks(choices.check)?;

    if draft.instruction.is_none() && draft.labels.is_empty() {
        draft.instruction = request_for_a_field(grid, columns, choices);
    }
    Ok(())
}

/// A bare text, such as a ticket, asks nothing. The name of the expected column then says what is wanted of it.
fn request_for_a_field(grid: &Grid, columns: &Columns, choices: &Choices) -> Option<String> {
    let is_among = |lists: &[&[&str]], column: usize| {
        lists
            .iter()
            .any(|list| list.contains(&grid.key(column).as_str()))
    };
    let &[field] = &columns.expected[..] else {
        return None;
    };

    let is_explained = choices.prompt.is_some()
        || choices.system.is_some()
        || columns.system.is_some()
        || columns.chat.is_some();
    let is_bare = columns
        .prompt
        .iter()
        .all(|&own| is_among(&[names::TEXT, names::TITLE], own));
    let usual_names = [
        names::EXPECTED,
        names::SURELY_EXPECTED,
        names::OTHER_EXPECTED,
        names::ALTERNATIVES,
        names::CLASS,
    ];

    (is_bare && !is_explained && !is_among(&usual_names, field)).then(|| {
        format!(
            "Reply with the \"{}\" of this text, and nothing else.",
            grid.header[field]
        )
    })
}

pub fn draft_of(
    grid: &Grid,
    choices: &Choices,
    template: Option<&Template>,
) -> Result<(Draft, Columns)> {
    let wants_code = choices.check.is_none_or(|kind| kind == CheckKind::Code)
        && choices.expected_column.is_none();
    let layout = programs::Layout::of(grid).filter(|_| wants_code);
    let columns = match layout {
        Some(layout) => layout.columns(
            grid,
            choices
                .id_column
                .as_deref()
                .map(grid::column_key)
                .as_deref(),
        ),
        None => Columns::find(grid, choices, template)?,
    };
    cells::refuse_unusable(grid, &columns)?;

    let mut draft = Draft {
        system: choices
            .system
            .clone()
            .filter(|text| !text.trim().is_empty()),
        ..Draft::default()
    };
    let prompts = Prompts {
        grid,
        columns: &columns,
        template,
        system: choices.system.as_deref(),
    };

    if let Some(layout) = layout {
        for row in &grid.rows {
            let mut case = prompts.bare_case(row)?;
            layout.fill(grid, row, &mut case)?;
            case.prompt = template.map_or(Ok(case.prompt), |own| own.render(grid, row))?;
            draft.cases.push(case);
        }
        draft.meaning = answers::meaning(CheckKind::Code, false).to_owned();
    } else {
        add_questions(&prompts, choices, &mut draft)?;
        if template.is_none() && columns.chat.is_none() {
            needed::refuse_leaving_out(grid, &columns, &draft)?;
        }
    }

    Ok((draft, columns))
}
