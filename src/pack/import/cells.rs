//! Refuses cells that do not hold what their writer meant.

use anyhow::{Result, bail, ensure};

use super::columns::Columns;
use super::names;
use crate::input::grid::Grid;
use crate::text::{excerpt, pattern};

fn refuse_damaged(grid: &Grid, columns: &Columns) -> Result<()> {
    let used = Vec::from_iter(columns.roles().into_iter().flat_map(|(_, columns)| columns));
    for row in &grid.rows {
        if let Some(&column) = used.iter().find(|&&column| row.text(column).contains('\0')) {
            bail!(
                "{}: {} has a zero byte, which a pack cannot hold; delete it",
                row.place,
                grid.title(column)
            );
        }
        if let Some(&column) = used
            .iter()
            .find(|&&column| row.cell(column).has_lost_digits())
        {
            bail!(
                "{}: {} is `{}`, of which a spreadsheet has dropped digits; format the column as text and enter it \
                 again, or write it with a small e if it is meant so",
                row.place,
                grid.title(column),
                excerpt(row.text(column), 40)
            );
        }
    }
    Ok(())
}

fn refuse_missing_answers(grid: &Grid, columns: &Columns) -> Result<()> {
    let error = pattern!(r"^#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)$|^NaN$");
    let no_answers = pattern!(r#""text"\s*:\s*\[\s*\]"#);
    let verdict = columns
        .left_out(grid)
        .into_iter()
        .find(|&column| names::VERDICT.contains(&grid.key(column).as_str()));

    for row in &grid.rows {
        for &column in &columns.expected {
            let text = row.text(column);
            let is_empty_list = no_answers.is_match(text)
                || (text == "[]" && names::ALTERNATIVES.contains(&grid.key(column).as_str()));
            ensure!(
                !error.is_match(text) && !is_empty_list,
                "{}: {} is `{}`, which is no answer; fill it in, or delete the row",
                row.place,
                grid.title(column),
                excerpt(text, 40)
            );
        }

        if let Some(column) =
            verdict.filter(|&column| pattern!(r"(?i)^(?:false|no|0)$").is_match(row.text(column)))
        {
            bail!(
                "{}: {} says that this row's answer is wrong; mend it, delete the row, or rename that column",
                row.place,
                grid.title(column)
            );
        }
    }
    Ok(())
}

pub fn refuse_unusable(grid: &Grid, columns: &Columns) -> Result<()> {
    refuse_damaged(grid, columns)?;
    refuse_missing_answers(grid, columns)
}
