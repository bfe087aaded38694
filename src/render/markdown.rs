//! Markdown that reads as well in a terminal, and in which outside text stays text.

use std::collections::HashMap;

use unicode_width::UnicodeWidthStr;

use super::svg;
use crate::page::{Block, Chart, Page, Prose, Style, Table};
use crate::text::{join, printable};

/// Whether a character could be markup between these texts, in GitHub's Markdown.
fn is_live(before: &str, c: char, after: &str) -> bool {
    match c {
        '\\' | '|' | '[' | ']' | '*' | '`' | '$' => true,
        // Inside a word, as in Q4_K_M, it is no emphasis.
        '_' => {
            !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric))
        }
        '~' => !(after.starts_with('/') && (before.is_empty() || before.ends_with(' '))),
        '.' => before
            .get(before.len().saturating_sub(3)..)
            .is_some_and(|end| end.eq_ignore_ascii_case("www")),
        ':' => after.starts_with("//"),
        '#' | '>' => before.trim().is_empty() && after.starts_with([' ', '#']),
        _ => false,
    }
}

/// Whether a `<` before this text can open neither a tag nor a link to an email address.
fn is_comparison(after: &str) -> bool {
    after.starts_with(['=', ' ']) && !after.contains('@')
}

/// Text on one line, unable to open emphasis, code, a link, a tag or a table's field.
fn escape(text: &str) -> String {
    let text = printable(&text.replace(['\n', '\t'], " "));

    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let after = &text[at + c.len_utf8()..];
        match c {
            '<' if !is_comparison(after) => escaped.push_str("&lt;"),
            '&' if after.starts_with(|next: char| next.is_ascii_alphabetic() || next == '#') => {
                escaped.push_str("&amp;")
            }
            _ if is_live(&text[..at], c, after) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn paragraph(prose: &Prose) -> String {
    let spans = prose.spans().iter().map(|span| match span.style {
        Style::Plain => escape(&span.text),
        Style::Strong => format!("**{}**", escape(&span.text)),
        Style::Code => format!("`{}`", span.text),
    });
    spans.collect()
}

/// The fence is longer than any run of backticks in the text.
fn code(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}{language}\n{}\n{fence}", printable(text))
}

fn table(table: &Table) -> String {
    let mut lines = vec![String::from("|"); table.rows.len() + 2];

    for (index, column) in table.columns.iter().enumerate() {
        let mut texts = vec![escape(&column.title)];
        texts.extend(
            table
                .rows
                .iter()
                .map(|row| escape(&row.fields[index].to_string())),
        );

        let width = texts.iter().map(|text| text.width()).fold(3, usize::max);
        texts.insert(
            1,
            "-".repeat(width - 1) + if column.is_right { ":" } else { "-" },
        );

        for (line, text) in lines.iter_mut().zip(texts) {
            let padding = " ".repeat(width - text.width());
            *line += &if column.is_right {
                format!(" {padding}{text} |")
            } else {
                format!(" {text}{padding} |")
            };
        }
    }

    lines.join("\n")
}

/// `link` gives what stands for a chart, if anything does.
fn write(page: &Page, mut link: impl FnMut(&Chart) -> Option<String>) -> String {
    let blocks = page.blocks().iter().filter_map(|block| match block {
        Block::Heading { level, text } => Some(format!("{} {}", "#".repeat(*level), escape(text))),
        Block::Paragraph { prose } => Some(paragraph(prose)),
        Block::Caption { text } => Some(escape(text)),
        Block::List { items } => Some(join(
            items.iter().map(|item| format!("- {}", escape(item))),
            "\n",
        )),
        Block::Code { language, text } => Some(code(language, text)),
        Block::Table(own) => Some(table(own)),
        Block::Chart(chart) => link(chart),
    });

    join(blocks, "\n\n") + "\n"
}

/// The page without its charts.
pub fn text(page: &Page) -> String {
    write(page, |_| None)
}

pub struct Illustrated {
    pub text: String,
    /// The name and the contents of each file that must lie beside the text.
    pub charts: Vec<(String, String)>,
}

pub fn with_charts(page: &Page) -> Illustrated {
    let mut numbers: HashMap<&str, u32> = HashMap::new();
    let mut charts = Vec::new();

    let text = write(page, |chart| {
        let number = numbers.entry(chart.stem).or_default();
        *number += 1;

        let file = format!("{}-{number}.svg", chart.stem);
        let link = format!("![{}]({file})", escape(&chart.title));
        charts.push((file, svg::draw(chart, svg::WIDE)));
        Some(link)
    });
    Illustrated { text, charts }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::page::{Field, Row};

    #[test]
    fn no_markup_stays_live_and_plain_names_stay_readable() {
        assert_eq!(
            escape("__x__ ~~x~~ `x` _x_ $x$"),
            r"\_\_x\_\_ \~\~x\~\~ \`x\` \_x\_ \$x\$"
        );
        assert_eq!(
            escape("WWW.a.example or https://a.example"),
            r"WWW\.a.example or https\://a.example"
        );
        assert_eq!(
            escape("m-Q4_K_M.gguf in ~/models, tg>=20"),
            "m-Q4_K_M.gguf in ~/models, tg>=20"
        );
    }

    #[test]
    fn a_table_is_aligned_and_has_no_empty_column() {
        let mut page = Page::default();
        page.table([
            Row::new().left("model", "a|b").left("note", ""),
            Row::new()
                .left("model", "模型")
                .right("cases", Field::count(7)),
        ]);

        let lines = [
            "| model | cases |",
            "| ----- | ----: |",
            r"| a\|b  |       |",
            "| 模型  |     7 |",
            "",
        ];
        assert_eq!(text(&page), lines.join("\n"));
    }
}
