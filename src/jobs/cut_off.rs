//! How far a score measures the limits, and not the model.

use serde::Serialize;

use crate::text;

/// A score says so when more than this share of its replies were cut off.
const WORTH_SAYING: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct CutOff {
    /// The share of the replies that a limit or a loop ended.
    pub replies: f64,
    /// The share of the prompts that did not fit.
    pub too_long: f64,
    /// A race ended before all the cases were asked.
    pub stopped_early: bool,
}

impl CutOff {
    /// None where there is nothing worth saying.
    pub fn words(self) -> Option<String> {
        let mut parts = Vec::new();
        for (share, what) in [(self.replies, "cut off"), (self.too_long, "too long")] {
            if share > WORTH_SAYING + 1e-9 {
                parts.push(format!("{} {what}", text::percent(share)));
            }
        }
        parts.extend(self.stopped_early.then(|| "stopped early".to_owned()));
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// A figure or a name, followed by those words.
    pub fn mark(self, text: impl ToString) -> String {
        text::join(std::iter::once(text.to_string()).chain(self.words()), ", ")
    }
}
