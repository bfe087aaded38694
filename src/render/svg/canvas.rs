//! A picture that grows downwards, and the text in it.

use unicode_width::UnicodeWidthChar;

use crate::render::markup::escape;

pub const MARGIN: f64 = 8.0;
pub const LINE_HEIGHT: f64 = 16.0;
/// How much wider a title is than plain text.
const TITLE_SCALE: f64 = 1.25;

#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// In pixels, at the size of plain text. The reader's font is unknown, so this goes by a wide one, DejaVu Sans.
pub fn text_width(text: &str) -> f64 {
    let of_char = |c: char| match c {
        'i' | 'j' | 'l' | 'I' | 'J' | ' ' | '.' | ',' | ':' | ';' | '\'' | '/' => 4.1,
        'f' | 'r' | 't' | '-' | '(' | ')' => 5.0,
        'm' | 'w' | 'M' | 'W' | '%' | '@' | '=' | '+' | '#' => 12.0,
        _ if c.width() == Some(2) => 15.0,
        _ if c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' => 7.7,
        _ => 9.5,
    };
    text.chars().map(of_char).sum()
}

/// Breaks after a space or a hyphen, and anywhere in a word that has neither.
pub fn wrap(text: &str, width: f64) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();

    for word in text.split_inclusive([' ', '-', '/']) {
        if !line.is_empty() && text_width(&line) + text_width(word.trim_end()) > width {
            lines.push(std::mem::take(&mut line));
        }
        for c in word.chars() {
            line.push(c);
            if c != ' ' && text_width(&line) > width {
                line.pop();
                lines.push(std::mem::replace(&mut line, c.to_string()));
            }
        }
    }

    lines.push(line);
    lines
}

pub struct Canvas {
    pub width: f64,
    /// Where the next thing goes.
    pub bottom: f64,
    body: String,
}

impl Canvas {
    pub fn titled(title: &str, width: f64) -> Canvas {
        let mut canvas = Canvas {
            width,
            bottom: MARGIN,
            body: String::new(),
        };
        for line in wrap(title, (width - 2.0 * MARGIN) / TITLE_SCALE) {
            canvas.bottom += LINE_HEIGHT + 1.0;
            canvas.text(
                MARGIN,
                canvas.bottom - 4.0,
                r#"font-size="13" font-weight="bold""#,
                &line,
            );
        }

        canvas.bottom += MARGIN;
        canvas
    }

    pub fn add(&mut self, element: &str) {
        self.body += element;
        self.body.push('\n');
    }

    pub fn text(&mut self, x: f64, baseline: f64, attributes: &str, words: &str) {
        self.add(&format!(
            r#"<text x="{x:.1}" y="{baseline:.1}" {attributes}>{}</text>"#,
            escape(words)
        ));
    }

    /// Adds lines of text at the bottom.
    pub fn paragraph(&mut self, left: f64, words: &str) {
        for line in wrap(words, self.width - left - MARGIN) {
            self.bottom += LINE_HEIGHT;
            self.text(left, self.bottom - 4.0, "", &line);
        }
    }

    pub fn finish(self) -> String {
        let Canvas {
            width,
            bottom,
            body,
        } = self;
        let height = bottom + MARGIN;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n\
             <rect class=\"paper\" width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
        )
    }
}

pub const CENTRED: &str = r#"text-anchor="middle""#;
pub const TO_THE_LEFT: &str = r#"text-anchor="end""#;
