//! The table of models by back ends.

use std::collections::BTreeSet;

use crate::jobs::speed::Timing;
use crate::page::{Field, Page, Row};
use crate::summary::backends::{Backends, Line};
use crate::text;

pub(super) fn rate(timing: &Timing) -> Field {
    let dagger = if timing.overridden.is_empty() {
        ""
    } else {
        " †"
    };

    timing
        .rate_field()
        .followed_by(dagger)
        .followed_by(timing.marks())
}

fn row(line: &Line) -> Row {
    let start = Row::new()
        .left("model", &line.model)
        .right("test", line.test.to_string());
    line.timings.iter().fold(start, |row, (backend, timing)| {
        row.right(backend, rate(timing))
    })
}

pub(super) fn notes(backends: &Backends) -> BTreeSet<String> {
    let mut notes = BTreeSet::new();
    for timing in backends.lines.iter().flat_map(|line| line.timings.values()) {
        notes.extend(timing.footnote());
        notes.extend(timing.doubts.iter().map(|doubt| doubt.explain()));
    }

    if backends.has_repeats {
        notes.insert(
            "Where a test was repeated, the newest result is shown, unless only it was contended."
                .to_owned(),
        );
    }

    for (what, values) in [
        ("llama.cpp versions", &backends.llama_cpp_versions),
        ("CPU features", &backends.cpu_features),
    ] {
        if values.len() > 1 {
            notes.insert(format!(
                "Not like for like: the builds differ in their {what} ({}).",
                text::join(values, "; ")
            ));
        }
    }

    notes
}

pub fn add(page: &mut Page, backends: &Backends) {
    page.heading(2, "Tokens a second, by back end");
    page.table(backends.lines.iter().map(row));
    page.list(notes(backends));
}
