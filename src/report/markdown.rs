//! Markdown that reads as well in a terminal, and in which outside text stays text.

use unicode_width::UnicodeWidthStr;

use crate::stats::Estimate;
use crate::text::printable;

/// Outside text on one line, unable to open a link, a tag or a table cell.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let text = printable(&text.replace(['\n', '\t'], " "));
    for (at, c) in text.char_indices() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '\\' | '|' | '[' | ']' | '*' => escaped.extend(['\\', c]),
            '&' if text[at + 1..].starts_with(|next: char| next.is_ascii_alphabetic() || next == '#') => {
                escaped.push_str("&amp;")
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A figure, or `n/a` for one that was not measured.
pub fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("n/a".to_owned(), |value| format!("{value:.decimals$}"))
}

/// A rate with its 95% interval.
pub fn interval(rate: Option<Estimate>) -> String {
    rate.map_or("n/a".to_owned(), |rate| {
        format!("{:.0}% ({:.0}–{:.0})", rate.value * 100.0, rate.low * 100.0, rate.high * 100.0)
    })
}

/// A difference of rates with its 95% interval.
pub fn points(gain: Estimate) -> String {
    format!("{:+.0} points ({:+.0} to {:+.0})", gain.value * 100.0, gain.low * 100.0, gain.high * 100.0)
}

/// A row: each cell under its column's name. A name that starts with `>` is aligned to the right.
pub type Row = Vec<(String, String)>;

/// Builds a [`Row`] from `name => value` pairs.
macro_rules! row {
    ($($name:expr => $value:expr),* $(,)?) => { vec![$(($name.to_string(), $value.to_string())),*] };
}
pub(crate) use row;

enum Block {
    Text(String),
    Image { file: String, about: String, svg: String },
}

#[derive(Default)]
pub struct Page(Vec<Block>);

impl Page {
    pub fn heading(&mut self, level: usize, text: &str) {
        self.paragraph(format!("{} {}", "#".repeat(level), escape(text)));
    }

    /// Markdown as it stands: outside text in it must have been escaped.
    pub fn paragraph(&mut self, markdown: impl Into<String>) {
        self.0.push(Block::Text(markdown.into()));
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let lines = crate::text::join(items.into_iter().map(|item| format!("- {}", escape(&item))), "\n");
        self.0.extend((!lines.is_empty()).then_some(Block::Text(lines)));
    }

    pub fn code(&mut self, language: &str, text: &str) {
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(3.max(longest + 1));
        self.paragraph(format!("{fence}{language}\n{}\n{fence}", printable(text.trim_end())));
    }

    /// Columns that are empty throughout are left out.
    pub fn table(&mut self, rows: impl IntoIterator<Item = Row>) {
        let rows: Vec<Row> = rows.into_iter().collect();
        let mut names: Vec<&str> = Vec::new();
        for (name, _) in rows.iter().flatten() {
            names.extend((!names.contains(&name.as_str())).then_some(name.as_str()));
        }
        let mut lines = vec![String::from("|"); rows.len() + 2];
        for name in names {
            let cells: Vec<String> = rows
                .iter()
                .map(|row| row.iter().find(|(other, _)| other == name).map_or(String::new(), |(_, cell)| escape(cell)))
                .collect();
            if cells.iter().all(String::is_empty) {
                continue;
            }
            let (right, title) = (name.starts_with('>'), escape(name.trim_start_matches('>')));
            let width = cells.iter().chain([&title]).map(|cell| cell.width()).max().unwrap_or(0).max(3);
            let rule = format!("{}{}", "-".repeat(width - 1), if right { ':' } else { '-' });
            for (line, cell) in lines.iter_mut().zip([title, rule].into_iter().chain(cells)) {
                let padding = " ".repeat(width - cell.width());
                *line += &if right { format!(" {padding}{cell} |") } else { format!(" {cell}{padding} |") };
            }
        }
        self.0.extend((!rows.is_empty()).then(|| Block::Text(lines.join("\n"))));
    }

    pub fn image(&mut self, stem: &str, about: &str, svg: String) {
        let file = format!("{stem}-{}.svg", self.images().filter(|(file, _)| file.starts_with(stem)).count() + 1);
        self.0.push(Block::Image { file, about: escape(about), svg });
    }

    /// Each picture's file name and contents.
    pub fn images(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|block| {
            if let Block::Image { file, svg, .. } = block { Some((file.as_str(), svg.as_str())) } else { None }
        })
    }

    /// Pictures are linked only where their files will lie beside the text.
    pub fn render(&self, with_images: bool) -> String {
        let blocks = self.0.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.clone()),
            Block::Image { file, about, .. } => with_images.then(|| format!("![{about}]({file})")),
        });
        crate::text::join(blocks, "\n\n") + "\n"
    }
}
