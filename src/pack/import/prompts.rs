//! From a row to all of its case but the checks.

use anyhow::{Context, Result, ensure};

use super::chat::{self, Chat};
use super::columns::Columns;
use super::draft::CaseDraft;
use super::numbers::Notation;
use super::options::Offer;
use super::template::Template;
use crate::input::grid::{Grid, Row};
use crate::pack::Speaker;
use crate::text::join;

pub struct Prompts<'a> {
    pub grid: &'a Grid,
    pub columns: &'a Columns,
    pub template: Option<&'a Template>,
    /// From `--system`. A case's own system message would replace the pack's, so this goes before it.
    pub system: Option<&'a str>,
}

impl Prompts<'_> {
    fn text(&self, row: &Row, column: Option<usize>) -> Option<String> {
        Some(row.text(column?).to_owned()).filter(|text| !text.is_empty())
    }

    fn chat(&self, row: &Row, column: Option<usize>) -> Result<Chat> {
        match column.filter(|&column| !row.text(column).is_empty()) {
            Some(column) => chat::read(row.cell(column))
                .with_context(|| format!("{}: {}", row.place, self.grid.title(column))),
            None => Ok(Chat::default()),
        }
    }

    fn joined_columns(&self, row: &Row) -> String {
        let part = |&column: &usize| {
            let text = self.text(row, Some(column))?;
            if self.columns.titles.contains(&column) {
                return Some(format!("{}: {text}", self.grid.header[column]));
            }

            // Passages that were retrieved for a question come as a list.
            let is_context = Some(&column) != self.columns.prompt.last();
            let list = is_context.then(|| row.cell(column).structure()).flatten();
            let passages = list.and_then(|list| serde_json::from_value::<Vec<String>>(list).ok());
            Some(passages.map_or(text, |passages| passages.join("\n\n")))
        };
        join(self.columns.prompt.iter().filter_map(part), "\n\n")
    }

    fn prompt(&self, row: &Row) -> Result<String> {
        let columns = &self.columns.prompt;

        // An instruction may need no input, but a context is nothing without its question.
        let may_lack_main = self.template.is_some()
            || columns
                .iter()
                .any(|&own| self.grid.key(own).starts_with("instruction"));
        let is_all_empty = columns.iter().all(|&column| row.text(column).is_empty());
        if let Some(&main) = columns.last().filter(|_| is_all_empty || !may_lack_main) {
            self.grid.need(row, main)?;
        }

        match self.template {
            Some(template) => template.render(self.grid, row),
            None => Ok(self.joined_columns(row)),
        }
    }

    fn weight(&self, row: &Row) -> Result<Option<f64>> {
        let Some(column) = self
            .columns
            .weight
            .filter(|&column| !row.text(column).is_empty())
        else {
            return Ok(None);
        };

        let number = Notation::unknown(self.grid)
            .read(row.cell(column))
            .ok()
            .flatten();
        let weight = number
            .map(|own| own.value.real())
            .filter(|&weight| weight > 0.0);
        let weight = weight.with_context(|| {
            format!(
                "{}: the weight `{}` is not a number above 0",
                row.place,
                row.text(column)
            )
        })?;
        Ok(Some(weight))
    }

    /// With its id, tier, split and weight, and nothing else.
    pub fn bare_case(&self, row: &Row) -> Result<CaseDraft> {
        let split = self.text(row, self.columns.split).map(|split| {
            split.parse().ok().with_context(|| {
                format!(
                    "{}: the split `{split}` is not train or test; change it, or rename the column",
                    row.place
                )
            })
        });

        Ok(CaseDraft {
            place: row.place.clone(),
            source_id: self.text(row, self.columns.id),
            tier: self.text(row, self.columns.tier),
            split: split.transpose()?,
            weight: self.weight(row)?,
            ..CaseDraft::default()
        })
    }

    /// The case, and what the assistant said last, if the row is a chat that ends so.
    pub fn case(&self, row: &Row, offer: Option<&Offer>) -> Result<(CaseDraft, Option<String>)> {
        let history = self.chat(row, self.columns.history)?;
        let mut chat = self.chat(row, self.columns.chat)?;

        // A log may end with thanks from the user.
        if self.columns.expected.is_empty() {
            while chat.take_last(Speaker::User).is_some() {}
        }
        let last_answer = chat.take_last(Speaker::Assistant);

        let prompt = match self.columns.chat {
            Some(_) => chat.take_last(Speaker::User).unwrap_or_default(),
            None => self.prompt(row)?,
        };
        ensure!(
            !prompt.trim().is_empty(),
            "{}: this row has no message from the user that an answer follows; mend it, or delete it",
            row.place
        );

        let own_system = [
            self.text(row, self.columns.system),
            history.system,
            chat.system,
        ];
        let own_system = Vec::from_iter(
            own_system
                .into_iter()
                .flatten()
                .filter(|text| !text.is_empty()),
        );
        let system = self
            .system
            .into_iter()
            .chain(own_system.iter().map(String::as_str));

        let case = CaseDraft {
            system: (!own_system.is_empty()).then(|| join(system, "\n\n")),
            turns: [history.turns, chat.turns].concat(),
            prompt: join(
                [prompt.trim().to_owned()]
                    .into_iter()
                    .chain(offer.map(Offer::lettered)),
                "\n\n",
            ),
            ..self.bare_case(row)?
        };
        Ok((case, last_answer))
    }
}
