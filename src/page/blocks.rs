//! A page, and the blocks that it is made of.

use serde::Serialize;

use super::{Chart, Prose, Row, Table};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Block {
    Heading {
        level: usize,
        text: String,
    },
    Paragraph {
        prose: Prose,
    },
    /// Small print.
    Caption {
        text: String,
    },
    List {
        items: Vec<String>,
    },
    Code {
        language: &'static str,
        text: String,
    },
    Table(Table),
    Chart(Chart),
}

/// An empty list or table is left out.
#[derive(Default)]
pub struct Page(Vec<Block>);

impl Page {
    pub fn blocks(&self) -> &[Block] {
        &self.0
    }

    pub fn append(&mut self, other: Page) {
        self.0.extend(other.0);
    }

    pub fn heading(&mut self, level: usize, text: impl Into<String>) {
        self.0.push(Block::Heading {
            level,
            text: text.into(),
        });
    }

    pub fn paragraph(&mut self, prose: impl Into<Prose>) {
        self.0.push(Block::Paragraph {
            prose: prose.into(),
        });
    }

    pub fn caption(&mut self, text: String) {
        self.0.push(Block::Caption { text });
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let items = Vec::from_iter(items);
        if !items.is_empty() {
            self.0.push(Block::List { items });
        }
    }

    pub fn code(&mut self, language: &'static str, text: &str) {
        self.0.push(Block::Code {
            language,
            text: text.trim_end().to_owned(),
        });
    }

    pub fn table(&mut self, rows: impl IntoIterator<Item = Row>) {
        let rows = Vec::from_iter(rows);
        if !rows.is_empty() {
            self.0.push(Block::Table(Table::of(rows)));
        }
    }

    pub fn chart(&mut self, chart: Chart) {
        self.0.push(Block::Chart(chart));
    }
}
