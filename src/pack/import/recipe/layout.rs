//! One of the forms in which a benchmark is published, and how a file is known to have it.

use anyhow::{Context, Result};
use regex::Regex;

use super::case::CaseRecipe;
use super::formula::{Formula, Scope};
use crate::input::Table;
use crate::input::grid::{Grid, Origin, Row, column_key};
use crate::pack::import::draft::CaseDraft;
use crate::record::JsonObject;

/// These first rows decide whether a file has a layout.
const ROWS_TO_RECOGNIZE: usize = 20;

pub struct Layout {
    columns: Vec<String>,
    /// They are empty where the file lacks them.
    optional: Vec<String>,
    /// A file with any further column is not recognized.
    nothing_else: bool,
    /// The names of files that have `columns` in their order, and no header.
    headerless_files: Option<Regex>,
    when: Option<Formula>,
    /// The folder, beside the file, in which a file of the same name has the answers.
    pub answers: Option<String>,
    case: CaseRecipe,
}

fn keys(names: Vec<String>) -> Result<Vec<String>> {
    Ok(names.iter().map(|name| column_key(name)).collect())
}

impl Layout {
    pub(super) fn read(mut table: Table, common: &CaseRecipe) -> Result<Layout> {
        let own = table.table("case")?.map(CaseRecipe::read).transpose()?;
        let layout = Layout {
            columns: table.need_with("columns", keys)?,
            optional: table.take_with("optional", keys)?.unwrap_or_default(),
            nothing_else: table.take("nothing_else")?.unwrap_or(false),
            headerless_files: table.take_with("headerless_files", |pattern: String| {
                Ok(Regex::new(&pattern)?)
            })?,
            when: Formula::take(&mut table, "when")?,
            answers: table.take("answers")?,
            case: own.unwrap_or_default().over(common),
        };
        table.finish()?;

        match layout.case.lack() {
            Some(lack) => Err(table.error(lack)),
            None => Ok(layout),
        }
    }

    /// The header that a file of this name and width would have, if it is one that is published with none.
    pub fn header_for(&self, file: &str, width: usize) -> Option<&[String]> {
        let is_named = self.headerless_files.as_ref()?.is_match(file);
        (is_named && width == self.columns.len()).then_some(&self.columns)
    }

    pub fn has_columns_among(&self, keys: &[String]) -> bool {
        self.columns.iter().all(|key| keys.contains(key))
    }

    /// A column that it needs and the file does not have.
    pub(super) fn lacks(&self, grid: &Grid) -> Option<&str> {
        let missing = self.columns.iter().find(|key| grid.column(key).is_none());
        missing.map(String::as_str)
    }

    fn names(&self, key: &String) -> bool {
        self.columns.contains(key) || self.optional.contains(key)
    }

    fn values(&self, grid: &Grid, row: &Row) -> JsonObject {
        let mut values = JsonObject::new();
        values.insert("file".to_owned(), grid.name.as_str().into());
        values.extend(self.optional.iter().map(|key| (key.clone(), "".into())));

        for column in 0..grid.header.len() {
            let cell = row.cell(column);
            let structure = (cell.origin == Origin::Structure).then(|| cell.structure());
            let value = structure
                .flatten()
                .unwrap_or_else(|| row.text(column).into());
            values.insert(grid.key(column), value);
        }
        values
    }

    pub fn recognizes(&self, grid: &Grid) -> bool {
        let mut keys = (0..grid.header.len()).map(|column| grid.key(column));
        let has_its_columns = self.lacks(grid).is_none()
            && (!self.nothing_else || keys.all(|key| key.is_empty() || self.names(&key)));
        let has_its_header = self.headerless_files.is_none()
            || self.header_for(&grid.name, grid.header.len()).is_some();

        let holds = |row: &Row| {
            let scope = Scope::of(&self.values(grid, row));
            let mut conditions = self.when.iter();
            conditions.all(|when| when.holds(&scope).unwrap_or(false))
        };
        has_its_columns && has_its_header && grid.rows.iter().take(ROWS_TO_RECOGNIZE).all(holds)
    }

    /// Whether its cases are made from this column.
    pub fn uses(&self, grid: &Grid, column: usize) -> bool {
        let key = grid.key(column);
        self.case.uses(&key) || (self.case.is_program() && self.names(&key))
    }

    /// None for a row that the recipe skips.
    pub(super) fn case(&self, grid: &Grid, row: &Row) -> Result<Option<CaseDraft>> {
        let case = self.case.draft(self.values(grid, row));
        let Some(mut case) = case.with_context(|| row.place.clone())? else {
            return Ok(None);
        };

        case.place = row.place.clone();
        if self.case.is_program() {
            let program = crate::pack::import::programs::Layout::of(grid);
            program
                .context("`program` needs the columns of HumanEval or of MBPP")?
                .fill(grid, row, &mut case)?;
        }
        Ok(Some(case))
    }
}
