//! From the name of a file to a draft: by a recipe, or else by what its columns say.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::draft::Draft;
use super::recipe::{self, Recipe};
use super::template::Template;
use super::{Choices, columns, names, questions};
use crate::input::grid::{self, Grid, Layout};

/// Gives the path of a file on this machine, which it may first download.
pub type Locate<'a> = &'a dyn Fn(&str) -> Result<PathBuf>;

/// What became of a table's columns, by their titles.
#[derive(Default)]
pub struct ColumnUse {
    pub roles: Vec<(&'static str, Vec<String>)>,
    pub left_out: Vec<String>,
}

pub struct Reader<'a> {
    choices: &'a Choices,
    template: Option<Template>,
    encoding: &'static encoding_rs::Encoding,
    locate: Locate<'a>,
}

fn titles(grid: &Grid, columns: Vec<usize>) -> Vec<String> {
    columns
        .into_iter()
        .map(|column| grid.title(column))
        .collect()
}

impl<'a> Reader<'a> {
    pub fn new(
        choices: &'a Choices,
        encoding: Option<&'static encoding_rs::Encoding>,
        locate: Locate<'a>,
    ) -> Result<Reader<'a>> {
        Ok(Reader {
            choices,
            template: choices.prompt.as_deref().map(Template::new).transpose()?,
            encoding: encoding.unwrap_or(encoding_rs::UTF_8),
            locate,
        })
    }

    /// `is_known` says whether these keys are surely the columns, though they may name no prompt or answer.
    fn read(
        &self,
        file: &str,
        has_header: bool,
        is_known: &dyn Fn(&[String]) -> bool,
    ) -> Result<Grid> {
        let layout = Layout {
            encoding: self.encoding,
            has_header,
            roles_named: &|header| {
                let keys = Vec::from_iter(header.iter().map(|name| grid::column_key(name)));
                match is_known(&keys) {
                    true => 2,
                    false => columns::roles_named(header, self.choices, self.template.as_ref()),
                }
            },
        };

        grid::read(&(self.locate)(file)?, file, &layout).map_err(|error| match error
            .is::<crate::input::NotText>(
        ) {
            true => anyhow!("{error}, or name its encoding, as in --encoding windows-1252"),
            false => error,
        })
    }

    /// A file that one of the `recipes` knows to be published with no header gets the recipe's.
    pub fn grid(&self, file: &str, recipes: &[Recipe]) -> Result<Grid> {
        let layouts = || recipes.iter().flat_map(Recipe::layouts);
        let is_known = |keys: &[String]| layouts().any(|layout| layout.has_columns_among(keys));
        let grid = self.read(file, !self.choices.no_header, &is_known)?;

        for layout in layouts() {
            if let Some(header) = layout.header_for(file, grid.header.len()) {
                let mut headerless = self.read(file, false, &is_known)?;
                headerless.header = header.to_vec();
                if layout.recognizes(&headerless) {
                    return Ok(headerless);
                }
            }
        }
        Ok(grid)
    }

    /// Adds the columns of the table of answers, by the rows' ids.
    pub fn add_answers(&self, grid: &mut Grid, file: &str) -> Result<()> {
        let named = self.choices.id_column.as_deref().map(grid::column_key);
        let mut id_keys = Vec::from_iter(named.as_deref());
        id_keys.extend(names::ID);

        let has_ids = |keys: &[String]| keys.iter().any(|key| id_keys.contains(&key.as_str()));
        let answers = self.read(file, true, &has_ids)?;

        let shared = id_keys
            .iter()
            .find_map(|key| grid.column(key).zip(answers.column(key)));
        let (own, theirs) = shared.with_context(|| {
            format!(
                "{} and {file} share no column of ids; name it with --id-column",
                grid.name
            )
        })?;
        grid.join(own, &answers, theirs)
    }

    /// Those that the file may be for.
    pub fn recipes(&self, is_update: bool) -> Result<Vec<Recipe>> {
        match self.choices.recipe.as_deref() {
            Some(recipe::NONE) => Ok(Vec::new()),
            Some(name) => {
                ensure!(
                    !self.choices.maps_columns(),
                    "the recipe {name} says how the columns are read; leave out the flags that say it too, or give --recipe none"
                );
                Ok(vec![Recipe::open(name)?])
            }
            None if is_update || self.choices.maps_columns() => Ok(Vec::new()),
            None => Recipe::built_in(),
        }
    }

    fn by_recipe(
        &self,
        recipe: &Recipe,
        mut grid: Grid,
        has_answers: bool,
    ) -> Result<(Draft, ColumnUse)> {
        let layout = recipe.layout_for(&grid)?;
        if let Some(folder) = layout.answers.as_ref().filter(|_| !has_answers) {
            let path = Path::new(&grid.name);
            let beside = path
                .with_file_name(folder)
                .join(path.file_name().unwrap_or_default());
            self.add_answers(&mut grid, &beside.to_string_lossy())
                .context("this file's answers are in another, which --answers names")?;
        }

        let mut draft = recipe.draft(layout, &grid)?;
        draft.system = self.choices.system.clone().or(draft.system);

        let (used, left_out) =
            (0..grid.header.len()).partition(|&column| layout.uses(&grid, column));
        let columns = ColumnUse {
            roles: vec![("cases", titles(&grid, used))],
            left_out: titles(&grid, left_out),
        };
        Ok((draft, columns))
    }

    fn by_columns(&self, grid: &Grid) -> Result<(Draft, ColumnUse)> {
        let (draft, columns) = questions::draft_of(grid, self.choices, self.template.as_ref())?;
        let roles = columns.roles().into_iter();

        let columns = ColumnUse {
            roles: roles.map(|(role, own)| (role, titles(grid, own))).collect(),
            left_out: titles(grid, columns.left_out(grid)),
        };
        Ok((draft, columns))
    }

    pub fn draft(
        &self,
        grid: Grid,
        recipe: Option<&Recipe>,
        has_answers: bool,
    ) -> Result<(Draft, ColumnUse)> {
        ensure!(
            !grid.rows.is_empty(),
            "{} has a header but no rows",
            grid.name
        );

        let (draft, columns) = match recipe {
            Some(recipe) => self.by_recipe(recipe, grid, has_answers)?,
            None => self.by_columns(&grid)?,
        };
        draft.refuse_repeated_ids()?;
        Ok((draft, columns))
    }
}
