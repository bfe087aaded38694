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
mod questions;
mod reading;
mod recipe;
mod shots;
mod template;
mod update;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::files::write;
use super::{Pack, new};
pub use choices::Choices;
use draft::Draft;
use ledger::{LEDGER, Ledger, fingerprint};
pub use reading::ColumnUse;
use reading::{Locate, Reader};
pub use recipe::Recipe;
pub use update::Changes;

pub struct Request<'a> {
    /// As the user named it.
    pub table: &'a str,
    pub out: &'a Path,
    pub choices: Choices,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub is_update: bool,
    pub locate: Locate<'a>,
}

pub struct Imported {
    pub pack: Pack,
    /// The case of the table's first row.
    pub first: String,
    pub kinds: Vec<String>,
    /// When a reply passes, in words.
    pub meaning: String,
    pub columns: ColumnUse,
    pub recipe: Option<Recipe>,
    /// Those that the recipe leaves out.
    pub skipped_rows: usize,
    /// The last rows, which are examples and no cases.
    pub held_out: usize,
    /// None for a new pack.
    pub changes: Option<Changes>,
}

fn create(out: &Path, draft: &Draft, mut ledger: Ledger) -> Result<(Pack, Vec<String>)> {
    let ids = draft.ids(vec![None; draft.cases.len()], &[]);
    let pack = new::create(out, |folder, name| {
        ledger.settings = draft.settings()?;
        let keys = String::from_iter(
            ["description", "system", "instruction", "labels"]
                .map(|key| ledger.settings[key].as_str()),
        );
        let tables = draft::TABLES.map(|key| ledger.settings[key].as_str());
        write(
            folder,
            "pack.toml",
            &new::settings(name, &keys, &draft.decoding, &tables.join("\n")),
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
    let reader = Reader::new(&choices, request.encoding, request.locate)?;

    let recipes = reader.recipes(request.is_update)?;
    let mut grid = reader.grid(request.table, &recipes)?;
    let recipe = recipes.into_iter().find(|recipe| {
        choices.recipe.is_some()
            || recipe
                .layouts()
                .iter()
                .any(|layout| layout.recognizes(&grid))
    });
    ledger.choices = Choices {
        recipe: recipe.as_ref().map(|recipe| recipe.name.clone()),
        ..choices.clone()
    };

    if let Some(answers) = &choices.answers {
        reader.add_answers(&mut grid, answers)?;
    }
    let (mut draft, columns) = reader.draft(grid, recipe.as_ref(), choices.answers.is_some())?;

    let shots = choices.shots.unwrap_or(0);
    let held_out = match &choices.shots_from {
        Some(file) => {
            let grid = reader.grid(file, recipe.as_slice())?;
            let (solved, _) = reader.draft(grid, recipe.as_ref(), false)?;
            shots::take_from(&mut draft, &solved, shots, file)?;
            0
        }
        None => {
            shots::hold_out(&mut draft, shots)?;
            shots
        }
    };

    draft.about = recipe.as_ref().map(|recipe| {
        let name = request
            .out
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        recipe.about_pack(&name, draft.cases.len(), shots)
    });

    let (pack, mut ids, changes) = if request.is_update {
        let (pack, ids, changes) = update::update(request.out, &draft, ledger)?;
        (pack, ids, Some(changes))
    } else {
        let (pack, ids) = create(request.out, &draft, ledger)?;
        (pack, ids, None)
    };

    if recipe.is_some() {
        pack.freeze_in(request.out)?;
    }

    Ok(Imported {
        pack,
        first: ids.swap_remove(0),
        kinds: draft.kinds(),
        meaning: draft.meaning,
        columns,
        recipe,
        skipped_rows: draft.skipped_rows,
        held_out,
        changes,
    })
}
