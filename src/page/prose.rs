//! A paragraph's text, with its few styles.

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Style {
    Plain,
    Strong,
    /// A command or a flag of dyno's own.
    Code,
}

#[derive(Serialize)]
pub struct Span {
    pub style: Style,
    pub text: String,
}

#[derive(Default, Serialize)]
pub struct Prose(Vec<Span>);

impl Prose {
    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    /// Begins with words that stand out.
    pub fn strong(text: impl Into<String>) -> Prose {
        Prose::default().with(Style::Strong, text.into())
    }

    pub fn plain(self, text: impl Into<String>) -> Prose {
        self.with(Style::Plain, text.into())
    }

    pub fn code(self, text: &'static str) -> Prose {
        self.with(Style::Code, text.to_owned())
    }

    /// Adds plain text, after a space if there is anything before it.
    pub fn sentence(self, text: impl Into<String>) -> Prose {
        if self.0.is_empty() {
            self.plain(text)
        } else {
            self.plain(" ").plain(text)
        }
    }

    fn with(mut self, style: Style, text: String) -> Prose {
        match self.0.last_mut() {
            Some(last) if last.style == style => last.text += &text,
            _ => self.0.push(Span { style, text }),
        }
        self
    }
}

impl<T: Into<String>> From<T> for Prose {
    fn from(text: T) -> Prose {
        Prose::default().plain(text)
    }
}
