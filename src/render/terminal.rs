//! A page for a terminal: tables that fit its width, and a little colour.

use std::io::IsTerminal;

use console::Style as Look;
use unicode_width::UnicodeWidthStr;

use crate::page::{Block, Column, Page, Prose, Style, Table};
use crate::text::{join, printable};

const GAP: usize = 2;
/// A title of this width is never wrapped.
const SHORT_TITLE: usize = 6;
const LEAST_WIDTH: usize = 20;
/// Prose is hard to read in longer lines.
const WIDEST_PROSE: usize = 110;
/// To keep a table in one piece, a column of words is narrowed no further than this.
const NARROWEST_WORDS: usize = 16;

#[derive(Clone, Copy)]
pub struct Screen {
    width: usize,
    has_colour: bool,
}

fn one_line(text: &str) -> String {
    printable(&text.replace(['\n', '\t'], " "))
}

/// Lines break at spaces, so that a name or a flag stays whole wherever it can.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let options =
        textwrap::Options::new(width.max(2)).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options)
        .into_iter()
        .map(String::from)
        .collect()
}

/// What each column needs with no field wrapped. A long title may wrap between its words.
fn natural_widths(table: &Table) -> Vec<usize> {
    let width = |(index, column): (usize, &Column)| {
        let title = one_line(&column.title);
        let fields = table
            .rows
            .iter()
            .map(|row| one_line(&row.fields[index].to_string()).width());
        let least = title.width().clamp(2, SHORT_TITLE);
        fields
            .chain(title.split(' ').map(str::width))
            .fold(least, usize::max)
    };
    table.columns.iter().enumerate().map(width).collect()
}

fn total(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1)
}

impl Screen {
    /// None for a pipe or a file.
    pub fn of_stdout() -> Option<Screen> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let measured = console::Term::stdout()
            .size_checked()
            .map(|(_, columns)| usize::from(columns));
        let width = measured.or_else(|| variable("COLUMNS")?.parse().ok());

