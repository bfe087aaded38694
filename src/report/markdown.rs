//! Markdown that reads as well in a terminal, and in which outside text stays text.

use unicode_width::UnicodeWidthStr;

use crate::stats::Estimate;
use crate::text::printable;

/// Whether a character could be markup between these texts, in GitHub's Markdown.
fn is_live(before: &str, c: char, after: &str) -> bool {
    match c {
        '\\' | '|' | '[' | ']' | '*' | '`' | '$' => true,
        // Inside a word, as in Q4_K_M, it is no emphasis.
        '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
        '~' => !(after.starts_with('/') && (before.is_empty() || before.ends_with(' '))),
        '.' => before.get(before.len().saturating_sub(3)..).is_some_and(|end| end.eq_ignore_ascii_case("www")),
        ':' => after.starts_with("//"),
        '#' | '>' => before.trim().is_empty() && after.starts_with([' ', '#']),
        _ => false,
    }
}

/// Outside text on one line, unable to open emphasis, code, a link, a tag or a table cell.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    let text = printable(&text.replace(['\n', '\t'], " "));
    for (at, c) in text.char_indices() {
        let after = &text[at + c.len_utf8()..];
        match c {
            '<' => escaped.push_str("&lt;"),
            '&' if after.starts_with(|next: char| next.is_ascii_alphabetic() || next == '#') => {
                escaped.push_str("&amp;")
            }
            _ if is_live(&text[..at], c, after) => escaped.extend(['\\', c]),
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

pub struct Column {
    pub title: String,
    pub right: bool,
    pub cells: Vec<String>,
}

/// Only `Text` holds Markdown. The rest hold text as it stands.
pub enum Block {
    Heading(usize, String),
    Text(String),
    /// Small print.
    Caption(String),
    List(Vec<String>),
    Code(String, String),
    Table(Vec<Column>),
    Image {
        file: String,
        about: String,
        svg: String,
    },
}

#[derive(Default)]
pub struct Page(Vec<Block>);

fn table(columns: &[Column]) -> String {
    let mut lines = vec![String::from("|"); columns.first().map_or(0, |column| column.cells.len()) + 2];
    for Column { title, right, cells } in columns {
        let (title, cells): (_, Vec<String>) = (escape(title), cells.iter().map(|cell| escape(cell)).collect());
        let width = cells.iter().chain([&title]).map(|cell| cell.width()).max().unwrap_or(0).max(3);
        let rule = format!("{}{}", "-".repeat(width - 1), if *right { ':' } else { '-' });
        for (line, cell) in lines.iter_mut().zip([title, rule].into_iter().chain(cells)) {
            let padding = " ".repeat(width - cell.width());
            *line += &if *right { format!(" {padding}{cell} |") } else { format!(" {cell}{padding} |") };
        }
    }
    lines.join("\n")
}

impl Page {
    pub fn blocks(&self) -> &[Block] {
        &self.0
    }

    pub fn heading(&mut self, level: usize, text: &str) {
        self.0.push(Block::Heading(level, text.to_owned()));
    }

    /// Markdown as it stands: outside text in it must have been escaped.
    pub fn paragraph(&mut self, markdown: impl Into<String>) {
        self.0.push(Block::Text(markdown.into()));
    }

    pub fn caption(&mut self, text: String) {
        self.0.push(Block::Caption(text));
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        self.0.extend(Some(items.into_iter().collect::<Vec<_>>()).filter(|items| !items.is_empty()).map(Block::List));
    }

    pub fn code(&mut self, language: &str, text: &str) {
        self.0.push(Block::Code(language.to_owned(), text.trim_end().to_owned()));
    }

    /// Columns that are empty throughout are left out.
    pub fn table(&mut self, rows: impl IntoIterator<Item = Row>) {
        let rows: Vec<Row> = rows.into_iter().collect();
        let names: indexmap::IndexSet<&str> = rows.iter().flatten().map(|(name, _)| name.as_str()).collect();
        let column = |name: &str| {
            let cell =
                |row: &Row| row.iter().find(|(other, _)| other == name).map_or(String::new(), |(_, cell)| cell.clone());
            Column {
                title: name.trim_start_matches('>').to_owned(),
                right: name.starts_with('>'),
                cells: rows.iter().map(cell).collect(),
            }
        };
        let columns = names.into_iter().map(column).filter(|column| column.cells.iter().any(|cell| !cell.is_empty()));
        self.0.extend((!rows.is_empty()).then(|| Block::Table(columns.collect())));
    }

    pub fn image(&mut self, stem: &str, about: &str, svg: String) {
        let file = format!("{stem}-{}.svg", self.images().filter(|(file, _)| file.starts_with(stem)).count() + 1);
        self.0.push(Block::Image { file, about: about.to_owned(), svg });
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
            Block::Heading(level, text) => Some(format!("{} {}", "#".repeat(*level), escape(text))),
            Block::Text(text) => Some(text.clone()),
            Block::Caption(text) => Some(escape(text)),
            Block::List(items) => Some(crate::text::join(items.iter().map(|item| format!("- {}", escape(item))), "\n")),
            Block::Code(language, text) => {
                let fence = "`".repeat(3.max(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1));
                Some(format!("{fence}{language}\n{}\n{fence}", printable(text)))
            }
            Block::Table(columns) => Some(table(columns)),
            Block::Image { file, about, .. } => with_images.then(|| format!("![{}]({file})", escape(about))),
        });
        crate::text::join(blocks, "\n\n") + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_markup_stays_live_and_plain_names_stay_readable() {
        assert_eq!(escape("__x__ ~~x~~ `x` _x_ $x$"), r"\_\_x\_\_ \~\~x\~\~ \`x\` \_x\_ \$x\$");
        assert_eq!(escape("WWW.a.example or https://a.example"), r"WWW\.a.example or https\://a.example");
        assert_eq!(escape("m-Q4_K_M.gguf in ~/models, tg>=20"), "m-Q4_K_M.gguf in ~/models, tg>=20");
    }
}
