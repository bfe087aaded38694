//! A page, and the blocks that it is made of.

use serde::Serialize;

use super::{Chart, Prose, Row, Style, Table};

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

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take_charts(&mut self) -> Vec<Chart> {
        let mut charts = Vec::new();
        for block in std::mem::take(&mut self.0) {
            match block {
                Block::Chart(chart) => charts.push(chart),
                other => self.0.push(other),
            }
        }
        charts
    }

    /// Each heading with what follows it. Whatever comes before the first stands under `untitled`.
    pub fn into_sections(self, untitled: &str) -> Vec<(String, Page)> {
        let mut sections: Vec<(String, Page)> = Vec::new();
        for block in self.0 {
            match (block, sections.last_mut()) {
                (Block::Heading { text, .. }, _) => sections.push((text, Page::default())),
                (other, Some((_, page))) => page.0.push(other),
                (other, None) => sections.push((untitled.to_owned(), Page(vec![other]))),
            }
        }
        sections
    }

    /// The paragraphs that begin with words that stand out.
    pub fn findings(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|block| match block {
            Block::Paragraph { prose } if prose.spans().first()?.style == Style::Strong => Some(
                prose
                    .spans()
                    .iter()
                    .map(|span| span.text.as_str())
                    .collect(),
            ),
            _ => None,
        })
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