        std::io::stdout().is_terminal().then(|| Screen {
            width: width.unwrap_or(80).max(LEAST_WIDTH),
            has_colour: variable("NO_COLOR").is_none()
                && variable("TERM").is_some_and(|term| term != "dumb"),
        })
    }

    fn paint(self, look: Look, text: &str) -> String {
        look.force_styling(self.has_colour)
            .apply_to(text)
            .to_string()
    }

    fn prose(self, prose: &Prose) -> String {
        let look = |style| match style {
            Style::Plain => Look::new(),
            Style::Strong => Look::new().bold(),
            Style::Code => Look::new().cyan(),
        };
        let spans = prose
            .spans()
            .iter()
            .map(|span| self.paint(look(span.style), &one_line(&span.text)));
        wrap(&spans.collect::<String>(), self.width.min(WIDEST_PROSE)).join("\n")
    }

    fn styled_lines(self, look: Look, text: &str) -> String {
        let lines = wrap(&one_line(text), self.width.min(WIDEST_PROSE));
        join(
            lines.iter().map(|line| self.paint(look.clone(), line)),
            "\n",
        )
    }

    /// Narrows the widest columns of words, if that makes the table fit. Otherwise it will go in several bands.
    fn fitted_widths(self, table: &Table) -> Vec<usize> {
        let natural = natural_widths(table);
        let capped = |most: usize| {
            let cap = |(index, (&width, column)): (usize, (&usize, &Column))| match index {
                0 => width.min(most.max(self.width * 2 / 5)),
                _ if column.is_right => width,
                _ => width.min(most),
            };
            Vec::from_iter(natural.iter().zip(&table.columns).enumerate().map(cap))
        };

        let mut tried = (NARROWEST_WORDS..=self.width).rev().map(capped);
        let mut widths = tried
            .find(|widths| total(widths) <= self.width)
            .unwrap_or_else(|| capped(self.width / 2));

        // Titles get one line where there is room.
        let roomy = Vec::from_iter(
            widths
                .iter()
                .zip(&table.columns)
                .map(|(&width, own)| width.max(own.title.width())),
        );
        if total(&roomy) <= self.width {
            return roomy;
        }

        widths[0] = widths[0].min(self.width - GAP - 4);
        let beside_first = self.width - GAP - widths[0];
        widths
            .iter_mut()
            .skip(1)
            .for_each(|width| *width = beside_first.min(*width));
        widths
    }

    /// The columns that stand together. Each band begins with the first, which names the rows.
    fn bands(self, widths: &[usize]) -> Vec<Vec<usize>> {
        let mut bands = Vec::new();
        let mut band = vec![0];
        let mut used = widths[0];

        for (index, width) in widths.iter().enumerate().skip(1) {
            if used + GAP + width > self.width {
                bands.push(std::mem::replace(&mut band, vec![0]));
                used = widths[0];
            }
            band.push(index);
            used += GAP + width;
        }

        bands.push(band);
        bands
    }

    /// One row, on as many lines as its tallest field takes.
    fn row(
        self,
        table: &Table,
        widths: &[usize],
        band: &[usize],
        field: impl Fn(usize) -> (String, Look),
    ) -> String {
        let fields = Vec::from_iter(band.iter().map(|&index| {
            let (text, look) = field(index);
            (index, wrap(&one_line(&text), widths[index]), look)
        }));

        let line = |number: usize| {
            let parts = fields.iter().map(|(index, lines, look)| {
                let text = lines.get(number).map_or("", String::as_str);
                let padding = " ".repeat(widths[*index].saturating_sub(text.width()));
                let text = if text.is_empty() {
                    String::new()
                } else {
                    self.paint(look.clone(), text)
                };
                if table.columns[*index].is_right {
                    padding + &text
                } else {
                    text + &padding
                }
            });
            join(parts, &" ".repeat(GAP)).trim_end().to_owned()
        };

        let height = fields
            .iter()
            .map(|(_, lines, _)| lines.len())
            .max()
            .unwrap_or(0);
        join((0..height).map(line), "\n")
    }

    fn table(self, table: &Table) -> String {
        if table.columns.is_empty() {
            return String::new();
        }

        let widths = self.fitted_widths(table);
        let band = |band: Vec<usize>| {
            let mut lines = vec![
                self.row(table, &widths, &band, |index| {
                    (table.columns[index].title.clone(), Look::new().bold())
                }),
                self.row(table, &widths, &band, |index| {
                    ("─".repeat(widths[index]), Look::new().dim())
                }),
            ];

            lines.extend(table.rows.iter().map(|row| {
                self.row(table, &widths, &band, |index| {
                    let field = &row.fields[index];
                    (
                        field.to_string(),
                        if field.is_best {
                            Look::new().green().bold()
                        } else {
                            Look::new()
                        },
                    )
                })
            }));
            lines.join("\n")
        };
        join(self.bands(&widths).into_iter().map(band), "\n\n")
    }

    /// Charts are left out. Code is never wrapped, so that it can be copied.
    pub fn text(self, page: &Page) -> String {
        let item = |text: &String| {
            format!(
                "- {}",
                wrap(&one_line(text), self.width.min(WIDEST_PROSE) - 2).join("\n  ")
            )
        };

        let blocks = page.blocks().iter().filter_map(|block| match block {
            Block::Heading { text, .. } => Some(self.styled_lines(Look::new().cyan().bold(), text)),
            Block::Paragraph { prose } => Some(self.prose(prose)),
            Block::Caption { text } => Some(self.styled_lines(Look::new().dim(), text)),
            Block::List { items } => Some(join(items.iter().map(item), "\n")),
            Block::Code { text, .. } => Some(printable(text)),
            Block::Table(table) => Some(self.table(table)),
            Block::Chart(_) => None,
        });
        join(blocks, "\n\n") + "\n"
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::page::{Field, Row};

    fn two_models() -> Page {
        let row = |name: &str, rate| {
            Row::new()
                .left("model", name)
                .right("size", "17.28 GiB")
                .right("tg t/s", Field::decimal(rate, 1).highest_wins(true))
        };

        let mut page = Page::default();
        page.table([row("m-Q4_K_M", 80.0), row("m-Q8_0", 51.5)]);
        page
    }

    #[test]
    fn a_table_that_is_too_wide_goes_on_below_with_its_names() {
        let lines = [
            "model          size",
            "────────  ─────────",
            "m-Q4_K_M  17.28 GiB",
            "m-Q8_0    17.28 GiB",
            "",
        ];
        let text = Screen {
            width: 22,
            has_colour: false,
        }
        .text(&two_models());
        assert!(text.starts_with(&lines.join("\n")), "{text}");
        assert!(
            text.ends_with("m-Q4_K_M    80.0\nm-Q8_0      51.5\n"),
            "{text}"
        );
    }

    #[test]
    fn the_best_has_colour_only_where_colour_is_wanted() {
        let text = |has_colour| {
            Screen {
                width: 80,
                has_colour,
            }
            .text(&two_models())
        };
        assert!(text(true).contains("\x1b[32m\x1b[1m80.0"));
        assert_eq!(console::strip_ansi_codes(&text(true)), text(false));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 200, ..ProptestConfig::default() })]

        #[test]
        fn no_line_is_too_wide_and_no_letter_is_lost(
            width in LEAST_WIDTH..130,
            fields in proptest::collection::vec(("[a-z模 ]{1,70}", any::<bool>()), 1..14),
        ) {
            let mut row = Row::new().left("0", "0");
            for (number, (text, is_right)) in fields.iter().enumerate() {
                let title = (number + 1).to_string();
                row = if *is_right { row.right(title, text) } else { row.left(title, text) };
            }
            let mut page = Page::default();
            page.table([row]);

            let text = Screen { width, has_colour: false }.text(&page);
            let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).count();
            prop_assert!(text.lines().all(|line| line.width() <= width), "{}", text);
            prop_assert_eq!(letters(&text), fields.iter().map(|(text, _)| letters(text)).sum::<usize>());
        }
    }
}
