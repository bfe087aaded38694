//! Turns a table of prompts and expected answers into a pack.

mod answers;
mod assertions;
mod cells;
mod chat;
mod choices;
mod columns;
mod draft;
mod fields;
mod ledger;
mod names;
mod needed;
mod numbers;
mod options;
mod programs;
mod prompts;
mod template;
mod update;

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use super::files::write;
use super::{Pack, new};
use crate::check::answer::option::letter;
use crate::input::grid::{self, Cell, Grid, Layout};
use answers::Answers;
use choices::CheckKind;
pub use choices::Choices;
use columns::Columns;
use draft::Draft;
use ledger::{LEDGER, Ledger, fingerprint};
use options::Offer;
use prompts::Prompts;
use template::Template;
pub use update::Changes;

pub struct Request<'a> {
    pub table: &'a Path,
    pub out: &'a Path,
    pub choices: Choices,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub is_update: bool,
}

pub struct Imported {
    pub pack: Pack,
    /// The case of the table's first row.
    pub first: String,
    pub kinds: Vec<String>,
    /// When a reply passes, in words.
    pub meaning: String,
    /// Each role, with the titles of its columns.
    pub roles: Vec<(&'static str, Vec<String>)>,
    pub left_out: Vec<String>,
    /// None for a new pack.
    pub changes: Option<Changes>,
}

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
    Answers::new(grid, cells?, key, columns.chat.is_none(), draft).add_checks(choices.check)
}

fn draft_of(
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
    ensure!(
        !grid.rows.is_empty(),
        "{} has a header but no rows",
        grid.name
    );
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

    draft.refuse_repeated_ids()?;
    Ok((draft, columns))
}

fn create(out: &Path, draft: &Draft, mut ledger: Ledger) -> Result<(Pack, Vec<String>)> {
    let ids = draft.ids(vec![None; draft.cases.len()], &[]);
    let pack = new::create(out, |folder, name| {
        ledger.settings = draft.settings()?;
        let keys = String::from_iter(
            ["system", "instruction", "labels"].map(|key| ledger.settings[key].as_str()),
        );
        write(
            folder,
            "pack.toml",
            &new::settings(name, &keys, &ledger.settings["check"]),
        )?;

        let common = [Ok(draft.common_files(name, ids.len()))];
        let of_cases = draft
            .cases
            .iter()
            .zip(&ids)
            .map(|(case, id)| case.files(id).context(case.place.clone()));
        for files in common.into_iter().chain(of_cases) {
            for (path, text) in files? {
                write(folder, &path, &text)?;
                ledger.files.insert(path, fingerprint(&text));
            }
        }

        let prompts = draft.cases.iter().map(|case| fingerprint(&case.prompt));
        ledger.prompts = ids.iter().cloned().zip(prompts).collect();
        write(folder, LEDGER, &ledger.text()?)
    })?;
    Ok((pack, ids))
}

pub fn import(request: Request) -> Result<Imported> {
    let has_pack = request.out.join("pack.toml").exists();
    ensure!(
        has_pack == request.is_update,
        "{}",
        match has_pack {
            true => format!(
                "{} already exists; give --update to bring it up to date, or choose another folder",
                request.out.display()
            ),
            false => format!(
                "{} holds no pack to update; leave --update out to make one",
                request.out.display()
            ),
        }
    );

    let mut ledger = Ledger::read(request.out)?.unwrap_or_default();
    let choices = request.choices.after(ledger.choices);
    ledger.choices = choices.clone();

    let template = choices.prompt.as_deref().map(Template::new).transpose()?;
    let layout = Layout {
        encoding: request.encoding.unwrap_or(encoding_rs::UTF_8),
        has_header: !choices.no_header,
        roles_named: &|header| columns::roles_named(header, &choices, template.as_ref()),
    };
    let grid = grid::read(request.table, &layout).map_err(|error| {
        match error.is::<crate::input::NotText>() {
            true => anyhow!("{error}, or name its encoding, as in --encoding windows-1252"),
            false => error,
        }
    })?;
    let (draft, columns) = draft_of(&grid, &choices, template.as_ref())?;

    let titles =
        |columns: Vec<usize>| Vec::from_iter(columns.into_iter().map(|column| grid.title(column)));
    let roles = columns
        .roles()
        .into_iter()
        .map(|(role, own)| (role, titles(own)))
        .collect();
    let left_out = titles(columns.left_out(&grid));
    drop(grid);

    let (pack, mut ids, changes) = if request.is_update {
        let (pack, ids, changes) = update::update(request.out, &draft, ledger)?;
        (pack, ids, Some(changes))
    } else {
        let (pack, ids) = create(request.out, &draft, ledger)?;
        (pack, ids, None)
    };

    Ok(Imported {
        pack,
        first: ids.swap_remove(0),
        kinds: draft.kinds(),
        meaning: draft.meaning,
        roles,
        left_out,
        changes,
    })
}
