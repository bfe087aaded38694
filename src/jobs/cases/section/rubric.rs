//! The table of a pack's marks, and who gave them.

use super::fields::named_row;
use crate::jobs::cases::summary::{ConditionSummary, MarkedCase, NeedleCap, Overall, PackSummary};
use crate::page::{Field, Page, Prose, Row};
use crate::text::{self, tokens};

fn mark(mean: Option<f64>) -> Field {
    mean.map_or("pending".into(), |mean| {
        Field::figure(mean, text::trimmed(mean))
    })
}

fn cap_in_words(cap: NeedleCap) -> Option<String> {
    match cap {
        NeedleCap::NoSweep => Some("provisional: no needle sweep".to_owned()),
        NeedleCap::Clean => None,
        NeedleCap::Cliff { short, long } => Some(format!(
            "a cliff between {} and {}",
            tokens(short),
            tokens(long)
        )),
        NeedleCap::Hallucination { length } => {
            Some(format!("a hallucination at {}", tokens(length)))
        }
    }
}

fn case_row(summary: &ConditionSummary, case: &MarkedCase) -> Row {
    let marked = Field::count(case.marked_trials).followed_by(format_args!(" of {}", case.trials));
    let mut row = named_row(summary)
        .left("case", case.id)
        .right("trials marked", marked);
    for &(name, mean) in &case.criteria {
        row = row.right(name, mark(mean));
    }

    row = match case.overall {
        None => row,
        Some(Overall::Total { marks, most }) => row.right(format!("total of {most}"), mark(marks)),
        Some(Overall::Mean {
            mark: mean,
            fatal_faults,
        }) => row.right("overall", mark(mean)).left(
            "fatal faults",
            (fatal_faults > 0).then(|| Field::count(fatal_faults)),
        ),
    };

    match case.capped {
        Some((cap, mean)) => row.left(
            "with the needle cap",
            Field {
                detail: cap_in_words(cap),
                ..mark(mean)
            },
        ),
        None => row,
    }
}

pub fn add(page: &mut Page, pack: &PackSummary) {
    let mut rows = Vec::new();
    for summary in &pack.conditions {
        rows.extend(
            summary
                .marked_cases
                .iter()
                .map(|case| case_row(summary, case)),
        );
    }
    if !rows.is_empty() {
        page.paragraph("Marks from 1 to 5. A reply that fails before the rubric has no marks, and earns no points above.");
        page.table(rows);
    }

    if !pack.graders.is_empty() {
        let graders = Prose::from(format!("Graded by {}.", text::join(&pack.graders, " and ")));
        page.paragraph(pack.agreements.iter().fold(graders, |prose, agreement| {
            prose.sentence(agreement.to_string())
        }));
    }
}
