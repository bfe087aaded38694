//! The page of `dyno diff`.

use crate::page::{Page, Row};
use crate::summary::diff::{Diff, SettingChange};
use crate::text;

fn row(change: &SettingChange) -> Row {
    let shown = |value: &Option<String>| {
        value
            .as_ref()
            .map_or("not set".to_owned(), |value| text::excerpt(value, 64))
    };
    Row::new()
        .left("setting", &change.name)
        .left("before", shown(&change.before))
        .left("after", shown(&change.after))
}

pub fn page(diff: Diff) -> Page {
    let mut page = Page::default();
    for comparison in diff.comparisons {
        page.append(comparison.page);
    }

    page.list(
        diff.new_models
            .iter()
            .map(|name| format!("{name} is in the second run only.")),
    );

    page.heading(2, "Settings and hashes that differ");
    page.table(diff.settings.iter().map(row));
    if diff.settings.is_empty() {
        page.paragraph("None.");
    }
    page
}
