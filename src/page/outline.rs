//! A report in chapters, for a format that can fold its details away.

use super::Page;

pub struct Outline {
    pub title: String,
    /// The finding, before any heading.
    pub opening: Page,
    pub chapters: Vec<Chapter>,
    /// It comes after the replies.
    pub appendix: Chapter,
}

pub struct Chapter {
    /// A word or two, for the contents and for its link.
    pub name: &'static str,
    pub question: &'static str,
    pub lead: Page,
    pub folds: Vec<Fold>,
}

impl Chapter {
    pub fn new(name: &'static str, question: &'static str) -> Chapter {
        Chapter {
            name,
            question,
            lead: Page::default(),
            folds: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lead.is_empty() && self.folds.is_empty()
    }
}

/// Until it is opened, it shows only its title and its findings.
pub struct Fold {
    pub title: String,
    pub page: Page,
}
