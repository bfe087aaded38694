//! Lays out needle sweeps: their heat maps and their findings.

use super::finding::Finding;
use super::summary::{Grid, GridColumn, SweepSummary};
use crate::page::{Chart, Field, Figure, HeatMap, Page, Prose, Row, Square};
use crate::record::Layout;
use crate::text::{self, percent, tokens};

fn shaded(square: Square) -> Field {
    const SHADES: [&str; 5] = ["··", "░░", "▒▒", "▓▓", "██"];
    match square {
        Square::Score(score) => {
            let shade = SHADES[(score.clamp(0.0, 1.0) * 4.0).round() as usize];
            Field::figure(score, format!("{shade} {:>4}", percent(score)))
        }
        Square::Blank(why) => why.into(),
    }
}

fn grid_rows(grid: &Grid) -> Vec<Row> {
    let filled = |row: Row, name: &str, field: &dyn Fn(&GridColumn) -> Field| {
        let start = row.left("depth", name);
        grid.columns.iter().fold(start, |row, column| {
            row.right(tokens(column.length), field(column))
        })
    };

    let below = |name: &str, field: &dyn Fn(&GridColumn) -> Option<Field>| {
        filled(Row::new(), name, &|column| Field::measured(field(column)))
    };

    let mut rows = Vec::new();
    for (index, depth) in grid.depths.iter().enumerate() {
        rows.push(filled(Row::charted(), &format!("{depth}%"), &|column| {
            shaded(column.squares[index])
        }));
    }

    rows.push(below("all", &|column| column.score.map(Field::rate)));

    if grid.has_controls {
        rows.push(below("controls passed", &|column| {
            Some(Field::fraction(
                column.controls_passed,
                column.controls as f64,
            ))
        }));
    }

    if grid.layout == Layout::Shared {
        rows.push(below("prompt t/s", &|column| {
            column.prompt_rate.map(|rate| Field::decimal(rate, 1))
        }));
        rows.push(below("output t/s in all", &|column| {
            column.output_rate.map(|rate| Field::decimal(rate, 1))
        }));
        rows.push(below("at streams, up to", &|column| {
            column.most_streams.map(Field::count)
        }));
    }

    rows
}

fn heat_map(grid: &Grid) -> HeatMap {
    let at_depth = |index: usize| {
        grid.columns
            .iter()
            .map(|column| column.squares[index])
            .collect()
    };

    HeatMap {
        lengths: grid.columns.iter().map(|column| column.length).collect(),
        depths: grid.depths.clone(),
        squares: (0..grid.depths.len()).map(at_depth).collect(),
    }
}

fn add_grid(page: &mut Page, sweep: &SweepSummary, grid: &Grid) {
    let title = format!("Needles: {}, {}, {}", sweep.title, sweep.task, grid.layout);
    page.heading(2, &title);
    page.table(grid_rows(grid));
    page.chart(Chart {
        stem: "needles",
        title,
        figure: Figure::HeatMap(heat_map(grid)),
    });

    if !grid.verdicts.is_empty() {
        let counts = grid
            .verdicts
            .iter()
            .map(|(verdict, count)| format!("{count} {verdict}"));
        page.paragraph(format!("Verdicts: {}.", text::join(counts, ", ")));
    }
    if let Some(reason) = grid.too_long {
        page.paragraph(format!("Too long, and no miss: {reason}."));
    }
}

fn effective_length(finding: &Finding) -> String {
    let shortest = tokens(finding.shortest);
    let brief = finding.brief();
    match (finding.held, finding.failed) {
        (None, _) if finding.unconfirmed => {
            format!(
                "The grid suggests no effective length: the model fails isolated prompts even at {shortest}."
            )
        }
        (None, _) => format!(
            "The model has no effective length: it fails isolated prompts even at {shortest}."
        ),
        (Some(held), _) if finding.unconfirmed => {
            format!("The grid alone, unconfirmed, holds up to {}.", tokens(held))
        }
        (Some(_), None) => {
            format!("Effective length: {brief}, where it keeps 85% of its recall at {shortest}.")
        }
        (Some(_), Some(_)) => format!(
            "Effective length: {brief}; the first kept 85% of its recall at {shortest}, \
             and the second was confirmed not to."
        ),
    }
}

fn in_words(finding: &Finding) -> Prose {
    let mut prose = Prose::default();
    if finding.survey_failed {
        let next = if finding.unconfirmed {
            "try --layout isolated"
        } else {
            "the finding comes from isolated prompts"
        };
        prose = prose.sentence(format!(
            "The model fails the shared survey even at {}, so {next}.",
            tokens(finding.shortest)
        ));
    }

    if !finding.is_undecided() {
        prose = prose.sentence(effective_length(finding));
    }

    if !finding.unresolved.is_empty() {
        let lengths = text::join(
            finding.unresolved.iter().map(|&length| tokens(length)),
            ", ",
        );
        prose = prose.sentence(format!(
            "It looks worse at {lengths}, but the trials are too few to tell; "
        ));

        prose = match finding.unconfirmed {
            true => prose.code("dyno needle").plain(" adds trials."),
            false => prose.plain("raise --confirm-cap."),
        };
    }

    for &(short, long) in &finding.cliffs {
        prose = prose.sentence(format!(
            "Cliff: recall at least halves between {} and {}.",
            tokens(short),
            tokens(long)
        ));
    }

    prose
}

pub fn page(sweeps: &[SweepSummary]) -> Page {
    let mut page = Page::default();
    for sweep in sweeps {
        for grid in &sweep.grids {
            add_grid(&mut page, sweep, grid);
        }
        page.table(sweep.follow_ups.iter().map(|own| {
            Row::new()
                .right(
                    "length",
                    Field::figure(own.length.into(), tokens(own.length)),
                )
                .right("isolated follow-ups", Field::count(own.trials))
                .right("score", Field::measured(own.score.map(Field::rate)))
        }));

        if let Some(finding) = &sweep.finding {
            page.paragraph(in_words(finding));
        }
        if let Some(share) = sweep.cut_off.words() {
            page.paragraph(format!(
                "This also measures the limits, with {share}; raise --max-tokens, or set --effort."
            ));
        }
    }

    page
}
